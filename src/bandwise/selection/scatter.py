"""The linear criterion: the share of a subset's variance that lies between the classes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import comb

import numpy as np
from scipy.spatial.distance import cdist

from bandwise.classifiers.components import class_means
from bandwise.classifiers.tuning import balanced_weights
from bandwise.data import Floats, Indices
from bandwise.selection.enumeration import MOST_ENUMERATED, best_subsets
from bandwise.selection.space import Space

RIDGE = 1e-9  # of a band's variance: keeps dependent bands from dividing by rounding error
MOST_SUBSETS = 3e9
MOST_MATRIX_BANDS = 2200
COARSE_BANDS = 256
BEAM = 24


@dataclass(frozen=True, eq=False)
class Scatter:
    """Factors of the class-balanced scatter of standardised bands. Whole matrices are built on request."""

    within: Floats  # (bands, spectra)
    between: Floats  # (bands, classes)
    _rows: dict[int, Floats] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, X: Floats, y: Indices) -> "Scatter":
        means = class_means(X, y)
        within = (X - means[y]).T * np.sqrt(balanced_weights(y))
        between = (means - means.mean(axis=0)).T / np.sqrt(len(means))
        spread = np.sqrt(np.vecdot(within, within) + np.vecdot(between, between))[:, None]
        return cls(np.ascontiguousarray(within / spread), between / spread)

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


def can_enumerate(bands: int, count: int) -> bool:
    fits = count == 1 or (bands <= MOST_MATRIX_BANDS and comb(bands, count) <= MOST_SUBSETS)
    return count <= MOST_ENUMERATED and fits


def enumerate_subsets(scatter: Scatter, space: Space, count: int, *, coarse: bool = False) -> Indices:
    """Good subsets of up to four bands, best first. A long spectrum, or any if `coarse`, is thinned."""
    if count == 1:
        return np.argsort(-scatter.scores_with(np.arange(0)), kind="stable")[:, None]
    whole = can_enumerate(len(space), count) and not coarse
    bands = np.arange(len(space)) if whole else spread_over(len(space), COARSE_BANDS)
    return bands[best_subsets(*scatter.matrices(bands), count, space[bands].below)]


def spread_over(bands: int, most: int) -> Indices:
    return np.linspace(0, bands - 1, min(bands, most)).round().astype(np.intp)


def grow(scatter: Scatter, space: Space, subsets: Indices) -> Indices:
    """One step of a beam search: the best subsets that have one band more, best first."""
    scores = [np.where(space.free(subset), scatter.scores_with(subset), -np.inf) for subset in subsets]
    table = np.reshape(scores, (len(subsets), len(space)))
    best = np.argsort(-table, axis=None, kind="stable")[: min(np.isfinite(table).sum(), 50 * BEAM)]
    parents, bands = np.divmod(best, len(space))
    return np.sort(np.column_stack([subsets[parents], bands]), axis=1)


def one_by_one(scatter: Scatter, space: Space, count: int) -> Indices:
    """Add the best band each time, regressing it out of the rest, so that a large count stays cheap."""
    chosen: list[int] = []
    left, spread, factor = scatter.between.copy(), scatter.spread.copy(), np.empty((count, len(space)))
    for size in range(count):
        merit = np.vecdot(left, left) / (spread.clip(0) + RIDGE)
        band = space.first_fitting(np.argsort(-merit, kind="stable"), chosen, count)
        scale = (max(spread[band], 0) + RIDGE) ** -0.5
        factor[size] = (scatter.row(band) - factor[:size, band] @ factor[:size]) * scale
        left -= np.outer(factor[size], left[band] * scale)
        spread -= factor[size] ** 2
        chosen.append(band)
    return np.sort(chosen)


def swap_to_best(scatter: Scatter, space: Space, subset: Indices) -> tuple[Indices, float]:
    """Replace one band at a time by the best other, until none helps. Also gives the score reached."""
    best, settled = -np.inf, 0
    while settled < len(subset):
        rest = subset[1:]
        scores = np.where(space.free(rest), scatter.scores_with(rest), -np.inf)
        if scores.max() > best + 1e-6:
            subset, best, settled = np.append(rest, scores.argmax()), scores.max(), 1
        else:
            subset, settled = np.roll(subset, -1), settled + 1
    return np.sort(subset), float(best)


def unlike_each_other(subsets: Indices, most: int, radius: int) -> Indices:
    """The first `most` rows that differ from all earlier kept ones by more than `radius` in some band."""
    bands = np.ascontiguousarray(subsets[: 30 * most].T, dtype=np.int32)
    kept: list[int] = []
    unlike = np.ones(bands.shape[1], dtype=bool)
    while len(kept) < most and unlike.any():
        kept.append(int(unlike.argmax()))
        unlike &= np.abs(bands - bands[:, kept[-1], None]).max(axis=0) > radius
    return subsets[kept]
