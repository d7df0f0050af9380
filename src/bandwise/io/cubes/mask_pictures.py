"""Masks as painting programs save them: palette indices, grey levels or colours."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

from bandwise.data import Array, InputError, note
from bandwise.data.limits import LIMITS
from bandwise.io.cubes.errors import reading_as
from bandwise.io.cubes.mask_size import Shape, check_mask_size

_WHITE, _BLACK_PAINT = 0xFFFFFF, 0x1000000
_MOST_GREY_CLASSES = 32  # more levels than this, up to white, come from a soft brush
_BLEND_TOLERANCE = 3.0  # of 255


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
                pairs.update(
                    zip(used[used > 0].tolist(), colours.ravel()[first[used > 0]].tolist(), strict=True)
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
