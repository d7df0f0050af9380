"""Workbooks: .xlsx, .xlsm, .xlsb, .xls and .ods."""

from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
)

from bandwise.data import InputError, check_limit, find_column, unknown_name
from bandwise.io.stored import NoSpectraError
from bandwise.io.tables.grid import Grid


def workbook_grids(path: Path, wanted: str | None = None) -> dict[str, Grid]:
    """The wanted worksheet, or every one that is not empty."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            if wanted is not None:
                names = [_sheet_name(names, wanted, path)]
            merges = path.suffix.lower() in (".xlsx", ".xlsm", ".xls")  # the others do not give theirs
            grids = {
                name: _grid(
                    book.get_sheet_by_name(name, load_merged_cells=merges), f"{path}, sheet '{name}'", merges
                )
                for name in names
            }
    except CalamineError as error:
        raise NoSpectraError(
            f"{path} cannot be opened as a workbook ({error}). Save it again as .xlsx or CSV, without a password."
        ) from None
    return {name: grid for name, grid in grids.items() if len(grid)}


def _sheet_name(names: list[str], wanted: str, path: Path) -> str:
    try:
        return find_column(names, wanted, path)
    except InputError:
        raise unknown_name("sheet", wanted, names, path) from None


def _grid(sheet: CalamineSheet, where: str, merges: bool) -> Grid:
    last_row, last_column = sheet.end or (0, 0)
    check_limit("values in memory", last_row * last_column, where)
    rows = sheet.to_python(skip_empty_area=False)
    # A merged cell, such as one label over several spectra, holds its value only in its first corner.
    for (top, left), (bottom, right) in (merges and sheet.merged_cell_ranges) or ():
        if top <= last_row and left <= last_column and (left or left == right):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return Grid.of_cells((map(_text, row) for row in rows), where)


def _text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
