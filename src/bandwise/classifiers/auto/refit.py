"""Fitting the chosen models on more rows than the search could take.

Time grows with the rows and memory does not: the rows pass in blocks into one sum of products per fold.
Kernels use a fixed number of landmarks (the subset-of-regressors method; Smola and Bartlett, 2001).
"""

import numpy as np
from scipy import linalg

from bandwise.classifiers.auto.discriminant import RidgePath, Trial, best_trial
from bandwise.classifiers.auto.kernels import Similarities
from bandwise.classifiers.auto.parts import Features
from bandwise.classifiers.auto.targets import Targets, units_of
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Floats, Indices
from bandwise.preprocess.base import row_blocks
from bandwise.validation.splits import grouped_folds

FOLDS = 4
MOST_VALIDATED_ROWS = 8000
BLOCK_VALUES = 2**22
KERNEL_FACTORS = np.array([8, 1.5, 0.3])  # on the penalty that the search chose
LINEAR_FACTORS = np.array([10, 1, 0.1])
JITTER = 1e-12  # of the sums' trace, so that repeated spectra leave them solvable


class Refit:
    def __init__(self, X: Floats, y: Indices, groups: Indices, seed: int | None) -> None:
        self.X, self.y, self.seed = X, y, seed
        self.rows = balanced_rows(y, MOST_VALIDATED_ROWS, seed)
        self.targets = Targets.of(y[self.rows], groups[self.rows], y.max() + 1)
        self.fold = np.full(len(y), FOLDS)  # the last holds the rows that always train
        for fold, (_, test) in enumerate(grouped_folds(y, units_of(y, groups), FOLDS, seed)):
            self.fold[test] = fold

    def __call__(self, trial: Trial, landmarks: int) -> Trial:
        features = trial.part.features
        if isinstance(features, Similarities):
            chosen = self.X[balanced_rows(self.y, landmarks, self.seed)]
            points = features.projection(chosen) @ features.whitening
            features, roughness = Similarities.to_landmarks(
                features.projection, features.whitening, features.shape, points
            )
            penalties = trial.penalty * KERNEL_FACTORS
        else:
            roughness, penalties = np.eye(len(trial.part.weights)), trial.penalty * LINEAR_FACTORS
        path = self.path(features, roughness, penalties)
        return best_trial(trial.name, trial.recipe, features, path, self.targets)

    def path(self, features: Features, roughness: Floats, penalties: Floats) -> RidgePath:
        width, classes = len(roughness), len(self.targets.indicators)
        sums = [self._sums(features, np.flatnonzero(self.fold == fold), width) for fold in range(FOLDS + 1)]
        total = np.sum(sums, axis=0)
        weights, intercepts, explained = whole = _solve(total, roughness, penalties)
        held_out = np.empty((len(penalties), classes, len(self.rows)))
        for fold in np.unique(self.fold[self.rows]):
            slopes, levels, _ = whole if fold == FOLDS else _solve(total - sums[fold], roughness, penalties)
            places = np.flatnonzero(self.fold[self.rows] == fold)
            for block in row_blocks(len(places), width, BLOCK_VALUES):
                columns = features(self.X[self.rows[places[block]]])
                held_out[:, :, places[block]] = slopes.mT @ columns.T + levels[:, :, None]
        shares = total[width, width + 1 :] / total[width, width]
        return RidgePath(penalties, weights, intercepts, explained, held_out, shares)

    def _sums(self, features: Features, rows: Indices, width: int) -> Floats:
        """Sums of products of (features, 1, class indicators)."""
        classes = len(self.targets.indicators)
        sums = np.zeros((width + 1 + classes, width + 1 + classes))
        for block in row_blocks(len(rows), max(width, self.X.shape[1]), BLOCK_VALUES):
            labels = self.y[rows[block]]
            table = np.column_stack(
                [features(self.X[rows[block]]), np.ones(len(labels)), np.eye(classes)[labels]]
            )
            sums += table.T @ table
        return sums


def _solve(sums: Floats, roughness: Floats, penalties: Floats) -> tuple[Floats, Floats, Floats]:
    """Weights, intercepts and explained products at each penalty."""
    width = len(roughness)
    means = sums[width] / sums[width, width]
    centred = sums[:width] - np.outer(sums[width, :width], means)
    gram, products = centred[:, :width], centred[:, width + 1 :]
    gram[np.diag_indices(width)] += JITTER * (np.trace(sums[:width, :width]) or 1.0)
    # NumPy's factorisation lets other threads run, and SciPy's does not.
    factors = (np.linalg.cholesky((gram + penalty * roughness).T) for penalty in penalties)
    weights = np.array(
        [linalg.cho_solve((lower.T, False), products, check_finite=False) for lower in factors]
    )
    return weights, means[width + 1 :] - means[:width] @ weights, products.T @ weights
