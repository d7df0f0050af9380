"""Running a spatial network over an image: a dense pass, tile by tile, to the mirrored edge."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from bandwise.data import Floats, Indices
from bandwise.imaging.augmentation import mirrored

VERDICT = ("probabilities", "novelty")
TILE_SIDE = 56  # pixels of output: larger tiles leave the cache, and smaller ones repeat more of their rims

Reader = Callable[[Indices], Floats]  # from line numbers to (lines, samples, bands), with NaN for bad pixels


class Session(Protocol):
    def run(self, names: Sequence[str], inputs: dict[str, Any], /) -> Sequence[Any]: ...


def dense_pass(session: Session, window: int, block: Floats, names: Sequence[str] = VERDICT) -> list[Floats]:
    """The named outputs (lines, samples, ...) for a block that has window // 2 more lines at each end."""
    reach, (height, width, _) = window // 2, block.shape
    lines = height - 2 * reach
    columns = mirrored(np.arange(-reach, width + reach), width)
    line_step = _even_step(lines, TILE_SIDE)
    sample_step = _even_step(width, TILE_SIDE**2 // line_step)
    results: list[Floats] = []
    for top in range(0, lines, line_step):
        for left in range(0, width, sample_step):
            tile = _tile(
                block[top : top + line_step + 2 * reach], columns[left : left + sample_step + 2 * reach]
            )
            parts = session.run(names, {"tile": tile[None]})
            results = results or [np.empty((lines, width, *part.shape[3:]), np.float32) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[top : top + line_step, left : left + sample_step] = part[0]
    return results


def map_lines(
    session: Session, window: int, read: Reader, height: int, lines: slice, names: Sequence[str] = VERDICT
) -> list[Floats]:
    """The named outputs for some lines of an image that is `height` lines high."""
    return dense_pass(session, window, read(lines_under(lines, window, height)), names)


def lines_under(lines: slice, window: int, height: int) -> Indices:
    """The lines that the windows of some lines cover."""
    return mirrored(np.arange(lines.start - window // 2, lines.stop + window // 2), height)


class RollingPass:
    """The dense pass over an image that arrives line by line. Results lag by window // 2 lines."""

    def __init__(self, session: Session, window: int) -> None:
        self.session, self.window = session, window
        self._held: Floats | None = None  # the newest lines
        self._arrived = self._done = 0

    def push(self, lines: Floats) -> list[Floats] | None:
        """Probabilities and novelty of the lines that these (lines, samples, bands) complete, if any."""
        self._held = lines.copy() if self._held is None else np.concatenate([self._held, lines])
        self._arrived += len(lines)
        return self._advance(self._arrived - self.window // 2)

    def flush(self) -> list[Floats] | None:
        """The results of the last lines, once the image has ended. The next line starts a new image."""
        results = self._advance(self._arrived)
        self._held, self._arrived, self._done = None, 0, 0
        return results

    def _advance(self, stop: int) -> list[Floats] | None:
        if (held := self._held) is None or stop <= self._done:
            return None
        first, lines = self._arrived - len(held), slice(self._done, stop)
        self._held, self._done = held[-self.window :], stop
        return map_lines(self.session, self.window, lambda at: held[at - first], self._arrived, lines)


def _tile(lines: Floats, columns: Indices) -> Floats:
    """The columns, with bands side by side. A slice is copied first: gathering from another layout is slow."""
    first, last = columns.min(), columns.max()
    tile = np.ascontiguousarray(lines[:, first : last + 1], np.float32)
    return tile if (np.diff(columns) == 1).all() else tile.take(columns - first, axis=1)


def _even_step(length: int, about: int) -> int:
    """A step near `about` that cuts `length` into parts of one size."""
    return -(-length // max(round(length / about), 1))
