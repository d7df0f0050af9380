"""The separate objects in an image, and the pixels that stand for each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from bandwise.data import Array, Floats
from bandwise.imaging.belt import MAD_TO_SD, Belt, in_view
from bandwise.imaging.scene import Survey
from bandwise.imaging.splitting import split_touching

SMALLEST_AREA = 9  # pixels
CRUMB_SHARE = 0.02  # of the area of a typical object
RIM_SHARE = 0.15  # of an object's half-width
GLARE_DEVIATIONS = 4.0
GLARE_RATIO = 1.3  # to the object's median brightness, at the least


@dataclass(frozen=True, eq=False)
class Objects:
    """Two images in which 0 is background and objects are numbered from 1."""

    regions: Array
    cores: Array  # the same without rims, glare and masked pixels
    count: int
    belt: Belt | None = None

    @classmethod
    def from_regions(cls, regions: Array, good: Array) -> Objects:
        """Regions that the user drew, and so are taken whole."""
        return cls(regions, np.where(good, regions, 0), int(regions.max()))

    def table(self) -> pd.DataFrame:
        """Each object's number, centre (from 0, at the top left) and area in pixels."""
        line, sample = np.nonzero(self.regions)
        members = self.regions[line, sample]
        area, lines, samples = (
            np.bincount(members, weights, self.count + 1)[1:] for weights in (None, line, sample)
        )
        return pd.DataFrame(
            {
                "object": np.arange(1, self.count + 1),
                "line": np.round(lines / area, 1),
                "column": np.round(samples / area, 1),
                "area": area,
            }
        )


def find_objects(survey: Survey, belt: Belt | None, min_area: int | None = None) -> Objects:
    """Objects in reading order, with touching ones split. Without `min_area`, crumbs are left out."""
    regions, cores = np.zeros(survey.status.shape, np.int32), np.zeros(survey.status.shape, np.int32)
    if belt is None:
        return Objects(regions, cores, 0)
    brightness = in_view(survey.brightness)
    foreground = belt.holds_object(brightness)
    patches, _ = ndimage.label(foreground)
    sizes = np.bincount(patches[foreground], minlength=1)
    behind = brightness[~foreground][::7]
    behind = behind[np.isfinite(behind)]
    # A hole is part of its object unless it looks like belt, as the gap between three touching nuts does.
    hole = Belt((belt.level + float(np.median(behind))) / 2, belt.bright) if len(behind) else belt
    count = 0
    for number, box in enumerate(ndimage.find_objects(patches), 1):
        if sizes[number] < (min_area or SMALLEST_AREA):
            continue
        patch = _filled(patches[box] == number, brightness[box], hole) & (regions[box] == 0)
        for place, part, depth in split_touching(patch):
            count += 1
            regions[box][place][part] = count
            good = part & (survey.status[box][place] == 0)
            cores[box][place][_core(good, depth, brightness[box][place])] = count
    numbers = _reading_order(regions, count, min_area)
    return Objects(numbers[regions], numbers[cores], int(numbers.max()), belt)


def _filled(patch: Array, brightness: Floats, hole: Belt) -> Array:
    gaps, count = ndimage.label(np.pad(~patch, 1, constant_values=True))
    if count == 1:
        return patch
    gaps = gaps[1:-1, 1:-1]
    sizes = np.bincount(gaps.ravel(), minlength=count + 1)
    unlike_belt = np.bincount(gaps[hole.holds_object(brightness) | np.isnan(brightness)], minlength=count + 1)
    fill = unlike_belt > 0.8 * sizes
    fill[:2] = True, False  # the patch itself, and what surrounds it
    return fill[gaps]


def _core(good: Array, depth: Floats, brightness: Floats) -> Array:
    """Without the rim, where light from the belt mixes in, and without specular highlights."""
    core = good & (depth > max(1.5, RIM_SHARE * depth.max()))
    if not core.any():
        core = good & (depth >= depth[good].max(initial=0))
    if not core.any():
        return core
    values = brightness[core]
    usual = np.median(values)
    spread = MAD_TO_SD * np.median(np.abs(values - usual))
    return core & (brightness <= usual + max(GLARE_DEVIATIONS * spread, (GLARE_RATIO - 1) * abs(usual)))


def _reading_order(regions: Array, count: int, min_area: int | None) -> Array:
    """New numbers, row by row and left to right, as a lab numbers a tray; 0 for objects too small."""
    numbers = np.zeros(count + 1, np.int32)
    if not count:
        return numbers
    table = Objects(regions, regions, count).table()
    areas = np.sort(table["area"].to_numpy())
    typical = areas[np.searchsorted(areas.cumsum(), areas.sum() / 2)]
    # One large thing, such as a reference tile, must not turn all the small ones into crumbs.
    crumb = max(SMALLEST_AREA, min(CRUMB_SHARE * typical, 0.5 * np.median(areas) if count > 2 else np.inf))
    table = table[table["area"] >= (min_area or crumb)].sort_values("line", kind="stable")
    boxes = ndimage.find_objects(regions)
    rows, row, row_end = [], 0, -1
    for number, line in zip(table["object"], table["line"], strict=True):
        if line >= row_end:
            row, row_end = row + 1, boxes[number - 1][0].stop
        rows.append(row)
    ordered = table["object"].to_numpy()[np.lexsort((table["column"], rows))]
    numbers[ordered] = np.arange(1, len(ordered) + 1)
    return numbers
