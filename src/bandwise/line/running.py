"""A sorter at work in a machine: its verdicts go to the valves, and its state to whoever asks."""

import gc
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import Array
from bandwise.line.state import ALARMS, Alarm, LineState, Phase
from bandwise.line.valves import Valves
from bandwise.runtime.sorting import SortedObject, Sorter
from bandwise.runtime.sorting.detector import blank_lines
from bandwise.runtime.sorting.sources import Batch

Watcher = Callable[[int, Array, list[SortedObject]], None]

TICK_SECONDS, REPEAT_SECONDS = 0.01, 0.05
STALLED_SECONDS = 1.0  # without a line, after which the state says so
ALARM_SECONDS = 5.0  # for which a passing fault stays an alarm, so that a PLC's poll cannot miss it
FROZEN_REPEATS = 4  # of one line, after which the source is taken to be stuck


class _Repeats:
    """Finds lines that repeat the one before, noise and all, as those of a grabber that is stuck do."""

    def __init__(self) -> None:
        self._last, self._count = b"", 0

    def frozen(self, frames: Array) -> Iterator[int]:
        for index, band in enumerate(frames[:, :, frames.shape[2] // 2]):
            content = band.tobytes()
            self._last, self._count = content, self._count + 1 if content == self._last else 0
            if self._count >= FROZEN_REPEATS and _is_noisy(band):
                yield index


def _is_noisy(band: Array) -> bool:
    """A belt that is drawn, or clipped to black, may truly repeat. Noise turns at two columns in three."""
    return 4 * int(np.count_nonzero(np.diff(band[1:] > band[:-1]))) > len(band)


class Line:
    """A `Sorter` that drives valves. Use it in a `with` block, at whose end every valve closes.

    Parameters
    ----------
    sorter : Sorter
    valves : Valves, optional
    rate : float, optional
        A live camera's lines a second. With it, the valves also fail safe when lines wait too long or stop.

    Attributes
    ----------
    watchers : list of callables
        Each gets `(first_line, frames, records)` after the valves have, while sorting waits.
    checks, figures : dict
        From a name to a function that tells whether that alarm holds, or gives that entry of the summary.

    Examples
    --------
    >>> valves = Valves(64, samples=640, delay=200, send=set_outputs)  # doctest: +SKIP
    >>> with Line(sorter, valves, rate=2000) as line:  # doctest: +SKIP
    ...     for frame in camera:
    ...         line.push(frame.T)
    """

    def __init__(self, sorter: Sorter, valves: Valves | None = None, rate: float | None = None) -> None:
        self.sorter, self.valves, self._rate = sorter, valves, rate
        self.watchers: list[Watcher] = []
        self.checks: dict[Alarm, Callable[[], bool]] = {"unsaved": lambda: self.log_failed}
        self.figures: dict[str, Callable[[], Any]] = {}
        self.log_failed, self.frozen_lines = False, 0
        self._repeats = _Repeats()
        self._started = time.perf_counter()
        self._last_line: float | None = None  # when it was sorted
        self._safe_until = math.inf  # when the belt is half way to the end of what the valves were told
        self._raised: dict[Alarm, float] = {}
        self._totals: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._valve_lock, self._ended = threading.Lock(), threading.Event()
        self._clock = threading.Thread(target=self._keep_time, name="bandwise-valves", daemon=True)

    def __enter__(self) -> Self:
        if self._rate:
            # A full collection of the libraries' objects stops every thread for longer than the way to the valves.
            gc.freeze()
            self._safe_until = time.perf_counter() + STALLED_SECONDS  # the first line may never come
        self._clock.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._clock.join()
        if self.valves:
            self.valves.close(self.sorter.open_boxes().tolist())
        if self._rate:
            gc.unfreeze()

    def push(
        self,
        frames: Array,
        encoder: ArrayLike | None = None,
        *,
        dropped: int = 0,
        arrived: float | None = None,
    ) -> list[SortedObject]:
        """As `Sorter.push`. `dropped` counts the lines that were lost just before these."""
        arrived = time.perf_counter() if arrived is None else arrived
        records = self.sorter.skip(dropped)
        first = self.sorter.next_line
        records += self.sorter.push(frames, encoder, arrived=arrived)
        lines = self.sorter.next_line - first
        frames = np.asarray(frames)[None] if np.ndim(frames) == 2 else np.asarray(frames)
        self._last_line = now = time.perf_counter()
        if frozen := list(self._repeats.frozen(frames)):
            self.frozen_lines += len(frozen)
            self._raised["frozen"] = now
        if self.valves:
            behind = max(math.ceil((now - arrived) * self._rate) - lines, 0) if self._rate else None
            blank = [first + line for line in blank_lines(frames, self.sorter.scene.cube.no_data) + frozen]
            with self._valve_lock:
                self.valves.see(first, lines, encoder, blank)
                self._update(self.valves, records, behind)
                if self._rate:
                    newest = min(arrived + lines / self._rate, now)
                    spare = min(self.valves.lines_ahead() / self._rate / 2, STALLED_SECONDS)
                    self._safe_until = newest + max(spare, 2 * TICK_SECONDS, 2 / self._rate)
        self._totals.update(lines=lines, dropped=max(dropped, 0))
        if dropped > 0:
            self._raised["dropped"] = now
        return self._tell(first, frames, records)

    def flush(self) -> list[SortedObject]:
        """As `Sorter.flush`."""
        records = self.sorter.flush()
        if self.valves:
            with self._valve_lock:
                self._update(self.valves, records, None)
        return self._tell(self.sorter.next_line, np.zeros((0, 0, 0)), records)

    def run(self, batches: Iterable[Batch]) -> Iterator[list[SortedObject]]:
        """As `Sorter.run`."""
        for batch in batches:
            if records := self.push(
                batch.frames, batch.encoder, dropped=batch.dropped, arrived=batch.arrived
            ):
                yield records
        if records := self.flush():
            yield records

    def state(self) -> LineState:
        """Any thread may ask at any time: it never waits for sorting."""
        now, totals = time.perf_counter(), self._totals
        holding = {alarm for alarm, since in self._raised.copy().items() if now - since < ALARM_SECONDS}
        holding |= {alarm for alarm, holds in self.checks.copy().items() if holds()}
        if self.sorter.blind_columns:
            holding.add("blind")
        if not self.sorter.light_ok:
            holding.add("light")
        return LineState(
            seconds=now - self._started,
            phase=self._phase(now),
            alarms=tuple(alarm for alarm in ALARMS if alarm in holding),
            light=self.sorter.light,
            lines=totals["lines"],
            dropped=totals["dropped"],
            objects=totals["objects"],
            rejected=totals["rejected"],
            unknown=totals["unknown"],
            counts={name: self._counts[name] for name in self.sorter.model.info.classes},
            ejected=self.valves.ejected if self.valves else 0,
            late=self.valves.late if self.valves else 0,
        )

    def log_has_failed(self) -> bool:
        """Take note of that. True if sorting should go on all the same, because valves depend on it."""
        self.log_failed = True
        return self.valves is not None

    def summary(self) -> dict[str, Any]:
        """The sorter's figures, and the valves'."""
        own = {name: figure() for name, figure in self.figures.items()}
        return self.sorter.summary() | own | ({"valves": self.valves.summary()} if self.valves else {})

    def _update(self, valves: Valves, records: list[SortedObject], behind: int | None) -> None:
        before = valves.late + valves.late_lines
        valves.update(records, self.sorter.open_boxes().tolist(), self.sorter.blind_columns, behind)
        if valves.late + valves.late_lines > before:
            self._raised["late"] = time.perf_counter()

    def _tell(self, first_line: int, frames: Array, records: list[SortedObject]) -> list[SortedObject]:
        for record in records:
            self._totals.update(objects=1, rejected=record["rejected"], unknown=record["is_unknown"])
            self._counts[record.get("class", "")] += not record["is_unknown"]
        for watcher in self.watchers:
            watcher(first_line, frames, records)
        return records

    def _phase(self, now: float) -> Phase:
        if self._ended.is_set():
            return "stopped"
        if self._last_line is None:
            return "waiting"
        return "stalled" if now - self._last_line > STALLED_SECONDS else "sorting"

    def _keep_time(self) -> None:
        repeated = -math.inf
        while self.valves and not self._ended.wait(TICK_SECONDS):
            with self._valve_lock:
                now = time.perf_counter()
                if now > self._safe_until:
                    self.valves.fail_safe()
                    self._safe_until = math.inf
                elif now - repeated >= REPEAT_SECONDS:
                    self.valves.repeat()
                    repeated = now
