"""From ridge regressions on class indicators to calibrated class scores.

Regression followed by discriminant analysis of its few outputs is regularised LDA (optimal scoring;
Hastie, Buja and Tibshirani, 1995). Here the spacing and spread of the classes along each discriminant
come from held-out predictions, so that directions which only fit the training data count for nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bandwise.classifiers.auto.parts import Features, Part
from bandwise.classifiers.auto.targets import Targets, log_softmax
from bandwise.classifiers.tuning import balanced_weights
from bandwise.data import Floats

MOST_ROUNDING = 1e-3  # typical error in a class score; it keeps probabilities within 1e-3
MOST_PREDICTION = 2
PENALTY_STEP = 5.0
MOST_STRENGTHENINGS = 3
SPREAD_POOLING = 0.25  # how far the discriminants' variances are drawn towards their mean


@dataclass(frozen=True, eq=False)
class RidgePath:
    """One regression at several penalties, which are the first axis of each array."""

    penalties: Floats
    weights: Callable[[int], Floats]  # (features, classes) at one penalty; most are never needed
    intercepts: Floats  # (penalties, classes)
    explained: Floats  # (penalties, classes, classes): centred indicators × fitted values
    held_out: Floats  # (penalties, classes, validated rows)
    class_shares: Floats


@dataclass(frozen=True, eq=False)
class Trial:
    """A model at its best penalty, with its held-out log probabilities."""

    name: str
    recipe: str
    part: Part
    penalty: float
    held_out: Floats
    loss: float
    rounding: float  # the typical error that float32 leaves in a class score

    @property
    def linear(self) -> bool:
        return self.part.features is self.part.features.projection

    @property
    def savable(self) -> bool:
        """A weak penalty gives large weights, and then float32 rounding shows in the saved model."""
        return self.rounding <= MOST_ROUNDING


def best_trial(name: str, recipe: str, features: Features, path: RidgePath, targets: Targets) -> Trial:
    # A faulty scan is predicted far outside 0 to 1, and would set the scale for all the others.
    shares = path.class_shares[:, None]
    excess = np.maximum(np.abs(path.held_out - shares).max(axis=1, keepdims=True) / MOST_PREDICTION, 1)
    path = replace(path, held_out=shares + (path.held_out - shares) / excess)
    mixing, offsets = _discriminants(path, targets)
    scores = mixing @ path.held_out + offsets[:, :, None]
    sharpness = targets.sharpness(scores)[:, None, None]
    held_out = log_softmax((scores * sharpness).astype(np.float32))
    losses = targets.loss(held_out)
    mixing *= sharpness
    trials = []  # best first, until one can be saved
    for place in np.argsort(losses, kind="stable").tolist():
        weights = path.weights(place) @ mixing[place].T
        weights -= weights.mean(axis=1, keepdims=True)
        bias = mixing[place] @ path.intercepts[place] + offsets[place] * sharpness[place, 0]
        part, penalty = Part(features, weights, bias - bias.mean()), float(path.penalties[place])
        rounding = float(features.rounding(weights).max())
        trials.append(
            Trial(name, recipe, part, penalty, held_out[place].copy(), float(losses[place]), rounding)
        )
        if trials[-1].savable:
            break
    return min(trials, key=lambda trial: trial.rounding)


def first_savable(fit: Callable[[float], Trial], penalty: float) -> Trial:
    """`fit(penalty)`, with a stronger penalty if the saved model needs one."""
    for step in range(MOST_STRENGTHENINGS + 1):
        if (trial := fit(penalty * PENALTY_STEP**step)).savable:
            break
    return trial


def _discriminants(path: RidgePath, targets: Targets) -> tuple[Floats, Floats]:
    """For each penalty, the matrix and offsets that take predicted indicators to log likelihoods."""
    root = np.sqrt(path.class_shares)
    # The constant direction tells no classes apart: push it to the front and drop it.
    between = path.explained / np.outer(root, root)
    between -= (1 + np.trace(between, axis1=1, axis2=2))[:, None, None] * np.outer(root, root)
    codes = np.linalg.eigh(between)[1][:, :, 1:].mT / root  # (penalties, directions, classes)
    found, true = codes @ path.held_out, codes[:, :, targets.labels]
    weights = balanced_weights(targets.labels)
    slope = np.maximum((found * true) @ weights / (true**2 @ weights), 0)[:, :, None]
    variance = ((found - slope * true) ** 2 @ weights)[:, :, None] + 1e-9
    variance = variance ** (1 - SPREAD_POOLING) * variance.mean(axis=1, keepdims=True) ** SPREAD_POOLING
    centres = slope * codes
    return (centres / variance).mT @ codes, -0.5 * (centres**2 / variance).sum(axis=1)
