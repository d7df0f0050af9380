"""Ridge regression at every penalty from one eigendecomposition, with exact leave-one-group-out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bandwise.classifiers.auto.discriminant import RidgePath
from bandwise.data import Floats, Indices

LEAST_VARIANCE = 1e-12  # of the largest; less is rounding


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The eigenvectors (`rows`) and eigenvalues, largest first, of a centred Gram matrix."""

    rows: Floats
    values: Floats
    loadings: Floats | None = None  # features.T @ rows, where it is at hand
    features: Floats | None = None  # otherwise, for a linear model, the means to compute it

    @classmethod
    def of_columns(cls, centred: Floats) -> Self:
        if centred.shape[1] >= len(centred):
            return cls(*_eigen(centred @ centred.T), features=centred)
        vectors, values = _eigen(centred.T @ centred)
        return cls(centred @ (vectors / np.sqrt(values)), values, loadings=vectors * np.sqrt(values))

    @classmethod
    def of_kernel(cls, kernel: Floats) -> Self:
        return cls(*_eigen(doubly_centred(kernel)))

    def weights(self, coefficients: Floats) -> Floats:
        """Weights on the features, for coefficients on the leading eigenvectors."""
        kept = len(coefficients)
        if self.loadings is not None:
            return self.loadings[:, :kept] @ coefficients
        dual = self.rows[:, :kept] @ coefficients
        return dual if self.features is None else self.features.T @ dual

    def penalties(self, freedoms: Floats) -> Floats:
        """The penalties that leave these effective numbers of parameters."""
        grid = np.log(self.values[0]) + np.linspace(5, np.log(LEAST_VARIANCE), 40)
        left = (self.values / (self.values + np.exp(grid)[:, None])).sum(axis=1)
        return np.exp(np.interp(freedoms, left, grid))

    def path(self, penalties: Floats, indicators: Floats, blocks: list[Indices]) -> RidgePath:
        """`blocks` comes from `group_blocks`; a row in no block keeps its fitted value."""
        (classes, rows), count = indicators.shape, len(penalties)
        shares = indicators.mean(axis=1)
        projected = (indicators - shares[:, None]) @ self.rows
        inverse = 1 / (self.values + penalties[:, None])
        kept = self.values * inverse
        fitted = kept[:, None] * projected
        misses = (fitted.reshape(count * classes, -1) @ self.rows.T).reshape(count, classes, rows)
        misses += shares[:, None] - indicators
        # Without group g, its misses are (I − H_gg)⁻¹ times the fitted ones, H being the hat matrix.
        for block in blocks:
            own = self.rows[block]
            if block.shape[1] == 1:
                misses[:, :, block[:, 0]] /= (1 - 1 / rows - kept @ (own[:, 0] ** 2).T)[:, None]
            else:
                rest = np.eye(block.shape[1]) - 1 / rows - (own * kept[:, None, None]) @ own.mT
                solved = np.linalg.solve(rest, misses[:, :, block].transpose(0, 2, 3, 1))
                misses[:, :, block] = solved.transpose(0, 3, 1, 2)
        intercepts = np.tile(shares, (count, 1))

        def weights(place: int) -> Floats:
            return self.weights((inverse[place] * projected).T)

        return RidgePath(penalties, weights, intercepts, fitted @ projected.T, misses + indicators, shares)


def doubly_centred(kernel: Floats) -> Floats:
    mean = kernel.mean(axis=0)
    centred = kernel - mean
    centred -= (mean - mean.mean())[:, None]
    return centred


def _eigen(gram: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > LEAST_VARIANCE * max(values[-1], 1e-100))[::-1]
    if not len(kept):  # nothing varies: one empty direction keeps every formula valid
        return np.zeros((len(gram), 1)), np.ones(1)
    return vectors[:, kept], values[kept]


def group_blocks(groups: Indices) -> list[Indices]:
    """The rows of each group, as one (groups, size) array per size. Group −1 is left out."""
    rows = np.flatnonzero(groups >= 0)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    _, starts, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
    return [rows[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
