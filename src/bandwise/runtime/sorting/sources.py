"""Where frames come from: a recording, a camera's callback or a stream of bytes."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import Array

BATCH_VALUES, BATCH_LINES = 2**26, 8192  # the most in one batch
POLL_SECONDS = 0.05  # Windows does not interrupt a wait for Ctrl-C


@dataclass(frozen=True, eq=False)
class Batch:
    frames: Array  # (lines, samples, bands)
    dropped: int = 0  # lines lost just before these
    encoder: ArrayLike | None = None
    arrived: float | None = None  # time.perf_counter() when the first of them came


def recorded(values: Array, stopped: Callable[[], bool]) -> Iterator[Batch]:
    """A cube's lines as fast as they are taken."""
    step = _batch_lines(values)
    for start in range(0, len(values), step):
        if stopped():
            return
        yield Batch(values[start : start + step])


def paced(values: Array, rate: float, buffer: int, stopped: Callable[[], bool]) -> Iterator[Batch]:
    """A cube's lines as a camera would send them: those that do not fit in its `buffer` are lost."""
    start, taken, step = time.perf_counter(), 0, _batch_lines(values)
    while taken < len(values) and not stopped():
        elapsed = time.perf_counter() - start
        due = int(min(elapsed * rate + 1, len(values)))
        if due <= taken:
            time.sleep(min(max(taken / rate - elapsed, 0), POLL_SECONDS))
            continue
        first = max(taken, due - buffer)
        stop = min(due, first + step)
        yield Batch(values[first:stop], first - taken, arrived=start + first / rate)
        taken = stop


class FrameQueue:
    """Carries frames from a camera's thread to `Sorter.run`, and holds at most `lines` of them.

    When it is full, `put` drops the oldest frames, whose objects have moved on; or waits, with `wait=True`.
    """

    def __init__(self, lines: int, *, wait: bool = False, stopped: Callable[[], bool] = bool) -> None:
        self._capacity, self._wait, self._stopped = lines, wait, stopped
        self._batches: deque[Batch] = deque()
        self._held = self._dropped = 0
        self.closed = False
        self._changed = threading.Condition()

    def put(self, frames: Array, encoder: ArrayLike | None = None, dropped: int = 0) -> None:
        """Copy in one frame or several. `dropped` counts lines that the camera itself lost before them."""
        counts = None if encoder is None else np.array(encoder, ndmin=1)
        batch = Batch(np.array(frames, order="K", ndmin=3), dropped, counts, time.perf_counter())
        with self._changed:
            while self._batches and self._held + len(batch.frames) > self._capacity and not self.closed:
                if self._wait:
                    self._changed.wait()
                else:
                    oldest = self._batches.popleft()
                    self._held -= len(oldest.frames)
                    self._dropped += oldest.dropped + len(oldest.frames)
            if not self.closed:
                self._batches.append(batch)
                self._held += len(batch.frames)
                self._changed.notify_all()

    def close(self) -> None:
        """End the iteration once what is held has been taken."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Batch]:
        while True:
            if self._stopped():
                self.close()
            with self._changed:
                if not self._changed.wait_for(lambda: self._batches or self.closed, POLL_SECONDS):
                    continue
                if not self._batches:
                    return
                taken, dropped = self._take(), self._dropped
                self._dropped = 0
                self._changed.notify_all()
            yield _joined(taken, dropped)

    def _take(self) -> list[Batch]:
        """A backlog of small batches goes as one, which is sorted faster."""
        taken = [self._batches.popleft()]
        values = taken[0].frames.size
        while self._batches and values < BATCH_VALUES // 16 and _follows(taken[0], self._batches[0]):
            taken.append(self._batches.popleft())
            values += taken[-1].frames.size
        self._held -= sum(len(batch.frames) for batch in taken)
        return taken


def _follows(first: Batch, other: Batch) -> bool:
    alike = first.frames.shape[1:] == other.frames.shape[1:] and (first.encoder is None) == (
        other.encoder is None
    )
    return alike and not other.dropped


def _joined(batches: list[Batch], dropped: int) -> Batch:
    first = batches[0]
    frames = first.frames if len(batches) == 1 else np.concatenate([batch.frames for batch in batches])
    encoder = (
        None if first.encoder is None else np.concatenate([np.asarray(batch.encoder) for batch in batches])
    )
    return Batch(frames, dropped + first.dropped, encoder, first.arrived)


def _batch_lines(values: Array) -> int:
    return min(BATCH_VALUES // (values.shape[1] * values.shape[2]) + 1, BATCH_LINES)
