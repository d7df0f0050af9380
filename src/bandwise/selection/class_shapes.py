"""A quick nonlinear score of a subset: the log loss of one Student t density per class.

Unlike the linear criterion, it sees classes that differ in shape, and gives nothing for parting
classes further once they no longer overlap. Heavy tails keep an odd spectrum from deciding.
"""

import numpy as np

from bandwise.data import Floats, Indices
from bandwise.io.compiling import compiled

POOLED_ROWS = 8.0  # each class's covariance is drawn to the pooled one as if by this many spectra
FREEDOM = 12.0  # with four bands, the density falls as the eighth power
DOUBT = 0.03  # bounds one spectrum's loss


@compiled(fastmath=True, error_model="numpy")
def shape_losses(bands: Floats, starts: Indices, subsets: Indices) -> Floats:
    """`bands` is (bands, spectra), standardised float32, with the spectra class by class from `starts`."""
    spectra, classes, size = bands.shape[1], len(starts) - 1, subsets.shape[1]
    losses = np.zeros(len(subsets))
    means, scatters = np.empty((classes, size), np.float32), np.empty((classes, size, size))
    pooled, factor = np.empty((size, size)), np.empty((size, size))
    white, distance = np.empty((size, spectra), np.float32), np.empty(spectra, np.float32)
    own, total = np.empty(spectra), np.empty(spectra)
    for row in range(len(subsets)):
        subset = subsets[row]
        pooled.fill(0)
        for c in range(classes):
            for a in range(size):
                x, moment = bands[subset[a], starts[c] : starts[c + 1]], 0.0
                for i in range(len(x)):
                    moment += x[i]
                means[c, a] = moment / len(x)
                for b in range(a + 1):
                    other, moment = bands[subset[b], starts[c] : starts[c + 1]], 0.0
                    mean, other_mean = np.float64(means[c, a]), np.float64(means[c, b])
                    for i in range(len(x)):
                        moment += (x[i] - mean) * (other[i] - other_mean)
                    scatters[c, a, b] = moment
                    pooled[a, b] += moment / max(spectra - classes, 1)
        total.fill(1e-300)
        for c in range(classes):
            distance.fill(0)
            height, rows = 1.0, starts[c + 1] - starts[c] - 1 + POOLED_ROWS
            # Cholesky's factor, row by row, each row whitening one more band.
            for a in range(size):
                x, z, centre = bands[subset[a]], white[a], means[c, a]
                for i in range(spectra):
                    z[i] = x[i] - centre
                for b in range(a + 1):
                    left = (scatters[c, a, b] + POOLED_ROWS * pooled[a, b]) / rows
                    for e in range(b):
                        left -= factor[a, e] * factor[b, e]
                    factor[a, b] = left / factor[b, b] if b < a else np.sqrt(max(left, 0.0) + 1e-9)
                for b in range(a):
                    earlier, weight = white[b], np.float32(factor[a, b])
                    for i in range(spectra):
                        z[i] -= weight * earlier[i]
                height /= factor[a, a]
                weight = np.float32(1 / factor[a, a])
                for i in range(spectra):
                    z[i] *= weight
                    distance[i] += z[i] * z[i]
            for i in range(spectra):
                density = height * (FREEDOM / (FREEDOM + distance[i])) ** 8
                total[i] += density
                if starts[c] <= i < starts[c + 1]:
                    own[i] = density
        for c in range(classes):
            for i in range(starts[c], starts[c + 1]):
                losses[row] -= np.log(own[i] / total[i] + DOUBT) / (classes * (starts[c + 1] - starts[c]))
    return losses
