"""Kernel ridge regression from one Cholesky factor, with exact leave-one-group-out."""

import numpy as np

from bandwise.classifiers.auto.discriminant import RidgePath
from bandwise.classifiers.auto.ridge import doubly_centred
from bandwise.data import Floats, Indices

SMALLEST_HALF = 24


def kernel_ridge(
    kernel: Floats, penalty: float, indicators: Floats, blocks: list[Indices]
) -> tuple[RidgePath, float]:
    """The path of `Decomposition.of_kernel` at one penalty, and its effective number of parameters."""
    rows, shares = len(kernel), indicators.mean(axis=1)
    kernel = doubly_centred(kernel)
    kernel[np.diag_indices(rows)] += penalty
    inverse = _lower_inverse(
        np.linalg.cholesky(kernel.T)
    )  # I − H is penalty × inverse.T @ inverse − 1 / rows
    diagonal = penalty * np.einsum("ij,ij->j", inverse, inverse)
    centred = indicators - shares[:, None]
    weights = centred @ inverse.T @ inverse
    misses = -penalty * weights
    explained = (centred + misses) @ centred.T
    for block in blocks:
        if block.shape[1] == 1:
            misses[:, block] /= diagonal[block] - 1 / rows
        else:
            own = inverse.T[block]
            rest = penalty * (own @ own.mT) - 1 / rows
            misses[:, block] = np.linalg.solve(rest, misses[:, block].transpose(1, 2, 0)).transpose(2, 0, 1)
    held_out = misses + indicators
    path = RidgePath(
        np.array([penalty]), lambda _: weights.T, shares[None], explained[None], held_out[None], shares
    )
    return path, float(rows - diagonal.sum())


def _lower_inverse(lower: Floats) -> Floats:
    """Inverts a triangle in place, by halves. SciPy has this, but keeps other threads waiting."""
    half = len(lower) // 2
    if half < SMALLEST_HALF:
        lower[:] = np.linalg.inv(lower)
    else:
        first, second = _lower_inverse(lower[:half, :half]), _lower_inverse(lower[half:, half:])
        lower[half:, :half] = -second @ lower[half:, :half] @ first
    return lower
