"""The separate objects in an image, and the pixels that stand for each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import ndimage

from bandwise.data import Array, Floats
from bandwise.imaging.belt import Belt, Foreground, find_foreground
from bandwise.imaging.outlines import (
    IN_MEAN,
    LIKE_BELT,
    PRESENT,
    SMALLEST_AREA,
    SPOILT,
    WIDEST_BRIDGE,
    Outlines,
    Shaping,
    Surface,
    outline_image,
)
from bandwise.imaging.scene import Survey

CRUMB_SHARE = 0.02  # of the area of a typical object
CRUMB_HALF_WIDTH = 4  # pixels
SLIVER_SHARE, SLIVER_HALF_WIDTH = 0.1, 2  # the same for thinner ones, such as the edge of a shadow


@dataclass(frozen=True, eq=False)
class Objects:
    """The objects of an image of this `shape`, numbered from 1."""

    outlines: Outlines
    shape: tuple[int, ...]

    @classmethod
    def drawn(cls, labels: Array, good: Array) -> Objects:
        """The connected areas of each value in a mask. The user drew them, so they are taken whole."""
        from skimage.measure import label

        regions, count = label(labels, background=0, return_num=True)
        rows, columns = np.nonzero(regions)
        owners = regions[rows, columns]
        found, order = Outlines.room(count, len(rows)), np.argsort(owners, kind="stable")
        found.starts[:], found.first_pieces[:] = (
            np.bincount(owners, minlength=1).cumsum(),
            np.arange(count + 1),
        )
        found.rows[:], found.columns[:] = rows[order], columns[order]
        found.roles[:] = IN_MEAN * good[found.rows, found.columns]
        return cls(found, labels.shape)

    @classmethod
    def in_reading_order(cls, outlines: Outlines, shape: tuple[int, ...]) -> Objects:
        """Row by row and left to right, as a lab numbers a tray."""
        line, column = _centres(outlines)
        tops, bottoms = outlines.rows[outlines.starts[:-1]], outlines.rows[outlines.starts[1:] - 1]
        rows, row, row_end = np.zeros(len(line), int), 0, -1
        for index in np.lexsort((tops, line)).tolist():
            if line[index] >= row_end:
                row, row_end = row + 1, bottoms[index] + 1
            rows[index] = row
        return cls(outlines.select(np.lexsort((line, column, rows))), shape)

    @property
    def count(self) -> int:
        return len(self.outlines.areas)

    @cached_property
    def regions(self) -> Array:
        """An image of the objects' numbers, on a background of 0."""
        regions = self.cores()
        rows, columns = self.outlines.rows, self.outlines.columns
        rest = (
            regions[rows, columns] == 0
        )  # an island keeps its core, though it lies in another's filled hole
        regions[rows[rest], columns[rest]] = self.outlines.owners()[rest] + 1
        return regions

    def cores(self) -> Array:
        """`regions` without rims, glare and masked pixels."""
        cores, inner = np.zeros(self.shape, np.int32), self.outlines.roles & IN_MEAN > 0
        cores[self.outlines.rows[inner], self.outlines.columns[inner]] = self.outlines.owners()[inner] + 1
        return cores

    def values_in(self, labels: Array) -> Array:
        """Each object's value in the mask that it was drawn in."""
        first = self.outlines.starts[:-1]
        return labels[self.outlines.rows[first], self.outlines.columns[first]]

    def table(self) -> pd.DataFrame:
        """Each object's number, centre (from 0, at the top left) and area in pixels."""
        line, column = _centres(self.outlines)
        numbers = np.arange(1, self.count + 1)
        return pd.DataFrame({"object": numbers, "line": line, "column": column, "area": self.outlines.areas})


def find_objects(
    survey: Survey, level: float | None = None, bright: bool | None = None, min_area: int | None = None
) -> Objects:
    """Objects in reading order, with touching ones split.

    Brightness under `level` is belt (over it, on a `bright` belt). Either is found where it is not given.
    Without `min_area`, crumbs are left out.
    """
    return objects_on(surface_of(survey, foreground_of(survey, level, bright)), Shaping(), min_area)


def foreground_of(survey: Survey, level: float | None, bright: bool | None) -> Foreground:
    if level is None:
        return find_foreground(survey, bright)
    return Foreground(survey.brightness, Belt(level, bool(bright)), is_plain=True)


def surface_of(survey: Survey, foreground: Foreground) -> Surface:
    image, belt, _ = foreground
    present = belt.holds_object(image) if belt else np.zeros(image.shape, bool)
    state = np.where(survey.good, np.uint8(0), np.uint8(SPOILT))
    behind = image[~present][::7]
    behind = behind[np.isfinite(behind)]
    usual = float(np.median(behind)) if len(behind) else 0.0
    if belt and len(behind):
        like_belt = ~Belt((belt.level + usual) / 2, belt.bright).holds_object(image) & np.isfinite(image)
        state[like_belt & ~present] |= LIKE_BELT
    if survey.scene is not None:
        _bridge(present, survey.scene.calibration.unlit)
    state[present] |= PRESENT
    images = state, survey.brightness, np.abs(image - usual, dtype=np.float32), np.zeros_like(state)
    return Surface(*map(np.ascontiguousarray, images))


def objects_on(surface: Surface, shaping: Shaping, min_area: int | None) -> Objects:
    """For a picture that is seen whole, in which crumbs and islands can be told from objects."""
    outlines = outline_image(surface, shaping._replace(min_area=smallest_area(surface.state.shape, min_area)))
    # A filled hole takes in any patch that lies in it, which has ended before it.
    last, first = np.zeros(surface.state.shape, np.int32), outlines.starts[:-1]
    last[outlines.rows, outlines.columns] = outlines.owners()
    kept = last[outlines.rows[first], outlines.columns[first]] == np.arange(len(first))
    if kept.any() and not min_area:
        kept[kept] = ~_is_crumb(outlines.areas[kept], outlines.half_widths[kept])
    return Objects.in_reading_order(outlines.select(np.flatnonzero(kept)), surface.state.shape)


def smallest_area(shape: tuple[int, ...], min_area: int | None) -> int:
    return min_area or min(SMALLEST_AREA, 1 + shape[0] * shape[1] // 16)


def _centres(outlines: Outlines) -> Floats:
    owners, areas = outlines.owners(), outlines.areas
    sums = [np.bincount(owners, places, len(areas)) for places in (outlines.rows, outlines.columns)]
    return np.round(np.array(sums) / areas, 1)


def _bridge(foreground: Array, unlit: Array) -> None:
    """A narrow strip of columns without signal does not cut an object in two."""
    for (strip,) in ndimage.find_objects(ndimage.label(unlit)[0]):
        if strip.start > 0 and strip.stop < len(unlit) and strip.stop - strip.start <= WIDEST_BRIDGE:
            foreground[:, strip] = (foreground[:, strip.start - 1] & foreground[:, strip.stop])[:, None]


def _is_crumb(areas: Array, half_widths: Floats) -> Array:
    """Thin, and tiny beside the others. Small things that add up to much are what is being sorted."""
    ordered = np.sort(areas)
    typical = ordered[np.searchsorted(ordered.cumsum(), areas.sum() / 2)]
    tiny = (areas < CRUMB_SHARE * typical) & (half_widths < CRUMB_HALF_WIDTH)
    tiny |= (areas < SLIVER_SHARE * typical) & (half_widths <= SLIVER_HALF_WIDTH)
    return tiny & (areas[tiny].sum() < CRUMB_SHARE * areas.sum())
