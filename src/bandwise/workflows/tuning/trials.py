"""One trial: some settings, scored fold by fold until they prove poor."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bandwise import __version__
from bandwise.classifiers.tuning import balanced_weights
from bandwise.data import Floats, Indices
from bandwise.networks import DivergedError
from bandwise.validation.splits import Split
from bandwise.workflows.fitting.fits import Prepared, fit_rows
from bandwise.workflows.tuning.spaces import with_settings


@dataclass(frozen=True)
class Trial:
    number: int  # 0 is the model's defaults
    settings: dict[str, Any]
    state: str  # complete, pruned or failed
    losses: list[float] = field(default_factory=list)  # over the first fold, the first two, and so on
    balanced_accuracy: float | None = None
    seconds: float = 0.0
    failure: str | None = None
    version: str = __version__

    @property
    def standing(self) -> tuple[float, ...]:
        """Sorts the best first. A trial that was stopped comes after all that went further."""
        return -len(self.losses), *self.losses[-1:], self.number


@dataclass(frozen=True)
class Proposal:
    search: int
    number: int
    settings: dict[str, Any]
    bars: list[float]  # the trial stops after a fold where its loss is above that fold's bar


def try_settings(shared: tuple[Prepared, list[list[Split]]], proposal: Proposal) -> Trial:
    learner, splits = shared[0], shared[1][proposal.search]
    options, start = with_settings(learner.options, proposal.settings), time.perf_counter()
    probabilities, truth, losses = [], [], []
    for fold, (train, test) in enumerate(splits):
        try:
            probabilities.append(fit_rows(learner, options, train).probabilities(test))
        except DivergedError:
            return Trial(proposal.number, proposal.settings, "failed", failure="Training diverged.")
        truth.append(learner.training.y[test])
        accuracy, loss = trial_loss(np.concatenate(probabilities), np.concatenate(truth))
        losses.append(loss)
        if fold < len(proposal.bars) and loss > proposal.bars[fold]:
            break
    state = "complete" if len(losses) == len(splits) else "pruned"
    return Trial(proposal.number, proposal.settings, state, losses, accuracy, time.perf_counter() - start)


def trial_loss(probabilities: Floats, truth: Indices) -> tuple[float, float]:
    """Balanced accuracy, and the balanced error plus half the balanced Brier score, which parts near ties."""
    weights = balanced_weights(truth)
    misses = np.nan_to_num(probabilities, nan=0).astype(np.float64)
    accuracy = float(weights @ (misses.argmax(axis=1) == truth))
    misses[np.arange(len(truth)), truth] -= 1
    return accuracy, 1 - accuracy + float(weights @ np.vecdot(misses, misses)) / 2
