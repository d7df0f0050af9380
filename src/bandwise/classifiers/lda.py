"""Linear discriminant analysis with a shrunk covariance (Friedman, 1989)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from bandwise.classifiers.base import LinearClassifier
from bandwise.classifiers.components import band_mean, principal_axes
from bandwise.classifiers.tuning import FOLDS, balanced_rows, best_of, judge
from bandwise.data import Candidate, Floats, Indices
from bandwise.preprocess.base import row_blocks
from bandwise.validation.splits import grouped_folds

SHRINKAGES = (0.9, 0.5, 0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
UNTUNED_SHRINKAGE = 0.1
MOST_DIMENSIONS = 1000
MOST_JUDGED_ROWS = 4000
SUMMED_VALUES = 2**18


@dataclass(frozen=True)
class _Moments:
    """All that LDA needs of some spectra. A fold's training part is the whole less the fold."""

    counts: Floats  # (classes,)
    sums: Floats  # (classes, dimensions)
    products: Floats  # (dimensions, dimensions)

    def __sub__(self, other: "_Moments") -> "_Moments":
        return _Moments(self.counts - other.counts, self.sums - other.sums, self.products - other.products)

    def discriminants(self, shrinkages: Floats, bands: int) -> tuple[Floats, Floats]:
        """Weights (shrinkages, dimensions, classes) and biases (shrinkages, classes)."""
        means = self.sums / self.counts[:, None]
        total = self.counts.sum()
        variances, axes = np.linalg.eigh((self.products - means.T @ self.sums) / total)
        variances = variances.clip(0)
        level = max(variances.sum(), 1e-6 * np.trace(self.products) / total) / bands or 1.0
        shrunk = (1 - shrinkages[:, None]) * variances + shrinkages[:, None] * level
        weights = axes @ ((means @ axes).T / shrunk[:, :, None])
        return weights, -0.5 * (weights * means.T).sum(axis=1)


class LDA(LinearClassifier):
    """One pass over the spectra serves every fold and every shrinkage."""

    def __init__(
        self,
        shrinkage: Annotated[
            float | None,
            Field(ge=1e-9, le=1, description="Pull of the covariance towards a sphere; tuned if not set"),
        ] = None,
        random_state: int | None = 0,
    ) -> None:
        self.shrinkage = shrinkage
        self.random_state = random_state

    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        centre, bands = band_mean(X), X.shape[1]
        judged = np.zeros(len(y), dtype=bool)
        judged[balanced_rows(y, MOST_JUDGED_ROWS, self.random_state)] = True
        # Many bands are replaced by the few directions that the spectra span.
        few = bands <= min(len(X), MOST_DIMENSIONS)
        axes = None if few else principal_axes(X[judged] - centre, MOST_DIMENSIONS)[0]

        def features(rows: Indices) -> Floats:
            centred = np.subtract(X[rows], centre, dtype=np.float64)
            return centred if axes is None else centred @ axes

        def moments(rows: Indices) -> _Moments:
            size = bands if axes is None else axes.shape[1]
            sums, products = np.zeros((len(self.classes_), size)), np.zeros((size, size))
            for block in row_blocks(len(rows), size, SUMMED_VALUES):
                values, n = features(rows[block]), len(rows[block])
                members = sparse.csc_array((np.ones(n), y[rows[block]], np.arange(n + 1)), (len(sums), n))
                sums += members @ values
                products += values.T @ values
            return _Moments(np.bincount(y[rows], minlength=len(sums)).astype(float), sums, products)

        tests = [test for _, test in grouped_folds(y, groups, FOLDS, self.random_state)]
        parts = [moments(test) for test in tests]
        tested = np.zeros(len(y), dtype=bool)
        for test in tests:
            tested[test] = True
        whole = moments(np.flatnonzero(~tested))
        for part in parts:
            whole = _Moments(
                whole.counts + part.counts, whole.sums + part.sums, whole.products + part.products
            )
        tried = SHRINKAGES if (tested & judged).any() else [UNTUNED_SHRINKAGE]
        shrinkages = np.array(tried if self.shrinkage is None else [self.shrinkage])
        splits = [(whole - part, test[judged[test]]) for part, test in zip(parts, tests, strict=True)]
        if not (validated := (tested & judged).any()):
            splits = [(whole, np.flatnonzero(judged))]
        scores = []
        for training, rows in splits:
            weights, biases = training.discriminants(shrinkages, bands)
            scores.append(features(rows) @ weights + biases[:, None])
        truth = np.concatenate([y[rows] for _, rows in splits])
        trials = [judge(each, truth) for each in np.concatenate(scores, axis=1)]
        best, candidates = best_of({f"shrinkage {s:g}": t for s, t in zip(shrinkages, trials, strict=True)})
        self.candidates_: list[Candidate] = candidates if validated else []
        self.shrinkage_ = float(shrinkages[best])
        weights, biases = whole.discriminants(shrinkages[[best]], bands)
        weights = weights[0] if axes is None else axes @ weights[0]
        self._keep(centre, trials[best].sharpness * weights, trials[best].sharpness * biases[0])
