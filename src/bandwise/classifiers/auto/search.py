"""Every view with a linear model, and the promising ones with kernels, each validated group by group."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bandwise.classifiers.auto.discriminant import PENALTY_STEP, RidgePath, Trial, best_trial, first_savable
from bandwise.classifiers.auto.kernel_ridge import kernel_ridge
from bandwise.classifiers.auto.kernels import Shape, Similarities
from bandwise.classifiers.auto.parts import Projection
from bandwise.classifiers.auto.ridge import Decomposition, group_blocks
from bandwise.classifiers.auto.spaces import Space
from bandwise.classifiers.auto.targets import Targets
from bandwise.classifiers.auto.views import LEAST_SPECTRUM_BANDS, View, fit_base
from bandwise.data import Floats, Indices
from bandwise.preprocess import SNV

KERNEL_PENALTIES = np.array([3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001])  # times the mean eigenvalue
USUAL_PENALTY = 0.05  # likewise; on many rows, an ensemble gains nothing from tuning it
LEAST_EIGENVALUE = 1e-6
FULL_SEARCH_ROWS = 250  # a kernel's cost grows as the cube of the rows; above this, fewer are tried
THOROUGH_VIEWS, LEADING_VIEWS = 5, 3  # get further kernels, in a full search and otherwise
LEADING_KERNELS = 3  # of one leading view, which are tried on the next
SPARE_ROWS_PER_CLASS = 3
SAMPLES_PER_FREEDOM = 6  # and half a sample more per class


class Kernel(NamedTuple):
    shape: Shape
    freedom: int
    discriminating: bool = False

    def __str__(self) -> str:
        return f"{self.shape} on {'discriminants of ' * self.discriminating}{self.freedom} components"


WIDE, ANGULAR = Shape(angular=False, sharpness=0.1), Shape(angular=True, sharpness=0.2)
NARROW, NARROW_ANGULAR = Shape(angular=False, sharpness=0.7), Shape(angular=True, sharpness=1.0)
SHARP = Shape(angular=False, sharpness=2.5)
OPENING = Kernel(ANGULAR, 12)
FOLLOWING = (
    Kernel(WIDE, 12),
    Kernel(NARROW, 4),
    Kernel(ANGULAR, 4),
    Kernel(WIDE, 36),
    Kernel(NARROW_ANGULAR, 12),
    Kernel(NARROW, 12, discriminating=True),
    Kernel(NARROW, 36, discriminating=True),
)
FOR_MANY_ROWS = (*FOLLOWING, Kernel(SHARP, 4))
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

    def __init__(self, X: Floats, rows: Indices, targets: Targets, views: list[View]) -> None:
        self.targets, self.blocks = targets, group_blocks(targets.units)
        self.thorough = len(rows) <= FULL_SEARCH_ROWS
        for_spectra = FOLLOWING if self.thorough else FOR_MANY_ROWS
        self.following = for_spectra if X.shape[1] >= LEAST_SPECTRUM_BANDS else FOR_FEW_BANDS
        # A nearly exact fit to many classes has directions without misses by chance, held out or not.
        spare = SPARE_ROWS_PER_CLASS * (len(targets.indicators) - 2)
        self.most_freedom = max(len(rows) - 1 - spare, len(rows) / 2)
        self.tuned: dict[Kernel, float] = {}  # penalties, as multiples of the mean eigenvalue
        self.linear: list[Trial] = []
        losses: dict[Space, float] = {}
        for name in dict.fromkeys(view.base for view in views):
            base, centred = fit_base(name, X, X[rows])
            for view in (view for view in views if view.base == name):
                matrix, columns = view.apply(centred)
                projection, decomposition = Projection(base, matrix), Decomposition.of_columns(columns)
                self.linear.append(self._linear(str(view), projection, decomposition))
                if view.kernels and (space := Space.of(str(view), projection, decomposition)):
                    losses[space] = self.linear[-1].loss
        self.spaces = sorted(losses, key=losses.__getitem__)

    @cached_property
    def kernels(self) -> list[Trial]:
        openings = {space: self._kernel(space, OPENING) for space in self.spaces}
        spaces = _both_kinds_first(sorted(openings, key=lambda space: openings[space].loss))
        trials, kernels = list(openings.values()), list(self.following)
        for space in spaces[: THOROUGH_VIEWS if self.thorough else LEADING_VIEWS]:
            _, *distinct = dict.fromkeys(_within(kernel, space) for kernel in (OPENING, *kernels))
            own = {kernel: self._kernel(space, kernel) for kernel in distinct if self._fair(kernel, space)}
            trials += own.values()
            if not self.thorough:
                kernels = sorted(own, key=lambda kernel: own[kernel].loss)[:LEADING_KERNELS]
        return trials

    def _fair(self, kernel: Kernel, space: Space) -> bool:
        """Discriminants have seen the held-out labels. That flatters them unless samples are many."""
        if not kernel.discriminating:
            return True
        needed = kernel.freedom * (SAMPLES_PER_FREEDOM + len(self.targets.indicators) / 2)
        if len(self.targets.labels) < needed:
            return False
        return self.targets.effective_rows(space.whitened(kernel.freedom, None)[1]) >= needed

    def _linear(self, recipe: str, projection: Projection, decomposition: Decomposition) -> Trial:
        rank = len(decomposition.values)
        freedoms = np.append(np.geomspace(min(3, rank / 3), 0.8 * rank, 9), [0.95 * rank, 0.995 * rank])
        path = self._path(decomposition, decomposition.penalties(freedoms))
        return best_trial(f"{recipe}: linear", recipe, projection, path, self.targets)

    def _kernel(self, space: Space, kernel: Kernel) -> Trial:
        kernel = _within(kernel, space)
        indicators = self.targets.indicators if kernel.discriminating else None
        whitening, points = space.whitened(kernel.freedom, indicators)
        features, matrix = Similarities.to_landmarks(space.projection, whitening, kernel.shape, points)
        name, eigenvalue = f"{space.recipe}: {kernel}", max(1 - float(features.mean.mean()), LEAST_EIGENVALUE)
        # A kernel is tuned on the first, most promising view that it meets, if at all.
        if self.thorough and kernel not in self.tuned:
            path = self._path(Decomposition.of_kernel(matrix), KERNEL_PENALTIES * eigenvalue)
            trial = best_trial(name, space.recipe, features, path, self.targets)
            self.tuned[kernel] = trial.penalty / eigenvalue
            return trial

        def fit(penalty: float) -> Trial:
            freedom = np.inf
            while freedom > self.most_freedom:
                path, freedom = kernel_ridge(matrix, penalty, self.targets.indicators, self.blocks)
                penalty *= PENALTY_STEP
            return best_trial(name, space.recipe, features, path, self.targets)

        return first_savable(fit, self.tuned.get(kernel, USUAL_PENALTY) * eigenvalue)

    def _path(self, decomposition: Decomposition, penalties: Floats) -> RidgePath:
        allowed = np.unique(np.maximum(penalties, decomposition.penalties(np.array([self.most_freedom]))))
        return decomposition.path(allowed[::-1], self.targets.indicators, self.blocks)


def _both_kinds_first(ranked: list[Space]) -> list[Space]:
    """The best views with and without SNV lead. Its many forms all lose the same level and scale."""
    best: dict[bool, Space] = {}
    for space in ranked:
        best.setdefault(isinstance(space.projection.base.step, SNV), space)
    return list(dict.fromkeys([*best.values(), *ranked]))


def _within(kernel: Kernel, space: Space) -> Kernel:
    return kernel._replace(freedom=min(kernel.freedom, space.most_freedom))
