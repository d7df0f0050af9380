"""Leaving out members that add little, so that the ensemble predicts faster."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from bandwise.classifiers.auto.members import Member, row_losses, shares_of
from bandwise.classifiers.auto.targets import Targets
from bandwise.data import Floats

LEAST_SHARE = 0.003  # a member with less is too poor to stand in for others
PROBABILITY_FLOOR = 0.02  # differences between smaller probabilities count for little
CLOSE_ENOUGH = 0.01  # squared distance from the whole ensemble, as a share of a single member's
LEAST_PROGRESS = 0.03  # of the distance, which a further member must remove
RIDGE = 1e-3  # for members that are exact copies
NEGLIGIBLE_LOSS = 0.002


def representatives(members: list[Member], targets: Targets, most_kernels: int) -> list[Member]:
    """A few members, with new shares, whose mixture repeats the held-out probabilities of them all.

    The best members are often near copies, so these serve better. They are added one at a time, and
    all shares are fitted again after each. No label is used, so the choice cannot overfit them.
    """
    shares = shares_of(members)
    products = _products_of_departures(members, shares, targets)
    waiting = np.flatnonzero(shares >= min(LEAST_SHARE, shares.max())).tolist()
    kept: list[int] = []
    distance, new_shares = np.inf, shares[:0]
    while waiting and distance > CLOSE_ENOUGH:
        mixtures = {index: _nearest_mixture(products, [*kept, index]) for index in waiting}
        best = min(mixtures, key=lambda index: mixtures[index][0])
        if mixtures[best][0] > (1 - LEAST_PROGRESS) * distance:
            break
        distance, new_shares = mixtures[best]
        kept.append(best)
        room = sum(not members[index].linear for index in kept) < most_kernels
        waiting = [index for index in waiting if index != best and (room or members[index].linear)]
    chosen = [
        replace(members[index], share=share)
        for index, share in zip(kept, new_shares.tolist(), strict=True)
        if share
    ]
    return sorted(chosen, key=lambda member: -member.share)


def _products_of_departures(members: list[Member], shares: Floats, targets: Targets) -> Floats:
    """G, for which s @ G @ s is the chi-squared distance of the mixture with shares s from the whole."""
    probabilities = np.exp([member.held_out for member in members], dtype=np.float64)
    whole = np.tensordot(shares, probabilities, 1)
    departures = (probabilities - whole) * np.sqrt(targets.row_weights / (whole + PROBABILITY_FLOOR))
    flat = departures.reshape(len(members), -1)
    products = flat @ flat.T
    return products / (np.diag(products) @ shares + 1e-12) + RIDGE * np.eye(len(members))


def _nearest_mixture(products: Floats, chosen: list[int]) -> tuple[float, Floats]:
    """The least s @ G @ s over shares s of the chosen members, and those shares."""
    own = products[np.ix_(chosen, chosen)]
    lower = np.linalg.cholesky(own)
    shares = nnls(lower.T, np.linalg.solve(lower, np.ones(len(own))))[0]
    shares /= shares.sum()
    return float(shares @ own @ shares), shares


def without_idle_kernels(members: list[Member], targets: Targets) -> list[Member]:
    """Drop kernels, lightest first, while the loss hardly rises. Only many rows can show that."""
    allowed = row_losses(members, targets) @ targets.row_weights + NEGLIGIBLE_LOSS
    for member in sorted(members, key=lambda member: member.share):
        rest = [other for other in members if other is not member]
        if rest and not member.linear and row_losses(rest, targets) @ targets.row_weights <= allowed:
            members = rest
    return members
