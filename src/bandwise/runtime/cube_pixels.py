"""From a block of a cube's lines to each pixel's probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bandwise.data import Array, Floats
from bandwise.imaging.scene import Scene
from bandwise.runtime.model import Model
from bandwise.runtime.tiles import TILE_SIDE, map_lines

FUSED_FROM = 2**26  # values in a cube; a smaller one is done before numba has started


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
    if model.info.window > 1:
        return partial(_score_tiles, model, scene)
    if model.info.linear_steps is not None and scene.cube.values.size >= FUSED_FROM:
        from bandwise.runtime.cube_kernel import FusedPixels

        if fused := FusedPixels.of(model, scene):
            return lambda block: PixelScores(*fused(block))
    return partial(_score_spectra, model, scene)


def least_lines(model: Model) -> int:
    """A spatial network reads past both ends of a block, which long blocks make up for."""
    return TILE_SIDE if model.info.window > 1 else 1


def _score_spectra(model: Model, scene: Scene, block: slice) -> PixelScores:
    def score(spectra: Floats) -> tuple[Floats, ...]:
        probabilities, novelty = model.run(spectra.reshape(-1, spectra.shape[2]))
        return probabilities.reshape(*spectra.shape[:2], -1), novelty.reshape(spectra.shape[:2])

    return PixelScores(*_by_piece(scene, block, score))


def _score_tiles(model: Model, scene: Scene, block: slice) -> PixelScores:
    scores = map_lines(model.session, model.info.window, scene.read, scene.shape[0], block)
    return PixelScores(*scores, *_by_piece(scene, block, lambda _: []))


def _by_piece(scene: Scene, block: slice, work: Callable[[Floats], Sequence[Array]]) -> list[Array]:
    """The images that `work` makes of a block's spectra, then brightness and status."""
    pieces = []
    for lines in scene.pieces(block):
        values, status = scene.calibrated(lines)
        pieces.append((*work(scene.on_axis(values)), values @ scene.brightness_weights, status))
    return [np.concatenate(images) for images in zip(*pieces, strict=True)]
