"""The weights of a Savitzky-Golay filter. They lie here so that finding replicates needs no scikit-learn."""

from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

USUAL_WINDOW = 15


def usual_window(bands: int) -> int:
    return min(USUAL_WINDOW, bands // 3 | 1)


def savitzky_golay(bands: int, derivative: int, window: int, order: int) -> Any:
    """A sparse (bands, bands) array. The ends use the first and last whole window's polynomial."""
    half, places = window // 2, np.linspace(-1, 1, window)
    slopes = legendre.legder(np.eye(order + 1), derivative, scl=1 / half)
    taps = legendre.legval(places, slopes).T @ np.linalg.pinv(legendre.legvander(places, order))
    first = np.clip(np.arange(bands) - half, 0, bands - window)
    entries = first[:, None] + np.arange(window)
    weights = taps[np.arange(bands) - first]
    return sparse.csc_array((weights.ravel(), entries.ravel(), np.arange(bands + 1) * window))
