"""Choosing rows by their other columns: rules such as `year>=2023`, names, and lists of exclusions."""

import operator
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise import io
from bandwise.data import (
    Array,
    Indices,
    InputError,
    counted,
    find_column,
    listing,
    note,
    option,
    unknown_name,
)
from bandwise.data.labels import in_order, spelling_key

RULE = re.compile(r"(?P<column>.+?)\s*(?P<sign>!=|>=|<=|==|=|>|<)\s*(?P<value>.*)", re.DOTALL)
ORDERS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
PLACE = "place"  # where a row stands in its file, as reports name it
REMARKS = ("reason", "why", "note", "comment")  # columns of a list that are for its reader
NEW = "new_"  # before the name of a column whose cells a list replaces
SHEET_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")


def chosen_rows(table: pd.DataFrame, where: Sequence[str], exclude: Sequence[str], name: str) -> Array:
    """The rows that meet every rule of `where` and none of `exclude`, as booleans.

    A value that no row has is refused: it is more often a slip of the keyboard than a wish.
    """
    cells, kept = _as_text(table), np.ones(len(table), bool)
    for keyword, rules in (("where", where), ("exclude", exclude)):
        for rule in rules:
            meets = _meets(cells, rule, f"{option(keyword, rule)}: {name}")
            kept &= meets if keyword == "where" else ~meets
    if not kept.any():
        raise InputError(f"{name}: no row is left by {option('where')} and {option('exclude')}. Loosen them.")
    note(f"Using {kept.sum():,} of {counted(len(kept), 'row')} of {name}, as was asked.")
    return kept


def relabelled(table: pd.DataFrame, path: Path, name: str) -> pd.DataFrame:
    """The table with the cells that a list gives under headings such as `new_variety`."""
    where, sheet = f"{option('relabel', path)}: {name}", io.read_sheet(path)
    changes = [title for title in sheet.columns if title.casefold().startswith(NEW)]
    if not changes:
        raise InputError(f"{path} changes nothing. Head its new cells with {NEW} and the column's name.")
    cells, table = _as_text(table), table.copy()
    for title in changes:
        lines = sheet[sheet[title] != ""]
        found = _lines_naming(cells, lines.drop(columns=changes), path, where)
        column = find_column(table.columns, title[len(NEW) :], where)
        table[column] = cells[column].mask(found >= 0, lines[title].to_numpy()[found] if len(lines) else "")
    return table


def lists_among(rules: Sequence[str]) -> list[Path]:
    """The rules that name a file of rows."""
    return [Path(rule) for rule in rules if rule.lower().endswith(SHEET_ENDINGS) and Path(rule).is_file()]


def _meets(cells: pd.DataFrame, rule: str, where: str) -> Array:
    if lists_among([rule]):
        return _lines_naming(cells, io.read_sheet(Path(rule)), rule, where) >= 0
    if not (parts := RULE.fullmatch(rule)):
        return _named(cells, rule, where)
    column = cells[find_column(cells.columns, parts["column"], where)]
    if parts["sign"] in ORDERS:
        values, limit = _in_order(column, parts["value"].strip(), where)
        return ORDERS[parts["sign"]](values, limit).to_numpy()
    return _among(column, parts["value"], where) != (parts["sign"] == "!=")


def _keys(cells: pd.Series) -> pd.Series:
    """Equal for texts that differ only in letter case, spacing or a spreadsheet's '.0'."""
    return cells.map(lambda cell: spelling_key(cell).removesuffix(".0"))


def _among(column: pd.Series, text: str, where: str) -> Array:
    """Commas part values, unless the whole text is one. A value that is there as written means only itself."""
    found = np.zeros(len(column), bool)
    for value in [text] if (column == text).any() else [part.strip() for part in text.split(",")]:
        rows = column == value
        rows = rows if rows.any() else _keys(column) == _keys(pd.Series([value]))[0]
        if not rows.any():
            raise unknown_name(f"value of '{column.name}' called", value, in_order(column.to_numpy()), where)
        found |= rows.to_numpy()
    return found


def _named(cells: pd.DataFrame, text: str, where: str) -> Array:
    """Names without their column, which must be the only one that has the first of them."""
    first = _keys(pd.Series([text, text.split(",")[0]]))
    holders = [title for title in cells if _keys(cells[title]).isin(first).any()]
    if len(holders) != 1:
        cause = f"the columns {listing(holders)} all have" if holders else "no file or cell has"
        raise InputError(f"{where}: {cause} that name. Write the rule as COLUMN=VALUE.")
    return _among(cells[holders[0]], text, where)


def _in_order(column: pd.Series, limit: str, where: str) -> tuple[pd.Series, Any]:
    """The cells and the limit as numbers, or as dates written year first. An empty cell meets no limit."""
    texts = pd.concat([column, pd.Series([limit])], ignore_index=True)
    if re.fullmatch(r"\d{4}-\d\d-\d\d", limit):
        values: pd.Series = pd.to_datetime(texts.str[:10], format="%Y-%m-%d", errors="coerce")
    else:
        values = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
    if (unread := values.isna() & (texts != "")).any() or not limit:
        raise InputError(
            f"{where}: '{texts[unread].iloc[0] if limit else ''}' is neither a number nor a date such as "
            "2024-03-05, so it cannot be compared. Name the values with = instead."
        )
    return values.iloc[:-1], values.iloc[-1]


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype("str").fillna("").apply(lambda column: column.str.strip())


def _lines_naming(cells: pd.DataFrame, sheet: pd.DataFrame, path: object, where: str) -> Indices:
    """For each row, the last line of a list that names it by the cells that the line fills; or -1."""
    titles = [title for title in sheet.columns if title.strip().casefold() not in REMARKS]
    rows = pd.DataFrame({title: _keys(cells[find_column(cells.columns, title, where)]) for title in titles})
    lines = pd.DataFrame({title: _keys(sheet[title]).to_numpy() for title in titles})
    found, unmatched = np.full(len(cells), -1), list[str]()
    for filled in (lines != "").drop_duplicates().to_numpy() if titles else []:
        alike = lines[((lines != "") == filled).all(axis=1)][list(lines.columns[filled])].drop_duplicates(
            keep="last"
        )
        if filled.any():
            named, own = pd.MultiIndex.from_frame(alike), pd.MultiIndex.from_frame(rows[list(alike.columns)])
            places = named.get_indexer(own)
            found = np.maximum(found, np.where(places >= 0, alike.index[places], -1))
            unmatched += map(" ".join, named[~named.isin(own)])
    if unmatched:
        note(f"{path} lists what this data does not have: {listing(unmatched)}.")
    return found
