"""Searches inside the validation folds, so that the score covers only data that a search never saw."""

from pathlib import Path

import numpy as np

from bandwise.data import Indices, InputError, note, option
from bandwise.datasets.dataset import Dataset
from bandwise.training.fit import Fit, fit
from bandwise.training.spec import ModelSpec
from bandwise.tuning.search import Search
from bandwise.tuning.spaces import Space
from bandwise.validation.splits import Split

FEW_HELD_OUT = 50  # samples


def plan_searches(
    dataset: Dataset, splits: list[Split], nested: bool, space: Space, folds: int, seed: int
) -> tuple[list[Search], list[Split]]:
    """The searches, with the saved model's first, and the outer splits that give the score."""
    parts = [dataset.all_rows, *(train for train, _ in splits)]
    if splits and not nested:
        train, test = max(splits, key=lambda split: len(np.unique(dataset.target.strata[split[1]])))
        if (samples := len(np.unique(dataset.groups[test]))) < FEW_HELD_OUT:
            note(
                f"The score rests on the {samples} samples that were kept from the search. "
                f"{option('nested', True)} scores every sample, in about {len(splits) + 1} times as long."
            )
        parts, splits = [train], [(train, test)]
    return [Search(rows, _inner_splits(dataset, rows, folds, seed), space) for rows in parts], splits


def fit_tuned(
    dataset: Dataset, spec: ModelSpec, searches: list[Search], rows: Indices, checkpoint: Path | None
) -> Fit:
    """With the winner of the narrowest search that covers the rows, or else of the first."""
    covering = [search for search in searches if np.isin(rows, search.rows).all()]
    search = min(covering, key=lambda search: len(search.rows), default=searches[0])
    return fit(dataset, spec.with_settings(search.best.settings), rows, checkpoint)


def _inner_splits(dataset: Dataset, rows: Indices, folds: int, seed: int) -> list[Split]:
    splits, strata = dataset.folds(rows, folds, seed), dataset.target.strata
    tested = {stratum for _, test in splits for stratum in np.unique(strata[test])}
    if len(tested) < min(2, strata.max() + 1):
        raise InputError(
            f"{dataset.name} has too few separate samples to compare settings on. {dataset.grouping.reason} "
            "Add samples, or use train."
        )
    return splits
