"""The default regressor: an ensemble over preprocessing recipes, weighted by grouped validation."""

from collections import defaultdict
from copy import copy
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from bandwise.data import Floats, Indices
from bandwise.regressors.base import Column, ColumnRegressor, large_residual, rms
from bandwise.regressors.search import Member, Search, refitted, regression_views
from bandwise.ridge.parts import (
    Landmarks,
    Part,
    SearchRows,
    affordable_landmarks,
    cost_of,
    fold_linear,
    nearest_mixture,
    recipe_summary,
    shares_by_loss,
)
from bandwise.ridge.paths import FoldedRows
from bandwise.ridge.views import LEAST_SPECTRUM_BANDS, View
from bandwise.runtime.graph import Graph, Tensor

HUBER_LIMIT = 1.5  # in 90th percentiles of the residuals' sizes: 2.5 standard deviations of normal ones
LEAST_EXCESS = 0.02  # share of the squared error past that limit; normal residuals have a tenth of this
SEARCHED_AGAIN = 10  # views
LEAST_LOSS = 1e-10
STACKING_SAMPLES = 150  # with so many, stacking has half the say
STACKING_RIDGE = 0.2
LEAST_SHARE = 0.002
SEARCHED_PER_GROUP = 100  # leaving a group out costs the cube of its rows
MOST_VALIDATED_ROWS = 8000
REFIT_FOLDS = 6
REFITTED_LINEAR = 6
REFITTED_KERNELS = 4
LEAST_LANDMARKS = 10
FUSED_BASES = ("raw", "snv")  # which the line sorter computes in its one pass


class Auto(ColumnRegressor):
    """Linear and kernel ridge regressions on many recipes, weighted by their leave-one-group-out error.

    Args:
        preprocess: False takes the features as they come.
        linear_only: Give one affine map of the raw or SNV spectrum.
        max_cost: The most multiply-adds per spectrum. If nothing fits, the cheapest linear model is kept.

    Attributes:
        recipe_: The preprocessing with the most weight.
        cost_: Multiply-adds per spectrum.

    Example:
        >>> model = Auto().fit(spectra, np.column_stack([protein, moisture]), groups=samples)
        >>> model.predict(new_spectra)  # (spectra, 2)
    """

    def __init__(
        self,
        preprocess: bool = True,
        linear_only: bool = False,
        max_cost: int | None = None,
        random_state: int | None = 0,
        kernels: Annotated[
            int, Field(ge=0, le=20, description="most kernel models kept; fewer predict faster")
        ] = 8,
        search_rows: SearchRows = 1000,
        landmarks: Landmarks = 1000,
    ) -> None:
        self.preprocess = preprocess
        self.linear_only = linear_only
        self.max_cost = max_cost
        self.random_state = random_state
        self.kernels = kernels
        self.search_rows = search_rows
        self.landmarks = landmarks

    def _fit_columns(self, columns: list[Column]) -> None:
        budget = None if self.max_cost is None else self.max_cost // len(columns)
        pools = [self._robust_members(column, budget) for column in columns]
        if self.linear_only:
            base = _best_base([members for _, members in pools])
            pools = [(rows, [one for one in members if _base(one) == base]) for rows, members in pools]
        parts: list[Part] = []
        recipes: dict[str, float] = defaultdict(float)
        for column, (rows, members) in zip(columns, pools, strict=True):
            shares = self._weigh(column, rows, members, budget)
            unit = np.eye(len(columns))[column.number] * column.scale
            for member, share in shares.items():
                part = member.part
                parts.append(Part(part.features, part.weights * share * unit, part.bias * share * unit))
                recipes[str(member.view)] += share / len(columns)
        self.parts_ = _folded(parts)
        self.parts_[0] = replace(self.parts_[0], bias=self.parts_[0].bias + self.means_)
        self.recipe_, self.cost_ = recipe_summary(recipes), cost_of(self.parts_)

    def _robust_members(self, column: Column, budget: int | None) -> tuple[Indices, list[Member]]:
        """Where a few values lie far from their held-out predictions, search again with them pulled in.

        That is one step towards Huber's loss. It is kept only if it predicts the true values better,
        which it does not where the far values are real, as a toxin's are.
        """
        views = regression_views(column.X.shape[1], self.preprocess)
        views = [view for view in views if view.base in FUSED_BASES or not self.linear_only]
        rows, members = self._members(column, views, budget)
        residuals = _blended_residuals(members, column.groups[rows])
        limit = HUBER_LIMIT * large_residual(residuals)
        excess = residuals - residuals.clip(-limit, limit)
        if excess @ excess <= LEAST_EXCESS * (residuals @ residuals):
            return rows, members
        pulled = copy(column)
        pulled.y = column.y + np.bincount(rows, excess, len(column.y))
        ranked = dict.fromkeys(one.view for one in sorted(members, key=lambda one: one.loss))
        _, others = self._members(pulled, list(ranked)[:SEARCHED_AGAIN], budget)
        others = [replace(one, residuals=one.residuals + excess) for one in others]
        better = rms(_blended_residuals(others, column.groups[rows])) < rms(residuals)
        return rows, others if better else members

    def _members(self, column: Column, views: list[View], budget: int | None) -> tuple[Indices, list[Member]]:
        """The rows that were validated, and the members with their residuals there."""
        # The search of a larger table only names the finalists, and half as many rows do for that.
        most = self.search_rows if len(column.y) <= self.search_rows else self.search_rows // 2
        rows = column.sample(min(most, SEARCHED_PER_GROUP * (int(column.groups.max()) + 1)))
        bands = column.X.shape[1]
        search = Search(column, rows, views)
        linear = [*search.linear.values(), *(search.weighted() if bands >= LEAST_SPECTRUM_BANDS else [])]
        kernels = search.kernels() if self.kernels and not self.linear_only else []

        def landmarks(kernel: Member) -> int:
            """Half of a budget is left for other members."""
            return (
                min(self.landmarks, affordable_landmarks(kernel.part, budget // 2))
                if budget
                else self.landmarks
            )

        kernels = [kernel for kernel in kernels if landmarks(kernel) >= LEAST_LANDMARKS]
        if len(rows) == len(column.y) and all(landmarks(kernel) >= len(rows) for kernel in kernels):
            return rows, linear + kernels

        shares = _shares(linear + kernels, column.groups[rows])
        linear, kernels = (sorted(kind, key=lambda member: -shares[member]) for kind in (linear, kernels))
        rows, splits = column.sample(MOST_VALIDATED_ROWS), column.folds(np.arange(len(column.y)), REFIT_FOLDS)
        folded = FoldedRows(column.X, column.y[:, None], splits, rows)
        members = [refitted(member, folded, rows) for member in linear[:REFITTED_LINEAR]]
        for kernel in kernels[: min(self.kernels, REFITTED_KERNELS)]:
            if shares[kernel] >= LEAST_SHARE:
                shuffled = np.random.default_rng(column.seed).permutation(column.sample(landmarks(kernel)))
                members.append(refitted(kernel, folded, shuffled))
        return rows, members

    def _weigh(
        self, column: Column, rows: Indices, members: list[Member], budget: int | None
    ) -> dict[Member, float]:
        """The members that stay, with their shares. The column gets their held-out predictions."""
        groups = column.groups[rows]
        shares = _shares(members, groups)
        kept: list[Member] = []
        for member in sorted(members, key=lambda member: -shares[member]):
            room = member.part.linear or sum(not one.part.linear for one in kept) < self.kernels
            cheap = budget is None or cost_of(_folded([one.part for one in (*kept, member)])) <= budget
            if room and cheap and (shares[member] >= LEAST_SHARE or not kept):
                kept.append(member)
        kept = kept or [min(members, key=lambda member: (cost_of(_folded([member.part])), member.loss))]
        # Shares learn from y too, so each fold is predicted with those of the others.
        tamed, residuals = np.array([(one.tamed, one.residuals) for one in kept]).swapaxes(0, 1)
        for train, test in column.folds(rows):
            own = _blend(tamed[:, train], groups[train]) @ residuals[:, test]
            column.held_out[rows[test]] = column.y[rows[test]] + own
        shares = _shares(kept, groups)
        for member in sorted(members, key=lambda member: (-shares.get(member, 0), member.loss)):
            column.record(member.name, member.residuals, shares.get(member, 0.0))
        return shares

    def _predict(self, X: Floats) -> Floats:
        return np.sum([part(X) for part in self.parts_], axis=0)

    def _row_width(self) -> int:
        return max(self.n_features_in_, *(len(part.weights) for part in self.parts_))

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        first, *others = (part.add_to_graph(graph, x) for part in self.parts_)
        return graph.op("Sum", first, *others) if others else first


def _blend(residuals: Floats, groups: Indices) -> Floats:
    """Shares for (members, rows) of residuals.

    With few samples they fall as a power of each member's own error. With more they move towards the
    mixture that errs least (stacking; Breiman, 1996), which favours members that err differently.
    """
    products = residuals @ residuals.T / residuals.shape[1]
    losses = np.diag(products) + LEAST_LOSS
    _, stacked = nearest_mixture((products + np.diag(STACKING_RIDGE * losses)) / losses.min())
    samples = len(np.unique(groups))
    trust = samples / (samples + STACKING_SAMPLES)
    return trust * stacked + (1 - trust) * shares_by_loss(losses, samples)


def _shares(members: list[Member], groups: Indices) -> dict[Member, float]:
    shares = _blend(np.array([member.tamed for member in members]), groups)
    return dict(zip(members, shares.tolist(), strict=True))


def _blended_residuals(members: list[Member], groups: Indices) -> Floats:
    return np.sum([share * member.residuals for member, share in _shares(members, groups).items()], axis=0)


def _base(member: Member) -> str:
    return member.part.projection.base.name


def _best_base(columns: list[list[Member]]) -> str:
    """The one base that serves all columns best."""

    def loss(base: str) -> float:
        least = [min((one.loss for one in own if _base(one) == base), default=np.inf) for own in columns]
        return float(np.log(np.add(least, LEAST_LOSS)).sum())

    return min(FUSED_BASES, key=loss)


def _folded(parts: list[Part]) -> list[Part]:
    """The same sum, with one matrix for all linear parts on each base."""
    by_base: dict[str, list[Part]] = {}
    for part in parts:
        if part.linear:
            by_base.setdefault(part.projection.base.name, []).append(part)
    linear = [fold_linear(own, np.ones(len(own))) for own in by_base.values()]
    return linear + [part for part in parts if not part.linear]
