"""The separate objects in an image, with touching ones split, and the pixels that stand for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from scipy import ndimage

from bandwise.data import Array, Floats, Indices
from bandwise.data.blocks import line_blocks
from bandwise.imaging.belt import MAD_TO_SD, Belt, find_foreground
from bandwise.imaging.scene import Survey

Box = tuple[slice, ...]

SIZE_STEP = 4  # pixels
STACKED_PIXELS = 2**17


@dataclass(frozen=True, eq=False)
class Stack:
    """Arrays are (regions, lines, samples). Each region's box starts at (1, 1), and has zeros all round."""

    regions: Array  # the image of their numbers
    numbers: list[int]
    boxes: list[Box]

    @cached_property
    def shapes(self) -> Array:
        return self.cut(self.regions) == np.array(self.numbers)[:, None, None]

    @cached_property
    def depths(self) -> Floats:
        """Each pixel's distance from its region's outline."""
        distances = ndimage.distance_transform_edt(as_strip(self.shapes))
        return distances.astype(np.float32).reshape(self.shapes.shape)

    @cached_property
    def places(self) -> list[tuple[int | slice, ...]]:
        """Where each box lies in the stack."""
        sizes = ((lines.stop - lines.start, samples.stop - samples.start) for lines, samples in self.boxes)
        return [(at, slice(1, height + 1), slice(1, width + 1)) for at, (height, width) in enumerate(sizes)]

    def cut(self, image: Array) -> Array:
        height, width = (
            max(side.stop - side.start for side in sides) for sides in zip(*self.boxes, strict=True)
        )
        stack = np.zeros((len(self.boxes), height + 2, width + 2), image.dtype)
        for place, box in zip(self.places, self.boxes, strict=True):
            stack[place] = image[box]
        return stack

    def mark(self, image: Array, marks: Array) -> None:
        """Set the pixels of a boolean image that are marked in the stack."""
        for at in np.flatnonzero(marks.any(axis=(1, 2))):
            image[self.boxes[at]] |= marks[self.places[at]]


def stacks(regions: Array, numbers: Indices) -> Iterator[Stack]:
    """The regions of these numbers that the image holds."""
    boxes, by_size = ndimage.find_objects(regions, int(numbers.max(initial=1))), defaultdict(list)
    for number in numbers.tolist():
        if box := boxes[number - 1]:
            by_size[tuple((side.stop - side.start) // SIZE_STEP + 1 for side in box)].append(number)
    for (height, width), alike in by_size.items():
        step = STACKED_PIXELS // (height * width * SIZE_STEP**2) + 1
        for some in (alike[start : start + step] for start in range(0, len(alike), step)):
            yield Stack(regions, some, [boxes[number - 1] for number in some])


def as_strip(stack: Array) -> Array:
    """One image, in which the zeros around each region keep it apart from the next."""
    return stack.reshape(-1, stack.shape[2])


def highest(stack: Array) -> Array:
    return stack.max(axis=(1, 2), keepdims=True)


def medians(stack: Floats, chosen: Array) -> Floats:
    """Of each region's chosen pixels; infinite where it has none."""
    ordered = np.sort(np.where(chosen, stack, np.inf).reshape(len(stack), -1))
    counts, every = chosen.sum(axis=(1, 2)), np.arange(len(stack))
    return ((ordered[every, (counts - 1) // 2] + ordered[every, counts // 2]) / 2)[:, None, None]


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


SMALLEST_AREA = 9  # pixels
CRUMB_SHARE = 0.02  # of the area of a typical object
CRUMB_HALF_WIDTH = 4  # pixels
SLIVER_SHARE, SLIVER_HALF_WIDTH = 0.1, 2  # the same for thinner ones, such as the edge of a shadow
PINHOLE = 0.03  # of the squared half-width; three touching discs enclose 0.16
RIM_SHARE = 0.15  # of an object's half-width
WIDEST_BRIDGE = 12  # columns
GLARE_DEVIATIONS = 4.0
GLARE_RATIO = 1.3  # to the object's median brightness, at the least


@dataclass(frozen=True, eq=False)
class Objects:
    """`regions` numbers the objects from 1, on a background of 0. The other images are booleans."""

    regions: Array
    count: int
    inner: Array  # neither masked nor on a rim
    glare: Array

    @classmethod
    def drawn(cls, labels: Array, good: Array) -> Objects:
        """The connected areas of each value in a mask. The user drew them, so they are taken whole."""
        from skimage.measure import label

        regions, count = label(labels, background=0, return_num=True)
        return cls(regions.astype(np.int32), count, good & (labels > 0), np.zeros_like(good))

    def cores(self) -> Array:
        """`regions` without rims, glare and masked pixels."""
        return np.where(self.inner & ~self.glare, self.regions, 0)

    def values_in(self, labels: Array) -> Array:
        """Each object's value in the mask that it was drawn in."""
        values = np.zeros(self.count + 1, labels.dtype)
        values[self.regions] = labels
        return values[1:]

    def table(self) -> pd.DataFrame:
        return _measure(self.regions, np.arange(1, self.count + 1))


def find_objects(
    survey: Survey, level: float | None = None, bright: bool | None = None, min_area: int | None = None
) -> Objects:
    """Objects in reading order, with touching ones split.

    Brightness under `level` is belt (over it, on a `bright` belt). Either is found where it is not given.
    Without `min_area`, crumbs are left out.
    """
    image, belt = (
        find_foreground(survey, bright) if level is None else (survey.brightness, Belt(level, bool(bright)))
    )
    if belt is None:
        nothing = np.zeros(image.shape, bool)
        return Objects(nothing.astype(np.int32), 0, nothing, nothing)
    foreground = belt.holds_object(image)
    if survey.scene is not None:
        _bridge(foreground, survey.scene.calibration.unlit)
    smallest = min_area or min(SMALLEST_AREA, 1 + foreground.size // 16)
    regions, count = ndimage.label(foreground)
    patches = np.flatnonzero(np.bincount(regions[foreground]) >= smallest)
    behind = image[~foreground][::7]
    behind = behind[np.isfinite(behind)]
    # A hole is part of its object unless it looks like belt, as the gap between three touching nuts does.
    hole = Belt((belt.level + float(np.median(behind))) / 2, belt.bright) if len(behind) else belt
    _fill_holes(regions, patches, image, hole)

    good, inner, glare = survey.good, np.zeros_like(foreground), np.zeros_like(foreground)
    half_widths: dict[int, float] = {}
    for stack, whole in _split(regions, patches, count):
        inside = _without_rim(stack.shapes & stack.cut(good), stack.depths) & whole[:, None, None]
        stack.mark(inner, inside)
        stack.mark(glare, _glare(stack.cut(survey.brightness), inside))
        half_widths.update(compress(zip(stack.numbers, highest(stack.depths).flat, strict=True), whole))

    numbers = np.zeros(regions.max() + 1, np.int32)
    if half_widths:
        table = _measure(regions, np.sort(list(half_widths)))
        areas, thinness = table["area"].to_numpy(), table["object"].map(half_widths).to_numpy()
        small = (areas < smallest) | (not min_area and _is_crumb(areas, thinness))
        ordered = _reading_order(table[~small], regions)
        numbers[ordered] = np.arange(1, len(ordered) + 1)
    return Objects(numbers[regions], int(numbers.max()), inner, glare)


def _split(regions: Array, patches: Indices, highest_number: int) -> Iterator[tuple[Stack, Array]]:
    """Stacks, and which of each are single objects. The others' parts get new numbers, and come last."""
    last = highest_number
    for stack in stacks(regions, patches):
        necked = has_necks(stack.depths)
        for at in np.flatnonzero(necked):
            parts = split_at_necks(stack.depths[stack.places[at]])
            regions[stack.boxes[at]][parts > 0] = last + parts[parts > 0]
            last += parts.max()
        yield stack, ~necked
    for stack in stacks(regions, np.arange(highest_number, last) + 1):
        yield stack, np.ones(len(stack.numbers), bool)


def _bridge(foreground: Array, unlit: Array) -> None:
    """A narrow strip of columns without signal does not cut an object in two."""
    for (strip,) in ndimage.find_objects(ndimage.label(unlit)[0]):
        if strip.start > 0 and strip.stop < len(unlit) and strip.stop - strip.start <= WIDEST_BRIDGE:
            foreground[:, strip] = (foreground[:, strip.start - 1] & foreground[:, strip.stop])[:, None]


def _fill_holes(regions: Array, patches: Indices, image: Floats, hole: Belt) -> None:
    """A filled hole takes in any patch that lies in it."""
    for stack in stacks(regions, patches):
        gaps = ndimage.label(as_strip(~stack.shapes))[0].reshape(stack.shapes.shape)
        holes = gaps > 1  # the first gap is what surrounds the patches
        if not holes.any():
            continue
        values, sizes = stack.cut(image)[holes], np.bincount(gaps[holes])
        unlike_belt = np.bincount(gaps[holes], hole.holds_object(values) | np.isnan(values)) > 0.8 * sizes
        filled = unlike_belt[gaps] | (holes & (sizes[gaps] < PINHOLE * highest(stack.depths) ** 2))
        for at in np.flatnonzero(filled.any(axis=(1, 2))):
            own, place = regions[stack.boxes[at]], stack.places[at]
            if (own[stack.shapes[place]] == stack.numbers[at]).all():  # unless it was taken in itself
                own[filled[place]] = stack.numbers[at]


def _without_rim(good: Array, depths: Floats) -> Array:
    """On the rim, light from the belt mixes in. A thin object keeps its deepest pixels."""
    inside = good & (depths > np.maximum(1.5, RIM_SHARE * highest(depths)))
    return np.where(highest(inside), inside, good & (depths >= highest(depths * good)))


def _glare(brightness: Floats, inside: Array) -> Array:
    usual = medians(brightness, inside)
    with np.errstate(invalid="ignore"):
        spread = MAD_TO_SD * medians(np.abs(brightness - usual), inside)
        limit = usual + np.maximum(GLARE_DEVIATIONS * spread, (GLARE_RATIO - 1) * np.abs(usual))
    return inside & (brightness > limit)


def _is_crumb(areas: Array, half_widths: Floats) -> Array:
    """Thin, and tiny beside the others. Small things that add up to much are what is being sorted."""
    ordered = np.sort(areas)
    typical = ordered[np.searchsorted(ordered.cumsum(), areas.sum() / 2)]
    tiny = (areas < CRUMB_SHARE * typical) & (half_widths < CRUMB_HALF_WIDTH)
    tiny |= (areas < SLIVER_SHARE * typical) & (half_widths <= SLIVER_HALF_WIDTH)
    return tiny & (areas[tiny].sum() < CRUMB_SHARE * areas.sum())


def _reading_order(table: pd.DataFrame, regions: Array) -> Array:
    """The objects row by row and left to right, as a lab numbers a tray."""
    boxes = ndimage.find_objects(regions)
    table = table.iloc[
        np.lexsort(([boxes[number - 1][0].start for number in table["object"]], table["line"]))
    ]
    rows, row, row_end = [], 0, -1
    for number, line in zip(table["object"], table["line"], strict=True):
        if line >= row_end:
            row, row_end = row + 1, boxes[number - 1][0].stop
        rows.append(row)
    return table["object"].to_numpy()[np.lexsort((table["column"].to_numpy(), np.array(rows)))]


def _measure(regions: Array, numbers: Indices) -> pd.DataFrame:
    """Each object's number, centre (from 0, at the top left) and area in pixels."""
    count = int(regions.max())
    totals = np.zeros((3, count + 1))
    for lines in line_blocks(0, len(regions), 1024):
        line, column = np.nonzero(regions[lines])
        members = regions[lines][line, column]
        totals += [np.bincount(members, weights, count + 1) for weights in (None, line + lines.start, column)]
    area = totals[0, numbers]
    line, column = np.round(totals[1:, numbers] / area, 1)
    return pd.DataFrame({"object": numbers, "line": line, "column": column, "area": area.astype(int)})
