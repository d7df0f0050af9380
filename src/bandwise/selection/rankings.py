"""The seven classical selectors. Each orders the bands, and the first that keep the spacing are taken."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_selection import chi2
from sklearn.preprocessing import minmax_scale

from bandwise.classifiers.components import class_means
from bandwise.data import Array, Floats, Indices
from bandwise.selection.base import BandSelector, Choices, class_starts, standardised
from bandwise.selection.constraints import Space

GAIN_BINS = 10
NEIGHBOURS = 10


class Ranking(BandSelector):
    """`scores_` holds the merit of each band in `searched_`."""

    def _scores(self, X: Floats, y: Array) -> Floats:
        """For `y` (n,): class numbers, or one quantity as floats."""
        raise NotImplementedError

    def _choose(self, X: Floats, y: Array, groups: Indices, space: Space, counts: list[int]) -> Choices:
        self.scores_ = over_quantities(self._scores, standardised(X), y)
        order = np.argsort(-self.scores_, kind="stable")
        return {count: space.take(order, count) for count in counts}


class ANOVA(Ranking):
    """Fisher's one-way F statistic; for a quantity, that of its regression on the band."""

    def _scores(self, X: Floats, y: Array) -> Floats:
        return f_statistic(X, y)


class ChiSquare(Ranking):
    """Pearson's chi-square of the class totals, after scaling each band to 0-1 so that none is negative."""

    tasks = ("classes",)

    def _scores(self, X: Floats, y: Indices) -> Floats:
        return chi2(minmax_scale(X.astype(np.float64)).clip(0), y)[0]


class InformationGain(Ranking):
    """How much knowing a band's decile lowers the entropy of the class or of a quantity's decile (Quinlan, 1986)."""

    def _scores(self, X: Floats, y: Array) -> Floats:
        return information_gain(X, y)


class ForestRank(Ranking):
    """Mean decrease of impurity in a random forest (Breiman, 2001)."""

    most_rows = 5000

    def _scores(self, X: Floats, y: Array) -> Floats:
        forest = RandomForestClassifier if self.task == "classes" else RandomForestRegressor
        return forest(max_features="sqrt", random_state=self.random_state).fit(X, y).feature_importances_


class AdaBoostRank(Ranking):
    """The weight of the boosted stumps, or for a quantity small trees, that use a band (Freund and Schapire, 1997)."""

    most_rows = 5000

    def _scores(self, X: Floats, y: Array) -> Floats:
        # Stumps may use fewer bands than are wanted; the F statistic orders the rest.
        tie_break = 1e-9 * np.argsort(np.argsort(f_statistic(X, y))) / X.shape[1]
        boosting = AdaBoostClassifier if self.task == "classes" else AdaBoostRegressor
        return boosting(random_state=self.random_state).fit(X, y).feature_importances_ + tie_break


class ReliefF(Ranking):
    """How much more a band differs to near spectra of other classes than of the same (Kononenko, 1994)."""

    tasks = ("classes",)
    most_rows = 2000

    def _scores(self, X: Floats, y: Indices) -> Floats:
        X, starts = minmax_scale(X), class_starts(y)
        distances, shares = cdist(X, X, "cityblock"), np.bincount(y) / len(y)
        np.fill_diagonal(distances, np.inf)
        scores = np.zeros(X.shape[1])
        for label, share in enumerate(shares):
            among = distances[:, starts[label] : starts[label + 1]]
            nearest = np.argsort(among, axis=1, kind="stable")[:, :NEIGHBOURS]
            found = np.isfinite(np.take_along_axis(among, nearest, axis=1))
            weights = np.where(y == label, -1, share / (1 - shares[y])) / found.sum(axis=1).clip(1)
            for neighbours, real in zip(nearest.T, found.T, strict=True):
                scores += (weights * real) @ np.abs(X - X[starts[label] + neighbours])
        return scores / len(y)


class MRMR(BandSelector):
    """Adds the band with the highest F statistic over its mean correlation with those already chosen.

    This is the FCQ form of minimum redundancy, maximum relevance (Ding and Peng, 2005).
    """

    def _choose(self, X: Floats, y: Array, groups: Indices, space: Space, counts: list[int]) -> Choices:
        X = standardised(X)
        relevance = over_quantities(f_statistic, X, y)
        chosen = {}
        for count in counts:
            bands: list[int] = []
            redundancy = np.zeros(len(space))
            while len(bands) < count:
                merit = relevance / redundancy if bands else relevance
                order = np.argsort(-merit, kind="stable")
                bands.append(space.first_fitting(order, bands, count))
                # A correlation under its own sampling error would make noise look valuable.
                redundancy += np.abs(X[:, bands[-1]] @ X / len(X)).clip(len(X) ** -0.5)
            chosen[count] = np.array(bands)
        return chosen


def over_quantities(score: Callable[[Floats, Array], Floats], X: Floats, y: Array) -> Floats:
    """The bands' scores for classes; or their sum over quantities, each on its own rows and scaled to at most 1."""
    if y.ndim == 1:
        return score(X, y)
    known = ~np.isnan(y)
    scores = [score(X[rows], standardised(values[rows])) for values, rows in zip(y.T, known.T, strict=True)]
    return np.sum([one / (one.max() or 1.0) for one in scores], axis=0)


def f_statistic(X: Floats, y: Array) -> Floats:
    """Unlike scikit-learn's, it stays finite for a band that is constant within every class."""
    if y.dtype.kind == "f":
        centred, y = X - X.mean(axis=0, dtype=np.float64), y - y.mean(dtype=np.float64)
        explained = (y @ centred) ** 2 / (y @ y)
        residual = (np.vecdot(centred.T, centred.T) - explained).clip(0) + 1e-12 * len(y)
        return explained / (residual / max(len(y) - 2, 1))
    means, sizes = class_means(X, y), np.bincount(y)
    between = sizes @ (means - sizes @ means / len(y)) ** 2
    within = np.sum((X - means[y]) ** 2, axis=0) + 1e-12 * between
    return between / (len(sizes) - 1) / (within / max(len(y) - len(sizes), 1))


def information_gain(X: Floats, y: Array) -> Floats:
    """In nats, with each band, and a quantity, cut into bins of equal count."""
    y = _deciles(y) if y.dtype.kind == "f" else y
    bands, classes, bins = X.shape[1], y.max() + 1, _deciles(X)
    cells = (np.arange(bands) * GAIN_BINS + bins) * classes + y[:, None]
    joint = np.bincount(cells.ravel(), minlength=bands * GAIN_BINS * classes) / len(y)
    joint = joint.reshape(bands, GAIN_BINS, classes)
    apart = joint.sum(axis=1, keepdims=True) * joint.sum(axis=2, keepdims=True)
    ratios = np.divide(joint, apart, out=np.ones_like(joint), where=joint > 0)
    return np.sum(joint * np.log(ratios), axis=(1, 2))


def _deciles(values: Floats) -> Indices:
    edges = np.quantile(values, np.arange(1, GAIN_BINS) / GAIN_BINS, axis=0)
    return np.asarray(sum(edge < values for edge in edges))
