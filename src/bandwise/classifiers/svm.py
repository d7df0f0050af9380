"""Support vector machines with a Gaussian kernel (Cortes and Vapnik, 1995), on kernels that folds share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import softmax
from sklearn import config_context
from sklearn.svm import SVC

from bandwise.classifiers.base import Classifier
from bandwise.classifiers.components import band_mean, band_scales, principal_axes
from bandwise.classifiers.tuning import FOLDS, HeldOutScore, balanced_rows, balanced_weights, best_of, judge
from bandwise.data import Floats, Indices, note, progress
from bandwise.ridge.gaussian import gaussian_kernel, gaussian_kernel_in_graph, squared_distances
from bandwise.runtime.graph import DOUBLE, FLOAT, Graph, Tensor
from bandwise.validation.splits import Split, grouped_folds

NO_CONTEST = 1e9  # a class's margin against itself
# Each starts with the value that the search starts from.
COSTS = (100.0, 10.0, 1000.0, 1.0, 10_000.0)
GAMMAS = (0.05, 0.01, 0.25, 1.25, 6.25)
WHITENING_FLOORS = (1.0, 1e-2, 1e-4, 1e-6)  # as shares of the largest variance
MOST_COMPONENTS = 200
MOST_TUNING_ROWS = 1200
MOST_ROWS = 6000
FLOAT32_VOTES = 100  # larger weights cancel too badly for float32
# For the genetic algorithm.
SEARCH_ROWS = 500
SEARCH_FOLDS = 3
SEARCH_COST = 10.0
SEARCH_GAMMA = 0.2
ELITE = 2

Cost = Annotated[float | None, Field(gt=0, le=1e5, description="Cost C of a margin error; tuned if not set")]
Gamma = Annotated[
    float | None,
    Field(
        gt=0, description="Kernel coefficient, for spectra scaled to a total variance of 1; tuned if not set"
    ),
]


@dataclass(frozen=True, eq=False)
class KernelMachine:
    """One SVM per pair of classes. A class's score is its worst margin against any other."""

    support: Indices  # training rows, class by class
    own: list[slice]  # each class's part of `support`
    votes: Floats  # (support, classes): a vector's weight for its own class against that one
    intercepts: Floats  # (classes, classes), in favour of the row's class

    @classmethod
    def fit(cls, kernel: Floats, y: Indices, cost: float) -> "KernelMachine":
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svc = SVC(C=cost, kernel="precomputed").fit(kernel, y, len(y) * balanced_weights(y))
        count, owner = len(svc.classes_), y[svc.support_][:, None]
        votes, others = np.zeros((len(owner), count), np.float32), np.arange(count - 1)
        np.put_along_axis(votes, others + (others >= owner), np.abs(svc.dual_coef_.T), axis=1)
        intercepts = np.zeros((count, count), np.float32)
        # scikit-learn turns the sign round for two classes.
        intercepts[np.triu_indices(count, 1)] = svc.intercept_ * (-1 if count == 2 else 1)
        own = [slice(*ends) for ends in pairwise([0, *np.cumsum(svc.n_support_)])]
        return cls(svc.support_, own, votes, intercepts - intercepts.T + NO_CONTEST * np.eye(count))

    def scores(self, kernel: Floats) -> Floats:
        """From the kernel between some spectra and the support vectors."""
        pulls = np.stack([kernel[:, own] @ self.votes[own] for own in self.own], axis=1)
        return (pulls - pulls.transpose(0, 2, 1) + self.intercepts).min(axis=2)


def cross_validate(kernel: Floats, y: Indices, splits: list[Split], cost: float) -> HeldOutScore:
    scores = []
    for train, test in splits:
        machine = KernelMachine.fit(kernel.take(train, axis=0).take(train, axis=1), y[train], cost)
        scores.append(machine.scores(kernel[test].take(train[machine.support], axis=1)))
    return judge(np.concatenate(scores), np.concatenate([y[test] for _, test in splits]))


class SVM(Classifier):
    """Tunes the scaling of the spectra, gamma and C. One distance matrix serves all folds and settings.

    Example:
        >>> SVM(cost=10).fit(spectra, labels, groups=samples).gamma_
    """

    def __init__(
        self,
        cost: Cost = None,
        gamma: Gamma = None,
        protocol: Literal["default", "paper"] = "default",
        random_state: int | None = 0,
    ) -> None:
        self.cost = cost
        self.gamma = gamma
        self.protocol = protocol
        self.random_state = random_state

    def _projections(self, centred: Floats, y: Indices, groups: Indices) -> dict[str, Floats]:
        """The (bands, features) maps to compare, by name."""
        if self.protocol == "paper":
            scales = band_scales(centred)
            return {"standardised": scales[:, None] * principal_axes(centred * scales, len(scales))[0]}
        return whitenings(centred)

    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        self.centre_ = band_mean(X)
        rows = balanced_rows(y, MOST_TUNING_ROWS, self.random_state)
        self._tune(np.subtract(X[rows], self.centre_, dtype=np.float64), y[rows], groups[rows])
        if len(X) > MOST_ROWS:
            note(
                f"The SVM learns from {MOST_ROWS:,} spectra, drawn evenly from the classes, to bound its time."
            )
        rows = balanced_rows(y, MOST_ROWS, self.random_state)
        features = self._features(X[rows]).astype(np.float32).astype(np.float64)
        self.machine_ = KernelMachine.fit(gaussian_kernel(features, features), y[rows], self.cost_)
        self.vectors_ = features[self.machine_.support]

    def _tune(self, centred: Floats, y: Indices, groups: Indices) -> None:
        folds = grouped_folds(y, groups, FOLDS, self.random_state)
        splits: list[Split] = folds or [(np.arange(len(y)), np.arange(len(y)))]
        gammas = GAMMAS if self.gamma is None else (self.gamma,)
        costs = COSTS if self.cost is None else (self.cost,)
        projections, distances = self._projections(centred, y, groups), {}
        for name in list(projections)[: None if folds else 1]:
            features = centred @ projections[name]
            size = np.sqrt(features.var(axis=0).sum()) or 1.0
            projections[name] = projections[name] / size
            distances[name] = squared_distances(features / size, features / size)
        trials: dict[tuple[str, float, float], HeldOutScore] = {}

        def error(name: str, gamma: float, cost: float) -> float:
            trials[name, gamma, cost] = cross_validate(np.exp(-gamma * distances[name]), y, splits, cost)
            return trials[name, gamma, cost].cost

        # Without folds there is nothing to tune on, and the first values stay.
        walk_downhill(list(distances), gammas if folds else gammas[:1], costs if folds else costs[:1], error)
        best, candidates = best_of({"{}, gamma {:g}, C {:g}".format(*k): t for k, t in trials.items()})
        name, gamma, cost = list(trials)[best]
        self.candidates_ = candidates if folds else []
        self.gamma_, self.cost_, self.temperature_ = gamma, cost, trials[name, gamma, cost].temperature
        self.projection_ = (projections[name] * np.sqrt(gamma)).astype(np.float32)

    def _features(self, X: Floats) -> Floats:
        return np.subtract(X, self.centre_, dtype=np.float64) @ self.projection_

    def _probabilities(self, X: Floats) -> Floats:
        scores = self.machine_.scores(gaussian_kernel(self._features(X), self.vectors_))
        return softmax(scores / self.temperature_, axis=1)

    def _row_width(self) -> int:
        return max(self.n_features_in_, len(self.vectors_) // 4, len(self.classes_) ** 2)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        machine = self.machine_
        double = bool(np.linalg.norm(machine.votes, axis=0).max() > FLOAT32_VOTES * self.temperature_)
        features, pulls = graph.affine(x, self.projection_, centre=self.centre_), []
        for own in machine.own:
            kernel = gaussian_kernel_in_graph(graph, features, self.vectors_[own], double=double)
            votes = graph.op("Cast", machine.votes[own], to=DOUBLE if double else FLOAT)
            pulls.append(graph.op("Unsqueeze", graph.op("MatMul", kernel, votes), [1]))
        table = graph.op("Concat", *pulls, axis=1)
        margins = graph.op("Sub", table, graph.op("Transpose", table, perm=[0, 2, 1]))
        margins = graph.op("Add", graph.op("Cast", margins, to=FLOAT), machine.intercepts)
        scores = graph.op("ReduceMin", margins, [2], keepdims=0)
        return graph.softmax(graph.op("Div", scores, self.temperature_))


def whitenings(centred: Floats) -> dict[str, Floats]:
    """Maps to principal components. What matters often lies in weak ones, which plain distances ignore."""
    axes, variances = principal_axes(centred, MOST_COMPONENTS)
    floors = WHITENING_FLOORS if len(variances) > 1 else WHITENING_FLOORS[:1]
    return {f"whitened to {floor:g}": axes / np.sqrt(variances + floor * variances[0]) for floor in floors}


def walk_downhill(
    names: list[str],
    gammas: Sequence[float],
    costs: Sequence[float],
    error: Callable[[str, float, float], float],
) -> list[tuple[str, float, float]]:
    """Try each projection, then step over gamma and C from the best. Gives the settings tried, in order."""
    errors: dict[tuple[str, float, float], float] = {}
    waiting = [(name, gammas[0], costs[0]) for name in names]
    while waiting:
        errors |= {setting: error(*setting) for setting in waiting}
        name, gamma, cost = min(errors, key=errors.__getitem__)
        around = [(name, other, cost) for other in _beside(gamma, gammas)]
        around += [(name, gamma, other) for other in _beside(cost, costs)]
        waiting = [setting for setting in around if setting not in errors]
    return list(errors)


def _beside(value: float, values: Sequence[float]) -> list[float]:
    ordered = sorted(values)
    place = ordered.index(value)
    return ordered[max(place - 1, 0) : place] + ordered[place + 1 : place + 2]


class GASVM(SVM):
    """An SVM on the principal components that a genetic algorithm picks by grouped validation.

    Parents win tournaments of two; children mix them uniformly, and one gene mutates on average.

    Example:
        >>> GASVM(generations=5).fit(spectra, labels, groups=samples).components_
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
