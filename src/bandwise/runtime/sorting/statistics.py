"""A run's counts and latencies, in fixed memory."""

import math
from collections import Counter
from typing import Any

import numpy as np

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
