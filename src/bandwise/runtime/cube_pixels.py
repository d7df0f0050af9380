"""From a block of a cube's lines to each pixel's probabilities."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bandwise.data import Array, Floats
from bandwise.imaging.scene import Scene
from bandwise.runtime.model import Model


@dataclass(frozen=True, eq=False)
class PixelScores:
    """Images of a block of lines. Scores mean nothing where the status is not good."""

    probabilities: Floats  # (lines, samples, classes)
    novelty: Floats
    brightness: Floats
    status: Array


Scorer = Callable[[slice], PixelScores]


def pixel_scorer(model: Model, scene: Scene) -> Scorer:
    """The fastest way to score blocks of this scene's lines. It may be called from several threads."""
    return graph_scorer(model, scene)


def graph_scorer(model: Model, scene: Scene) -> Scorer:
    """Any spectral model, through ONNX Runtime."""

    def score_piece(lines: slice) -> tuple[Array, ...]:
        values, status = scene.calibrated(lines)
        probabilities, novelty = model.run(scene.bands.apply(values).reshape(status.size, -1))
        brightness = values @ scene.brightness_weights
        return probabilities.reshape(*status.shape, -1), novelty.reshape(status.shape), brightness, status

    def score(block: slice) -> PixelScores:
        return PixelScores(*map(np.concatenate, zip(*map(score_piece, scene.pieces(block)), strict=True)))

    return score
