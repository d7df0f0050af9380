"""From ridge regressions on class indicators to calibrated class scores.

Regression followed by discriminant analysis of its few outputs is regularised LDA (optimal scoring;
Hastie, Buja and Tibshirani, 1995). Here the spacing and spread of the classes along each discriminant
come from held-out predictions, so that directions which only fit the training data count for nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from bandwise.classifiers.auto.parts import Features, Part
from bandwise.classifiers.auto.targets import Targets, log_softmax
from bandwise.classifiers.tuning import balanced_weights
from bandwise.data import Floats

MOST_ROUNDING = 1e-3  # typical error in a class score; it keeps probabilities within 1e-3
MOST_PREDICTION = 2
SPREAD_POOLING = 0.25  # how far the discriminants' variances are drawn towards their mean


@dataclass(frozen=True, eq=False)
class RidgePath:
    """One regression at several penalties, which are the first axis of each array."""

    penalties: Floats
    weights: Floats  # (penalties, features, classes)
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

    @property
    def linear(self) -> bool:
        return self.part.features is self.part.features.projection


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
    weights = path.weights @ mixing.mT
    weights -= weights.mean(axis=2, keepdims=True)
    # A penalty so weak that float32 rounding would show in the saved model is not on offer.
    rounding = features.rounding(weights).max(axis=1)
    best = int(np.argmin(np.where(rounding <= max(MOST_ROUNDING, rounding.min()), losses, np.inf)))
    bias = mixing[best] @ path.intercepts[best] + offsets[best] * sharpness[best, 0]
    part = Part(features, weights[best].copy(), bias - bias.mean())
    return Trial(name, recipe, part, float(path.penalties[best]), held_out[best].copy(), float(losses[best]))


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
