"""The scale on which a graph's outputs can be corrected and averaged, for each kind of output."""

from typing import ClassVar, Protocol

import numpy as np
from scipy.special import softmax

from bandwise.data import Array, Floats
from bandwise.runtime.graph import Graph, Tensor

LEAST_PROBABILITY = 1e-4  # differences between smaller ones change no verdict
LEAST_BRIER = 0.02  # a few samples cannot show that less is better


class Link(Protocol):
    """As in generalised linear models. Outputs and scores are (n, names); an unknown answer is NaN."""

    is_identity: ClassVar[bool]
    curvature: ClassVar[float]  # the most that the outputs change with the scores

    def scores(self, outputs: Floats) -> Floats: ...

    def outputs(self, scores: Floats) -> Floats: ...

    def scores_in_graph(self, graph: Graph, outputs: Tensor) -> Tensor: ...

    def outputs_in_graph(self, graph: Graph, scores: Tensor) -> Tensor: ...

    def answers(self, outputs: Floats) -> Array:
        """As the values of a `Target`."""

    def loss(self, outputs: Floats, reference: Floats, is_answer: bool) -> float:
        """A mean squared error against known answers, or against another model's outputs."""

    def figures(self, outputs: Floats, reference: Floats, names: list[str]) -> dict[str, float]:
        """The same for people, by title."""


class Identity:
    is_identity: ClassVar[bool] = True
    curvature: ClassVar[float] = 1.0

    def scores(self, outputs: Floats) -> Floats:
        return outputs.astype(np.float64)

    def outputs(self, scores: Floats) -> Floats:
        return scores

    def scores_in_graph(self, graph: Graph, outputs: Tensor) -> Tensor:
        return outputs

    def outputs_in_graph(self, graph: Graph, scores: Tensor) -> Tensor:
        return scores

    def answers(self, outputs: Floats) -> Array:
        return outputs

    def loss(self, outputs: Floats, reference: Floats, is_answer: bool) -> float:
        """The geometric mean over the quantities, in which their units have no say."""
        squares = (
            np.ma.masked_where(np.isnan(reference), (outputs - reference) ** 2).mean(axis=0).compressed()
        )
        return float(np.exp(np.log(squares + 1e-30).mean())) if len(squares) else 1.0

    def figures(self, outputs: Floats, reference: Floats, names: list[str]) -> dict[str, float]:
        return {
            f"RMSE of {name}": self.loss(outputs[:, [column]], reference[:, [column]], True) ** 0.5
            for column, name in enumerate(names)
            if np.isfinite(reference[:, column]).any()
        }


class Logit:
    is_identity: ClassVar[bool] = False
    curvature: ClassVar[float] = 0.5  # Böhning's bound

    def scores(self, outputs: Floats) -> Floats:
        logarithms = np.log(outputs.astype(np.float64) + LEAST_PROBABILITY)
        return logarithms - logarithms.mean(axis=1, keepdims=True)

    def outputs(self, scores: Floats) -> Floats:
        return softmax(scores, axis=1)

    def scores_in_graph(self, graph: Graph, outputs: Tensor) -> Tensor:
        logarithms = graph.op("Log", graph.op("Add", outputs, LEAST_PROBABILITY))
        return graph.op("Sub", logarithms, graph.op("ReduceMean", logarithms, [-1]))

    def outputs_in_graph(self, graph: Graph, scores: Tensor) -> Tensor:
        return graph.softmax(scores)

    def answers(self, outputs: Floats) -> Array:
        return outputs.argmax(axis=1)

    def loss(self, outputs: Floats, reference: Floats, is_answer: bool) -> float:
        known = np.isfinite(reference).all(axis=1)
        if not known.any():
            return 1.0
        if is_answer:
            return float(np.sum((outputs - reference)[known] ** 2) / known.sum()) + LEAST_BRIER
        return float(np.mean((self.scores(outputs) - self.scores(reference)) ** 2)) + 1e-30

    def figures(self, outputs: Floats, reference: Floats, names: list[str]) -> dict[str, float]:
        known = np.isfinite(reference).all(axis=1)
        outputs, reference = outputs[known], reference[known]
        return {
            "same class": float(np.mean(outputs.argmax(axis=1) == reference.argmax(axis=1))),
            "gap in probability": float(np.abs(outputs - reference).sum(axis=1).mean() / 2),
        }


# By the name of the graph's output.
LINKS: dict[str, Link] = {"values": Identity(), "probabilities": Logit()}
