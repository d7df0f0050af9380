"""A study's splits: whole samples or blocks held out, and the papers' random split of single spectra."""

from fractions import Fraction

import numpy as np

from bandwise.data import Indices
from bandwise.datasets.dataset import Dataset
from bandwise.imaging.sampling import buffer_for, keep_apart
from bandwise.studies.design import Experiment, SplitKind
from bandwise.validation.splits import Split, grouped_folds

MOST_PARTS = 20


def make_splits(
    dataset: Dataset, rows: Indices, kind: SplitKind, experiment: Experiment, window: int, seed: int
) -> list[Split]:
    """One (train, test) pair of `rows`, or one for each fold.

    Where every spectrum is its own sample the two kinds agree, so their runs are done once.
    """
    y, groups = dataset.target.strata[rows], dataset.groups[rows]
    grouped = kind.startswith("grouped")
    members = groups if grouped and len(np.unique(groups)) < len(rows) else None
    if kind.endswith("folds"):
        splits = grouped_folds(y, members, experiment.folds, seed)
    else:
        splits = [held_out_share(y, members, experiment.test_share, seed)]
    splits = [(rows[train], rows[test]) for train, test in splits]
    splits = [dataset.kept_apart(split, window) if grouped else split for split in splits]
    return [split for split in splits if len(split[1])]


def clear_of(dataset: Dataset, rows: Indices, test: Indices, window: int) -> Indices:
    """The rows that share no sample with `test` or, in a single image, no pixel of a window."""
    if not dataset.is_one_image:
        return rows[~np.isin(dataset.groups[rows], dataset.groups[test])]
    places, one_class = dataset.rows[["line", "column"]].to_numpy(), np.zeros_like(dataset.target.strata)
    clear, tested = keep_apart(places, one_class, rows, test, buffer_for(window))
    return clear if len(tested) == len(test) else rows[:0]


def held_out_share(y: Indices, groups: Indices | None, share: float, seed: int) -> Split:
    """Evenly spaced folds out of many, so that each class gives about its share. Every class trains."""
    wanted = Fraction(share).limit_denominator(MOST_PARTS)
    folds = [test for _, test in grouped_folds(y, groups, wanted.denominator, seed)]
    tested = np.zeros(len(y), bool)
    # The largest samples are dealt first, so the first fold must not always be the one that tests.
    start, count = np.random.default_rng(seed).integers(MOST_PARTS**3), max(round(wanted * len(folds)), 1)
    for at in range(count if folds else 0):
        tested[folds[(start + at * len(folds) // count) % len(folds)]] = True
    members = np.arange(len(y)) if groups is None else groups
    for label in np.unique(y):
        if tested[y == label].all():
            tested[members == members[np.argmax(y == label)]] = False
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def subsample(dataset: Dataset, rows: Indices, count: int | None, seed: int) -> Indices:
    """About `count` of the rows, in whole samples, with each class's share of them and at least two."""
    if count is None or count >= len(rows):
        return rows
    y, groups = dataset.target.strata[rows], dataset.groups[rows]
    place = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    kept = np.zeros(len(place), bool)
    for label in np.unique(y):
        places, sizes = np.unique(place[y == label], return_counts=True)
        enough = np.searchsorted(sizes.cumsum(), sizes.sum() * count / len(rows) - 0.5) + 1
        kept |= np.isin(place, places[: max(enough, 2)])
    return rows[kept]
