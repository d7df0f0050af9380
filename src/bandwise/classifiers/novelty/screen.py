"""The cheap check of a spectrum's shape and level, which the sorter can afford for every pixel."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.extmath import randomized_svd

from bandwise.classifiers.tuning import FOLDS, balanced_rows, balanced_weights
from bandwise.data import Floats, Indices
from bandwise.data.blocks import row_blocks
from bandwise.runtime.graph import Graph, Tensor
from bandwise.runtime.reasons import MOST_NOVELTY
from bandwise.validation.splits import grouped_folds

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


@dataclass(frozen=True, eq=False)
class Screen:
    """The largest of four measures, each as a share of its limit.

    Two judge the shape: the distance within the principal components and the residual beside them
    (Jackson and Mudholkar, 1979), with limits from held-out samples. Two judge the level, which SNV
    hides: a flat line has too little contrast, and percent given for fractions is too large.
    """

    subspace: Subspace
    shape_limits: Floats
    level_floor: float
    level_centres: Floats
    level_limits: Floats

    @classmethod
    def fit(
        cls, X: Floats, y: Indices, groups: Indices, rows: Indices, false_alarms: float, seed: int | None
    ) -> "Screen":
        """From these rows, or a sample of them."""
        rows = rows[balanced_rows(y[rows], MOST_ROWS, seed)]
        rows = rows[_without_blanks(X[rows], y[rows])]
        values, classes, members = X[rows], y[rows], groups[rows]
        subspace = Subspace.fit(values, classes, seed)
        measures = subspace.measure(values).astype(np.float64)

        level_floor = (ROUNDING * _usual_size(values)) ** 2
        levels = np.log(measures[2:] + level_floor)
        ends = np.array([_level_range(levels[:, classes == c]) for c in np.unique(classes)])
        low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
        margin = np.clip((high - low) / 2, *(2 * np.log(LEVEL_MARGINS)))

        # Training spectra lie farther along components that fit their own noise than new ones do.
        own_distance = _limit(measures[0], classes, false_alarms)
        folds = grouped_folds(classes, members, FOLDS, seed)
        for train, test in folds or grouped_folds(classes, None, FOLDS, seed):
            measures[:2, test] = Subspace.fit(values[train], classes[train], seed).measure(values[test])[:2]
        # The fewer the samples, the less their largest distance says about the next one's.
        allowance = 1 + 4 / np.sqrt(len(np.unique(members if folds else rows)))
        least = [max(1.0, allowance * own_distance), level_floor / subspace.contrast_range[0] ** 2]
        limits = np.maximum([allowance * _limit(each, classes, false_alarms) for each in measures[:2]], least)
        return cls(subspace, limits, level_floor, (high + low) / 2, (high - low) / 2 + margin)

    def novelty(self, X: Floats) -> Floats:
        measures = np.hstack([self.subspace.measure(X[rows]) for rows in row_blocks(*X.shape)]).T
        levels = (np.log(measures[:, 2:] + self.level_floor) - self.level_centres) / self.level_limits
        novelty = np.sqrt(np.maximum(measures[:, :2] / self.shape_limits, levels**2).max(axis=1))
        sound = (measures[:, 3] < MOST_POWER) & (novelty < MOST_NOVELTY)
        return np.where(sound, novelty, MOST_NOVELTY).astype(np.float32)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        """From (n, bands) to (n,). The constants have fixed names, for code that runs them without ONNX."""
        space, op = self.subspace, graph.op

        def named(name: str, values: ArrayLike) -> Tensor:
            return graph.constant(values, f"novelty.{name}")

        basis, bounds = named("basis", space.basis), named("contrast_range", space.contrast_range)
        coordinates = op("MatMul", x, basis)
        residual = graph.squared_lengths(op("Gemm", coordinates, basis, x, beta=-1.0, transB=1))
        sums = np.ones((len(space.centre), 2))
        sums[0, 0] = 0
        levels = op("Add", op("MatMul", op("Mul", coordinates, coordinates), sums), residual)
        contrast, size = graph.ops("Split", 2, levels, axis=1, num_outputs=2)
        scale = op("Clip", op("Sqrt", contrast), op("Gather", bounds, 0), op("Gather", bounds, 1))
        centred = op("Sub", op("Div", coordinates, scale), named("centre", space.centre))
        distance = op("ReduceSumSquare", op("MatMul", centred, named("whitening", space.whitening)), [1])
        shape = op("Concat", distance, op("Div", residual, op("Mul", scale, scale)), axis=1)
        shape = op("Div", shape, named("shape_limits", self.shape_limits))
        levels = op("Log", op("Add", levels, named("level_floor", self.level_floor)))
        levels = op("Sub", levels, named("level_centres", self.level_centres))
        levels = op("Div", levels, named("level_limits", self.level_limits))
        larger = op("Max", shape, op("Mul", levels, levels))
        novelty = op("Sqrt", op("Max", *graph.ops("Split", 2, larger, axis=1, num_outputs=2)))
        sound = op("And", op("Less", size, MOST_POWER), op("Less", novelty, MOST_NOVELTY))
        return op("Squeeze", op("Where", sound, novelty, MOST_NOVELTY), [1])


def spectra_like(known: Mapping[str, Floats], count: int, seed: int) -> Floats:
    """Random spectra that fill the limits of a saved screen, from its constants, as its training spectra did."""
    rng, basis, centre = np.random.default_rng(seed), known["basis"], known["centre"]
    bands, spread = len(basis), np.linalg.pinv(known["whitening"].astype(np.float64))
    scaled = centre + rng.normal(size=(count, len(centre))) @ spread
    # A quarter of the squared limit is about what usual spectra have beside the components.
    noise = rng.normal(size=(count, bands)) * np.sqrt(known["shape_limits"][1] / 4 / bands)
    shapes = scaled @ basis.T + noise - noise @ basis @ basis.T
    if bands <= FEW_BANDS:
        return shapes * known["contrast_range"][0]
    reach = known["level_limits"][0]
    reach -= np.clip(reach / 2, *(2 * np.log(LEVEL_MARGINS)))
    return shapes * np.exp((known["level_centres"][0] + reach * rng.uniform(-1, 1, (count, 1))) / 2)


def _without_blanks(X: Floats, y: Indices) -> Indices:
    """Rows other than flat scans, which are failures unless most of their class is like that."""
    flat = (np.ptp(X, axis=1) == 0) & (X.shape[1] > 2)
    return np.flatnonzero(~flat | (np.bincount(y, flat) > np.bincount(y) / 2)[y])


def _level_range(levels: Floats) -> Floats:
    """The low and high ends of logged squares. A scan ten times off the median does not stretch them further."""
    median, reach = np.median(levels, axis=1), 2 * np.log(10)
    return np.quantile(levels, [0.01, 0.99], axis=1).clip(median - reach, median + reach)


def _limit(squares: Floats, y: Indices, false_alarms: float) -> float:
    """The quantile, raised so that no class has more than ten times its share of false alarms."""
    by_class = [squares[y == c] for c in np.unique(y)]
    # A few failed scans in the training data must not open the door to everything.
    by_class = [np.minimum(own, 50 * np.median(own)) for own in by_class]
    covered = max(1 - 10 * false_alarms, 0.5)
    overall = np.quantile(np.concatenate(by_class), 1 - false_alarms)
    return float(max(overall, *(np.quantile(own, covered) for own in by_class)))
