"""What a camera with wide filters would measure."""

from typing import Any

import numpy as np
from scipy import sparse

from bandwise.data import Axis, match_axis
from bandwise.preprocess.base import BandFilter


class FilterAverage(BandFilter):
    """Each band becomes the mean of all bands within half of `width` of it, as it does in prediction."""

    def __init__(self, width: float = 0.0, axis: Axis | None = None) -> None:
        self.width = width
        self.axis = axis

    def matrix(self, bands: int) -> Any:
        axis = self.axis or Axis.numbered(bands)
        halves = []
        # In halves, because data that holds only the wanted bands counts as filtered already.
        for half in filter(len, np.array_split(np.arange(bands), 2)):
            found = match_axis(axis, axis[half], axis.steps()[half], self.width)
            results = np.indices(found.columns.shape)[0]
            entries = (found.weights.ravel(), (found.columns.ravel(), results.ravel()))
            halves.append(sparse.csc_array(entries, (bands, len(half)), dtype=np.float64))
        return sparse.hstack(halves, format="csc")
