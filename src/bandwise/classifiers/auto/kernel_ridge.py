"""Kernel ridge regression from one Cholesky factor, with exact leave-one-group-out."""

import numpy as np

from bandwise.classifiers.auto.discriminant import RidgePath
from bandwise.classifiers.auto.ridge import doubly_centred
from bandwise.data import Floats, Indices

TILE = 48


def kernel_ridge(
    kernel: Floats, penalty: float, indicators: Floats, blocks: list[Indices]
) -> tuple[RidgePath, float]:
    """The path of `Decomposition.of_kernel` at one penalty, and its effective number of parameters."""
    rows, shares = len(kernel), indicators.mean(axis=1)
    kernel = doubly_centred(kernel)
    kernel[np.diag_indices(rows)] += penalty
    inverse = _inverse_factor(kernel)  # I − H is penalty × inverse.T @ inverse − 1 / rows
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


def _inverse_factor(matrix: Floats) -> Floats:
    """Turns a matrix into the inverse of its lower Cholesky factor, a strip of rows at a time.

    NumPy cannot invert a triangle, and SciPy keeps other threads waiting while it does.
    """
    tiles = [slice(first, first + TILE) for first in range(0, len(matrix), TILE)]
    for place, rows in enumerate(tiles):
        strip = np.empty_like(matrix[rows, : rows.start])
        for done in tiles[:place]:
            strip[:, done] = matrix[rows, : done.stop] @ matrix[done, : done.stop].T
        corner = np.linalg.inv(np.linalg.cholesky(matrix[rows, rows] - strip @ strip.T))
        matrix[rows, rows], matrix[rows, rows.stop :], strip = corner, 0, -corner @ strip
        for done in tiles[:place]:
            matrix[rows, done] = strip[:, done.start :] @ matrix[done.start : rows.start, done]
    return matrix
