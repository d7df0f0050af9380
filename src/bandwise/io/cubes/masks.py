"""Masks: which pixels of a cube belong to which class."""

import json
import math
import warnings
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from bandwise.data import (
    Array,
    Indices,
    InputError,
    check_limit,
    listing,
    missing_file,
    natural_order,
    note,
    option,
)
from bandwise.data.limits import LIMITS
from bandwise.io.cubes.band_images import TIFF_ENDINGS
from bandwise.io.cubes.envi import header_of, open_envi
from bandwise.io.cubes.matlab_variables import load_variables
from bandwise.io.cubes.reading import open_npy
from bandwise.io.stored import reading_as

_PICTURE_ENDINGS = (".png", ".bmp", ".gif", *TIFF_ENDINGS)
Shape = tuple[int, ...]
_WHITE, _BLACK_PAINT = 0xFFFFFF, 0x1000000
_MOST_GREY_CLASSES = 32  # more levels than this, up to white, come from a soft brush
_BLEND_TOLERANCE = 3.0  # of 255
_UNLABELLED = ("_background_", "__ignore__")
_LINE_WIDTH, _POINT_RADIUS = 10, 5  # pixels, as in LabelMe's own export
_FARTHEST = 2**24  # pixels; beyond, Pillow's coordinates are inexact and then overflow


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
        return read_picture(path, shape, by_colour)
    if ending == ".json":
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
    is_jpeg = ending in (".jpg", ".jpeg")
    cause = "is a JPEG, whose compression blurs the classes" if is_jpeg else "is not a mask"
    raise InputError(f"{path} {cause}. Use a PNG, an ENVI classification, a .mat, a .npy or a LabelMe .json.")


def _matlab_image(path: Path, shape: Shape | None) -> Array:
    images = {n: v for n, v in load_variables(path).items() if v.ndim == 2 and v.dtype.kind in "biuf"}
    fitting = {n: v for n, v in images.items() if shape is not None and v.shape == tuple(shape[:2])}
    images = fitting or {name: value for name, value in images.items() if min(value.shape) > 1}
    if len(images) != 1:
        raise InputError(f"{path} holds {listing(images) or 'no image'}. Save exactly one mask per file.")
    return next(iter(images.values()))


def check_mask_size(path: Path, size: Shape, cube: Shape | None) -> None:
    """Both shapes start with lines and samples."""
    if cube is not None and tuple(size[:2]) != tuple(cube[:2]):
        turned = " It seems to be transposed." if (size[1], size[0]) == tuple(cube[:2]) else ""
        raise InputError(
            f"The mask {path} is {size[0]} lines × {size[1]} samples, but its cube is "
            f"{cube[0]} × {cube[1]}.{turned} Paint it on the picture from `info` with {option('preview')}."
        )
    check_limit("values in memory", size[0] * size[1], path)


def read_picture(path: Path, shape: Shape | None, by_colour: bool) -> tuple[Array, dict[int, str]]:
    """A number per pixel, and names for those numbers that stand for colours."""
    with _opened(path, shape) as picture:
        if picture.mode in ("1", "F") or picture.mode.startswith("I"):
            return np.asarray(picture), {}
        colours = _colours(picture)
        if picture.mode == "P" and not by_colour and _indices_are_classes(np.asarray(picture), colours):
            return np.asarray(picture), {}
    present = np.unique(colours)
    if np.array_equal(present, (present & 0xFF) * 0x010101):
        if len(present) > _MOST_GREY_CLASSES and present[-1] == _WHITE:
            colours = _without_blends(colours, path)
        return colours & 0xFF, {}
    colours = _without_blends(colours, path)
    if present[0] != 0 and present[-1] == _WHITE:
        note(f"{path} has no black or transparent pixels, so white was taken as unlabelled.")
        colours[colours == _WHITE] = 0
    return colours, {colour: f"#{colour & _WHITE:06x}" for colour in np.unique(colours).tolist()}


def palettes_disagree(pictures: Sequence[tuple[Path, Shape | None]]) -> bool:
    """Whether these pictures must be read by colour: a program that packs palettes renumbers each file."""
    pairs: set[tuple[int, int]] = set()
    coloured = False
    for path, shape in pictures:
        with _opened(path, shape) as picture:
            if picture.mode not in ("P", "RGB", "RGBA"):
                continue
            colours = _colours(picture)
            if picture.mode == "P" and _indices_are_classes(indices := np.asarray(picture), colours):
                used, first = np.unique(indices, return_index=True)
                painted = used > 0
                pairs.update(
                    zip(used[painted].tolist(), colours.ravel()[first[painted]].tolist(), strict=True)
                )
            else:
                coloured |= not np.array_equal(colours, (colours & 0xFF) * 0x010101)
    return coloured or any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True))


@contextmanager
def _opened(path: Path, shape: Shape | None) -> Iterator[Image.Image]:
    with reading_as("a picture", path):
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                picture = Image.open(path)
        except Image.DecompressionBombError:
            raise InputError(
                f"{path} has too many pixels to unpack. Check that it is the cube's mask, "
                "or save it as a .npy or an ENVI classification."
            ) from None
        with picture:
            check_mask_size(path, (picture.height, picture.width), shape)
            yield picture


def _colours(picture: Image.Image) -> Array:
    """0xRRGGBB per pixel; 0 for transparent. On a transparent layer, black is paint like any other."""
    packed = np.asarray(picture.convert("RGBA")).view(">u4")[:, :, 0]
    opaque, black = packed & 0xFF > 0, packed >> 8 == 0
    colours = np.where(opaque, packed >> 8, 0).astype(np.int32)
    if np.count_nonzero(~opaque) > np.count_nonzero(opaque & black):
        colours[opaque & black] = _BLACK_PAINT
    return colours


def _indices_are_classes(indices: Array, colours: Array) -> bool:
    """Not where another index is the background, as in a palette that a program has packed."""
    unlabelled = colours[indices == 0]
    if len(unlabelled) and unlabelled[0] == 0:
        return True
    has_background = np.any(colours == 0) or np.count_nonzero(colours == _WHITE) > len(unlabelled) > 0
    return not has_background or len(np.unique(colours)) < len(np.unique(indices))


def _without_blends(colours: Array, path: Path) -> Array:
    """Unlabel a soft brush's edge: colours that fill no 2 × 2 block and lie between two that do."""
    corner = colours[:-1, :-1]
    blocks = (corner == colours[1:, :-1]) & (corner == colours[:-1, 1:]) & (corner == colours[1:, 1:])
    solid = np.unique(corner[blocks])
    thin = np.setdiff1d(colours, solid)
    blended = np.zeros(len(thin), bool)
    if len(solid) <= _MOST_GREY_CLASSES and len(thin) <= 2**16:
        points = _channels(thin)
        for start, end in combinations(np.unique(_channels(solid), axis=0), 2):
            share = ((points - start) @ (end - start) / np.sum((end - start) ** 2)).clip(0, 1)
            blended |= np.abs(start + share[:, None] * (end - start) - points).max(axis=1) <= _BLEND_TOLERANCE
    blended &= thin != 0
    if len(solid) + np.sum(~blended) > LIMITS["classes"]:
        raise InputError(
            f"{path} has {len(solid) + len(thin):,} colours, so it is a picture and not a mask. Paint on an "
            "empty layer with a hard-edged pencil, one colour per class, and save that layer alone."
        )
    if not blended.any():
        return colours
    edge = np.isin(colours, thin[blended])
    note(f"{path}: {edge.sum():,} pixels of blended colour, at the edges of strokes, were left unlabelled.")
    return np.where(edge, 0, colours)


def _channels(colours: Array) -> Array:
    return ((colours[:, None] >> np.array([16, 8, 0])) & 0xFF).astype(np.float64)


def read_labelme(path: Path, cube: Shape | None) -> tuple[Array, dict[int, str]]:
    """Later shapes cover earlier ones, as in LabelMe's own export. Classes are numbered by name."""
    with reading_as("a LabelMe file", path):
        check_limit("values in memory", path.stat().st_size, path)
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or not {"shapes", "imageWidth", "imageHeight"} <= document.keys():
            raise InputError(f"{path} lacks shapes, imageWidth or imageHeight. Save it again from LabelMe.")
        size = int(document["imageWidth"]), int(document["imageHeight"])
        check_mask_size(path, size[::-1], cube)
        labels = [str(shape["label"]).strip() for shape in document["shapes"]]
        names = sorted(set(labels) - set(_UNLABELLED))
        check_limit("classes", len(names), path)
        numbers = {name: number for number, name in enumerate(names, start=1)}
        picture = Image.new("L", size)
        for index, (shape, label) in enumerate(zip(document["shapes"], labels, strict=True), start=1):
            _draw(ImageDraw.Draw(picture), shape, numbers.get(label, 0), f"{path}, shape {index}")
    return np.asarray(picture), dict(enumerate(names, start=1))


def _draw(pen: ImageDraw.ImageDraw, shape: dict[str, Any], number: int, where: str) -> None:
    kind = shape.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in shape["points"]]
    xs, ys = zip(*points, strict=True)
    if not all(abs(value) < _FARTHEST for value in xs + ys):
        raise InputError(f"{where} has a point far outside the image. Draw it again.")
    if kind in ("polygon", "oriented_rectangle"):
        pen.polygon(points, fill=number, outline=number)
    elif kind == "rectangle":
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=number)
    elif kind == "circle":
        pen.circle(points[0], math.dist(*points), fill=number)
    elif kind in ("line", "linestrip"):
        pen.line(points, fill=number, width=_LINE_WIDTH)
    elif kind in ("point", "points"):
        for point in points:
            pen.circle(point, _POINT_RADIUS, fill=number)
    elif kind == "mask":  # a picture, placed at the first corner of its box
        with Image.open(BytesIO(b64decode(shape["mask"]))) as patch:
            painted = Image.fromarray(np.asarray(patch.convert("L")) > 0)
        pen.bitmap((int(min(xs)), int(min(ys))), painted, fill=number)
    else:
        raise InputError(f"{where} is of the type '{kind}'. Draw it as a polygon, rectangle or circle.")
