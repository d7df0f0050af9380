"""What a model says of each pixel of a cube: a map of classes, or of quantities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bandwise.data import Array, Floats
from bandwise.imaging.calibration import GOOD, MISSING
from bandwise.imaging.scene import Scene, Survey
from bandwise.runtime.metadata import Quantity
from bandwise.runtime.model import Model
from bandwise.runtime.tiles import TILE_SIDE, dense_pass, lines_under
from bandwise.runtime.verdicts import UNKNOWN

FUSED_FROM = 2**26  # values in a cube; a smaller one is done before numba has started
SOONER_IF_STARTED = 64  # divides FUSED_FROM where numba has started, and only the kernel is left to load


@dataclass(frozen=True, eq=False)
class PixelScores:
    """Images of a block of lines. Scores mean nothing where the status is not good."""

    probabilities: Floats  # (lines, samples, classes), or the quantities
    best: Array  # the class that the model decides on
    confidence: Floats  # its probability
    novelty: Floats  # for comparing with 1: far from there it may have few digits
    brightness: Floats
    status: Array

    @classmethod
    def decided(cls, model: Model, outputs: Floats, *others: Array) -> PixelScores:
        """From the graph's outputs, and then novelty, brightness and status."""
        best = model.head.decide(outputs)
        return cls(outputs, best, np.take_along_axis(outputs, best[..., None], axis=-1)[..., 0], *others)


def pixel_scorer(model: Model, scene: Scene, numba_started: bool = False) -> Callable[[slice], PixelScores]:
    """The fastest way to score blocks of this scene's lines. It may be called from several threads.

    numba has started wherever the objects were found first.
    """
    if model.info.window > 1:
        return partial(_score_tiles, model, scene)
    # The kernel's novelty is the screen alone. With a finer check, a map would then depend on the cube's size.
    is_exact = model.info.level == "pixel" or not model.head.votes
    least = FUSED_FROM / SOONER_IF_STARTED if numba_started else FUSED_FROM
    if is_exact and model.info.linear_steps is not None and scene.cube.values.size >= least:
        from bandwise.runtime.cube_kernel import FusedPixels

        if fused := FusedPixels.of(model, scene):
            return lambda block: PixelScores(*fused(block))
    return partial(_score_spectra, model, scene)


def block_lines(model: Model) -> int | None:
    """A spatial network takes a row of tiles at a time."""
    return TILE_SIDE if model.info.window > 1 else None


def _score_spectra(model: Model, scene: Scene, block: slice) -> PixelScores:
    pieces = []
    for lines in scene.pieces(block):
        values, status = scene.calibrated(lines)
        outputs, novelty = model.run(scene.on_axis(values).reshape(status.size, -1))
        images = outputs.reshape(*status.shape, -1), novelty.reshape(status.shape)
        pieces.append((*images, values @ scene.brightness_weights, status))
    return PixelScores.decided(model, *map(np.concatenate, zip(*pieces, strict=True)))


def _score_tiles(model: Model, scene: Scene, block: slice) -> PixelScores:
    window = model.info.window
    values, status = scene.calibrated(lines_under(block, window, scene.shape[0]))
    own = slice(window // 2, -(window // 2))
    brightness = values[own] @ scene.brightness_weights
    outputs, novelty = dense_pass(model.session, window, scene.spectra(values, status))
    return PixelScores.decided(model, outputs, novelty, brightness, status[own])


Watcher = Callable[[slice, PixelScores], None]


@dataclass(frozen=True, eq=False)
class PixelClasses:
    """Images of what a model says of each pixel. They mean nothing where the survey is not good."""

    best: Array  # index into the model's classes
    confidence: Floats
    unknown: Array
    survey: Survey


@dataclass(frozen=True, eq=False)
class ClassMap:
    """0 is background or a masked pixel. Classes keep their numbers in the mask, or count from 1."""

    labels: Array  # (lines, samples), uint8
    confidence: Floats  # 0 on background
    classes: list[str]
    values: Array  # of each class in `labels`, then of unknown

    @property
    def names(self) -> dict[int, str]:
        return dict(zip([0, *self.values.tolist()], ["background", *self.classes, UNKNOWN], strict=True))


def map_values(classes: list[str], mask_values: dict[str, int]) -> Array:
    """A map has the numbers of the mask that was painted for training, so that the two can be compared."""
    possible = range(1, 256)
    numbers = {str(number): number for number in possible} | mask_values
    values = [numbers.get(name, 0) for name in classes]
    if len(set(values).intersection(possible)) < len(classes):
        values = list(possible[: len(classes)])
    unknown = max(values) + 1 if max(values) < possible[-1] else min(set(possible) - set(values))
    return np.array([*values, unknown], np.uint8)


def classify_pixels(model: Model, scene: Scene, watch: Watcher | None = None) -> PixelClasses:
    """One pass over the file. `watch` sees the scores of each block, from any thread."""
    best, status, unknown = (np.empty(scene.shape, kind) for kind in (np.uint8, np.uint8, bool))
    confidence, brightness = np.empty(scene.shape, np.float32), np.empty(scene.shape, np.float32)
    score = pixel_scorer(model, scene, numba_started=True)

    def classify(lines: slice) -> None:
        scores = score(lines)
        if watch:
            watch(lines, scores)
        best[lines], confidence[lines] = scores.best, scores.confidence
        unknown[lines] = ~(scores.novelty <= 1) | np.isnan(confidence[lines])
        brightness[lines] = np.where(scores.status == MISSING, np.nan, scores.brightness)
        status[lines] = scores.status

    scene.visit(classify, "Classifying pixels", block_lines(model))
    return PixelClasses(best, confidence, unknown, Survey(brightness, status, scene))


@dataclass(frozen=True, eq=False)
class ValueMap:
    values: Floats  # (lines, samples, quantities); NaN off the objects, and where a pixel is unusable
    quantities: list[Quantity]


def measure_pixels(model: Model, scene: Scene, wanted: Array) -> ValueMap:
    """The quantities at the `wanted` pixels."""
    values = np.full((*scene.shape, len(model.info.quantities)), np.nan, np.float32)
    score = pixel_scorer(model, scene, numba_started=True)

    def measure(lines: slice) -> None:
        if wanted[lines].any():
            scores = score(lines)
            kept = wanted[lines] & (scores.status == GOOD) & np.isfinite(scores.probabilities).all(axis=-1)
            values[lines][kept] = scores.probabilities[kept]

    scene.visit(measure, "Measuring pixels", block_lines(model))
    return ValueMap(values, model.info.quantities)
