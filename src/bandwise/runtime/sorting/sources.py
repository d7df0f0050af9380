"""Where frames come from: a recording, a camera's callback or a stream of bytes."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import Array

BATCH_VALUES, BATCH_LINES = 2**26, 8192  # the most in one batch
FIRST_LINES, BATCH_SECONDS = 16, 0.1
POLL_SECONDS = 0.05  # Windows does not interrupt a wait for Ctrl-C


@dataclass(frozen=True, eq=False)
class Batch:
    frames: Array  # (lines, samples, bands)
    dropped: int = 0  # lines lost just before these
    encoder: ArrayLike | None = None
    arrived: float | None = None  # time.perf_counter() when the first of them came


def played(
    values: Array, stopped: Callable[[], bool], rate: float = math.inf, buffer: int = sys.maxsize
) -> Iterator[Batch]:
    """A cube's lines as a camera would send them at this `rate`: those that overflow its `buffer` are lost."""
    start, taken, size = time.perf_counter(), 0, _BatchSize(BATCH_VALUES)
    while taken < len(values) and not stopped():
        wait = start + taken / rate - (now := time.perf_counter())
        if wait > 0:
            time.sleep(min(wait, POLL_SECONDS))
            continue
        due = min(taken + 1 + int(min(-wait * rate if wait else 0, len(values))), len(values))
        first = max(taken, due - buffer)
        frames = values[first : min(due, first + size.lines)]
        yield Batch(frames, first - taken, arrived=start + first / rate if rate < math.inf else None)
        size.adapt(frames, time.perf_counter() - now)
        taken = first + len(frames)


class _BatchSize:
    """Many lines at once are sorted faster, but a slow model must not hold back verdicts, or a stop, for long."""

    def __init__(self, most_values: int) -> None:
        self.lines, self._most_values = FIRST_LINES, most_values

    def adapt(self, frames: Array, seconds: float) -> None:
        in_time = int(len(frames) * BATCH_SECONDS / max(seconds, 1e-6))
        self.lines = max(
            min(in_time, self._most_values // math.prod(frames.shape[1:]) + 1, BATCH_LINES), FIRST_LINES
        )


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
        size = _BatchSize(BATCH_VALUES // 16)  # these are copied
        while True:
            if self._stopped():
                self.close()
            with self._changed:
                if not self._changed.wait_for(lambda: self._batches or self.closed, POLL_SECONDS):
                    continue
                if not self._batches:
                    return
                taken, dropped = self._take(size.lines), self._dropped
                self._dropped = 0
                self._changed.notify_all()
            batch, start = _joined(taken, dropped), time.perf_counter()
            yield batch
            size.adapt(batch.frames, time.perf_counter() - start)

    def _take(self, most_lines: int) -> list[Batch]:
        """A backlog of small batches goes as one, which is sorted faster."""
        taken = [self._batches.popleft()]
        lines = len(taken[0].frames)
        while self._batches and lines < most_lines and _follows(taken[0], self._batches[0]):
            taken.append(self._batches.popleft())
            lines += len(taken[-1].frames)
        self._held -= lines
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
