"""From ridge regressions on class indicators to calibrated class scores, and how those are judged.

Regression followed by discriminant analysis of its few outputs is regularised LDA (optimal scoring;
Hastie, Buja and Tibshirani, 1995). Here the spacing and spread of the classes along each discriminant
come from held-out predictions, so that directions which only fit the training data count for nothing.
Scores are laid out as (..., classes, rows).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bandwise.classifiers.components import class_means
from bandwise.classifiers.tuning import balanced_weights, fit_temperatures
from bandwise.data import Array, Floats, Indices
from bandwise.ridge.parts import Features, Part
from bandwise.ridge.paths import RidgePath

MOST_ROW_LOSS = 7.0  # so that one mislabelled spectrum cannot decide between models
NEWTON_STEPS = 5
MOST_ROUNDING = 1e-3  # typical error in a class score; it keeps probabilities within 1e-3
MOST_PREDICTION = 2
PENALTY_STEP = 5.0
MOST_STRENGTHENINGS = 3
SPREAD_POOLING = 0.25  # how far the discriminants' variances are drawn towards their mean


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
class Truth:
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

    def temperatures(self, scores: Floats) -> Floats:
        """For each of a stack of score tables, the temperature that makes its softmax calibrated."""
        scores = (scores - scores.max(axis=1, keepdims=True)).astype(np.float32)
        wanted = (scores * self.smoothed).sum(axis=1) @ self.row_weights
        margin = -scores.mean(axis=1) @ self.row_weights
        return fit_temperatures(scores, wanted, self.row_weights, np.maximum(margin / 5, 1), NEWTON_STEPS)


@dataclass(frozen=True, eq=False)
class Scoring:
    """From predicted indicators to class scores."""

    mixing: Floats
    offsets: Floats

    def part(self, features: Features, weights: Floats, intercepts: Floats) -> Part:
        """The regression with these weights, and then the scoring. What all classes share would cost precision."""
        weights, bias = weights @ self.mixing.T, self.mixing @ intercepts + self.offsets
        return Part(features, weights - weights.mean(axis=1, keepdims=True), bias - bias.mean())


@dataclass(frozen=True, eq=False)
class RidgeModel:
    """A model at its best penalty, with its held-out log probabilities."""

    name: str
    recipe: str
    part: Part
    penalty: float
    scoring: Scoring
    held_out: Floats
    loss: float
    rounding: float  # the typical error that float32 leaves in a class score

    @property
    def savable(self) -> bool:
        """A weak penalty gives large weights, and then float32 rounding shows in the saved model."""
        return self.rounding <= MOST_ROUNDING


def best_model(name: str, recipe: str, features: Features, path: RidgePath, truth: Truth) -> RidgeModel:
    # A faulty scan is predicted far outside 0 to 1, and would set the scale for all the others.
    shares = path.means[:, None]
    excess = np.maximum(np.abs(path.held_out - shares).max(axis=1, keepdims=True) / MOST_PREDICTION, 1)
    path = replace(path, held_out=shares + (path.held_out - shares) / excess)
    mixing, offsets = _discriminants(path, truth)
    scores = mixing @ path.held_out + offsets[:, :, None]
    temperatures = truth.temperatures(scores)[:, None, None]
    held_out = log_softmax((scores / temperatures).astype(np.float32))
    losses = truth.loss(held_out)
    models = []  # best first, until one can be saved
    for place in np.argsort(losses, kind="stable").tolist():
        scoring = Scoring(mixing[place] / temperatures[place], offsets[place] / temperatures[place, 0])
        part = scoring.part(features, path.weights(place), path.intercepts[place])
        penalty, rounding = float(path.penalties[place]), float(features.rounding(part.weights).max())
        models.append(
            RidgeModel(name, recipe, part, penalty, scoring, held_out[place].copy(), losses[place], rounding)
        )
        if models[-1].savable:
            break
    return min(models, key=lambda model: model.rounding)


def first_savable(fit: Callable[[float], RidgeModel], penalty: float) -> RidgeModel:
    """`fit(penalty)`, with a stronger penalty if the saved model needs one."""
    for step in range(MOST_STRENGTHENINGS + 1):
        if (model := fit(penalty * PENALTY_STEP**step)).savable:
            break
    return model


def _discriminants(path: RidgePath, truth: Truth) -> tuple[Floats, Floats]:
    """For each penalty, the matrix and offsets that take predicted indicators to log likelihoods."""
    root = np.sqrt(path.means)
    # The constant direction tells no classes apart: push it to the front and drop it.
    between = path.explained / np.outer(root, root)
    between -= (1 + np.trace(between, axis1=1, axis2=2))[:, None, None] * np.outer(root, root)
    codes = np.linalg.eigh(between)[1][:, :, 1:].mT / root  # (penalties, directions, classes)
    found, true = codes @ path.held_out, codes[:, :, truth.labels]
    weights = balanced_weights(truth.labels)
    slope = np.maximum((found * true) @ weights / (true**2 @ weights), 0)[:, :, None]
    variance = ((found - slope * true) ** 2 @ weights)[:, :, None] + 1e-9
    variance = variance ** (1 - SPREAD_POOLING) * variance.mean(axis=1, keepdims=True) ** SPREAD_POOLING
    centres = slope * codes
    return (centres / variance).mT @ codes, -0.5 * (centres**2 / variance).sum(axis=1)
