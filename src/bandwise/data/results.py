"""Results that the computing packages hand to the reports."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bandwise.data.arrays import Floats, Indices

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Candidate:
    """One setting or ensemble member that a classifier compared on its training data."""

    name: str
    balanced_accuracy: float
    weight: float  # its share of the fitted model; 0 where it was not used


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which rows are scans of one sample, and the evidence, as a sentence for the user."""

    ids: Indices  # 0 to count - 1, one per row
    reason: str

    @property
    def count(self) -> int:
        return int(self.ids.max()) + 1


@dataclass(frozen=True)
class Catch:
    """How a class that must be caught fared on held-out data."""

    positive: str
    sensitivity: float
    false_rejects: float  # share of the other classes' spectra called positive
    plain_sensitivity: float  # the same two with no threshold
    plain_false_rejects: float


@dataclass(frozen=True)
class Measure:
    """The one figure by which models of a task are compared."""

    key: str  # in tables and JSON
    title: str
    value: float
    interval: tuple[float, float]  # 95%
    guess: float  # what ignoring the spectra would give
    form: str  # how its numbers are written, as `format` takes it

    def __str__(self) -> str:
        return format(self.value, self.form)

    @property
    def span(self) -> str:
        return " to ".join(format(end, self.form) for end in self.interval)


class TaskScores(Protocol):
    """What the scores of every task give."""

    @property
    def main(self) -> Measure: ...

    def headline(self) -> dict[str, float]:
        """The few figures that a model file keeps."""

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON; a measure that has no value is None."""


@dataclass(frozen=True, eq=False)
class Acceptance:
    """A saved model's verdicts as a user gets them, with unknown among them."""

    counts: pd.DataFrame  # rows: the model's classes, then foreign ones; columns: its classes, then unknown
    own_classes: Scores | None  # of the best class, on spectra of the model's classes alone
    faults: pd.DataFrame  # the first few thousand spectra whose verdict was not the right one
    fault_count: int

    @property
    def own(self) -> int:
        return int(self.counts.to_numpy()[: self.counts.shape[1] - 1].sum())

    @property
    def foreign(self) -> int:
        return int(self.counts.to_numpy().sum()) - self.own

    def measures(self) -> dict[str, float | None]:
        """A foreign spectrum that is accepted is a wrong verdict. A share of nothing is None."""
        counts, classes = self.counts.to_numpy(), self.counts.shape[1] - 1
        parts = {
            "accepted_accuracy": (np.trace(counts[:classes]), counts[:, :classes].sum()),
            "accepted": (counts[:classes, :classes].sum(), self.own),
            "foreign_caught": (counts[classes:, classes].sum(), self.foreign),
        }
        return {name: float(part / whole) if whole else None for name, (part, whole) in parts.items()}

    def summary(self) -> dict[str, Any]:
        return {**self.measures(), "verdicts": self.counts.to_numpy().tolist()}


@dataclass(frozen=True, eq=False)
class Scores:
    """Measures on held-out data, as fractions, from each spectrum's best class."""

    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    kappa: float
    unknown: float
    confusion: pd.DataFrame  # true classes in rows
    per_class: pd.DataFrame  # spectra, samples, sensitivity, specificity, precision, f1
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # 95%, by measure
    catch: Catch | None = None
    acceptance: Acceptance | None = None  # from `evaluate`

    def __str__(self) -> str:
        scores = (self.acceptance and self.acceptance.own_classes) or self  # a foreign class has no accuracy
        return f"balanced accuracy {scores.balanced_accuracy:.1%}"

    @property
    def main(self) -> Measure:
        key, guess = "balanced_accuracy", 1 / len(self.per_class)
        return Measure(key, "balanced accuracy", self.balanced_accuracy, self.intervals[key], guess, ".1%")

    def headline(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in HEADLINE}

    def summary(self) -> dict[str, Any]:
        return {
            **self.headline(),
            "classes": list(self.confusion.index),
            "spectra": int(self.per_class["spectra"].sum()),
            "intervals": self.intervals,
            "per_class": self.per_class.astype(object).where(self.per_class.notna(), None).to_dict("index"),
            "confusion": self.confusion.to_numpy().tolist(),
            **(asdict(self.catch) if self.catch else {}),
            **(self.acceptance.summary() if self.acceptance else {}),
        }


HEADLINE = ("accuracy", "balanced_accuracy", "macro_f1", "kappa", "unknown")


@dataclass(frozen=True, eq=False)
class ScorePlot:
    scores: Floats  # (n, 2)
    classes: Indices
    explained: Floats  # share of the variance, per component
    normalised: bool  # whether SNV came first
