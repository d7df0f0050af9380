"""Files in which a header comes again further down: joined exports, or several tables."""

import numpy as np

from bandwise.data import InputError, listing, unknown_name
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import as_text, is_gap
from bandwise.io.tables.grid import Grid
from bandwise.io.tables.header import Header, header_at

_MOST_LOOKS = 2000


def one_table(grid: Grid, header: Header, wanted: str | None) -> Grid:
    """The grid without repeats of its header, or the wanted one of several tables."""
    names = _names(header.cells)
    repeats, starts = set(), [header.row]
    for row in _suspects(grid, header):
        if _names(grid.cells(row)) == names:
            repeats.add(row)
        elif row > header.row + 2 and (other := header_at(grid, row, None)) and _is_axis(other, header):
            starts.append(row)
    if len(starts) == 1:
        return grid.take([row for row in range(len(grid)) if row not in repeats]) if repeats else grid
    numbers = [str(index + 1) for index in range(len(starts))]
    if wanted is None:
        raise InputError(
            f"{grid.where} holds {len(starts)} tables with different headers, stacked one below another "
            f"(from {listing(map(grid.place, starts))}). Save each as its own file"
            + (f", or choose one with --sheet 1 to {len(starts)}." if grid.row_word == "line" else ".")
        )
    if wanted not in numbers:
        raise unknown_name("table", wanted, numbers, grid.where)
    start, stop = [*starts, len(grid)][int(wanted) - 1 : int(wanted) + 1]
    return grid.take([row for row in range(start, stop) if row == start or row not in repeats])


def _names(cells: list[str]) -> list[str]:
    return [as_text(cell).casefold() for cell in cells if cell.strip()]


def _is_axis(header: Header, first: Header) -> bool:
    positions = header.positions
    if len(positions) < 2 or not evidence.is_physical(positions):
        return False
    return (
        bool(header.unit or header.words)
        or np.array_equal(positions, first.positions)
        or (evidence.is_ordered(positions) and evidence.is_even(positions))
    )


def _suspects(grid: Grid, header: Header) -> list[int]:
    """Rows whose first band is text, repeats the header, or is far larger than in the row before."""
    column = header.columns[0]
    title = header.cells[column].strip()
    suspects, previous = [], float("inf")
    rows = range(header.row + 1, len(grid))
    for row, cell in zip(rows, grid.column(rows, column), strict=True):
        try:
            value = abs(float(cell.replace(",", ".")))
        except ValueError:
            if not is_gap(cell):
                suspects.append(row)
            continue
        if cell == title or (value >= 100 and (value > 5 * previous or grid.follows_blank(row))):
            suspects.append(row)
        previous = value
    exact = [row for row in suspects if grid.cell(row, column) == title]
    return sorted({*exact, *suspects[:_MOST_LOOKS]})
