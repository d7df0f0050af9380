"""Is it the genuine product? One class is learned, and the others only measure what is caught."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bandwise.data import (
    Array,
    Floats,
    Grouping,
    Indices,
    InputError,
    Spectra,
    Target,
    check_limit,
    listing,
    note,
    option,
)
from bandwise.data.authentication import FIGURES, Authentication
from bandwise.data.labels import closest_label, find_class, in_order
from bandwise.runtime.heads import GenuineHead
from bandwise.runtime.metadata import ModelInfo
from bandwise.runtime.verdicts import Verdicts
from bandwise.tasks.base import HeldOut
from bandwise.tasks.classes import Classes
from bandwise.tasks.classes.labels import SPLIT_COLUMNS, label_column, merge_map, why_not_classes
from bandwise.validation.metrics import share_interval

LEAST_SPECTRA = 8
FEW_SAMPLES = 20


@dataclass(frozen=True)
class Genuine:
    """See `Task` for what each method does. In a target, the genuine class is number 0."""

    name: ClassVar[str] = "genuine"
    answer: ClassVar[str] = "label"
    calibrates_folds: ClassVar[bool] = False
    small_set_folds: ClassVar[int] = 5
    paints: ClassVar[bool] = True

    genuine: str | None = None  # None where the data has one class
    label: str | None = None
    merge: Sequence[str] = ()
    group_column: str | None = None  # it names samples or lots, so it is not taken for labels

    @classmethod
    def summary(cls, info: ModelInfo, scores: Authentication | None) -> dict[str, Any]:
        figures = scores.summary() if scores else dict.fromkeys(FIGURES)
        return {**figures, "genuine": info.classes[0], "classes": info.classes}

    def columns(self, table: Spectra, trained: ModelInfo | None = None) -> list[str]:
        """No column for training spectra without labels, which are then all genuine."""
        if self.asks_column(table, trained) or self.genuine is None:
            return Classes(self.label).columns(table, trained)
        cells = {column: table.column(column) for column in table.meta.columns}
        holding = [column for column, own in cells.items() if closest_label(self.genuine, list(set(own)))]
        if len(holding) == 1:
            return holding
        not_labels = {"sample", "group", *SPLIT_COLUMNS, (self.group_column or "").casefold()}
        others = [own for column, own in cells.items() if str(column).casefold() not in not_labels]
        if holding or trained or not all(map(why_not_classes, others)):
            return [label_column(table, None)]
        return []

    def asks_column(self, table: Spectra, trained: ModelInfo | None = None) -> bool:
        return Classes(self.label).asks_column(table, trained)

    def unanswered(self, answers: pd.DataFrame) -> Array:
        return (answers == "").any(axis=1).to_numpy()

    def encode(self, answers: pd.DataFrame, where: str) -> Target:
        column = next(iter(answers.columns), None)
        if column is None:
            note(f"{where} has no labels, so every spectrum is learned as '{self.genuine}'.")
        labels = (
            np.full(len(answers), self.genuine, object)
            if column is None
            else answers[column].to_numpy(object)
        )
        merged = merge_map(self.merge, labels, where)
        labels = np.array([merged.get(label, label) for label in labels], dtype=object)
        classes = in_order(labels)
        check_limit("classes", len(classes), where)
        if self.genuine is None and len(classes) > 1:
            raise InputError(
                f"{where} has the classes {listing(classes)}. Name the one to learn with {option('genuine', 'CLASS')}."
            )
        genuine = (
            classes[0]
            if self.genuine is None
            else find_class(self.genuine, classes, f"{option('genuine')}: {where}")
        )
        numbers, classes = _numbered(labels, genuine)
        return Target(
            numbers, numbers, classes, balanced=True, column=column or None, merged=merged, first_only=True
        )

    def checked(self, target: Target, groups: Indices, where: str) -> Self:
        genuine, own = target.names[0], groups[target.values == 0]
        if len(own) < LEAST_SPECTRA:
            raise InputError(
                f"{where} has {len(own)} of the {LEAST_SPECTRA} or more spectra of '{genuine}' that a limit needs. "
                f"Add more, best from {FEW_SAMPLES} or more separate samples."
            )
        if (samples := len(np.unique(own))) < FEW_SAMPLES:
            note(
                f"Few separate samples of '{genuine}' ({samples}), so the limit is rough, and new ones may be unknown "
                f"more often than asked. Add lots, seasons and suppliers, to {FEW_SAMPLES} or more."
            )
        return replace(self, genuine=genuine)

    def check_tested(self, target: Target, grouping: Grouping, tested: Indices, where: str) -> list[str]:
        if not (target.values[tested] == 0).any():
            raise InputError(
                f"{where} cannot be validated: '{target.names[0]}' needs two separate samples. {grouping.reason} "
                f"Add samples, give another {option('group')}, or skip validation with {option('folds', 0)}."
            )
        return []

    def outputs(self, estimator: Any, inputs: Any, target: Target) -> Floats:
        return estimator.predict_proba(inputs)

    def head(self, target: Target) -> GenuineHead:
        return GenuineHead(target.names[:1])

    def calibrate(
        self, target: Target, groups: Indices, held_out: Callable[[], HeldOut | None], where: str
    ) -> GenuineHead:
        """Each fit sets its own limit."""
        return self.head(target)

    def measures(self, target: Target) -> list[str]:
        return ["kept"]

    def loss(self, target: Target, outputs: Floats) -> tuple[float, float]:
        raise InputError(
            "Genuine samples alone cannot tell which settings catch more, so there is nothing to search."
        )

    def score(self, target: Target, groups: Indices, held: HeldOut, seed: int) -> Authentication:
        rows = held.rows
        return _scores(target.values[rows], target.names, groups[rows], held.novelty > 1, held.novelty)

    def for_model(self, info: ModelInfo, where: str) -> Self:
        return replace(self, genuine=info.classes[0])

    def assess(
        self,
        info: ModelInfo,
        answers: pd.DataFrame,
        verdicts: Verdicts,
        groups: Indices,
        seed: int,
        where: str,
    ) -> Authentication:
        genuine, given = info.classes[0], answers.iloc[:, 0]
        known = {genuine: genuine, **info.merged}
        named = {label: known.get(closest_label(label, list(known)) or "", label) for label in set(given)}
        if genuine not in named.values():
            note(f"No spectrum is labelled '{genuine}', so all count as foreign.")
        return _scores(
            *_numbered(given.map(named).to_numpy(object), genuine), groups, verdicts.unknown, verdicts.novelty
        )

    def doubtful(self, target: Target, held: HeldOut) -> tuple[Floats, pd.DataFrame]:
        truth = target.values[held.rows]
        shown = {
            "labelled": np.array(target.names, dtype=object)[truth],
            "novelty": held.novelty,
            "why": "taken for genuine",
        }
        return np.where(truth > 0, 1 - held.novelty, 0).clip(0), pd.DataFrame(shown)

    @classmethod
    def as_trained(cls, info: ModelInfo) -> Self:
        return cls(info.classes[0], info.label, Classes.as_trained(info).merge)

    def expected(self, info: ModelInfo, answers: pd.DataFrame, where: str) -> Floats:
        return Classes().expected(info, answers, where)

    def transferred(
        self, info: ModelInfo, held_out: Floats, expected: Floats, old: Floats | None, groups: Indices
    ) -> GenuineHead:
        return GenuineHead.stored_in(info)


@dataclass(frozen=True)
class ClassesOrGenuine(Classes):
    """Classes, unless the data has only one. That one is then learned as the genuine product."""

    def encode(self, answers: pd.DataFrame, where: str) -> Target:
        if answers.iloc[:, 0].nunique() > 1:
            return super().encode(answers, where)
        return Genuine().encode(answers, where)

    def checked(self, target: Target, groups: Indices, where: str) -> Any:
        if not target.first_only:
            return super().checked(target, groups, where)
        task = Genuine(label=self.label).checked(target, groups, where)
        note(f"'{task.genuine}' is the only class, so the model learns to tell it from anything else.")
        return task


def _numbered(labels: Array, genuine: str) -> tuple[Indices, list[str]]:
    classes = [genuine, *(name for name in in_order(labels) if name != genuine)]
    return pd.Index(classes).get_indexer(pd.Index(labels)), classes


def _scores(
    truth: Indices, classes: list[str], groups: Indices, unknown: Array, novelty: Floats | None
) -> Authentication:
    rows = pd.DataFrame({"group": groups, "accepted": ~unknown}).groupby(truth)
    counts = pd.DataFrame({"spectra": rows.size(), "samples": rows["group"].nunique()})
    per_class = counts.reindex(range(len(classes)), fill_value=0).assign(accepted=rows["accepted"].mean())
    foreign, shares, intervals = truth > 0, {}, {}
    for name, own in (("kept", ~foreign), ("caught", foreign)):
        if own.any():
            shares[name] = float(np.mean(unknown[own] == foreign[own]))
            intervals[name] = share_interval(shares[name], len(np.unique(groups[own])))
    auc = None
    if novelty is not None and len(shares) == 2:
        from sklearn.metrics import roc_auc_score  # slow to load, and other tasks do without it

        auc = float(roc_auc_score(foreign, novelty))
    return Authentication(
        shares.get("kept"),
        shares.get("caught"),
        auc,
        float(unknown.mean()),
        intervals,
        per_class.set_axis(classes),
        truth,
        novelty,
    )
