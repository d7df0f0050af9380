"""The default classifier: an ensemble over preprocessing recipes, weighted by grouped validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from bandwise.classifiers.auto import ensemble
from bandwise.classifiers.auto.ensemble import MOST_KERNELS, Member, Mixture, Rival, members_of, stacked
from bandwise.classifiers.auto.margins import on_support_vectors
from bandwise.classifiers.auto.scoring import RidgeModel, Truth
from bandwise.classifiers.auto.search import Refit, Search
from bandwise.classifiers.base import Classifier
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Candidate, Floats, Indices
from bandwise.ridge.parts import Landmarks, SearchRows, affordable_landmarks, cost_of, recipe_summary
from bandwise.ridge.views import views_for
from bandwise.runtime.graph import Graph, Tensor

REFITTED_LINEAR = 8
REFITTED_KERNELS = 4


class Auto(Classifier):
    """Linear and kernel discriminants on many recipes, weighted by their leave-one-group-out loss.

    Args:
        preprocess: False takes the features as they come.
        linear_only: Give one affine map of the raw or SNV spectrum.
        max_cost: The most multiply-adds per spectrum. If nothing fits, the cheapest linear model is kept.
        rivals: (name, estimator) pairs that may join the ensemble where neither limit is set.

    Attributes:
        recipe_: The preprocessing with the most weight.
        cost_: Multiply-adds per spectrum.

    Example:
        >>> Auto(kernels=0).fit(spectra, labels, groups=samples).predict(new_spectra)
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
        search_rows: SearchRows = 1000,
        landmarks: Landmarks = 1000,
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
        truth = Truth.of(y[rows], groups[rows], len(self.classes_))
        views = views_for(X.shape[1], self.preprocess)
        if self.linear_only:
            views = [view for view in views if view.base in ("raw", "snv")]
        if self.linear_only or not self.kernels:
            views = [replace(view, kernels=False) for view in views]
        search, thinned = Search(X, rows, truth, views), len(rows) < len(X)
        refitted = thinned or any(self._landmarks(model) < len(rows) for model in search.kernels)
        if refitted:
            refit = Refit(X, y, groups, self.random_state)
            models, compared = self._refitted(search, refit)
            accuracies = _accuracies(compared, truth) | _accuracies(models, refit.truth)
            rows, truth = refit.rows, refit.truth
        else:
            models = search.linear + search.kernels
            accuracies = _accuracies(models, truth)

        members = self._members(models, truth)
        if thinned:
            members = stacked(ensemble.without_idle_kernels(members, truth), truth)
        if not refitted:
            members = [_on_support_vectors(member, truth) for member in members]
        self.mixture_, held_out = Mixture.calibrated(members, truth)
        self.cost_ = cost_of(self.mixture_.parts)
        weights = {model: float(one.share * share) for one in members for model, share in one.models.items()}
        recipes: dict[str, float] = defaultdict(float)
        for model, weight in weights.items():
            recipes[model.recipe] += weight
        self.recipe_ = recipe_summary(recipes)
        named = {model.name: weight for model, weight in weights.items()}
        candidates = [Candidate(name, value, named.get(name, 0.0)) for name, value in accuracies.items()]

        self.rivals_: list[Rival] = []
        if self.rivals and not self.linear_only and self.max_cost is None:
            self.rivals_, others = ensemble.challenge(
                self.rivals, (X, y, groups), rows, truth, held_out, self.random_state
            )
            candidates = ensemble.diluted(candidates, sum(other.weight for other in others)) + others
        self.candidates_ = sorted(candidates, key=lambda one: (-one.weight, -one.balanced_accuracy))

    def _refitted(self, search: Search, refit: Refit) -> tuple[list[RidgeModel], list[RidgeModel]]:
        """The finalists, fitted on every row, and all the models that they were chosen from."""
        models = refit.linear(sorted(search.linear, key=lambda model: model.loss)[:REFITTED_LINEAR])

        def losses() -> Floats:
            return ensemble.row_losses(stacked(members_of(models, refit.truth), refit.truth), refit.truth)

        if losses() @ refit.truth.row_weights <= ensemble.NEGLIGIBLE_LOSS:  # kernels would be dropped as idle
            return models, search.linear
        if kernels := [model for model in search.kernels if self._landmarks(model) > 2 * len(self.classes_)]:
            members = stacked(members_of(kernels, search.truth), search.truth)
            for member in ensemble.representatives(
                members, search.truth, min(self.kernels, REFITTED_KERNELS)
            ):
                (model,) = member.models
                models.append(refit.kernel(model, self._landmarks(model), losses()))
        return models, search.linear + search.kernels

    def _landmarks(self, model: RidgeModel) -> int:
        """How many landmarks a kernel may have: fewer than asked if it alone would break `max_cost`."""
        if self.max_cost is None:
            return self.landmarks
        return min(self.landmarks, affordable_landmarks(model.part, self.max_cost))

    def _members(self, models: list[RidgeModel], truth: Truth) -> list[Member]:
        members = members_of(models, truth)
        if self.linear_only:
            members.sort(key=lambda member: float(truth.loss(member.held_out)))
        if self.max_cost is not None:
            members = ensemble.affordable(members, self.max_cost)
        members = stacked(members[:1] if self.linear_only else members, truth)
        return ensemble.representatives(members, truth, self.kernels)

    def _probabilities(self, X: Floats) -> Floats:
        probabilities = self.mixture_(X)
        for rival in self.rivals_:
            probabilities = rival.blend(X, probabilities)
        return probabilities

    def _row_width(self) -> int:
        return max(self.n_features_in_, *(len(part.weights) for part in self.mixture_.parts))


def _on_support_vectors(member: Member, truth: Truth) -> Member:
    if member.part.linear:
        return member
    (model,) = member.models
    return replace(member, part=on_support_vectors(model, truth))


def _accuracies(models: list[RidgeModel], truth: Truth) -> dict[str, float]:
    return {model.name: truth.balanced_accuracy(model.held_out) for model in models}
