"""What a score owes to the day, batch, instrument or operator that the scans share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bandwise.data import InputError, TaskScores, listing, note
from bandwise.datasets.dataset import Dataset
from bandwise.validation.conditions import Condition, burst_minutes, condition_splits, is_confounded
from bandwise.validation.splits import Split

MOST_SCORED = 3  # each costs two further fits

Scorer = Callable[[list[Split], str], TaskScores | None]  # from folds, and words for the progress bar


@dataclass(frozen=True, eq=False)
class ConditionCheck:
    condition: Condition
    doubt: str | None  # why the score cannot be promised for new scans
    scores: TaskScores | None  # with whole levels held out

    def summary(self) -> dict[str, Any]:
        held_out = self.scores.headline() if self.scores else None
        return {"levels": self.condition.count, "confounded": self.doubt is not None, "held_out": held_out}


def check_conditions(dataset: Dataset, score: Scorer | None) -> list[ConditionCheck]:
    """Note each condition that the answers cannot be told from and, with `score`, hold out the others."""
    strata, checks = dataset.target.strata, list[ConditionCheck]()
    answers = f"'{dataset.target.column}'" if dataset.target.column else "what the model learns"
    guesses = [one for one in dataset.conditions if not one.is_certain and is_confounded(one, strata)]
    if guesses:
        note(
            f"{listing(repr(one.column) for one in guesses)} cannot be told apart from {answers}. If it records "
            "how or when the scans were made, the model may have learned that, and the score will not hold."
        )
    scored: dict[bytes, TaskScores | None] = {}
    for condition in (one for one in dataset.conditions if one.is_certain):
        if doubt := _doubt(condition, dataset, answers):
            note(doubt)
        scores, key = None, condition.partition()
        if score and not doubt and not condition.lies_within(dataset.groups):
            if key not in scored and len(scored) < MOST_SCORED:
                scored[key] = _held_out(condition, dataset, score)
            scores = scored.get(key)
        if doubt or scores:
            checks.append(ConditionCheck(condition, doubt, scores))
    return checks


def _held_out(condition: Condition, dataset: Dataset, score: Scorer) -> TaskScores | None:
    splits = condition_splits(condition, dataset.target.strata, dataset.groups)
    with suppress(InputError):  # half of the data may be too little for a model that all of it supports
        return score(splits, f"Holding out {condition.plural}") if splits else None
    return None


def _doubt(condition: Condition, dataset: Dataset, answers: str) -> str | None:
    if is_confounded(condition, dataset.target.strata):
        learned = "when the scans were made" if condition.is_day else "that difference"
        remedy = (
            "in mixed order, on several days"
            if condition.is_day
            else "in mixed order under each of its values"
        )
        return (
            f"'{condition.column}' cannot be told apart from {answers}, so the model may have learned {learned} "
            f"and not the samples. Do not expect this score on new ones: scan all kinds of sample {remedy}."
        )
    if minutes := burst_minutes(condition):
        return (
            f"By '{condition.column}', all scans were made in one unbroken burst of {minutes:,} min, so this "
            "score says nothing of another day. Scan new samples later, and test on those with `evaluate`."
        )
    return None
