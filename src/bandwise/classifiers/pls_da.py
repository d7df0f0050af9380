"""Partial least squares discriminant analysis (Barker and Rayens, 2003)."""

import warnings
from typing import Annotated

import numpy as np
from ikpls.numpy import PLS
from pydantic import Field
from scipy.linalg import solve_triangular

from bandwise.classifiers.base import LinearClassifier
from bandwise.classifiers.components import band_mean
from bandwise.classifiers.tuning import FOLDS, balanced_rows, balanced_weights, best_of, judge
from bandwise.data import Floats, Indices, counted
from bandwise.validation.splits import grouped_folds

MOST_COMPONENTS = 30
MOST_TUNING_ROWS = 5000
MOST_ROWS = 100_000
RIDGE = 1e-4  # on scores of unit variance, whose spread within classes can vanish


def fit_pls(X: Floats, Y: Floats, components: int) -> tuple[Floats, Floats, Floats]:
    """Weights W, rotation R and Y's loadings Q, for centred data. Components past its rank are zero."""
    pls = PLS(1 if len(X) < X.shape[1] else 2, False, False, False, False, copy=False)
    size = np.linalg.norm(X) / np.sqrt(X.size) or 1.0  # ikpls's limit on X.T @ Y is absolute
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # it says so where the data runs out of components
        pls.fit(X, Y / size, components)
    return pls.W, pls.R, size * pls.Q


def variable_importance(weights: Floats, explained: Floats) -> Floats:
    """VIP (Wold, Johansson and Cocchi, 1993), from what each component explains of y. Its mean square is 1."""
    return np.sqrt(len(weights) * weights**2 @ explained / (explained.sum() or 1.0))


def _discriminants(centred: Floats, y: Indices, components: int) -> tuple[Floats, Floats, Floats, Floats]:
    """A map to PLS scores whitened within classes, its offset, the class means there, and the bands' VIP.

    The map is triangular in the components, so its first columns are the model with that many.
    """
    weights, members = balanced_weights(y), np.eye(y.max() + 1)[y]
    mean, root = weights @ centred, np.sqrt(weights)[:, None]
    values = (centred - mean) * root
    directions, rotation, loadings = fit_pls(values, (members - weights @ members) * root, components)
    lengths = np.linalg.norm(values @ rotation, axis=0)
    vip = variable_importance(directions, lengths**2 * (loadings**2).sum(axis=0))
    rotation /= np.where(lengths > 0, lengths, 1)
    scores = (centred - mean) @ rotation
    means = members.T @ scores / members.sum(axis=0)[:, None]
    within = (scores - means[y]) * root
    factor = np.linalg.cholesky(within.T @ within + RIDGE * np.eye(components))
    whitening = solve_triangular(factor, np.eye(components), lower=True).T
    rotation = rotation @ whitening
    return rotation, -mean @ rotation, means @ whitening, vip


Components = Annotated[
    int | None, Field(ge=1, le=200, description="Latent variables; tuned from 1 to 30 if not set")
]


class PLSDA(LinearClassifier):
    """PLS on class indicators, then the nearest class mean by Mahalanobis distance in the scores.

    Taking the largest predicted indicator instead would hide a class that lies between two others.

    Attributes:
        coef_: (classes, bands) weights of each class's score.
        vip_: (1, bands) importance of each band; above 1 is more than average.

    Example:
        >>> PLSDA().fit(spectra, labels, groups=samples).components_
    """

    def __init__(
        self,
        components: Components = None,
        random_state: int | None = 0,
    ) -> None:
        self.components = components
        self.random_state = random_state

    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        centre = band_mean(X)
        rows = balanced_rows(y, MOST_TUNING_ROWS, self.random_state)
        values, classes = np.subtract(X[rows], centre, dtype=np.float64), y[rows]
        folds = grouped_folds(classes, groups[rows], FOLDS, self.random_state)
        most = min(self.components or (MOST_COMPONENTS if folds else len(self.classes_)), *values.shape)
        counts = range(1 if folds and not self.components else most, most + 1)
        splits = folds or [(np.arange(len(rows)),) * 2]
        scores = []
        for train, test in splits:
            rotation, offset, means, _ = _discriminants(values[train], classes[train], most)
            placed = (values[test] @ rotation + offset).T[:, :, None]
            scores.append(np.cumsum((placed - means.T[:, None] / 2) * means.T[:, None], axis=0))
        truth, held_out = (
            np.concatenate([classes[test] for _, test in splits]),
            np.concatenate(scores, axis=1),
        )
        trials = {counted(n, "component"): judge(held_out[n - 1], truth) for n in counts}
        best, candidates = best_of(trials)
        self.candidates_ = candidates if folds else []
        self.components_, temperature = counts[best], list(trials.values())[best].temperature

        rows = balanced_rows(y, MOST_ROWS, self.random_state)
        values = np.subtract(X[rows], centre, dtype=np.float64)
        rotation, offset, means, vip = _discriminants(values, y[rows], self.components_)
        bias = ((offset - means / 2) * means).sum(axis=1)
        self._keep(centre, rotation @ means.T / temperature, bias / temperature)
        self.coef_, self.vip_ = self.weights_.T, vip[None]
