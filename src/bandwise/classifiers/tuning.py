"""Choosing among settings by held-out scores, and turning scores into probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bandwise.data import Candidate, Floats, Indices

FOLDS = 5
LEAST_SHARPNESS = 0.01  # for scores of unit spread: useless scores keep their order
NEWTON_STEPS = 30
MOST_RANGE = 3  # of one spectrum's scores, in upper quartiles of all spectra's


def balanced_weights(y: Indices) -> Floats:
    """Weights that sum to 1, with the same share for every class that is present."""
    weights = 1 / np.bincount(y)[y]
    return weights / weights.sum()


def balanced_rows(y: Indices, most: int, seed: int | None) -> Indices:
    """About `most` random rows, in order. Large classes are thinned first, and none is lost."""
    if len(y) <= most:
        return np.arange(len(y))
    counts = np.bincount(y)
    order = np.random.default_rng(seed).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    rank = np.arange(len(y)) - np.repeat(counts.cumsum() - counts, counts)
    per_class = max(2, np.searchsorted(np.bincount(rank).cumsum(), most, side="right"))
    return np.sort(order[rank < per_class])


@dataclass(frozen=True)
class Trial:
    """How one setting did on held-out spectra. Its probabilities are softmax(sharpness × scores)."""

    balanced_accuracy: float
    log_loss: float
    sharpness: float

    @property
    def cost(self) -> float:
        """Accuracy is the aim, but moves in steps; the loss tells near ties apart."""
        return 1 - self.balanced_accuracy + 0.5 * self.log_loss


def judge(scores: Floats, y: Indices) -> Trial:
    """Temperature scaling (Guo et al., 2017) of (spectra, classes) scores, by class-balanced log loss.

    One imagined narrow mistake keeps a few well-parted spectra from giving certainty (Platt, 1999).
    """
    weights, rows = balanced_weights(y), np.arange(len(y))
    accuracy = float(weights @ (scores.argmax(axis=1) == y))
    # Classes run along the first axis, which numpy reduces much faster.
    behind = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T, dtype=np.float64)
    # A faulty scan gets huge scores, and if it is misjudged it would flatten everyone's probabilities.
    ranges, quartile = -behind.min(axis=0), 3 * len(y) // 4
    behind /= np.maximum(ranges / (MOST_RANGE * np.partition(ranges, quartile)[quartile] or np.inf), 1)
    spread = -float(behind.mean(axis=0) @ weights) or 1.0
    behind /= spread
    leads = -np.partition(behind, -2, axis=0)[-2]
    narrow_lead = max(np.partition(leads, len(y) // 10)[len(y) // 10], 0.01)
    truth = float(weights @ behind[y, rows])
    wanted = truth - narrow_lead / (len(y) + 2)
    sharpness = LEAST_SHARPNESS
    for _ in range(NEWTON_STEPS):
        odds = np.exp(sharpness * behind)
        total = odds.sum(axis=0)
        odds *= behind
        mean = odds.sum(axis=0) / total
        curvature = weights @ ((odds * behind).sum(axis=0) / total - mean**2)
        step = (wanted - weights @ mean) / max(curvature, 1e-300)
        better = min(max(sharpness + step, sharpness / 2, LEAST_SHARPNESS), 4 * sharpness + 2)
        if abs(better - sharpness) < 0.01 * sharpness:
            break
        sharpness = better
    loss = float(weights @ np.log(total)) - sharpness * truth
    return Trial(accuracy, loss, float(sharpness / spread))


def best_of(trials: Mapping[str, Trial]) -> tuple[int, list[Candidate]]:
    """The place of the best trial (the first of equals), and all of them as the report lists them."""
    best = int(np.argmin([trial.cost for trial in trials.values()]))
    return best, [
        Candidate(name, trial.balanced_accuracy, float(place == best))
        for place, (name, trial) in enumerate(trials.items())
    ]
