"""Search a model's settings, then train with the best, and score it on data that the search never saw."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

import pandas as pd
from pydantic import Field

from bandwise.data import collect_notes
from bandwise.data.errors import placed
from bandwise.datasets.inputs import Data
from bandwise.execution.journal import Journal
from bandwise.io.toml_file import read_toml
from bandwise.io.writing import check_not_inputs
from bandwise.report.page import Section
from bandwise.training.run import FOLDS, note_idle_choices, plan_splits, prepare, validate_and_fit
from bandwise.training.spec import ModelSpec
from bandwise.tuning.search import (
    MOST_TRIALS,
    SEARCH_FOLDS,
    TRIALS,
    Search,
    SearchPlan,
    fit_tuned,
    plan_searches,
    run_searches,
)
from bandwise.tuning.spaces import extremes, own_space, usual_space, with_paper_length
from bandwise.workflows.keywords import Chosen, command_line, keywords, spelled_out
from bandwise.workflows.options import Output, WorkerOptions
from bandwise.workflows.train import (
    FitOptions,
    TrainResult,
    check_model_output,
    checkpoints_for,
    saved,
    task_of,
)


class TuneOptions(FitOptions, WorkerOptions, total=False):
    nested: Annotated[
        bool,
        Field(False),
        "Search afresh without each fold, so that the score covers every sample. Default: one fold is kept for it.",
    ]
    trials: Annotated[
        int | None,
        Field(ge=1, le=MOST_TRIALS),
        "Settings to try. Default: 30, or 50 with the paper protocol.",
    ]
    minutes: Annotated[float | None, Field(gt=0), "Start no trial after this long."]
    space: Annotated[
        Path | str | Mapping[str, Any] | None,
        "A TOML file of the settings to search, in place of the usual ones.",
    ]
    search_folds: Annotated[
        int | None, Field(ge=2, le=20), "Folds that score a trial. Default: 3, or 5 with the paper protocol."
    ]
    sampler: Annotated[Literal["tpe", "random"], Field(SearchPlan.sampler), "How trials are proposed."]
    no_pruning: Annotated[bool, Field(False), "Run every fold of a trial that is doing badly."]
    round_size: Annotated[
        int,
        Field(SearchPlan.round_size, ge=1, le=256),
        "Trials proposed together, and so the most that one search runs at once.",
    ]


@dataclass(frozen=True, eq=False, repr=False)
class TuneResult(TrainResult):
    search: Search  # the one that chose the saved model's settings
    winner_command: str  # that trains with them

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

    def _own_sections(self) -> list[Section]:
        from bandwise.report.tuning import search_sections

        return search_sections(
            self.search, len(self.fit.dataset) - len(self.search.rows), self.winner_command
        )


@spelled_out
def tune(data: Data, output: Output = None, **options: Unpack[TuneOptions]) -> TuneResult:
    """Search the settings of `model`, then do as `train` does with the best.

    Example:
        >>> bandwise.tune("oils.csv", model="svm", space={"cost": [1, 10, 100]}).settings

    Args:
        data: Labelled spectra or cubes, as for `train`.
        output: Where to save the model (.onnx). Trials are kept beside it, so that the same call resumes.
    """
    entries: Any = options.pop("space") if isinstance(options.get("space"), Mapping) else None
    chosen = Chosen(TuneOptions, options)
    given, task, where = chosen.input(data), task_of(chosen), chosen["space"] or "The space"
    inputs = [*given.files(), chosen["space"]]
    path = check_model_output(output, inputs)
    store = path and path.with_suffix(".trials.sqlite")
    check_not_inputs([store] if store else [], inputs)  # a journal refuses any other file itself
    asked = chosen.fill(ModelSpec, task=task.name)
    entries = read_toml(chosen["space"]) if chosen["space"] else entries
    own = {} if entries is None else own_space(entries, asked, where)
    asked = with_paper_length(asked, own)
    with collect_notes() as notes:
        window = asked.window
        with placed(where):
            window = max([window, *(asked.with_settings(tried).window for tried in extremes(own))])
        dataset, spec = prepare(given, task, asked, chosen["wavelengths"], window)
        check_model_output(path, dataset.files)
        note_idle_choices(dataset, spec)
        spec.check_device()  # the final fits are made here, even with a cluster
        with placed(where):
            for tried in extremes(own):
                spec.with_settings(tried).check(dataset.axis)
        searches, splits = plan_searches(
            dataset,
            plan_splits(dataset, FOLDS if chosen["folds"] is None else chosen["folds"], spec.seed),
            chosen["nested"],
            own or usual_space(dataset.axis, spec),
            chosen["search_folds"] or SEARCH_FOLDS[spec.protocol],
            spec.seed,
        )
        plan = chosen.fill(
            SearchPlan, trials=chosen["trials"] or (None if chosen["minutes"] else TRIALS[spec.protocol])
        )
        with Journal(store) as journal:
            run_searches(dataset, spec, searches, plan, journal, chosen["jobs"], chosen["cluster"])
        trained = validate_and_fit(
            dataset, spec, splits, checkpoints_for(path), partial(fit_tuned, dataset, spec, searches)
        )
    words: list[object] = [given.path or "DATA", "-o", path or "model.onnx"]
    winner = asked.with_settings(searches[0].best.settings)
    repeated = {name: value for name, value in chosen.changed.items() if name in keywords(FitOptions)}
    repeated |= {"settings": winner.settings, "preprocess": winner.preprocess or []}
    result = TuneResult(
        **vars(trained),
        notes=list(notes),
        command=command_line(["tune", *words], chosen.changed),
        search=searches[0],
        winner_command=command_line(["train", *words], repeated),
    )
    return saved(result, path)
