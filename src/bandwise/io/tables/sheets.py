"""Tables of text: capture sheets and label sheets."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bandwise.data import InputError, listing, note
from bandwise.io.stored import named_columns, opening, reading_as, text_frame
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import as_text, filled
from bandwise.io.tables.columns import find_axis_column
from bandwise.io.tables.files import is_workbook, text_grid, workbook_grids
from bandwise.io.tables.grid import Grid, spread
from bandwise.io.tables.header import MOST_TITLE_ROWS, find_header
from bandwise.io.tables.long import find_long_table

if TYPE_CHECKING:
    import pandas as pd

FILE_COLUMN = re.compile(r"(?i)file[ _-]?(?:name)?s?")

_LARGEST_WORKBOOK_OF_CAPTURES = 2**20


def read_sheet(path: Path | str) -> pd.DataFrame:
    """A capture sheet or label sheet, with every cell as text and an empty one as ''."""
    path = Path(path)
    if path.suffix.lower() == ".npy":
        with reading_as("a NumPy array of labels", path):
            return text_frame({"label": np.load(path).squeeze().astype(str)})
    with opening(path):
        grids = _grids(path)
    listed = {name: grid for name, grid in grids.items() if _file_row(grid) is not None} or grids
    if len(listed) > 1:
        raise InputError(
            f"{path} has several sheets: {listing(listed)}. Save the one that is meant as its own file."
        )
    grid = next(iter(listed.values()), None)
    if not grid:
        raise InputError(f"{path} is empty. It needs a row of column names, then one row per file.")
    top = _header_row(grid)
    header = grid.cells(top)
    below = range(top + 1, len(grid))
    repeat = header if len(header) > 1 else None  # in a single column, it is a label that comes again
    rows = [row for row in below if grid.cells(row) != repeat and grid.line(row) != "```"]
    if len(rows) > 1 and set(map(str.strip, grid.cells(rows[0]))) <= {"", "-"}:  # units
        del rows[0]
    if len(rows) > 1 and grid.cell(rows[-1], 0).casefold() in ("total", "sum"):
        note(f"{path}: the total on {grid.place(rows.pop())} is left out.")
    grid.check_widths(rows, len(header))
    texts = grid.texts(rows, range(len(header)))
    columns = [pair for pair in zip(map(as_text, header), texts, strict=True) if pair[0] or any(pair[1])]
    return text_frame(named_columns(columns))


def is_capture_sheet(path: Path | str) -> bool:
    """Whether a table has a `file` column and no bands. The start of a text file rules most out."""
    path = Path(path)
    try:
        with opening(path):
            if is_workbook(path) and path.stat().st_size > _LARGEST_WORKBOOK_OF_CAPTURES:
                return False
            # The start of a long table may hold a single band.
            return all(_lists_files(_grids(path, whole).values()) for whole in (False, True))
    except InputError:
        return False  # reading it as spectra says what is wrong


def _lists_files(grids: Collection[Grid]) -> bool:
    return any(_file_row(grid) is not None for grid in grids) and not any(map(_has_bands, grids))


def _has_bands(grid: Grid) -> bool:
    header = find_header(grid, None)
    if header and (header.weight >= evidence.PHYSICAL or len(header.columns) >= 4 or not header.words):
        return True
    if find_long_table(grid):
        return True
    axis = find_axis_column(grid, None)
    return axis is not None and axis.weight > evidence.COUNTED


def _grids(path: Path, whole: bool = True) -> dict[str, Grid]:
    return workbook_grids(path) if is_workbook(path) else {"": text_grid(path, whole, of_numbers=False)}


def _file_row(grid: Grid) -> int | None:
    """The header row, where it has a `file` column. A line such as 'File, export.csv' above the table is none."""
    usual = _usual_width(grid)
    for row in range(min(len(grid), MOST_TITLE_ROWS)):
        if "file" in grid.line(row).casefold():
            names = [name for name in map(as_text, grid.cells(row)) if name]
            if 2 * len(names) > usual and any(map(FILE_COLUMN.fullmatch, names)):
                return row
    return None


def _header_row(grid: Grid) -> int:
    if (row := _file_row(grid)) is not None:
        return row
    usual = _usual_width(grid)
    # pandas and R leave the cell above their row numbers empty.
    indexed = (row for row in range(len(grid) - 1) if not grid.cell(row, 0) and grid.cell(row + 1, 0))
    full = next(row for row in range(len(grid)) if filled(grid.cells(row)) >= usual)
    return next((row for row in indexed if row == full - 1 and filled(grid.cells(row)) == usual - 1), full)


def _usual_width(grid: Grid) -> int:
    widths = sorted(filled(grid.cells(row)) for row in spread(range(len(grid) // 2, len(grid))))
    return widths[len(widths) // 2] if widths else 0
