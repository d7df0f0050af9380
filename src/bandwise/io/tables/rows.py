"""Tables with one spectrum per row: the rows of the header, the spectra, and tables stacked in one file."""

import re
from dataclasses import replace

import numpy as np

from bandwise.data import Array, Indices, InputError, check_limit, listing, note, option, unknown_name
from bandwise.data.axis import NM_TIMES_WAVENUMBER
from bandwise.io.stored import NoSpectraError, Stored, named_columns
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import as_text, filled, is_gap, measurement, number
from bandwise.io.tables.grid import Grid, indices, spread
from bandwise.io.tables.header import Header, header_at
from bandwise.io.tables.titles import (
    LONGEST_GRATING_NM,
    describes_bands,
    names_axis,
    position,
    quantity_of,
    says_percent,
    signal_of,
    unit_of,
    unit_symbol,
)
from bandwise.io.tables.values import read_values

_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|a\.? ?u\.?|[acrt%]|float\d*|int\d*|double|numeric|real|continuous|value|intensity"
)
_ROLE = re.compile(r"(?:(?:class|meta|ignore|weight|[cmi]|\S+=\S*)(?: |$))*")  # Orange's third header row
_NAME = re.compile(r"[^\W\d]|%|\d+ ?[^\W\d]{3,}")
_MOST_LOOKS = 2000


def read_rows(grid: Grid, header: Header) -> Stored:
    header, extra, first = _whole_header(grid, header)
    rows = _without_remarks(grid, np.arange(first, len(grid)), header)
    if not len(rows):
        raise NoSpectraError(
            f"{grid.where} has a header but no spectra below it. Export it again with its data."
        )
    header = _with_unnamed_bands(grid, _with_row_names(grid, header, rows), rows)
    check_limit("bands", len(header.columns), grid.where)
    _check_columns(grid, header, rows)
    _check_short_rows(grid, header, rows)
    width = max(len(header.cells), sorted(map(grid.width, spread(rows)))[len(spread(rows)) // 2])
    if width > len(header.cells):
        grid.check_widths(spread(rows), len(header.cells))
    values = read_values(grid, rows, header.columns, width, header.cells)
    raw = [rival.columns for rival in header.rivals if np.array_equal(rival.positions, header.positions)]
    others = sorted(set(range(width)).difference(header.columns, *raw))
    titles = [_title(column, [header.cells, *extra]) for column in others]
    columns = zip(titles, grid.texts(rows, others), strict=True)
    meta = named_columns(
        ("" if names_axis(title) and "/" in title else title, cells)  # a corner such as 'sample/wavelength'
        for title, cells in columns
        if title or len(cells.content)
    )

    above = [_title(header.columns[0], [cells]) for cells in extra]
    corner = _title(header.columns[0] - 1, [header.cells]) if header.columns[0] else ""
    said = [header.words, *above, corner if names_axis(corner) else ""]
    unit = header.unit or next(filter(None, (unit_of(title, header.positions) for title in said)), "")
    title = next(filter(signal_of, said), "")
    signal, percent = signal_of(title), says_percent(title)
    order = evidence.band_order(header.positions)
    return Stored(
        values[:, order],
        header.positions[order],
        unit,
        meta,
        signal,
        percent,
        (),
        grid.places(rows),
        quantity_of(*said),
    )


def numbered_header(grid: Grid) -> tuple[Grid, Header]:
    """For a table without positions that the user says has spectra in rows: its numeric columns, numbered."""
    last = grid.cells(len(grid) - 1)
    numeric = [column for column, cell in enumerate(last) if number(cell) is not None]
    split = [grid.cells(row, len(last)) for row in spread(range(len(grid)), 50)]
    # Whole numbers before or after columns with decimals are class codes or ids.
    decimals = [c for c in numeric if not all(cells[c].strip().lstrip("-").isdigit() for cells in split)]
    columns = [c for c in numeric if decimals[0] <= c <= decimals[-1]] if decimals else numeric
    if len(columns) < len(numeric) - 3 or len(grid) < 4:
        columns = numeric
    top = grid.cells(0, len(last))
    if not columns or any(measurement(top[column]) is None for column in columns):
        raise InputError(
            f"{grid.where}: no column is headed by a band position. Name the bands as in 1450, 1450.5nm or X1450."
        )
    note(
        f"{grid.where} gives no band positions, so columns {columns[0] + 1} to {columns[-1] + 1} are numbered from 1."
    )
    return grid.under_empty_row(), Header(
        0, [""] * len(last), columns, np.arange(1.0, len(columns) + 1), "", "", 0
    )


def _title(column: int, header_rows: list[list[str]]) -> str:
    """The first that a header row gives. One such as `nm` describes its row, and so comes last."""
    titles = [as_text(cells[column]) for cells in header_rows if column < len(cells)]
    return min(filter(None, titles), key=lambda title: len(title) > 1 and names_axis(title), default="")


def _without_remarks(grid: Grid, rows: Indices, header: Header) -> Indices:
    """Less the lines of prose in or below the table."""
    remarks = grid.prose(rows) if len(header.cells) > 1 else []
    if not remarks:
        return rows
    note(f"{grid.where}: no spectrum stands on {listing(map(grid.place, remarks))}. Such text is left out.")
    return rows[~np.isin(rows, remarks)]


def _with_row_names(grid: Grid, header: Header, rows: Indices) -> Header:
    """R writes no header cell above its row names."""
    split = [grid.cells(row) for row in spread(rows)]
    if not all(len(cells) == len(header.cells) + 1 and cells[-1].strip() for cells in split):
        return header
    named = all(number(cells[header.columns[0]]) is None or cells[0].strip().isdigit() for cells in split)
    if not named or len({cells[0] for cells in split}) < len(split):
        return header
    return replace(header, cells=["", *header.cells], columns=[column + 1 for column in header.columns])


def _with_unnamed_bands(grid: Grid, header: Header, rows: Indices) -> Header:
    """With the columns, among the bands or next to them, whose values continue the spectra under a blank header.

    On an even axis they get its next position. Under a damaged header they are refused.
    """
    columns, cells = header.columns, header.cells
    span = range(max(0, columns[0] - 1), min(columns[-1] + 2, len(cells)))
    known = {column for bands in (header, *header.rivals) for column in bands.columns}
    # A plain number that does not fit the axis gets a note of its own.
    unnamed = [column for column in span if column not in known and number(cells[column]) is None]
    if not unnamed or len(columns) < 4:
        return header
    sample = grid.block(indices(spread(rows, 20)), indices(span)).numbers(number)[0].reshape(-1, len(span))
    jumps = np.median(np.nan_to_num(np.abs(np.diff(sample)), nan=np.inf), axis=0)
    bound = 3 * jumps[np.array(columns[:-1])[np.diff(columns) == 1] - span.start].max(initial=0)
    added = [column for column in unnamed if jumps[max(0, column - 1 - span.start)] <= bound < np.inf]
    before, after = 2 * header.positions[[0, -1]] - header.positions[[1, -2]]
    guesses = np.interp(span, [columns[0] - 1, *columns, columns[-1] + 1], [before, *header.positions, after])
    added = [
        c for c in added if not _heads_lab_value(cells[c].strip(), guesses[c - span.start], header.words)
    ]
    whole = not np.any(sample[:, 0] % 1) and (np.any(sample[:, 1] % 1) or not cells[span.start].strip(" #"))
    if added and added[0] < columns[0] and whole:
        del added[0]  # row numbers
    for column in added:
        if cells[column].strip():
            raise grid.no_position(header.row, column)
    if not added or not evidence.is_even(header.positions, 0.05):
        return header
    every = sorted(columns + added)
    positions = guesses[np.array(every) - span.start]
    for column in added:
        note(
            f"{grid.where}: column {column + 1} has no header. Its values continue the spectra, "
            f"so it is taken as the band at {positions[every.index(column)]:g}."
        )
    return replace(header, columns=every, positions=positions)


def _heads_lab_value(title: str, position: float, band_words: str) -> bool:
    """A word does, unless it holds the position that the axis would have there, or starts as the bands do."""
    like_band = f"{position:g}" in title or (
        band_words and re.match(rf"(?i){re.escape(band_words)}\W?\d", title)
    )
    return bool(_NAME.match(title)) and measurement(title) is None and not like_band


def _check_columns(grid: Grid, header: Header, rows: Indices) -> None:
    highest = header.cells[header.columns[header.positions.argmax()]].strip()
    if re.fullmatch(r"\d+([.,])\d{3}(?:\1\d{3})+", highest):
        raise InputError(
            f"{grid.where}, {grid.place(header.row)}: the band {highest} has lost its decimal mark, as happens in "
            "a spreadsheet set to another language. Give the file as the instrument saved it."
        )
    distinct, counts = np.unique(header.positions, return_counts=True)
    if counts.max() > 1 and not evidence.is_ordered(header.positions):
        twice = np.array(header.columns)[header.positions == distinct[counts.argmax()]]
        raise InputError(
            f"{grid.where}, {grid.place(header.row)}: the band {header.cells[twice[0]].strip()} heads columns "
            f"{listing(twice + 1)}. Keep one of them, or write the positions with more digits."
        )
    if header.rivals:
        first, *rest = (bands.cells[bands.columns[0]].strip() for bands in (header, *header.rivals))
        note(f"{grid.where} has several sets of bands. That from {first} is read, and not {listing(rest)}.")
    else:
        others = sorted(set(range(len(header.cells))) - set(header.columns))
        inside = range(header.columns[0], header.columns[-1]) if len(header.columns) > 7 else ()
        doubtful = (c for c in others if c in inside or number(header.cells[c]) is not None)
        if names := [header.cells[c].strip() for c in doubtful if number(grid.cell(rows[0], c)) is not None]:
            note(
                f"{grid.where}: not read as bands, since they do not fit the axis: {listing(map(repr, names))}."
            )


def _check_short_rows(grid: Grid, header: Header, rows: Indices) -> None:
    """Where numbers follow the bands, one missing cell would move the first of them into the last band."""
    after, width = header.columns[-1] + 1, len(header.cells)
    if after == width or not header.cells[-1].strip():
        return
    if any(grid.width(row) == width and number(grid.cell(row, after)) is not None for row in spread(rows)):
        for row in rows[(after <= grid.widths[rows]) & (grid.widths[rows] < width)]:
            raise InputError(
                f"{grid.where}, {grid.place(row)} has {grid.width(row)} cells where the table has "
                f"{width} columns. Put an empty cell where a value is missing."
            )


def _whole_header(grid: Grid, header: Header) -> tuple[Header, list[list[str]], int]:
    """The best row of positions, the header's other rows, and the first row of spectra."""
    extra = []
    if header.row and not grid.follows_blank(header.row):
        above = grid.cells(header.row - 1, len(header.cells))
        if sum(number(above[column]) is not None for column in header.columns) > len(header.columns) / 2:
            note(
                f"{grid.where}: the numbers on {grid.place(header.row - 1)}, above the header, are left out."
            )
        elif filled(above) > 1 or above[header.columns[0]].strip():
            extra.append(above)
    row = header.row + 1
    while row < min(len(grid) - 1, header.row + 5):
        cells = grid.cells(row, len(header.cells))
        bands = [cells[column] for column in spread(header.columns, 30)]
        unnamed = header.columns[0] > 0 and not any(map(str.strip, header.cells[1 : header.columns[0]]))
        blank = not filled(bands)
        roles = extra and blank and all(map(_ROLE.fullmatch, cells))
        if second := _second_axis(grid, header, row):
            better = second.weight > header.weight + evidence.EVEN_BONUS
            best, other = (second, header) if better else (header, second)
            note(f"{grid.where} has two rows of band positions. Those on {grid.place(best.row)} are used.")
            header = _with_unit_of_pair(grid, best, other)
            extra.append([cell * (column not in other.columns) for column, cell in enumerate(other.cells)])
        elif _is_units(cells, bands):
            note(f"{grid.where}: {grid.place(row)} has no numbers, and is taken as part of the header.")
            extra.insert(0, cells)
        elif roles or any(map(describes_bands, cells[: header.columns[0]])):
            note(f"{grid.where}: {grid.place(row)} describes the columns, and is no spectrum.")
        elif unnamed and not header.cells[0].strip() and row == header.row + 1 and blank:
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
    below = [measurement(grid.cell(row + 1, column)) for column in spread(header.columns, 30)]
    spectrum = evidence.same_scale(np.array(spread(list(second.positions), 30)), np.array(below, float))
    credible = (evidence.is_even(second.positions) or not labelled) and not spectrum
    return second if second.unit or credible else None


def one_table(grid: Grid, header: Header, wanted: str | None) -> Grid:
    """The grid without repeats of its header, or the wanted one of several tables."""
    names = _names(header.cells)
    repeats, starts = [], [header.row]
    for row in _suspects(grid, header):
        if _names(grid.cells(row)) == names:
            repeats.append(row)
        elif row > header.row + 2 and (other := header_at(grid, row, None)) and _is_axis(other, header):
            starts.append(row)
    if len(starts) == 1:
        return grid.without(repeats)
    numbers = [str(index + 1) for index in range(len(starts))]
    if wanted is None:
        raise InputError(
            f"{grid.where} holds {len(starts)} tables with different headers, stacked one below another "
            f"(from {listing(map(grid.place, starts))}). Save each as its own file"
            + (
                f", or choose one with {option('sheet', 1)} to {len(starts)}."
                if grid.row_word == "line"
                else "."
            ),
            numbers,
        )
    if wanted not in numbers:
        raise unknown_name("table", wanted, numbers, grid.where)
    start, stop = [*starts, len(grid)][int(wanted) - 1 : int(wanted) + 1]
    return grid.take(np.setdiff1d(np.arange(start, stop), repeats))


def _names(cells: list[str]) -> list[str]:
    return [as_text(cell).casefold() for cell in cells if cell.strip()]


def _is_axis(header: Header, first: Header) -> bool:
    positions = header.positions
    if len(positions) < 2 or not evidence.is_physical(positions):
        return False
    regular = evidence.is_ordered(positions) and evidence.is_even(positions)
    return bool(header.unit or header.words) or regular or np.array_equal(positions, first.positions)


def _suspects(grid: Grid, header: Header) -> list[int]:
    """Rows whose first band is text, repeats the header, or is far larger than in the row before."""
    column = header.columns[0]
    rows = np.arange(header.row + 1, len(grid))
    cells = grid.column(rows, column)
    values, _, others = cells.numbers(_loose_number)
    codes, spellings = cells.take(others).distinct()
    is_number, is_text = np.ones(len(rows), bool), np.zeros(len(rows), bool)
    is_number[others], is_text[others] = (
        False,
        np.array([not is_gap(cell) for cell in spellings], bool)[codes],
    )
    sizes, jumps = np.abs(values[is_number]), np.zeros(len(rows), bool)
    jumps[is_number] = sizes > 5 * np.r_[np.inf, sizes[:-1]]
    exact = cells.equal(header.cells[column].strip())
    suspect = exact | is_text | ((np.abs(values) >= 100) & (jumps | grid.follows_blank(rows)))
    looks = rows[suspect][:_MOST_LOOKS]
    return sorted({*rows[exact].tolist(), *looks[~_zigzag(grid, header, looks)].tolist()})


def _zigzag(grid: Grid, header: Header, rows: Indices) -> Array:
    """Whether each row's numbers rise and fall too often for any axis, as counts do."""
    columns = indices(header.columns)
    steps = np.diff(grid.block(rows, columns).numbers(number)[0].reshape(len(rows), len(columns)))
    turns = np.minimum(np.sum(steps > 0, axis=1), np.sum(steps < 0, axis=1))
    return (turns > 6 + len(header.columns) // 15) & evidence.is_ordered(header.positions)


def _loose_number(cell: str) -> float | None:
    """With either decimal mark, and no grouping."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None
