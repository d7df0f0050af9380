"""A fitted ridge regression. It predicts, counts its multiply-adds and saves itself."""

from dataclasses import dataclass

import numpy as np

from bandwise.data import Floats
from bandwise.ridge.kernels import Similarities
from bandwise.ridge.views import Projection
from bandwise.runtime.graph import Graph, Tensor

Features = Projection | Similarities  # from spectra to the centred columns that a regression weighs


@dataclass(frozen=True, eq=False)
class Part:
    """features @ weights + bias. A vector of weights scales each feature."""

    features: Features
    weights: Floats
    bias: Floats

    @property
    def linear(self) -> bool:
        return isinstance(self.features, Projection)

    @property
    def projection(self) -> Projection:
        return self.features if isinstance(self.features, Projection) else self.features.projection

    def __call__(self, X: Floats) -> Floats:
        features = self.features(X)
        return (features * self.weights if self.weights.ndim == 1 else features @ self.weights) + self.bias

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.affine(self.features.add_to_graph(graph, x), self.weights, offset=self.bias)


def fold_linear(parts: list[Part], shares: Floats) -> Part:
    """One matrix for a weighted sum of linear parts that have the same base."""
    matrix = np.tensordot(shares, [part.projection.matrix @ part.weights for part in parts], 1)
    bias = shares @ np.array([part.bias for part in parts])
    return Part(Projection(parts[0].projection.base, matrix), np.ones(len(bias)), bias)


def cost_of(parts: list[Part]) -> int:
    """Multiply-adds per spectrum. Kernels on one view share its components."""
    total = sum(projection.cost for projection in {part.projection for part in parts})
    total += sum(part.features.cost for part in parts if not part.linear)
    return total + sum(part.weights.size for part in parts if part.weights.ndim == 2)


def affordable_landmarks(kernel: Part, most_cost: int) -> int:
    """With how many landmarks a kernel model alone would fit the budget."""
    features = kernel.features
    assert isinstance(features, Similarities)
    fixed = features.projection.cost + features.whitening.size
    return (most_cost - fixed) // (features.landmark_cost + len(kernel.bias))
