"""The linear criterion, trace(total⁻¹ between) (Pillai, 1955), and the searches for its best subsets.

A band adds the share that is left of it once the subset is regressed out. So the exhaustive search removes
two bands from both scatter matrices by rank-one steps, and scores every pair of the rest in closed form.
The cost of a subset does not depend on the number of spectra or classes.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import comb

import numpy as np
from scipy.spatial.distance import cdist

from bandwise.classifiers.components import class_means
from bandwise.classifiers.tuning import balanced_weights
from bandwise.data import Floats, Indices
from bandwise.execution.compiling import compiled
from bandwise.selection.base import each
from bandwise.selection.constraints import Space

RIDGE = 1e-9  # of a band's variance: keeps dependent bands from dividing by rounding error
MOST_ENUMERATED = 4
MOST_SUBSETS = 3e9
MOST_MATRIX_BANDS = 2200
COARSE_BANDS = 256
BEAM = 24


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
        """Here the criterion is the mean R² of the columns of `y` (n, k), each by its own least squares."""
        bands, targets = _unit_columns(X).T, _unit_columns(y) / np.sqrt(y.shape[1])
        # Taking this much of each direction of the targets from the bands leaves within + between = total.
        directions, strengths, _ = np.linalg.svd(targets, full_matrices=False)
        taken = 1 - np.sqrt((1 - strengths**2).clip(0))
        within = bands - (bands @ directions * taken) @ directions.T
        return cls(np.ascontiguousarray(within), bands @ targets)

    def matrices(self, bands: Indices) -> tuple[Floats, Floats]:
        """The total and the between-class scatter of some bands."""
        within, between = self.within[bands], self.between[bands] @ self.between[bands].T
        return within @ within.T + between + RIDGE * np.eye(len(bands)), between

    @cached_property
    def spread(self) -> Floats:
        """The total scatter's diagonal."""
        return np.vecdot(self.within, self.within) + np.vecdot(self.between, self.between)

    def row(self, band: int) -> Floats:
        """One row of the total scatter."""
        if band not in self._rows:
            self._rows[band] = self.within @ self.within[band] + self.between @ self.between[band]
        return self._rows[band]

    def scores_with(self, subset: Indices) -> Floats:
        """The criterion of the subset joined by each band in turn."""
        cross = np.array([self.row(band) for band in subset.tolist()]).reshape(len(subset), len(self.within))
        whiten = np.linalg.inv(np.linalg.cholesky(cross[:, subset] + RIDGE * np.eye(len(subset))))
        cross, held = whiten @ cross, whiten @ self.between[subset]
        left = self.between - cross.T @ held
        spread = np.maximum(self.spread - np.vecdot(cross.T, cross.T), 0) + RIDGE
        return np.sum(held**2) + np.vecdot(left, left) / spread

    def stressing_confusions(self, subset: Indices) -> "Scatter":
        """With each pair of classes weighted by how much `subset` confuses it (after Loog et al., 2001).

        The plain criterion goes on rewarding classes that are far apart already.
        """
        total, between = self.matrices(subset)
        means = np.linalg.solve(np.linalg.cholesky(total - between), self.between[subset]).T
        distances = cdist(means, means, "sqeuclidean") * len(means)
        np.fill_diagonal(distances, np.inf)
        weights = np.exp((distances.min() - distances) / 8) / np.sqrt(distances + 1)
        strengths, contrasts = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)
        return replace(self, between=self.between @ contrasts * np.sqrt(strengths.clip(0) / strengths[-1]))

    def best_subsets(self, space: Space, count: int, *, coarse: bool = False) -> Indices:
        """Good subsets of up to four bands, best first. A long spectrum, or any if `coarse`, is thinned."""
        if count == 1:
            return np.argsort(-self.scores_with(np.arange(0)), kind="stable")[:, None]
        whole = can_enumerate(len(space), count) and not coarse
        bands = np.arange(len(space)) if whole else space.spread_over(COARSE_BANDS)
        return bands[enumerate_subsets(*self.matrices(bands), count, space[bands].below)]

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
        left, spread, factor = self.between.copy(), self.spread.copy(), np.empty((count, len(space)))
        for size in range(count):
            merit = np.vecdot(left, left) / (spread.clip(0) + RIDGE)
            band = space.first_fitting(np.argsort(-merit, kind="stable"), chosen, count)
            scale = (max(spread[band], 0) + RIDGE) ** -0.5
            factor[size] = (self.row(band) - factor[:size, band] @ factor[:size]) * scale
            left -= np.outer(factor[size], left[band] * scale)
            spread -= factor[size] ** 2
            chosen.append(band)
        return np.sort(chosen)

    def swap_to_best(self, space: Space, subset: Indices) -> tuple[Indices, float]:
        """Replace one band at a time by the best other, until none helps. Also gives the score reached."""
        best, settled = -np.inf, 0
        while settled < len(subset):
            rest = subset[1:]
            scores = np.where(space.free(rest), self.scores_with(rest), -np.inf)
            if scores.max() > best + 1e-6:
                subset, best, settled = np.append(rest, scores.argmax()), scores.max(), 1
            else:
                subset, settled = np.roll(subset, -1), settled + 1
        return np.sort(subset), float(best)


def _unit_columns(values: Floats) -> Floats:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / np.linalg.norm(centred, axis=0)


def can_enumerate(bands: int, count: int) -> bool:
    fits = count == 1 or (bands <= MOST_MATRIX_BANDS and comb(bands, count) <= MOST_SUBSETS)
    return count <= MOST_ENUMERATED and fits


def distinct_subsets(subsets: Indices, most: int, radius: int) -> Indices:
    """The first `most` rows that differ from all earlier kept ones by more than `radius` in some band."""
    bands = np.ascontiguousarray(subsets[: 30 * most].T, dtype=np.int32)
    kept: list[int] = []
    unlike = np.ones(bands.shape[1], dtype=bool)
    while len(kept) < most and unlike.any():
        kept.append(int(unlike.argmax()))
        unlike &= np.abs(bands - bands[:, kept[-1], None]).max(axis=0) > radius
    return subsets[kept]


def enumerate_subsets(total: Floats, between: Floats, count: int, below: Indices) -> Indices:
    """The best subset of two to four for each choice of its highest bands, best first.

    Rows rise. Band `a` may stand below band `b` where `a < below[b]`.
    """
    subsets: Indices
    scores: Floats
    if count == 2:
        bands = np.arange(len(total))
        spread, share = total.diagonal(), between.diagonal()
        allowed = bands < below[:, None]
        pairs = np.outer(share, spread) + np.outer(spread, share) - 2 * total * between
        pairs = np.where(allowed, pairs / np.where(allowed, np.outer(spread, spread) - total**2, 1), -np.inf)
        subsets, scores = np.column_stack([pairs.argmax(axis=1), bands]), pairs.max(axis=1)
    elif count == 3:
        subsets, scores = _best_triples(total, between, below)
    else:
        found = each(partial(_best_quadruples, total, between, below), range(len(total))[::-1])
        subsets, scores = (np.concatenate(part) for part in zip(*found, strict=True))
    return subsets[np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]]


def _best_quadruples(total: Floats, between: Floats, below: Indices, top: int) -> tuple[Indices, Floats]:
    triples, scores = _best_triples(*_without(total, between, top, below[top]), below)
    scores += between[top, top] / total[top, top]
    return np.column_stack([triples, np.full(len(triples), top)]), scores


@compiled(fastmath={"contract"}, error_model="numpy")
def _factors(total: Floats, between: Floats, band: int, size: int) -> tuple[Floats, Floats]:
    """u and w such that regressing `band` out leaves total − uuᵀ and between − uwᵀ − wuᵀ."""
    u, w = np.empty(size), np.empty(size)
    scale, share = total[band, band] ** -0.5, between[band, band] / total[band, band]
    for a in range(size):
        u[a] = total[band, a] * scale
        w[a] = between[band, a] * scale - 0.5 * share * u[a]
    return u, w


@compiled(fastmath={"contract"}, error_model="numpy")
def _without(total: Floats, between: Floats, band: int, size: int) -> tuple[Floats, Floats]:
    """The lower triangles for the first `size` bands, with `band` regressed out."""
    u, w = _factors(total, between, band, size)
    total_left, between_left = np.empty((size, size)), np.empty((size, size))
    for a in range(size):
        for b in range(a + 1):
            total_left[a, b] = total[a, b] - u[a] * u[b]
            between_left[a, b] = between[a, b] - u[a] * w[b] - w[a] * u[b]
    return total_left, between_left


@compiled(fastmath={"contract"}, error_model="numpy")
def _best_triples(total: Floats, between: Floats, below: Indices) -> tuple[Indices, Floats]:
    """For each band, the best two below it. The score is -inf where there are none."""
    size = len(total)
    triples, scores = np.zeros((size, 3), np.int64), np.empty(size)
    spread, share, lead = np.empty(size), np.empty(size), 0
    for top in range(size):
        u, w = _factors(total, between, top, below[top])
        for a in range(below[top]):
            spread[a] = total[a, a] - u[a] * u[a]
            share[a] = between[a, a] - 2 * u[a] * w[a]
        best = -1.0
        for step in range(below[top], 0, -1):
            a = lead if step == below[top] else step  # the last winner goes first: it sets a high bar
            ua, wa, spread_a, margin = u[a], w[a], spread[a], share[a] - best * spread[a]
            # Few rows hold a better pair, so a first pass without division or branches only asks whether.
            better = False
            for b in range(below[a]):
                t, s = total[a, b] - ua * u[b], between[a, b] - ua * w[b] - wa * u[b]
                better |= margin * spread[b] + spread_a * share[b] + t * (best * t - 2 * s) > 0
            for b in range(below[a] if better else 0):
                t, s = total[a, b] - ua * u[b], between[a, b] - ua * w[b] - wa * u[b]
                explained = share[a] * spread[b] + spread_a * share[b] - 2 * t * s
                score = explained / (spread_a * spread[b] - t * t)
                if best < score < 2.001:  # two bands hold at most 2: more is rounding in dependent bands
                    best, lead = score, a
                    triples[top, 0], triples[top, 1], triples[top, 2] = b, a, top
        scores[top] = best + between[top, top] / total[top, top] if best > -1 else -np.inf
    return triples, scores
