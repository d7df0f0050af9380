"""A saved model's verdicts beside the known answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bandwise.data import Grouping, Spectra, TaskScores, note
from bandwise.datasets.dataset import fingerprint, has_seen
from bandwise.datasets.inputs import Input
from bandwise.datasets.tables import answered_rows, conditions_of, group_rows
from bandwise.runtime.model import Model
from bandwise.runtime.samples import first_scans, number_samples, sample_verdicts
from bandwise.runtime.verdicts import Verdicts
from bandwise.tasks.base import Task
from bandwise.validation.conditions import Condition

if TYPE_CHECKING:
    from bandwise.validation.detection import DetectionCurve


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One entry for each labelled spectrum, pixel or object."""

    answers: pd.DataFrame  # as written; the task matches them to the model's names
    verdicts: Verdicts
    grouping: Grouping
    detection: "DetectionCurve | None" = None
    data_sha256: str | None = None  # of a table's values
    conditions: Sequence[Condition] = ()

    def scores(self, model: Model, task: Task, seed: int, where: str) -> TaskScores:
        return task.assess(model.info, self.answers, self.verdicts, self.grouping.ids, seed, where)

    def sample_scores(self, model: Model, task: Task, seed: int, where: str) -> TaskScores | None:
        """With one verdict for each sample, where the outcomes are a table's and some sample has several scans."""
        if self.data_sha256 is None:
            return None
        samples = number_samples(self.grouping.ids, self.answers.to_numpy())
        if len(first := first_scans(samples)) == len(samples):
            return None
        verdicts = sample_verdicts(model.head, self.verdicts, samples)
        return task.assess(
            model.info, self.answers.iloc[first], verdicts, self.grouping.ids[first], seed, where
        )


def table_outcomes(model: Model, given: Input, task: Task) -> Outcomes:
    table = model.in_own_signal(given.spectra(model.axis, model.info.signal))
    spectra, answers = answered_rows(table, given, task, task.columns(table, model.info))
    values = spectra.measured()
    narrowed = model.band_map(spectra.axis, spectra.signal, spectra.name).apply(values)
    if has_seen(model, values, narrowed):
        note(
            "The model was trained on some or all of these spectra, so this score is too good for new samples."
        )
    verdicts = model.judge(Spectra(narrowed, model.axis, places=spectra.places))
    strata = None if task.paints else np.zeros(len(spectra), np.intp)
    grouping = group_rows(spectra, answers.columns[0], given.group, strata)
    conditions = conditions_of(spectra, list(answers.columns))
    return Outcomes(answers, verdicts, grouping, data_sha256=fingerprint(values), conditions=conditions)
