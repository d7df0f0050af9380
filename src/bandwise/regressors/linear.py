"""Regressors that are one matrix product: partial least squares and ridge regression."""

from typing import Annotated

import numpy as np
from pydantic import Field

from bandwise.classifiers.components import band_mean
from bandwise.classifiers.pls_da import (
    MOST_COMPONENTS,
    MOST_ROWS,
    MOST_TUNING_ROWS,
    Components,
    fit_pls,
    variable_importance,
)
from bandwise.data import Floats, counted
from bandwise.regressors.base import Column, ColumnRegressor
from bandwise.ridge.paths import Decomposition, FoldedRows, group_blocks
from bandwise.runtime.graph import Graph, Tensor

RIDGE_PENALTIES = np.geomspace(10, 1e-9, 21)  # times the spectra's total variance
MOST_DECOMPOSED_ROWS = 2000


class LinearRegressor(ColumnRegressor):
    """Predicts X @ `coef_`.T + `intercept_`, with `coef_` of shape (columns, bands)."""

    def _fit_columns(self, columns: list[Column]) -> None:
        self.centre_ = band_mean(columns[0].X)
        self.coef_ = np.array([column.scale * self._slopes(column) for column in columns])
        # Each fit passes through its own rows' means.
        centres = np.array([column.X.mean(axis=0, dtype=np.float64) for column in columns])
        self.intercept_ = self.means_ - np.vecdot(centres, self.coef_)

    def _slopes(self, column: Column) -> Floats:
        raise NotImplementedError

    def _predict(self, X: Floats) -> Floats:
        return X @ self.coef_.T + self.intercept_

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        level = self.coef_ @ self.centre_ + self.intercept_
        return graph.affine(x, self.coef_.T, centre=self.centre_, offset=level)


class PLSPath:
    """PLS of one quantity with 1 to `most` components. Those past the data's rank are empty."""

    def __init__(self, X: Floats, y: Floats, most: int) -> None:
        centred = X.astype(np.float64)
        self.centre, self.level = centred.mean(axis=0), float(y.mean())
        centred -= self.centre
        self.weights, self.rotation, [self.loadings] = fit_pls(centred, y - self.level, most)

    def __call__(self, X: Floats) -> Floats:
        """(components, spectra): the first row is the prediction with one component."""
        return self.level + np.cumsum((X - self.centre) @ self.rotation * self.loadings, axis=1).T

    def vip(self, X: Floats) -> Floats:
        return variable_importance(self.weights, (X @ self.rotation * self.loadings).var(axis=0))


class PLS(LinearRegressor):
    """Partial least squares (Wold, Sjöström and Eriksson, 2001) on centred spectra, for each column.

    Attributes:
        components_: (columns,) numbers of latent variables.
        coef_: (columns, bands) regression coefficients.
        vip_: (columns, bands) importance of each band; above 1 is more than average.

    Example:
        >>> PLS().fit(spectra, protein, groups=samples).predict(new_spectra)
    """

    def __init__(
        self,
        components: Components = None,
        random_state: int | None = 0,
    ) -> None:
        self.components = components
        self.random_state = random_state

    def _fit_columns(self, columns: list[Column]) -> None:
        self.components_ = np.zeros(len(columns), np.intp)
        self.vip_ = np.zeros((len(columns), self.n_features_in_))
        super()._fit_columns(columns)

    def _slopes(self, column: Column) -> Floats:
        rows = column.sample(MOST_TUNING_ROWS)
        X, y = column.X[rows], column.y[rows]
        most = min(self.components or MOST_COMPONENTS, *X.shape)
        held_out = np.empty((most, len(rows)))
        for train, test in column.folds(rows):
            held_out[:, test] = PLSPath(X[train], y[train], most)(X[test])
        counts = range(most if self.components else 1, most + 1)
        count = counts[column.choose(rows, {counted(n, "component"): held_out[n - 1] for n in counts})]

        rows = column.sample(MOST_ROWS)
        path = PLSPath(column.X[rows], column.y[rows], count)
        self.components_[column.number], self.vip_[column.number] = count, path.vip(X)
        return path.rotation @ path.loadings


class Ridge(LinearRegressor):
    """Ridge regression (Hoerl and Kennard, 1970), tuned by leaving out each group in closed form.

    Example:
        >>> Ridge().fit(spectra, protein, groups=samples).coef_
    """

    def __init__(
        self,
        penalty: Annotated[
            float | None,
            Field(ge=1e-12, description="As a multiple of the spectra's total variance; tuned if not set"),
        ] = None,
        random_state: int | None = 0,
    ) -> None:
        self.penalty = penalty
        self.random_state = random_state

    def _slopes(self, column: Column) -> Floats:
        rows = column.sample(MOST_DECOMPOSED_ROWS)
        centre = column.X[rows].mean(axis=0, dtype=np.float64)
        centred = column.X[rows] - centre
        factors = RIDGE_PENALTIES if self.penalty is None else np.array([self.penalty])
        penalties = factors * (centred.var(axis=0).sum() or 1.0)
        if len(rows) == len(column.y):
            path = Decomposition.of_columns(centred).path(
                penalties, column.y[None], group_blocks(column.groups)
            )
        else:
            folded = FoldedRows(column.X, column.y[:, None], column.folds(np.arange(len(column.y))), rows)
            path = folded.paths(lambda X: X - centre, np.eye(len(centre)))(penalties)
        names = [f"penalty {factor:.1g}" for factor in factors]
        return path.weights(column.choose(rows, dict(zip(names, path.held_out[:, 0], strict=True))))[:, 0]
