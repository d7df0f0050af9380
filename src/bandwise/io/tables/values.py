"""A table's cells as measurements: plain rows in blocks, any others cell by cell."""

import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from bandwise.data import Floats, InputError, check_limit
from bandwise.data.blocks import line_blocks
from bandwise.data.threads import thread_count
from bandwise.io.tables.cells import decimal_mark, is_doubtful, measurement, number
from bandwise.io.tables.grid import INNER_SEPARATOR, Grid, spread
from bandwise.io.tables.plain_numbers import plain_numbers

BLOCK_CELLS = 100_000  # stays in the cache
PARTS = 16
LARGE = 2**24  # values from which the compiled parser is worth the start of numba


def read_values(
    grid: Grid, rows: Sequence[int], columns: Sequence[int], width: int, names: Sequence[str]
) -> Floats:
    """Rising `columns` as numbers, from rows that may hold nothing past `width`."""
    check_limit("values in memory", len(rows) * len(columns), grid.where)
    decimal = grid.decimal or _decimal(grid, rows, columns)
    values = np.empty((len(rows), len(columns)))
    step = max(1, BLOCK_CELLS // width)
    blocks = line_blocks(0, len(rows), step)
    are_adjacent = columns[-1] - columns[0] < len(columns)
    is_large = values.size >= LARGE and are_adjacent and grid.separator in ",;\t|"

    def fill(block: slice) -> list[int]:
        """Gives the rows that are left for the slow path."""
        left = np.arange(block.start, block.stop)
        if is_large:
            from bandwise.io.tables.large import parse_rows

            lines = [grid.lines[row] for row in rows[block]]
            mark = INNER_SEPARATOR if decimal == grid.separator else decimal
            left = left[~parse_rows(lines, grid.separator, mark, columns[0], width, values[block])]
        if not len(left) or fill_plain(left.tolist()):
            return []
        # One odd cell must not send a whole block down the slow path.
        parts = [left[part].tolist() for part in line_blocks(0, len(left), step // PARTS + 1)]
        return [index for part in parts if len(parts) == 1 or not fill_plain(part) for index in part]

    def fill_plain(some: list[int]) -> bool:
        lines = grid.only([rows[index] for index in some], columns, width)
        plain = plain_numbers(lines, grid.separator, decimal, len(columns)) if lines else None
        if plain is not None:
            values[some] = plain
        return plain is not None

    with ThreadPoolExecutor(thread_count()) as threads:
        odd = list(chain.from_iterable((threads.map if len(blocks) > 1 else map)(fill, blocks)))
    for index in odd:
        values[index] = _row_numbers(grid, rows[index], columns, width, decimal, names)
    large = [index for index in odd if np.any(np.abs(values[index]) >= 1000)]
    if large and not grid.decimal and np.mean(np.abs(values) < 20) > 0.5:
        for index in large:
            _check_grouping(grid, rows[index], np.array(columns)[np.abs(values[index]) >= 1000])
    return values


def _row_numbers(
    grid: Grid, row: int, columns: Sequence[int], width: int, decimal: str, names: Sequence[str]
) -> list[float]:
    cells = grid.cells(row, width)
    grid.check_width(row, cells, width)
    simple = "_" not in grid.lines[row] and decimal == "."
    values = []
    for column in columns:
        try:
            value = float(cells[column]) if simple else measurement(cells[column], decimal)
        except ValueError:
            value = measurement(cells[column], decimal)
        if value is None:
            name = f" ({names[column].strip()})" if column < len(names) and names[column].strip() else ""
            raise InputError(
                f"{grid.where}, {grid.place(row)}, column {column + 1}{name}: "
                f"{cells[column].strip()[:40]!r} is not a number. Correct it, or leave the cell empty."
            )
        values.append(value)
    return values


def _check_grouping(grid: Grid, row: int, columns: Iterable[int]) -> None:
    """Among small values, 1.234 in a table of decimal commas is hardly over a thousand."""
    for column in columns:
        if re.fullmatch(r"-?\d+([.,])\d{3}(?:\1\d{3})*", cell := grid.cell(row, column)):
            raise InputError(
                f"{grid.where}, {grid.place(row)}, column {column + 1}: '{cell}' seems to have another decimal "
                "mark than the other values. Correct it; or, if it groups thousands, give --decimal."
            )


def _decimal(grid: Grid, rows: Sequence[int], columns: Sequence[int]) -> str:
    """The decimal mark: from a few cells where they settle it, otherwise from many more."""
    cells: list[tuple[int, str]] = []
    for count in (5, 200):
        cells = []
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
    raise InputError(
        f"{grid.where}, {grid.place(row)}: '{doubtful}' could be {number(doubtful):g} or "
        f"{doubtful.replace(',', '').replace('.', '')}. Say which with --decimal point or --decimal comma."
    )
