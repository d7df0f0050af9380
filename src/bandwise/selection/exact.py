"""The default selector: an exhaustive linear search whose best subsets are refined and validated."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Array, Floats, Indices
from bandwise.data.blocks import row_blocks
from bandwise.ridge.gaps import gaps_filled
from bandwise.selection import few_band
from bandwise.selection.base import BandSelector, Choices, class_starts, standardised
from bandwise.selection.class_shapes import shape_losses
from bandwise.selection.constraints import Space
from bandwise.selection.scatter import BEAM, MOST_ENUMERATED, RIDGE, Scatter, can_enumerate, distinct_subsets
from bandwise.validation.splits import grouped_folds

SHORTLIST = 300
STARTS = 16
UNREFINED_FINALISTS, FINALISTS = 4, 10
ALIKE, NEAR = 0.01, 0.035  # shifts of a subset's bands, as shares of the spectrum
RERANKING_ROWS = 2000
MOST_REFINED_BANDS = 6
MOST_BEAM_BANDS = 30
MARGIN_SAMPLES = 4.0  # with this many samples, the linear criterion would count as much as the log loss
VALIDATION_WEIGHT = 0.5
LIKELY_SHARE = 0.85  # of the leader's validation error: a finalist with a higher cost seldom has less
CHANCE_GAIN = 5  # in log error, for each band and one sample: about what searching finds in noise
CURVATURE_PENALTY = 20.0  # on products of whitened bands; about the weight of as many spectra
SPREAD_TRIALS, LINEAR_TRIALS = 96, 24  # replacements tried for a band, from all over and by the criterion


@dataclass(kw_only=True, eq=False, repr=False)
class Exact(BandSelector):
    """Scores every subset of up to four bands; more bands come from a beam search with swaps.

    The linear criterion is Wilks' lambda. With `rerank`, the best subsets are refined by a nonlinear score, and
    the finalists are compared by grouped validation of `FewBand`; the fewer the samples, the more the linear
    criterion still counts. For quantities it is the explained variance, and a quadratic regression reranks.
    `BandSelector` has the other parameters, and an example.
    """

    rerank: Annotated[bool, Field(description="Compare the best subsets by validation")] = True

    def _choose(self, X: Floats, y: Array, groups: Indices, space: Space, counts: list[int]) -> Choices:
        if self.task == "classes":
            scatter, strata, rerank = Scatter.of(X, y), y, self._reranked
        else:
            y = gaps_filled(X, y)
            scatter, strata, rerank = Scatter.of_quantities(X, y), np.zeros(len(y), int), _best_quadratic
        rows, chosen = balanced_rows(strata, RERANKING_ROWS, self.random_state), {}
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
                if self.task == "classes":  # their best subsets can lie far down the linear ranking
                    shortlist = np.concatenate([shortlist, _varied(found, SHORTLIST, space, NEAR)])
                chosen[count] = rerank(X[rows], y[rows], groups[rows], scatter, space, shortlist)
        return chosen

    def _reranked(
        self, X: Floats, y: Array, groups: Indices, scatter: Scatter, space: Space, shortlist: Indices
    ) -> Indices:
        # Counting a band's noise twice takes the gain from a lucky draw of it.
        ridges = scatter.noise_shares()
        losses = partial(shape_losses, np.ascontiguousarray(standardised(X).T), class_starts(y), ridges)
        linear, count = shortlist[0], shortlist.shape[1]
        # Among millions of subsets, some part a few samples by chance, and a loss cannot tell those from the
        # sound ones. The linear criterion can, for it goes on rising with the margin. It sums over directions.
        margin = MARGIN_SAMPLES / len(np.unique(groups)) / np.sqrt(min(y.max(), count))

        def ranked(subsets: Indices) -> tuple[Indices, Floats]:
            subsets = np.unique(subsets, axis=0)
            costs = losses(subsets) - margin * scatter.scores(subsets)
            order = np.argsort(costs, kind="stable")
            return subsets[order], costs[order]

        shortlist, _ = ranked(shortlist)
        if count <= MOST_REFINED_BANDS:
            starts = _varied(shortlist, STARTS, space, NEAR)
            refined = [_refined(losses, scatter, space, start, margin) for start in starts]
            shortlist, _ = ranked(np.vstack([shortlist[:UNREFINED_FINALISTS], *refined]))
        splits = grouped_folds(y, groups, few_band.FOLDS, self.random_state)
        winner, least, likely = linear, np.inf, 0.0
        for subset, cost in zip(*ranked(np.vstack([linear, shortlist[:FINALISTS]])), strict=True):
            if cost + likely >= least:
                break
            scores = few_band.held_out(X[:, subset], y, splits, self.random_state)
            error = VALIDATION_WEIGHT * few_band.squared_error(*scores)
            if cost + error < least:
                winner, least, likely = subset, cost + error, LIKELY_SHARE * error
        return winner


def _best_quadratic(
    X: Floats, y: Array, groups: Indices, scatter: Scatter, space: Space, shortlist: Indices
) -> Indices:
    """Scatter multiplies a spectrum, so the best bands for a curved model are often not the linear winner."""
    linear, samples = shortlist[0], len(np.unique(groups))
    if len(linear) > MOST_REFINED_BANDS:
        return linear
    losses = partial(quadratic_losses, (X - X.mean(axis=0, dtype=np.float64)).T.copy(), y - y.mean(axis=0))
    starts = shortlist[np.argsort(losses(shortlist), kind="stable")[:UNREFINED_FINALISTS]]
    subsets = np.array([linear, *(_refined(losses, scatter, space, start) for start in starts)])
    costs = losses(subsets)
    costs[0] -= CHANCE_GAIN * len(linear) / samples
    return subsets[costs.argmin()]


def quadratic_losses(bands: Floats, y: Floats, subsets: Indices) -> Floats:
    """For each subset, the log of a quadratic ridge regression's leave-one-out error, averaged over quantities.

    `bands` is (bands, n) and `y` is (n, k), both centred.
    """
    size, losses = subsets.shape[1], np.empty(len(subsets))
    first, second = np.triu_indices(size)
    penalty = np.diag(np.repeat([1e-6, CURVATURE_PENALTY], [1 + size, len(first)]))
    for block in row_blocks(len(subsets), len(penalty) * len(y), 2**18):
        values = bands[subsets[block]]
        covariance = values @ values.mT / len(y)
        covariance[:, range(size), range(size)] *= 1 + RIDGE
        covariance[:, range(size), range(size)] += np.finfo(float).tiny
        white = np.linalg.inv(np.linalg.cholesky(covariance)) @ values
        terms = np.concatenate(
            [np.ones_like(white[:, :1]), white, white[:, first] * white[:, second]], axis=1
        )
        solver = np.linalg.inv(terms @ terms.mT + penalty) @ terms
        leverage = np.einsum("stn,stn->sn", solver, terms)
        residuals = (y - terms.mT @ (solver @ y)) / np.maximum(1 - leverage, 1e-9)[:, :, None]
        losses[block] = np.log(np.square(residuals).sum(axis=1) + np.finfo(float).tiny).mean(axis=1)
    return losses


def _varied(subsets: Indices, most: int, space: Space, shift: float = ALIKE) -> Indices:
    """The best subsets, less those that are another one shifted by under this share of the spectrum."""
    return distinct_subsets(subsets, most, radius=round(len(space) * shift))


def _swapped(scatter: Scatter, space: Space, shortlist: Indices) -> Indices:
    """The shortlist behind what swaps make of its best. A wide spacing can have left it empty."""
    count = shortlist.shape[1]
    starts = shortlist[: 4 * BEAM // count] if len(shortlist) else [scatter.forward_selection(space, count)]
    swapped = sorted((scatter.swap_to_best(space, start) for start in starts), key=lambda pair: -pair[1])
    return distinct_subsets(np.vstack([*(subset for subset, _ in swapped), shortlist]), SHORTLIST, 0)


def _refined(
    losses: "partial[Floats]", scatter: Scatter, space: Space, subset: Indices, margin: float = 0.0
) -> Indices:
    """Replace one band at a time by a better one, until none helps. `margin` weighs the linear criterion."""
    best, settled = np.inf, 0
    anywhere = space.spread_over(SPREAD_TRIALS)
    while settled < len(subset):
        rest, free, linear = subset[1:], space.free(subset[1:]), scatter.scores_with(subset[1:])
        promising = np.argsort(np.where(free, -linear, np.inf))[:LINEAR_TRIALS]
        tried = np.zeros(len(space), bool)
        tried[anywhere] = tried[promising] = tried[max(subset[0] - 3, 0) : subset[0] + 4] = True
        bands = np.flatnonzero(tried & free)
        trials = np.empty((len(bands), len(subset)), np.intp)
        trials[:, :-1], trials[:, -1] = rest, bands
        found = losses(trials) - margin * linear[bands]
        if found.min() < best - 1e-5:
            subset, best, settled = trials[found.argmin()], found.min(), 1
        else:
            subset, settled = np.append(rest, subset[0]), settled + 1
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
