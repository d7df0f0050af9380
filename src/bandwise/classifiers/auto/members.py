"""From trials to the weighted members of an ensemble."""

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
MOST_KERNELS = 12  # the many poor ones behind them would blur the ensemble


@dataclass(frozen=True, eq=False)
class Member:
    """One kernel trial, or all linear trials on one base as a single matrix."""

    part: Part
    trials: dict[Trial, float]  # with their shares of this member
    held_out: Floats
    share: float

    @property
    def linear(self) -> bool:
        return next(iter(self.trials)).linear


def members_of(trials: list[Trial], targets: Targets) -> list[Member]:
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
    if kept := kernels[:MOST_KERNELS]:
        # The kernels that stay speak for those that go.
        boost = sum(shares[trial] for trial in kernels) / sum(shares[trial] for trial in kept)
        members += [Member(trial.part, {trial: 1.0}, trial.held_out, boost * shares[trial]) for trial in kept]
    return sorted(members, key=lambda member: -member.share)


def stacked(members: list[Member], targets: Targets) -> list[Member]:
    """Move the shares towards the best mixture as far as the samples justify (EM with a Dirichlet prior)."""
    likelihoods = _likelihoods(members, targets)
    shares = prior = shares_of(members)
    for _ in range(STACKING_STEPS):
        explained = shares * (likelihoods @ (targets.row_weights / (shares @ likelihoods)))
        shares = (targets.samples * explained + PRIOR_SAMPLES * prior) / (targets.samples + PRIOR_SAMPLES)
    return [replace(member, share=share) for member, share in zip(members, shares.tolist(), strict=True)]


def row_losses(members: list[Member], targets: Targets) -> Floats:
    """The held-out loss of the members' mixture on each row."""
    return -np.log(shares_of(members) @ _likelihoods(members, targets))


def shares_of(members: list[Member]) -> Floats:
    shares = np.array([member.share for member in members])
    return shares / shares.sum()


def _likelihoods(members: list[Member], targets: Targets) -> Floats:
    return np.exp(-targets.row_losses(np.array([member.held_out for member in members])))
