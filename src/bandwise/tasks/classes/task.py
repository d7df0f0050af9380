"""The task of telling classes apart."""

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
    Scores,
    Spectra,
    Target,
    listing,
    note,
    option,
)
from bandwise.data.labels import closest_label, find_class, in_order
from bandwise.data.results import HEADLINE, Acceptance
from bandwise.runtime.heads import ClassHead
from bandwise.runtime.metadata import Decision, ModelInfo
from bandwise.runtime.verdicts import UNKNOWN, Verdicts
from bandwise.tasks.base import HeldOut
from bandwise.tasks.classes.labels import encode_labels, label_column, merge_map
from bandwise.validation.metrics import count_verdicts, score
from bandwise.validation.threshold import catch, threshold_for

THRESHOLD_SAMPLES = 4
FEW_SAMPLES = 5
CONFIDENT = 0.7
MOST_FAULTS = 5000  # that a report lists; only pixels come to more


@dataclass(frozen=True)
class Classes:
    """See `Task` for what each method does."""

    name: ClassVar[str] = "classes"
    answer: ClassVar[str] = "label"
    calibrates_folds: ClassVar[bool] = True
    small_set_folds: ClassVar[int] = 5
    paints: ClassVar[bool] = True

    label: str | None = None
    merge: Sequence[str] = ()  # rules such as '250,500=bad'
    positive: str | None = None  # the class that must be caught
    sensitivity: float | None = None  # the share of it to catch

    @classmethod
    def summary(cls, info: ModelInfo, scores: Scores | None) -> dict[str, Any]:
        return {
            **(scores.summary() if scores else dict.fromkeys(HEADLINE)),
            "threshold": info.decision.threshold if info.decision else None,
            "classes": info.classes,
        }

    def columns(self, table: Spectra, trained: ModelInfo | None = None) -> list[str]:
        return [label_column(table, self._named_column(table, trained))]

    def asks_column(self, table: Spectra, trained: ModelInfo | None = None) -> bool:
        return self._named_column(table, trained) is not None

    def unanswered(self, answers: pd.DataFrame) -> Array:
        return (answers == "").all(axis=1).to_numpy()

    def encode(self, answers: pd.DataFrame, where: str) -> Target:
        (column,) = answers.columns
        labels = answers[column].to_numpy(dtype=object)
        merged = merge_map(self.merge, labels, where)
        source = f"{where}: the column '{column}'" if column else f"{where}: the mask"
        numbers, classes = encode_labels(labels, merged, source)
        return Target(numbers, numbers, classes, balanced=True, column=column or None, merged=merged)

    def checked(self, target: Target, groups: Indices, where: str) -> Self:
        if self.positive is None:
            if self.sensitivity is not None:
                raise InputError(
                    f"{option('sensitivity')} needs the class to catch. Name it with {option('positive', 'CLASS')}."
                )
            return self
        positive = find_class(self.positive, target.names, f"{option('positive')}: {where}")
        samples = len(np.unique(groups[target.values == target.names.index(positive)]))
        if self.sensitivity is not None and samples < THRESHOLD_SAMPLES:
            raise InputError(
                f"{where} has {samples} separate samples of '{positive}', and a threshold needs at least "
                f"{THRESHOLD_SAMPLES}. Add samples, or leave out {option('sensitivity')}."
            )
        if self.sensitivity is not None and (1 - self.sensitivity) * (samples + 1) < 1:
            note(
                f"{samples} samples of '{positive}' can support a sensitivity of about "
                f"{samples / (samples + 1):.1%} at most, so the threshold is set to catch every one of them."
            )
        return replace(self, positive=positive)

    def check_tested(self, target: Target, grouping: Grouping, tested: Indices, where: str) -> list[str]:
        pairs = np.unique(np.stack([target.values[tested], grouping.ids[tested]]), axis=1)
        samples = dict(zip(target.names, np.bincount(pairs[0], minlength=len(target.names)), strict=True))
        untested = [f"'{name}'" for name, count in samples.items() if count == 0]
        if len(samples) - len(untested) < 2:
            raise InputError(
                f"{where} cannot be validated: each class needs two separate samples, which is not so for "
                f"{listing(untested)}. {grouping.reason} Add samples, give another {option('group')}, "
                f"or skip validation with {option('folds', 0)}."
            )
        notes = []
        if untested:
            notes.append(
                f"Too few samples to validate {listing(untested, 30)}: one cannot both train and test. "
                "The model learns such a class, but no score covers it."
            )
        if few := [f"'{name}' ({count})" for name, count in samples.items() if 0 < count < FEW_SAMPLES]:
            notes.append(f"Few separate samples, so rough scores, for {listing(few, 30)}.")
        return notes

    def outputs(self, estimator: Any, inputs: Any, target: Target) -> Floats:
        known = estimator.predict_proba(inputs)
        probabilities = np.zeros((len(known), len(target.names)), np.float32)
        probabilities[:, estimator.classes_] = known  # a fit may not have seen every class
        return probabilities

    def head(self, target: Target) -> ClassHead:
        return ClassHead(target.names)

    def calibrate(
        self, target: Target, groups: Indices, held_out: Callable[[], HeldOut | None], where: str
    ) -> ClassHead:
        if self.positive is None or self.sensitivity is None:
            return self.head(target)
        positive, held = target.names.index(self.positive), held_out()
        if held is None or positive not in target.values[held.rows]:
            raise InputError(
                f"{where}: '{self.positive}' lies in too few separate places to set a threshold on "
                f"held-out data. Label more of it, or leave out {option('sensitivity')}."
            )
        is_positive = target.values[held.rows] == positive
        threshold = threshold_for(held.outputs[:, positive], is_positive, self.sensitivity)
        decision = Decision(positive=self.positive, threshold=threshold, sensitivity=self.sensitivity)
        return ClassHead(target.names, decision)

    def measures(self, target: Target) -> list[str]:
        return ["balanced_accuracy", "accuracy", "macro_f1", "kappa"]

    def loss(self, target: Target, outputs: Floats) -> tuple[float, float]:
        """Balanced accuracy; and the balanced error plus half the Brier score, which parts near ties."""
        probabilities = np.nan_to_num(outputs, nan=0).astype(np.float64)
        accuracy = float(target.weights @ (probabilities.argmax(axis=1) == target.values))
        residuals = probabilities - np.eye(len(target.names))[target.values]
        return accuracy, 1 - accuracy + float(target.weights @ np.vecdot(residuals, residuals)) / 2

    def score(self, target: Target, groups: Indices, held: HeldOut, seed: int) -> Scores:
        truth = target.values[held.rows]
        scores = score(truth, held.decided, target.names, groups[held.rows], held.novelty > 1, seed)
        return replace(scores, catch=catch(truth, held.decided, held.outputs, target.names, self.positive))

    def for_model(self, info: ModelInfo, where: str) -> Self:
        if self.positive is None:
            return self
        return replace(
            self, positive=find_class(self.positive, info.classes, f"{option('positive')}: {where}")
        )

    def assess(
        self,
        info: ModelInfo,
        answers: pd.DataFrame,
        verdicts: Verdicts,
        groups: Indices,
        seed: int,
        where: str,
    ) -> Scores:
        truth, classes = _numbered_as_trained(info, answers.iloc[:, 0], where)
        whole = verdicts.best >= 0
        if not whole.any():
            raise InputError(f"{where}: every labelled spectrum has a gap in the model's bands. Fill them.")
        if not whole.all():
            note(f"Spectra with gaps ({(~whole).sum():,}) count as unknown, and in no other figure.")
        counts = count_verdicts(truth, verdicts.best, verdicts.unknown, classes, len(info.classes))
        faults = _faults(answers.index, truth, verdicts, classes, len(info.classes))
        own = whole & (truth < len(info.classes))
        on_own = (
            score(truth[own], verdicts.best[own], info.classes, groups[own], seed=seed) if own.any() else None
        )
        truth, best = truth[whole], verdicts.best[whole]
        scores = score(truth, best, classes, groups[whole], verdicts.unknown, seed)
        positive = self.positive or (info.decision.positive if info.decision else None)
        caught = catch(truth, best, verdicts.scores[whole], classes, positive)
        return replace(scores, catch=caught, acceptance=Acceptance(counts, on_own, *faults))

    def doubtful(self, target: Target, held: HeldOut) -> tuple[Floats, pd.DataFrame]:
        classes, truth = np.array(target.names, dtype=object), target.values[held.rows]
        called = held.decided
        confidence = held.outputs[np.arange(len(called)), called]
        why = np.where(confidence >= CONFIDENT, "label may be wrong", "called wrong")
        shown = {
            "labelled": classes[truth],
            "looks like": classes[called],
            "confidence": confidence,
            "why": why,
        }
        return np.where(called != truth, confidence, 0), pd.DataFrame(shown)

    @classmethod
    def as_trained(cls, info: ModelInfo) -> Self:
        return cls(info.label, [f"{label}={name}" for label, name in info.merged.items()])

    def expected(self, info: ModelInfo, answers: pd.DataFrame, where: str) -> Floats:
        truth, classes = _numbered_as_trained(info, answers.iloc[:, 0], where)
        outputs = np.eye(len(classes), len(info.classes))
        outputs[len(info.classes) :] = np.nan
        return outputs[truth]

    def transferred(
        self, info: ModelInfo, held_out: Floats, expected: Floats, old: Floats | None, groups: Indices
    ) -> ClassHead:
        return ClassHead.stored_in(info)

    def _named_column(self, table: Spectra, trained: ModelInfo | None) -> str | None:
        if self.label is None and trained and trained.label in table.meta.columns:
            return trained.label
        return self.label


def _numbered_as_trained(info: ModelInfo, labels: pd.Series, where: str) -> tuple[Indices, list[str]]:
    """Each label's place among the model's classes, which are followed by those that it does not know."""
    places, distinct = pd.factorize(labels)
    known = {**{name: name for name in info.classes}, **info.merged}
    named = [known.get(closest_label(label, list(known)) or "", label) for label in distinct]
    foreign = [label for label in in_order(np.array(named, dtype=object)) if label not in info.classes]
    if not set(named) & set(info.classes):
        note(
            f"{where} has the labels {listing(foreign)}, and none is a class of the model ({listing(info.classes)}), "
            f"so all count as foreign. If they are not, check {option('label')} or write them as in training."
        )
    elif foreign:
        note(f"The model does not know {listing(foreign)}, so unknown is the right verdict for those.")
    classes = [*info.classes, *foreign]
    return np.array([classes.index(label) for label in named])[places], classes


def _faults(
    places: pd.Index, truth: Indices, verdicts: Verdicts, classes: list[str], known: int
) -> tuple[pd.DataFrame, int]:
    """Unknown is the right verdict for a foreign class, which comes after the `known` ones."""
    wrong = np.flatnonzero(np.where(verdicts.unknown, truth < known, verdicts.best != truth))
    rows, names = wrong[:MOST_FAULTS], np.array(classes, dtype=object)
    listed = {
        "place": places[rows],
        "labelled": names[truth[rows]],
        "called": np.where(verdicts.unknown[rows], UNKNOWN, names[verdicts.best[rows]]),
        "confidence": verdicts.confidence[rows],
    }
    return pd.DataFrame(listed), len(wrong)
