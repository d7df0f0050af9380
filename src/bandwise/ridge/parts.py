"""Fitted ridge regressions as the parts of an ensemble: their sum, their shares and their cost."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.optimize import nnls
from scipy.special import softmax

from bandwise.data import Floats
from bandwise.ridge.kernels import Similarities
from bandwise.ridge.views import Projection
from bandwise.runtime.graph import Graph, Tensor

Features = Projection | Similarities  # from spectra to the centred columns that a regression weighs
# Settings of both ensembles.
SearchRows = Annotated[int, Field(ge=20, le=5000, description="most spectra on which recipes are compared")]
Landmarks = Annotated[
    int, Field(ge=10, le=5000, description="spectra that a kernel model keeps of a larger table")
]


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
    base = parts[0].projection.base
    matrices = [part.projection.matrix @ part.weights for part in parts]
    # Parts that were fitted on other rows have another centre.
    biases = [
        part.bias + (base.centre - part.projection.base.centre) @ matrix
        for part, matrix in zip(parts, matrices, strict=True)
    ]
    return Part(Projection(base, np.tensordot(shares, matrices, 1)), np.ones(len(biases[0])), shares @ biases)


def shares_by_loss(losses: Floats, samples: int) -> Floats:
    """Shares fall as a power of the loss: steeply on much data, gently where the ranking is noise."""
    return softmax(-np.clip(0.35 * np.sqrt(samples), 2, 12) * np.log(losses))


def nearest_mixture(products: Floats) -> tuple[float, Floats]:
    """The least s @ products @ s over shares s that are not negative and sum to 1, and those shares."""
    lower = np.linalg.cholesky(products)
    shares = nnls(lower.T, np.linalg.solve(lower, np.ones(len(products))))[0]
    shares /= shares.sum()
    return float(shares @ products @ shares), shares


def recipe_summary(weights: dict[str, float]) -> str:
    """The recipe with the most weight, and how many others there are."""
    best = max(weights, key=weights.__getitem__)
    return best if len(weights) == 1 else f"{best} ({weights[best]:.0%}) and {len(weights) - 1} more"


def cost_of(parts: list[Part]) -> int:
    """Multiply-adds per spectrum. Parts with the same projection share it."""
    total = sum(projection.cost for projection in {part.projection for part in parts})
    total += sum(part.features.cost for part in parts if not part.linear)
    return total + sum(part.weights.size for part in parts if part.weights.ndim == 2)


def affordable_landmarks(kernel: Part, most_cost: int) -> int:
    """With how many landmarks a kernel model alone would fit the budget."""
    features = kernel.features
    assert isinstance(features, Similarities)
    fixed = features.projection.cost + features.whitening.size
    return (most_cost - fixed) // (features.landmark_cost + len(kernel.bias))
