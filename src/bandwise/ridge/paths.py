"""Three ways to solve a ridge regression, each with its grouped held-out predictions.

`Decomposition` gives every penalty from one eigendecomposition, and `kernel_ridge` one penalty from a
Cholesky factor. Both leave out each group exactly. `FoldedRows` takes any number of rows, in blocks.
Targets are laid out as (outputs, rows), because NumPy sums over a short last axis slowly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from bandwise.data import Array, Floats, Indices
from bandwise.data.blocks import line_blocks, row_blocks
from bandwise.validation.splits import Split

LEAST_VARIANCE = 1e-12  # of the largest; less is rounding
TILE = 48
BLOCK_VALUES = 2**20
SINGLE_PRECISION_PENALTY = 2e-5  # of the trace; with more, float32 is exact enough and twice as fast
JITTER = 1e-12  # of the sums' trace, so that repeated spectra leave them solvable


@dataclass(frozen=True, eq=False)
class RidgePath:
    """One regression at several penalties, which are the first axis of each array."""

    penalties: Floats
    weights: Callable[[int], Floats]  # (features, outputs) at one penalty; most are never needed
    intercepts: Floats  # (penalties, outputs)
    explained: Floats  # (penalties, outputs, outputs): centred targets × fitted values
    held_out: Floats  # (penalties, outputs, validated rows)
    means: Floats  # of the targets


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The eigenvectors (`rows`) and eigenvalues, largest first, of a centred Gram matrix."""

    rows: Floats
    values: Floats
    loadings: Floats | None = None  # features.T @ rows, where it is at hand
    features: Floats | None = None  # otherwise, for a linear model, what computes it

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

    def penalties(self, degrees: Floats) -> Floats:
        """The penalties that leave these effective degrees of freedom."""
        grid = np.log(self.values[0]) + np.linspace(5, np.log(LEAST_VARIANCE), 40)
        left = (self.values / (self.values + np.exp(grid)[:, None])).sum(axis=1)
        return np.exp(np.interp(degrees, left, grid))

    def path(self, penalties: Floats, targets: Floats, blocks: list[Indices]) -> RidgePath:
        """`blocks` comes from `group_blocks`; a row in no block keeps its fitted value."""
        (outputs, rows), count = targets.shape, len(penalties)
        means = targets.mean(axis=1)
        projected = (targets - means[:, None]) @ self.rows
        inverse = 1 / (self.values + penalties[:, None])
        kept = self.values * inverse
        fitted = kept[:, None] * projected
        residuals = (fitted.reshape(count * outputs, -1) @ self.rows.T).reshape(count, outputs, rows)
        residuals += means[:, None] - targets
        # Without group g, its residuals are (I − H_gg)⁻¹ times the fitted ones, H being the hat matrix.
        for block in blocks:
            own = self.rows[block]
            if block.shape[1] == 1:
                residuals[:, :, block[:, 0]] /= (1 - 1 / rows - kept @ (own[:, 0] ** 2).T)[:, None]
            else:
                rest = np.eye(block.shape[1]) - 1 / rows - (own * kept[:, None, None]) @ own.mT
                solved = np.linalg.solve(rest, residuals[:, :, block].transpose(0, 2, 3, 1))
                residuals[:, :, block] = solved.transpose(0, 3, 1, 2)
        intercepts = np.tile(means, (count, 1))

        def weights(place: int) -> Floats:
            return self.weights((inverse[place] * projected).T)

        return RidgePath(penalties, weights, intercepts, fitted @ projected.T, residuals + targets, means)


def doubly_centred(kernel: Floats, dtype: DTypeLike = np.float64) -> Floats:
    mean, centred = kernel.mean(axis=0), np.empty_like(kernel, dtype)
    np.subtract(kernel, mean, out=centred)
    centred -= (mean - mean.mean()).astype(dtype)[:, None]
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


def kernel_ridge(
    kernel: Floats, penalty: float, targets: Floats, blocks: list[Indices]
) -> tuple[RidgePath, float]:
    """The path of `Decomposition.of_kernel` at one penalty, and its effective degrees of freedom."""
    rows, means = len(kernel), targets.mean(axis=1)
    trace = max(float(np.trace(kernel) - rows * kernel.mean()), 0.0)
    kernel = doubly_centred(kernel, np.float32 if penalty > SINGLE_PRECISION_PENALTY * trace else np.float64)
    kernel += trace / rows  # lifts the constant direction, which would otherwise swamp the inverse
    kernel[np.diag_indices(rows)] += penalty
    inverse, constant = _inverse_factor(kernel), penalty / (penalty + trace) / rows
    # I − H is penalty × inverse.T @ inverse − constant.
    diagonal = penalty * np.einsum("ij,ij->j", inverse, inverse) - constant
    centred = targets - means[:, None]
    weights = (centred.astype(inverse.dtype) @ inverse.T @ inverse).astype(np.float64)
    residuals = -penalty * weights
    explained = (centred + residuals) @ centred.T
    for block in blocks:
        if block.shape[1] == 1:
            residuals[:, block] /= diagonal[block]
        else:
            own = inverse.T[block]
            rest = penalty * (own @ own.mT) - constant
            residuals[:, block] = np.linalg.solve(rest, residuals[:, block].transpose(1, 2, 0)).transpose(
                2, 0, 1
            )
    held_out = residuals + targets
    path = RidgePath(
        np.array([penalty]), lambda _: weights.T, means[None], explained[None], held_out[None], means
    )
    return path, float(rows - 1 - diagonal.sum())


def _inverse_factor(matrix: Floats) -> Floats:
    """Turns a matrix into the inverse of its lower Cholesky factor, a strip of rows at a time.

    NumPy cannot invert a triangle, and SciPy keeps other threads waiting while it does.
    """
    tiles = line_blocks(0, len(matrix), TILE)
    for place, rows in enumerate(tiles):
        strip = np.empty_like(matrix[rows, : rows.start])
        for done in tiles[:place]:
            strip[:, done] = matrix[rows, : done.stop] @ matrix[done, : done.stop].T
        corner = np.linalg.inv(np.linalg.cholesky(matrix[rows, rows] - strip @ strip.T))
        matrix[rows, rows], matrix[rows, rows.stop :], strip = corner, 0, -corner @ strip
        for done in tiles[:place]:
            matrix[rows, done] = strip[:, done.start :] @ matrix[done.start : rows.start, done]
    return matrix


def _cholesky_solve(matrix: Floats, products: Floats) -> Floats:
    """SciPy's would keep other threads waiting, and wake a second BLAS that then competes with NumPy's."""
    lower, solved, tiles = np.linalg.cholesky(matrix.T), products.copy(), line_blocks(0, len(matrix), TILE)
    for rows in tiles:
        known = lower[rows, : rows.start] @ solved[: rows.start]
        solved[rows] = np.linalg.solve(lower[rows, rows], solved[rows] - known)
    for rows in reversed(tiles):
        known = lower[rows.stop :, rows].T @ solved[rows.stop :]
        solved[rows] = np.linalg.solve(lower[rows, rows].T, solved[rows] - known)
    return solved


class FoldedRows:
    """Spectra X and their (rows, outputs) targets, of which the rows `validated` get held-out predictions.

    Time grows with the rows and memory does not: they pass in blocks into one sum of products per fold.
    """

    def __init__(self, X: Floats, targets: Array, splits: list[Split], validated: Indices) -> None:
        self.X, self.targets, self.validated = X, targets, validated
        self.fold = np.full(len(X), -1)  # for rows that always train
        for fold, (_, test) in enumerate(splits):
            self.fold[test] = fold

    def paths(self, features: Callable[[Floats], Floats], roughness: Floats) -> Callable[[Floats], RidgePath]:
        """Passes over the rows, and gives the function from penalties on `roughness` to their fits."""
        width, folds = len(roughness), np.unique(self.fold).tolist()
        sums = {fold: self._sums(features, np.flatnonzero(self.fold == fold), width) for fold in folds}
        total = reduce(np.add, sums.values())
        means = total[width, width + 1 :] / total[width, width]

        def path(penalties: Floats) -> RidgePath:
            weights, intercepts, explained = whole = _solve(total, roughness, penalties)
            held_out = np.empty((len(penalties), len(means), len(self.validated)))
            for fold in folds:
                slopes, levels, _ = whole if fold < 0 else _solve(total - sums[fold], roughness, penalties)
                places = np.flatnonzero(self.fold[self.validated] == fold)
                for block in row_blocks(len(places), width, BLOCK_VALUES):
                    columns = features(self.X[self.validated[places[block]]])
                    held_out[:, :, places[block]] = slopes.mT @ columns.T + levels[:, :, None]
            return RidgePath(penalties, weights.__getitem__, intercepts, explained, held_out, means)

        return path

    def _sums(self, features: Callable[[Floats], Floats], rows: Indices, width: int) -> Floats:
        """Sums of products of (features, 1, targets)."""
        sums = np.zeros((width + 1 + self.targets.shape[1],) * 2)
        for block in row_blocks(len(rows), max(width, self.X.shape[1]), BLOCK_VALUES):
            own = rows[block]
            table = np.column_stack([features(self.X[own]), np.ones(len(own)), self.targets[own]])
            sums += table.T @ table
        return sums


def _solve(sums: Floats, roughness: Floats, penalties: Floats) -> tuple[Floats, Floats, Floats]:
    """Weights, intercepts and explained products at each penalty."""
    width = len(roughness)
    means = sums[width] / sums[width, width]
    centred = sums[:width] - np.outer(sums[width, :width], means)
    gram, products = centred[:, :width], centred[:, width + 1 :]
    gram[np.diag_indices(width)] += JITTER * (np.trace(sums[:width, :width]) or 1.0)
    weights = np.array([_cholesky_solve(gram + penalty * roughness, products) for penalty in penalties])
    return weights, means[width + 1 :] - means[:width] @ weights, products.T @ weights
