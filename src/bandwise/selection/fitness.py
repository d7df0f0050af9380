"""MLPW-SR's fitness of a set of bands: the cross-validated accuracy of a Gaussian SVM."""

from itertools import combinations, groupby

import numpy as np

from bandwise.classifiers.kernel_machine import squared_distances
from bandwise.data import Floats, Indices, progress
from bandwise.selection.space import Space
from bandwise.selection.svm_folds import held_out_error
from bandwise.selection.threads import each
from bandwise.validation.splits import Split

COST = 10.0
TIE = 1e-9


class Fitness:
    """For standardised bands, with gamma = 1 / bands. A Gaussian kernel is the product of its bands'
    own kernels, so sets that share bands share that part of the work."""

    def __init__(self, X: Floats, y: Indices, splits: list[Split]) -> None:
        folds = np.full(len(y), -1)
        for fold, (_, test) in enumerate(splits):
            folds[test] = fold
        rows = np.argsort(folds, kind="stable")  # so that a fold is a slice of the kernel
        self.X, self.y = X[rows], y[rows]
        self.tests = np.searchsorted(folds[rows], np.arange(len(splits) + 1))

    def of(self, bands: Indices) -> float:
        return 1 - self._error(self._kernel(bands, len(bands)))

    def with_each(self, kept: Indices, others: Indices) -> Floats:
        """The fitness of the kept bands joined by each other band in turn."""
        shared = self._kernel(kept, len(kept) + 1)
        errors = each(lambda band: self._error(shared * self._kernel(band, len(kept) + 1)), others[:, None])
        return 1 - np.array(errors)

    def best_subset(self, bands: Indices, count: int, space: Space) -> Indices | None:
        """The fittest `count` of some ranked bands; of equals, that of the higher ranks. None if none fits."""
        subsets = np.array(list(combinations(range(len(bands)), count)))
        subsets = subsets[space.allows(np.sort(bands[subsets], axis=1))]
        if not len(subsets):
            return None
        kernels = [self._kernel(band, count) for band in bands[:, None]]
        errors = np.full(len(subsets), np.inf)

        def score(rows: list[int]) -> None:
            shared, kernel = np.ones_like(kernels[0]), np.empty_like(kernels[0])
            for band in subsets[rows[0], :-1]:
                shared *= kernels[band]
            for row in rows:
                # To win, a subset must beat those before it and match those after it.
                most = min(errors[:row].min(initial=np.inf) - TIE, errors[row:].min() + TIE)
                if most >= 0:
                    np.multiply(shared, kernels[subsets[row, -1]], out=kernel)
                    error = self._error(kernel, most)
                    errors[row] = error if error <= most else np.inf
            advance(len(rows))

        runs = groupby(range(len(subsets)), lambda row: subsets[row, :-1].tolist())
        with progress(f"MLPW-SR: scoring sets of {count}", len(subsets)) as advance:
            each(score, [list(rows) for _, rows in runs])
        return bands[subsets[np.argmax(errors <= errors.min() + TIE)]]

    def _kernel(self, bands: Indices, count: int) -> Floats:
        values = self.X[:, bands].astype(np.float64)
        # The floor keeps a product of four kernels clear of float32's slow subnormal numbers.
        return np.exp((squared_distances(values, values) / -count).astype(np.float32).clip(-20, 0))

    def _error(self, kernel: Floats, give_up: float = np.inf) -> float:
        return float(held_out_error(kernel, self.y, self.tests, COST, give_up))
