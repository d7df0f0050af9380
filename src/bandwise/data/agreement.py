"""The scores of quantities."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from bandwise.data.arrays import Floats, Indices
from bandwise.data.results import Measure

FIGURES = ("rmse", "r2", "bias", "sep", "slope", "rpd")


@dataclass(frozen=True)
class Check:
    """One of ISO 12099's tests of a calibration, at 95%. It passes while the value is within the limits."""

    value: float
    low: float
    high: float

    @property
    def passed(self) -> bool:
        return self.low <= self.value <= self.high


@dataclass(frozen=True, eq=False)
class Agreement:
    """How well the predictions of one quantity match its reference values. A figure that has no value is NaN."""

    rmse: float
    r2: float  # 1 is perfect, and 0 is no better than the mean
    bias: float  # the mean of predicted less measured
    sep: float  # the standard deviation of that difference
    slope: float  # of measured against predicted
    rpd: float  # the values' standard deviation over the SEP
    intervals: dict[str, tuple[float, float]]  # 95%, by figure
    unit: str
    rows: Indices  # of the data, for each of the next three
    measured: Floats
    predicted: Floats
    groups: Indices  # numbered from 0
    # The rest is for a saved model on new data.
    covered: float | None = None  # the share of the values that lay within their 95% intervals
    checks: dict[str, Check] = field(default_factory=dict)  # of bias, slope and sep

    @property
    def samples(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def form(self) -> str:
        """For `format`: as many decimals as give the RMSE three digits."""
        return f".{int(np.clip(2 - np.floor(np.log10(self.rmse or 1)), 0, 12))}f"

    def summary(self) -> dict[str, Any]:
        checks = {name: asdict(check) | {"passed": check.passed} for name, check in self.checks.items()}
        return {
            **{name: _finite(getattr(self, name)) for name in FIGURES},
            "intervals": {name: list(map(_finite, ends)) for name, ends in self.intervals.items()},
            "unit": self.unit,
            "spectra": len(self.rows),
            "samples": self.samples,
            **({} if self.covered is None else {"covered": self.covered, "checks": checks}),
        }


@dataclass(frozen=True, eq=False)
class QuantityScores:
    """Measures on held-out data, as in `scores.quantities["protein"].rmse`."""

    quantities: dict[str, Agreement]
    unknown: float

    def __str__(self) -> str:
        return ", ".join(f"{name} RMSE {one.rmse:{one.form}}" for name, one in self.quantities.items())

    @property
    def main(self) -> Measure:
        """Errors in different units cannot be averaged, so several quantities have their mean R²."""
        first, *others = each = self.quantities.values()
        if not others:
            guess = float(first.measured.std())
            return Measure("rmse", "RMSE", first.rmse, first.intervals["rmse"], guess, first.form)
        value, low, high = np.mean([(one.r2, *one.intervals["r2"]) for one in each], axis=0).tolist()
        return Measure("mean_r2", "mean R²", value, (low, high), 0.0, ".3f")

    def headline(self) -> dict[str, float]:
        several = len(self.quantities) > 1
        figures = {
            f"{figure}_{name}" if several else figure: getattr(one, figure)
            for name, one in self.quantities.items()
            for figure in ("rmse", "r2")
        }
        return {self.main.key: self.main.value, **figures, "unknown": self.unknown}

    def summary(self) -> dict[str, Any]:
        return {
            "quantities": {name: one.summary() for name, one in self.quantities.items()},
            "unknown": self.unknown,
            "spectra": len(np.unique(np.concatenate([one.rows for one in self.quantities.values()]))),
        }


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None
