"""What a study found, as its report takes it. Variants go by their names."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bandwise.networks import History, KernelWeights
from bandwise.validation.detection import DetectionCurve

EVERY_BAND = " (needs every band)"  # after a recipe that comes before the bands are chosen


@dataclass(eq=False)
class Details:
    """From the first repeat on the first split. Each is empty unless the experiment asks for it."""

    silhouettes: dict[str, float] = field(default_factory=dict)  # by recipe
    kernels: dict[str, dict[str, KernelWeights]] = field(default_factory=dict)  # by model, then variant
    curves: dict[str, History] = field(default_factory=dict)
    watched: dict[str, History] = field(default_factory=dict)  # with the test accuracy of each epoch
    confusions: dict[str, pd.DataFrame] = field(default_factory=dict)
    per_class: dict[str, pd.DataFrame] = field(default_factory=dict)
    bands: dict[str, str] = field(default_factory=dict)
    elimination: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # bands left, accuracy
    detections: dict[str, DetectionCurve] = field(default_factory=dict)
    grades: dict[str, pd.DataFrame] = field(default_factory=dict)  # true grades in rows


@dataclass(frozen=True, eq=False)
class ExperimentFindings:
    title: str
    about: str
    factors: pd.DataFrame  # one row for each variant; '' where a factor does not apply
    baselines: list[str]
    summary: pd.DataFrame  # mean, sd and repeats, by split, measure and variant; the first of each leads
    differences: pd.DataFrame  # difference, low and high, by variant
    positive: str
    protocol: str
    fixed: dict[str, str]  # the factors and settings that do not vary
    repeats: int
    same_split: bool
    sizes: tuple[int, int, int]  # of the first split: training spectra, test spectra and test samples
    copies: list[str]  # random splits that equal their grouped ones
    details: Details

    @property
    def splits(self) -> list[str]:
        return list(self.summary.index.unique("split"))

    @property
    def measures(self) -> list[str]:
        return list(self.summary.index.unique("measure"))

    def of(self, split: str, measure: str) -> pd.DataFrame:
        """The summary's rows for each variant."""
        index = self.summary.index
        chosen = (index.get_level_values("split") == split) & (index.get_level_values("measure") == measure)
        return self.summary[chosen].droplevel(["split", "measure"])


@dataclass(frozen=True, eq=False)
class StudyFindings:
    title: str
    about: str
    data: str
    grouping: str
    quick: bool
    runs: int
    experiments: list[ExperimentFindings]
    failures: list[str]
    notes: list[str]
    record: dict[str, Any]
