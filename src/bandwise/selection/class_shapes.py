"""A quick nonlinear score of a subset: the log loss of one Student t density per class.

Unlike the linear criterion, it sees classes that differ in shape, and gives nothing for parting
classes further once they no longer overlap. Heavy tails keep an odd spectrum from deciding.
"""

import numpy as np

from bandwise.data import Floats, Indices
from bandwise.execution.compiling import compiled

POOLED_ROWS = 8.0  # each class's covariance is drawn to the pooled one as if by this many spectra
DEGREES = 12.0  # degrees of freedom: with four bands, the density falls as the eighth power
FLOOR = 0.03  # added to a probability, it bounds one spectrum's loss
FACTORS = 128  # this many probabilities multiply without underflow, so they can share one logarithm


@compiled(fastmath=True, error_model="numpy")
def shape_losses(bands: Floats, starts: Indices, ridges: Floats, subsets: Indices) -> Floats:
    """`bands` is (bands, spectra), standardised float32, with the spectra class by class from `starts`.

    A band's variance in each class grows by its share `ridges` of the pooled one.
    Bands are whitened one by one, so a subset that differs from the one before in its last band alone
    costs only that band.
    """
    spectra, classes, size = bands.shape[1], len(starts) - 1, subsets.shape[1]
    losses = np.empty(len(subsets))
    means, spreads = np.empty((classes, size), np.float32), np.empty((classes, size))
    whiten = np.empty((classes, size, size))
    distances = np.empty((classes, spectra), np.float32)  # squared, over all bands but the last
    z, own, total = np.empty(spectra, np.float32), np.empty(spectra), np.empty(spectra)
    for row in range(len(subsets)):
        subset, known = subsets[row], row > 0
        for a in range(size - 1):
            known = known and subset[a] == subsets[row - 1, a]
        if not known:
            distances.fill(0)
        total.fill(1e-300)
        for a in range(size - 1 if known else 0, size):
            _moments(bands, starts, ridges, subset[: a + 1], means, spreads)
            for c in range(classes):
                _extend(whiten[c], spreads[c], a)
                z.fill(0)
                height, distance = 1.0, distances[c]
                for b in range(a + 1):
                    x, mean, weight = bands[subset[b]], means[c, b], np.float32(whiten[c, a, b])
                    height *= whiten[c, b, b]
                    for i in range(spectra):
                        z[i] += weight * (x[i] - mean)
                if a < size - 1:
                    for i in range(spectra):
                        distance[i] += z[i] * z[i]
                    continue
                first, end = starts[c], starts[c + 1]
                for i in range(spectra):
                    kernel = np.float32(DEGREES) / (np.float32(DEGREES) + distance[i] + z[i] * z[i])
                    density = height * np.float64(kernel) ** 8
                    total[i] += density
                    if first <= i < end:
                        own[i] = density
        losses[row] = _log_loss(own, total, starts)
    return losses


@compiled(fastmath=True, error_model="numpy")
def _moments(
    bands: Floats, starts: Indices, ridges: Floats, subset: Indices, means: Floats, spreads: Floats
) -> None:
    """Set each class's mean of the subset's last band, and its covariance with each band of the subset."""
    classes, last = len(starts) - 1, len(subset) - 1
    for b in range(last, -1, -1):
        pooled = 0.0
        for c in range(classes):
            first, end = starts[c], starts[c + 1]
            x, other = bands[subset[last], first:end], bands[subset[b], first:end]
            if b == last:
                moment = 0.0
                for i in range(len(x)):
                    moment += x[i]
                means[c, last] = moment / len(x)
            mean, other_mean, moment = np.float64(means[c, last]), np.float64(means[c, b]), 0.0
            for i in range(len(x)):
                moment += (x[i] - mean) * (other[i] - other_mean)
            spreads[c, b] = moment
            pooled += moment / max(starts[-1] - classes, 1)
        for c in range(classes):
            rows = starts[c + 1] - starts[c] - 1 + POOLED_ROWS
            spreads[c, b] = (spreads[c, b] + POOLED_ROWS * pooled) / rows
            if b == last:
                spreads[c, b] += ridges[subset[b]] * pooled


@compiled(fastmath=True, error_model="numpy")
def _extend(whiten: Floats, spread: Floats, a: int) -> None:
    """Set row `a` of the inverse of Cholesky's factor, from row `a` of the covariance."""
    left = spread[a]
    for b in range(a):
        shared, whiten[a, b] = 0.0, 0.0
        for e in range(b + 1):
            shared += whiten[b, e] * spread[e]
        for e in range(b + 1):
            whiten[a, e] -= shared * whiten[b, e]
        left -= shared * shared
    whiten[a, a] = scale = 1 / np.sqrt(max(left, 0.0) + 1e-9)
    for b in range(a):
        whiten[a, b] *= scale


@compiled(fastmath=True, error_model="numpy")
def _log_loss(own: Floats, total: Floats, starts: Indices) -> float:
    loss = 0.0
    for c in range(len(starts) - 1):
        for first in range(starts[c], starts[c + 1], FACTORS):
            end, product = min(first + FACTORS, starts[c + 1]), 1.0
            mine, everyone = own[first:end], total[first:end]
            for i in range(len(mine)):
                product *= mine[i] / everyone[i] + FLOOR
            loss -= np.log(product) / (starts[c + 1] - starts[c])
    return loss / (len(starts) - 1)
