"""Data-driven SIMCA, the usual one-class model in food authentication."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.special import chdtri

from bandwise.classifiers.components import principal_axes
from bandwise.classifiers.novelty.estimator import FalseAlarms, Novelty
from bandwise.data import Floats, Indices, InputError
from bandwise.runtime.graph import Graph, Tensor
from bandwise.validation.splits import grouped_folds

FOLDS = 5
EXPLAINED = 0.99
MOST_COMPONENTS = 10
MOST_DEGREES = 250  # of freedom: distances that hardly vary would give any number
ROUNDING = 1e-5  # as a share of a spectrum's size


@dataclass(frozen=True, eq=False)
class AcceptanceArea:
    """A spectrum is accepted where Nh·h/h0 + Nq·q/q0 stays under a chi-square quantile."""

    centre: Floats
    loadings: Floats  # (bands, components)
    variances: Floats
    means: Floats  # h0 and q0: the mean score distance and orthogonal distance
    degrees: Floats  # Nh and Nq, their degrees of freedom
    limit: float

    @classmethod
    def fit(cls, X: Floats, components: int | None, false_alarms: float) -> "AcceptanceArea":
        centre = X.mean(axis=0, dtype=np.float64)
        loadings, variances = principal_axes(X - centre, min(X.shape))
        if components is None:
            explained = int(np.searchsorted(variances.cumsum(), EXPLAINED * variances.sum())) + 1
            components = min(explained, MOST_COMPONENTS, len(X) // 3)
        kept = max(min(components, len(variances) - 1), 1)
        loadings, variances = loadings[:, :kept], variances[:kept]
        own = _distances(X - centre, loadings, variances)
        means = np.maximum(own.mean(axis=0), [1e-6, ROUNDING**2 * float(centre @ centre) + 1e-30])
        with np.errstate(divide="ignore"):
            degrees = np.round(2 * means**2 / own.var(axis=0, ddof=1)).clip(1, MOST_DEGREES)
        return cls(centre, loadings, variances, means, degrees, float(chdtri(degrees.sum(), false_alarms)))

    def distances(self, X: Floats) -> Floats:
        """(spectra, 2): h/h0 and q/q0."""
        return _distances(X - self.centre, self.loadings, self.variances) / self.means

    def novelty(self, X: Floats) -> Floats:
        return self.distances(X) @ self.degrees / self.limit

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        op, centred = graph.op, graph.affine(x, centre=self.centre)
        scores = op("MatMul", centred, self.loadings)
        inside = op("ReduceSumSquare", op("Div", scores, np.sqrt(self.variances)), [1])
        beside = graph.squared_lengths(op("Gemm", scores, self.loadings, centred, beta=-1.0, transB=1))
        return op("MatMul", op("Concat", inside, beside, axis=1), self.degrees / self.means / self.limit)


def _distances(centred: Floats, loadings: Floats, variances: Floats) -> Floats:
    scores = centred @ loadings
    residuals = centred - scores @ loadings.T
    return np.column_stack([scores**2 @ (1 / variances), np.vecdot(residuals, residuals)])


class DDSIMCA(Novelty):
    """Pomerantsev and Rodionova (2014), with the method of moments. Novelty is the full distance over its limit.

    As published, the limit comes from the training scans' own distances, so more than `false_alarms` of
    new samples exceed it. `Novelty` keeps that promise. The screen and the outliers are the same in both.

    Parameters
    ----------
    components : principal components. By default those that hold 99% of the variance, and at most 10.
    false_alarms, recipe, random_state : as in `Novelty`.

    Examples
    --------
    >>> model = DDSIMCA(components=3, recipe=[SNV()]).fit(genuine)  # doctest: +SKIP
    >>> accepted = model.novelty(new) <= 1  # doctest: +SKIP
    """

    cheap = False

    def __init__(
        self,
        components: Annotated[int | None, Field(ge=1, description="Principal components.")] = None,
        false_alarms: FalseAlarms = 0.05,
        recipe: list[Any] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.components = components
        self.false_alarms = false_alarms
        self.recipe = recipe
        self.random_state = random_state

    def distances(self, X: ArrayLike) -> Floats:
        """(spectra, 2): the score distance and the orthogonal distance, each as a share of its mean."""
        return self.area_.distances(self._prepared(np.asarray(X, np.float32)))

    def _fit_detector(self, X: Floats, y: Indices, samples: Indices) -> tuple[AcceptanceArea, Floats]:
        if len(X) < 3:
            raise InputError(f"DD-SIMCA needs at least 3 spectra, not n_samples = {len(X)}.")
        held_out = np.full(len(X), np.nan)
        for train, test in grouped_folds(np.zeros_like(y), samples, FOLDS, self.random_state):
            if len(train) > 2:
                held_out[test] = AcceptanceArea.fit(X[train], self.components, self.false_alarms).novelty(
                    X[test]
                )
        self.area_ = AcceptanceArea.fit(X, self.components, self.false_alarms)
        return self.area_, held_out
