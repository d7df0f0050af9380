"""A linear model's scores and novelty for every pixel, in one pass over the raw counts.

It gives what the model's graph gives. Calibration and scoring are the line sorter's.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandwise.data import Array, Floats
from bandwise.data.blocks import line_blocks
from bandwise.imaging.belt import Belt
from bandwise.imaging.calibration import MISSING, SATURATED
from bandwise.imaging.scene import Scene
from bandwise.runtime.model import Model
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.lanes import WIDTH, Lanes, filled, if_less, inlined, kernel, larger, load, store
from bandwise.runtime.sorting.pixel_kernel import (
    LINES_AT_ONCE,
    Detector,
    Linear,
    aligned,
    band_rows,
    calibrate_tile,
    saturated_lanes,
    score_tile,
    tile_start,
)
from bandwise.runtime.sorting.scoring import Scorer

HELD = 6  # coordinates that are summed at once; more would not fit AVX2's registers
NOVELTY, BRIGHTNESS, STATUS, SCORES = range(4)  # rows of the kernel's result


class Known(NamedTuple):
    """The graph's `novelty.*` constants, padded with zeros to a multiple of `HELD` coordinates."""

    basis: Floats  # (coordinates / HELD, bands, HELD)
    centre: Floats
    whitening: Floats
    contrast_range: Floats
    shape_limits: Floats
    level_floor: Floats
    level_centres: Floats
    level_limits: Floats


@dataclass(frozen=True, eq=False)
class FusedPixels:
    scene: Scene
    detector: Detector
    linear: Linear
    known: Known

    @classmethod
    def of(cls, model: Model, scene: Scene) -> FusedPixels | None:
        """None for a model that does not fold, or whose bands must be interpolated."""
        sorter = Scorer.of(model, scene, Belt(0))
        if sorter.linear is None:
            return None
        known = model.constants("novelty.")
        extra = (0, -len(known["centre"]) % HELD)
        known["basis"] = (
            np.pad(known["basis"], ((0, 0), extra)).reshape(len(model.axis), -1, HELD).swapaxes(0, 1)
        )
        known["centre"], known["whitening"] = (
            np.pad(known["centre"], extra),
            np.pad(known["whitening"], extra),
        )
        arrays = (np.array(known[name], np.float32, order="C", ndmin=1) for name in Known._fields)
        return cls(scene, sorter.detector, sorter.linear, Known(*arrays))

    def __call__(self, block: slice) -> tuple[Floats, Floats, Floats, Array]:
        """Probabilities (lines, samples, classes), then images of novelty, brightness and status."""
        frames, samples = np.asarray(self.scene.cube.values[block]), self.scene.shape[1]
        found = np.empty((len(frames), SCORES + len(self.linear.bias), max(samples, WIDTH)), np.float32)
        rows = max(self.detector.needed, self.linear.weights.shape[1], len(self.known.centre))
        scratch = aligned((3, rows, WIDTH))
        for lines in line_blocks(0, len(frames), LINES_AT_ONCE):
            _measure(band_rows(frames[lines]), self.detector, self.linear, self.known, scratch, found[lines])
        found = found[..., :samples]
        with np.errstate(invalid="ignore"):  # an absurd pixel overflows, and ends as unknown
            scores = found[:, SCORES:] - found[:, SCORES:].max(axis=1, keepdims=True)
        probabilities = np.exp(np.maximum(scores, -80))  # denormal numbers are slow
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        status = found[:, STATUS].astype(np.uint8)
        return probabilities.transpose(0, 2, 1), found[:, NOVELTY], found[:, BRIGHTNESS], status


@kernel
def _measure(
    raw: Array, detector: Detector, linear: Linear, known: Known, scratch: Floats, found: Floats
) -> None:
    values, spare = scratch[0], scratch[1]
    for tile in range(len(detector.table)):
        column = tile_start(tile, raw.shape[2])
        for line in range(len(raw)):
            brightness, peak = calibrate_tile(raw[line], detector, tile, values, spare)
            status = if_less(peak, np.inf, saturated_lanes(peak, detector) * SATURATED, MISSING)
            store(found, (line, STATUS, column), if_less(0, load(detector.lit, (0, column)), status, MISSING))
            store(found, (line, BRIGHTNESS, column), brightness)
            residual = _project(values, known.basis, spare, scratch[2])
            store(found, (line, NOVELTY, column), _novelty(spare, residual, known))
            score_tile(values, linear, spare)
            for index in range(len(linear.bias)):
                store(found, (line, SCORES + index, column), load(spare, (index, 0)))


@inlined
def _project(values: Floats, basis: Floats, coordinates: Floats, rest: Floats) -> Lanes:
    """Fill `coordinates`, and give the squared residual. As |x|² - |c|², it would cancel in float32."""
    residual, source = filled(0), values
    for part in range(len(basis)):
        a = b = c = d = e = f = residual = filled(0)
        for band in range(basis.shape[1]):
            x, row = load(values, (band, 0)), basis[part, band]
            a, b, c = a + x * row[0], b + x * row[1], c + x * row[2]
            d, e, f = d + x * row[3], e + x * row[4], f + x * row[5]
        for band in range(basis.shape[1]):
            row = basis[part, band]
            x = load(source, (band, 0)) - a * row[0] - b * row[1] - c * row[2]
            x -= d * row[3] + e * row[4] + f * row[5]
            store(rest, (band, 0), x)
            residual += x * x
        source, held = rest, coordinates[part * HELD :]
        store(held, (0, 0), a)
        store(held, (1, 0), b)
        store(held, (2, 0), c)
        store(held, (3, 0), d)
        store(held, (4, 0), e)
        store(held, (5, 0), f)
    return residual


@inlined
def _novelty(coordinates: Floats, residual: Lanes, known: Known) -> Lanes:
    """The formula of `classifiers.novelty.screen`. It overwrites the coordinates."""
    count, contrast = len(known.centre), residual
    for index in range(1, count):
        contrast += load(coordinates, (index, 0)) * load(coordinates, (index, 0))
    size = contrast + load(coordinates, (0, 0)) * load(coordinates, (0, 0))
    scale = larger(lanes.sqrt(contrast), filled(known.contrast_range[0]))
    shrink = 1 / if_less(scale, known.contrast_range[1], scale, known.contrast_range[1])
    for index in range(count):
        store(coordinates, (index, 0), load(coordinates, (index, 0)) * shrink - known.centre[index])
    distance = filled(0)
    for column in range(count):
        whitened = filled(0)
        for index in range(count):
            whitened += load(coordinates, (index, 0)) * known.whitening[index, column]
        distance += whitened * whitened
    worst = larger(distance / known.shape_limits[0], residual * shrink * shrink / known.shape_limits[1])
    for index in range(2):
        level = lanes.log((size if index else contrast) + known.level_floor[0])
        level = (level - known.level_centres[index]) / known.level_limits[index]
        worst = larger(worst, level * level)
    return if_less(size, np.inf, lanes.sqrt(worst), np.inf)
