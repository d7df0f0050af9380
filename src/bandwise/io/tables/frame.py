"""A pandas DataFrame as spectra."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bandwise.data import Array, Axis, InputError, Spectra
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored, named_columns
from bandwise.io.tables import evidence
from bandwise.io.tables.grid import Grid
from bandwise.io.tables.header import find_header
from bandwise.io.tables.table import read_grid, with_stated_signal


def read_frame(
    frame: pd.DataFrame, options: ReadOptions, expect: Axis | None, where: str = "The DataFrame"
) -> Stored:
    """By the rules for a file. Numeric bands under a plain header skip the detour through text."""
    if frame.empty:
        raise InputError(f"{where} is empty. Give one row per spectrum, and one column per band.")
    if _index_matters(frame, expect):
        names = (frame.index.name or "") if frame.index.nlevels == 1 else None
        frame = frame.copy().reset_index(names=names, allow_duplicates=True)  # pandas warns without the copy
    with np.errstate(all="ignore"):
        head = _grid(frame.head(9), where)
        header = None if options.layout == "columns" else find_header(head, expect)
        bands = frame.iloc[:, header.columns if header else []]
        numeric = all(map(pd.api.types.is_numeric_dtype, bands.dtypes))
        if not header or header.row or header.weight < evidence.PHYSICAL + evidence.EVEN_BONUS or not numeric:
            return read_grid(_grid(frame, where), options, expect).settled(where, options)
        described = read_grid(head, replace(options, layout="rows"), expect)
        others = frame.iloc[:, sorted(set(range(frame.shape[1])) - set(header.columns))]
        meta = named_columns((name.strip(), cells) for name, *cells in _texts(others).T.tolist())
        order = evidence.band_order(header.positions)
        values = bands.to_numpy(np.float64, na_value=np.nan)[:, order]
        stored = replace(described, values=values, positions=header.positions[order], meta=meta, places=None)
        return with_stated_signal(stored, where).settled(where, options)


def with_index(table: pd.DataFrame, source: object, spectra: Spectra) -> pd.DataFrame:
    """A row for each of `spectra`, under the labels of the rows that they were read from, if of a DataFrame."""
    if not isinstance(source, pd.DataFrame):
        return table
    if spectra.places is None:
        return table.set_axis(source.index)
    rows = [int(place.split()[1]) - 1 for place in spectra.places if place.startswith(("row ", "spectrum "))]
    return table.set_axis(source.index[rows]) if rows else table


def _index_matters(frame: pd.DataFrame, expect: Axis | None) -> bool:
    """Unnamed whole numbers are row numbers, unless they look more like bands than the columns do."""
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        return True
    if evidence.weight(frame.index.to_numpy(np.float64), "", expect) < evidence.PHYSICAL:
        return False
    header = find_header(_grid(frame.head(9)), expect)
    return header is None or header.weight < evidence.PHYSICAL


def _texts(frame: pd.DataFrame) -> Array:
    """The names of the columns, and below them the rows."""
    cells = np.where(
        frame.isna(), "", frame.astype(object)
    )  # `to_numpy` would turn some whole numbers into 1.0
    names = np.fromiter(frame.columns, object, frame.shape[1])
    return np.frompyfunc(str, 1, 1)(np.vstack([names, cells]))


def _grid(frame: pd.DataFrame, where: str = "") -> Grid:
    return Grid.of_cells(_texts(frame).tolist(), where, first=0)
