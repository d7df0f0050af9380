"""Locally weighted PLS (Kim, Kano, Nakagawa and Hasebe, 2011): a new regression for each spectrum."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from bandwise.data import Floats, counted
from bandwise.regressors.base import Column, ColumnRegressor
from bandwise.regressors.linear import PLSPath
from bandwise.ridge.gaussian import squared_distances
from bandwise.runtime.graph import DOUBLE, FLOAT, Graph, Tensor

DIRECTIONS = 25  # of a global PLS, within which the local ones are fitted
MOST_ROWS = 2000
DISTANCE_SCORES = (2, 5, 12)
WIDTHS = (4.0, 1.5, 0.7, 0.35)
TINY = 1e-12


@dataclass(frozen=True, eq=False)
class _Library:
    """The training spectra, reduced to the span of a global PLS, and how they are weighed."""

    centre: Floats
    basis: Floats  # (bands, directions), orthogonal
    whitening: Floats  # from the directions to the PLS scores in which distance is measured
    table: Floats  # (rows, directions + 1), with the values last
    width: float
    components: int

    @classmethod
    def of(cls, X: Floats, y: Floats, directions: int) -> Self:
        path = PLSPath(X, y, directions)
        centred = X - path.centre
        size = np.sqrt(centred.var(axis=0).sum()) or 1.0
        spread = (centred @ path.rotation).std(axis=0)
        whitening = size * path.weights.T @ path.rotation / np.where(spread > 0, spread, 1)
        # Rounded as the model file stores it.
        table = np.column_stack([centred @ path.weights / size, y]).astype(np.float32).astype(np.float64)
        return cls(path.centre, path.weights / size, whitening, table, WIDTHS[0], directions)

    def tuned(self, scores: int, width: float, components: int) -> Self:
        return replace(self, whitening=self.whitening[:, :scores], width=width, components=components)

    def __call__(self, X: Floats) -> Floats:
        return self.path(X)[-1][:, None]

    def path(self, X: Floats) -> Floats:
        """(components, spectra): the first row is the prediction with one local component."""
        points, known, size = (X - self.centre) @ self.basis, self.table[:, :-1], self.table.shape[1]
        distances = np.sqrt(squared_distances(points @ self.whitening, known @ self.whitening).clip(TINY))
        scale = self.width * np.sqrt(distances.var(axis=1, keepdims=True) + TINY)
        weights = np.exp((distances.min(axis=1, keepdims=True) - distances) / scale)
        weights /= weights.sum(axis=1, keepdims=True)
        means = weights @ self.table
        products = (self.table[:, :, None] * self.table[:, None]).reshape(len(known), -1)
        covariance = (weights @ products).reshape(-1, size, size) - means[:, :, None] * means[:, None]
        # PLS from covariances (Dayal and MacGregor, 1997). Deflating (spectrum, 0) leaves −prediction last.
        rest, path = np.column_stack([points, np.zeros(len(X))]) - means, []
        for _ in range(self.components):
            direction = covariance[:, -1] * self._spectral
            direction /= np.sqrt(np.vecdot(direction, direction) + TINY**2)[:, None]
            loadings = np.vecdot(covariance, direction[:, None])
            scaled = loadings / (np.vecdot(loadings, direction) + TINY)[:, None]
            rest -= np.vecdot(rest, direction)[:, None] * scaled
            covariance -= loadings[:, :, None] * scaled[:, None]
            path.append(-rest[:, -1])
        return np.array(path)

    @property
    def _spectral(self) -> Floats:
        return np.append(np.ones(self.table.shape[1] - 1), 0.0)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        """The steps of `path`, in float64."""
        op, size = graph.op, self.table.shape[1]

        def double(value: Any) -> Tensor:
            return op("Cast", value, to=DOUBLE)

        def outer(a: Tensor, b: Tensor) -> Tensor:
            return op("Mul", op("Unsqueeze", a, [2]), op("Unsqueeze", b, [1]))

        def dot(a: Tensor, b: Tensor, plus: float = 0.0) -> Tensor:
            return op("Add", op("ReduceSum", op("Mul", a, b), [1]), double(plus))

        points = double(graph.affine(x, np.pad(self.basis, [(0, 0), (0, 1)]), centre=self.centre))
        table, whitening = double(self.table), double(np.pad(self.whitening, [(0, 1), (0, 0)]))
        placed, known = op("MatMul", points, whitening), op("MatMul", table, whitening)
        squares = op(
            "Gemm", placed, known, op("ReduceSumSquare", known, [1], keepdims=0), alpha=-2.0, transB=1
        )
        distances = op("Sqrt", op("Max", op("Add", squares, dot(placed, placed)), double(TINY)))
        deviations = op("Sub", distances, op("ReduceMean", distances, [1]))
        variance = op("Add", op("ReduceMean", op("Mul", deviations, deviations), [1]), double(TINY))
        weights = op("Softmax", op("Div", deviations, op("Mul", op("Sqrt", variance), double(-self.width))))
        means = op("MatMul", weights, table)
        products = op("MatMul", weights, op("Flatten", outer(table, table)))
        covariance = op("Sub", op("Reshape", products, [-1, size, size]), outer(means, means))
        rest = op("Sub", points, means)
        for _ in range(self.components):
            direction = op("Mul", op("Gather", covariance, size - 1, axis=1), double(self._spectral))
            direction = op("Div", direction, op("Sqrt", dot(direction, direction, TINY**2)))
            loadings = op("Flatten", op("MatMul", covariance, op("Unsqueeze", direction, [2])))
            scaled = op("Div", loadings, dot(loadings, direction, TINY))
            rest = op("Sub", rest, op("Mul", dot(rest, direction), scaled))
            covariance = op("Sub", covariance, outer(loadings, scaled))
        return op("Neg", op("Cast", op("Gather", rest, [size - 1], axis=1), to=FLOAT))


class LocalPLS(ColumnRegressor):
    """PLS in which a training spectrum weighs exp(−distance / (width × the distances' standard deviation)).

    Distance is Mahalanobis's in the first 2, 5 or 12 scores of a global PLS. The model keeps up to 2,000
    training spectra, reduced to 25 numbers each.

    Example:
        >>> LocalPLS().fit(spectra, protein, groups=samples).predict(new_spectra)
    """

    def __init__(
        self,
        components: Annotated[
            int | None, Field(ge=1, le=DIRECTIONS, description="Of each local model; tuned if not set")
        ] = None,
        width: Annotated[
            float | None,
            Field(ge=0.05, description="Of a neighbourhood: less is more local; tuned if not set"),
        ] = None,
        random_state: int | None = 0,
    ) -> None:
        self.components = components
        self.width = width
        self.random_state = random_state

    def _fit_column(self, column: Column) -> _Library:
        rows = column.sample(MOST_ROWS)
        X, y = column.X[rows], column.y[rows]
        directions = min(DIRECTIONS, *X.shape)
        most = min(self.components or directions, directions)
        widths = WIDTHS if self.width is None else (self.width,)
        shapes = [(min(scores, directions), width) for scores in DISTANCE_SCORES for width in widths]
        paths = {shape: np.empty((most, len(y))) for shape in shapes}
        for train, test in column.folds(rows):
            library = _Library.of(X[train], y[train], directions)
            for shape, path in paths.items():
                path[:, test] = library.tuned(*shape, most).path(X[test])
        settings, held_out = [], {}
        for (scores, width), path in paths.items():
            count = most if self.components else 1 + int(np.argmin(((path - y) ** 2).sum(axis=1)))
            settings.append((scores, width, count))
            held_out[f"width {width:g} in {scores} scores, {counted(count, 'component')}"] = path[count - 1]
        return _Library.of(X, y, directions).tuned(*settings[column.choose(rows, held_out)])

    def _row_width(self) -> int:
        return max(self.n_features_in_, *(len(model.table) for model in self.models_), DIRECTIONS**2)
