"""MLPW-SR: backward elimination by network weights, with spectral refinement.

Kabir, Lee, Singh, Mishra, Panda and Lee, "Multilayer Perception-Based Hybrid Spectral Band Selection
Algorithm for Aflatoxin B1 Detection Using Hyperspectral Imaging".
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from bandwise.data import Floats, Indices, InputError, progress, require_extra
from bandwise.selection.base import BandSelector, Choices, standardised
from bandwise.selection.constraints import Space
from bandwise.selection.fitness import TIE, Fitness
from bandwise.selection.rankings import information_gain
from bandwise.validation.splits import grouped_folds

MOST_IN_LINE = 4  # f_x: sets up to this size come from the search of all subsets
FOLDS = 5
SEARCHED_RATES = (1e-3, 1e-2, 1e-4, 1e-1)  # of equals, the first is taken
SWAP_STARTS = 2
MANY_CLASSES = 10  # an SVM for each pair of more classes takes too long for every subset
KEPT_SHARE = 0.8
CLOSE_CONFIDENCE = 0.05
LEAST_FITNESS, LEAST_GAIN = 0.5, 0.05


class Round(NamedTuple):
    """A point of the elimination."""

    bands: int
    accuracy: float  # class-balanced, on the folds that guide the search, so it flatters
    columns: Indices


@dataclass(kw_only=True, eq=False, repr=False)
class MLPWSR(BandSelector):
    """Up to four bands are the fittest subset of the last `search_at`; more are the best when that many are left.

    The rounds do not depend on the counts asked for. `history_` has a `Round` for the start and for each
    round, down to `stop_at` bands. `learning_rate_` is the rate used. `BandSelector` has the shared parameters.
    """

    tasks = ("classes",)
    most_rows = 1200

    rank_update: Annotated[bool, Field(description="Swap close neighbours by position confidence")] = True
    refinement: Annotated[bool, Field(description="Take back dropped bands that help an SVM")] = True
    networks: Annotated[int, Field(ge=1, le=100, description="Networks in each round")] = 10
    epochs: Annotated[int, Field(ge=1, description="Epochs of 512 spectra for each network")] = 20
    learning_rate: Annotated[
        PositiveFloat | Literal["search"], Field(description="Of the networks; search tries 0.0001 to 0.1")
    ] = 1e-3
    search_at: Annotated[int, Field(ge=4, le=30, description="Bands left when all subsets are scored")] = 20
    stop_at: Annotated[int, Field(ge=1, description="Bands left when the rounds end")] = 10
    device: str = "auto"

    def _choose(self, X: Floats, y: Indices, groups: Indices, space: Space, counts: list[int]) -> Choices:
        require_extra("torch", "deep")
        from bandwise.selection.weighing import band_weights

        X, rng = standardised(X), np.random.default_rng(self.random_state)
        splits = grouped_folds(y, groups, FOLDS, self.random_state)
        if not splits:
            raise InputError(
                "MLPW-SR validates as it goes, and no class has a second sample to hold out. "
                "Add samples, or use the method exact."
            )
        fitness, gain = Fitness(X, y, splits), information_gain(X, y)
        train = partial(band_weights, rng=rng, networks=self.networks, epochs=self.epochs, device=self.device)
        if self.learning_rate == "search":
            self.learning_rate_ = max(SEARCHED_RATES, key=lambda rate: train(X, y, splits[0], rate)[1])
        else:
            self.learning_rate_ = self.learning_rate
        search_at = min(self.search_at, len(space))
        due = {count: count if count > MOST_IN_LINE else search_at for count in counts}
        end = min(self.stop_at, *due.values())
        # All bands, best first: those still in, then the dropped ones, the latest first.
        order, left = np.argsort(-gain, kind="stable"), len(space)
        chosen: Choices = {}
        self.history_: list[Round] = []
        with progress("MLPW-SR: dropping bands", max(left - end, 0)) as advance:
            while True:
                bands = order[:left]
                self.history_.append(Round(left, fitness.of(bands), np.sort(self.searched_[bands])))
                for count in due.keys() - chosen.keys():
                    if left <= due[count]:
                        best = self._fittest(fitness, bands, count, space) if count < left else None
                        chosen[count] = space.take(order, count) if best is None else best
                if left <= end:
                    return chosen
                split = splits[len(self.history_) % len(splits)]
                weights, _ = train(X[:, bands], y, split, self.learning_rate_)
                ranked = bands[rank_bands(weights, update=self.rank_update)]
                floor = max(stop for stop in (search_at, self.stop_at, 1) if stop < left)
                order[:left], kept = self._thin(ranked, floor, fitness, gain)
                advance(left - max(kept, end))
                left = kept

    def _fittest(self, fitness: Fitness, bands: Indices, count: int, space: Space) -> Indices | None:
        """The fittest `count` of some ranked bands; of equals, that of the higher ranks. None if none fits."""
        subsets = np.array(list(combinations(bands, count)))
        subsets = subsets[space.allows(np.sort(subsets, axis=1))]
        if not len(subsets):
            return None
        if fitness.y.max() < MANY_CLASSES or count == 1:
            return fitness.best_subset(subsets)
        self.caveats_[count] = (
            f"With over {MANY_CLASSES} classes, MLPW-SR does not score every set of {count}: "
            "it swaps one band at a time for as long as that helps."
        )
        return fitness.best_by_swaps(subsets, np.linspace(0, len(subsets) - 1, SWAP_STARTS, dtype=int))

    def _thin(self, ranked: Indices, floor: int, fitness: Fitness, gain: Floats) -> tuple[Indices, int]:
        """The ranking with the bands taken back moved up, and how many of its first bands stay."""
        top, bottom = np.split(ranked, [max(int(KEPT_SHARE * len(ranked)), floor)])
        back = np.zeros(len(bottom), dtype=bool)
        if self.refinement and len(bottom) > 1:
            back = taken_back(fitness.with_each(top, bottom), gain[bottom])
        return np.concatenate([top, bottom[back], bottom[~back]]), len(top) + int(back.sum())


def rank_bands(weights: Floats, *, update: bool) -> Indices:
    """The columns of (networks, bands) selection weights, best first."""
    shares = np.abs(weights) / np.abs(weights).max(axis=1, keepdims=True)
    confidence = shares.sum(axis=0)
    order = np.argsort(-confidence, kind="stable")
    if update:
        ranks = np.argsort(np.argsort(-shares, axis=1, kind="stable"), axis=1)
        for place in range(len(order) - 1):
            upper, lower = order[place : place + 2]
            close = confidence[upper] - confidence[lower] <= CLOSE_CONFIDENCE * confidence[upper]
            if close and np.sum(ranks[:, lower] == place + 1) > np.sum(ranks[:, upper] == place):
                order[place : place + 2] = lower, upper
    return order


def taken_back(fitness: Floats, gain: Floats) -> Floats:
    """A mask of the dropped bands that return. The least fit never does, so every round drops one."""
    fit = fitness - fitness.min() > LEAST_FITNESS * np.ptp(fitness) + TIE
    return fit & (gain > LEAST_GAIN * gain.max())
