"""The rows that a model's training left out or relabelled, so that a later fit to that table does the same.

A model is handed to others, so this keeps hashes and corrected answers, and no other cell.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bandwise.data import Array, InputError, Spectra, Target, counted, note
from bandwise.data.labels import closest_label, spelling_key
from bandwise.datasets.dataset import row_hashes
from bandwise.execution.journal import digest
from bandwise.runtime.metadata import RowEdits


def edits_between(
    given: Spectra, relabelled: Spectra, kept: Array, columns: list[str], target: Target
) -> RowEdits:
    """`columns` hold the answers, from which `target` was made."""
    hashes, new_cells = pd.Series(row_hashes(given.values), dtype=object), {}
    # Kept copies take the first numbers, so that they stay in a table from which the others were deleted.
    names = _row_names(given, hashes[np.argsort(~kept, kind="stable")], columns).sort_index()
    for column in columns:
        cells = relabelled.column(column)
        if (changed := kept & (cells != given.column(column))).any():
            shown = (_as_shown(cell, target) for cell in cells[changed])
            new_cells[column] = dict(zip(names[changed], shown, strict=True))
    # A spectrum of which no copy was kept stays out, whatever its answer becomes.
    left_out = names.where(hashes.isin(hashes[kept]), hashes)[~kept]
    return RowEdits(left_out=sorted(set(left_out)), new_cells=new_cells)


def with_edits(spectra: Spectra, edits: RowEdits, columns: list[str]) -> Spectra:
    """An answer that has been changed in the table since is not corrected again."""
    hashes, meta = pd.Series(row_hashes(spectra.values), dtype=object), spectra.meta.copy()
    names, changed = _row_names(spectra, hashes, columns), np.zeros(len(spectra), bool)
    kept = ~(hashes.isin(edits.left_out) | names.isin(edits.left_out)).to_numpy()
    for column in edits.new_cells.keys() & set(columns):
        old = spectra.column(column)
        meta[column] = new = np.array(list(map(edits.new_cells[column].get, names, old)), dtype=object)
        changed |= new != old
    if not kept.any():
        raise InputError(f"The model's training left out every row of {spectra.name}. Give the rows it kept.")
    if changed.any() or not kept.all():
        note(
            f"As in the model's training, {spectra.name} has {counted(int((~kept).sum()), 'row')} left out "
            f"and {changed.sum():,} relabelled."
        )
    elif edits.left_out or edits.new_cells:
        note(
            f"The model's training left out or relabelled rows, none of which was found in {spectra.name}. "
            "If they are there with other digits, remove or correct them first."
        )
    return replace(spectra.with_places(), meta=meta)[kept]


def _row_names(spectra: Spectra, hashes: pd.Series, columns: list[str]) -> pd.Series:
    """A hash of each row's spectrum and answers, which outlasts sorting. Rows alike in both are numbered."""
    answers = [map(_answer_key, spectra.column(column)[hashes.index]) for column in columns]
    rows = pd.Series([digest(row)[:12] for row in zip(hashes, *answers, strict=True)], hashes.index)
    return rows + ":" + rows.groupby(rows).cumcount().astype(str)


def _answer_key(cell: str) -> str:
    """The same for 12.50 and 12,5, as a spreadsheet may save one for the other."""
    try:
        return f"{float(cell.replace(',', '.')):.9g}"
    except ValueError:
        return spelling_key(cell)


def _as_shown(answer: str, target: Target) -> str:
    """A genuine model does not tell what else its table held."""
    if not target.first_only or not answer or closest_label(answer, [target.names[0], *target.merged]):
        return answer
    return f"not {target.names[0]}"
