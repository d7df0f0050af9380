"""A support vector machine with a Gaussian kernel (Cortes and Vapnik, 1995)."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import softmax

from bandwise.classifiers.base import Classifier
from bandwise.classifiers.components import band_mean, band_scales, principal_axes
from bandwise.classifiers.kernel_machine import KernelMachine, cross_validate
from bandwise.classifiers.tuning import FOLDS, HeldOutScore, balanced_rows, best_of
from bandwise.data import Floats, Indices, note
from bandwise.ridge.gaussian import gaussian_kernel, gaussian_kernel_in_graph, squared_distances
from bandwise.runtime.graph import DOUBLE, FLOAT, Graph, Tensor
from bandwise.validation.splits import Split, grouped_folds

# Each starts with the value that the search starts from.
COSTS = (100.0, 10.0, 1000.0, 1.0, 10_000.0)
GAMMAS = (0.05, 0.01, 0.25, 1.25, 6.25)
WHITENING_FLOORS = (1.0, 1e-2, 1e-4, 1e-6)  # as shares of the largest variance
MOST_COMPONENTS = 200
MOST_TUNING_ROWS = 1200
MOST_ROWS = 6000
FLOAT32_VOTES = 100  # larger weights cancel too badly for float32

Cost = Annotated[float | None, Field(gt=0, le=1e5, description="Cost C of a margin error; tuned if not set")]
Gamma = Annotated[
    float | None,
    Field(
        gt=0, description="Kernel coefficient, for spectra scaled to a total variance of 1; tuned if not set"
    ),
]


class SVM(Classifier):
    """Tunes the scaling of the spectra, gamma and C. One distance matrix serves all folds and settings."""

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
        # Classes often differ in weak components, which plain distances would all but ignore.
        axes, variances = principal_axes(centred, MOST_COMPONENTS)
        floors = WHITENING_FLOORS if len(variances) > 1 else WHITENING_FLOORS[:1]
        return {
            f"whitened to {floor:g}": axes / np.sqrt(variances + floor * variances[0]) for floor in floors
        }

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
        """Try each projection, then walk downhill over gamma and C from the best."""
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
        waiting = [(name, gammas[0], costs[0]) for name in distances]
        while waiting:
            for name, gamma, cost in waiting:
                trials[name, gamma, cost] = cross_validate(np.exp(-gamma * distances[name]), y, splits, cost)
            best, candidates = best_of({"{}, gamma {:g}, C {:g}".format(*k): t for k, t in trials.items()})
            name, gamma, cost = list(trials)[best]
            around = [(name, other, cost) for other in _beside(gamma, gammas)]
            around += [(name, gamma, other) for other in _beside(cost, costs)]
            waiting = [setting for setting in around if folds and setting not in trials]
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


def _beside(value: float, values: tuple[float, ...]) -> list[float]:
    ordered = sorted(values)
    place = ordered.index(value)
    return ordered[max(place - 1, 0) : place] + ordered[place + 1 : place + 2]
