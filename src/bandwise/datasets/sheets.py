"""Joining a sheet's columns to captures, or to their objects."""

from pathlib import Path

import pandas as pd

from bandwise import io
from bandwise.data import InputError
from bandwise.datasets.captures import Source
from bandwise.runtime.model import rename_clashes


def capture_table(sources: list[Source], sheet: Path | None) -> pd.DataFrame:
    """One row per capture: the sheet's columns, and those of a label sheet, joined on the capture's name."""
    table = pd.DataFrame([source.meta for source in sources], index=range(len(sources)), dtype=object)
    if sheet:
        if "object" in io.read_sheet(sheet).columns.str.casefold():
            raise InputError(
                f"{sheet} labels single objects. Make a table with `extract` and this sheet, "
                "check the numbers in its pictures, and use that table here."
            )
        names = [source.name for source in sources]
        keys = pd.DataFrame({"capture": names, "file": names})
        joined = io.join_labels(keys, sheet, ["capture", "file"], only_one=True).drop(columns=list(keys))
        table = table.drop(columns=joined.columns, errors="ignore").join(joined)
    return table


def with_labels(meta: pd.DataFrame, sheet: Path) -> pd.DataFrame:
    """A table of objects with the columns of a label sheet.

    The sheet may call the capture's column `capture` or `file`, or have it first under any title.
    """
    titles = io.read_sheet(sheet).columns
    usual = {str(title).casefold(): title for title in titles}
    keys = {usual.get("capture", usual.get("file", titles[0])): meta["capture"]}
    if "object" in usual:
        if usual["object"] in keys and meta["capture"].nunique() > 1:
            raise InputError(f"{sheet} numbers objects, but not their captures. Add a column 'capture'.")
        keys[usual["object"]] = meta["object"].astype(str)
    labels = io.join_labels(pd.DataFrame(keys), sheet, list(keys)).drop(columns=list(keys))
    return meta.join(rename_clashes(labels, list(meta.columns)))


def with_sheet_columns(table: pd.DataFrame, source: Source) -> pd.DataFrame:
    """The sheet's cells for this capture, on each of its rows."""
    cells = pd.DataFrame(source.meta, index=table.index)
    return table.join(rename_clashes(cells, list(table.columns)))
