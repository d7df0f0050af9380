"""The estimator that joins the search, the refit and the ensemble."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from bandwise.classifiers.auto.discriminant import Trial
from bandwise.classifiers.auto.ensemble import (
    Member,
    Mixture,
    affordable,
    cost_of,
    keep_best,
    members_of,
    shares_by_loss,
)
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
        kernels: Annotated[int, Field(ge=0, description="most kernel models kept; fewer predict faster")] = 8,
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
            views = [view for view in views if view.base != "log"]
        trials = Search(X, rows, targets).run(views, kernels=self.kernels > 0 and not self.linear_only)
        accuracies = {trial.name: targets.balanced_accuracy(trial.held_out) for trial in trials}
        if len(rows) < len(X):
            refit = Refit(X, y, groups, self.landmarks, self.random_state)
            trials = [refit(trial) for trial in self._finalists(trials)]
            rows, targets = refit.rows, refit.targets
            accuracies |= {trial.name: targets.balanced_accuracy(trial.held_out) for trial in trials}

        shares = keep_best(shares_by_loss(trials, targets), ~_are_linear(trials), self.kernels)
        members = self._allowed(members_of(trials, shares), targets)
        self.mixture_, held_out = Mixture.calibrated(members, targets)
        self.cost_ = cost_of(members)
        kept = [index for member in members for index in member.trials]
        weights = {trials[index].name: float(shares[index] / shares[kept].sum()) for index in kept}
        self.recipe_ = _summary([trials[index] for index in kept], weights)
        candidates = [Candidate(name, value, weights.get(name, 0.0)) for name, value in accuracies.items()]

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
        return linear + [trial for trial in ranked if not trial.linear][: min(self.kernels, REFITTED_KERNELS)]

    def _allowed(self, members: list[Member], targets: Targets) -> list[Member]:
        """The members that `linear_only` and `max_cost` leave."""
        if self.linear_only:
            members = sorted(members, key=lambda member: float(targets.loss(member.held_out)))
        if self.max_cost is not None:
            members = affordable(members, self.max_cost)
        return members[:1] if self.linear_only else members

    def _probabilities(self, X: Floats) -> Floats:
        probabilities = self.mixture_(X)
        for rival in self.rivals_:
            probabilities = rival.blend(X, probabilities)
        return probabilities

    def _row_width(self) -> int:
        return max(self.n_features_in_, *(len(part.weights) for part in self.mixture_.parts))


def _are_linear(trials: list[Trial]) -> Floats:
    return np.array([trial.linear for trial in trials])


def _summary(trials: list[Trial], weights: dict[str, float]) -> str:
    """The recipe with the most weight, and how many others there are."""
    totals: dict[str, float] = {}
    for trial in trials:
        totals[trial.recipe] = totals.get(trial.recipe, 0.0) + weights[trial.name]
    best = max(totals, key=totals.__getitem__)
    return best if len(totals) == 1 else f"{best} ({totals[best]:.0%}) and {len(totals) - 1} more"
