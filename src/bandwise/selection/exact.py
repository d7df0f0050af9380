"""The default selector: an exhaustive linear search whose best subsets are refined and validated."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Floats, Indices
from bandwise.selection import few_band
from bandwise.selection.base import BandSelector, Choices, class_starts, standardised
from bandwise.selection.class_shapes import shape_losses
from bandwise.selection.constraints import Space
from bandwise.selection.scatter import BEAM, MOST_ENUMERATED, Scatter, can_enumerate, distinct_subsets
from bandwise.validation.splits import grouped_folds

SHORTLIST = 300
STARTS = 8
UNREFINED_FINALISTS = 4
RERANKING_ROWS = 2000
MOST_REFINED_BANDS = 6
MOST_BEAM_BANDS = 30
LEAST_GAIN, CHANCE_SAMPLES = 0.01, 2
SPREAD_TRIALS, LINEAR_TRIALS = 96, 24  # replacements tried for a band, from all over and by the criterion


@dataclass(kw_only=True, eq=False, repr=False)
class Exact(BandSelector):
    """Scores every subset of up to four bands; more bands come from a beam search with swaps.

    With `rerank`, the best subsets are refined by a nonlinear score, and the finalists are compared by
    grouped validation of `FewBand`. Without it, the best subset by the linear criterion is kept.
    `BandSelector` has the other parameters, and an example.
    """

    rerank: Annotated[bool, Field(description="Compare the best subsets by validation")] = True

    def _choose(self, X: Floats, y: Indices, groups: Indices, space: Space, counts: list[int]) -> Choices:
        scatter, chosen = Scatter.of(X, y), {}
        rows = balanced_rows(y, RERANKING_ROWS, self.random_state)
        found: Indices = np.empty((0, 0), np.intp)
        for count in counts:
            if count < len(space) and not can_enumerate(len(space), count):
                self.caveats_[count] = _not_exhaustive(count)
            if count > MOST_BEAM_BANDS:
                chosen[count] = scatter.forward_selection(space, count)
                continue
            if found.shape[1] < MOST_ENUMERATED:
                found = scatter.best_subsets(space, min(count, MOST_ENUMERATED))
            while found.shape[1] < count:
                found = scatter.grow(space, _varied(found, BEAM, space))
            shortlist = _varied(found, SHORTLIST, space)
            if not can_enumerate(len(space), count):
                shortlist = _swapped(scatter, space, shortlist)
            chosen[count] = shortlist[0]
            if self.rerank:
                chosen[count] = self._reranked(X[rows], y[rows], groups[rows], scatter, space, shortlist)
        return chosen

    def _reranked(
        self, X: Floats, y: Indices, groups: Indices, scatter: Scatter, space: Space, shortlist: Indices
    ) -> Indices:
        losses = partial(shape_losses, np.ascontiguousarray(standardised(X).T), class_starts(y))
        linear, count = shortlist[0], shortlist.shape[1]
        if y.max() > 1 and 1 < count <= MOST_ENUMERATED:
            stressed = scatter.stressing_confusions(shortlist[losses(shortlist).argmin()])
            more = _varied(stressed.best_subsets(space, count, coarse=True), SHORTLIST, space)
            shortlist = np.unique(np.concatenate([shortlist, more]), axis=0)
        shortlist = shortlist[np.argsort(losses(shortlist), kind="stable")]
        finalists = list(shortlist[: UNREFINED_FINALISTS if count <= MOST_REFINED_BANDS else STARTS])
        if count <= MOST_REFINED_BANDS:
            finalists += [_refined(losses, scatter, space, start) for start in shortlist[:STARTS]]
        subsets = distinct_subsets(np.array([linear, *finalists]), len(finalists) + 1, 0)
        splits = grouped_folds(y, groups, few_band.FOLDS, self.random_state)
        costs = losses(subsets)
        # The linear winner has seen the least tuning, so a rival must beat it by more than chance would.
        costs[0] -= LEAST_GAIN + CHANCE_SAMPLES / len(np.unique(groups))
        winner, least = linear, np.inf
        for place in np.argsort(costs, kind="stable"):
            if costs[place] >= least:  # validation only adds to a cost, so the rest have lost
                break
            scores = few_band.held_out(X[:, subsets[place]], y, splits, self.random_state)
            if (cost := costs[place] + few_band.squared_error(*scores)) < least:
                winner, least = subsets[place], cost
        return winner


def _varied(subsets: Indices, most: int, space: Space) -> Indices:
    """The best subsets, less those that are another one shifted by under 1% of the spectrum."""
    return distinct_subsets(subsets, most, radius=round(len(space) / 100))


def _swapped(scatter: Scatter, space: Space, shortlist: Indices) -> Indices:
    """The shortlist behind what swaps make of its best. A wide spacing can have left it empty."""
    count = shortlist.shape[1]
    starts = shortlist[: 4 * BEAM // count] if len(shortlist) else [scatter.forward_selection(space, count)]
    swapped = sorted((scatter.swap_to_best(space, start) for start in starts), key=lambda pair: -pair[1])
    return distinct_subsets(np.vstack([*(subset for subset, _ in swapped), shortlist]), SHORTLIST, 0)


def _refined(losses: "partial[Floats]", scatter: Scatter, space: Space, subset: Indices) -> Indices:
    """Replace one band at a time by a better one, until none helps."""
    best, settled = losses(subset[None])[0], 0
    anywhere = space.spread_over(SPREAD_TRIALS)
    while settled < len(subset):
        rest, free = subset[1:], space.free(subset[1:])
        promising = np.argsort(np.where(free, -scatter.scores_with(rest), np.inf))[:LINEAR_TRIALS]
        nearby = np.clip(subset[0] + np.arange(-3, 4), 0, len(space) - 1)
        bands = np.unique(np.concatenate([anywhere, promising, nearby]))
        trials = np.column_stack([np.tile(rest, (free[bands].sum(), 1)), bands[free[bands]]])
        found = losses(trials)
        if found.min() < best - 1e-5:
            subset, best, settled = trials[found.argmin()], found.min(), 1
        else:
            subset, settled = np.roll(subset, -1), settled + 1
    return np.sort(subset)


def _not_exhaustive(count: int) -> str:
    if count > MOST_BEAM_BANDS:
        return f"For sets of over {MOST_BEAM_BANDS} bands the search is not exhaustive: it adds one by one."
    if count > MOST_ENUMERATED:
        return "For sets of over four bands the search is not exhaustive: it is a beam search with swaps."
    return (
        f"The spectrum is too long to score every set of {count}, so that search is not exhaustive: "
        "it scores every subset of evenly spread bands, then swaps among all bands."
    )
