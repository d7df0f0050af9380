"""Similarity to landmark spectra, measured on partly whitened principal components."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bandwise.classifiers.auto.parts import FLOAT32_STEP, Projection
from bandwise.data import Floats
from bandwise.runtime.graph import Graph, Tensor

EXPONENTIAL_COST = 8  # multiply-adds that one exponential is counted as
PROBES = 16
LEAST_SQUARED_LENGTH = 1e-6  # whitened components have a mean squared length of 1


@dataclass(frozen=True)
class Shape:
    """exp(−sharpness × squared distance), between the points or (`angular`) between their directions."""

    angular: bool
    sharpness: float

    def __str__(self) -> str:
        return f"{'angular' if self.angular else 'Gaussian'} kernel {self.sharpness:g}"

    def place(self, points: Floats) -> Floats:
        if not self.angular:
            return points
        return points / np.sqrt(np.vecdot(points, points) + LEAST_SQUARED_LENGTH)[:, None]

    def exponents(self, landmarks: Floats) -> Floats:
        """The matrix that takes (point, its squared length, 1) to the exponent at each landmark."""
        placed = self.place(landmarks)
        return -self.sharpness * np.vstack([-2 * placed.T, np.ones(len(placed)), np.vecdot(placed, placed)])


@dataclass(frozen=True, eq=False)
class Similarities:
    """One column per landmark."""

    projection: Projection
    whitening: Floats
    shape: Shape
    exponents: Floats
    mean: Floats

    @classmethod
    def to_landmarks(
        cls, projection: Projection, whitening: Floats, shape: Shape, points: Floats
    ) -> tuple[Self, Floats]:
        """The features for landmarks (given as whitened points), and their own kernel matrix."""
        uncentred = cls(projection, whitening, shape, shape.exponents(points), np.zeros(len(points)))
        kernel = uncentred.of_points(points)
        return replace(uncentred, mean=kernel.mean(axis=0)), kernel

    @property
    def cost(self) -> int:
        return self.whitening.size + self.landmark_cost * len(self.mean)

    @property
    def landmark_cost(self) -> int:
        return len(self.exponents) + EXPONENTIAL_COST

    def rounding(self, weights: Floats) -> Floats:
        # An exponent's error becomes a relative one, and its terms grow with the landmark's length.
        own = FLOAT32_STEP**2 * (self.mean * (1 + 2 * self.exponents[-1] ** 2)) @ weights**2
        # The components' errors move all similarities together, so their effect is measured.
        probes = self.exponents[:-2, :: -(-len(self.mean) // PROBES)].T / (2 * self.shape.sharpness)
        errors = np.random.default_rng(0).normal(
            0, self.projection.errors, (len(probes), len(self.whitening))
        )
        moved = (self.of_points(probes + errors @ self.whitening) - self.of_points(probes)) @ weights
        return np.sqrt(own + (moved**2).mean(axis=0))

    def __call__(self, X: Floats) -> Floats:
        return self.of_points(self.projection(X) @ self.whitening)

    def of_points(self, points: Floats) -> Floats:
        placed = self.shape.place(points)
        values = np.column_stack([placed, np.vecdot(placed, placed), np.ones(len(placed))]) @ self.exponents
        np.exp(values, out=values)
        values -= self.mean
        return values

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        # A plain product, not `affine`: folding would give each kernel its own copy of the components.
        points = graph.op("MatMul", self.projection.add_to_graph(graph, x), self.whitening)
        if self.shape.angular:
            squared = graph.op("Add", graph.op("ReduceSumSquare", points, [-1]), LEAST_SQUARED_LENGTH)
            points = graph.op("Div", points, graph.op("Sqrt", squared))
        lifted = graph.op("Concat", points, graph.op("ReduceSumSquare", points, [-1]), axis=-1)
        exponents = graph.op("Add", graph.op("MatMul", lifted, self.exponents[:-1]), self.exponents[-1])
        return graph.affine(graph.op("Exp", exponents), centre=self.mean)
