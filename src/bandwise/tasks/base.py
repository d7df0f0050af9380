"""What every task gives to training, tuning and evaluation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from bandwise.data import Array, Floats, Grouping, Indices, Spectra, Target, TaskScores
from bandwise.runtime.heads import Head
from bandwise.runtime.metadata import ModelInfo
from bandwise.runtime.verdicts import Verdicts


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What fits said of rows that they had not seen."""

    rows: Indices
    outputs: Floats  # (rows, the target's names)
    novelty: Floats  # 0 where the fits had no novelty score
    decided: Array  # by each fit's own head

    @classmethod
    def joined(cls, parts: list[HeldOut]) -> HeldOut:
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def among(self, kept: Array) -> HeldOut:
        return HeldOut(*(part[kept] for part in vars(self).values()))


class Task(Protocol):
    """A question, with what the user said about it. `where` names the data in messages."""

    name: ClassVar[str]  # in the registry of models, and in a model file
    answer: ClassVar[str]  # what users call the known answer of a spectrum, such as "label"
    calibrates_folds: ClassVar[bool]  # whether calibration bears on the scores
    small_set_folds: ClassVar[int]  # by default, where there are few samples
    paints: ClassVar[bool]  # whether answers hold for single pixels, as a mask's do

    @classmethod
    def summary(cls, info: ModelInfo, scores: Any) -> dict[str, Any]:
        """What `train` says in JSON of the model and its scores, which may be None."""

    def columns(self, table: Spectra, trained: ModelInfo | None = None) -> list[str]:
        """The columns of a table or capture sheet that hold the answers, given the model if there is one."""

    def asks_column(self, table: Spectra, trained: ModelInfo | None = None) -> bool:
        """Whether a sheet's column gives the answers even where captures have masks."""

    def unanswered(self, answers: pd.DataFrame) -> Array:
        """Which rows of those columns' text give no answer. The index says where each stands in its file."""

    def encode(self, answers: pd.DataFrame, where: str) -> Target:
        """From those columns' text."""

    def checked(self, target: Target, groups: Indices, where: str) -> Self:
        """The task with its names matched to the target's. Refuses what the data cannot support."""

    def check_tested(self, target: Target, grouping: Grouping, tested: Indices, where: str) -> list[str]:
        """Refuse folds that test too little to give a score. Gives notes on what they hardly test."""

    def outputs(self, estimator: Any, inputs: Any, target: Target) -> Floats:
        """A fitted estimator's predictions, with one column for each of the target's names."""

    def head(self, target: Target) -> Head:
        """The head before calibration."""

    def calibrate(
        self, target: Target, groups: Indices, held_out: Callable[[], HeldOut | None], where: str
    ) -> Head:
        """The head, set on held-out results. These cost further fits, so they are asked for only if needed."""

    def measures(self, target: Target) -> list[str]:
        """The keys of the headline scores that compare models. `loss` and the scores' `main` give the first."""

    def loss(self, target: Target, outputs: Floats) -> tuple[float, float]:
        """The headline score, and the loss that a search lowers."""

    def score(self, target: Target, groups: Indices, held: HeldOut, seed: int) -> TaskScores:
        """`target` and `groups` are those of all rows."""

    def for_model(self, info: ModelInfo, where: str) -> Self:
        """The task with its names matched to a saved model's."""

    def assess(
        self,
        info: ModelInfo,
        answers: pd.DataFrame,
        verdicts: Verdicts,
        groups: Indices,
        seed: int,
        where: str,
    ) -> TaskScores:
        """A saved model's score on new data."""

    def doubtful(self, target: Target, held: HeldOut) -> tuple[Floats, pd.DataFrame]:
        """For each held-out row: how surely its given answer is wrong, from 0 to 1, and columns to show."""

    @classmethod
    def as_trained(cls, info: ModelInfo) -> Self:
        """The task that reads a saved model's training data as it was read then."""

    def expected(self, info: ModelInfo, answers: pd.DataFrame, where: str) -> Floats:
        """The outputs that a faultless model would give for these answers; NaN where it has no right one."""

    def transferred(
        self, info: ModelInfo, held_out: Floats, expected: Floats, old: Floats | None, groups: Indices
    ) -> Head:
        """The head on a new instrument, from its held-out outputs, the `expected` ones and the `old` one's."""
