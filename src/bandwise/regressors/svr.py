"""Support vector regression with a Gaussian kernel (Drucker et al., 1997)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from sklearn import svm

from bandwise.classifiers.components import band_mean
from bandwise.classifiers.svm import MOST_ROWS, MOST_TUNING_ROWS, Cost, Gamma, walk_downhill, whitenings
from bandwise.data import Floats, note
from bandwise.regressors.base import Column, ColumnRegressor, rms, tamed
from bandwise.ridge.gaussian import gaussian_kernel, gaussian_kernel_in_graph
from bandwise.runtime.graph import DOUBLE, FLOAT, Graph, Tensor

# Each starts with the value that the search starts from.
COSTS = (10.0, 1.0, 100.0, 1000.0)
GAMMAS = (0.05, 0.01, 0.25, 1.25)


@dataclass(frozen=True, eq=False)
class _Machine:
    centre: Floats
    projection: Floats  # with gamma in it
    vectors: Floats
    weights: Floats  # (vectors, 1)
    intercept: float

    def __call__(self, X: Floats) -> Floats:
        features = np.subtract(X, self.centre, dtype=np.float64) @ self.projection
        return gaussian_kernel(features, self.vectors) @ self.weights + self.intercept

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        # The weights are large and cancel, which float32 would show.
        features = graph.affine(x, self.projection, centre=self.centre)
        kernel = gaussian_kernel_in_graph(graph, features, self.vectors, double=True)
        total = graph.op("MatMul", kernel, graph.op("Cast", self.weights, to=DOUBLE))
        return graph.op("Add", graph.op("Cast", total, to=FLOAT), self.intercept)


class SVR(ColumnRegressor):
    """Tunes the whitening of the spectra's principal components, gamma and C.

    Example:
        >>> SVR(epsilon=0.1).fit(spectra, protein, groups=samples).predict(new_spectra)
    """

    def __init__(
        self,
        cost: Cost = None,
        gamma: Gamma = None,
        epsilon: Annotated[
            float, Field(ge=0, le=1, description="Errors that cost nothing, in standard deviations of y")
        ] = 0.05,
        random_state: int | None = 0,
    ) -> None:
        self.cost = cost
        self.gamma = gamma
        self.epsilon = epsilon
        self.random_state = random_state

    def _fit_column(self, column: Column) -> _Machine:
        centre, rows = band_mean(column.X), column.sample(MOST_TUNING_ROWS)
        centred, y = np.subtract(column.X[rows], centre, dtype=np.float64), column.y[rows]
        projections = {
            name: matrix / (np.sqrt((centred @ matrix).var(axis=0).sum()) or 1.0)
            for name, matrix in whitenings(centred).items()
        }
        folds, held_out = column.folds(rows), {}

        def error(name: str, gamma: float, cost: float) -> float:
            features, predicted = centred @ projections[name], np.empty(len(y))
            kernel = gaussian_kernel(features, features, gamma)
            for train, test in folds:
                machine = self._machine(cost).fit(kernel[np.ix_(train, train)], y[train])
                predicted[test] = machine.predict(kernel[np.ix_(test, train)])
            held_out[f"{name}, gamma {gamma:g}, C {cost:g}"] = predicted
            return rms(tamed(predicted - y, y))

        gammas = GAMMAS if self.gamma is None else (self.gamma,)
        tried = walk_downhill(list(projections), gammas, COSTS if self.cost is None else (self.cost,), error)
        name, gamma, cost = tried[column.choose(rows, held_out)]

        if len(column.y) > MOST_ROWS:
            note(
                f"The SVR learns from {MOST_ROWS:,} spectra, drawn evenly from the samples, to bound its time."
            )
        rows, projection = column.sample(MOST_ROWS), projections[name] * np.sqrt(gamma)
        features = _as_stored(np.subtract(column.X[rows], centre, dtype=np.float64) @ projection)
        machine = self._machine(cost).fit(gaussian_kernel(features, features), column.y[rows])
        # A constant quantity has no support vector, and a model file can hold no empty table.
        support = np.append(machine.support_, 0)
        weights = _as_stored(np.append(machine.dual_coef_, 0))[:, None]
        return _Machine(centre, projection, features[support], weights, float(machine.intercept_[0]))

    def _machine(self, cost: float) -> svm.SVR:
        return svm.SVR(kernel="precomputed", C=cost, epsilon=self.epsilon)

    def _row_width(self) -> int:
        return max(self.n_features_in_, *(len(model.vectors) for model in self.models_))


def _as_stored(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)
