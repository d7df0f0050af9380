"""What a comparison of band sets found."""

from dataclasses import dataclass

import numpy as np

from bandwise.data import Axis, Floats, Indices, TaskScores

SAME_PLACE = 0.01  # of the axis's span


@dataclass(frozen=True, eq=False)
class BandSet:
    """One method's choice of some number of bands."""

    method: str
    axis: Axis  # of the whole spectrum
    columns: Indices  # chosen on all the data
    by_fold: list[Indices]  # chosen without each fold
    scores: TaskScores | None  # of each fold's own bands and model, on that fold
    caveat: str | None  # about the search

    def __repr__(self) -> str:
        return f"BandSet({self.method}: {', '.join(self.bands.headers())})"

    @property
    def count(self) -> int:
        return len(self.columns)

    @property
    def bands(self) -> Axis:
        return self.axis[self.columns]

    def frequency(self) -> Floats:
        """For every band of the axis, the share of folds that chose it or a near neighbour. NaN without folds."""
        positions = self.axis.values
        if not self.by_fold:
            return np.full(len(positions), np.nan)
        reach = SAME_PLACE * np.ptp(positions)
        near = [(np.abs(positions - positions[fold, None]) <= reach).any(axis=0) for fold in self.by_fold]
        return np.mean(near, axis=0)
