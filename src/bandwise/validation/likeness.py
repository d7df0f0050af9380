"""Whether the spectra of a proposed group are more alike than others of their stratum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bandwise.data import Floats, Indices

COMPONENTS = 16
MOST_BANDS = 128  # wider spectra are binned
MOST_ROWS = 2000  # that the components are found on
LEAST_CORRELATION = 0.1  # below it, splitting a group hardly flatters a score
USUAL_CORRELATION = 0.25  # real replicates reach it even from a handheld scanner
CONFIRMING_ERRORS = 4.5  # standard errors; hundreds of groupings may be tried on one table
REFUTING_ERRORS = 2.0


@dataclass(frozen=True)
class Likeness:
    """The intraclass correlation of a grouping, its standard error, and the log-likelihood that it adds."""

    correlation: float = 0.0
    error: float = np.inf
    gain: float = 0.0

    @property
    def confirmed(self) -> bool:
        return self.correlation >= max(LEAST_CORRELATION, CONFIRMING_ERRORS * self.error)

    @property
    def refuted(self) -> bool:
        most = self.correlation + REFUTING_ERRORS * self.error
        return self.correlation < LEAST_CORRELATION and most < USUAL_CORRELATION


def directions(values: Floats, conditions: Sequence[Indices]) -> Floats:
    """How each spectrum departs from the means of its `conditions`, as a whitened vector of length 1.

    Only the direction is kept, so that a failed scan counts no more than any other. A gap gives zeros.
    """
    if values.shape[1] < 2:
        return np.zeros((len(values), 0), np.float32)
    with np.errstate(all="ignore"):
        if values.shape[1] > MOST_BANDS:
            values = np.add.reduceat(
                values, np.arange(0, values.shape[1], -(-values.shape[1] // MOST_BANDS)), axis=1
            )
        usable = np.isfinite(values).all(axis=1) & (values.max(axis=1) > values.min(axis=1))
    if usable.sum() < 8:
        return np.zeros((len(values), 0), np.float32)
    residuals = values[usable].astype(np.float64)
    for condition in conditions:
        levels = np.unique(condition[usable], return_inverse=True)[1]
        residuals -= (group_sums(residuals, levels) / np.bincount(levels)[:, None])[levels]
    some = np.random.default_rng(0).permutation(len(residuals))[:MOST_ROWS]
    spread = np.abs(residuals[some]).mean(axis=0)
    residuals /= np.where(spread > 0, spread, np.inf)
    signs = unit_length(residuals[some])
    variances, axes = np.linalg.eigh(signs.T @ signs)
    variances, axes = variances[::-1].clip(1e-12), axes[:, ::-1]
    count = min(COMPONENTS, len(some) // 3, len(variances))
    # Components that hardly stand above the noise would only dilute the others.
    noise = variances[count] if count < len(variances) else 0.0
    weights = np.sqrt(variances[:count] - noise) / variances[:count]
    result = np.zeros((len(values), count), np.float32)
    result[usable] = unit_length(residuals @ (axes[:, :count] * weights))
    return result


def group_sums(values: Floats, ids: Indices) -> Floats:
    """The sum of the rows of each group, for ids from 0."""
    members = sparse.csc_array((np.ones(len(ids), values.dtype), ids, np.arange(len(ids) + 1)))
    return np.asarray(members @ values)


def unit_length(vectors: Floats) -> Floats:
    """Each row divided by its length. Zeros stay zeros."""
    return vectors / np.sqrt(np.vecdot(vectors, vectors)).clip(1e-30)[:, None]


def likeness(vectors: Floats, ids: Indices, strata: Indices) -> Likeness:
    """Compare the cosines within each group with those between it and the next group of its stratum.

    `ids` run from 0 in the order of the names or values that they stand for. A drift in time, or a measured
    value that shows in the spectra, makes neighbouring groups alike too, and so does not count.
    """
    sizes = np.bincount(ids, weights=np.vecdot(vectors, vectors)).round()
    stratum = np.empty(len(sizes), np.intp)
    stratum[ids] = strata
    order = np.argsort(stratum, kind="stable")
    order = order[sizes[order] > 0]
    sums, sizes, stratum = group_sums(vectors, ids)[order], sizes[order], stratum[order]
    degrees = sizes - 1  # of freedom, by which each group is weighted
    links = (degrees[:-1] + degrees[1:]) * (stratum[:-1] == stratum[1:])
    if not links.any():
        return Likeness()
    within = np.sum((np.vecdot(sums, sums) - sizes) / sizes) / degrees.sum()
    pairs = sizes[:-1] * sizes[1:]
    between = min(np.sum(links * np.vecdot(sums[:-1], sums[1:]) / pairs) / links.sum(), 0.99)
    some = vectors[:: -(-len(vectors) // MOST_ROWS)]
    moments = some.T @ some
    chance = np.sum(moments**2) / max(np.trace(moments), 1) ** 2  # the variance of a cosine of unrelated rows
    variance = np.sum(2 * degrees / sizes) / degrees.sum() ** 2 + np.sum(links**2 / pairs) / links.sum() ** 2
    correlation = (within - between) / (1 - between)
    share = np.clip(correlation, 0, 0.99)
    gain = -np.sum(degrees * np.log1p(-share) + np.log1p(degrees * share)) / 2
    return Likeness(float(correlation), float(np.sqrt(chance * variance)), float(gain))
