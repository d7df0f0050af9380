"""Kernel models without the training spectra that lie safely inside their class.

Ridge regression also penalises a spectrum for being too clearly of its class. Leaving those out until the set
settles gives, for two classes, the SVM with squared hinge loss (Chapelle, 2007). That is as accurate, and
where classes are well parted it keeps a fraction of the spectra, so it predicts several times faster.
"""

from dataclasses import replace

import numpy as np

from bandwise.classifiers.auto.scoring import MOST_ROUNDING, RidgeModel, Truth
from bandwise.data import Floats, Indices
from bandwise.ridge.gaussian import gaussian_kernel
from bandwise.ridge.kernels import Similarities
from bandwise.ridge.parts import Part
from bandwise.ridge.paths import kernel_ridge

MOST_STEPS = 8
MOST_KEPT = 0.8  # of the spectra; with more, too little is saved
DROPPING_STEPS = 4  # later ones only take spectra back, or the set could go round in circles
LEAST_LEAD = 0.8  # of a spectrum that is left out in the end


def on_support_vectors(model: RidgeModel, truth: Truth) -> Part:
    """The part of a kernel model whose landmarks are the rows of `truth`, with fewer of them if that works."""
    features = model.part.features
    assert isinstance(features, Similarities)
    kernel = gaussian_kernel(features.landmarks, features.landmarks, features.shape.gamma)
    if (found := support_vectors(kernel, model.penalty, truth)) is None:
        return model.part
    rows, weights, intercepts = found
    features = replace(features, landmarks=features.landmarks[rows], mean=features.mean[rows])
    part = model.scoring.part(features, weights, intercepts + features.mean @ weights)
    return part if features.rounding(part.weights).max() <= MOST_ROUNDING else model.part


def support_vectors(kernel: Floats, penalty: float, truth: Truth) -> tuple[Indices, Floats, Floats] | None:
    """The rows whose class leads by less than 1 in a regression on them alone, with its weights and intercepts."""
    own = truth.indicators.T == 1
    kept = np.ones(len(kernel), bool)
    for step in range(MOST_STEPS):
        rows = np.flatnonzero(kept)
        among = kernel[rows][:, rows]
        path, _ = kernel_ridge(among, penalty, truth.indicators[:, rows], [])
        weights = path.weights(0)
        intercepts = path.means - among.mean(axis=0) @ weights
        fitted = (weights.T @ kernel[rows]).T + intercepts
        leads = fitted[own] - np.where(own, -np.inf, fitted).max(axis=1)
        if step >= DROPPING_STEPS and (leads[~kept] >= LEAST_LEAD).all():
            return rows, weights, intercepts
        kept = (leads < 1) | (kept & (step >= DROPPING_STEPS))
        if kept.mean() > MOST_KEPT or not own[kept].any(axis=0).all():
            break
    return None
