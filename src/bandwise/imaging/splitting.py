"""Splitting a patch of touching objects at its necks."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from bandwise.data import Array, Floats
from bandwise.imaging.stacks import as_strip, highest

NECK = 0.8  # two parts are separate where they meet at under this share of the thinner one's width
THINNEST_PART = 2.5  # half-width in pixels; anything thinner is a stalk or a ragged edge
SMALLEST_PART = 0.25  # of the half-width of the part that it hangs on
_TOUCHING = np.ones((3, 3))


def has_necks(depths: Floats) -> Array:
    """For each patch of a stack, whether its thickest places are not all joined by thick ground."""
    high_ground = ndimage.label(as_strip(depths > NECK * highest(depths)), _TOUCHING)[0].reshape(depths.shape)
    tops = _tops(as_strip(depths)).reshape(depths.shape)
    return (tops & (high_ground != highest(high_ground * tops))).any(axis=(1, 2))


def _tops(depth: Floats) -> Array:
    return (depth >= THINNEST_PART) & (depth == ndimage.maximum_filter(depth, 3))


def split_at_necks(depth: Floats) -> Array:
    """A patch's parts by number: the basins of a watershed, joined unless a neck divides them."""
    from skimage.segmentation import watershed  # slow to import, and most patches are one object

    tops = _tops(depth)
    seeds, count = ndimage.label(tops, _TOUCHING)
    basins = watershed(-depth, seeds, mask=depth > 0)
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
