"""A learner that fits with the settings that searches found."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bandwise.data import Candidate, Floats, Indices
from bandwise.report.page import Section
from bandwise.workflows.fitting.fits import (
    Prepared,
)
from bandwise.workflows.fitting.learner import Fitted
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.tuning.search import Search
from bandwise.workflows.tuning.spaces import with_settings

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True, eq=False)
class TunedFit:
    fitted: Fitted
    learner: "TunedLearner"

    def outputs(self, rows: Indices) -> tuple[Floats, Floats]:
        return self.fitted.outputs(rows)

    def export(self) -> tuple["ModelProto", dict[str, Any]]:
        return self.fitted.export()

    def candidates(self) -> list[Candidate]:
        return self.fitted.candidates()

    def sections(self) -> list[Section]:
        from bandwise.report.tuning import search_sections

        search, learner = self.learner.searches[0], self.learner
        unseen = len(learner.training.y) - len(search.rows)
        tuned = search_sections(
            search.table(),
            search.best.number,
            search.importance(),
            len(search.splits),
            unseen,
            learner.command,
        )
        return [*tuned, *self.fitted.sections()]


@dataclass(frozen=True, eq=False)
class TunedLearner:
    """Fits with the settings of the narrowest search that covers the rows, or else of the first."""

    learner: Prepared
    training: TrainingSet
    searches: list[Search]
    command: str  # that trains with the first search's winner

    @property
    def side_by_side(self) -> bool:
        return self.learner.side_by_side

    def fit(self, rows: Indices, checkpoint: Path | None = None) -> TunedFit:
        covering = [search for search in self.searches if np.isin(rows, search.rows).all()]
        search = min(covering, key=lambda search: len(search.rows), default=self.searches[0])
        options = with_settings(self.learner.options, search.best.settings)
        return TunedFit(replace(self.learner, options=options).fit(rows, checkpoint), self)
