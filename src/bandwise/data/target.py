"""What a model is to learn of each spectrum."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from bandwise.data.arrays import Array, Floats, Indices

QUANTILE_BINS = 5


@dataclass(frozen=True, eq=False)
class Target:
    """Folds, sampling and replicates use only the strata. Only a task and its estimators read the values."""

    values: Array  # (n,) class numbers, or (n, len(names)) quantities
    strata: Indices  # (n,), numbered from 0: classes, quantile bins, or all the same
    names: list[str]  # of the classes or the quantities
    balanced: bool = False  # whether each stratum counts equally, in place of each row
    column: str | None = None  # that the labels came from
    merged: dict[str, str] = field(default_factory=dict)  # label to the class that it was joined into
    first_only: bool = False  # whether only class 0 is learned, and the others only measure
    legend: list[str] | None = None  # a name for each stratum, where they are not `names`
    units: list[str] = field(default_factory=list)  # of the quantities; empty where none is known

    def __len__(self) -> int:
        return len(self.strata)

    def __getitem__(self, rows: Indices) -> Target:
        return replace(self, values=self.values[rows], strata=self.strata[rows])

    @property
    def classes(self) -> Indices | None:
        """The strata, where they are kinds of product and not ranges of a quantity."""
        return self.strata if self.balanced else None

    @property
    def strata_names(self) -> list[str]:
        return self.legend or self.names

    @property
    def weights(self) -> Floats:
        """Each row's share in a score. They sum to 1."""
        weights = 1 / np.bincount(self.strata)[self.strata] if self.balanced else np.ones(len(self))
        return weights / weights.sum()


def quantile_strata(values: Floats, bins: int = QUANTILE_BINS) -> Indices:
    """Strata of about equal size for measurements. Equal values share one."""
    edges = np.quantile(values, np.arange(1, bins) / bins)
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
