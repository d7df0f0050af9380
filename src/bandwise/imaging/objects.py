"""The separate objects in an image, and the pixels that stand for each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from bandwise.data import Array, Floats
from bandwise.imaging.belt import MAD_TO_SD, Belt
from bandwise.imaging.holders import find_foreground
from bandwise.imaging.scene import Survey
from bandwise.imaging.splitting import outline_depth, split_touching
from bandwise.imaging.streaming import line_blocks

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
        return _measure(self.regions, self.count)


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
    regions, good = np.zeros(survey.status.shape, np.int32), survey.good
    inner, glare = np.zeros_like(good), np.zeros_like(good)
    if belt is None:
        return Objects(regions, 0, inner, glare)
    foreground = belt.holds_object(image)
    if survey.scene is not None:
        _bridge(foreground, survey.scene.calibration.unlit)
    smallest = min_area or min(SMALLEST_AREA, 1 + foreground.size // 16)
    patches, _ = ndimage.label(foreground)
    sizes = np.bincount(patches[foreground], minlength=1)
    behind = image[~foreground][::7]
    behind = behind[np.isfinite(behind)]
    # A hole is part of its object unless it looks like belt, as the gap between three touching nuts does.
    hole = Belt((belt.level + float(np.median(behind))) / 2, belt.bright) if len(behind) else belt
    half_widths = []
    for number, box in enumerate(ndimage.find_objects(patches), 1):
        if sizes[number] < smallest:
            continue
        patch = _filled(patches[box] == number, image[box], hole) & (regions[box] == 0)
        for place, part, depth in split_touching(patch):
            half_widths.append(depth.max())
            regions[box][place][part] = len(half_widths)
            inside = _without_rim(part & good[box][place], depth)
            inner[box][place] |= inside
            glare[box][place][inside] = _is_glare(survey.brightness[box][place][inside])
    numbers = np.zeros(len(half_widths) + 1, np.int32)
    if half_widths:
        table = _measure(regions, len(half_widths))
        areas = table["area"].to_numpy()
        small = (areas < smallest) | (not min_area and _is_crumb(areas, np.array(half_widths)))
        ordered = _reading_order(table[~small], regions)
        numbers[ordered] = np.arange(1, len(ordered) + 1)
    return Objects(numbers[regions], int(numbers.max()), inner, glare)


def _bridge(foreground: Array, unlit: Array) -> None:
    """A narrow strip of columns without signal does not cut an object in two."""
    for (strip,) in ndimage.find_objects(ndimage.label(unlit)[0]):
        if strip.start > 0 and strip.stop < len(unlit) and strip.stop - strip.start <= WIDEST_BRIDGE:
            foreground[:, strip] = (foreground[:, strip.start - 1] & foreground[:, strip.stop])[:, None]


def _filled(patch: Array, image: Floats, hole: Belt) -> Array:
    gaps, count = ndimage.label(np.pad(~patch, 1, constant_values=True))
    if count == 1:
        return patch
    gaps = gaps[1:-1, 1:-1]
    sizes = np.bincount(gaps.ravel(), minlength=count + 1)
    unlike_belt = np.bincount(gaps[hole.holds_object(image) | np.isnan(image)], minlength=count + 1)
    fill = unlike_belt > 0.8 * sizes
    if not fill[2:].all():
        fill |= sizes < PINHOLE * outline_depth(patch).max() ** 2
    fill[:2] = True, False  # the patch itself, and what surrounds it
    return fill[gaps]


def _without_rim(good: Array, depth: Floats) -> Array:
    """On the rim, light from the belt mixes in. A thin object keeps its deepest pixels."""
    inside = good & (depth > max(1.5, RIM_SHARE * depth.max()))
    return inside if inside.any() else good & (depth >= depth[good].max(initial=0))


def _is_glare(brightness: Floats) -> Array:
    if not len(brightness):
        return np.zeros(0, bool)
    usual = np.median(brightness)
    spread = MAD_TO_SD * np.median(np.abs(brightness - usual))
    return brightness > usual + max(GLARE_DEVIATIONS * spread, (GLARE_RATIO - 1) * abs(usual))


def _is_crumb(areas: Array, half_widths: Floats) -> Array:
    """Thin, and tiny beside the others. Small things that add up to much are what is being sorted."""
    ordered = np.sort(areas)
    typical = ordered[np.searchsorted(ordered.cumsum(), areas.sum() / 2)]
    tiny = (areas < CRUMB_SHARE * typical) & (half_widths < CRUMB_HALF_WIDTH)
    tiny |= (areas < SLIVER_SHARE * typical) & (half_widths <= SLIVER_HALF_WIDTH)
    return tiny & (areas[tiny].sum() < CRUMB_SHARE * areas.sum())


def _reading_order(table: pd.DataFrame, regions: Array) -> Array:
    """The objects row by row and left to right, as a lab numbers a tray."""
    table = table.sort_values("line", kind="stable")
    boxes = ndimage.find_objects(regions)
    rows, row, row_end = [], 0, -1
    for number, line in zip(table["object"], table["line"], strict=True):
        if line >= row_end:
            row, row_end = row + 1, boxes[number - 1][0].stop
        rows.append(row)
    return table["object"].to_numpy()[np.lexsort((table["column"].to_numpy(), np.array(rows)))]


def _measure(regions: Array, count: int) -> pd.DataFrame:
    """Each object's number, centre (from 0, at the top left) and area in pixels."""
    totals = np.zeros((3, count + 1))
    for lines in line_blocks(0, len(regions), 1024):
        line, column = np.nonzero(regions[lines])
        members = regions[lines][line, column]
        totals += [np.bincount(members, weights, count + 1) for weights in (None, line + lines.start, column)]
    area = totals[0, 1:]
    line, column = np.round(totals[1:, 1:] / area, 1)
    return pd.DataFrame(
        {"object": np.arange(1, count + 1), "line": line, "column": column, "area": area.astype(int)}
    )
