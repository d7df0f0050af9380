"""The classifier and the regressor for a handful of bands, both built on kernel ridge regression."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, lapack
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from bandwise.classifiers.base import Classifier
from bandwise.classifiers.components import band_mean, band_scales, class_means
from bandwise.classifiers.tuning import balanced_rows, balanced_weights, judge
from bandwise.data import Candidate, Floats, Indices
from bandwise.data.blocks import row_blocks
from bandwise.regressors.base import Column, ColumnRegressor
from bandwise.ridge.gaussian import gaussian_kernel, gaussian_kernel_in_graph
from bandwise.ridge.paths import FoldedRows
from bandwise.runtime.graph import Graph, Tensor
from bandwise.selection.class_shapes import DEGREES, POOLED_ROWS
from bandwise.validation.splits import Split, grouped_folds

# Kernel coefficient, for a within-class variance of 1 in total, and ridge. The first is the usual best.
SETTINGS = ((0.48, 0.2), (0.16, 0.1), (1.44, 0.4))
CENTRES = 256
QUANTITY_GAMMAS = (0.08, 0.32, 1.28)  # for a total variance of 1
QUANTITY_PENALTIES = np.array([1e9, 30, 3, 0.3, 0.03, 0.003])  # the first leaves the linear part alone
REDUNDANT = 0.003  # validation drops a bump if the others leave less than this share of it unexplained
TUNING_ROWS = 4000
FOLDS = 8
JITTER = 1e-3  # keeps the weights small enough for float32
LEAST_WITHIN = 1e-9  # of a band's variance
TOTAL_SHARE = 0.003  # of the total covariance, in the whitening: keeps tight classes in reach of the kernel
LINEAR_SHARE = 0.05  # of a linear discriminant, which decides where no training spectrum is near
DENSITY_SHARE = 0.3  # of the scores: densities need fewer spectra than the kernel does


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """Gaussian bumps on some training spectra (Williams and Seeger, 2001), after whitening."""

    centre: Floats
    projection: Floats
    centres: Floats

    @classmethod
    def of(cls, X: Floats, y: Indices, gamma: float, seed: int | None) -> "KernelFeatures":
        centre = band_mean(X)
        scales = band_scales(X - centre)
        scaled = np.subtract(X, centre, dtype=np.float64) * scales
        within = scaled - class_means(scaled, y)[y]
        spread = within.T @ within / max(len(y) - y.max() - 1, 1) + TOTAL_SHARE * scaled.T @ scaled / len(y)
        variances, axes = np.linalg.eigh(spread)
        whiten = axes * np.sqrt(gamma / X.shape[1] / (variances.clip(0) + LEAST_WITHIN))
        return cls(centre, scales[:, None] * whiten, scaled[balanced_rows(y, CENTRES, seed)] @ whiten)

    def whiten(self, X: Floats) -> Floats:
        return np.subtract(X, self.centre, dtype=np.float64) @ self.projection

    def __call__(self, X: Floats) -> Floats:
        return gaussian_kernel(self.whiten(X), self.centres)

    def with_linear(self, X: Floats) -> Floats:
        """The whitened bands, then the kernels."""
        return np.hstack([self.whiten(X), self(X)])

    def penalty(self) -> Floats:
        return gaussian_kernel(self.centres, self.centres) + JITTER * np.eye(len(self.centres))


@dataclass(frozen=True, eq=False)
class ClassDensities:
    """One Student t density for each class, whose covariance is drawn towards the pooled one."""

    projection: Floats  # (bands, classes × bands): each class's own whitening
    offset: Floats
    log_heights: Floats

    @classmethod
    def of(cls, points: Floats, y: Indices, variance: float) -> "ClassDensities":
        """`points` are whitened, so that the pooled covariance is this `variance` in every direction."""
        means, pooled = class_means(points, y), variance * np.eye(points.shape[1])
        residuals = np.split((points - means[y])[np.argsort(y)], np.bincount(y).cumsum()[:-1])
        spreads = [(own.T @ own + POOLED_ROWS * pooled) / (len(own) - 1 + POOLED_ROWS) for own in residuals]
        whiten = np.linalg.inv(np.linalg.cholesky(DEGREES * np.array(spreads))).mT
        return cls(np.hstack(list(whiten)), -(means[:, None] @ whiten).ravel(), np.linalg.slogdet(whiten)[1])

    @property
    def power(self) -> float:
        return (DEGREES + len(self.projection)) / 2

    def __call__(self, points: Floats) -> Floats:
        """The log densities (n, classes), but for a constant."""
        white = (points @ self.projection + self.offset).reshape(len(points), len(self.log_heights), -1)
        return self.log_heights - self.power * np.log1p(np.vecdot(white, white))

    def add_to_graph(self, graph: Graph, points: Tensor, weight: float) -> Tensor:
        white, classes = graph.op("Gemm", points, self.projection, self.offset), len(self.log_heights)
        by_class = np.eye(classes).repeat(len(self.projection), axis=0)
        logs = graph.op("Log", graph.op("Gemm", graph.op("Mul", white, white), by_class, np.ones(classes)))
        return graph.op("Sub", weight * self.log_heights, graph.op("Mul", logs, weight * self.power))


def distinct(centres: Floats) -> Floats:
    """Those that a pivoted Cholesky factor needs (Fine and Scheinberg, 2001). In few bands, most are spare."""
    overlaps = gaussian_kernel(centres, centres)
    np.fill_diagonal(overlaps, 1)  # so that rounding does not choose the first
    _, pivots, rank, _ = lapack.dpstrf(overlaps, tol=REDUNDANT, lower=True)
    return centres[np.sort(pivots[:rank] - 1)]


def normal_equations(features: Floats, y: Indices, weights: Floats, classes: int) -> tuple[Floats, Floats]:
    rooted = features * np.sqrt(weights)[:, None]
    return rooted.T @ rooted, features.T @ ((np.eye(classes)[y] - 1 / classes) * weights[:, None])


def solve(gram: Floats, targets: Floats) -> Floats:
    return cho_solve(cho_factor(gram, check_finite=False), targets, check_finite=False)


# Small products alternate between NumPy's and SciPy's thread pools, which would wait on each other.
@threadpool_limits.wrap(limits=1)
def held_out(
    X: Floats, y: Indices, splits: list[Split], seed: int | None, setting: tuple[float, float] = SETTINGS[0]
) -> tuple[Floats, Indices]:
    """One setting's held-out scores, and their true classes. Without splits, those of the fit."""
    kernel, classes = KernelFeatures.of(X, y, setting[0], seed), y.max() + 1
    kernel = replace(kernel, centres=distinct(kernel.centres))  # nearly the same scores, for far less work
    weights, tests = len(y) * balanced_weights(y), [test for _, test in splits]
    never_tested = np.delete(np.arange(len(y)), np.concatenate([np.arange(0), *tests]))
    gram, targets, parts = setting[1] * kernel.penalty(), np.zeros((len(kernel.centres), classes)), []
    for rows in (*tests, never_tested):
        features = kernel(X[rows])
        own_gram, own_targets = normal_equations(features, y[rows], weights[rows], classes)
        gram, targets = gram + own_gram, targets + own_targets
        parts.append((features, own_gram, own_targets))
    if not splits:
        return features @ solve(gram, targets), y
    # A fold's equations are the whole set's less its own part.
    scores = [part @ solve(gram - own, targets - own_targets) for part, own, own_targets in parts[:-1]]
    return np.concatenate(scores), y[np.concatenate(tests)]


def squared_error(scores: Floats, truth: Indices) -> float:
    """Class-balanced. With many classes it ranks settings better than the log loss does."""
    classes = scores.shape[1]
    residuals = scores + 1 / classes - np.eye(classes)[truth]
    return float(balanced_weights(truth) @ np.vecdot(residuals, residuals))


@dataclass(eq=False, repr=False)
class FewBand(Classifier):
    """Kernel ridge classification of `X` (n, up to about ten bands), whitened by the within-class covariance.

    Its scores are averaged with the log of one Student t density for each class. The kernel's width is tuned
    on grouped folds, which `random_state` draws; `candidates_` lists the widths.

    >>> FewBand().fit(X[:, bands], y, groups).predict_proba(new[:, bands])  # (len(new), classes)
    """

    random_state: int | None = 0

    @threadpool_limits.wrap(limits=1)
    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        seed, classes = self.random_state, len(self.classes_)
        rows = balanced_rows(y, TUNING_ROWS, seed)
        splits = grouped_folds(y[rows], groups[rows], FOLDS, seed)
        settings = SETTINGS if splits else SETTINGS[:1]
        results = [held_out(X[rows], y[rows], splits, seed, setting) for setting in settings]
        best = int(np.argmin([squared_error(*result) for result in results]))
        trials = [judge(*result) for result in results]
        self.candidates_ = [
            Candidate(f"kernel ridge, gamma {gamma:g}", trials[place].balanced_accuracy, float(place == best))
            for place, (gamma, _) in enumerate(settings)
            if splits
        ]
        gamma, ridge = SETTINGS[best]
        self.kernel_ = KernelFeatures.of(X, y, gamma, seed)
        weights = len(y) * balanced_weights(y)
        gram, targets = ridge * self.kernel_.penalty(), np.zeros((len(self.kernel_.centres), classes))
        for block in row_blocks(len(X), len(gram), 2**20):
            part = normal_equations(self.kernel_(X[block]), y[block], weights[block], classes)
            gram, targets = gram + part[0], targets + part[1]
        self.weights_ = (1 - DENSITY_SHARE) * solve(gram, targets) / trials[best].temperature
        self.densities_ = ClassDensities.of(self.kernel_.whiten(X), y, gamma / X.shape[1])
        means, scale = self.kernel_.whiten(class_means(X, y)), LINEAR_SHARE * X.shape[1] / gamma
        self.slopes_, self.bias_ = scale * means.T, -scale / 2 * np.vecdot(means, means)

    def _probabilities(self, X: Floats) -> Floats:
        white = self.kernel_.whiten(X)
        scores = white @ self.slopes_ + self.bias_ + DENSITY_SHARE * self.densities_(white)
        return softmax(self.kernel_(X) @ self.weights_ + scores, axis=1)

    def _row_width(self) -> int:
        return max(len(self.weights_), len(self.densities_.offset))

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        kernel = self.kernel_
        white = graph.affine(x, kernel.projection, centre=kernel.centre)
        features = gaussian_kernel_in_graph(graph, white, kernel.centres)
        linear = graph.op("Gemm", white, self.slopes_, self.bias_)
        scores = graph.op("Add", linear, self.densities_.add_to_graph(graph, white, DENSITY_SHARE))
        return graph.softmax(graph.op("Gemm", features, self.weights_, scores))


@dataclass(frozen=True, eq=False)
class LinearAndKernel:
    """One quantity as a linear function of the bands plus a sum of Gaussian kernels."""

    kernel: KernelFeatures
    weights: Floats  # (bands + centres, 1)
    intercept: Floats

    def __call__(self, X: Floats) -> Floats:
        return self.kernel.with_linear(X) @ self.weights + self.intercept

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        white = graph.affine(x, self.kernel.projection, centre=self.kernel.centre)
        features = graph.op(
            "Concat", white, gaussian_kernel_in_graph(graph, white, self.kernel.centres), axis=1
        )
        return graph.op("Gemm", features, self.weights, self.intercept)


@dataclass(eq=False, repr=False)
class FewBandRegressor(ColumnRegressor):
    """Least squares on `X` (n, up to about ten bands), with a kernel ridge regression of what is not linear.

    `y` is (n,) or (n, k), with NaN for gaps. The bands are whitened, since small differences between them hold
    the information. The kernel's width and penalty are tuned on grouped folds, which `random_state` draws.

    >>> FewBandRegressor().fit(X[:, bands], protein, groups).predict(new[:, bands])  # (len(new),)
    """

    random_state: int | None = 0

    @threadpool_limits.wrap(limits=1)
    def _fit_column(self, column: Column) -> LinearAndKernel:
        rows, bands = np.arange(len(column.y)), column.X.shape[1]
        validated = column.sample(TUNING_ROWS)
        folded = FoldedRows(column.X, column.y[:, None], column.folds(rows, FOLDS), validated)
        models, predictions = [], {}
        for gamma in QUANTITY_GAMMAS:
            kernel = KernelFeatures.of(column.X, np.zeros_like(rows), gamma, self.random_state)
            kernel = replace(kernel, centres=distinct(kernel.centres))
            roughness = block_diag(np.zeros((bands, bands)), kernel.penalty())
            path = folded.paths(kernel.with_linear, roughness)(QUANTITY_PENALTIES)
            for place, penalty in enumerate(QUANTITY_PENALTIES):
                name = f"kernel ridge, gamma {gamma:g}, penalty {penalty:g}" if place else "least squares"
                if name not in predictions:
                    predictions[name] = path.held_out[place, 0]
                    models.append(LinearAndKernel(kernel, path.weights(place), path.intercepts[place]))
        return models[column.choose(validated, predictions)]

    def _row_width(self) -> int:
        return CENTRES
