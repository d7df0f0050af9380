"""What a score owes to the day, batch, instrument or operator that the scans share."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bandwise.data import InputError, TaskScores, listing, note
from bandwise.datasets.dataset import Dataset
from bandwise.validation.conditions import Condition, burst_minutes, condition_splits, is_confounded
from bandwise.validation.splits import Split

MOST_SCORED = 3  # each costs a further fit

Scorer = Callable[[list[Split], str], TaskScores | None]  # from folds, and words for the progress bar


@dataclass(frozen=True, eq=False)
class ConditionCheck:
    condition: Condition
    doubt: str | None  # why the score cannot be promised for new scans
    scores: TaskScores | None = None  # with whole levels held out
    tested: int = 0  # rows behind those scores

    def summary(self) -> dict[str, Any]:
        return {
            "levels": self.condition.count,
            "confounded": self.doubt is not None,
            "held_out": {**self.scores.headline(), "spectra": self.tested} if self.scores else None,
        }


def check_conditions(dataset: Dataset, score: Scorer | None) -> list[ConditionCheck]:
    """Note each condition that the answers cannot be told from and, with `score`, hold out the others."""
    strata = dataset.target.strata
    answers = f"'{dataset.target.column}'" if dataset.target.column else f"the {dataset.task.answer}s"
    guesses = [one for one in dataset.conditions if not one.is_certain and is_confounded(one, strata)]
    if guesses:
        note(
            f"{listing(repr(one.column) for one in guesses)} cannot be told apart from {answers}. If it records "
            "how or when the scans were made, the model may have learned that, and the score will not hold."
        )
    checks: list[ConditionCheck] = []
    alike: defaultdict[bytes, list[Condition]] = defaultdict(list)
    for condition in (one for one in dataset.conditions if one.is_certain):
        if doubt := _doubt(condition, dataset, answers):
            note(doubt)
            checks.append(ConditionCheck(condition, doubt))
        elif condition.count > 1 and not condition.lies_within(dataset.groups):
            alike[condition.partition()].append(condition)
    for conditions in list(alike.values())[:MOST_SCORED]:
        # One way round is enough, and training then takes little longer.
        splits = condition_splits(conditions[0], strata, dataset.groups)[-1:]
        with suppress(InputError):  # half of the data may be too little for a model that all of it supports
            if score and splits and (scores := score(splits, f"Holding out {conditions[0].plural}")):
                tested = sum(len(test) for _, test in splits)
                checks += [ConditionCheck(condition, None, scores, tested) for condition in conditions]
    return checks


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
