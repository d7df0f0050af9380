"""What a fitted ensemble is made of. Each piece predicts, counts its multiply-adds and saves itself."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bandwise.data import Floats
from bandwise.preprocess import Transform
from bandwise.runtime.graph import Graph, Tensor

FLOAT32_STEP = float(np.finfo(np.float32).eps)
STEP_COST = 3  # multiply-adds per band that SNV or a logarithm is counted as


class Features(Protocol):
    """A map from spectra to the centred columns that a ridge regression weighs."""

    @property
    def projection(self) -> "Projection":
        """The first, linear stage."""

    @property
    def cost(self) -> int:
        """Multiply-adds per spectrum after the projection."""

    def rounding(self, weights: Floats) -> Floats:
        """The typical error that float32 leaves in each class score."""

    def __call__(self, X: Floats) -> Floats: ...

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class Base:
    """The spectra as they come, or after one step that is not linear, less their training mean."""

    name: str
    step: Transform | None
    centre: Floats
    squared_sizes: Floats  # per band, of the numbers that float32 rounds

    def __call__(self, X: Floats) -> Floats:
        return (X if self.step is None else self.step.transform(X)) - self.centre


@dataclass(frozen=True, eq=False)
class Projection:
    """Weighted sums of a base's bands: a filter (sparse) or principal components (dense)."""

    base: Base
    matrix: Any

    @property
    def projection(self) -> "Projection":
        return self

    @property
    def cost(self) -> int:
        return 0

    @property
    def own_cost(self) -> int:
        bands, results = self.matrix.shape
        return bands * (results + (0 if self.base.step is None else STEP_COST))

    @cached_property
    def errors(self) -> Floats:
        """The typical float32 error of each column."""
        return FLOAT32_STEP * np.sqrt(self.base.squared_sizes @ self.matrix**2)

    def rounding(self, weights: Floats) -> Floats:
        return np.sqrt(self.errors**2 @ weights**2)

    def __call__(self, X: Floats) -> Floats:
        return self.base(X) @ self.matrix

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        if self.base.step is not None:
            x = self.base.step.add_to_graph(graph, x)
        return graph.affine(x, self.matrix, centre=self.base.centre)


@dataclass(frozen=True, eq=False)
class Part:
    """Class scores, on the scale of log probabilities."""

    features: Features
    weights: Floats
    bias: Floats

    @property
    def cost(self) -> int:
        return self.features.cost + (0 if self.weights.ndim == 1 else self.weights.size)

    def __call__(self, X: Floats) -> Floats:
        features = self.features(X)
        return (features * self.weights if self.weights.ndim == 1 else features @ self.weights) + self.bias

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.affine(self.features.add_to_graph(graph, x), self.weights, offset=self.bias)


def fold_linear(parts: list[Part], shares: Floats) -> Part:
    """One matrix for a weighted sum of linear parts that have the same base."""
    matrix = np.tensordot(shares, [part.features.projection.matrix @ part.weights for part in parts], 1)
    bias = shares @ np.array([part.bias for part in parts])
    return Part(Projection(parts[0].features.projection.base, matrix), np.ones(len(bias)), bias)
