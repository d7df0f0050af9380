"""From trials to a few weighted members that fit the budget."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from bandwise.classifiers.auto.discriminant import Trial
from bandwise.classifiers.auto.parts import Part, fold_linear
from bandwise.classifiers.auto.targets import Targets, log_softmax
from bandwise.data import Floats

LOSS_FLOOR = 0.01  # smaller losses are all as good as none
PRIOR_SAMPLES = 200  # how many samples the shares by loss count as, when stacking revises them
STACKING_STEPS = 40
LEAST_SHARE = 0.01  # a member with less is not worth its time at prediction
NEGLIGIBLE_LOSS = 0.002


@dataclass(frozen=True, eq=False)
class Member:
    """One kernel trial, or all linear trials on one base as a single matrix."""

    part: Part
    trials: dict[Trial, float]  # with their shares of this member
    held_out: Floats
    share: float


def members_of(trials: list[Trial], targets: Targets, most_kernels: int) -> list[Member]:
    """Shares fall as a power of the loss: steeply on much data, gently where the ranking is noise."""
    ranked = sorted(trials, key=lambda trial: trial.loss)
    power = np.clip(0.35 * np.sqrt(targets.samples), 2, 12)
    shares = dict(
        zip(ranked, softmax([-power * np.log(one.loss + LOSS_FLOOR) for one in ranked]), strict=True)
    )
    members = []
    for base in dict.fromkeys(trial.part.features.projection.base for trial in ranked if trial.linear):
        own = [trial for trial in ranked if trial.linear and trial.part.features.projection.base is base]
        weights = np.array([shares[trial] for trial in own])
        within = weights / weights.sum()
        held_out = log_softmax(np.tensordot(within, [trial.held_out for trial in own], 1))
        part = fold_linear([trial.part for trial in own], within)
        members.append(Member(part, dict(zip(own, within.tolist(), strict=True)), held_out, weights.sum()))
    kernels = [trial for trial in ranked if not trial.linear]
    if kept := kernels[:most_kernels]:
        # The kernels that stay speak for those that go.
        boost = sum(shares[trial] for trial in kernels) / sum(shares[trial] for trial in kept)
        members += [Member(trial.part, {trial: 1.0}, trial.held_out, boost * shares[trial]) for trial in kept]
    return sorted(members, key=lambda member: -member.share)


def stacked(members: list[Member], targets: Targets) -> list[Member]:
    """Move the shares towards the best mixture as far as the samples justify (EM with a Dirichlet prior)."""
    likelihoods = np.exp(-targets.row_losses(np.array([member.held_out for member in members])))
    shares = prior = _shares(members)
    for _ in range(STACKING_STEPS):
        explained = shares * (likelihoods @ (targets.row_weights / (shares @ likelihoods)))
        shares = (targets.samples * explained + PRIOR_SAMPLES * prior) / (targets.samples + PRIOR_SAMPLES)
    kept = np.flatnonzero(shares >= min(LEAST_SHARE, shares.max()))
    return [replace(members[index], share=shares[index] / shares[kept].sum()) for index in kept]


def without_idle_kernels(members: list[Member], targets: Targets) -> list[Member]:
    """Drop kernels, lightest first, while the loss hardly rises. Only many rows can show that."""

    def loss(some: list[Member]) -> float:
        likelihoods = np.exp(-targets.row_losses(np.array([member.held_out for member in some])))
        return float(-np.log(_shares(some) @ likelihoods) @ targets.row_weights)

    allowed = loss(members) + NEGLIGIBLE_LOSS
    for member in sorted(members, key=lambda member: member.share):
        rest = [other for other in members if other is not member]
        if rest and not next(iter(member.trials)).linear and loss(rest) <= allowed:
            members = rest
    return members


def cost_of(parts: list[Part]) -> int:
    """Multiply-adds per spectrum. Kernels on one view share its components."""
    projections = {part.features.projection for part in parts}
    return sum(projection.own_cost for projection in projections) + sum(part.cost for part in parts)


def affordable(members: list[Member], most_cost: int) -> list[Member]:
    """The first members that fit the budget, or the cheapest one if none does."""
    kept: list[Member] = []
    for member in members:
        if cost_of([one.part for one in (*kept, member)]) <= most_cost:
            kept.append(member)
    return kept or [min(members, key=lambda member: cost_of([member.part]))]


def _shares(members: list[Member]) -> Floats:
    shares = np.array([member.share for member in members])
    return shares / shares.sum()
