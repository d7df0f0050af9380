"""Linear discriminant analysis with a shrunk covariance (Friedman, 1989)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from bandwise.classifiers.base import LinearClassifier
from bandwise.classifiers.components import band_mean, principal_axes
from bandwise.classifiers.tuning import FOLDS, balanced_rows, best_of, judge
from bandwise.data import Array, Candidate, Floats, Indices
from bandwise.data.blocks import row_blocks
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

    def __add__(self, other: "_Moments") -> "_Moments":
        return _Moments(self.counts + other.counts, self.sums + other.sums, self.products + other.products)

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


class _Training:
    """Centred spectra. Many bands are replaced by the few directions that the `sample` rows span."""

    def __init__(self, X: Floats, y: Indices, sample: Array) -> None:
        self.X, self.y, self.centre = X, y, band_mean(X)
        few = X.shape[1] <= min(len(X), MOST_DIMENSIONS)
        self.axes = None if few else principal_axes(X[sample] - self.centre, MOST_DIMENSIONS)[0]

    def features(self, rows: Indices) -> Floats:
        centred = np.subtract(self.X[rows], self.centre, dtype=np.float64)
        return centred if self.axes is None else centred @ self.axes

    def moments(self, rows: Indices) -> _Moments:
        size, classes = (self.X if self.axes is None else self.axes).shape[1], self.y.max() + 1
        sums, products = np.zeros((classes, size)), np.zeros((size, size))
        for block in row_blocks(len(rows), size, SUMMED_VALUES):
            values, count = self.features(rows[block]), len(rows[block])
            members = (np.ones(count), self.y[rows[block]], np.arange(count + 1))
            sums += sparse.csc_array(members, (classes, count)) @ values
            products += values.T @ values
        return _Moments(np.bincount(self.y[rows], minlength=classes).astype(float), sums, products)


class LDA(LinearClassifier):
    """Shrinkage LDA. One pass over the spectra serves every fold and every shrinkage.

    Example:
        >>> LDA().fit(spectra, labels, groups=samples).shrinkage_
    """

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
        bands, judged = X.shape[1], np.zeros(len(y), dtype=bool)
        judged[balanced_rows(y, MOST_JUDGED_ROWS, self.random_state)] = True
        data = _Training(X, y, judged)
        tests = [test for _, test in grouped_folds(y, groups, FOLDS, self.random_state)]
        untested = np.ones(len(y), dtype=bool)
        for test in tests:
            untested[test] = False
        parts = [data.moments(test) for test in tests]
        whole = sum(parts, data.moments(np.flatnonzero(untested)))

        validated = (judged & ~untested).any()
        if validated:
            splits = [(whole - part, test[judged[test]]) for part, test in zip(parts, tests, strict=True)]
        else:
            splits = [(whole, np.flatnonzero(judged))]
        tried = SHRINKAGES if validated else [UNTUNED_SHRINKAGE]
        shrinkages = np.array(tried if self.shrinkage is None else [self.shrinkage])
        scores = []
        for training, rows in splits:
            weights, biases = training.discriminants(shrinkages, bands)
            scores.append(data.features(rows) @ weights + biases[:, None])
        truth = np.concatenate([y[rows] for _, rows in splits])
        trials = [judge(each, truth) for each in np.concatenate(scores, axis=1)]
        best, candidates = best_of({f"shrinkage {s:g}": t for s, t in zip(shrinkages, trials, strict=True)})
        self.candidates_: list[Candidate] = candidates if validated else []
        self.shrinkage_, temperature = float(shrinkages[best]), trials[best].temperature

        [weights], [bias] = whole.discriminants(shrinkages[[best]], bands)
        weights = weights if data.axes is None else data.axes @ weights
        self._keep(data.centre, weights / temperature, bias / temperature)
