"""Mahalanobis distances to the training scans and to the classes, in several views of a spectrum."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack

from bandwise.classifiers.components import class_means
from bandwise.classifiers.novelty.screen import FEW_BANDS
from bandwise.data import Floats, Indices
from bandwise.ridge.gaussian import squared_distances
from bandwise.runtime.graph import Graph, Tensor

LEAST_SPECTRUM_BANDS = 16  # fewer are chosen bands or filters: neighbours say nothing of each other
LEAST_PART_BANDS = 12
DIM = 0.1  # spectra weaker than this share of a strong one are not scaled up further
NOISE_FLOOR = 0.05  # of the median spread, so that scaling never blows up a nearly constant band
ROUNDING = 2e-5  # as a share of a spectrum's values: no direction counts as narrower
LEAST_SHRINKAGE = 1e-6  # of the total variance. With less, distances would cancel in float32
LEAST_DISTANCE = 0.01  # of the usual squared distance from a class's mean, so that a copy's is not zero
WOODBURY_ROWS = 0.4  # per column. With more held out, it is quicker to whiten again


@dataclass(frozen=True)
class View:
    """A range of bands, averaged in runs, differenced over `lag` of them, then scaled.

    `unit` scales a spectrum to length 1 before it is differenced, and `snv` centres and scales it after.
    Neither sees a brighter lamp.
    """

    scaling: str
    bands: tuple[int, int]
    run: int = 1
    lag: int = 0

    def apply(self, X: Floats, least_length: float = 0.0) -> tuple[Floats, Floats]:
        """The view's columns, and the length that each spectrum was divided by."""
        values = averaged(X[:, slice(*self.bands)], self.run)
        slopes = values[:, self.lag :] - values[:, : -self.lag] if self.lag else values
        if self.scaling == "none":
            return slopes, np.ones(len(X))
        if self.scaling == "snv":
            values = slopes = slopes - slopes.mean(axis=1, keepdims=True)
        lengths = np.maximum(np.linalg.norm(values, axis=1), least_length)
        return slopes / lengths[:, None], lengths

    def add_to_graph(self, graph: Graph, x: Tensor, least_length: float) -> Tensor:
        op, (first, stop) = graph.op, self.bands
        values = slopes = averaged_in_graph(
            graph, op("Slice", x, [first], [stop], [1]), stop - first, self.run
        )
        if self.lag:
            slopes = op(
                "Sub",
                op("Slice", values, [self.lag], [stop], [1]),
                op("Slice", values, [0], [-self.lag], [1]),
            )
        if self.scaling == "none":
            return slopes
        if self.scaling == "snv":
            values = slopes = op("Sub", slopes, op("ReduceMean", slopes, [1]))
        return op("Div", slopes, op("Max", op("Sqrt", graph.squared_lengths(values)), least_length))


def views_for(bands: int) -> list[View]:
    """A small change in one range is lost among all bands, so overlapping quarters are also seen alone."""
    whole = (0, bands)
    if bands <= FEW_BANDS:
        return [View("none", whole)] + ([View("unit", whole)] if bands > 2 else [])
    if bands < LEAST_SPECTRUM_BANDS:
        return [View("unit", whole), View("snv", whole)]
    run = 2 if bands > 128 else 1
    views = [
        View("unit", whole, lag=3),
        View("snv", whole),
        View("unit", whole, run),
        View("snv", whole, run, lag=3),
    ]
    if bands >= 4 * LEAST_PART_BANDS:
        views += [View("snv", (part * bands // 8, (part + 2) * bands // 8)) for part in range(7)]
    return views


def averaged(X: Floats, run: int) -> Floats:
    """The mean of each run of bands, in float64. The last run may be shorter."""
    if run == 1:
        return X.astype(np.float64, copy=False)
    starts = np.arange(0, X.shape[1], run)
    return np.add.reduceat(X, starts, axis=1, dtype=np.float64) / np.diff(starts, append=X.shape[1])


def averaged_in_graph(graph: Graph, x: Tensor, bands: int, run: int) -> Tensor:
    if run == 1:
        return x
    runs = {"kernel_shape": [run], "strides": [run], "pads": [0, -bands % run]}  # padding does not count
    return graph.op("Squeeze", graph.op("AveragePool", graph.op("Unsqueeze", x, [1]), **runs), [1])


class Squares(NamedTuple):
    """Squared distances of spectra, each table (spectra, classes)."""

    nearest: Floats  # to the class's nearest prototype
    central: Floats  # to the class's mean; with several classes, within the discriminant directions alone


@dataclass(frozen=True, eq=False)
class Prototypes:
    """The training scans that a model keeps, class by class."""

    rows: Indices
    counts: Indices

    @property
    def starts(self) -> Indices:
        return self.counts.cumsum() - self.counts


@dataclass(frozen=True, eq=False)
class Space:
    """A view, whitened by its shrunk within-class covariance."""

    view: View
    least_length: float
    centre: Floats
    whitening: Floats
    means: Floats  # (classes, columns), whitened
    prototypes: Floats  # (prototypes, columns), whitened
    least_square: float

    def squares(self, X: Floats, starts: Indices) -> Squares:
        points = (self.view.apply(X, self.least_length)[0] - self.centre) @ self.whitening
        return _squares(
            points, self.means, squared_distances(points, self.prototypes), starts, self.least_square
        )

    def add_to_graph(self, graph: Graph, x: Tensor, prototypes: Tensor, counts: Indices) -> list[Tensor]:
        """The two tables of `Squares`, for so many prototypes of each class.

        The file holds the prototypes' spectra once for all views, and they are whitened as it loads.
        """
        points, stored = (
            graph.affine(
                self.view.add_to_graph(graph, each, self.least_length), self.whitening, centre=self.centre
            )
            for each in (x, prototypes)
        )
        op, means = graph.op, self.means
        by_class = graph.ops("Split", len(counts), _partial_squares(graph, points, stored), counts, axis=1)
        nearest = op("Concat", *(op("ReduceMin", part, [1]) for part in by_class), axis=1)
        nearest = op("Add", nearest, graph.squared_lengths(points))
        if len(means) > 1:
            directions = _discriminant_directions(means)
            points, means = op("MatMul", points, directions), means @ directions
        central = op(
            "Add", _partial_squares(graph, points, graph.constant(means)), graph.squared_lengths(points)
        )
        return [op("Max", squares, self.least_square) for squares in (nearest, central)]


def fit_space(
    view: View, X: Floats, y: Indices, prototypes: Prototypes, folds: list[Indices], shrinkage: float
) -> tuple[Space, Squares]:
    """The space of all rows, and the distances of each fold's rows in the space of the other rows."""
    with np.errstate(invalid="ignore"):
        least_length = DIM * float(np.quantile(view.apply(X)[1], 0.9)) or 1.0
    values, lengths = view.apply(X, least_length)
    centre = values.mean(axis=0)
    values = values - centre
    means = class_means(values, y)
    rounding = ROUNDING * np.median(np.sqrt(np.mean(X**2, axis=1)) / lengths) or 1.0
    whitening = _whitening(values, values - means[y], shrinkage, rounding)
    points, means = values @ whitening, means @ whitening
    least_square = LEAST_DISTANCE * max(float(np.median(np.sum((points - means[y]) ** 2, axis=1))), 0.1)
    space = Space(view, least_length, centre, whitening, means, points[prototypes.rows], least_square)
    held_out = [_held_out(space, points, y, prototypes, rows) for rows in folds]
    return space, Squares(*map(np.vstack, zip(*held_out, strict=True)))


def _whitening(values: Floats, residuals: Floats, shrinkage: float, rounding: float) -> Floats:
    """Each band is scaled first, so the covariance shrinks towards its own diagonal."""
    covariance = residuals.T @ residuals / len(residuals)
    spread = np.sqrt(covariance.diagonal())
    variances = (spread + NOISE_FLOOR * np.median(spread) + rounding) ** 2
    within, total = (np.sum(each / variances) for each in (spread**2, np.mean(values**2, axis=0)))
    ridge = max(shrinkage * within, LEAST_SHRINKAGE * total) * variances + rounding**2
    return inverse_root(covariance + np.diag(ridge))


def inverse_root(matrix: Floats) -> Floats:
    """W such that W @ W.T is the inverse of a positive definite matrix."""
    return lapack.dtrtri(cholesky(matrix, check_finite=False))[0]


def _held_out(space: Space, points: Floats, y: Indices, prototypes: Prototypes, rows: Indices) -> Squares:
    """Exact distances without these rows in the means, the prototypes or the scatter, and without a refit."""
    counts, classes = np.bincount(y), y[rows]
    residuals = points[rows] - space.means[classes]
    members = classes == np.arange(len(counts))[:, None]
    shifts = members @ residuals / (counts - members.sum(axis=1))[:, None]
    kept = np.flatnonzero(~np.isin(prototypes.rows, rows))
    moved = np.vstack([points[rows], space.means - shifts, space.prototypes[kept]])
    if len(rows) < WOODBURY_ROWS * points.shape[1]:
        # By Woodbury's identity, taking m rows out of the scatter adds m coordinates to the whitened space.
        share = np.eye(len(rows)) - members[classes] / counts[classes]
        extra = residuals.T @ inverse_root(len(y) * share - residuals @ residuals.T)
        moved = np.hstack([moved, moved @ extra])
    else:
        lost = residuals.T @ residuals + (members @ residuals).T @ shifts
        moved = moved @ inverse_root(np.eye(len(lost)) - lost / len(y))
    own, means, others = np.split(moved, [len(rows), len(rows) + len(counts)])
    starts = np.searchsorted(kept, prototypes.starts)
    return _squares(own, means, squared_distances(own, others), starts, space.least_square)


def _squares(points: Floats, means: Floats, to_prototypes: Floats, starts: Indices, least: float) -> Squares:
    if len(means) > 1:
        directions = _discriminant_directions(means)
        points, means = points @ directions, means @ directions
    nearest = np.minimum.reduceat(to_prototypes, starts, axis=1)
    return Squares(np.maximum(nearest, least), np.maximum(squared_distances(points, means), least))


def _discriminant_directions(means: Floats) -> Floats:
    """In a whitened space, they span the differences between the classes' means."""
    return np.linalg.qr((means[1:] - means[0]).T)[0]


def _partial_squares(graph: Graph, points: Tensor, others: Tensor) -> Tensor:
    """Squared distances, less the points' own squared lengths."""
    lengths = graph.op("ReduceSumSquare", others, [1], keepdims=0)
    return graph.op("Gemm", points, others, lengths, alpha=-2.0, transB=1)
