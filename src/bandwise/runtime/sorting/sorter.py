"""Camera frames in, one verdict per object out."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bandwise.data import Array, Axis, BandMap, Cube, Floats, Indices, InputError, option, unknown_name
from bandwise.data.blocks import line_blocks
from bandwise.data.threads import thread_count
from bandwise.imaging.belt import Belt, asked_belt
from bandwise.imaging.objects import SMALLEST_AREA
from bandwise.imaging.scene import in_order
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.model import Model, load
from bandwise.runtime.sorting.pixel_kernel import MEASURED, blank_lines
from bandwise.runtime.sorting.scoring import Scorer, WindowScorer, voting_classes
from bandwise.runtime.sorting.sources import (
    Batch,
    Reference,
    as_cube,
    belt_in_line,
    check_frames,
    describe_frames,
    opened,
    usual_brightness,
)
from bandwise.runtime.sorting.tracking import (
    AVERAGED,
    ENCODER,
    FLAGS,
    LOST,
    NUMBER,
    TIME,
    TRUNCATED,
    Objects,
    ScoredLines,
    Tracker,
)
from bandwise.runtime.verdicts import UNKNOWN

MAX_LINES = 2000
BRIDGED_LINES = 4  # objects are joined across this many dropped lines, and ended by more
BLOCK_VALUES, BLOCK_LINES = 2**22, 512  # the most that a thread takes at once; it stays in the cache
JUDGED_AT_ONCE = 128  # objects, which share one call of ONNX Runtime
THREADED_VALUES = 2**20  # less is done sooner than another thread wakes


class Sorter:
    """Runs a model on a line-scan camera. Everything is compiled and warm when the constructor returns.

    Parameters
    ----------
    model : Model or path
    white, dark : Cube, path, or array of (samples, bands) or (lines, samples, bands)
        The references. Without them, frames must hold what the model was trained on.
    background, belt
        The mean reflectance that parts objects from the belt, and whether the belt is "dark" or "bright".
    min_area : int
        Smaller objects, in pixels, are left out.
    max_lines : int
        A longer object is cut, and marked `truncated`.
    reject : mapping
        From a class to the share of an object's pixels that rejects it, as in {"decayed": 0.05}.
    like : Cube
        A cube from the camera, which gives the frames' width, wavelengths and number type. By default, `white`.
    samples, wavelengths, dtype
        The same three, one by one.

    Examples
    --------
    >>> sorter = Sorter("nuts.onnx", "white.hdr", "dark.hdr")  # doctest: +SKIP
    >>> for frame in camera:  # doctest: +SKIP
    ...     for found in sorter.push(frame):
    ...         print(found["class"], found["columns"])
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
            raise InputError(
                f"Give {option('belt')} as dark or bright; {option('min_area')} and {option('max_lines')} from 1."
            )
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
        """Counts, speed and latency so far: what `sort` prints as JSON."""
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

    def _blocks(self, frames: Array, tags: Indices) -> Iterator[ScoredLines]:
        scorer = self._scorer
        threads = 1 if self._window else min(self._threads, frames.size // THREADED_VALUES + 1)
        step = min(BLOCK_VALUES // frames[0].size + 1, BLOCK_LINES, -(-len(frames) // threads))
        score = partial(self._window.block, scorer) if self._window else scorer.block
        blocks = line_blocks(0, len(frames), step)
        return filter(None, in_order(lambda at: score(frames[at], tags[at]), blocks, self._pool, threads))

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
    ended: list[Objects] = (
        tracker.add(ScoredLines.of(pixels, tags, scorer.detector, classes)) + tracker.flush()
    )
    judge.records(ended, 1)


_STEPS_PER_DECADE, _DECADES = 100, 11  # from a microsecond up, in steps of 2.3%
_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}


class Statistics:
    def __init__(self) -> None:
        self.lines = self.dropped = self.objects = self.unknown = self.incomplete = self.widest = 0
        self.counts: Counter[str] = Counter()
        self._lines_by_latency = [0] * (_STEPS_PER_DECADE * _DECADES)
        self._start, self._end, self._longest = math.inf, 0.0, 0.0

    def add_lines(self, count: int, arrived: float, done: float) -> None:
        latency = done - arrived
        step = math.ceil(_STEPS_PER_DECADE * math.log10(max(latency * 1e6, 1)))
        self._lines_by_latency[min(step, len(self._lines_by_latency) - 1)] += count
        self.lines += count
        self._start, self._end, self._longest = min(self._start, arrived), done, max(self._longest, latency)

    def add_objects(self, records: list[dict[str, Any]]) -> None:
        self.objects += len(records)
        for record in records:
            if record["is_unknown"]:
                self.unknown += 1
            else:
                self.counts[record["class"]] += 1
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
            "widest_object": self.widest,
            "seconds": round(seconds, 6),
            "lines_per_second": round(self.lines / seconds, 1) if seconds else 0.0,
            "latency_ms": {
                name: round(1000 * latency, 4) if self.lines else None
                for name, latency in zip([*_PERCENTILES, "max"], latencies, strict=True)
            },
        }


SortedObject = dict[str, Any]
NO_ENCODER = int(np.iinfo(np.int64).min)


class _Verdict(NamedTuple):
    scores: list[float]  # probabilities, or shares of the votes
    best: int
    strange: bool
    rejected: bool


_UNSEEN = _Verdict([], -1, strange=True, rejected=False)  # no pixel could be measured


class Judge:
    def __init__(self, model: Model, bands: BandMap, reject: Mapping[str, float]) -> None:
        self._model, self._bands, self._voting = model, bands, voting_classes(model)
        for name, share in reject.items():
            if name not in model.classes:
                raise unknown_name("class", name, model.classes, f"{option('reject')}: {model.name}")
            if not 0 < share <= 1:
                raise InputError(
                    f"{option('reject')} {name}={share:g}: give a share such as {name}=5% or {name}=0.05."
                )
        if reject and not self._voting:
            raise InputError(
                f"{option('reject')} counts an object's pixels, but {model.name} judges whole objects. "
                f"Train on cubes with masks, or set the model's threshold with {option('sensitivity')}."
            )
        self._rules = [(model.classes.index(name), share) for name, share in reject.items()]

    def records(self, ended: list[Objects], first_id: int) -> list[SortedObject]:
        """In plain Python: a line ends few objects, and each call of numpy would cost more than one of them."""
        objects = ended[0] if len(ended) == 1 else Objects(*map(np.concatenate, zip(*ended, strict=True)))
        verdicts = self._by_votes(objects) if self._voting else self._by_means(objects)
        rows = enumerate(zip(objects.facts.tolist(), verdicts, strict=True), first_id)
        return [self._record(number, facts, verdict) for number, (facts, verdict) in rows]

    def _by_means(self, objects: Objects) -> Iterator[_Verdict]:
        probabilities, novelty = self._model.run(self._bands.apply(objects.means))
        best = self._model.head.decide(probabilities)
        rows = (array.tolist() for array in (probabilities, best, novelty, objects.facts[:, AVERAGED]))
        for scores, choice, strangeness, pixels in zip(*rows, strict=True):
            scored = pixels and math.isfinite(sum(scores))
            yield _Verdict(scores, choice, not strangeness <= 1, False) if scored else _UNSEEN

    def _by_votes(self, objects: Objects) -> Iterator[_Verdict]:
        spatial = self._model.info.window > 1  # such a network cannot judge a mean spectrum
        novelty = [] if spatial else self._model.run(self._bands.apply(objects.means))[1].tolist()
        for index, (*votes, strange_votes) in enumerate(objects.votes.tolist()):
            if not (voters := sum(votes)):
                yield _UNSEEN
                continue
            shares = [count / voters for count in votes]
            strange = 2 * strange_votes > voters if spatial else not novelty[index] <= 1
            ruled = [choice for choice, least in self._rules if shares[choice] >= least]
            yield _Verdict(shares, ruled[0] if ruled else votes.index(max(votes)), strange, bool(ruled))

    def _record(self, number: int, facts: list[int], verdict: _Verdict) -> SortedObject:
        first, first_encoder, last, encoder, time, left, right, area, lines, columns, marks, _ = facts
        classes, unknown = self._model.classes, verdict.strange or bool(marks & LOST)
        scores = [(1e4 * score + 0.5) // 1 / 1e4 for score in verdict.scores]
        return {
            "id": number,
            "timestamp": time / 1e6,
            "encoder": None if encoder == NO_ENCODER else encoder,
            "first_encoder": None if first_encoder == NO_ENCODER else first_encoder,
            "first_line": first,
            "last_line": last,
            "columns": [left, right],
            "centre": [(200 * lines + area) // (2 * area) / 100, (200 * columns + area) // (2 * area) / 100],
            "area": area,
            "class": UNKNOWN if unknown else classes[verdict.best],
            "is_unknown": unknown,
            "best_class": classes[verdict.best] if scores else None,
            "confidence": scores[verdict.best] if scores else None,
            "shares": dict(zip(classes, scores, strict=False)),
            "rejected": verdict.rejected,
            "lost_lines": bool(marks & LOST),
            "truncated": bool(marks & TRUNCATED),
        }
