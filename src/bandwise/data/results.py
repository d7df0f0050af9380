"""Results that the computing packages hand to the reports."""

from dataclasses import dataclass, field

import pandas as pd

from bandwise.data.arrays import Indices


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

    def headline(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in HEADLINE}


HEADLINE = ("accuracy", "balanced_accuracy", "macro_f1", "kappa", "unknown")
