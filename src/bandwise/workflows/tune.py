"""Search a model's settings, then train with the best, and score it on data that the search never saw."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Indices, InputError, collect_notes, note
from bandwise.data.errors import placed
from bandwise.execution.journal import Journal
from bandwise.io.writing import check_outputs
from bandwise.validation.splits import Split
from bandwise.workflows.fitting.fits import (
    Prepared,
    builder_of,
    check_device,
    check_fit,
    prepare,
    window_of,
)
from bandwise.workflows.fitting.result import TrainResult, check_model_output
from bandwise.workflows.fitting.run import run_training, with_checked_positive
from bandwise.workflows.fitting.settings import settings_of
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.fitting.validating import plan_splits
from bandwise.workflows.inputs import Data, data_path, input_files
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.record import command_line
from bandwise.workflows.toml_file import read_toml
from bandwise.workflows.tuning.learner import TunedLearner
from bandwise.workflows.tuning.options import PAPER_EPOCHS, SEARCH_FOLDS, TuneOptions
from bandwise.workflows.tuning.search import Search, run_searches
from bandwise.workflows.tuning.spaces import Space, extremes, own_space, usual_space, with_settings

FEW_HELD_OUT = 50  # samples


@dataclass(frozen=True, eq=False, repr=False)
class TuneResult(TrainResult):
    search: Search  # the one that chose the saved model's settings

    @property
    def settings(self) -> dict[str, Any]:
        """The winner; empty where no trial beat the model's defaults."""
        return self.search.best.settings

    def trials(self) -> pd.DataFrame:
        return self.search.table()

    def summary(self) -> dict[str, Any]:
        states = [trial.state for trial in self.search.trials]
        return super().summary() | {
            "settings": self.settings,
            "trials": len(states),
            "pruned": states.count("pruned"),
            "failed": states.count("failed"),
            "importance": self.search.importance(),
        }


def tune(data: Data, output: str | Path | None = None, **options: Any) -> TuneResult:
    """Search the settings of `model`, then do as `train` does with the best.

    `options` are the command's, such as `model="svm"`, `trials=50` or `minutes=10`; `space` may be a dict.
    With `output`, trials are kept beside the model, so that the same call resumes.
    """
    entries = options.pop("space") if isinstance(options.get("space"), Mapping) else None
    chosen = TuneOptions.parse(options)
    inputs = input_files(data, chosen)
    path = check_model_output(output, inputs)
    store = path.with_suffix(".trials.sqlite") if path else None
    check_outputs([store] if store else [], inputs)
    base = chosen.for_training()
    if chosen.space:
        entries = read_toml(chosen.space)
    own = None if entries is None else own_space(entries, base, chosen.space or "The space")
    base = _with_paper_length(base, own or {})
    words: list[object] = [data_path(data) or "DATA", "-o", path or "model.onnx"]
    with collect_notes():
        learner, space = _prepared(data, base, own, chosen.space or "The space")
        training = learner.training
        check_model_output(path, list(training.files))
        with_checked_positive(training, base)
        check_device(base, None)  # the final fits are made here
        searched, outer = _parts(training, chosen)
        searches = [Search(rows, _inner_splits(training, rows, chosen), space) for rows in searched]
        with Journal(store) as journal:
            run_searches(learner, searches, chosen, journal)
        command = command_line(["train", *words], with_settings(base, searches[0].best.settings))
        tuned = TunedLearner(learner, replace(training, splits=outer), searches, command)
        trained = run_training(tuned, base, path, command_line(["tune", *words], chosen))
    return TuneResult(**vars(trained), search=searches[0])


def _with_paper_length(options: TrainOptions, space: Space) -> TrainOptions:
    given = {key.replace("-", "_") for key in (*options.settings, *space)}
    has_epochs = "epochs" in settings_of(builder_of(options.model))
    if options.protocol == "paper" and has_epochs and not given & {"epochs", "max_steps"}:
        return with_settings(options, {"epochs": PAPER_EPOCHS})
    return options


def _prepared(data: Data, base: TrainOptions, own: Space | None, where: object) -> tuple[Prepared, Space]:
    """The data, read with the largest window that a trial may have, and the space."""
    window_of(base)
    variants = [with_settings(base, tried) for tried in extremes(own or {})]
    with placed(where):
        window = max(map(window_of, [base, *variants]))
    learner = prepare(data, with_settings(base, {"window": window}) if window > 1 else base)
    learner = replace(learner, options=learner.options.model_copy(update={"settings": base.settings}))
    check_fit(learner.training, learner.options)
    with placed(where):
        for tried in extremes(own or {}):
            check_fit(learner.training, with_settings(learner.options, tried))
    return learner, own or usual_space(learner.training, learner.options)


def _parts(training: TrainingSet, options: TuneOptions) -> tuple[list[Indices], list[Split]]:
    """The rows of each search, the saved model's first, and the splits that give the score."""
    splits, everything = plan_splits(training, options, quiet=True), np.arange(len(training.y))
    if options.nested or not splits:
        return [everything, *(train for train, _ in splits)], splits
    train, test = max(splits, key=lambda split: len(np.unique(training.y[split[1]])))
    if (samples := len(np.unique(training.grouping.ids[test]))) < FEW_HELD_OUT:
        note(
            f"The score rests on the {samples} samples that were kept from the search. "
            f"--nested scores every sample, in about {len(splits) + 1} times as long."
        )
    return [train], [(train, test)]


def _inner_splits(training: TrainingSet, rows: Indices, options: TuneOptions) -> list[Split]:
    count = options.search_folds or SEARCH_FOLDS[options.protocol]
    splits = training.folds(rows, count, options.seed)
    if len({label for _, test in splits for label in np.unique(training.y[test])}) < 2:
        raise InputError(
            f"{training.name} has too few separate samples to compare settings on. {training.grouping.reason} "
            "Add samples, or use train."
        )
    return splits
