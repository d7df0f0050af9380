"""A table's cells as measurements, in blocks of rows on all cores."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from bandwise.data import Floats, Indices, InputError, check_limit, option
from bandwise.data.blocks import row_blocks
from bandwise.data.threads import in_threads
from bandwise.io.tables.cells import decimal_mark, is_doubtful, measurement, number
from bandwise.io.tables.grid import Grid, Rows, indices, spread

BLOCK_CELLS = 2**17  # enough that threads seldom wait for the interpreter


def read_values(grid: Grid, rows: Rows, columns: Sequence[int], width: int, names: Sequence[str]) -> Floats:
    """Rising `columns` as numbers, from rows that may hold nothing past `width`."""
    check_limit("values in memory", len(rows) * len(columns), grid.where)
    decimal = grid.decimal or _decimal(grid, rows, columns)
    read = partial(measurement, decimal=decimal)
    rows, bands = indices(rows), indices(columns)
    values = np.empty((len(rows), len(columns)))

    def fill(block: slice) -> Indices:
        """Gives the odd cells that are large, as indices into all values."""
        numbers, odd, text = grid.block(rows[block], bands).numbers(read, decimal)
        if len(text):
            index, band = divmod(text[0], len(bands))
            grid.check_widths(rows[block][: index + 1], width)
            raise _no_number(grid, rows[block][index], columns[band], names)
        grid.check_widths(rows[block], width)
        values[block] = numbers.reshape(-1, len(bands))
        return odd[np.abs(numbers[odd]) >= 1000] + block.start * len(bands)

    large = np.concatenate(in_threads(fill, row_blocks(*values.shape, BLOCK_CELLS)))
    if len(large) and not grid.decimal and np.mean(np.abs(values) < 20) > 0.5:
        for index, band in zip(*np.divmod(large, len(bands)), strict=True):
            _check_grouping(grid, rows[index], columns[band])
    return values


def _no_number(grid: Grid, row: int, column: int, names: Sequence[str]) -> InputError:
    name = f" ({names[column].strip()})" if column < len(names) and names[column].strip() else ""
    return InputError(
        f"{grid.where}, {grid.place(row)}, column {column + 1}{name}: "
        f"{grid.cell(row, column)[:40]!r} is not a number. Correct it, or leave the cell empty."
    )


def _check_grouping(grid: Grid, row: int, column: int) -> None:
    """Among small values, 1.234 in a table of decimal commas is hardly over a thousand."""
    if re.fullmatch(r"-?\d+([.,])\d{3}(?:\1\d{3})*", cell := grid.cell(row, column)):
        raise InputError(
            f"{grid.where}, {grid.place(row)}, column {column + 1}: '{cell}' seems to have another decimal "
            f"mark than the other values. Correct it; or, if it groups thousands, give {option('decimal')}."
        )


def _decimal(grid: Grid, rows: Rows, columns: Sequence[int]) -> str:
    """The decimal mark: from a few cells where they settle it, otherwise from many more."""
    for count in (5, 200):
        cells: list[tuple[int, str]] = []
        for row in spread(rows, count):
            split = grid.cells(row, columns[-1] + 1)
            cells += [(row, split[column].strip()) for column in spread(columns, count)]
        if mark := decimal_mark(cell for _, cell in cells):
            return mark
    row, doubtful = next(((row, cell) for row, cell in cells if is_doubtful(cell)), (0, ""))
    # Counts such as 987 beside 1.234 hint at grouping; so does a comma where fields are not set apart by ';'.
    hundreds = any(len(cell) == 3 and cell.isdigit() for _, cell in cells)
    if "," in doubtful:
        if grid.separator == ";" and not hundreds:
            return ","
    elif not (doubtful and hundreds and grid.separator == ";"):
        return "."
    grouped = re.sub("[.,]", "", doubtful)
    raise InputError(
        f"{grid.where}, {grid.place(row)}: '{doubtful}' could be {number(doubtful):g} or {grouped}. "
        f"Say which with {option('decimal', 'point')} or {option('decimal', 'comma')}."
    )
