"""Running every step once on made-up lines, so that no real frame waits for a compiler."""

import numpy as np

from bandwise.runtime.sorting.joining import Objects
from bandwise.runtime.sorting.judging import Judge
from bandwise.runtime.sorting.pixel_kernel import MEASURED
from bandwise.runtime.sorting.scoring import Scorer, WindowScorer, voting_classes
from bandwise.runtime.sorting.tracking import Block, Tracker

_LINES = 3


def warm_up(scorer: Scorer, judge: Judge) -> None:
    like, classes = scorer.scene.cube.values, voting_classes(scorer.model)
    frames, tags = np.ones((_LINES, *like.shape[1:]), like.dtype), np.zeros((_LINES, 4), np.int64)
    if scorer.model.info.window > 1:
        window = WindowScorer(scorer.model)
        window.block(scorer, frames, tags)
        window.flush(scorer)
    pixels = scorer.pixels(frames)
    pixels.state[:], pixels.best[:] = MEASURED, 0
    tracker = Tracker(scorer.detector, classes, 1, _LINES)
    ended: list[Objects] = tracker.add(Block.of(pixels, tags, scorer.detector, classes)) + tracker.flush()
    judge.records(ended, 1)
