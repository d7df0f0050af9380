"""A table's cells as measurements: plain rows in blocks through pandas, any others cell by cell."""

import csv
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from itertools import chain, repeat

import numpy as np
import pandas as pd

from bandwise.data import Floats, InputError, check_limit, option
from bandwise.data.threads import thread_count
from bandwise.io.tables.cells import decimal_mark, is_doubtful, measurement, number
from bandwise.io.tables.grid import INNER_SEPARATOR, Grid, spread

BLOCK_CELLS = 100_000  # stays in the cache
PARTS = 16  # of a block that pandas refuses: one odd cell must not send all of it down the slow path
_USUAL_GAPS = ["", "NA", "NaN", "nan", "N/A", "#N/A", "-", "#DIV/0!", "#NUM!", "#VALUE!"]
_ROW_MARK = "-7e-301"  # no measurement; where it lands shows whether every row has its width


def read_values(
    grid: Grid, rows: Sequence[int], columns: Sequence[int], width: int, names: Sequence[str]
) -> Floats:
    """Rising `columns` as numbers, from rows that may hold nothing past `width`."""
    check_limit("values in memory", len(rows) * len(columns), grid.where)
    decimal = grid.decimal or _decimal(grid, rows, columns)
    values = np.empty((len(rows), len(columns)))
    step = max(1, BLOCK_CELLS // width)

    def fill(block: Sequence[int]) -> Sequence[int]:
        """Parse these rows with pandas, or else give them back."""
        lines = grid.only([rows[index] for index in block], columns, width)
        plain = plain_numbers(lines, grid.separator, decimal, len(columns)) if lines else None
        if plain is None:
            return block
        values[list(block)] = plain
        return ()

    odd: Sequence[int] = range(len(rows))
    with ThreadPoolExecutor(thread_count()) as threads:
        for size in (step, step // PARTS + 1):
            blocks = [odd[start : start + size] for start in range(0, len(odd), size)]
            mapper = threads.map if len(blocks) > 1 else map  # a folder's small files start no threads
            odd = list(chain.from_iterable(mapper(fill, blocks)))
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
    simple = "_" not in grid.lines[row] and decimal == "."  # then float(), which is faster, reads the same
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
                f"mark than the other values. Correct it; or, if it groups thousands, give {option('decimal')}."
            )


def _decimal(grid: Grid, rows: Sequence[int], columns: Sequence[int]) -> str:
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


def plain_numbers(lines: list[str], separator: str, decimal: str, width: int) -> Floats | None:
    """Lines of `width` numbers and gaps each; None if they hold anything else.

    pandas rounds correctly and frees the interpreter. It is given all cells as one column. It
    converts a table column by column, which in a wide one misses the cache and costs a Python call for each.
    """
    text = separator.join([*chain.from_iterable(zip(repeat(_ROW_MARK), lines)), ""])
    if decimal == ",":
        if "." in text:  # it may group thousands
            return None
        text = text.replace(INNER_SEPARATOR if separator == "," else ",", ".")
    if "\0" in text or INNER_SEPARATOR in text:
        return None
    try:
        column = pd.read_csv(
            BytesIO(text.encode("ascii")),
            sep=INNER_SEPARATOR,
            lineterminator=separator,
            header=None,
            dtype=float,
            quoting=csv.QUOTE_NONE,
            skip_blank_lines=False,
            na_values=_USUAL_GAPS,
            keep_default_na=False,
            low_memory=False,
        )
        table = column.to_numpy().reshape(len(lines), 1 + width)
    except ValueError:
        return None
    return table[:, 1:] if np.all(table[:, 0] == float(_ROW_MARK)) else None
