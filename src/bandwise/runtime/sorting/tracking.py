"""From blocks of scored lines to finished objects. The newest line waits for the one below it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bandwise.data import Indices
from bandwise.runtime.sorting.detector import Detector
from bandwise.runtime.sorting.frames import read_only
from bandwise.runtime.sorting.joining import FLAGS, Joiner, Objects
from bandwise.runtime.sorting.pixel_kernel import Pixels
from bandwise.runtime.sorting.rims import Line
from bandwise.runtime.sorting.runs import Runs, find_runs, line_of


@dataclass(slots=True)
class Block:
    """Scored lines. All but the first and the last have both neighbours, so any thread can find their runs."""

    pixels: Pixels  # with its own copy of the first and the last line of counts, and no others
    tags: Indices
    detector: Detector
    middle: Runs | None

    @classmethod
    def of(cls, pixels: Pixels, tags: Indices, detector: Detector, classes: int) -> Block:
        """The memory of the counts may be used again once this returns."""
        raw, middle = pixels.raw, None
        if len(raw) > 2:
            edges = line_of(pixels, 0), line_of(pixels, -1)
            middle = find_runs(pixels, detector, classes, slice(1, len(raw) - 1), *edges)
        if len(raw) > 2 or not raw.flags.owndata:
            pixels = Pixels(read_only(raw[:: max(len(raw) - 1, 1)].copy()), *pixels[1:])
        return cls(pixels, tags, detector, middle)


class Tracker:
    def __init__(self, detector: Detector, classes: int, min_area: int, max_lines: int) -> None:
        samples = detector.lit.shape[1]
        self._joiner = Joiner(samples, classes, detector.needed, min_area, max_lines)
        self._classes = classes
        self._above = self._belt = Line(np.zeros(samples, np.uint8), np.full(samples, np.nan, np.float32))
        self._waiting: Block | None = None

    def add(self, block: Block) -> list[Objects]:
        pixels = block.pixels
        ended = [self._finish(self._waiting, line_of(pixels, 0))] if self._waiting else []
        if len(block.tags) > 1:
            ended.append(self._finish(block, line_of(pixels, 1)))
            ended.append(block.middle and self._joiner.join(block.middle, block.tags))
            self._above = line_of(pixels, -2)
            last = pixels.rows(slice(-1, None))
            block = Block(last, block.tags[-1:], block.detector, None)
        self._waiting = block
        return [objects for objects in ended if objects]

    def mark(self, flag: int) -> None:
        """Flag the objects in the newest line."""
        if self._waiting:
            self._waiting.tags[0, FLAGS] |= flag

    def flush(self) -> list[Objects]:
        """End every open object."""
        ended = self._finish(self._waiting, self._belt) if self._waiting else None
        self._above, self._waiting = self._belt, None
        return [ended] if ended else []

    def _finish(self, block: Block, below: Line) -> Objects | None:
        runs = find_runs(block.pixels, block.detector, self._classes, slice(0, 1), self._above, below)
        self._above = line_of(block.pixels, 0)
        return self._joiner.join(runs, block.tags)
