"""The labels of the rows that are validated, and how scores for those rows are judged.

Scores are laid out as (..., classes, rows), because NumPy sums over a short last axis slowly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bandwise.classifiers.components import class_means
from bandwise.classifiers.tuning import fit_temperatures
from bandwise.data import Array, Floats, Indices

MOST_ROW_LOSS = 7.0  # so that one mislabelled spectrum cannot decide between models
NEWTON_STEPS = 5


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=-2, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-2, keepdims=True))


def lone_classes(labels: Indices, groups: Indices) -> Array:
    """For each class, whether all of it lies in one group, so that it cannot be validated."""
    some_group = np.zeros(labels.max() + 1, groups.dtype)
    some_group[labels] = groups
    return np.bincount(labels, groups != some_group[labels]) == 0


def units_of(labels: Indices, groups: Indices) -> Indices:
    """The groups, but a lone class's rows one by one: leaving it out whole would teach never to name it."""
    return np.where(lone_classes(labels, groups)[labels], groups.max() + 1 + np.arange(len(labels)), groups)


@dataclass(frozen=True, eq=False)
class Targets:
    labels: Indices
    indicators: Floats  # (classes, rows), ones and zeros
    row_weights: Floats  # sum to 1, with the same share for every class that can be validated
    smoothed: Floats  # the indicators, less sure for small classes (Platt, 1999)
    units: Indices  # what is left out together; −1 for the only spectrum of a class, which never is

    @classmethod
    def of(cls, labels: Indices, groups: Indices, classes: int) -> Self:
        indicators = (labels == np.arange(classes)[:, None]).astype(np.float64)
        counted = ~lone_classes(labels, groups)[labels]
        sizes = np.bincount(labels)[labels]
        units = np.where(sizes > 1, units_of(labels, groups), -1)
        if len(np.unique(labels[counted])) < 2:
            counted[:] = True
        weights = counted / sizes
        doubt = 0.5 / (sizes + 2) * classes / (classes - 1)
        smoothed = indicators * (1 - doubt) + doubt / classes
        return cls(labels, indicators, weights / weights.sum(), smoothed, units)

    @cached_property
    def samples(self) -> int:
        """How many independent samples the losses rest on."""
        return len(np.unique(self.units[self.row_weights > 0]))

    def effective_rows(self, points: Floats) -> float:
        """What the rows are worth as independent ones (Kish, 1965): repeated scans little, pixels more."""
        deviations = points - class_means(points, self.labels)[self.labels]
        sums = class_means(deviations, self.units + 1) * np.bincount(self.units + 1)[:, None]
        inflation = (sums**2).sum() / max((deviations**2).sum(), 1e-12)
        return len(points) / max(float(inflation), 1.0)

    def row_losses(self, log_probabilities: Floats) -> Floats:
        return np.minimum(-log_probabilities[..., self.labels, np.arange(len(self.labels))], MOST_ROW_LOSS)

    def loss(self, log_probabilities: Floats) -> Floats:
        """Class-balanced log loss."""
        return self.row_losses(log_probabilities) @ self.row_weights

    def clearly_better(self, new: Floats, old: Floats, errors: float) -> bool:
        """Whether `new` has the lower loss by this many standard errors, counted over groups."""
        gains = self.row_losses(old) - self.row_losses(new)
        gain = gains @ self.row_weights
        by_unit = np.bincount(self.units + 1, (gains - gain) * self.row_weights)
        return bool(gain > errors * np.linalg.norm(by_unit))

    def balanced_accuracy(self, scores: Floats) -> float:
        return min(float((scores.argmax(axis=0) == self.labels) @ self.row_weights), 1.0)

    def sharpness(self, scores: Floats) -> Floats:
        """For each of a stack of score tables, the factor that makes its softmax calibrated."""
        scores = (scores - scores.max(axis=1, keepdims=True)).astype(np.float32)
        wanted = (scores * self.smoothed).sum(axis=1) @ self.row_weights
        margin = -scores.mean(axis=1) @ self.row_weights
        return 1 / fit_temperatures(scores, wanted, self.row_weights, np.maximum(margin / 5, 1), NEWTON_STEPS)
