"""Means, scales and principal components of spectra."""

import numpy as np
from scipy import sparse

from bandwise.data import Floats, Indices

LEAST_VARIANCE = 1e-12  # as a share of the largest: below it lies float32's rounding


def principal_axes(centred: Floats, most: int) -> tuple[Floats, Floats]:
    """Up to `most` unit axes in columns and their variances, largest first. There is always one.

    The smaller side of the data sets the cost.
    """
    values = centred.astype(np.float64, copy=False)
    wide = values.shape[1] > len(values)
    squares, vectors = np.linalg.eigh(values @ values.T if wide else values.T @ values)
    if squares[-1] <= 0:
        return np.eye(values.shape[1], 1), np.ones(1)
    kept = np.flatnonzero(squares > LEAST_VARIANCE * squares[-1])[::-1][:most]
    axes = values.T @ (vectors[:, kept] / np.sqrt(squares[kept])) if wide else vectors[:, kept]
    return axes, squares[kept] / len(values)


def band_mean(X: Floats) -> Floats:
    """In float32, so that subtracting it gives the same result in numpy and in a model file."""
    return X.mean(axis=0, dtype=np.float64).astype(np.float32)


def class_means(X: Floats, y: Indices) -> Floats:
    """Row k is class k's mean in float64, or zeros if it has no member."""
    members = sparse.csr_array((np.ones(len(y)), (y, np.arange(len(y)))))
    return members @ X / np.maximum(members.sum(axis=1), 1)[:, None]


def band_scales(centred: Floats) -> Floats:
    """Factors that give each band unit variance, without blowing up one that hardly varies."""
    spread = np.sqrt(np.mean(np.square(centred, dtype=np.float64), axis=0))
    return 1 / np.maximum(spread, 1e-4 * spread.max() or 1.0)
