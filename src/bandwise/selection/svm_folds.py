"""Cross-validated SVMs on a shared kernel, for the tens of thousands of fits that MLPW-SR makes.

The solver is LIBSVM's (Fan, Chen and Lin, 2005) for kernels with a unit diagonal. At this size,
scikit-learn's checks, copies and double precision would cost many times the solving.
"""

import numba
import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.execution.compiling import compiled

TOLERANCE = np.float32(1e-3)  # scikit-learn's default
MOST_STEPS_PER_ROW = 200
ZERO, BARRED = np.float32(0), np.float32(1e30)
OVER_ONE = np.float32(1.000001)  # the kernel's diagonal, such that equal rows do not divide by 0
# Without the flags that assume away infinities and signed zeros.
FAST = {"contract", "reassoc", "arcp"}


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
    weights, slope, no_rise, no_fall, cached = work[0], work[1], work[2], work[3], work[4]
    own = cache[: size * size].reshape(size, size)
    for t in range(size):
        slope[t] = 1 if bounds[t] > 0 else -1
        no_rise[t], no_fall[t] = BARRED * (bounds[t] < 0), BARRED * (bounds[t] > 0)
    places = np.int32(1)
    while places < size - 1:
        places = np.int32(2 * places + 1)
    i = np.uint32(0)
    for _ in range(MOST_STEPS_PER_ROW * size):
        if not cached[i]:
            _fetch(kernel, rows, i, own, cached)
        top, best, unsettled = slope[i], np.int32(0), False
        for t in range(size):
            gap = max(top - slope[t] - no_fall[t], ZERO)
            unsettled |= bool(gap > TOLERANCE)
            best = max(best, _ranked(gap * gap / (OVER_ONE - own[i, t]), t, places))
        if not unsettled:
            break
        j = np.uint32(best & places)
        if not cached[j]:
            _fetch(kernel, rows, j, own, cached)
        rise, fall = max(bounds[i], ZERO) - weights[i], weights[j] - min(bounds[j], ZERO)
        step = min(rise, fall, (top - slope[j]) / (np.float32(2) * (OVER_ONE - own[i, j])))
        weights[i] += step
        weights[j] -= step
        no_rise[i], no_fall[i] = BARRED * (step == rise), 0
        no_rise[j], no_fall[j] = 0, BARRED * (step == fall)
        # Row j can now rise, so the next top is above this floor. Ranks from there get finer as gaps close.
        best, floor = np.int32(0), slope[j] - TOLERANCE
        for t in range(size):
            moved = slope[t] - step * (own[i, t] - own[j, t])
            slope[t], best = moved, max(best, _ranked(max(moved - no_rise[t] - floor, ZERO), t, places))
        i = np.uint32(best & places)
    bottom = BARRED
    for t in range(size):
        bottom = min(bottom, slope[t] + no_fall[t])
    return weights, float(slope[i] + bottom) / 2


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
