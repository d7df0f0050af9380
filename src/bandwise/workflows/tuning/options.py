"""The options of `tune`: those of `train`, and how long and where to search."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from bandwise.workflows.options import TrainOptions, WorkerOptions

MOST_TRIALS = 10_000
TRIALS = {"default": 30, "paper": 50}
SEARCH_FOLDS = {"default": 3, "paper": 5}
PAPER_EPOCHS = 100


class TuneOptions(TrainOptions, WorkerOptions):
    folds: Annotated[
        int,
        Field(ge=0, le=1000),
        "One of this many folds is kept from the search, for the score; 0 keeps none.",
    ] = 5
    nested: Annotated[bool, "Search afresh without each fold, so that the score covers every sample."] = False
    trials: Annotated[
        int | None, Field(ge=1, le=MOST_TRIALS), "Settings to try. Default: 30, or 50 with --protocol paper."
    ] = None
    minutes: Annotated[float | None, Field(gt=0), "Start no trial after this long."] = None
    space: Annotated[Path | None, "A TOML file of the settings to search, in place of the usual ones."] = None
    search_folds: Annotated[
        int | None, Field(ge=2, le=20), "Folds that score a trial. Default: 3, or 5 with --protocol paper."
    ] = None
    sampler: Annotated[Literal["tpe", "random"], "How trials are proposed."] = "tpe"
    no_pruning: Annotated[bool, "Run every fold of a trial that is doing badly."] = False
    round_size: Annotated[
        int, Field(ge=1, le=256), "Trials proposed together, and so the most that one search runs at once."
    ] = 4

    without = ("line_rate",)
    why_without = "is an option of train, not of tune. Leave it out."

    @property
    def trial_count(self) -> int:
        return self.trials or (MOST_TRIALS if self.minutes else TRIALS[self.protocol])
