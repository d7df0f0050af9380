"""Estimates for the gaps in reference values, for methods that need one table without any."""

import numpy as np

from bandwise.data import Floats
from bandwise.ridge.paths import Decomposition

MOST_ROWS = 1000
DEGREES = np.geomspace(1, 100, 12)  # of freedom, at the penalties tried


def gaps_filled(X: Floats, y: Floats) -> Floats:
    """`y` (n, k) with each NaN replaced by a ridge regression of its column on the spectra `X` (n, bands)."""
    filled = y.copy()
    for column, gaps in enumerate(np.isnan(y).T):
        if not gaps.any():
            continue
        known = np.flatnonzero(~gaps)
        known = known[:: 1 + len(known) // MOST_ROWS]
        centre, values = X[known].mean(axis=0, dtype=np.float64), y[known, column]
        spectra = Decomposition.of_columns(X[known] - centre)
        penalties = spectra.penalties(np.minimum(DEGREES, len(known) / 3))
        path = spectra.path(penalties, values[None], [np.arange(len(known))[:, None]])
        best = int(np.square(path.held_out[:, 0] - values).sum(axis=1).argmin())
        estimates = (X[gaps] - centre) @ path.weights(best)[:, 0] + values.mean()
        filled[gaps, column] = estimates.clip(values.min(), values.max())  # an odd spectrum gets no odd value
    return filled
