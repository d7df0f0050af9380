"""The members that the default regressor can draw on: ridge regressions on views, and kernels on the best.

`Search` compares them on a sample of the rows, and `refitted` fits one on all of a larger table.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from bandwise.data import Floats, Indices
from bandwise.regressors.base import Column, tamed
from bandwise.ridge.kernels import Shape, Similarities, Space
from bandwise.ridge.parts import Features, Part
from bandwise.ridge.paths import Decomposition, FoldedRows, RidgePath, group_blocks, kernel_ridge
from bandwise.ridge.views import (
    LEAST_DENSE_BANDS,
    LEAST_SPECTRUM_BANDS,
    Projection,
    View,
    fit_base,
    overlapping_ranges,
    views_for,
)

FULL_SEARCH_ROWS = 250  # work grows as the cube of the rows; above this, less is tried
MOST_ROUNDING = 3e-4  # that float32 may leave in a prediction, in standard deviations of the quantity

WIDEST_WEIGHTED_WINDOW = 13  # wider filters blur what the weights could tell apart
WEIGHTING_FOLDS = 4
WEIGHTING_STEPS = 4
WEIGHT_SMOOTHING = 0.01  # as a share of the bands: a Gaussian's standard deviation
LEAST_BAND_WEIGHT = 1e-3
WEIGHTED_PENALTIES = np.geomspace(100, 0.01, 9)

KERNEL_PENALTIES = np.geomspace(3, 1e-6, 14)  # times the mean eigenvalue
OPENING = (8, 0.02)  # whitened components, and gamma
FOLLOWING = ((3, 0.01), (3, 0.05), (3, 0.25), (12, 0.01), (12, 0.05), (12, 0.25))
FOR_FEW_BANDS = (*FOLLOWING, (3, 1.25), (12, 1.25))
BEST_LINEAR_VIEWS = 4  # get the opening kernel, beside those that always do
LEADING_VIEWS = 4  # get the following kernels
REFIT_FACTORS = np.array([5, 1, 1 / 5])  # on the penalty that the search chose
FIRST_LANDMARKS = 125
MOST_TUNED_LANDMARKS = 500  # more keep the penalty of these
LEAST_GAIN = 0.015  # in squared error, for which the landmarks are doubled again


@dataclass(frozen=True, eq=False)
class Member:
    """A ridge regression at its best penalty, with its held-out residuals."""

    name: str
    view: View
    part: Part
    penalty: float
    residuals: Floats
    tamed: Floats  # the residuals by which it is compared

    @cached_property
    def loss(self) -> float:
        return float(np.mean(self.tamed**2))


def best_member(name: str, view: View, features: Features, path: RidgePath, y: Floats) -> Member:
    """The best penalty of those whose weights are small enough for float32, or else the strongest."""
    residuals = path.held_out[:, 0] - y
    compared = tamed(residuals, y)
    for place in [*np.argsort((compared**2).mean(axis=1)).tolist(), int(np.argmax(path.penalties))]:
        weights = path.weights(place)
        if features.rounding(weights)[0] <= MOST_ROUNDING:
            break
    part = Part(features, weights, path.intercepts[place])
    return Member(
        name, view, part, float(path.penalties[place]), residuals[place].copy(), compared[place].copy()
    )


def regression_views(bands: int, preprocess: bool) -> list[View]:
    """More are unscaled than for classes: a quantity often follows strong bands, and weak ones are noise."""
    if not preprocess or bands < LEAST_SPECTRUM_BANDS:
        return views_for(bands, preprocess)
    narrow, middle = min(7, bands // 6 | 1), min(13, bands // 4 | 1)
    filters = [(0, 1), (1, narrow), (2, middle)]
    if bands >= LEAST_DENSE_BANDS:
        wide = max(bands // 20 | 1, min(21, bands // 4 | 1))
        filters += [(1, wide), (2, wide)]
    views = [
        View(base, derivative, window, scaled, kernels=window <= middle and (scaled or derivative < 2))
        for base in ("raw", "snv")
        for derivative, window in filters
        for scaled in (False, True)
    ]
    views += [View("log", scaled=True), View("log", 1, narrow, scaled=True, kernels=True)]
    if bands >= LEAST_DENSE_BANDS:
        for base in ("slope snv", "local snv", "emsc"):
            views += [View(base), View(base, scaled=True, kernels=True)]
        for kept in (*overlapping_ranges(bands, 2), *overlapping_ranges(bands, 4)):
            views += [View("raw", 1, narrow, bands=kept), View("snv", scaled=True, bands=kept)]
    return views


def band_weights(columns: Floats, y: Floats, penalty: float) -> Floats:
    """A factor for each column, large where the spectrum tells of y. On the result, a penalty of 1 suits.

    These are steps of automatic relevance determination (MacKay, 1992), in which neighbouring bands pool
    their evidence. Bands on their own would overfit, and absorption bands are wide.
    """
    columns, y = columns - columns.mean(axis=0), y - y.mean()
    rows, width = columns.shape
    gram = columns.T @ columns if width <= rows else None
    weights = np.full(width, penalty**-0.5)
    largest = 1e5 / (np.linalg.norm(columns) or 1.0)  # keeps the equations solvable where y is exact
    for _ in range(WEIGHTING_STEPS):
        scaled = columns * weights
        if gram is None:
            solved = scaled.T @ np.linalg.inv(scaled @ scaled.T + np.eye(rows))
            slopes, degrees = solved @ y, np.vecdot(solved, scaled.T)
        else:
            inverse = np.linalg.inv(gram * np.outer(weights, weights) + np.eye(width))
            slopes, degrees = inverse @ (y @ scaled), 1 - np.diag(inverse)
        noise = y @ (y - scaled @ slopes) / rows
        signal, expected = gaussian_filter1d([slopes**2, noise * degrees], WEIGHT_SMOOTHING * width)
        weights = np.minimum(weights * np.sqrt((signal + 1e-30) / (np.abs(expected) + 1e-30)), largest)
        weights = np.maximum(weights, LEAST_BAND_WEIGHT * weights.max())
    return weights


class Search:
    """Compares models on `rows` of a column, leaving out each group in closed form."""

    def __init__(self, column: Column, rows: Indices, views: list[View]) -> None:
        self.column, self.rows, self.y = column, rows, column.y[rows]
        self.blocks, self.thorough = group_blocks(column.groups[rows]), len(rows) <= FULL_SEARCH_ROWS
        self.linear: dict[View, Member] = {}
        self.spaces: dict[View, Space] = {}
        self.tuned: dict[float, float] = {}  # each gamma's penalty, over its mean eigenvalue
        for name in dict.fromkeys(view.base for view in views):
            base, centred = fit_base(name, column.X, column.X[rows])
            for view in (view for view in views if view.base == name):
                matrix, columns = view.apply(centred)
                projection, decomposition = Projection(base, matrix), Decomposition.of_columns(columns)
                rank = len(decomposition.values)
                degrees = np.append(
                    np.geomspace(min(1, rank / 4), 0.8 * rank, 14), [0.9 * rank, 0.995 * rank]
                )
                path = decomposition.path(decomposition.penalties(degrees), self.y[None], self.blocks)
                self.linear[view] = best_member(f"{view}: linear", view, projection, path, self.y)
                if space := Space.of(str(view), projection, decomposition):
                    self.spaces[view] = space
        self.ranked = sorted(self.linear, key=lambda view: self.linear[view].loss)

    def weighted(self) -> list[Member]:
        """The best whole views, with and without SNV, after learning a weight for each band."""
        whole = [view for view in self.ranked if not view.bands and view.window <= WIDEST_WEIGHTED_WINDOW]
        members = []
        for base in ("raw", "snv"):
            # Weights undo a scale, so one view of each derivative is enough.
            best = {view.derivative: view for view in reversed(whole) if view.base == base}
            views = sorted(best.values(), key=whole.index)[: None if self.thorough else 1]
            members += [self._weighted(self.linear[view]) for view in views]
        return members

    def _weighted(self, plain: Member) -> Member:
        projection = plain.part.projection
        columns = projection(self.column.X[self.rows])

        def fit(train: Indices) -> tuple[Floats, RidgePath]:
            weights = band_weights(columns[train], self.y[train], plain.penalty)
            decomposition = Decomposition.of_columns(columns * weights)
            return weights, decomposition.path(WEIGHTED_PENALTIES, self.y[None], self.blocks)

        weights, path = fit(np.arange(len(self.y)))
        # Band weights learn from y, so a row is validated with those of the folds that it is not in.
        for train, test in self.column.folds(self.rows, WEIGHTING_FOLDS):
            path.held_out[:, :, test] = fit(train)[1].held_out[:, :, test]
        features = replace(projection, matrix=projection.matrix @ sparse.diags_array(weights))
        return best_member(f"{plain.view}, weighted: linear", plain.view, features, path, self.y)

    def kernels(self) -> list[Member]:
        views = [view for place, view in enumerate(self.ranked) if view.kernels or place < BEST_LINEAR_VIEWS]
        openings = {view: self._kernel(view, *OPENING) for view in views if view in self.spaces}
        members = {member.name: member for member in openings.values()}
        kernels = list(FOLLOWING if self.column.X.shape[1] >= LEAST_SPECTRUM_BANDS else FOR_FEW_BANDS)
        for view in sorted(openings, key=lambda view: openings[view].loss)[:LEADING_VIEWS]:
            own = {kernel: self._kernel(view, *kernel) for kernel in kernels}
            members |= {member.name: member for member in own.values()}
            if not self.thorough:
                kernels = sorted(own, key=lambda kernel: own[kernel].loss)[:3]
        return list(members.values())

    def _kernel(self, view: View, components: int, gamma: float) -> Member:
        space = self.spaces[view]
        kept, shape = min(components, space.most_components), Shape(angular=False, gamma=gamma, double=True)
        whitening = space.whitening(kept)
        points = space.points(whitening)
        features, matrix = Similarities.to_landmarks(space.projection, whitening, shape, points)
        eigenvalue = max(1 - float(features.mean.mean()), 1e-6)
        # On many rows, each gamma is tuned only on the first, most promising view that it meets.
        if self.thorough or gamma not in self.tuned:
            path = Decomposition.of_kernel(matrix).path(
                KERNEL_PENALTIES * eigenvalue, self.y[None], self.blocks
            )
        else:
            path, _ = kernel_ridge(matrix, self.tuned[gamma] * eigenvalue, self.y[None], self.blocks)
        member = best_member(f"{view}: {shape} on {kept} components", view, features, path, self.y)
        self.tuned.setdefault(gamma, member.penalty / eigenvalue)
        return member


def refitted(member: Member, folded: FoldedRows, landmarks: Indices) -> Member:
    """The member fitted on every row. A kernel compares spectra with the first of the rows `landmarks`.

    Their number doubles for as long as that lowers the held-out error: a nearly linear quantity needs few.
    """
    features, penalties = member.part.features, member.penalty * REFIT_FACTORS

    def fit(features: Features, roughness: Floats, penalties: Floats) -> Member:
        path = folded.paths(features, roughness)(penalties)
        return best_member(member.name, member.view, features, path, folded.targets[folded.validated, 0])

    if not isinstance(features, Similarities):
        return fit(features, np.eye(len(member.part.weights)), penalties)
    count = FIRST_LANDMARKS
    best = fit(*features.with_landmarks(folded.X[landmarks[:count]]), penalties)
    while count < len(landmarks):
        count *= 2
        if count > MOST_TUNED_LANDMARKS:
            penalties = np.array([best.penalty])
        fewer, best = best, fit(*features.with_landmarks(folded.X[landmarks[:count]]), penalties)
        if best.loss > (1 - LEAST_GAIN) * fewer.loss:
            break
    return best
