"""The rows around the band positions that also belong to the header: names, units, a second axis."""

import re
from dataclasses import replace

import numpy as np

from bandwise.data import note
from bandwise.data.axis import NM_TIMES_WAVENUMBER
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import is_gap, measurement, number
from bandwise.io.tables.grid import Grid, spread
from bandwise.io.tables.header import Header, header_at
from bandwise.io.tables.titles import (
    LONGEST_GRATING_NM,
    describes_bands,
    names_axis,
    position,
    signal_of,
    unit_of,
    unit_symbol,
)

_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|a\.? ?u\.?|[acrt%]|float\d*|int\d*|double|numeric|real|continuous|value|intensity"
)
_ROLE = re.compile(r"(?:(?:class|meta|ignore|weight|[cmi]|\S+=\S*)(?: |$))*")  # Orange's third header row


def whole_header(grid: Grid, header: Header) -> tuple[Header, list[list[str]], int]:
    """The best row of positions, the header's other rows, and the first row of spectra."""
    extra = []
    if header.row and not grid.follows_blank(header.row):
        above = grid.cells(header.row - 1, len(header.cells))
        if sum(number(above[column]) is not None for column in header.columns) > len(header.columns) / 2:
            note(
                f"{grid.where}: the numbers on {grid.place(header.row - 1)}, above the header, are left out."
            )
        elif sum(bool(cell.strip()) for cell in above) > 1 or above[header.columns[0]].strip():
            extra.append(above)
    row = header.row + 1
    while row < min(len(grid) - 1, header.row + 5):
        cells = grid.cells(row, len(header.cells))
        bands = [cells[column] for column in spread(header.columns, 30)]
        unnamed = header.columns[0] > 0 and not any(map(str.strip, header.cells[1 : header.columns[0]]))
        if second := _second_axis(grid, header, row):
            best, other = (
                (second, header) if second.weight > header.weight + evidence.EVEN_BONUS else (header, second)
            )
            note(f"{grid.where} has two rows of band positions. Those on {grid.place(best.row)} are used.")
            header = _with_unit_of_pair(grid, best, other)
            extra.append([cell * (column not in other.columns) for column, cell in enumerate(other.cells)])
        elif _is_units(cells, bands):
            note(f"{grid.where}: {grid.place(row)} has no numbers, and is taken as part of the header.")
            extra.insert(0, cells)
        elif (extra and not "".join(bands).strip() and all(map(_ROLE.fullmatch, cells))) or any(
            map(describes_bands, cells[: header.columns[0]])
        ):
            note(f"{grid.where}: {grid.place(row)} describes the columns, and is no spectrum.")
        elif unnamed and not header.cells[0].strip() and row == header.row + 1 and not "".join(bands).strip():
            extra.insert(0, cells)
        else:
            break
        row += 1
    return header, extra, row


def _with_unit_of_pair(grid: Grid, header: Header, other: Header) -> Header:
    """Wavelengths beside their wavenumbers, under titles such as 'Wavenumber (nm)' that contradict themselves.

    The symbols are believed where the wavenumbers are then those of an interferometer: evenly
    spaced, and reaching further than a grating's nanometres do.
    """
    titles = [row.cells[row.columns[0] - 1] if row.columns[0] else "" for row in (header, other)]
    units = [unit_symbol(title) for title in titles]
    if header.unit or unit_of(titles[0], header.positions) or set(units) != {"nm", "cm-1"}:
        return header
    wavenumbers = header.positions if units[0] == "cm-1" else NM_TIMES_WAVENUMBER / header.positions
    if wavenumbers.max() <= LONGEST_GRATING_NM or not evidence.steps_alike(wavenumbers, 0.02):
        return header
    note(
        f"{grid.where}: the title {titles[0].strip()!r} contradicts itself. Its bands are taken as {units[0]}, "
        "since that makes the wavenumbers evenly spaced."
    )
    return replace(header, unit=units[0])


def _is_units(cells: list[str], bands: list[str]) -> bool:
    """Units, types or names under the bands. Other words or gaps there are a spectrum that failed."""
    said = {cell.strip() for cell in bands} - {""}
    if all(map(is_gap, said)):
        return {cell.strip() for cell in cells} == {"", "-"} and all(cell.strip() for cell in bands)
    if any(measurement(cell) is not None and not is_gap(cell) for cell in said):
        return False
    words = (cell for cell in said if not _UNIT.fullmatch(cell) and not position(cell))
    return all(signal_of(word) or (len(word) > 1 and names_axis(word)) for word in words)


def _second_axis(grid: Grid, header: Header, row: int) -> Header | None:
    """The same bands in another unit, or wavelengths and band numbers one above the other."""
    cells = grid.cells(row, len(header.cells))
    if len(header.columns) >= 5:
        first, last = (number(cells[column]) or 0 for column in (header.columns[0], header.columns[-1]))
        products = np.array([first, last]) * header.positions[[0, -1]]
        counted = first in (0, 1) and all(
            number(cells[column]) == first + index for index, column in enumerate(header.columns)
        )
        if counted or np.allclose(products, NM_TIMES_WAVENUMBER, rtol=0.01):
            return replace(header, row=row, cells=cells, weight=0)
    labelled = any(cells[column].strip() for column in range(header.columns[0])) or not header.columns[0]
    if evidence.is_physical(header.positions) or (len(header.columns) < 5 and labelled):
        return None
    second = header_at(grid, row, None)
    if second is None or second.columns != header.columns or not evidence.is_physical(second.positions):
        return None
    below = np.array(
        [measurement(grid.cell(row + 1, column)) for column in spread(header.columns, 30)], float
    )
    spectrum = evidence.same_scale(np.array(spread(list(second.positions), 30)), below)
    return (
        second
        if second.unit or ((evidence.is_even(second.positions) or not labelled) and not spectrum)
        else None
    )
