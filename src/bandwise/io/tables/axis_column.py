"""Finding the column that gives band positions, in a table with one spectrum per column."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bandwise.data import Axis, Floats, InputError
from bandwise.data.axis import StoredUnit
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import as_text, decimal_mark, measurement, number
from bandwise.io.tables.grid import Grid, spread
from bandwise.io.tables.header import MOST_TITLE_ROWS
from bandwise.io.tables.titles import names_axis, names_counter, position, unit_of

TITLE_ROWS = 3  # how far above the positions their title may stand
_DECLARATION = re.compile(r"(?i)#* ?([xy])[ _-]?units?[\t;,:= ]+([^\t;,]{1,40})")


@dataclass(frozen=True, eq=False)
class AxisColumn:
    column: int
    rows: range
    positions: Floats
    unit: StoredUnit
    title: str
    weight: float


def find_axis_column(grid: Grid, expect: Axis | None, trusted: bool = False) -> AxisColumn | None:
    """The likeliest column of positions: one of the first three that hold anything, or the last."""
    middle = grid.cells(len(grid) // 2)
    filled = [column for column, cell in enumerate(middle) if cell.strip()]
    best = None
    for column in dict.fromkeys(filled[:3] + filled[-1:]) if len(filled) > 1 else ():
        found = _axis_in(grid, column, expect, trusted and column == filled[0], column == filled[0])
        if found and (best is None or found.weight > best.weight):
            best = found
        if best and best.weight > evidence.PHYSICAL:
            break
    return best


def _axis_in(grid: Grid, column: int, expect: Axis | None, trusted: bool, first: bool) -> AxisColumn | None:
    rows = _body(grid, column)
    if len(rows) < (1 if expect else 2):
        return None
    headings = [grid.cells(row, column + 1) for row in range(max(0, rows[0] - TITLE_ROWS), rows[0])][::-1]
    titles = [as_text(cells[column]) for cells in headings]
    title = " ".join(filter(names_axis, titles)) or declared(grid, rows, "x") * first
    # A column of text is a column of labels, beside spectra in rows; and their `x` is a coordinate.
    if len(title) < 2 and not trusted and all(_has_text(grid.cells(row), column) for row in spread(rows, 3)):
        return None
    counted = bool(titles) and names_counter(titles[0])
    if not (first or title or counted):
        return None
    positions, unit = _positions(grid, rows, column)
    known = positions[np.isfinite(positions)]
    if not len(known) or np.abs(known).max() > 1e9:
        return None
    named = bool(title or unit) or evidence.holds(known, expect)
    shuffled = (
        named and len(set(known)) == len(known) and (len(known) < 16 or evidence.is_even(np.sort(known)))
    )
    if 0 < 1000 * np.abs(known).min() < known.max() and len(known) < 16 and not evidence.holds(known, expect):
        return None  # a position above its values
    if not evidence.is_ordered(known) and not shuffled:
        if title:
            _refuse_repeats(grid, rows, positions, title)
        return None
    weight = evidence.weight(known, unit, expect)
    counter = evidence.is_counter(known) and not evidence.is_physical(known)
    pair = grid.width(rows[0]) == 2 and (len(known) >= 16 or (not titles and len(known) > 2))
    if counter:
        weight += evidence.CLEAR_LEAD * counted
        credible = named or counted or pair
    else:
        headed = bool(titles) and bool(titles[0]) and sum(bool(cell.strip()) for cell in headings[0]) > 1
        weight += evidence.TITLE_BONUS if title else -evidence.CLEAR_LEAD * headed
        credible = named or (weight > evidence.COUNTED and len(known) > 2)
        if not named and not evidence.is_even(known) and len(known) < 16:
            beside = np.array([measurement(grid.cell(row, column + 1)) for row in rows], float)
            credible = credible and not evidence.same_scale(positions, beside)
        credible = credible or (
            pair and not titles and bool(np.ptp(np.diff(known)) < 0.02 * abs(known[1] - known[0]))
        )
    if not (named or counted or rows[0]) and evidence.is_counter(known) and _runs_across(grid, rows, column):
        credible = False  # sample numbers, in a table without a header
    if not (credible or trusted):
        return None
    return AxisColumn(column, rows, positions, unit or unit_of(title, known), title, weight)


def _runs_across(grid: Grid, rows: range, column: int) -> bool:
    """Whether the values are smoother along the rows than down the columns."""
    width = grid.width(rows[0])
    split = (grid.cells(row, width)[column + 1 : min(width, 60)] for row in rows[:60])
    patch = np.array([[number(cell) for cell in cells] for cells in split], float)
    if min(patch.shape) < 6:
        return False
    down, across = (np.median(np.nan_to_num(np.abs(np.diff(patch, 2, axis)))) for axis in (0, 1))
    return bool(2 * across < down)


def declared(grid: Grid, rows: range, which: str) -> str:
    """What a preamble line such as 'YUNITS,%T' says."""
    lines = (_DECLARATION.match(grid.lines[row]) for row in range(rows[0]))
    return next((line[2].strip() for line in lines if line and line[1].lower() == which), "")


def _has_text(cells: list[str], axis_column: int) -> bool:
    others = cells[:axis_column] + cells[axis_column + 1 :]
    return any(measurement(cell) is None for cell in others[:20] + others[20:][-20:])


def _body(grid: Grid, column: int) -> range:
    """From the first to the last row that has a position in this column and a number in another."""
    model = position(grid.cell(len(grid) // 2, column)) or position(grid.cell(len(grid) - 1, column))

    def is_band(row: int) -> bool:
        place = position(grid.cell(row, column))
        if place is None or model is None or place.words != model.words:
            return False
        cells = grid.cells(row)
        others = spread(cells[:column] + cells[column + 1 :], 9)
        return len(cells) > 1 and 2 * sum(measurement(cell) is not None for cell in others) >= len(others)

    top = range(min(len(grid), MOST_TITLE_ROWS) if model else 0)
    # In a preamble, a lone line can look like a band.
    start = next((row for row in top if is_band(row) and (row + 1 == len(grid) or is_band(row + 1))), None)
    if start is None:
        return range(0)
    start += _is_codes(grid, start, column)
    stop = next(row for row in reversed(range(len(grid))) if is_band(row))
    return range(_outermost(grid, column, start, -1), _outermost(grid, column, stop, 1) + 1)


def _is_codes(grid: Grid, row: int, column: int) -> bool:
    """Whole numbers above the spectra, such as classes, with a filler such as 0 above the positions."""
    if row + 3 >= len(grid):
        return False
    first, second, third = (number(grid.cell(row + step, column)) or 0 for step in range(3))
    whole = [all(cell.strip().isdigit() for cell in grid.cells(row + step)) for step in (0, 1)]
    return whole == [True, False] and abs(second - first) > 20 * abs(third - second) > 0


def _outermost(grid: Grid, column: int, edge: int, outwards: int) -> int:
    """The last row in that direction whose position continues the axis, whatever its other cells hold."""
    inner, outer = (
        number(grid.cell(row, column)) if 0 <= row < len(grid) else None for row in (edge - outwards, edge)
    )
    if inner is None or outer is None or inner == outer:
        return edge
    last = edge
    for distance in range(1, MOST_TITLE_ROWS):
        row = edge + outwards * distance
        if not 0 <= row < len(grid) or abs(row - last) > 3:
            break
        value = number(grid.cell(row, column))
        if value is not None and 0.5 < (value - outer) / (outer - inner) / distance < 2:
            last = row
    return last


def _positions(grid: Grid, rows: range, column: int) -> tuple[Floats, StoredUnit]:
    """NaN where a cell is no position."""
    cells = grid.column(rows, column)
    decimal = decimal_mark(spread(cells, 20)) or grid.decimal or decimal_mark(grid.cells(rows[0])[:20])
    if decimal != ",":
        with suppress(ValueError):
            return np.array(cells, dtype=float), ""
    places = [position(cell, decimal) for cell in cells]
    unit: StoredUnit = places[0].unit if places[0] else ""
    return np.array([place.value if place else np.nan for place in places]), unit


def no_position(grid: Grid, row: int, column: int) -> InputError:
    return InputError(
        f"{grid.where}, {grid.place(row)}, column {column + 1}: {grid.cell(row, column)[:40]!r} is no "
        "band position. Correct it, or save each table as its own file."
    )


def _refuse_repeats(grid: Grid, rows: range, positions: Floats, title: str) -> None:
    seen = set()
    for row, value in zip(rows, positions, strict=True):
        if value in seen:
            raise InputError(
                f"{grid.where}, {grid.place(row)}: {value:g} comes again under '{title}', as where spectra are "
                "stacked one below another. Add a column that names each, or give each its own row, column or file."
            )
        seen.add(value)
