"""Choosing among settings by held-out scores, and turning scores into probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bandwise.data import Candidate, Floats, Indices

FOLDS = 5
MOST_SOFTENING = 250  # of the first guess at a temperature, so that useless scores keep their order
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


def fit_temperatures(scores: Floats, wanted: Floats, weights: Floats, guess: Floats, steps: int) -> Floats:
    """Temperature scaling (Guo et al., 2017) of a (tables, classes, rows) stack, by Newton's method.

    Each row's best score must be 0. The log loss is least where the expected score under
    softmax(scores / temperature), averaged over rows by `weights`, equals `wanted`: that of the truth.
    """
    factor = 1 / guess
    for _ in range(steps):
        odds = np.exp(np.maximum(scores * factor.astype(scores.dtype)[:, None, None], -60))
        total = odds.sum(axis=1)
        odds *= scores
        mean = odds.sum(axis=1) / total
        variance = ((odds * scores).sum(axis=1) / total - mean * mean) @ weights
        step = (wanted - mean @ weights) / np.maximum(variance, 1e-30)
        least = np.maximum(factor / 3, 1 / (MOST_SOFTENING * guess))
        previous, factor = factor, np.clip(factor + step, least, factor * 3)
        if (np.abs(factor - previous) < 0.01 * previous).all():
            break
    return 1 / factor


@dataclass(frozen=True)
class HeldOutScore:
    """How one setting did on held-out spectra. Its probabilities are softmax(scores / temperature)."""

    balanced_accuracy: float
    log_loss: float
    temperature: float

    @property
    def cost(self) -> float:
        """Accuracy is the aim, but moves in steps; the loss tells near ties apart."""
        return 1 - self.balanced_accuracy + 0.5 * self.log_loss


def judge(scores: Floats, y: Indices) -> HeldOutScore:
    """Class-balanced measures of (spectra, classes) scores, at their best temperature.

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
    [temperature] = fit_temperatures(behind[None], np.array([wanted]), weights, np.array([0.4]), steps=30)
    loss = weights @ np.log(np.exp(behind / temperature).sum(axis=0)) - truth / temperature
    return HeldOutScore(accuracy, float(loss), float(temperature * spread))


def best_of(trials: Mapping[str, HeldOutScore]) -> tuple[int, list[Candidate]]:
    """The place of the best trial (the first of equals), and all of them as the report lists them."""
    best = int(np.argmin([trial.cost for trial in trials.values()]))
    return best, [
        Candidate(name, trial.balanced_accuracy, float(place == best))
        for place, (name, trial) in enumerate(trials.items())
    ]
