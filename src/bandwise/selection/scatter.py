"""The linear criterion, log(det total / det within) (Wilks, 1932), and the searches for its best subsets.

A band adds the log ratio of what is left of its two scatters once the subset is regressed out. So the exhaustive
search removes two bands from both matrices by rank-one steps, and scores every pair of the rest in closed form.
The cost of a subset does not depend on the number of spectra or classes.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from math import comb

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bandwise.classifiers.components import class_means
from bandwise.classifiers.tuning import balanced_weights
from bandwise.data import Floats, Indices
from bandwise.data.threads import fit_threads, in_threads
from bandwise.execution.compiling import compiled
from bandwise.selection.constraints import Space

RIDGE = 1e-9  # of a band's variance: keeps dependent bands from dividing by rounding error
MOST_ENUMERATED = 4
MOST_SUBSETS = 3e9
MOST_MATRIX_BANDS = 2200
COARSE_BANDS = 256
BEAM = 24
NOISE_WINDOW = 11
FAINT = 0.01  # the variance given to several quantities together


@dataclass(frozen=True, eq=False)
class Scatter:
    """Factors of the class-balanced scatter of standardised bands. Whole matrices are built on request."""

    within: Floats  # (bands, spectra)
    between: Floats  # (bands, classes or quantities)
    _rows: dict[int, Floats] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, X: Floats, y: Indices) -> "Scatter":
        means = class_means(X, y)
        within = (X - means[y]).T * np.sqrt(balanced_weights(y))
        between = (means - means.mean(axis=0)).T / np.sqrt(len(means))
        spread = np.sqrt(np.vecdot(within, within) + np.vecdot(between, between))[:, None]
        return cls(np.ascontiguousarray(within / spread), between / spread)

    @classmethod
    def of_quantities(cls, X: Floats, y: Floats) -> "Scatter":
        """Here the criterion follows the mean R² of the columns of `y` (n, k), each by its own least squares."""
        bands, targets = _unit_columns(X).T, _unit_columns(y)
        if y.shape[1] > 1:  # a determinant near 1 follows the trace, so that no quantity counts for more
            targets *= np.sqrt(FAINT / y.shape[1])
        # Taking this much of each direction of the targets from the bands leaves within + between = total.
        directions, strengths, _ = np.linalg.svd(targets, full_matrices=False)
        taken = 1 - np.sqrt((1 - strengths**2).clip(0))
        within = bands - (bands @ directions * taken) @ directions.T
        return cls(np.ascontiguousarray(within), bands @ targets)

    def matrices(self, bands: Indices) -> Floats:
        """The total and the within-class scatter of some bands, stacked, as every such pair here is."""
        within, between = self.within[bands], self.between[bands]
        return _pair(within @ within.T + RIDGE * np.eye(len(bands)), between @ between.T)

    @cached_property
    def spreads(self) -> Floats:
        """Both diagonals."""
        return _pair(np.vecdot(self.within, self.within), np.vecdot(self.between, self.between))

    def rows(self, band: int) -> Floats:
        """One row of both."""
        if band not in self._rows:
            self._rows[band] = _pair(self.within @ self.within[band], self.between @ self.between[band])
        return self._rows[band]

    def noise_shares(self) -> Floats:
        """The share of each band's within-class scatter that the bands beside it do not explain."""
        bands, width = np.arange(len(self.within)), min(NOISE_WINDOW, len(self.within))
        windows = sliding_window_view(self.within, width, axis=0)
        precisions = np.linalg.inv(windows.mT @ windows + RIDGE * np.eye(width))
        window = np.clip(bands - width // 2, 0, len(windows) - 1)
        return 1 / (precisions[window, bands - window, bands - window] * (self.spreads[1] + RIDGE))

    def scores(self, subsets: Indices) -> Floats:
        """The criterion of each row of bands."""
        bands, places = np.unique(subsets, return_inverse=True)
        total, within = np.linalg.slogdet(self.matrices(bands)[:, places[:, :, None], places[:, None]])[1]
        return total - within

    def scores_with(self, subset: Indices) -> Floats:
        """The criterion of the subset joined by each band in turn."""
        cross = np.empty((2, len(subset), len(self.within)))
        for place, band in enumerate(subset.tolist()):
            cross[:, place] = self.rows(band)
        factors = np.linalg.cholesky(cross[:, :, subset] + RIDGE * np.eye(len(subset)))
        cross = np.linalg.inv(factors) @ cross
        left = np.maximum(self.spreads - np.vecdot(cross.mT, cross.mT), 0) + RIDGE
        total, within = np.log(left) + 2 * np.log(np.linalg.diagonal(factors)).sum(axis=1, keepdims=True)
        return total - within

    def best_subsets(self, space: Space, count: int, *, coarse: bool = False) -> Indices:
        """Good subsets of up to four bands, best first. A long spectrum, or any if `coarse`, is thinned."""
        if count == 1:
            return np.argsort(-self.scores_with(np.arange(0)), kind="stable")[:, None]
        whole = can_enumerate(len(space), count) and not coarse
        bands = np.arange(len(space)) if whole else space.spread_over(COARSE_BANDS)
        return bands[enumerate_subsets(self.matrices(bands), count, space[bands].below)]

    def grow(self, space: Space, subsets: Indices) -> Indices:
        """One step of a beam search: the best subsets that have one band more, best first."""
        scores = [np.where(space.free(subset), self.scores_with(subset), -np.inf) for subset in subsets]
        table = np.reshape(scores, (len(subsets), len(space)))
        best = np.argsort(-table, axis=None, kind="stable")[: min(np.isfinite(table).sum(), 50 * BEAM)]
        parents, bands = np.divmod(best, len(space))
        return np.sort(np.column_stack([subsets[parents], bands]), axis=1)

    def forward_selection(self, space: Space, count: int) -> Indices:
        """Add the best band each time, regressing it out of the rest, so that a large count stays cheap."""
        chosen: list[int] = []
        spreads, factors = self.spreads.copy(), np.empty((2, count, len(space)))
        for size in range(count):
            left, known = spreads.clip(0) + RIDGE, factors[:, :size]
            band = space.first_fitting(np.argsort(left[1] / left[0], kind="stable"), chosen, count)
            explained = (known[:, None, :, band] @ known)[:, 0]
            factors[:, size] = (self.rows(band) - explained) / np.sqrt(left[:, [band]])
            spreads -= factors[:, size] ** 2
            chosen.append(band)
        return np.sort(chosen)

    def swap_to_best(self, space: Space, subset: Indices) -> tuple[Indices, float]:
        """Replace one band at a time by the best other, until none helps. Also gives the score reached."""
        best, settled = -np.inf, 0
        while settled < len(subset):
            rest = subset[1:]
            scores = np.where(space.free(rest), self.scores_with(rest), -np.inf)
            if scores.max() > best + 1e-8:
                subset, best, settled = np.append(rest, scores.argmax()), scores.max(), 1
            else:
                subset, settled = np.roll(subset, -1), settled + 1
        return np.sort(subset), float(best)


def _pair(within: Floats, between: Floats) -> Floats:
    return np.stack([within + between, within])


def _unit_columns(values: Floats) -> Floats:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / np.linalg.norm(centred, axis=0)


def can_enumerate(bands: int, count: int) -> bool:
    fits = count == 1 or (bands <= MOST_MATRIX_BANDS and comb(bands, count) <= MOST_SUBSETS)
    return count <= MOST_ENUMERATED and fits


def distinct_subsets(subsets: Indices, most: int, radius: int) -> Indices:
    """The first `most` rows that differ from all earlier kept ones by more than `radius` in some band."""
    return subsets[_distinct_rows(np.ascontiguousarray(subsets[: 30 * most], np.int64), most, radius)]


@compiled()
def _distinct_rows(subsets: Indices, most: int, radius: int) -> Indices:
    kept, count = np.empty(most, np.int64), 0
    for row in range(len(subsets)):
        for place in range(count - 1, -1, -1):
            shift = 0
            for band in range(subsets.shape[1]):
                shift = max(shift, abs(subsets[row, band] - subsets[kept[place], band]))
            if shift <= radius:
                break
        else:
            kept[count], count = row, count + 1
            if count == most:
                break
    return kept[:count]


def enumerate_subsets(scatters: Floats, count: int, below: Indices) -> Indices:
    """The best subset of two to four for each choice of its highest bands, best first.

    Rows rise. Band `a` may stand below band `b` where `a < below[b]`. These searches work on Wilks' lambda
    itself, det within / det total, which is least for the best and infinite where there is no subset.
    """
    subsets: Indices
    lambdas: Floats
    bands = np.arange(scatters.shape[1])
    if count == 2:
        total, within = (np.outer(part.diagonal(), part.diagonal()) - part**2 for part in scatters)
        pairs = np.divide(within, total, out=np.full_like(total, np.inf), where=bands < below[:, None])
        subsets, lambdas = np.column_stack([pairs.argmin(axis=1), bands]), pairs.min(axis=1)
    elif count == 3:
        subsets, lambdas = _best_triples(scatters[0], scatters[1], below)
    else:
        search = partial(_best_quadruples, scatters[0], scatters[1], below)
        found = in_threads(search, range(len(bands))[::-1], fit_threads())
        subsets, lambdas = (np.concatenate(part) for part in zip(*found, strict=True))
    return subsets[np.argsort(lambdas, kind="stable")[: np.isfinite(lambdas).sum()]]


def _best_quadruples(total: Floats, within: Floats, below: Indices, top: int) -> tuple[Indices, Floats]:
    size = below[top]
    triples, lambdas = _best_triples(_without(total, top, size), _without(within, top, size), below)
    return np.column_stack([triples, np.full(size, top)]), lambdas * within[top, top] / total[top, top]


@compiled(fastmath={"contract"}, error_model="numpy")
def _without(scatter: Floats, band: int, size: int) -> Floats:
    """The lower triangle for the first `size` bands, with `band` regressed out."""
    left, row = np.empty((size, size)), scatter[band]
    for a in range(size):
        slope = row[a] / row[band]
        for b in range(a + 1):
            left[a, b] = scatter[a, b] - slope * row[b]
    return left


@compiled(fastmath={"contract"}, error_model="numpy")
def _best_triples(total: Floats, within: Floats, below: Indices) -> tuple[Indices, Floats]:
    """For each band, the best two below it, and the lambda of the three."""
    size = len(total)
    triples, lambdas = np.zeros((size, 3), np.int64), np.empty(size)
    total_left, within_left, lead = np.empty(size), np.empty(size), 0
    for top in range(size):
        u, v = total[top], within[top]
        per_total, per_within = 1 / u[top], 1 / v[top]
        for a in range(below[top]):
            total_left[a] = total[a, a] - u[a] * per_total * u[a]
            within_left[a] = within[a, a] - v[a] * per_within * v[a]
        best = 2.0  # no pair's lambda is over 1
        for step in range(below[top], 0, -1):
            a = lead if step == below[top] else step  # the last winner goes first: it sets a high bar
            ua, va, total_a, within_a = u[a] * per_total, v[a] * per_within, total_left[a], within_left[a]
            # Few rows hold a better pair, so a first pass without division or branches only asks whether.
            better = False
            for b in range(below[a]):
                t, w = total[a, b] - ua * u[b], within[a, b] - va * v[b]
                better |= within_a * within_left[b] - w * w < best * (total_a * total_left[b] - t * t)
            for b in range(below[a] if better else 0):
                t, w = total[a, b] - ua * u[b], within[a, b] - va * v[b]
                pair = (within_a * within_left[b] - w * w) / (total_a * total_left[b] - t * t)
                if 0 < pair < best:
                    best, lead = pair, a
                    triples[top, 0], triples[top, 1], triples[top, 2] = b, a, top
        lambdas[top] = best * v[top] * per_total if best < 2 else np.inf
    return triples, lambdas
