"""Splits that keep groups whole."""

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import Array, Indices

Split = tuple[Indices, Indices]


def codes(labels: ArrayLike) -> Indices:
    return np.unique(np.asarray(labels), return_inverse=True)[1]


def grouped_folds(
    strata: ArrayLike, groups: ArrayLike | None, n_folds: int, seed: int | None = 0, keep_strata: bool = True
) -> list[Split]:
    """Stratified (train, test) rows in which no group is on both sides.

    With `keep_strata`, every training part holds every stratum, so a stratum's only group is never tested.
    Few groups give fewer folds than asked for, or none.
    """
    if np.asarray(strata).dtype.kind == "f":
        raise TypeError("Folds are dealt by strata, not by measurements: bin them with quantile_strata.")
    stratum = codes(strata)
    members = np.arange(len(stratum)) if groups is None else codes(groups)
    counts = np.zeros((members.max() + 1, stratum.max() + 1))
    np.add.at(counts, (members, stratum), 1)
    dealt = _deal(counts, n_folds, np.random.default_rng(seed))
    for holders in (counts > 0).T if keep_strata else [np.ones(len(counts), bool)]:
        if len(np.unique(dealt[holders])) == 1:
            dealt[np.argmax(holders)] = -1  # it always trains
    fold = dealt[members]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold[fold >= 0])]


def _deal(counts: Array, n_folds: int, rng: np.random.Generator) -> Indices:
    """A fold for each group (rows of `counts`, one column per class)."""
    present = counts > 0
    order = rng.permutation(len(counts))
    fold = np.empty(len(counts), dtype=np.intp)
    if (present.sum(axis=1) == 1).all():
        # Deal class by class, largest groups first, round the folds.
        order = order[np.lexsort((-counts.sum(axis=1)[order], counts.argmax(axis=1)[order]))]
        fold[order] = np.arange(len(order)) % n_folds
    else:
        # Give each group, rare classes first, to the fold that has least of its classes.
        shares = counts / counts.sum(axis=0)
        held = np.zeros((n_folds, counts.shape[1]))
        for group in order[np.argsort(-shares.max(axis=1)[order], kind="stable")]:
            fold[group] = np.argmin(held @ shares[group] + 1e-9 * held.sum(axis=1))
            held[fold[group]] += shares[group]
    return fold
