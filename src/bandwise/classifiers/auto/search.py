"""Every view with a linear model, and the promising ones with kernels, each validated group by group.

`Search` compares them on a sample of the rows, and `Refit` fits its finalists on all of a larger table.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bandwise.classifiers.auto.scoring import (
    PENALTY_STEP,
    RidgeModel,
    Truth,
    best_model,
    first_savable,
    units_of,
)
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Floats, Indices
from bandwise.preprocess import SNV
from bandwise.ridge.kernels import Shape, Similarities, Space
from bandwise.ridge.parts import Features
from bandwise.ridge.paths import Decomposition, FoldedRows, RidgePath, group_blocks, kernel_ridge
from bandwise.ridge.views import LEAST_SPECTRUM_BANDS, Base, Projection, View, fit_base, overlapping_ranges
from bandwise.validation.splits import grouped_folds

KERNEL_PENALTIES = np.array([3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001])  # times the mean eigenvalue
USUAL_PENALTY = 0.05  # likewise; on many rows, an ensemble gains nothing from tuning it
LEAST_EIGENVALUE = 1e-6
FULL_SEARCH_ROWS = 250  # a kernel's cost grows as the cube of the rows; above this, fewer are tried
# The views with the best linear models get the opening kernel, and the best of those the following ones.
# With more of either, the search fits noise and gains nothing.
OPENED_VIEWS, LEADING_VIEWS = 6, 2
LEADING_KERNELS = 3  # of one leading view, which are tried on the next
SPARE_ROWS_PER_CLASS = 3
SAMPLES_PER_COMPONENT = 6  # and half a sample more per class
FOLDS = 4
MOST_VALIDATED_ROWS = 8000
LINEAR_FACTORS = np.array([6, 1, 1 / 6])  # on the penalty that the search chose
LEAST_DOUBT = 0.02  # so that some landmarks go to spectra that are easy to class


class Kernel(NamedTuple):
    shape: Shape
    components: int
    discriminating: bool = False

    def __str__(self) -> str:
        return f"{self.shape} on {'discriminants of ' * self.discriminating}{self.components} components"


WIDE, ANGULAR = Shape(angular=False, gamma=0.1), Shape(angular=True, gamma=0.2)
NARROW, NARROW_ANGULAR = Shape(angular=False, gamma=0.7), Shape(angular=True, gamma=1.0)
SHARP = Shape(angular=False, gamma=2.5)
OPENING = Kernel(ANGULAR, 12)
FOLLOWING = (
    Kernel(WIDE, 12),
    Kernel(NARROW, 4),
    Kernel(ANGULAR, 36),
    Kernel(NARROW_ANGULAR, 12),
    Kernel(NARROW, 12, discriminating=True),
    Kernel(NARROW, 36, discriminating=True),
)
FOR_MANY_ROWS = (*FOLLOWING, Kernel(SHARP, 4), Kernel(ANGULAR, 4), Kernel(WIDE, 36))
FOR_FEW_BANDS = (
    Kernel(WIDE, 2),
    Kernel(WIDE, 12),
    Kernel(NARROW, 12),
    Kernel(SHARP, 12),
    Kernel(WIDE, 12, discriminating=True),
    Kernel(NARROW, 12, discriminating=True),
)


class Search:
    """Compares models on `rows` of the training spectra X. Kernels are fitted when first asked for."""

    def __init__(self, X: Floats, rows: Indices, truth: Truth, views: list[View]) -> None:
        self.truth, self.blocks = truth, group_blocks(truth.units)
        self.thorough = len(rows) <= FULL_SEARCH_ROWS
        for_spectra = FOLLOWING if self.thorough else FOR_MANY_ROWS
        self.following = for_spectra if X.shape[1] >= LEAST_SPECTRUM_BANDS else FOR_FEW_BANDS
        # A nearly exact fit to many classes has directions without residuals by chance, held out or not.
        spare = SPARE_ROWS_PER_CLASS * (len(truth.indicators) - 2)
        self.most_degrees = max(len(rows) - 1 - spare, len(rows) / 2)
        self.tuned: dict[Kernel, float] = {}  # penalties, as multiples of the mean eigenvalue
        self.linear: list[RidgeModel] = []
        self._spaces: dict[Space, float] = {}  # with the loss of the view's linear model
        losses: dict[View, float] = {}
        for name in dict.fromkeys(view.base for view in views):
            base, centred = fit_base(name, X, X[rows])
            own = {view: self._try(view, base, centred) for view in views if view.base == name}
            quarters = _quarters_worth_trying(own, X.shape[1])
            losses |= own | {view: self._try(view, base, centred) for view in quarters}
        # Averaging bands blurs narrow peaks, so the best view that it touched is also tried without.
        size = len(rows), X.shape[1]
        if coarse := [view for view in losses if view.run(*size) > replace(view, fine=True).run(*size)]:
            best = min(coarse, key=losses.__getitem__)
            self._try(replace(best, fine=True), *fit_base(best.base, X, X[rows]))

    def _try(self, view: View, base: Base, centred: Floats) -> float:
        """Adds the view's linear model, and gives its loss."""
        matrix, columns = view.apply(centred)
        projection, decomposition = Projection(base, matrix), Decomposition.of_columns(columns)
        self.linear.append(model := self._linear(str(view), projection, decomposition))
        if view.kernels and (space := Space.of(str(view), projection, decomposition)):
            self._spaces[space] = model.loss
        return model.loss

    @cached_property
    def kernels(self) -> list[RidgeModel]:
        opened = _both_kinds_first(self._spaces)[:OPENED_VIEWS]
        openings = {space: self._kernel(space, OPENING) for space in opened}
        models, kernels = list(openings.values()), list(self.following)
        for space in _both_kinds_first({space: openings[space].loss for space in opened})[:LEADING_VIEWS]:
            _, *distinct = dict.fromkeys(_within(kernel, space) for kernel in (OPENING, *kernels))
            own = {kernel: self._kernel(space, kernel) for kernel in distinct if self._fair(kernel, space)}
            models += own.values()
            if not self.thorough:
                kernels = sorted(own, key=lambda kernel: own[kernel].loss)[:LEADING_KERNELS]
        return models

    def _fair(self, kernel: Kernel, space: Space) -> bool:
        """Discriminants have seen the held-out labels. That flatters them unless samples are many."""
        if not kernel.discriminating:
            return True
        needed = kernel.components * (SAMPLES_PER_COMPONENT + len(self.truth.indicators) / 2)
        if len(self.truth.labels) < needed:
            return False
        return self.truth.effective_rows(space.points(space.whitening(kernel.components))) >= needed

    def _linear(self, recipe: str, projection: Projection, decomposition: Decomposition) -> RidgeModel:
        rank = len(decomposition.values)
        degrees = np.append(np.geomspace(min(3, rank / 3), 0.8 * rank, 9), [0.95 * rank, 0.995 * rank])
        path = self._path(decomposition, decomposition.penalties(degrees))
        return best_model(f"{recipe}: linear", recipe, projection, path, self.truth)

    def _kernel(self, space: Space, kernel: Kernel) -> RidgeModel:
        kernel = _within(kernel, space)
        indicators = self.truth.indicators
        contrasts = indicators / np.sqrt(indicators.sum(axis=1, keepdims=True))
        projection, whitening = space.trimmed(
            space.whitening(kernel.components, contrasts if kernel.discriminating else None)
        )
        points = space.points(whitening)
        features, matrix = Similarities.to_landmarks(projection, whitening, kernel.shape, points)
        name, eigenvalue = f"{space.recipe}: {kernel}", max(1 - float(features.mean.mean()), LEAST_EIGENVALUE)
        # A kernel is tuned on the first, most promising view that it meets, if at all.
        if self.thorough and kernel not in self.tuned:
            path = self._path(Decomposition.of_kernel(matrix), KERNEL_PENALTIES * eigenvalue)
            model = best_model(name, space.recipe, features, path, self.truth)
            self.tuned[kernel] = model.penalty / eigenvalue
            return model

        def fit(penalty: float) -> RidgeModel:
            degrees = np.inf
            while degrees > self.most_degrees:
                path, degrees = kernel_ridge(matrix, penalty, self.truth.indicators, self.blocks)
                penalty *= PENALTY_STEP
            return best_model(name, space.recipe, features, path, self.truth)

        return first_savable(fit, self.tuned.get(kernel, USUAL_PENALTY) * eigenvalue)

    def _path(self, decomposition: Decomposition, penalties: Floats) -> RidgePath:
        allowed = np.unique(np.maximum(penalties, decomposition.penalties(np.array([self.most_degrees]))))
        return decomposition.path(allowed[::-1], self.truth.indicators, self.blocks)


def _quarters_worth_trying(losses: dict[View, float], bands: int) -> list[View]:
    """None, unless a half of the spectrum did better than the whole."""
    for half in (view for view in losses if view.bands):
        whole = replace(half, bands=None, kernels=False)
        if losses[half] < losses[whole]:
            return [replace(whole, bands=kept) for kept in overlapping_ranges(bands, 4)]
    return []


def _both_kinds_first(losses: dict[Space, float]) -> list[Space]:
    """The best views with and without SNV lead. Its many forms all lose the same level and scale."""
    ranked = sorted(losses, key=losses.__getitem__)
    best: dict[bool, Space] = {}
    for space in ranked:
        best.setdefault(isinstance(space.projection.base.step, SNV), space)
    return list(dict.fromkeys([*best.values(), *ranked]))


def _within(kernel: Kernel, space: Space) -> Kernel:
    return kernel._replace(components=min(kernel.components, space.most_components))


class Refit:
    def __init__(self, X: Floats, y: Indices, groups: Indices, seed: int | None) -> None:
        self.X, self.y, self.random = X, y, np.random.default_rng(seed)
        self.rows = balanced_rows(y, MOST_VALIDATED_ROWS, seed)
        self.truth = Truth.of(y[self.rows], groups[self.rows], y.max() + 1)
        splits = grouped_folds(y, units_of(y, groups), FOLDS, seed)
        self.folded = FoldedRows(X, y[:, None] == np.arange(y.max() + 1), splits, self.rows)

    def linear(self, models: list[RidgeModel]) -> list[RidgeModel]:
        """The first model finds out, for all, whether more rows want another penalty."""
        fitted, factors = [], LINEAR_FACTORS
        for model in models:
            fitted.append(self._fitted(model, model.part.features, np.eye(len(model.part.weights)), factors))
            factors = np.array([fitted[0].penalty / models[0].penalty])
        return fitted

    def kernel(self, model: RidgeModel, landmarks: int, losses: Floats) -> RidgeModel:
        """`losses` are those of the models so far, on `rows`. Landmarks go where these are in doubt."""
        old = model.part.features
        assert isinstance(old, Similarities)
        need = (LEAST_DOUBT - np.expm1(-losses)) / np.sqrt(np.bincount(self.y)[self.truth.labels])
        chosen = self.random.choice(self.rows, min(landmarks, len(need)), replace=False, p=need / need.sum())
        return self._fitted(model, *old.with_landmarks(self.X[chosen]), np.ones(1))

    def _fitted(
        self, model: RidgeModel, features: Features, roughness: Floats, factors: Floats
    ) -> RidgeModel:
        path = self.folded.paths(features, roughness)

        def fit(penalty: float) -> RidgeModel:
            return best_model(model.name, model.recipe, features, path(penalty * factors), self.truth)

        return first_savable(fit, model.penalty)
