"""How unlike the training data a spectrum is. Above 1, a model says `unknown`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from bandwise.classifiers.tuning import FOLDS, balanced_rows, balanced_weights
from bandwise.data import Floats, Indices
from bandwise.data.blocks import row_blocks
from bandwise.runtime.graph import Graph, Tensor
from bandwise.validation.splits import codes, grouped_folds

MOST_NOVELTY = 1e6  # also that of a spectrum that is not finite
MOST_POWER = 1e36  # squares overflow float32 past it
FEW_BANDS = 10
COMPONENTS = 11  # the mean shape and ten more
MOST_ROWS = 4000
DIM = 0.3  # spectra with less contrast than this share of a strong one's are not scaled up further
ROUNDING = 1e-5  # as a share of a spectrum's size
LEVEL_MARGINS = (1.5, 5.0)  # least and most factor by which size or contrast may pass the training range


@dataclass(frozen=True, eq=False)
class Subspace:
    """Principal components of SNV spectra. Raw spectra are projected first and scaled after, which is cheaper.

    With few bands SNV would leave too little, so those are not scaled and their offset counts too.
    """

    basis: Floats  # (bands, k), orthonormal; the first column is constant
    contrast_range: tuple[float, float]  # coordinates are divided by the contrast, clipped to this
    centre: Floats  # (k,)
    whitening: Floats  # (k, k)

    @classmethod
    def fit(cls, X: Floats, y: Indices, seed: int | None) -> "Subspace":
        bands, weights = X.shape[1], balanced_weights(y)
        centred = X - X.mean(axis=1, keepdims=True)
        contrast, size = np.linalg.norm(centred, axis=1), _usual_size(X)
        if bands <= FEW_BANDS:
            shapes, bounds = np.eye(bands), (size, size)
        else:
            bounds = (max(DIM * float(np.quantile(contrast, 0.9)), ROUNDING * size), MOST_POWER)
            centred *= (np.sqrt(weights) / contrast.clip(*bounds))[:, None]
            count = min(COMPONENTS, bands // 2, 1 + len(X) // 4)
            shapes = randomized_svd(centred, count, n_oversamples=6, n_iter=3, random_state=seed)[2].T
        basis = np.linalg.qr(np.column_stack([np.ones(bands), shapes]))[0].astype(np.float32)
        coordinates, (residual, _, _) = _project(X, basis)
        scale = contrast.clip(*bounds)
        scaled = coordinates.astype(np.float64) / scale[:, None]
        centre, used = weights @ scaled, slice(int(bands > FEW_BANDS), None)
        spread = (scaled - centre)[:, used] * np.sqrt(weights)[:, None]
        variances, axes = np.linalg.eigh(spread.T @ spread)
        # No direction counts as narrower than the noise, or than a few spectra can show it to be.
        floor = np.median(residual / scale**2) + variances[-1] / len(X) ** 3 + (10 * ROUNDING) ** 2
        whitening = np.zeros((len(centre), len(centre)), np.float32)
        whitening[used, used] = axes / np.sqrt(variances.clip(0) + floor)
        return cls(basis, bounds, centre.astype(np.float32), whitening)

    def measure(self, X: Floats) -> Floats:
        """Four rows of squares: Mahalanobis distance, scaled residual, contrast and size."""
        coordinates, (residual, contrast, size) = _project(X, self.basis)
        scale = np.sqrt(contrast).clip(*self.contrast_range)
        whitened = (coordinates / scale[:, None] - self.centre) @ self.whitening
        return np.stack([np.vecdot(whitened, whitened), residual / scale**2, contrast, size])


def _project(X: Floats, basis: Floats) -> tuple[Floats, tuple[Floats, Floats, Floats]]:
    """Coordinates, and the squared lengths of the residual, the centred spectrum and the spectrum."""
    coordinates = X @ basis
    rest = coordinates @ basis.T
    rest -= X
    residual = np.vecdot(rest, rest)
    contrast = residual + np.vecdot(coordinates[:, 1:], coordinates[:, 1:])
    return coordinates, (residual, contrast, contrast + coordinates[:, 0] ** 2)


def _usual_size(X: Floats) -> float:
    return float(np.quantile(np.linalg.norm(X, axis=1), 0.9)) or 1.0


class Novelty(BaseEstimator):
    """The largest of four measures, each as a share of its limit.

    Two judge the shape: the distance within the principal components and the residual beside them
    (Jackson and Mudholkar, 1979), with limits from held-out samples. Two judge the level, which SNV
    hides: a flat line has too little contrast, and percent given for fractions is too large.
    """

    def __init__(self, random_state: int | None = 0) -> None:
        self.random_state = random_state

    # Small products alternate between NumPy's and SciPy's thread pools, which then wait on each other.
    @threadpool_limits.wrap(limits=1)
    def fit(self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        values = validate_data(self, X, dtype=np.float32)
        classes = np.zeros(len(values), np.intp) if y is None else codes(y)
        rows = balanced_rows(classes, MOST_ROWS, self.random_state)
        rows = rows[_without_blanks(values[rows], classes[rows])]
        values, classes = values[rows], classes[rows]
        members = rows if groups is None else np.asarray(groups)[rows]
        self.subspace_ = Subspace.fit(values, classes, self.random_state)
        measures = self.subspace_.measure(values).astype(np.float64)

        self.level_floor_ = (ROUNDING * _usual_size(values)) ** 2
        levels = np.log(measures[2:] + self.level_floor_)
        ends = np.array([_level_range(levels[:, classes == c]) for c in np.unique(classes)])
        low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
        margin = np.clip((high - low) / 2, *(2 * np.log(LEVEL_MARGINS)))
        self.level_centres_, self.level_limits_ = (high + low) / 2, (high - low) / 2 + margin

        # Training spectra lie farther along components that fit their own noise than new ones do.
        own_distance = _limit(measures[0], classes)
        folds = grouped_folds(classes, members, FOLDS, self.random_state)
        for train, test in folds or grouped_folds(classes, None, FOLDS, self.random_state):
            held_out = Subspace.fit(values[train], classes[train], self.random_state).measure(values[test])
            measures[:2, test] = held_out[:2]
        # The fewer the samples, the less their largest distance says about the next one's.
        allowance = 1 + 4 / np.sqrt(len(np.unique(members if folds else rows)))
        least = [
            max(1.0, allowance * own_distance),
            self.level_floor_ / self.subspace_.contrast_range[0] ** 2,
        ]
        self.shape_limits_ = np.maximum([allowance * _limit(each, classes) for each in measures[:2]], least)
        return self

    def novelty(self, X: ArrayLike) -> Floats:
        """One finite value per spectrum, whatever the spectrum holds."""
        check_is_fitted(self)
        with np.errstate(all="ignore"):
            values = validate_data(self, X, dtype=np.float32, ensure_all_finite=False, reset=False)
            measures = np.hstack(
                [self.subspace_.measure(values[rows]) for rows in row_blocks(*values.shape)]
            ).T
            levels = (np.log(measures[:, 2:] + self.level_floor_) - self.level_centres_) / self.level_limits_
            novelty = np.sqrt(np.maximum(measures[:, :2] / self.shape_limits_, levels**2).max(axis=1))
        sound = (measures[:, 3] < MOST_POWER) & (novelty < MOST_NOVELTY)
        return np.where(sound, novelty, MOST_NOVELTY).astype(np.float32)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        """From (n, bands) to (n,). The constants have fixed names, for code that runs them without ONNX."""
        space, op = self.subspace_, graph.op

        def named(name: str, values: ArrayLike) -> Tensor:
            return graph.constant(values, f"novelty.{name}")

        basis, bounds = named("basis", space.basis), named("contrast_range", space.contrast_range)
        coordinates = op("MatMul", x, basis)
        residual = op("ReduceSumSquare", op("Gemm", coordinates, basis, x, beta=-1.0, transB=1), [1])
        sums = np.ones((len(space.centre), 2))
        sums[0, 0] = 0
        levels = op("Add", op("MatMul", op("Mul", coordinates, coordinates), sums), residual)
        contrast, size = graph.ops("Split", 2, levels, axis=1, num_outputs=2)
        scale = op("Clip", op("Sqrt", contrast), op("Gather", bounds, 0), op("Gather", bounds, 1))
        centred = op("Sub", op("Div", coordinates, scale), named("centre", space.centre))
        distance = op("ReduceSumSquare", op("MatMul", centred, named("whitening", space.whitening)), [1])
        shape = op("Concat", distance, op("Div", residual, op("Mul", scale, scale)), axis=1)
        shape = op("Div", shape, named("shape_limits", self.shape_limits_))
        levels = op("Log", op("Add", levels, named("level_floor", self.level_floor_)))
        levels = op("Sub", levels, named("level_centres", self.level_centres_))
        levels = op("Div", levels, named("level_limits", self.level_limits_))
        larger = op("Max", shape, op("Mul", levels, levels))
        novelty = op("Sqrt", op("Max", *graph.ops("Split", 2, larger, axis=1, num_outputs=2)))
        sound = op("And", op("Less", size, MOST_POWER), op("Less", novelty, MOST_NOVELTY))
        return op("Squeeze", op("Where", sound, novelty, MOST_NOVELTY), [1])


def _without_blanks(X: Floats, y: Indices) -> Indices:
    """Rows other than flat scans, which are failures unless most of their class is like that."""
    flat = (np.ptp(X, axis=1) == 0) & (X.shape[1] > 2)
    return np.flatnonzero(~flat | (np.bincount(y, flat) > np.bincount(y) / 2)[y])


def _level_range(levels: Floats) -> Floats:
    """The low and high ends of logged squares. A scan ten times off the median does not stretch them further."""
    median, reach = np.median(levels, axis=1), 2 * np.log(10)
    return np.quantile(levels, [0.01, 0.99], axis=1).clip(median - reach, median + reach)


def _limit(squares: Floats, y: Indices) -> float:
    """The 99th percentile, raised to cover nine tenths of every class."""
    by_class = [squares[y == c] for c in np.unique(y)]
    # A few failed scans in the training data must not open the door to everything.
    by_class = [np.minimum(own, 50 * np.median(own)) for own in by_class]
    return float(
        max(np.quantile(np.concatenate(by_class), 0.99), *(np.quantile(own, 0.9) for own in by_class))
    )
