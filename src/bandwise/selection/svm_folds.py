"""Cross-validated SVMs on a shared kernel, for the tens of thousands of fits that MLPW-SR makes.

The solver is LIBSVM's (Fan, Chen and Lin, 2005) for kernels with a unit diagonal. At this size,
scikit-learn's checks, copies and double precision would cost many times the solving.
"""

import numba
import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.io.compiling import compiled

TOLERANCE = 1e-3  # scikit-learn's default
MOST_STEPS_PER_ROW = 200
BARRED = np.float32(1e30)
# Without the flags that assume away infinities and signed zeros.
FAST = {"contract", "reassoc", "arcp"}


@compiled(error_model="numpy")
def held_out_error(kernel: Floats, starts: Indices, folds: Indices, cost: float, give_up: float) -> float:
    """The class-balanced error of one-against-one SVMs with class-balanced costs.

    Rows come class by class from `starts`; `folds` gives each row's fold, or -1 where it always trains.
    Once the error passes `give_up`, the remaining folds are skipped.
    """
    rows, classes = len(kernel), len(starts) - 1
    y, tested = np.empty(rows, np.int64), np.zeros(classes)
    for c in range(classes):
        for i in range(starts[c], starts[c + 1]):
            y[i] = c
            tested[c] += folds[i] >= 0
    tested_classes, error = np.count_nonzero(tested), 0.0
    cache, margins = np.empty(rows * rows, np.float32), np.empty(rows, np.float32)
    pair, bounds = np.empty(rows, np.uint32), np.empty(rows, np.float32)
    for fold in range(folds.max() + 1):
        test = np.flatnonzero(folds == fold)
        votes, sizes = np.zeros((len(test), classes)), np.zeros(classes)
        for i in range(rows):
            sizes[y[i]] += folds[i] != fold
        for a in range(classes):
            for b in range(a + 1, classes):
                size = 0
                for c, sign in ((a, 1), (b, -1)):
                    bound = sign * cost * sizes.mean() / sizes[c]
                    for i in range(starts[c], starts[c + 1]):
                        if folds[i] != fold:
                            pair[size], bounds[size] = i, bound
                            size += 1
                weights, bias = _solve(kernel, pair[:size], bounds, cache)
                margins.fill(bias)
                for i in range(size):
                    weight, row = weights[i], kernel[pair[i]]
                    for t in range(rows if weight else 0):  # a whole row is quicker than picking from it
                        margins[t] += weight * row[t]
                for t in range(len(test)):
                    votes[t, a if margins[test[t]] > 0 else b] += 1
        for t in range(len(test)):
            if votes[t].argmax() != y[test[t]]:
                error += 1 / (tested_classes * tested[y[test[t]]])
        if error > give_up:
            break
    return error


@compiled(fastmath=FAST, error_model="numpy")
def _solve(kernel: Floats, rows: Array, bounds: Floats, cache: Floats) -> tuple[Floats, float]:
    """Signed weights, each between 0 and its signed bound, and the bias."""
    size = len(rows)
    weights, slope = np.zeros(size, np.float32), np.empty(size, np.float32)
    # 0 where a weight can rise (or fall), and huge where it cannot, so that the loops need no branches.
    no_rise, no_fall = np.empty(size, np.float32), np.empty(size, np.float32)
    merit, cached = np.empty(size, np.float32), np.zeros(size, np.bool_)
    bits = merit.view(np.int32)
    for t in range(size):
        slope[t] = 1 if bounds[t] > 0 else -1
        no_rise[t], no_fall[t] = BARRED * (bounds[t] < 0), BARRED * (bounds[t] > 0)
        merit[t] = slope[t] - no_rise[t]
    top = np.float32(0)
    for _ in range(MOST_STEPS_PER_ROW * size):
        i = _argmax(bits)
        top, row_i, unsettled = slope[i], _row(kernel, rows, i, cache, cached), False
        for t in range(size):
            gap = max(top - slope[t] - no_fall[t], np.float32(0))
            unsettled |= bool(gap > np.float32(TOLERANCE))
            merit[t] = gap * gap / (np.float32(1.000001) - row_i[t])
        if not unsettled:
            break
        j = _argmax(bits)
        row_j = _row(kernel, rows, j, cache, cached)
        rise, fall = max(bounds[i], np.float32(0)) - weights[i], weights[j] - min(bounds[j], np.float32(0))
        step = min(rise, fall, (top - slope[j]) / (np.float32(2) * (np.float32(1.000001) - row_i[j])))
        weights[i] += step
        weights[j] -= step
        no_rise[i], no_fall[i] = BARRED * (step == rise), 0
        no_rise[j], no_fall[j] = 0, BARRED * (step == fall)
        for t in range(size):
            slope[t] -= step * (row_i[t] - row_j[t])
            merit[t] = slope[t] - no_rise[t]
    bottom = BARRED
    for t in range(size):
        bottom = min(bottom, slope[t] + no_fall[t])
    return weights, float(top + bottom) / 2


@numba.njit(inline="always")
def _row(kernel: Floats, rows: Array, index: int, cache: Floats, cached: Array) -> Floats:
    row = cache[index * len(rows) : (index + 1) * len(rows)]
    if not cached[index]:
        cached[index], source = True, kernel[rows[index]]
        for t in range(len(rows)):
            row[t] = source[rows[t]]
    return row


@numba.njit(inline="always")
def _argmax(bits: Array) -> int:
    """Of float32 values seen as integers: an integer maximum is vectorised, where a float argmax is not."""
    best = np.int64(-(2**63))
    for t in range(len(bits)):
        ordered = bits[t] ^ ((bits[t] >> 31) & 0x7FFFFFFF)
        best = max(best, (np.int64(ordered) << 32) | t)
    return int(best & 0xFFFFFFFF)
