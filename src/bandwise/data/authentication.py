"""How a model of one genuine product fared."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bandwise.data.arrays import Floats, Indices
from bandwise.data.results import Measure

FIGURES = ("kept", "caught", "auc", "unknown")


@dataclass(frozen=True, eq=False)
class Authentication:
    """Shares of spectra. A figure is None where the data had no spectra for it."""

    kept: float | None  # of the genuine class, accepted
    caught: float | None  # of all other classes, called unknown
    auc: float | None  # how often another class's spectrum is more novel than a genuine one
    unknown: float
    intervals: dict[str, tuple[float, float]]  # 95%, of kept and caught
    per_class: pd.DataFrame  # spectra, samples, accepted; the genuine class first
    classes: Indices  # of each spectrum
    novelty: Floats | None

    def __str__(self) -> str:
        return ", ".join(f"{name} {getattr(self, name):.3f}" for name in self.intervals)

    @property
    def genuine(self) -> str:
        return str(self.per_class.index[0])

    @property
    def main(self) -> Measure:
        key = next(iter(self.intervals))
        return Measure(key, f"share {key}", getattr(self, key), self.intervals[key], 0.0, ".1%")

    def headline(self) -> dict[str, float]:
        return {name: value for name in FIGURES if (value := getattr(self, name)) is not None}

    def summary(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in FIGURES},
            "genuine": self.genuine,
            "classes": list(self.per_class.index),
            "spectra": len(self.classes),
            "intervals": self.intervals,
            "per_class": self.per_class.astype(object).where(self.per_class.notna(), None).to_dict("index"),
        }


@dataclass(frozen=True, eq=False)
class AcceptancePlot:
    """DD-SIMCA accepts a spectrum where `distances @ degrees` is at most `limit`."""

    distances: Floats  # (n, 2): h/h0 and q/q0
    classes: Indices
    degrees: Floats
    limit: float
    components: int
