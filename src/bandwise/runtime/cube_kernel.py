"""A linear model's scores and novelty for every pixel, in one pass over the raw counts.

It gives the scores of the model's graph, and the novelty of its screen. Calibration and scoring are the line sorter's.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bandwise.data import Array, Floats
from bandwise.data.blocks import line_blocks
from bandwise.imaging.calibration import MISSING, SATURATED
from bandwise.imaging.scene import Scene
from bandwise.runtime.model import Model
from bandwise.runtime.sorting.detector import (
    LANE_NUMBERS,
    Detector,
    aligned,
    band_rows,
    calibrated,
    correction,
    dimming,
    fetch_ahead,
    finish_tile,
    saturated_lanes,
    tile_start,
)
from bandwise.runtime.sorting.lanes import (
    HELD,
    WIDTH,
    Lanes,
    add_scaled,
    exp_of_negative,
    filled,
    if_equal,
    if_less,
    inlined,
    kernel,
    larger,
    load,
    store,
    store_rows,
    zeros,
)
from bandwise.runtime.sorting.linear import (
    Known,
    Linear,
    Moments,
    decide,
    finish_scores,
    known_form,
    needs_whole_spectra,
    novelty,
    padded,
    project,
    score_tile,
    shift_and_divisor,
)
from bandwise.runtime.sorting.reading import Optics

LINES_AT_ONCE = 12  # share each fetch of the calibration table, and one call from Python
NOVELTY, BRIGHTNESS, STATUS, BEST, CONFIDENCE, SCORES = range(6)  # rows of the kernel's result


@dataclass(frozen=True, eq=False)
class FusedPixels:
    scene: Scene
    detector: Detector
    linear: Linear
    known: Known
    # The columns of `known.basis` and then of `linear.weights`, split after the first `HELD`.
    weights: tuple[Floats, Floats]
    are_classes: bool

    @classmethod
    def of(cls, model: Model, scene: Scene) -> FusedPixels | None:
        """None for a model that does not fold, or whose bands must be interpolated."""
        optics = Optics.of(model, scene, by_pixel=True)
        if (linear := optics.linear) is None:
            return None
        known = known_form(model)
        both = known.basis[:, : len(known.centre)], linear.weights[:, : len(linear.bias)]
        first, rest = map(np.ascontiguousarray, np.hsplit(padded(np.hstack(both), HELD), [HELD]))
        return cls(scene, optics.detector, linear, known, (first, rest), model.head.votes)

    def __call__(self, block: slice) -> tuple[Floats, Array, Floats, Floats, Floats, Array]:
        """The fields of `PixelScores`."""
        frames, samples = np.asarray(self.scene.cube.values[block]), self.scene.shape[1]
        found = np.empty((len(frames), SCORES + len(self.linear.bias), max(samples, WIDTH)), np.float32)
        scratch = aligned((2, self.detector.needed + self.weights[1].shape[1] + 2 * HELD, WIDTH))
        light = self.scene.light_on(block)
        for lines in line_blocks(0, len(frames), LINES_AT_ONCE):
            _measure(
                band_rows(frames[lines]),
                light[lines],
                self.detector,
                self.linear,
                self.known,
                self.weights,
                self.are_classes,
                scratch,
                found[lines],
            )
        found = found[..., :samples]
        best, status = found[:, BEST].astype(np.uint8), found[:, STATUS].astype(np.uint8)
        outputs = found[:, SCORES:].transpose(0, 2, 1)
        return outputs, best, found[:, CONFIDENCE], found[:, NOVELTY], found[:, BRIGHTNESS], status


@kernel
def _measure(
    raw: Array,
    light: Floats,
    detector: Detector,
    linear: Linear,
    known: Known,
    weights: tuple[Floats, Floats],
    are_classes: bool,
    scratch: Floats,
    found: Floats,
) -> None:
    values, sums, scores = scratch[0], scratch[1], scratch[1, len(known.centre) :]
    for tile in range(len(detector.table)):
        column = tile_start(tile, raw.shape[2])
        for line in range(len(raw)):
            brightness, peak, moments = _read_tile(
                raw[line], detector, tile, light[line], weights[0], values, sums
            )
            project(values, moments.origin, weights[1], sums[HELD:], zeros(HELD))
            status = if_less(peak, np.inf, saturated_lanes(peak, detector) * SATURATED, MISSING)
            store(found, (line, STATUS, column), if_less(0, load(detector.lit, (0, column)), status, MISSING))
            store(found, (line, BRIGHTNESS, column), brightness)
            store(found, (line, NOVELTY, column), novelty(values, moments, sums, known))
            if needs_whole_spectra(linear):
                score_tile(values, linear, scores)
            else:
                shift, divisor = shift_and_divisor(moments, linear.scaling)
                finish_scores(scores, shift, divisor, linear)
            best, confidence = decide(scores, linear), filled(0)
            if are_classes:
                _softmax(scores[: len(linear.bias)])
            for index in range(len(linear.bias)):
                output = load(scores, (index, 0))
                store(found, (line, SCORES + index, column), output)
                confidence = if_equal(best, index, output, confidence)
            store(found, (line, BEST, column), best)
            store(found, (line, CONFIDENCE, column), confidence)


@inlined
def _softmax(scores: Floats) -> None:
    """In place. A pixel whose scores overflow gets NaN, and ends as unknown."""
    highest, total = filled(-np.inf), filled(0)
    for index in range(len(scores)):
        highest = larger(load(scores, (index, 0)), highest)
    for index in range(len(scores)):
        odds = exp_of_negative(load(scores, (index, 0)) - highest)
        store(scores, (index, 0), odds)
        total += odds
    for index in range(len(scores)):
        store(scores, (index, 0), load(scores, (index, 0)) / total)


@inlined
def _read_tile(
    raw: Array, detector: Detector, tile: int, light: Floats, weights: Floats, values: Floats, sums: Floats
) -> tuple[Lanes, Lanes, Moments]:
    """`calibrate_tile` and `project` in one loop, so that the arithmetic fills the wait for memory."""
    dimmed, held = dimming(light), zeros(HELD)
    # The larger of two bands, since a dead element gives 0, which is far from its spectrum.
    first = calibrated(raw, detector, tile, 0)[0]
    middle = calibrated(raw, detector, tile, detector.needed // 2)[0]
    origin = larger(first, middle) * dimmed[0]
    uncorrected = total = squares = peak = filled(0)
    for place in range(detector.needed):
        fetch_ahead(raw, detector, tile, place)
        value, counts = calibrated(raw, detector, tile, place)
        uncorrected, peak = uncorrected + value, larger(counts, peak)
        value *= correction(detector, place, dimmed)
        store(values, (place, 0), value)
        x = value - origin
        held, total, squares = add_scaled(held, x, weights, (place, 0)), total + x, squares + x * x
    brightness, peak = finish_tile(raw, detector, tile, light, uncorrected, peak, values, sums)
    start = tile_start(tile, raw.shape[1])
    for repair in range(detector.first_repair[start], detector.first_repair[start + WIDTH]):
        place, lane = detector.repairs[repair, 0], detector.repairs[repair, 1] - start
        if place < detector.needed:  # it has counted as 0 so far
            x = if_equal(load(LANE_NUMBERS, (0,)), lane, values[place, lane], 0)
            held = add_scaled(held, x, weights, (place, 0))
            total, squares = total + x, squares + x * (x - 2 * origin)
    store_rows(sums, 0, held)
    return brightness, peak, Moments(origin, total * (1 / detector.needed), squares * (1 / detector.needed))
