"""Camera frames in, one verdict per object out."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bandwise.data import Array, Axis, Cube, Indices, InputError, option
from bandwise.imaging.outlines import SMALLEST_AREA, patches
from bandwise.imaging.scene import Scene
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.grading import USUAL_LIMITS
from bandwise.runtime.judge import Judge, SortedObject, layer_count
from bandwise.runtime.model import Model, load
from bandwise.runtime.rules import Criteria, Rules
from bandwise.runtime.sorting.detector import blank_lines
from bandwise.runtime.sorting.reading import BeltChoice, Optics, Reader, column_ranges
from bandwise.runtime.sorting.sources import Batch, Reference, as_cube, check_frames, describe_frames, opened
from bandwise.runtime.sorting.tracking import Tracker
from bandwise.runtime.tally import ENCODER, FLAGS, LIGHT_RANGE, LOST, NO_ENCODER, NUMBER, TIME, TRUNCATED

MAX_LINES = 2000
BRIDGED_LINES = 4  # objects are joined across this many dropped lines, and ended by more


class Sorter:
    """Runs a model on a line-scan camera. Everything is compiled and warm when the constructor returns.

    Example:
        >>> sorter = Sorter("nuts.onnx", "white.hdr", "dark.hdr", accept="almond")
        >>> for frame in camera:
        ...     for found in sorter.push(frame):
        ...         print(found["rejected"], found["columns"])

    Args:
        model: A `Model`, or its file.
        white: The white reference: a cube, its path, or an array of (samples, bands) or (lines, samples, bands).
            Without it, frames must hold what the model was trained on.
        dark: The dark reference, in the same forms.
        background: A mean reflectance that parts objects from the belt, in place of the belt's spectrum.
        belt: Whether the belt lies under that level ("dark") or over it ("bright").
        white_strip: The columns of a white strip that shows the light, as "0-15".
        min_area: Smaller objects, in pixels, are left out.
        max_lines: A longer clump is cut, and marked `truncated`.
        reject: Rules, as `{"decayed": 0.05, "plastic": "50px"}` or `["decayed=5%"]`.
        accept: The classes that may pass. Default: all.
        grade: The class by whose share each object is graded.
        grade_limits: The shares at which the grades slight, moderate and severe begin.
        pixel_size: In millimetres; or two sizes, across the belt and along it.
        like: A cube from the camera, which gives the frames' width, wavelengths and number type. Default: `white`.
        samples: The frames' width, where neither gives it.
        wavelengths: The frames' bands, likewise.
        dtype: The frames' number type, likewise.
    """

    def __init__(
        self,
        model: Model | str | Path,
        white: Reference | None = None,
        dark: Reference | None = None,
        *,
        background: float | None = None,
        belt: Literal["dark", "bright"] | None = None,
        white_strip: str | None = None,
        min_area: int = SMALLEST_AREA,
        max_lines: int = MAX_LINES,
        reject: Rules | None = None,
        accept: Sequence[str] | str | None = None,
        grade: str | None = None,
        grade_limits: Sequence[float] | str = USUAL_LIMITS,
        pixel_size: Sequence[float] | float | str | None = None,
        like: Cube | None = None,
        samples: int | None = None,
        wavelengths: Axis | ArrayLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.model, white = load(model), opened(white)
        if belt not in ("dark", "bright", None) or min(min_area, max_lines) < 1:
            raise InputError(
                f"Give {option('belt')} as dark or bright; {option('min_area')} and {option('max_lines')} from 1."
            )
        self._like = like or describe_frames(self.model, white, samples, wavelengths, dtype)
        self._references = self._as_cubes(white, dark)
        self._belt, self._sizes = (background, belt, white_strip), (min_area, max_lines)
        self._asked = reject, accept, grade, grade_limits, pixel_size
        self._tracker = self._ready(self.model)
        self._statistics, self._lock, self._preparing = Statistics(), threading.RLock(), threading.Lock()
        self.next_line, self._next_flags, self._missed = 0, TRUNCATED, 0

    @property
    def fused(self) -> bool:
        """Whether pixels go through the fused pass alone, and not through ONNX Runtime."""
        return self._tracker.reader.optics.linear is not None or not layer_count(self.model)

    @property
    def scene(self) -> Scene:
        """How frames are calibrated just now."""
        return self._tracker.reader.optics.scene

    @property
    def light(self) -> float | None:
        """The light that is being corrected for, where 1 is that of the references. None if it is not followed."""
        return self._tracker.reader.light

    @property
    def light_ok(self) -> bool:
        """Whether the light can still be corrected. While it cannot, every object is unknown."""
        return LIGHT_RANGE[0] <= (self.light or 1) <= LIGHT_RANGE[1]

    @property
    def blind_columns(self) -> list[list[int]]:
        """The first and the last column of each stretch in which the camera sees nothing."""
        return column_ranges(self._tracker.reader.blind)

    def open_boxes(self) -> Indices:
        """The first and last line and the first and last column of all that has no verdict yet, as (n, 4)."""
        with self._lock:
            return self._tracker.open_boxes()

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
            self.next_line += int(lines)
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
        with self._preparing:
            given = self._as_cubes(white, dark)
            references = given[0] or self._references[0], given[1] or self._references[1]
            self._prepare(self._like, references, new_white=white is not None)

    def set_model(self, model: Model | str | Path) -> None:
        """The same for another model, which also judges the objects that are open."""
        with self._preparing:
            tracker = self._ready(load(model))
            with self._lock:
                tracker.take_over(self._tracker)
                self._tracker, self.model = tracker, tracker.reader.model

    def summary(self) -> dict[str, Any]:
        """Counts, the light, speed and latency so far: the closing summary of `sort`."""
        with self._lock:
            light = self._tracker.reader.light_summary()
            return {**self._statistics.summary(), "light": light, "blind_columns": self.blind_columns}

    def _as_cubes(self, white: Reference | None, dark: Reference | None) -> tuple[Cube | None, Cube | None]:
        return as_cube(white, self._like.axis, self.model), as_cube(dark, self._like.axis, self.model)

    def _ready(self, model: Model) -> Tracker:
        optics = Optics.of(model, scene_for(model, self._like, *self._references))
        choice, (min_area, max_lines) = BeltChoice.of(model, *self._belt), self._sizes
        judge = Judge(model, Criteria.asked(model, *self._asked), optics.scene.shape[1])
        _warm_up(model, optics, judge)
        shaping = judge.shaping(min_area, by_spectrum=choice.level is None)
        return Tracker(Reader(model, optics, choice), judge, shaping, max_lines)

    def _prepare(self, like: Cube, references: tuple[Cube | None, Cube | None], new_white: bool) -> None:
        optics = Optics.of(self.model, scene_for(self.model, like, *references))
        with self._lock:
            self._like, self._references = like, references
            self._tracker.reader.use(optics, new_white)

    def _checked(self, frames: Array) -> Array:
        like = self._like
        check_frames(frames, like)
        frames = frames if frames.ndim == 3 else frames[None]
        if frames.dtype != like.values.dtype:
            retyped = replace(like, values=np.zeros((0, *frames.shape[1:]), frames.dtype))
            self._prepare(retyped, self._references, new_white=False)
        if self._references[0] is None and not len(like.values) and not self._statistics.lines:
            # Only values tell counts from reflectance.
            scene_for(self.model, replace(like, values=frames[:1]))
        return frames

    def _tags(self, lines: int, encoder: ArrayLike | None, timestamp: float) -> Indices:
        if encoder is not None and (np.size(encoder) != lines or np.asarray(encoder).dtype.kind not in "iu"):
            raise InputError(f"Give one whole encoder count for each of the {lines} lines pushed.")
        tags = np.zeros((lines, 4), np.int64)
        tags[:, NUMBER] = np.arange(self.next_line, self.next_line + lines)
        tags[:, ENCODER] = NO_ENCODER if encoder is None else encoder
        tags[:, TIME] = round(timestamp * 1e6)
        self.next_line += lines
        return tags

    def _sort(self, frames: Array, tags: Indices) -> list[SortedObject]:
        if not len(frames):
            return []
        tags[0, FLAGS], self._next_flags, self._missed = self._next_flags, 0, 0
        return self._counted(self._tracker.add(frames, tags))

    def _lose(self, lines: int) -> list[SortedObject]:
        self._missed += lines
        return self._interrupt(LOST, end_objects=self._missed > BRIDGED_LINES)

    def _interrupt(self, flag: int, end_objects: bool) -> list[SortedObject]:
        self._next_flags |= flag
        return self._counted(self._tracker.interrupt(flag, end_objects))

    def _counted(self, records: list[SortedObject]) -> list[SortedObject]:
        self._statistics.add_objects(records)
        return records


def _warm_up(model: Model, optics: Optics, judge: Judge) -> None:
    """Run every step once on made-up lines, so that no real frame waits for a compiler."""
    like, reader = optics.scene.cube.values, Reader(model, optics, BeltChoice(-math.inf))
    reader.do_without_belt()
    tracker = Tracker(reader, judge, judge.shaping(1, by_spectrum=False), MAX_LINES)
    tracker.add(np.ones((3, *like.shape[1:]), like.dtype), np.zeros((3, 4), np.int64))
    tracker.interrupt(TRUNCATED, end_objects=True)
    patches(np.zeros(1, np.int64), np.zeros(1, np.int32), np.ones(1, bool), 1)


_STEPS_PER_DECADE, _DECADES = 100, 11  # from a microsecond up, in steps of 2.3%
_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}


class Statistics:
    def __init__(self) -> None:
        self.lines = self.dropped = self.objects = self.unknown = self.incomplete = self.widest = 0
        self.counts: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self._lines_by_latency = [0] * (_STEPS_PER_DECADE * _DECADES)
        self._start, self._end, self._longest = math.inf, 0.0, 0.0

    def add_lines(self, count: int, arrived: float, done: float) -> None:
        latency = done - arrived
        step = math.ceil(_STEPS_PER_DECADE * math.log10(max(latency * 1e6, 1)))
        self._lines_by_latency[min(step, len(self._lines_by_latency) - 1)] += count
        self.lines += count
        self._start, self._end, self._longest = min(self._start, arrived), done, max(self._longest, latency)

    def add_objects(self, records: list[SortedObject]) -> None:
        self.objects += len(records)
        for record in records:
            if record["is_unknown"]:
                self.unknown += 1
            else:
                self.counts[record.get("class", "known")] += 1
            if record["rejected"]:
                self.reasons[record["reason"]] += 1
            self.incomplete += record["lost_lines"]
            self.widest = max(self.widest, record["columns"][1] - record["columns"][0] + 1)

    def summary(self) -> dict[str, Any]:
        seconds = max(self._end - self._start, 0.0)
        steps = np.searchsorted(
            np.cumsum(self._lines_by_latency), np.array([*_PERCENTILES.values()]) * self.lines
        )
        latencies = [
            *np.minimum(10 ** (steps / _STEPS_PER_DECADE - 6), self._longest).tolist(),
            self._longest,
        ]
        return {
            "lines": self.lines,
            "objects": self.objects,
            "dropped": self.dropped,
            "objects_with_lost_lines": self.incomplete,
            "counts": dict(self.counts),
            "unknown_objects": self.unknown,
            "rejected": self.reasons.total(),
            "reasons": dict(self.reasons),
            "widest_object": self.widest,
            "seconds": round(seconds, 6),
            "lines_per_second": round(self.lines / seconds, 1) if seconds else 0.0,
            "latency_ms": {
                name: round(1000 * latency, 4) if self.lines else None
                for name, latency in zip([*_PERCENTILES, "max"], latencies, strict=True)
            },
        }
