"""The calibrated mean of the members' probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from bandwise.classifiers.auto.members import Member, shares_of
from bandwise.classifiers.auto.parts import Part
from bandwise.classifiers.auto.targets import Targets, log_softmax
from bandwise.data import Floats
from bandwise.runtime.graph import Graph, Tensor

LEAST_PROBABILITY = 1e-9
OFFSET_STEPS = 20


@dataclass(frozen=True, eq=False)
class Mixture:
    """softmax(sharpness × log(mean of the parts' probabilities) + offsets)."""

    parts: list[Part]
    shares: Floats
    sharpness: float
    offsets: Floats

    @classmethod
    def calibrated(cls, members: list[Member], targets: Targets) -> tuple[Self, Floats]:
        """The mixture and its held-out log probabilities."""
        shares = shares_of(members)
        scores = _mixed([member.held_out.T for member in members], shares).T
        sharpness = float(targets.sharpness(scores[None])[0])
        offsets = _class_offsets(sharpness * scores, targets)
        mixture = cls([member.part for member in members], shares, sharpness, offsets)
        return mixture, log_softmax(sharpness * scores + offsets[:, None])

    def __call__(self, X: Floats) -> Floats:
        scores = _mixed([part(X) for part in self.parts], self.shares)
        return softmax(self.sharpness * scores + self.offsets, axis=1)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        scores = [part.add_to_graph(graph, x) for part in self.parts]
        if len(scores) > 1:
            weighted = [
                graph.op("Mul", graph.op("Softmax", own, axis=-1), share)
                for own, share in zip(scores, self.shares, strict=True)
            ]
            scores = [graph.op("Log", graph.op("Sum", *weighted, LEAST_PROBABILITY))]
        sharpness = np.full(len(self.offsets), self.sharpness)
        return graph.softmax(graph.affine(scores[0], sharpness, offset=self.offsets))


def _mixed(scores: list[Floats], shares: Floats) -> Floats:
    """Class scores, (rows, classes), for the weighted mean of probabilities. One part keeps its own."""
    if len(scores) == 1:
        return scores[0]
    return np.log(np.tensordot(shares, softmax(scores, axis=2), 1) + LEAST_PROBABILITY)


def _class_offsets(scores: Floats, targets: Targets) -> Floats:
    """What to add to each class's score so that none is favoured, under a standard normal prior."""
    offsets, weights = np.zeros(len(scores)), targets.row_weights * targets.samples
    for _ in range(OFFSET_STEPS):
        probabilities = np.exp(log_softmax(scores + offsets[:, None]))
        slope = (probabilities - targets.indicators) @ weights + offsets
        curvature = (probabilities * (1 - probabilities)) @ weights + 1
        offsets -= np.clip(0.5 * slope / curvature, -0.5, 0.5)
    return offsets
