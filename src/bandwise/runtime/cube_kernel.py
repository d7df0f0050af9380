"""A linear model's scores and novelty for every pixel, in one pass over the raw counts.

It gives what the model's graph gives. Calibration and scoring are the line sorter's.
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
    Detector,
    aligned,
    band_rows,
    calibrate_tile,
    saturated_lanes,
    tile_start,
)
from bandwise.runtime.sorting.lanes import WIDTH, if_less, kernel, load, store
from bandwise.runtime.sorting.linear import Known, Linear, known_form, novelty, score_tile
from bandwise.runtime.sorting.pixel_kernel import LINES_AT_ONCE
from bandwise.runtime.sorting.reading import Optics

NOVELTY, BRIGHTNESS, STATUS, SCORES = range(4)  # rows of the kernel's result


@dataclass(frozen=True, eq=False)
class FusedPixels:
    scene: Scene
    detector: Detector
    linear: Linear
    known: Known
    are_classes: bool

    @classmethod
    def of(cls, model: Model, scene: Scene) -> FusedPixels | None:
        """None for a model that does not fold, or whose bands must be interpolated."""
        optics = Optics.of(model, scene, by_pixel=True)
        return optics.linear and cls(
            scene, optics.detector, optics.linear, known_form(model), model.head.votes
        )

    def __call__(self, block: slice) -> tuple[Floats, Floats, Floats, Array]:
        """Probabilities or quantities (lines, samples, outputs), then images of novelty, brightness and status."""
        frames, samples = np.asarray(self.scene.cube.values[block]), self.scene.shape[1]
        found = np.empty((len(frames), SCORES + len(self.linear.bias), max(samples, WIDTH)), np.float32)
        rows = max(self.detector.needed, self.linear.weights.shape[1], len(self.known.centre))
        scratch = aligned((3, rows, WIDTH))
        light = self.scene.light_on(block)
        for lines in line_blocks(0, len(frames), LINES_AT_ONCE):
            _measure(
                band_rows(frames[lines]),
                light[lines],
                self.detector,
                self.linear,
                self.known,
                scratch,
                found[lines],
            )
        found = found[..., :samples]
        outputs = _softmax(found[:, SCORES:]) if self.are_classes else found[:, SCORES:]
        status = found[:, STATUS].astype(np.uint8)
        return outputs.transpose(0, 2, 1), found[:, NOVELTY], found[:, BRIGHTNESS], status


def _softmax(scores: Floats) -> Floats:
    with np.errstate(invalid="ignore"):  # an absurd pixel overflows, and ends as unknown
        scores = scores - scores.max(axis=1, keepdims=True)
    probabilities = np.exp(np.maximum(scores, -80))  # denormal numbers are slow
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


@kernel
def _measure(
    raw: Array,
    light: Floats,
    detector: Detector,
    linear: Linear,
    known: Known,
    scratch: Floats,
    found: Floats,
) -> None:
    values, spare = scratch[0], scratch[1]
    for tile in range(len(detector.table)):
        column = tile_start(tile, raw.shape[2])
        for line in range(len(raw)):
            brightness, peak = calibrate_tile(raw[line], detector, tile, light[line], values, spare)
            status = if_less(peak, np.inf, saturated_lanes(peak, detector) * SATURATED, MISSING)
            store(found, (line, STATUS, column), if_less(0, load(detector.lit, (0, column)), status, MISSING))
            store(found, (line, BRIGHTNESS, column), brightness)
            store(found, (line, NOVELTY, column), novelty(values, known, spare, scratch[2]))
            score_tile(values, linear, spare)
            for index in range(len(linear.bias)):
                store(found, (line, SCORES + index, column), load(spare, (index, 0)))
