"""Fitting the chosen models on more rows than the search could take.

Time grows with the rows and memory does not: the rows pass in blocks into one sum of products per fold.
Kernels use a fixed number of landmarks (the subset-of-regressors method; Smola and Bartlett, 2001).
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy import linalg

from bandwise.classifiers.auto.discriminant import RidgePath, Trial, best_trial, first_savable
from bandwise.classifiers.auto.kernels import Similarities
from bandwise.classifiers.auto.parts import Features
from bandwise.classifiers.auto.targets import Targets, units_of
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Floats, Indices
from bandwise.data.blocks import row_blocks
from bandwise.validation.splits import grouped_folds

FOLDS = 4
MOST_VALIDATED_ROWS = 8000
BLOCK_VALUES = 2**20
LINEAR_FACTORS = np.array([6, 1, 1 / 6])  # on the penalty that the search chose
LEAST_DOUBT = 0.02  # so that some landmarks go to spectra that are easy to class
LANDMARK_RIDGE = 1e-4  # bounds the weights of landmarks that are nearly alike
JITTER = 1e-12  # of the sums' trace, so that repeated spectra leave them solvable


class Refit:
    def __init__(self, X: Floats, y: Indices, groups: Indices, seed: int | None) -> None:
        self.X, self.y, self.random = X, y, np.random.default_rng(seed)
        self.rows = balanced_rows(y, MOST_VALIDATED_ROWS, seed)
        self.targets = Targets.of(y[self.rows], groups[self.rows], y.max() + 1)
        self.fold = np.full(len(y), FOLDS)  # the last holds the rows that always train
        for fold, (_, test) in enumerate(grouped_folds(y, units_of(y, groups), FOLDS, seed)):
            self.fold[test] = fold

    def linear(self, trials: list[Trial]) -> list[Trial]:
        """The first trial finds out, for all, whether more rows want another penalty."""
        fitted, factors = [], LINEAR_FACTORS
        for trial in trials:
            fitted.append(self._fitted(trial, trial.part.features, np.eye(len(trial.part.weights)), factors))
            factors = np.array([fitted[0].penalty / trials[0].penalty])
        return fitted

    def kernel(self, trial: Trial, landmarks: int, losses: Floats) -> Trial:
        """`losses` are those of the models so far, on `rows`. Landmarks go where these are in doubt."""
        old = trial.part.features
        assert isinstance(old, Similarities)
        need = (LEAST_DOUBT - np.expm1(-losses)) / np.sqrt(np.bincount(self.y)[self.targets.labels])
        chosen = self.random.choice(self.rows, min(landmarks, len(need)), replace=False, p=need / need.sum())
        points = old.projection(self.X[chosen]) @ old.whitening
        features, roughness = Similarities.to_landmarks(old.projection, old.whitening, old.shape, points)
        roughness[np.diag_indices(len(chosen))] += LANDMARK_RIDGE
        return self._fitted(trial, features, roughness, np.ones(1))

    def _fitted(self, trial: Trial, features: Features, roughness: Floats, factors: Floats) -> Trial:
        path = self.paths(features, roughness)

        def fit(penalty: float) -> Trial:
            return best_trial(trial.name, trial.recipe, features, path(penalty * factors), self.targets)

        return first_savable(fit, trial.penalty)

    def paths(self, features: Features, roughness: Floats) -> Callable[[Floats], RidgePath]:
        """Passes over the rows, and gives the function from penalties to their validated fits."""
        width, classes = len(roughness), len(self.targets.indicators)
        folds = np.unique(self.fold).tolist()
        sums = {fold: self._sums(features, np.flatnonzero(self.fold == fold), width) for fold in folds}
        total = reduce(np.add, sums.values())
        shares = total[width, width + 1 :] / total[width, width]

        def path(penalties: Floats) -> RidgePath:
            weights, intercepts, explained = whole = _solve(total, roughness, penalties)
            held_out = np.empty((len(penalties), classes, len(self.rows)))
            for fold in folds:
                slopes, levels, _ = (
                    whole if fold == FOLDS else _solve(total - sums[fold], roughness, penalties)
                )
                places = np.flatnonzero(self.fold[self.rows] == fold)
                for block in row_blocks(len(places), width, BLOCK_VALUES):
                    columns = features(self.X[self.rows[places[block]]])
                    held_out[:, :, places[block]] = slopes.mT @ columns.T + levels[:, :, None]
            return RidgePath(penalties, weights.__getitem__, intercepts, explained, held_out, shares)

        return path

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
