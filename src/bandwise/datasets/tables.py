"""Training sets from tables of spectra."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bandwise.data import Grouping, Indices, InputError, Spectra, listing, note
from bandwise.data.labels import unify_spellings
from bandwise.data.percent import note_rescaled, percent_rows, rescaled
from bandwise.datasets.dataset import Dataset
from bandwise.datasets.inputs import Input
from bandwise.datasets.row_edits import edits_between, with_edits
from bandwise.tasks.base import Task
from bandwise.validation.conditions import Condition, find_conditions
from bandwise.validation.replicates import find_replicates, given_groups
from bandwise.validation.sample_names import place_columns

DESCRIBING_COLUMNS = 3


def table_dataset(given: Input, task: Task) -> Dataset:
    table = given.as_read()
    if not given.has_rules:
        edited = with_edits(table, given.edits, task.columns(table)) if given.edits else table
        return spectra_dataset(edited, given, task)
    relabelled, kept = given.by_rules(table)
    chosen = relabelled[kept]
    dataset = spectra_dataset(chosen, given, task)
    edits = edits_between(table, relabelled, kept, task.columns(chosen), dataset.target)
    return replace(dataset, row_edits=edits)


def spectra_dataset(table: Spectra, given: Input, task: Task) -> Dataset:
    """Gaps are left in: `Dataset.check_whole` refuses those in the bands that the model will use."""
    spectra, answers = answered_rows(table, given, task, task.columns(table))
    spectra = _on_one_scale(spectra)
    if not given.exact_labels and not answers.empty:
        answers = answers.apply(lambda cells: unify_spellings(cells.to_numpy(dtype=object)))
    target = task.encode(answers, spectra.name)
    described = spectra.meta.drop(columns=answers.columns)
    others = described.iloc[:, :DESCRIBING_COLUMNS]
    names = {str(name).casefold() for name in spectra.meta.columns}
    return Dataset(
        values=spectra.measured(),
        axis=spectra.axis,
        steps=spectra.axis.steps(),
        task=task,
        target=target,
        grouping=group_rows(
            spectra,
            next(iter(answers.columns), None),
            given.group,
            None if target.balanced else target.strata,
        ),
        name=spectra.name,
        rows=pd.concat([pd.DataFrame({"place": spectra.places}), others], axis=1),
        signal=spectra.signal,
        numbered_bands=len(spectra.axis) if spectra.axis.is_numbered else None,
        conditions=conditions_of(spectra, list(answers.columns)),
        level="object" if {"capture", "object"} <= names else "spectrum",
    )


def conditions_of(spectra: Spectra, answers: list[str]) -> tuple[Condition, ...]:
    return tuple(
        find_conditions(spectra.meta.drop(columns=answers + place_columns(spectra), errors="ignore"))
    )


def _on_one_scale(spectra: Spectra) -> Spectra:
    """Where some rows are in percent and others in fractions, the fewer take the scale of the rest."""
    if (in_percent := percent_rows(spectra.values)) is None:
        return spectra
    to_percent = bool(spectra.percent or in_percent.mean() > 0.5)
    note_rescaled(spectra, in_percent, to_percent)
    return replace(spectra, values=rescaled(spectra.values, in_percent, to_percent))


def answered_rows(
    spectra: Spectra, given: Input, task: Task, columns: list[str]
) -> tuple[Spectra, pd.DataFrame]:
    """The spectra that have an answer in these columns, and the columns' text by each one's place."""
    spectra = spectra.with_places()
    answers = pd.DataFrame(
        {column: spectra.column(column) for column in columns}, spectra.places, dtype=object
    )
    if sheet := given.reading.get("labels"):  # the user will look for a cell there, by its sample's name
        answers.index += " (" + spectra.column(spectra.meta.columns[0]) + f" in {sheet})"
    empty = task.unanswered(answers)
    if empty.all():
        raise InputError(f"{spectra.name}: the column '{columns[0]}' is empty. Fill it, or choose another.")
    if empty.any():
        where = listing((spectra.place(row) for row in np.flatnonzero(empty).tolist()), 5)
        note(f"Left out {empty.sum():,} of {len(empty):,} spectra that have no {task.answer}: {where}.")
        spectra, answers = spectra[~empty], answers[~empty]
    return spectra, answers


def group_rows(
    spectra: Spectra, label: str | None, group: str | None, strata: Indices | None = None
) -> Grouping:
    """`strata` are for answers that are not classes."""
    if group is None:
        return find_replicates(spectra, label, strata)
    if group.casefold() == "none" and group not in spectra.meta.columns:
        return Grouping(np.arange(len(spectra)), "Every spectrum counts as its own sample, as was asked.")
    return given_groups(spectra, group)
