"""Choosing rows by their other columns: rules such as `year>=2023`, names, and lists of exclusions."""

import operator
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise import io
from bandwise.data import Array, InputError, counted, find_column, listing, note, option, unknown_name
from bandwise.data.labels import in_order, spelling_key

RULE = re.compile(r"(?P<column>.+?)\s*(?P<sign>!=|>=|<=|==|=|>|<)\s*(?P<value>.*)", re.DOTALL)
ORDERS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
PLACE = "place"  # where a row stands in its file, as reports name it
REMARKS = ("reason", "why", "note", "comment")  # columns of a list that are for its reader
SHEET_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")


def chosen_rows(table: pd.DataFrame, where: Sequence[str], exclude: Sequence[str], name: str) -> Array:
    """The rows that meet every rule of `where` and none of `exclude`, as booleans.

    A value that no row has is refused: it is more often a slip of the keyboard than a wish.
    """
    cells = table.astype("str").fillna("").apply(lambda column: column.str.strip())
    kept = np.ones(len(table), bool)
    for keyword, rules in (("where", where), ("exclude", exclude)):
        for rule in rules:
            meets = _meets(cells, rule, f"{option(keyword, rule)}: {name}")
            kept &= meets if keyword == "where" else ~meets
    if not kept.any():
        raise InputError(f"{name}: no row is left by {option('where')} and {option('exclude')}. Loosen them.")
    note(f"Using {kept.sum():,} of {counted(len(kept), 'row')} of {name}, as was asked.")
    return kept


def lists_among(rules: Sequence[str]) -> list[Path]:
    """The rules that name a file of rows."""
    return [Path(rule) for rule in rules if rule.lower().endswith(SHEET_ENDINGS) and Path(rule).is_file()]


def _meets(cells: pd.DataFrame, rule: str, where: str) -> Array:
    if lists_among([rule]):
        return _listed(cells, Path(rule), where)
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


def _listed(cells: pd.DataFrame, path: Path, where: str) -> Array:
    """Each line of the list names rows by the cells that it fills."""
    sheet = io.read_sheet(path)
    sheet = sheet[[title for title in sheet if str(title).strip().casefold() not in REMARKS]]
    keys = {title: _keys(cells[find_column(cells.columns, str(title), where)]).to_numpy() for title in sheet}
    found, unmatched = np.zeros(len(cells), bool), []
    for line in sheet.apply(_keys).to_dict("records"):
        if filled := {title: key for title, key in line.items() if key}:
            rows = np.all([keys[title] == key for title, key in filled.items()], axis=0)
            unmatched += [] if rows.any() else [" ".join(filled.values())]
            found |= rows
    if unmatched:
        note(f"{path} lists what this data does not have: {listing(unmatched)}.")
    return found
