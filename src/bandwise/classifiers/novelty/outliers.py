"""Finding the failed scans in training data."""

import numpy as np

from bandwise.classifiers.novelty.distances import DIM, LEAST_SPECTRUM_BANDS, View, inverse_root
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Array, Floats, Indices
from bandwise.data.blocks import row_blocks
from bandwise.ridge.gaussian import squared_distances
from bandwise.runtime.reasons import FLAT, NOISY, TOO_STRONG, TOO_WEAK, levels

OTHER_SHAPE = "unlike its class"
MOST_ROWS = 2000
MOST_COLUMNS = 128
LEAST_ROWS = 12
SHRINKAGE = 0.05
TRUSTED = 0.8  # the share of rows, the nearest, that the covariance is taken from
SHAPE_FACTOR = 5.0  # how many times the usual distance is gross
LEVEL_FACTOR = 10.0  # and how many times the usual size, contrast or noise
DEVIATIONS = 3.5  # either must also be this many robust standard deviations (Iglewicz and Hoaglin, 1993)
COMPANY = 0.05  # a scan that is like this share of the rows is a kind of product, not a failure


def gross_outliers(X: Floats, y: Indices, groups: Indices, seed: int | None) -> dict[int, str]:
    """The rows that lie many times farther from their class than is usual, each with the reason."""
    if len(X) < LEAST_ROWS:
        return {}
    sample = balanced_rows(y, MOST_ROWS, seed)
    found = dict.fromkeys(_far_in_shape(X, y, groups, sample).tolist(), OTHER_SHAPE)
    if X.shape[1] >= LEAST_SPECTRUM_BANDS:
        size, contrast, noise = np.log(levels(X) + 1e-5 * np.abs(X[sample]).mean() + 1e-30).T
        # Of several reasons, the last stands.
        for reason, logs in ((NOISY, noise), (FLAT, -contrast), (TOO_WEAK, -size), (TOO_STRONG, size)):
            gross = logs > _gross_limits(logs, y, LEVEL_FACTOR)
            if gross.mean() < 2 * COMPANY:
                found |= dict.fromkeys(np.flatnonzero(gross).tolist(), reason)
    return dict(sorted(found.items()))


def _far_in_shape(X: Floats, y: Indices, groups: Indices, sample: Indices) -> Indices:
    """Robust distances, by the concentration steps of Rousseeuw and Van Driessen (1999)."""
    bands = X.shape[1]
    view = View("snv" if bands >= LEAST_SPECTRUM_BANDS else "none", (0, bands), -(-bands // MOST_COLUMNS))
    with np.errstate(invalid="ignore"):
        least_length = DIM * float(np.quantile(view.apply(X[sample])[1], 0.9)) or 1.0
    values = np.vstack([view.apply(X[rows], least_length)[0] for rows in row_blocks(*X.shape)])
    medians = _class_medians(values[sample], y[sample])
    residuals = values[sample] - medians[y[sample]]
    squares = np.vecdot(residuals, residuals)
    if np.median(squares) == 0:
        return sample[:0]
    for _ in range(2):
        trusted = squares <= np.quantile(squares, TRUSTED)
        scatter = residuals[trusted].T @ residuals[trusted]
        whitening = inverse_root(scatter + SHRINKAGE * scatter.trace() * np.eye(len(scatter)))
        squares = np.sum((residuals @ whitening) ** 2, axis=1)
        squares[trusted] /= 1 - squares[trusted]  # as if held out, like the others
    points = values @ whitening
    logs = np.sum((points - (medians @ whitening)[y]) ** 2, axis=1)
    logs[sample] = squares
    logs = np.log(logs + 1e-4 * np.median(squares)) / 2
    limits = _gross_limits(logs, y, SHAPE_FACTOR)
    far = np.flatnonzero(logs > limits)
    alone: list[Array] = [np.zeros(0, bool)]
    for block in row_blocks(len(far), len(sample), 2**20):
        rows = far[block]
        near = squared_distances(points[rows], points[sample]) < (np.exp(limits[rows, None]) / 2) ** 2
        company = np.sum(near & (groups[rows, None] != groups[sample]), axis=1)
        alone.append(company < max(COMPANY * len(sample), 3))
    return far[np.concatenate(alone)]


def _gross_limits(logs: Floats, y: Indices, factor: float) -> Floats:
    """For each row. A class that is tighter than the others has their limit, and no class loses half."""
    usual = _class_medians(logs, y)[y]
    deviation = 1.4826 * np.median(np.abs(logs - usual))
    return np.maximum(usual, np.median(logs)) + max(np.log(factor), DEVIATIONS * deviation)


def _class_medians(values: Floats, y: Indices) -> Floats:
    return np.array([np.median(values[y == index], axis=0) for index in range(y.max() + 1)])
