"""The estimator that joins the search, the refit and the ensemble."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from bandwise.classifiers.auto.discriminant import Trial
from bandwise.classifiers.auto.kernels import Similarities
from bandwise.classifiers.auto.members import (
    Member,
    affordable,
    cost_of,
    members_of,
    stacked,
    without_idle_kernels,
)
from bandwise.classifiers.auto.mixture import Mixture
from bandwise.classifiers.auto.refit import Refit
from bandwise.classifiers.auto.rivals import Rival, challenge, diluted
from bandwise.classifiers.auto.search import Search
from bandwise.classifiers.auto.targets import Targets
from bandwise.classifiers.auto.views import views_for
from bandwise.classifiers.base import Classifier
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Candidate, Floats, Indices
from bandwise.runtime.graph import Graph, Tensor

REFITTED_LINEAR = 8
REFITTED_KERNELS = 4


class Auto(Classifier):
    """Linear and kernel discriminants on many recipes, weighted by their leave-one-group-out loss.

    `preprocess=False` takes the features as they come. `linear_only` gives one affine map of the raw or
    SNV spectrum. `max_cost` caps the multiply-adds per spectrum; if nothing fits, the cheapest linear
    model is kept, so compare `cost_` with it. `rivals` are (name, estimator) pairs that may join the
    ensemble where neither limit is set. After fitting, `candidates_` lists what was compared and
    `recipe_` names the preprocessing with the most weight.
    """

    def __init__(
        self,
        preprocess: bool = True,
        linear_only: bool = False,
        max_cost: int | None = None,
        rivals: Sequence[tuple[str, Any]] = (),
        random_state: int | None = 0,
        kernels: Annotated[
            int, Field(ge=0, description="most kernel models kept; fewer predict faster")
        ] = 12,
        search_rows: Annotated[
            int, Field(ge=20, le=5000, description="most spectra on which recipes are compared")
        ] = 1000,
        landmarks: Annotated[
            int, Field(ge=10, le=5000, description="spectra that a kernel model keeps of a larger table")
        ] = 1500,
    ) -> None:
        self.preprocess = preprocess
        self.linear_only = linear_only
        self.max_cost = max_cost
        self.rivals = rivals
        self.random_state = random_state
        self.kernels = kernels
        self.search_rows = search_rows
        self.landmarks = landmarks

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        probabilities = self.mixture_.add_to_graph(graph, x)
        for rival in self.rivals_:
            probabilities = rival.add_to_graph(graph, x, probabilities)
        return probabilities

    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        rows = balanced_rows(y, self.search_rows, self.random_state)
        targets = Targets.of(y[rows], groups[rows], len(self.classes_))
        views = views_for(X.shape[1], self.preprocess)
        if self.linear_only:
            views = [view for view in views if view.base in ("raw", "snv")]
        trials = Search(X, rows, targets).run(views, kernels=self.kernels > 0 and not self.linear_only)
        accuracies = _accuracies(trials, targets)
        thinned = len(rows) < len(X)
        if thinned or any(
            self._landmarks(trial) < len(trial.part.weights) for trial in trials if not trial.linear
        ):
            refit = Refit(X, y, groups, self.random_state)
            trials = [refit(trial, self._landmarks(trial)) for trial in self._finalists(trials)]
            rows, targets = refit.rows, refit.targets
            accuracies |= _accuracies(trials, targets)

        members = self._members(trials, targets)
        if thinned:
            members = stacked(without_idle_kernels(members, targets), targets)
        self.mixture_, held_out = Mixture.calibrated(members, targets)
        self.cost_ = cost_of(self.mixture_.parts)
        weights = {trial: float(one.share * share) for one in members for trial, share in one.trials.items()}
        self.recipe_ = _summary(weights)
        named = {trial.name: weight for trial, weight in weights.items()}
        candidates = [Candidate(name, value, named.get(name, 0.0)) for name, value in accuracies.items()]

        self.rivals_: list[Rival] = []
        if self.rivals and not self.linear_only and self.max_cost is None:
            self.rivals_, others = challenge(
                self.rivals, (X, y, groups), rows, targets, held_out, self.random_state
            )
            candidates = diluted(candidates, sum(other.weight for other in others)) + others
        self.candidates_ = sorted(candidates, key=lambda one: (-one.weight, -one.balanced_accuracy))

    def _finalists(self, trials: list[Trial]) -> list[Trial]:
        """The trials worth fitting on every row."""
        ranked = sorted(trials, key=lambda trial: trial.loss)
        linear = [trial for trial in ranked if trial.linear][:REFITTED_LINEAR]
        kernels = [
            trial for trial in ranked if not trial.linear and self._landmarks(trial) > 2 * len(self.classes_)
        ]
        return linear + kernels[: min(self.kernels, REFITTED_KERNELS)]

    def _landmarks(self, trial: Trial) -> int:
        """How many landmarks a kernel may have: fewer than asked if it alone would break `max_cost`."""
        features = trial.part.features
        if self.max_cost is None or not isinstance(features, Similarities):
            return self.landmarks
        fixed = features.projection.own_cost + features.whitening.size
        return min(self.landmarks, (self.max_cost - fixed) // (features.landmark_cost + len(self.classes_)))

    def _members(self, trials: list[Trial], targets: Targets) -> list[Member]:
        members = members_of(trials, targets, self.kernels)
        if self.linear_only:
            members.sort(key=lambda member: float(targets.loss(member.held_out)))
        if self.max_cost is not None:
            members = affordable(members, self.max_cost)
        return stacked(members[:1] if self.linear_only else members, targets)

    def _probabilities(self, X: Floats) -> Floats:
        probabilities = self.mixture_(X)
        for rival in self.rivals_:
            probabilities = rival.blend(X, probabilities)
        return probabilities

    def _row_width(self) -> int:
        return max(self.n_features_in_, *(len(part.weights) for part in self.mixture_.parts))


def _accuracies(trials: list[Trial], targets: Targets) -> dict[str, float]:
    return {trial.name: targets.balanced_accuracy(trial.held_out) for trial in trials}


def _summary(weights: dict[Trial, float]) -> str:
    """The recipe with the most weight, and how many others there are."""
    totals: dict[str, float] = {}
    for trial, weight in weights.items():
        totals[trial.recipe] = totals.get(trial.recipe, 0.0) + weight
    best = max(totals, key=totals.__getitem__)
    return best if len(totals) == 1 else f"{best} ({totals[best]:.0%}) and {len(totals) - 1} more"
