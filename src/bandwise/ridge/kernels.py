"""Kernel features: similarity to landmark spectra, on a view's partly whitened principal components.

With fewer landmarks than rows, this is the subset-of-regressors method (Smola and Bartlett, 2001).
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bandwise.data import Floats
from bandwise.ridge.gaussian import gaussian_kernel, gaussian_kernel_in_graph
from bandwise.ridge.paths import Decomposition
from bandwise.ridge.views import FLOAT32_STEP, Projection
from bandwise.runtime.graph import DOUBLE, FLOAT, Graph, Tensor

MOST_COMPONENTS = 96
MOST_ROUNDING = 2e-3  # of a component's spread
BACKGROUND = 0.05  # added to each direction's explained share, so that none is lost
LEAST_RESIDUAL = 0.02  # share of a direction's variance that is taken to be unexplained
EXPONENTIAL_COST = 8  # multiply-adds that one exponential is counted as
DROPPED_SHARE = 0.02  # of the whitened variance
PROBES = 16
LEAST_SQUARED_LENGTH = 1e-6  # whitened components have a mean squared length of 1
LANDMARK_RIDGE = 1e-4  # bounds the weights of landmarks that are nearly alike


@dataclass(frozen=True, eq=False)
class Space:
    """A view's leading principal components, scaled to unit variance."""

    recipe: str
    projection: Projection
    decomposition: Decomposition

    @classmethod
    def of(cls, recipe: str, view: Projection, whole: Decomposition) -> Self | None:
        """None if the spectra hardly differ in this view."""
        values = whole.values[:MOST_COMPONENTS]
        rows, root = whole.rows[:, : len(values)], np.sqrt(len(whole.rows))
        matrix = view.matrix @ whole.weights(np.diag(root / values))
        # Whitening would blow up a component that holds little but rounding, as SNV leaves one.
        sound = Projection(view.base, matrix).errors < MOST_ROUNDING
        if not sound.any():
            return None
        return cls(
            recipe, Projection(view.base, matrix[:, sound]), Decomposition(rows[:, sound], values[sound])
        )

    @property
    def most_components(self) -> int:
        rows, components = self.decomposition.rows.shape
        return max(1, min(components, rows * 6 // 10))

    def whitening(self, components: int, contrasts: Floats | None = None) -> Floats:
        """A matrix that evens out about so many components and damps the rest.

        Small components often hold the chemistry, under large ones that hold the scatter. Given `contrasts`,
        orthonormal (targets, rows), the directions that explain them are also stretched.
        """
        values = self.decomposition.values
        penalty = self.decomposition.penalties(np.array([min(components, 0.95 * len(values))]))
        kept = values / (values + penalty)
        matrix = np.diag(np.sqrt(kept))
        if contrasts is not None:
            means = contrasts @ self.decomposition.rows @ matrix
            explained, directions = np.linalg.eigh(means.T @ means)
            matrix = (
                matrix @ directions * np.sqrt((explained + BACKGROUND) / (1 + LEAST_RESIDUAL - explained))
            )
        return matrix / np.linalg.norm(matrix)

    def points(self, whitening: Floats) -> Floats:
        """The training spectra, whitened."""
        rows = self.decomposition.rows
        return rows[:, : len(whitening)] @ (whitening * np.sqrt(len(rows)))

    def trimmed(self, whitening: Floats) -> tuple[Projection, Floats]:
        """The projection and whitening without the last components, which it damps to almost nothing.

        That saves about a third of the cost of a prediction.
        """
        tails = np.cumsum((whitening**2).sum(axis=1)[::-1])
        kept = int((tails > DROPPED_SHARE).sum())
        # The same distances in as many columns as there are components left.
        matrix = np.linalg.qr(whitening[:kept].T).R.T
        projection = Projection(self.projection.base, self.projection.matrix[:, :kept])
        return projection, matrix / np.linalg.norm(matrix)


@dataclass(frozen=True)
class Shape:
    """exp(−gamma × squared distance), between the points or (`angular`) between their directions."""

    angular: bool
    gamma: float
    double: bool = False  # whether a model file computes it in float64, as a wide, weakly penalised one needs

    def __str__(self) -> str:
        return f"{'angular' if self.angular else 'Gaussian'} kernel {self.gamma:g}"

    def place(self, points: Floats) -> Floats:
        if not self.angular:
            return points
        return points / np.sqrt(np.vecdot(points, points) + LEAST_SQUARED_LENGTH)[:, None]


@dataclass(frozen=True, eq=False)
class Similarities:
    """One column per landmark."""

    projection: Projection
    whitening: Floats
    shape: Shape
    landmarks: Floats
    mean: Floats

    @classmethod
    def to_landmarks(
        cls, projection: Projection, whitening: Floats, shape: Shape, points: Floats
    ) -> tuple[Self, Floats]:
        """The features for landmarks (given as whitened points), and their own kernel matrix."""
        landmarks = shape.place(points)
        kernel = gaussian_kernel(landmarks, landmarks, shape.gamma)
        return cls(projection, whitening, shape, landmarks, kernel.mean(axis=0)), kernel

    def with_landmarks(self, X: Floats) -> tuple[Self, Floats]:
        """The same features for other landmark spectra, and the matrix that penalises their weights."""
        points = self.projection(X) @ self.whitening
        features, kernel = self.to_landmarks(self.projection, self.whitening, self.shape, points)
        return features, kernel + LANDMARK_RIDGE * np.eye(len(X))

    @property
    def cost(self) -> int:
        return self.whitening.size + self.landmark_cost * len(self.mean)

    @property
    def landmark_cost(self) -> int:
        return self.landmarks.shape[1] + 2 + EXPONENTIAL_COST

    def rounding(self, weights: Floats) -> Floats:
        # An exponent's error becomes a relative one, and its terms grow with the landmark's length.
        terms = self.shape.gamma * np.vecdot(self.landmarks, self.landmarks)
        sizes = (1 - self.mean) ** 2 if self.shape.double else self.mean * (1 + 2 * terms**2)
        own = FLOAT32_STEP**2 * sizes @ weights**2
        # The components' errors move all similarities together, so their effect is measured.
        probes = self.landmarks[:: math.ceil(len(self.landmarks) / PROBES)]
        errors = np.random.default_rng(0).normal(size=(len(probes), len(self.whitening)))
        errors *= self.projection.errors
        moved = (self.of_points(probes + errors @ self.whitening) - self.of_points(probes)) @ weights
        return np.sqrt(own + (moved**2).mean(axis=0))

    def __call__(self, X: Floats) -> Floats:
        return self.of_points(self.projection(X) @ self.whitening)

    def of_points(self, points: Floats) -> Floats:
        values = gaussian_kernel(self.shape.place(points), self.landmarks, self.shape.gamma)
        values -= self.mean
        return values

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        # A plain product, not `affine`: folding would give each kernel its own copy of the components.
        points = graph.op("MatMul", self.projection.add_to_graph(graph, x), self.whitening)
        if self.shape.angular:
            squared = graph.op("Add", graph.squared_lengths(points), LEAST_SQUARED_LENGTH)
            points = graph.op("Div", points, graph.op("Sqrt", squared))
        kernel = gaussian_kernel_in_graph(graph, points, self.landmarks, self.shape.gamma, self.shape.double)
        if not self.shape.double:
            return graph.affine(kernel, centre=self.mean)
        # A wide kernel is nearly 1 everywhere, so float32 keeps more of what it lacks of that.
        lack = graph.op("Cast", graph.op("Sub", kernel, graph.op("Cast", 1.0, to=DOUBLE)), to=FLOAT)
        return graph.affine(lack, centre=self.mean - 1)
