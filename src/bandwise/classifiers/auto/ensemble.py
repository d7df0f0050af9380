"""From ridge models to an ensemble: weigh them, prune the near copies, calibrate, and try rivals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from bandwise.classifiers.auto.scoring import (
    RidgeModel,
    Truth,
    log_softmax,
    units_of,
)
from bandwise.data import Candidate, Floats, Indices, progress
from bandwise.ridge.parts import Part, cost_of, fold_linear, nearest_mixture, shares_by_loss
from bandwise.runtime.graph import Graph, Tensor
from bandwise.validation.fitting import fit_grouped
from bandwise.validation.splits import grouped_folds

LOSS_FLOOR = 0.01  # smaller losses are all as good as none
PRIOR_SAMPLES = 200  # how many samples the shares by loss count as, when stacking revises them
STACKING_STEPS = 40
MOST_KERNELS = 12  # the many poor ones behind them would blur the ensemble
LEAST_SHARE = 0.003  # a member with less is too poor to stand in for others
PROBABILITY_FLOOR = 0.02  # differences between smaller probabilities count for little
CLOSE_ENOUGH = 0.04  # squared distance from the whole ensemble, as a share of a single member's
LEAST_PROGRESS = 0.03  # of the distance, which a further member must remove
RIDGE = 1e-3  # for members that are exact copies
NEGLIGIBLE_LOSS = 0.002
LEAST_PROBABILITY = 1e-9
OFFSET_STEPS = 20
FOLDS = 4
SHARES = np.array([0.15, 0.3, 0.5, 0.7, 0.9])[:, None, None]  # that a rival may take
LEAST_GAIN = 1.0  # standard errors, over groups, by which the loss must fall


@dataclass(frozen=True, eq=False)
class Member:
    """One kernel model, or all linear models on one base as a single matrix."""

    part: Part
    models: dict[RidgeModel, float]  # with their shares of this member
    held_out: Floats
    share: float


def members_of(models: list[RidgeModel], truth: Truth) -> list[Member]:
    ranked = sorted(models, key=lambda model: model.loss)
    losses = np.array([model.loss for model in ranked])
    shares = dict(zip(ranked, shares_by_loss(losses + LOSS_FLOOR, truth.samples), strict=True))
    members = []
    for base in dict.fromkeys(model.part.projection.base for model in ranked if model.part.linear):
        own = [model for model in ranked if model.part.linear and model.part.projection.base is base]
        weights = np.array([shares[model] for model in own])
        within = weights / weights.sum()
        held_out = log_softmax(np.tensordot(within, [model.held_out for model in own], 1))
        part = fold_linear([model.part for model in own], within)
        members.append(Member(part, dict(zip(own, within.tolist(), strict=True)), held_out, weights.sum()))
    kernels = [model for model in ranked if not model.part.linear]
    if kept := kernels[:MOST_KERNELS]:
        # The kernels that stay speak for those that go.
        boost = sum(shares[model] for model in kernels) / sum(shares[model] for model in kept)
        members += [Member(model.part, {model: 1.0}, model.held_out, boost * shares[model]) for model in kept]
    return sorted(members, key=lambda member: -member.share)


def stacked(members: list[Member], truth: Truth) -> list[Member]:
    """Move the shares towards the best mixture as far as the samples justify (EM with a Dirichlet prior)."""
    likelihoods = _likelihoods(members, truth)
    shares = prior = shares_of(members)
    for _ in range(STACKING_STEPS):
        explained = shares * (likelihoods @ (truth.row_weights / (shares @ likelihoods)))
        shares = (truth.samples * explained + PRIOR_SAMPLES * prior) / (truth.samples + PRIOR_SAMPLES)
    return [replace(member, share=share) for member, share in zip(members, shares.tolist(), strict=True)]


def row_losses(members: list[Member], truth: Truth) -> Floats:
    """The held-out loss of the members' mixture on each row."""
    return -np.log(shares_of(members) @ _likelihoods(members, truth))


def shares_of(members: list[Member]) -> Floats:
    shares = np.array([member.share for member in members])
    return shares / shares.sum()


def _likelihoods(members: list[Member], truth: Truth) -> Floats:
    return np.exp(-truth.row_losses(np.array([member.held_out for member in members])))


def affordable(members: list[Member], most_cost: int) -> list[Member]:
    """The first members that fit the budget, or the cheapest one if none does."""
    kept: list[Member] = []
    for member in members:
        if cost_of([one.part for one in (*kept, member)]) <= most_cost:
            kept.append(member)
    return kept or [min(members, key=lambda member: cost_of([member.part]))]


def representatives(members: list[Member], truth: Truth, most_kernels: int) -> list[Member]:
    """A few members, with new shares, whose mixture repeats the held-out probabilities of them all.

    The best members are often near copies, so these serve better. They are added one at a time, and
    all shares are fitted again after each. No label is used, so the choice cannot overfit them.
    """
    shares = shares_of(members)
    products = _products_of_departures(members, shares, truth)
    waiting = np.flatnonzero(shares >= min(LEAST_SHARE, shares.max())).tolist()
    kept: list[int] = []
    distance, new_shares = np.inf, shares[:0]
    while waiting and distance > CLOSE_ENOUGH:
        mixtures = {
            index: nearest_mixture(products[np.ix_([*kept, index], [*kept, index])]) for index in waiting
        }
        best = min(mixtures, key=lambda index: mixtures[index][0])
        if mixtures[best][0] > (1 - LEAST_PROGRESS) * distance:
            break
        distance, new_shares = mixtures[best]
        kept.append(best)
        room = sum(not members[index].part.linear for index in kept) < most_kernels
        waiting = [index for index in waiting if index != best and (room or members[index].part.linear)]
    chosen = [replace(members[at], share=share) for at, share in zip(kept, new_shares, strict=True) if share]
    return sorted(chosen, key=lambda member: -member.share)


def _products_of_departures(members: list[Member], shares: Floats, truth: Truth) -> Floats:
    """G, for which s @ G @ s is the chi-squared distance of the mixture with shares s from the whole."""
    probabilities = np.exp([member.held_out for member in members], dtype=np.float64)
    whole = np.tensordot(shares, probabilities, 1)
    departures = (probabilities - whole) * np.sqrt(truth.row_weights / (whole + PROBABILITY_FLOOR))
    flat = departures.reshape(len(members), -1)
    products = flat @ flat.T
    return products / (np.diag(products) @ shares + 1e-12) + RIDGE * np.eye(len(members))


def without_idle_kernels(members: list[Member], truth: Truth) -> list[Member]:
    """Drop kernels, lightest first, while the loss hardly rises. Only many rows can show that."""
    allowed = row_losses(members, truth) @ truth.row_weights + NEGLIGIBLE_LOSS
    for member in sorted(members, key=lambda member: member.share):
        rest = [other for other in members if other is not member]
        if rest and not member.part.linear and row_losses(rest, truth) @ truth.row_weights <= allowed:
            members = rest
    return members


@dataclass(frozen=True, eq=False)
class Mixture:
    """softmax(log(mean of the parts' probabilities) / temperature + offsets)."""

    parts: list[Part]
    shares: Floats
    temperature: float
    offsets: Floats

    @classmethod
    def calibrated(cls, members: list[Member], truth: Truth) -> tuple[Self, Floats]:
        """The mixture and its held-out log probabilities."""
        shares = shares_of(members)
        scores = _mixed([member.held_out.T for member in members], shares).T
        temperature = float(truth.temperatures(scores[None])[0])
        offsets = _class_offsets(scores / temperature, truth)
        mixture = cls([member.part for member in members], shares, temperature, offsets)
        return mixture, log_softmax(scores / temperature + offsets[:, None])

    def __call__(self, X: Floats) -> Floats:
        scores = _mixed([part(X) for part in self.parts], self.shares)
        return softmax(scores / self.temperature + self.offsets, axis=1)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        scores = [part.add_to_graph(graph, x) for part in self.parts]
        if len(scores) > 1:
            weighted = [
                graph.op("Mul", graph.op("Softmax", own, axis=-1), share)
                for own, share in zip(scores, self.shares, strict=True)
            ]
            scores = [graph.op("Log", graph.op("Sum", *weighted, LEAST_PROBABILITY))]
        scales = np.full(len(self.offsets), 1 / self.temperature)
        return graph.softmax(graph.affine(scores[0], scales, offset=self.offsets))


def _mixed(scores: list[Floats], shares: Floats) -> Floats:
    """Class scores, (rows, classes), for the weighted mean of probabilities. One part keeps its own."""
    if len(scores) == 1:
        return scores[0]
    return np.log(np.tensordot(shares, softmax(scores, axis=2), 1) + LEAST_PROBABILITY)


def _class_offsets(scores: Floats, truth: Truth) -> Floats:
    """What to add to each class's score so that none is favoured, under a standard normal prior."""
    offsets, weights = np.zeros(len(scores)), truth.row_weights * truth.samples
    for _ in range(OFFSET_STEPS):
        probabilities = np.exp(log_softmax(scores + offsets[:, None]))
        slope = (probabilities - truth.indicators) @ weights + offsets
        curvature = (probabilities * (1 - probabilities)) @ weights + 1
        offsets -= np.clip(0.5 * slope / curvature, -0.5, 0.5)
    return offsets


@dataclass(frozen=True, eq=False)
class Rival:
    """A fitted estimator that takes `share` of the probabilities from all that came before it."""

    estimator: Any
    temperature: float
    share: float

    def blend(self, X: Floats, before: Floats) -> Floats:
        own = np.exp(log_softmax(_scores(self.estimator, X) / self.temperature)).T
        return (1 - self.share) * before + self.share * own

    def add_to_graph(self, graph: Graph, x: Tensor, before: Tensor) -> Tensor:
        for _, step in getattr(self.estimator, "steps", [("", self.estimator)]):
            x = step.add_to_graph(graph, x)
        scores = graph.op("Div", graph.op("Log", graph.op("Add", x, LEAST_PROBABILITY)), self.temperature)
        own = graph.op("Mul", graph.op("Softmax", scores, axis=-1), self.share)
        return graph.op("Add", graph.op("Mul", before, 1 - self.share), own)


def challenge(
    rivals: Sequence[tuple[str, Any]],
    data: tuple[Floats, Indices, Indices],
    rows: Indices,
    truth: Truth,
    held_out: Floats,
    seed: int | None,
) -> tuple[list[Rival], list[Candidate]]:
    """The rivals that earn a place beside an ensemble with these held-out log probabilities of `rows`."""
    X, y, groups = data
    folds = grouped_folds(y, units_of(y, groups), FOLDS, seed)
    joined: list[Rival] = []
    candidates: list[Candidate] = []
    with progress("Trying rival models", len(rivals) * len(folds)) as advance:
        for name, estimator in rivals:
            scores = held_out.copy()
            for train, test in folds:
                fitted = fit_grouped(clone(estimator), X[train], y[train], groups[train])
                if (tested := np.isin(rows, test)).any():
                    scores[:, tested] = _scores(fitted, X[rows[tested]])
                advance()
            temperature = float(truth.temperatures(scores[None])[0])
            own = np.exp(log_softmax(scores / temperature))
            blends = np.log((1 - SHARES) * np.exp(held_out) + SHARES * own + LEAST_PROBABILITY)
            best = int(np.argmin(truth.loss(blends)))
            share = 0.0
            if truth.clearly_better(blends[best], held_out, LEAST_GAIN):
                share, held_out = SHARES[best].item(), blends[best]
                joined.append(Rival(fit_grouped(clone(estimator), X, y, groups), temperature, share))
            candidates = diluted(candidates, share)
            candidates.append(Candidate(name, truth.balanced_accuracy(scores), share))
    return joined, candidates


def diluted(candidates: list[Candidate], share: float) -> list[Candidate]:
    """The same candidates after others have taken `share` of the weight."""
    return [replace(old, weight=old.weight * (1 - share)) for old in candidates]


def _scores(estimator: Any, X: Floats) -> Floats:
    return np.log(estimator.predict_proba(X).T.astype(np.float64) + LEAST_PROBABILITY)
