"""An SVM on the principal components that a genetic algorithm picks."""

from functools import cache
from typing import Annotated

import numpy as np
from pydantic import Field

from bandwise.classifiers.components import band_scales, principal_axes
from bandwise.classifiers.kernel_machine import cross_validate
from bandwise.classifiers.svm import SVM, Cost, Gamma
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Floats, Indices, progress
from bandwise.ridge.gaussian import gaussian_kernel
from bandwise.validation.splits import grouped_folds

SEARCH_ROWS = 500
SEARCH_FOLDS = 3
SEARCH_COST = 10.0
SEARCH_GAMMA = 0.2
ELITE = 2


class GASVM(SVM):
    """Each individual is a subset of the components, and its fitness is an SVM's grouped validation.

    Parents win tournaments of two; children mix them uniformly, and one gene mutates on average.
    """

    def __init__(
        self,
        components: Annotated[int, Field(ge=1, le=200, description="Principal components to pick from")] = 30,
        population: Annotated[int, Field(ge=4, le=1000, description="Subsets in each generation")] = 16,
        generations: Annotated[int, Field(ge=1, le=1000, description="Rounds of breeding")] = 10,
        cost: Cost = None,
        gamma: Gamma = None,
        random_state: int | None = 0,
    ) -> None:
        self.components = components
        self.population = population
        self.generations = generations
        self.cost = cost
        self.gamma = gamma
        self.random_state = random_state

    def _projections(self, centred: Floats, y: Indices, groups: Indices) -> dict[str, Floats]:
        scales = band_scales(centred)
        axes, variances = principal_axes(centred * scales, self.components)
        projection = scales[:, None] * axes / np.sqrt(variances + 1e-8 * variances[0])
        rows = balanced_rows(y, SEARCH_ROWS, self.random_state)
        self.components_ = self._evolve(centred[rows] @ projection, y[rows], groups[rows])
        return {f"{len(self.components_)} of {len(variances)} components": projection[:, self.components_]}

    def _evolve(self, scores: Floats, y: Indices, groups: Indices) -> Indices:
        genes, rng = scores.shape[1], np.random.default_rng(self.random_state)
        folds = grouped_folds(y, groups, SEARCH_FOLDS, self.random_state)
        if not folds:
            return np.arange(genes)

        @cache
        def cost(chosen: tuple[int, ...]) -> float:
            if not chosen:
                return np.inf
            kernel = gaussian_kernel(scores[:, chosen], scores[:, chosen], SEARCH_GAMMA / len(chosen))
            return cross_validate(kernel, y, folds, SEARCH_COST).cost

        def ranked(individuals: list[Indices]) -> list[Indices]:
            return sorted(individuals, key=lambda genome: cost(tuple(np.flatnonzero(genome))))

        # The usual choices, the first few components, compete with random subsets from the start.
        leading = np.linspace(genes, 1, self.population // 4)[:, None] > np.arange(genes)
        population = ranked([*leading, *(rng.random((self.population - len(leading), genes)) < 0.5)])
        with progress("Breeding subsets of components", self.generations) as advance:
            for _ in range(self.generations):
                winners = rng.integers(self.population, size=(2, 2, self.population - ELITE)).min(axis=0)
                mothers, fathers = np.array(population)[winners]
                children = np.where(rng.random(mothers.shape) < 0.5, mothers, fathers)
                population = ranked(
                    [*population[:ELITE], *(children ^ (rng.random(mothers.shape) < 1 / genes))]
                )
                advance()
        return np.flatnonzero(population[0])
