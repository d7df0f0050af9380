"""Every view with a linear model, and the promising ones with kernels, each validated group by group."""

from typing import NamedTuple

import numpy as np

from bandwise.classifiers.auto.discriminant import RidgePath, Trial, best_trial
from bandwise.classifiers.auto.kernels import Shape, Similarities
from bandwise.classifiers.auto.parts import Projection
from bandwise.classifiers.auto.ridge import Decomposition, group_blocks, kernel_ridge
from bandwise.classifiers.auto.spaces import Space
from bandwise.classifiers.auto.targets import Targets
from bandwise.classifiers.auto.views import LEAST_SPECTRUM_BANDS, View, fit_base
from bandwise.data import Floats, Indices

KERNEL_PENALTIES = np.array([3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001])  # times the mean eigenvalue
LEAST_EIGENVALUE = 1e-6
FULL_SEARCH_ROWS = 250  # a kernel's cost grows as the cube of the rows; above this, most views drop out
LEADING_VIEWS = 3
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
FOR_FEW_BANDS = (
    Kernel(WIDE, 2),
    Kernel(WIDE, 12),
    Kernel(NARROW, 12),
    Kernel(WIDE, 12, discriminating=True),
    Kernel(NARROW, 12, discriminating=True),
)


class Search:
    """Compares models on `rows` of the training spectra X."""

    def __init__(self, X: Floats, rows: Indices, targets: Targets) -> None:
        self.X, self.sample = X, X[rows]
        self.targets = targets
        self.blocks = group_blocks(targets.units)
        self.thorough = len(rows) <= FULL_SEARCH_ROWS
        self.tuned: dict[Kernel, float] = {}  # penalties, as multiples of the mean eigenvalue

    def run(self, views: list[View], kernels: bool) -> list[Trial]:
        trials: list[Trial] = []
        spaces: dict[Space, float] = {}
        for name in dict.fromkeys(view.base for view in views):
            base, centred = fit_base(name, self.X, self.sample)
            for view in (view for view in views if view.base == name):
                matrix, columns = view.apply(centred)
                projection, decomposition = Projection(base, matrix), Decomposition.of_columns(columns)
                trials.append(self._linear(str(view), projection, decomposition))
                if kernels and view.kernels and (space := Space.of(str(view), projection, decomposition)):
                    spaces[space] = trials[-1].loss
        return trials + self._kernels(sorted(spaces, key=spaces.__getitem__))

    def _kernels(self, spaces: list[Space]) -> list[Trial]:
        trials = [self._kernel(space, OPENING) for space in spaces]
        ranked = [spaces[index] for index in np.argsort([trial.loss for trial in trials], kind="stable")]
        for space in ranked if self.thorough else ranked[:LEADING_VIEWS]:
            kernels = FOLLOWING if self.X.shape[1] >= LEAST_SPECTRUM_BANDS else FOR_FEW_BANDS
            distinct = dict.fromkeys(_within(kernel, space) for kernel in (OPENING, *kernels))
            trials += [
                self._kernel(space, kernel) for kernel in list(distinct)[1:] if self._fair(kernel, space)
            ]
        return trials

    def _fair(self, kernel: Kernel, space: Space) -> bool:
        """Discriminants have seen the held-out labels. That flatters them unless samples are many."""
        if not kernel.discriminating:
            return True
        needed = kernel.freedom * (SAMPLES_PER_FREEDOM + len(self.targets.indicators) / 2)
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
        name, eigenvalue = f"{space.recipe}: {kernel}", max(1 - float(matrix.mean()), LEAST_EIGENVALUE)
        # Where tuning is costly, a kernel keeps the penalty that it had on the first, most promising view.
        if kernel in self.tuned and not self.thorough:
            path = kernel_ridge(matrix, self.tuned[kernel] * eigenvalue, self.targets.indicators, self.blocks)
        else:
            path = self._path(Decomposition.of_kernel(matrix), KERNEL_PENALTIES * eigenvalue)
        trial = best_trial(name, space.recipe, features, path, self.targets)
        self.tuned[kernel] = trial.penalty / eigenvalue
        return trial

    def _path(self, decomposition: Decomposition, penalties: Floats) -> RidgePath:
        # A nearly exact fit to many classes has directions without misses by chance, held out or not.
        classes, rows = self.targets.indicators.shape
        most_freedom = max(rows - 1 - SPARE_ROWS_PER_CLASS * (classes - 2), rows / 2)
        allowed = np.unique(np.maximum(penalties, decomposition.penalties(np.array([most_freedom]))))
        return decomposition.path(allowed[::-1], self.targets.indicators, self.blocks)


def _within(kernel: Kernel, space: Space) -> Kernel:
    return kernel._replace(freedom=min(kernel.freedom, space.most_freedom))
