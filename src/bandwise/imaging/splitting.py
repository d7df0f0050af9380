"""Splitting a patch of touching objects at its necks."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from bandwise.data import Array, Floats

Box = tuple[slice, ...]
NECK = 0.8  # two parts are separate where they meet at under this share of the thinner one's width
THINNEST_PART = 2.5  # half-width in pixels; anything thinner is a stalk or a ragged edge
SMALLEST_PART = 0.25  # of the half-width of the part that it hangs on


def split_touching(patch: Array) -> Iterator[tuple[Box, Array, Floats]]:
    """Each object in a patch: its box, its pixels there, and their distances from its outline."""
    depth = outline_depth(patch)
    parts = _parts(patch, depth)
    if parts is None:
        if patch.any():
            yield (slice(None), slice(None)), patch, depth
        return
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        if box is not None:
            part = parts[box] == number
            yield box, part, outline_depth(part)


def outline_depth(patch: Array) -> Floats:
    return ndimage.distance_transform_edt(np.pad(patch, 1))[1:-1, 1:-1].astype(np.float32)


def _parts(patch: Array, depth: Floats) -> Array | None:
    """A watershed of the distance from the outline, whose basins are joined unless a neck divides them."""
    tops = (depth >= THINNEST_PART) & (depth == ndimage.maximum_filter(depth, 3))
    seeds, count = ndimage.label(tops, np.ones((3, 3)))
    if count < 2:
        return None
    high_ground, _ = ndimage.label(depth > NECK * depth.max(), np.ones((3, 3)))
    if high_ground[tops].min() == high_ground[tops].max() > 0:
        return None
    from skimage.segmentation import watershed  # slow to import, and most patches are one object

    basins = watershed(-depth, seeds, mask=patch)
    heights = np.zeros(count + 1)
    heights[seeds[tops]] = depth[tops]
    owner = np.arange(count + 1)

    def root(basin: int) -> int:
        while owner[basin] != basin:
            owner[basin] = owner[owner[basin]]
            basin = owner[basin]
        return basin

    for first, second, width in _passes(basins, depth):
        low, high = sorted((root(first), root(second)), key=lambda basin: heights[basin])
        if width > min(NECK * heights[low], heights[low] - 1) or heights[low] < SMALLEST_PART * heights[high]:
            owner[low] = high
    return np.array([root(basin) for basin in range(count + 1)])[basins]


def _passes(basins: Array, depth: Floats) -> Iterator[tuple[int, int, float]]:
    """Each pair of neighbouring basins with the greatest depth at which they meet, deepest first."""
    pairs, widths = [], []
    for image, heights in ((basins, depth), (basins.T, depth.T)):
        meet = (image[1:] != image[:-1]) & (image[1:] > 0) & (image[:-1] > 0)
        pairs.append(np.sort(np.column_stack([image[1:][meet], image[:-1][meet]]), axis=1))
        widths.append(np.minimum(heights[1:][meet], heights[:-1][meet]))
    width = np.concatenate(widths)
    order = np.argsort(-width, kind="stable")
    pair = np.concatenate(pairs)[order]
    for index in np.sort(np.unique(pair, axis=0, return_index=True)[1]):
        yield int(pair[index, 0]), int(pair[index, 1]), float(width[order[index]])
