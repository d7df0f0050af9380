"""Which rows are scans of one sample. Every kind of evidence gives groups, and all of them are united."""

import numpy as np
import pandas as pd

from bandwise.data import Floats, Grouping, Indices, InputError, Spectra, counted, find_column
from bandwise.validation.close_spectra import close_groups
from bandwise.validation.sample_names import filled_down, folded, named_groups, unite

LEAST_PER_BIN = 4
COARSE_BANDS = 8  # with more, two scans never agree by chance


def find_replicates(spectra: Spectra, label_column: str | None, strata: Indices | None = None) -> Grouping:
    """Group rows by their names and other columns, and by identical or unusually close spectra.

    Args:
        label_column: The column of answers. Its values are the classes, unless there are `strata`.
        strata: For answers that are not classes: each row's quantile bin, or a constant.
    """
    label = None if label_column is None else find_column(spectra.meta.columns, label_column, spectra.name)
    classes: Indices = pd.factorize(spectra.column(label) if label is not None else np.zeros(len(spectra)))[0]
    if strata is not None:
        # With few different answers a bin may be one sample, and its scans must still be found.
        is_coarse = label is not None and classes.max() < LEAST_PER_BIN * strata.max()
        label, classes = None, np.zeros_like(strata) if is_coarse else strata
    values = spectra.measured()
    copies = _identical(values)
    found, doubts = named_groups(spectra, label, classes, copies)
    named = np.zeros(len(spectra), dtype=bool)
    for evidence in found:
        named |= np.bincount(evidence.ids)[evidence.ids] > 1
    found.append(Grouping(copies, "their spectra are identical"))
    firsts = np.unique(copies, return_index=True)[1]
    close = close_groups(values[firsts], classes[firsts], named[firsts])[copies]
    found.append(Grouping(close, "their spectra are much closer to each other than to the rest"))

    ids: Indices = np.arange(len(spectra))
    reasons = []
    for evidence in found:
        united = unite(ids, evidence.ids)
        if united.max() < ids.max():
            reasons.append(evidence.reason)
        ids = united
    if reasons:
        reason = f"{_tally(ids)}: rows were kept together where {', or where '.join(reasons)}."
    else:
        reason = (
            f"Each of the {len(ids):,} spectra counts as its own sample: "
            "no sample ids, names or distances between spectra point to replicates."
        )
    return Grouping(ids, " ".join([reason, *doubts]))


def given_groups(spectra: Spectra, column: str) -> Grouping:
    """The groups that a column names, whatever their letter case. Identical spectra still stay together."""
    cells = filled_down(folded(pd.Series(spectra.column(column), dtype=object))).to_numpy()
    if len(empty := np.flatnonzero(cells == "")):
        more = f" and {len(empty) - 1:,} more" if len(empty) > 1 else ""
        raise InputError(
            f"{spectra.name}: the group column '{column}' is empty at {spectra.place(empty[0])}{more}. "
            "Give every row its sample."
        )
    given = pd.factorize(cells)[0]
    ids = unite(given, _identical(spectra.measured()))
    reason = f"{_tally(ids)}, by the column '{column}'."
    if ids.max() < given.max():
        reason += f" It names {given.max() + 1:,}, but those that share an identical spectrum were joined."
    return Grouping(ids, reason)


def _tally(ids: Indices) -> str:
    return f"The {len(ids):,} spectra count as {counted(int(ids.max()) + 1, 'sample')}"


def _identical(values: Floats) -> Indices:
    """One number per distinct spectrum, except where being equal says nothing about the sample."""
    rows = np.arange(len(values))
    if values.shape[1] <= COARSE_BANDS:
        possible = np.prod([float(len(np.unique(band))) for band in values.T])
        if possible <= len(values) ** 2:
            return rows
    whole_rows = (values + 0).view(f"V{values.shape[1] * values.itemsize}").ravel()  # + 0 unsigns zeros
    _, firsts, ids = np.unique(whole_rows, return_index=True, return_inverse=True)
    blank = ~(values.max(axis=1) > values.min(axis=1))  # dead, saturated or with a gap
    return pd.factorize(np.where(blank, rows, firsts[ids]))[0]
