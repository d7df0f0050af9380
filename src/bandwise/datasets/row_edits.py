"""The rows that a model's training left out or relabelled, so that a later fit to that table does the same."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bandwise.data import Array, InputError, Spectra, counted, note
from bandwise.datasets.dataset import row_hashes
from bandwise.runtime.metadata import RowEdits


def edits_between(given: Spectra, relabelled: Spectra, kept: Array) -> RowEdits:
    names, new_cells = _row_names(given), {}
    for title in map(str, given.meta.columns):
        cells = relabelled.column(title)
        if (changed := kept & (cells != given.column(title))).any():
            new_cells[title] = dict(zip(names[changed], cells[changed], strict=True))
    return RowEdits(left_out=list(names[~kept]), new_cells=new_cells)


def with_edits(spectra: Spectra, edits: RowEdits) -> Spectra:
    names, meta = _row_names(spectra), spectra.meta.copy()
    kept, changed = ~names.isin(edits.left_out).to_numpy(), np.zeros(len(names), bool)
    for title in edits.new_cells.keys() & set(meta.columns):
        old = spectra.column(title)
        meta[title] = new = np.array(list(map(edits.new_cells[title].get, names, old)), dtype=object)
        changed |= new != old
    if not kept.any():
        raise InputError(f"The model's training left out every row of {spectra.name}. Give the rows it kept.")
    if changed.any() or not kept.all():
        note(
            f"As in the model's training, {spectra.name} has {counted(int((~kept).sum()), 'row')} left out "
            f"and {changed.sum():,} relabelled."
        )
    return replace(spectra.with_places(), meta=meta)[kept]


def _row_names(spectra: Spectra) -> pd.Series:
    """Copies of a spectrum are numbered, since often one of them is left out and the other kept."""
    hashes = pd.Series(row_hashes(spectra.values), dtype=object)
    copies = hashes.groupby(hashes)
    numbered = hashes + ":" + copies.cumcount().astype(str) + "/" + copies.transform("size").astype(str)
    return numbered.where(hashes.duplicated(keep=False), hashes)
