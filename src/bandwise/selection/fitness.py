"""MLPW-SR's fitness of a set of bands: the cross-validated accuracy of a Gaussian SVM.

It takes tens of thousands of fits, and scikit-learn's checks, copies and double precision would cost many
times the solving. So the solver is here: LIBSVM's (Fan, Chen and Lin, 2005), for kernels with a unit diagonal.
"""

from itertools import groupby

import numba
import numpy as np

from bandwise.data import Array, Floats, Indices, progress
from bandwise.data.threads import fit_threads, in_threads
from bandwise.execution.compiling import compiled
from bandwise.ridge.gaussian import squared_distances
from bandwise.validation.splits import Split

COST = 10.0
TIE = 1e-9
TOLERANCE = np.float32(1e-3)  # scikit-learn's default
MOST_STEPS_PER_ROW = 200
ZERO, BARRED = np.float32(0), np.float32(1e30)
OVER_ONE = np.float32(1.000001)  # the kernel's diagonal, such that equal rows do not divide by 0
# Without the flags that assume away infinities and signed zeros.
FAST = {"contract", "reassoc", "arcp"}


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
        errors = in_threads(
            lambda band: self._error(shared * self._kernel(band, len(kept) + 1)),
            list(others[:, None]),
            fit_threads(),
        )
        return 1 - np.array(errors)

    def best_subset(self, subsets: Indices) -> Indices:
        """The fittest row of bands; of equals, the first."""
        return subsets[self._best(subsets, self._kernels(subsets))[0]]

    def best_by_swaps(self, subsets: Indices, starts: Indices) -> Indices:
        """From each starting row, move to the fittest that differs in one band, for as long as there is one."""
        kernels, ends = self._kernels(subsets), []
        for start in starts:
            best, last, error, beaten = start, -1, np.inf, np.zeros(len(subsets), bool)
            while best != last and best not in ends:
                near = np.isin(subsets, subsets[best]).sum(axis=1) >= subsets.shape[1] - 1
                rows, last = np.flatnonzero(near & ~beaten), best
                place, error = self._best(subsets[rows], kernels, error)
                best = rows[place]
                beaten[rows] = rows != best
            ends.append(best)
        return subsets[ends[self._best(subsets[ends], kernels)[0]]]

    def _kernels(self, subsets: Indices) -> dict[int, Floats]:
        return {band: self._kernel(band[None], subsets.shape[1]) for band in np.unique(subsets)}

    def _best(self, subsets: Indices, kernels: dict[int, Floats], known: float = np.inf) -> tuple[int, float]:
        """The first of the fittest rows, and its error. One of them is `known` to have that error at most."""
        errors = np.full(len(subsets), np.inf)

        def score(rows: list[int]) -> None:
            shared, kernel = np.ones((2, len(self.y), len(self.y)), np.float32)
            for band in subsets[rows[0], :-1]:
                shared *= kernels[band]
            for row in rows:
                # To win, a subset must beat those before it and match those after it.
                most = min(errors[:row].min(initial=np.inf) - TIE, errors[row:].min(initial=known) + TIE)
                if most >= 0:
                    np.multiply(shared, kernels[subsets[row, -1]], out=kernel)
                    error = self._error(kernel, most)
                    errors[row] = error if error <= most else np.inf
            advance(len(rows))

        runs = groupby(range(len(subsets)), lambda row: subsets[row, :-1].tolist())
        with progress(f"MLPW-SR: scoring sets of {subsets.shape[1]}", len(subsets)) as advance:
            in_threads(score, [list(rows) for _, rows in runs], fit_threads())
        return int(np.argmax(errors <= errors.min() + TIE)), float(errors.min())

    def _kernel(self, bands: Indices, count: int) -> Floats:
        values = self.X[:, bands].astype(np.float64)
        # The floor keeps a product of four kernels clear of float32's slow subnormal numbers.
        exponents = squared_distances(values, values, -1 / count).astype(np.float32)
        return np.exp(exponents.clip(-20, 0, out=exponents), out=exponents)

    def _error(self, kernel: Floats, give_up: float = np.inf) -> float:
        return float(held_out_error(kernel, self.y, self.tests, COST, give_up))


@compiled(error_model="numpy")
def held_out_error(kernel: Floats, y: Indices, tests: Indices, cost: float, give_up: float) -> float:
    """The class-balanced error of one-against-one SVMs with class-balanced costs.

    Fold k tests the rows from `tests[k]` to `tests[k + 1]`; rows before `tests[0]` always train.
    Once the error passes `give_up`, the remaining folds are skipped.
    """
    rows, classes = len(kernel), y.max() + 1
    tested = np.zeros(classes)
    for i in range(tests[0], rows):
        tested[y[i]] += 1
    tested_classes, error = np.count_nonzero(tested), 0.0
    members, cache = np.empty((classes, rows), np.uint32), np.empty(rows * rows, np.float32)
    pair, bounds = np.empty(rows, np.uint32), np.empty(rows, np.float32)
    for fold in range(len(tests) - 1):
        first, end, sizes = tests[fold], tests[fold + 1], np.zeros(classes, np.int64)
        for i in range(rows):
            if not first <= i < end:
                members[y[i], sizes[y[i]]] = i
                sizes[y[i]] += 1
        votes, margins = np.zeros((classes, end - first), np.int32), np.empty(end - first, np.float32)
        class_cost = cost * (rows - len(margins)) / classes
        for a in range(classes):
            for b in range(a + 1, classes):
                size = 0
                for c, sign in ((a, 1), (b, -1)):
                    for i in range(sizes[c]):
                        pair[size], bounds[size] = members[c, i], sign * class_cost / sizes[c]
                        size += 1
                weights, bias = _solve(kernel, pair[:size], bounds, cache)
                margins.fill(bias)
                for i in range(size):
                    if weights[i]:
                        weight, row = weights[i], kernel[pair[i], first:end]
                        for t in range(len(margins)):
                            margins[t] += weight * row[t]
                for t in range(len(margins)):
                    votes[a, t] += margins[t] > 0
                    votes[b, t] += margins[t] <= 0
        for i in range(first, end):
            if votes[:, i - first].argmax() != y[i]:
                error += 1 / (tested_classes * tested[y[i]])
        if error > give_up:
            break
    return error


@compiled(fastmath=FAST, error_model="numpy")
def _solve(kernel: Floats, rows: Array, bounds: Floats, cache: Floats) -> tuple[Floats, float]:
    """Signed weights, each between 0 and its signed bound, and the bias. The first row's bound is positive."""
    size, work = len(rows), np.zeros((5, len(rows)), np.float32)
    # `no_rise` and `no_fall` are 0 where a weight can move so, and huge elsewhere: the loops need no branches.
    weights, gradient, no_rise, no_fall, cached = work[0], work[1], work[2], work[3], work[4]
    own = cache[: size * size].reshape(size, size)
    for t in range(size):
        gradient[t] = 1 if bounds[t] > 0 else -1
        no_rise[t], no_fall[t] = BARRED * (bounds[t] < 0), BARRED * (bounds[t] > 0)
    places = np.int32(1)
    while places < size - 1:
        places = np.int32(2 * places + 1)
    i = np.uint32(0)
    for _ in range(MOST_STEPS_PER_ROW * size):
        if not cached[i]:
            _fetch(kernel, rows, i, own, cached)
        top, best, unsettled = gradient[i], np.int32(0), False
        for t in range(size):
            gap = max(top - gradient[t] - no_fall[t], ZERO)
            unsettled |= bool(gap > TOLERANCE)
            best = max(best, _ranked(gap * gap / (OVER_ONE - own[i, t]), t, places))
        if not unsettled:
            break
        j = np.uint32(best & places)
        if not cached[j]:
            _fetch(kernel, rows, j, own, cached)
        rise, fall = max(bounds[i], ZERO) - weights[i], weights[j] - min(bounds[j], ZERO)
        step = min(rise, fall, (top - gradient[j]) / (np.float32(2) * (OVER_ONE - own[i, j])))
        weights[i] += step
        weights[j] -= step
        no_rise[i], no_fall[i] = BARRED * (step == rise), 0
        no_rise[j], no_fall[j] = 0, BARRED * (step == fall)
        # Row j can now rise, so the next top is above this floor. Ranks from there get finer as gaps close.
        best, floor = np.int32(0), gradient[j] - TOLERANCE
        for t in range(size):
            moved = gradient[t] - step * (own[i, t] - own[j, t])
            gradient[t], best = moved, max(best, _ranked(max(moved - no_rise[t] - floor, ZERO), t, places))
        i = np.uint32(best & places)
    bottom = BARRED
    for t in range(size):
        bottom = min(bottom, gradient[t] + no_fall[t])
    return weights, float(gradient[i] + bottom) / 2


@numba.njit(inline="always")
def _fetch(kernel: Floats, rows: Array, index: np.uint32, own: Floats, cached: Floats) -> None:
    """Fill one row of the pair's own kernel. Callers check `cached`, since a call counts references."""
    cached[index], source = 1, rows[index]
    for t in range(len(rows)):
        own[index, t] = kernel[source, rows[t]]


@numba.njit(inline="always")
def _ranked(merit: np.float32, place: int, places: np.int32) -> np.int32:
    """A merit of 0 or more, with its place in the last bits: an integer maximum is vectorised, an argmax not."""
    return np.int32((np.float32(merit).view(np.int32) & ~places) | place)
