"""The classifier for a handful of bands: kernel ridge regression on whitened values."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from bandwise.classifiers.base import Classifier
from bandwise.classifiers.components import band_mean, band_scales
from bandwise.classifiers.kernel_machine import squared_distances
from bandwise.classifiers.tuning import Trial, balanced_rows, balanced_weights, best_of, judge
from bandwise.data import Floats, Indices
from bandwise.preprocess.base import row_blocks
from bandwise.runtime.graph import Graph, Tensor
from bandwise.selection.space import class_means
from bandwise.validation.splits import Split, grouped_folds

# Kernel coefficient, for a within-class variance of 1 in total, and ridge. The first is the usual best.
SETTINGS = ((0.48, 0.1), (0.16, 0.03), (1.44, 0.2), (0.04, 0.01))
CENTRES = 256
TUNING_ROWS = 4000
FOLDS = 8
JITTER = 1e-3  # keeps the weights small enough for float32
LEAST_WITHIN = 1e-9  # of a band's variance


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """Gaussian bumps on some training spectra (Williams and Seeger, 2001), after whitening."""

    centre: Floats
    projection: Floats
    centres: Floats

    @classmethod
    def of(cls, X: Floats, y: Indices, gamma: float, seed: int | None) -> "KernelFeatures":
        centre = band_mean(X)
        scales = band_scales(X - centre)
        scaled = np.subtract(X, centre, dtype=np.float64) * scales
        within = scaled - class_means(scaled, y)[y]
        # One imagined spectrum that varies as the whole set does keeps tiny classes from giving no spread.
        spread = (within.T @ within + scaled.T @ scaled / len(y) ** 2) / max(len(y) - y.max() - 1, 1)
        variances, axes = np.linalg.eigh(spread)
        whiten = axes * np.sqrt(gamma / X.shape[1] / (variances.clip(0) + LEAST_WITHIN))
        return cls(centre, scales[:, None] * whiten, scaled[balanced_rows(y, CENTRES, seed)] @ whiten)

    def __call__(self, X: Floats) -> Floats:
        white = np.subtract(X, self.centre, dtype=np.float64) @ self.projection
        return np.exp(-squared_distances(white, self.centres))

    def penalty(self) -> Floats:
        return np.exp(-squared_distances(self.centres, self.centres)) + JITTER * np.eye(len(self.centres))


def normal_equations(features: Floats, y: Indices, weights: Floats, classes: int) -> tuple[Floats, Floats]:
    rooted = features * np.sqrt(weights)[:, None]
    return rooted.T @ rooted, features.T @ ((np.eye(classes)[y] - 1 / classes) * weights[:, None])


def solve(gram: Floats, targets: Floats) -> Floats:
    return cho_solve(cho_factor(gram, check_finite=False), targets, check_finite=False)


def validate(
    X: Floats, y: Indices, splits: list[Split], seed: int | None, setting: tuple[float, float] = SETTINGS[0]
) -> Trial:
    """Held-out scores of one setting. Each fold's equations are the whole set's less its own part."""
    kernel, classes = KernelFeatures.of(X, y, setting[0], seed), y.max() + 1
    features, weights = kernel(X), len(y) * balanced_weights(y)
    gram, targets = normal_equations(features, y, weights, classes)
    gram += setting[1] * kernel.penalty()
    if not splits:
        return judge(features @ solve(gram, targets), y)
    scores = []
    for _, test in splits:
        own_gram, own_targets = normal_equations(features[test], y[test], weights[test], classes)
        scores.append(features[test] @ solve(gram - own_gram, targets - own_targets))
    return judge(np.concatenate(scores), np.concatenate([y[test] for _, test in splits]))


class FewBand(Classifier):
    """Whitens the bands by their within-class covariance, and tunes the kernel's width on grouped folds."""

    def __init__(self, random_state: int | None = 0) -> None:
        self.random_state = random_state

    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        seed, classes = self.random_state, len(self.classes_)
        rows = balanced_rows(y, TUNING_ROWS, seed)
        splits = grouped_folds(y[rows], groups[rows], FOLDS, seed)
        trials = {
            f"kernel ridge, gamma {setting[0]:g}": validate(X[rows], y[rows], splits, seed, setting)
            for setting in SETTINGS[: None if splits else 1]
        }
        best, candidates = best_of(trials)
        self.candidates_ = candidates if splits else []
        gamma, ridge = SETTINGS[best]
        self.kernel_ = KernelFeatures.of(X, y, gamma, seed)
        weights = len(y) * balanced_weights(y)
        gram, targets = ridge * self.kernel_.penalty(), np.zeros((len(self.kernel_.centres), classes))
        for block in row_blocks(len(X), len(gram), 2**20):
            part = normal_equations(self.kernel_(X[block]), y[block], weights[block], classes)
            gram, targets = gram + part[0], targets + part[1]
        self.weights_ = solve(gram, targets) * list(trials.values())[best].sharpness

    def _probabilities(self, X: Floats) -> Floats:
        return softmax(self.kernel_(X) @ self.weights_, axis=1)

    def _row_width(self) -> int:
        return len(self.weights_)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        kernel = self.kernel_
        white = graph.affine(x, kernel.projection, centre=kernel.centre)
        lengths = np.vecdot(kernel.centres, kernel.centres)
        exponent = graph.op("Gemm", white, kernel.centres, -lengths, alpha=2.0, transB=1)
        features = graph.op("Exp", graph.op("Sub", exponent, graph.op("ReduceSumSquare", white, [1])))
        return graph.softmax(graph.op("MatMul", features, self.weights_))
