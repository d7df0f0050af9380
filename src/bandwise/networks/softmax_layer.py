"""A classification layer that is trained alone, on frozen features."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from bandwise.classifiers.base import LinearClassifier
from bandwise.classifiers.components import band_mean
from bandwise.classifiers.tuning import balanced_rows, balanced_weights, best_of, judge
from bandwise.data import Candidate, Floats, Indices
from bandwise.validation.splits import grouped_folds

PENALTIES = (100.0, 10.0, 1.0, 0.1)
UNTUNED = 2  # the place of the penalty for data with too few samples to compare them
FOLDS = 3
MOST_ROWS = 10_000
STOPPING = {"maxiter": 100, "gtol": 1e-4}


class SoftmaxLayer(LinearClassifier):
    """Class-balanced cross-entropy. The L2 penalty and the confidence are set on held-out groups."""

    def __init__(self, random_state: int | None = 0) -> None:
        self.random_state = random_state

    # The solver alternates between NumPy's and SciPy's thread pools, which then wait on each other.
    @threadpool_limits.wrap(limits=1)
    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        rows = balanced_rows(y, MOST_ROWS, self.random_state)
        X, y, groups = X[rows], y[rows], groups[rows]
        centre, spread = band_mean(X), X.std(axis=0, dtype=np.float64)
        scale = np.maximum(spread, 0.1 * spread.mean() or 1.0)  # a nearly dead feature is not blown up
        X = ((X - centre) / scale).astype(np.float32)
        best, temperature = UNTUNED, 1.0
        self.candidates_: list[Candidate] = []
        if folds := grouped_folds(y, groups, FOLDS, self.random_state):
            scores = [
                [X[test] @ weights + bias for weights, bias in _path(X[fit], y[fit])] for fit, test in folds
            ]
            truth = np.concatenate([y[test] for _, test in folds])
            trials = [judge(np.concatenate(parts), truth) for parts in zip(*scores, strict=True)]
            best, self.candidates_ = best_of(
                {f"L2 {l2:g}": one for l2, one in zip(PENALTIES, trials, strict=True)}
            )
            temperature = trials[best].temperature
        *_, (weights, bias) = _path(X, y, best + 1)
        self._keep(centre, weights / scale[:, None] / temperature, bias / temperature)


def _path(X: Floats, y: Indices, count: int = len(PENALTIES)) -> Iterator[tuple[Floats, Floats]]:
    """Weights (features, classes) and biases for the first penalties, each fit starting from the last.

    scikit-learn's logistic regression warns at its last step, and threads cannot silence a warning safely.
    """
    truth, shares = np.arange(y.max() + 1)[:, None] == y, balanced_weights(y).astype(np.float32)

    def loss_and_gradient(flat: Floats, penalty: float) -> tuple[float, Floats]:
        layer = flat.reshape(-1, len(truth)).astype(np.float32)
        weights, bias = layer[:-1], layer[-1]
        logs = log_softmax(weights.T @ X.T + bias[:, None], axis=0)
        errors = (np.exp(logs) - truth) * shares
        gradient = np.vstack([(errors @ X).T + penalty * weights, errors.sum(axis=1)])
        loss = penalty / 2 * np.sum(weights**2) - np.sum(logs * truth @ shares)
        return float(loss), gradient.ravel().astype(np.float64)

    flat = np.zeros((X.shape[1] + 1) * len(truth))
    for penalty in PENALTIES[:count]:
        objective = partial(loss_and_gradient, penalty=penalty / len(y))
        flat = minimize(objective, flat, method="L-BFGS-B", jac=True, options=STOPPING).x
        layer = flat.reshape(-1, len(truth))
        yield layer[:-1], layer[-1]
