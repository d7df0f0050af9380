"""Every view with a linear model, and the promising ones with kernels, each validated group by group."""

from dataclasses import dataclass

import numpy as np

from bandwise.classifiers.auto.discriminant import Trial, best_trial
from bandwise.classifiers.auto.kernels import Shape, Similarities
from bandwise.classifiers.auto.parts import Projection
from bandwise.classifiers.auto.ridge import Decomposition, group_blocks
from bandwise.classifiers.auto.targets import Targets
from bandwise.classifiers.auto.views import View, fit_base
from bandwise.data import Floats, Indices

MOST_COMPONENTS = 96
FREEDOMS = (4, 12, 36)
SHAPES = (Shape(False, 0.1), Shape(True, 0.2))
KERNEL_PENALTIES = np.array([3, 1, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001])  # times the mean eigenvalue
WITHIN = 0


@dataclass(frozen=True, eq=False)
class Space:
    """A view's leading principal components, scaled to unit variance."""

    recipe: str
    components: Projection
    points: Floats
    decomposition: Decomposition


class Search:
    def __init__(self, X: Floats, rows: Indices, targets: Targets) -> None:
        self.X, self.sample = X, X[rows]
        self.targets = targets
        self.blocks = group_blocks(targets.units)

    def run(self, views: list[View], kernels: bool) -> list[Trial]:
        trials, spaces = [], []
        for name in dict.fromkeys(view.base for view in views):
            base, centred = fit_base(name, self.X, self.sample)
            for view in (view for view in views if view.base == name):
                matrix, columns = view.apply(centred)
                projection, decomposition = Projection(base, matrix), Decomposition.of_columns(columns)
                trials.append(self._linear(str(view), projection, decomposition))
                if kernels and view.kernels:
                    spaces.append(_space(str(view), projection, decomposition))
        return trials + self._kernels(spaces)

    def _kernels(self, spaces):
        return [
            self._kernel(space, freedom, shape)
            for space in spaces
            for freedom in FREEDOMS
            for shape in SHAPES
        ]

    def _linear(self, recipe: str, projection: Projection, decomposition: Decomposition) -> Trial:
        rank = len(decomposition.values)
        freedoms = np.append(np.geomspace(min(3, rank / 3), 0.8 * rank, 9), 0.95 * rank)
        path = decomposition.path(decomposition.penalties(freedoms), self.targets.indicators, self.blocks)
        return best_trial(f"{recipe}: linear", recipe, projection, path, self.targets)

    def _kernel(self, space: Space, freedom: float, shape: Shape) -> Trial:
        values = space.decomposition.values
        penalty = space.decomposition.penalties(np.array([min(freedom, 0.6 * len(values))]))
        kept = (values / (values + penalty))[: space.points.shape[1]]
        whitening = np.diag(np.sqrt(kept / kept.sum()))
        features, kernel = Similarities.to_landmarks(space.components, whitening, shape, space.points)
        decomposition = Decomposition.of_kernel(kernel)
        penalties = KERNEL_PENALTIES * decomposition.values.sum() / len(kernel)
        path = decomposition.path(penalties, self.targets.indicators, self.blocks)
        name = f"{space.recipe}: {shape} on {freedom:g} components"
        return best_trial(name, space.recipe, features, path, self.targets)


def _space(recipe: str, projection: Projection, decomposition: Decomposition) -> Space:
    values = decomposition.values[:MOST_COMPONENTS]
    root = np.sqrt(len(decomposition.rows))
    matrix = projection.matrix @ decomposition.weights(np.diag(root / values))
    points = decomposition.rows[:, : len(values)] * root
    return Space(recipe, Projection(projection.base, matrix), points, decomposition)
