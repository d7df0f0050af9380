"""Camera frames in, one verdict per object out."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bandwise.data import Array, Axis, Cube, Floats, Indices, InputError
from bandwise.data.blocks import line_blocks
from bandwise.data.threads import thread_count
from bandwise.imaging.belt import Belt, asked_belt
from bandwise.imaging.objects import SMALLEST_AREA
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.model import Model, load
from bandwise.runtime.sorting.camera import Reference, as_cube, check_frames, describe_frames, opened
from bandwise.runtime.sorting.first_line import belt_in_line, usual_brightness
from bandwise.runtime.sorting.frames import blank_lines
from bandwise.runtime.sorting.joining import ENCODER, FLAGS, LOST, NUMBER, TIME, TRUNCATED, Objects
from bandwise.runtime.sorting.judging import NO_ENCODER, Judge, SortedObject
from bandwise.runtime.sorting.scoring import Scorer, WindowScorer, voting_classes
from bandwise.runtime.sorting.sources import Batch
from bandwise.runtime.sorting.statistics import Statistics
from bandwise.runtime.sorting.tracking import Block, Tracker
from bandwise.runtime.sorting.warm_up import warm_up

MAX_LINES = 2000
BRIDGED_LINES = 4  # objects are joined across this many dropped lines, and ended by more
BLOCK_VALUES, BLOCK_LINES = 2**22, 512  # the most that a thread takes at once; it stays in the cache
JUDGED_AT_ONCE = 128  # objects, which share one call of ONNX Runtime
THREADED_VALUES = 2**20  # less is done sooner than another thread wakes


class Sorter:
    """Runs a model on a line-scan camera. Everything is compiled and warm when the constructor returns.

    The frames' width, wavelengths and number type are those of `like` (a cube from the camera), or else
    of `white`; `samples`, `wavelengths` and `dtype` say otherwise. The other arguments are the options of
    `bandwise sort`; `reject` maps a class to the share of pixels that decides, as in {"decayed": 0.05}.
    """

    def __init__(
        self,
        model: Model | str | Path,
        white: Reference | None = None,
        dark: Reference | None = None,
        *,
        background: float | None = None,
        belt: Literal["dark", "bright"] | None = None,
        min_area: int = SMALLEST_AREA,
        max_lines: int = MAX_LINES,
        reject: Mapping[str, float] | None = None,
        like: Cube | None = None,
        samples: int | None = None,
        wavelengths: Axis | ArrayLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.model, white = load(model), opened(white)
        if belt not in ("dark", "bright", None) or min(min_area, max_lines) < 1:
            raise InputError("Give --belt as dark or bright, and --min-area and --max-lines as 1 or more.")
        self._like = like or describe_frames(self.model, white, samples, wavelengths, dtype)
        self._references = as_cube(white, self._like.axis), as_cube(dark, self._like.axis)
        scene = scene_for(self.model, self._like, *self._references)
        level, bright = asked_belt(background, belt, self.model.info.background)
        self._find_belt: Callable[[Floats], Belt] | None = None
        if level is None:
            self._find_belt = partial(belt_in_line, usual=usual_brightness(self.model), bright=bright)
        self._scorer = Scorer.of(self.model, scene, Belt(float(level or 0), bool(bright)))
        self._judge = Judge(self.model, self._scorer.bands, reject or {})
        self._tracker = Tracker(self._scorer.detector, voting_classes(self.model), min_area, max_lines)
        self._window = WindowScorer(self.model) if self.model.info.window > 1 else None
        self._statistics, self._lock, self._preparing = Statistics(), threading.RLock(), threading.Lock()
        self._next_line, self._next_flags, self._missed = 0, TRUNCATED, 0
        self._threads = thread_count()
        self._pool = ThreadPoolExecutor(self._threads, "bandwise-sorter")
        warm_up(self._scorer, self._judge)

    @property
    def fused(self) -> bool:
        """Whether pixels go through the fused pass alone, and not through ONNX Runtime."""
        return self._scorer.linear is not None or not voting_classes(self.model)

    def push(
        self, frames: Array, encoder: ArrayLike | None = None, *, arrived: float | None = None
    ) -> list[SortedObject]:
        """Take one frame (samples, bands) or several (lines, samples, bands); give the objects that ended.

        `encoder` is one count per line. `arrived` is the `time.perf_counter()` of their capture, if they
        have waited since. The frames are not kept, so a driver may reuse its buffer.
        """
        now = time.perf_counter()
        arrived = now if arrived is None else arrived
        with self._lock:
            frames = self._checked(np.asarray(frames))
            if not len(frames):
                return []
            tags = self._tags(len(frames), encoder, time.time() - (now - arrived))
            records: list[SortedObject] = []
            start = 0
            for blank in blank_lines(frames, self._like.no_data):
                records += self._sort(frames[start:blank], tags[start:blank]) + self._lose(1)
                start = blank + 1
            records += self._sort(frames[start:], tags[start:])
            self._statistics.add_lines(len(frames), arrived, time.perf_counter())
            return records

    def skip(self, lines: int) -> list[SortedObject]:
        """Report dropped lines. The objects on either side of them become unknown, with `lost_lines`."""
        if lines <= 0:
            return []
        with self._lock:
            self._statistics.dropped += int(lines)
            self._next_line += int(lines)
            return self._lose(int(lines))

    def flush(self) -> list[SortedObject]:
        """End the objects that are still open, as `truncated`. Call it when the camera stops."""
        with self._lock:
            return self._interrupt(TRUNCATED, end_objects=True)

    def run(self, batches: Iterable[Batch]) -> Iterator[list[SortedObject]]:
        """Sort a source such as a `FrameQueue` to its end, giving the objects as they finish."""
        for batch in batches:
            if records := self.skip(batch.dropped) + self.push(
                batch.frames, batch.encoder, arrived=batch.arrived
            ):
                yield records
        if records := self.flush():
            yield records

    def set_references(self, white: Reference | None = None, dark: Reference | None = None) -> None:
        """Use new references from the next push on; any thread may call it. If refused, the old ones stay."""
        given = as_cube(white, self._like.axis), as_cube(dark, self._like.axis)
        with self._preparing:
            self._prepare(self._like, given[0] or self._references[0], given[1] or self._references[1])

    def summary(self) -> dict[str, Any]:
        """Counts, speed and latency so far: what `sort --json` prints."""
        with self._lock:
            return self._statistics.summary()

    def _prepare(self, like: Cube, white: Cube | None, dark: Cube | None) -> None:
        scorer = Scorer.of(self.model, scene_for(self.model, like, white, dark), self._scorer.belt)
        with self._lock:  # the belt may have been found meanwhile
            self._like, self._references = like, (white, dark)
            self._scorer = replace(scorer, belt=self._scorer.belt)

    def _checked(self, frames: Array) -> Array:
        like = self._like
        check_frames(frames, like)
        frames = frames if frames.ndim == 3 else frames[None]
        if frames.dtype != like.values.dtype:
            self._prepare(
                replace(like, values=np.zeros((0, *frames.shape[1:]), frames.dtype)), *self._references
            )
        if self._references[0] is None and not len(like.values) and not self._statistics.lines:
            # Only values tell counts from reflectance.
            scene_for(self.model, replace(like, values=frames[:1]))
        return frames

    def _tags(self, lines: int, encoder: ArrayLike | None, timestamp: float) -> Indices:
        if encoder is not None and (np.size(encoder) != lines or np.asarray(encoder).dtype.kind not in "iu"):
            raise InputError(f"Give one whole encoder count for each of the {lines} lines pushed.")
        tags = np.zeros((lines, 4), np.int64)
        tags[:, NUMBER] = np.arange(self._next_line, self._next_line + lines)
        tags[:, ENCODER] = NO_ENCODER if encoder is None else encoder
        tags[:, TIME] = round(timestamp * 1e6)
        self._next_line += lines
        return tags

    def _sort(self, frames: Array, tags: Indices) -> list[SortedObject]:
        if not len(frames):
            return []
        if self._find_belt:
            belt = self._find_belt(self._scorer.pixels(frames[:1]).brightness[0])
            self._scorer, self._find_belt = replace(self._scorer, belt=belt), None
        tags[0, FLAGS], self._next_flags, self._missed = self._next_flags, 0, 0
        records: list[SortedObject] = []
        ended: list[Objects] = []
        for block in self._blocks(frames, tags):
            ended += self._tracker.add(block)
            if ended and sum(len(objects.facts) for objects in ended) >= JUDGED_AT_ONCE:
                records += self._records(ended)
                ended = []
        return records + self._records(ended)

    def _lose(self, lines: int) -> list[SortedObject]:
        self._missed += lines
        return self._interrupt(LOST, end_objects=self._missed > BRIDGED_LINES)

    def _blocks(self, frames: Array, tags: Indices) -> Iterator[Block]:
        """Scored blocks in order. Threads work only a little ahead, so memory is bounded for any push."""
        scorer = self._scorer
        threads = 1 if self._window else min(self._threads, frames.size // THREADED_VALUES + 1)
        step = min(BLOCK_VALUES // frames[0].size + 1, BLOCK_LINES, -(-len(frames) // threads))
        ahead: deque[Future[Block]] = deque()
        for lines in line_blocks(0, len(frames), step):
            if self._window:
                yield from filter(None, [self._window.block(scorer, frames[lines], tags[lines])])
            elif threads == 1:
                yield scorer.block(frames[lines], tags[lines])
            else:
                ahead.append(self._pool.submit(scorer.block, frames[lines], tags[lines]))
                if len(ahead) > 2 * threads:
                    yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def _interrupt(self, flag: int, end_objects: bool) -> list[SortedObject]:
        block = self._window.flush(self._scorer) if self._window else None
        ended = self._tracker.add(block) if block else []
        self._tracker.mark(flag)
        self._next_flags |= flag
        return self._records(ended + self._tracker.flush() if end_objects else ended)

    def _records(self, ended: list[Objects]) -> list[SortedObject]:
        if not ended:
            return []
        records = self._judge.records(ended, self._statistics.objects + 1)
        self._statistics.add_objects(records)
        return records
