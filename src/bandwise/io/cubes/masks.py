"""Masks: which pixels of a cube belong to which class."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bandwise.data import Array, Indices, InputError, check_limit, listing, missing_file, natural_order
from bandwise.io.cubes.arrays import open_npy
from bandwise.io.cubes.envi import header_of, open_envi
from bandwise.io.cubes.mask_size import Shape, check_mask_size
from bandwise.io.cubes.matlab_variables import load_variables
from bandwise.io.cubes.reading import TIFF_ENDINGS

_PICTURE_ENDINGS = (".png", ".bmp", ".gif", *TIFF_ENDINGS)


@dataclass(frozen=True, eq=False)
class Mask:
    """A class is known by its name: the file's own, else its number ('3') or its colour ('#ff0000')."""

    labels: Indices  # (lines, samples); 0 is unlabelled
    names: dict[int, str]  # for every other value in `labels`


def read_mask(path: Path | str, shape: Shape | None = None) -> Mask:
    """A picture, ENVI classification, .mat, .npy or LabelMe file. `shape` starts with the cube's size."""
    return _read(Path(path), shape, by_colour=False)


def read_masks(paths: Sequence[Path], shapes: Sequence[Shape | None]) -> list[Mask]:
    """Masks that share one numbering, 1 upwards, and one `names`."""
    from bandwise.io.cubes.mask_pictures import palettes_disagree

    pairs = list(zip(paths, shapes, strict=True))
    by_colour = palettes_disagree([pair for pair in pairs if pair[0].suffix.lower() in _PICTURE_ENDINGS])
    masks = [_read(path, shape, by_colour) for path, shape in pairs]
    names = dict(enumerate(sorted({n for mask in masks for n in mask.names.values()}, key=natural_order), 1))
    check_limit("classes", len(names), listing(paths, 3))
    numbers = {name: number for number, name in names.items()}
    shared = []
    for mask in masks:
        old = np.array([0, *mask.names])
        new = np.array([0, *(numbers[name] for name in mask.names.values())], np.uint8)
        shared.append(Mask(new[np.searchsorted(old, mask.labels)], names))
    return shared


def _read(path: Path, shape: Shape | None, by_colour: bool) -> Mask:
    if not path.is_file():
        raise missing_file(f"The mask {path}")
    values, given = _stored(path, shape, by_colour)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[:, :, 0]
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {values.dtype} of shape {values.shape}. Save one number per pixel.")
    check_mask_size(path, values.shape, shape)
    values = np.nan_to_num(values, nan=0, posinf=-1) if values.dtype.kind == "f" else values
    present = np.unique(values[values != 0]).astype(np.float64)
    if len(wrong := present[(present < 0) | (present % 1 != 0) | (present >= 2**31)]):
        raise InputError(f"{path} holds {wrong[0]:g}. Use 0 for unlabelled pixels and 1, 2, 3 for classes.")
    check_limit("classes", len(present), path)
    labels = np.array(values, np.min_scalar_type(int(present.max(initial=0))), order="C", subok=False)
    return Mask(labels, {value: given.get(value) or str(value) for value in map(int, present)})


def _stored(path: Path, shape: Shape | None, by_colour: bool) -> tuple[Array, dict[int, str]]:
    ending = path.suffix.lower()
    if ending in _PICTURE_ENDINGS:
        from bandwise.io.cubes.mask_pictures import read_picture

        return read_picture(path, shape, by_colour)
    if ending == ".json":
        from bandwise.io.cubes.labelme import read_labelme

        return read_labelme(path, shape)
    if ending == ".npy":
        return open_npy(path), {}
    if ending == ".mat":
        return _matlab_image(path, shape), {}
    if header_of(path):
        header, values, _ = open_envi(path)
        check_mask_size(path, values.shape, shape)
        ignored = header.number("data ignore value")
        if ignored and values.shape[2] == 1:
            values = np.where(values == ignored, 0, values)
        return values, dict(enumerate(header.texts("class names")))
    cause = (
        "is a JPEG, whose compression blurs the classes" if ending in (".jpg", ".jpeg") else "is not a mask"
    )
    raise InputError(f"{path} {cause}. Use a PNG, an ENVI classification, a .mat, a .npy or a LabelMe .json.")


def _matlab_image(path: Path, shape: Shape | None) -> Array:
    images = {n: v for n, v in load_variables(path).items() if v.ndim == 2 and v.dtype.kind in "biuf"}
    fitting = {n: v for n, v in images.items() if shape is not None and v.shape == tuple(shape[:2])}
    images = fitting or {name: value for name, value in images.items() if min(value.shape) > 1}
    if len(images) != 1:
        raise InputError(f"{path} holds {listing(images) or 'no image'}. Save exactly one mask per file.")
    return next(iter(images.values()))
