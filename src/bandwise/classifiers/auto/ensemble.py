"""Weighing the trials, trimming them to a few parts, and mixing the parts' probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from bandwise.classifiers.auto.discriminant import Trial
from bandwise.classifiers.auto.parts import Part, fold_linear
from bandwise.classifiers.auto.targets import Targets, log_softmax
from bandwise.data import Floats
from bandwise.runtime.graph import Graph, Tensor

LEAST_PROBABILITY = 1e-9
LEAST_SHARE = 0.01  # a kernel with less is not worth its time at prediction
LOSS_FLOOR = 0.01  # smaller losses are all as good as none
OFFSET_STEPS = 20


def shares_by_loss(trials: list[Trial], targets: Targets) -> Floats:
    """Weights that fall as a power of the loss: steeply on much data, gently where the ranking is noise."""
    power = np.clip(0.35 * np.sqrt(targets.samples), 2, 7)
    return softmax(-power * np.log(np.array([trial.loss for trial in trials]) + LOSS_FLOOR))


def keep_best(shares: Floats, among: Floats, most: int) -> Floats:
    """Hand the weight of all trials `among` to the best few of them."""
    ranked = np.flatnonzero(among)[np.argsort(-shares[among > 0], kind="stable")]
    kept = shares.copy()
    kept[ranked[most:]] = 0
    if kept[ranked].sum() > 0:
        kept[ranked] *= shares[ranked].sum() / kept[ranked].sum()
    kept[ranked[kept[ranked] < min(LEAST_SHARE, kept.max())]] = 0
    return kept / kept.sum()


@dataclass(frozen=True, eq=False)
class Member:
    """One kernel trial, or all linear trials on one base as a single matrix."""

    part: Part
    trials: list[int]
    share: float
    held_out: Floats


def members_of(trials: list[Trial], shares: Floats) -> list[Member]:
    """The weighted trials as members, heaviest first."""
    alike: dict[object, list[int]] = {}
    for index in np.flatnonzero(shares).tolist():
        trial = trials[index]
        alike.setdefault(trial.part.features.projection.base if trial.linear else index, []).append(index)
    members = []
    for indices in alike.values():
        within = shares[indices] / shares[indices].sum()
        parts = [trials[index].part for index in indices]
        part = fold_linear(parts, within) if trials[indices[0]].linear else parts[0]
        held_out = log_softmax(np.tensordot(within, [trials[index].held_out for index in indices], 1))
        members.append(Member(part, indices, float(shares[indices].sum()), held_out))
    return sorted(members, key=lambda member: -member.share)


def cost_of(members: list[Member]) -> int:
    """Multiply-adds per spectrum. Kernels on one view share its components."""
    projections = {member.part.features.projection for member in members}
    return sum(projection.own_cost for projection in projections) + sum(
        member.part.cost for member in members
    )


def affordable(members: list[Member], most_cost: int) -> list[Member]:
    """The heaviest members that fit the budget, or the cheapest one if none does."""
    kept: list[Member] = []
    for member in members:
        if cost_of([*kept, member]) <= most_cost:
            kept.append(member)
    return kept or [min(members, key=lambda member: cost_of([member]))]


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
        shares = np.array([member.share for member in members])
        shares /= shares.sum()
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
