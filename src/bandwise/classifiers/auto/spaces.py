"""The coordinates in which kernels compare spectra."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bandwise.classifiers.auto.parts import Projection
from bandwise.classifiers.auto.ridge import Decomposition
from bandwise.data import Floats

MOST_COMPONENTS = 96
MOST_ROUNDING = 2e-3  # of a component's spread
BACKGROUND = 0.05  # added to each direction's between-class share, so that none is lost
LEAST_WITHIN = 0.02  # share of a discriminant's variance that is taken to lie within the classes


@dataclass(frozen=True, eq=False)
class Space:
    """A view's leading principal components, scaled to unit variance."""

    recipe: str
    projection: Projection
    decomposition: Decomposition

    @classmethod
    def of(cls, recipe: str, view: Projection, whole: Decomposition) -> Self | None:
        """None if the spectra hardly differ in this view."""
        values = whole.values[:MOST_COMPONENTS]
        rows, root = whole.rows[:, : len(values)], np.sqrt(len(whole.rows))
        matrix = view.matrix @ whole.weights(np.diag(root / values))
        # Whitening would blow up a component that holds little but rounding, as SNV leaves one.
        sound = Projection(view.base, matrix).errors < MOST_ROUNDING
        if not sound.any():
            return None
        return cls(
            recipe, Projection(view.base, matrix[:, sound]), Decomposition(rows[:, sound], values[sound])
        )

    @property
    def most_freedom(self) -> int:
        rows, components = self.decomposition.rows.shape
        return max(1, min(components, rows * 6 // 10))

    def whitened(self, freedom: int, indicators: Floats | None) -> tuple[Floats, Floats]:
        """A matrix that evens out about `freedom` components and damps the rest, and the training points.

        Small components often hold the chemistry, under large ones that hold the scatter. Given class
        indicators, the directions that part the classes are also stretched.
        """
        values = self.decomposition.values
        penalty = self.decomposition.penalties(np.array([min(freedom, 0.95 * len(values))]))
        kept = values / (values + penalty)
        matrix = np.diag(np.sqrt(kept))
        points = self.decomposition.rows * np.sqrt(len(self.decomposition.rows))
        if indicators is not None:
            means = indicators @ points @ matrix / np.sqrt(indicators.sum(axis=1) * len(points))[:, None]
            between, directions = np.linalg.eigh(means.T @ means)
            matrix = matrix @ directions * np.sqrt((between + BACKGROUND) / (1 + LEAST_WITHIN - between))
        matrix /= np.linalg.norm(matrix)
        return matrix, points @ matrix
