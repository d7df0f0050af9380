"""The estimator that joins the search, the refit and the ensemble."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from bandwise.classifiers.auto.budget import affordable, affordable_landmarks, cost_of
from bandwise.classifiers.auto.discriminant import Trial
from bandwise.classifiers.auto.members import MOST_KERNELS, Member, members_of, row_losses, stacked
from bandwise.classifiers.auto.mixture import Mixture
from bandwise.classifiers.auto.pruning import NEGLIGIBLE_LOSS, representatives, without_idle_kernels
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
            int, Field(ge=0, le=MOST_KERNELS, description="most kernel models kept; fewer predict faster")
        ] = 8,
        search_rows: Annotated[
            int, Field(ge=20, le=5000, description="most spectra on which recipes are compared")
        ] = 1000,
        landmarks: Annotated[
            int, Field(ge=10, le=5000, description="spectra that a kernel model keeps of a larger table")
        ] = 1000,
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
        if self.linear_only or not self.kernels:
            views = [replace(view, kernels=False) for view in views]
        search, thinned = Search(X, rows, targets, views), len(rows) < len(X)
        if thinned or any(self._landmarks(trial) < len(rows) for trial in search.kernels):
            refit = Refit(X, y, groups, self.random_state)
            trials, compared = self._refitted(search, refit)
            accuracies = _accuracies(compared, targets) | _accuracies(trials, refit.targets)
            rows, targets = refit.rows, refit.targets
        else:
            trials = search.linear + search.kernels
            accuracies = _accuracies(trials, targets)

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

    def _refitted(self, search: Search, refit: Refit) -> tuple[list[Trial], list[Trial]]:
        """The finalists, fitted on every row, and all the trials that they were chosen from."""
        trials = refit.linear(sorted(search.linear, key=lambda trial: trial.loss)[:REFITTED_LINEAR])

        def losses() -> Floats:
            return row_losses(stacked(members_of(trials, refit.targets), refit.targets), refit.targets)

        if losses() @ refit.targets.row_weights <= NEGLIGIBLE_LOSS:  # kernels would be dropped as idle
            return trials, search.linear
        if kernels := [trial for trial in search.kernels if self._landmarks(trial) > 2 * len(self.classes_)]:
            members = stacked(members_of(kernels, search.targets), search.targets)
            for member in representatives(members, search.targets, min(self.kernels, REFITTED_KERNELS)):
                (trial,) = member.trials
                trials.append(refit.kernel(trial, self._landmarks(trial), losses()))
        return trials, search.linear + search.kernels

    def _landmarks(self, trial: Trial) -> int:
        """How many landmarks a kernel may have: fewer than asked if it alone would break `max_cost`."""
        if self.max_cost is None:
            return self.landmarks
        return min(self.landmarks, affordable_landmarks(trial.part, self.max_cost))

    def _members(self, trials: list[Trial], targets: Targets) -> list[Member]:
        members = members_of(trials, targets)
        if self.linear_only:
            members.sort(key=lambda member: float(targets.loss(member.held_out)))
        if self.max_cost is not None:
            members = affordable(members, self.max_cost)
        members = stacked(members[:1] if self.linear_only else members, targets)
        return representatives(members, targets, self.kernels)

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
