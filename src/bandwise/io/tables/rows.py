"""Tables with one spectrum per row."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bandwise.data import InputError, check_limit, listing, note
from bandwise.io.stored import NoSpectraError, Stored, named_columns
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import as_text, measurement, number
from bandwise.io.tables.grid import Grid, spread
from bandwise.io.tables.header import Header
from bandwise.io.tables.header_rows import whole_header
from bandwise.io.tables.titles import names_axis, says_percent, signal_of, unit_of
from bandwise.io.tables.values import read_values


def read_rows(grid: Grid, header: Header) -> Stored:
    header, extra, first = whole_header(grid, header)
    rows = _without_remarks(grid, range(first, len(grid)), header)
    if not rows:
        raise NoSpectraError(
            f"{grid.where} has a header but no spectra below it. Export it again with its data."
        )
    header = _with_unnamed_bands(grid, _with_row_names(grid, header, rows), rows)
    check_limit("bands", len(header.columns), grid.where)
    _check_columns(grid, header, rows)
    _check_short_rows(grid, header, rows)
    width = max(len(header.cells), sorted(map(grid.width, spread(rows)))[len(spread(rows)) // 2])
    if width > len(header.cells):
        for row in spread(rows):
            grid.check_width(row, grid.cells(row), len(header.cells))
    values = read_values(grid, rows, header.columns, width, header.cells)
    raw = [rival.columns for rival in header.rivals if np.array_equal(rival.positions, header.positions)]
    others = sorted(set(range(width)).difference(header.columns, *raw))
    titles = [_title(column, [header.cells, *extra]) for column in others]
    columns = [
        pair for pair in zip(titles, grid.texts(rows, others, width), strict=True) if pair[0] or any(pair[1])
    ]
    meta = named_columns(
        ("" if names_axis(title) and "/" in title else title, cells) for title, cells in columns
    )

    above = [_title(header.columns[0], [cells]) for cells in extra]
    corner = _title(header.columns[0] - 1, [header.cells]) if header.columns[0] else ""
    said = [header.words, *above, corner if names_axis(corner) else ""]
    unit = header.unit or next(filter(None, (unit_of(title, header.positions) for title in said)), "")
    signal = next(filter(signal_of, said), "")
    order = evidence.band_order(header.positions)
    return Stored(
        values[:, order],
        header.positions[order],
        unit,
        meta,
        signal_of(signal),
        says_percent(signal),
        (),
        grid.places(rows),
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
    grid = replace(grid, lines=["", *grid.lines], line_numbers=[0, *grid.line_numbers])
    return grid, Header(0, [""] * len(last), columns, np.arange(1.0, len(columns) + 1), "", "", 0)


def _title(column: int, header_rows: list[list[str]]) -> str:
    """The first that a header row gives. One such as `nm` describes its row, and so comes last."""
    titles = [as_text(cells[column]) for cells in header_rows if column < len(cells)]
    return min(filter(None, titles), key=lambda title: len(title) > 1 and names_axis(title), default="")


def _without_remarks(grid: Grid, rows: range, header: Header) -> Sequence[int]:
    """Less the lines of prose in or below the table."""
    remarks = dict.fromkeys(filter(grid.is_prose, rows) if len(header.cells) > 1 else ())
    if not remarks:
        return rows
    note(f"{grid.where}: no spectrum stands on {listing(map(grid.place, remarks))}. Such text is left out.")
    return [row for row in rows if row not in remarks]


def _with_row_names(grid: Grid, header: Header, rows: Sequence[int]) -> Header:
    """R writes no header cell above its row names."""
    split = [grid.cells(row) for row in spread(rows)]
    if not all(len(cells) == len(header.cells) + 1 and cells[-1].strip() for cells in split):
        return header
    if header.columns[0] == 0:
        named = all(number(cells[0]) is None or cells[0].strip().isdigit() for cells in split)
    else:
        last_label = header.columns[0]
        named = all(number(cells[last_label]) is None or cells[0].strip().isdigit() for cells in split)
    if not named or len({cells[0] for cells in split}) < len(split):
        return header
    return replace(header, cells=["", *header.cells], columns=[column + 1 for column in header.columns])


def _with_unnamed_bands(grid: Grid, header: Header, rows: Sequence[int]) -> Header:
    """With a column that lacks a header but continues the spectra, inside or just after an even axis."""
    columns, cells = header.columns, header.cells
    span = set(range(columns[0], min(columns[-1] + 2, len(cells))))
    blank = [column for column in sorted(span - set(columns)) if not cells[column].strip()]
    if not blank or not evidence.is_even(header.positions, 0.05):
        return header
    split = [grid.cells(row, len(cells))[: len(cells)] for row in spread(rows, 20)]
    sample = np.array([[number(cell) for cell in row[columns[0] : columns[-1] + 2]] for row in split], float)
    jumps = np.nan_to_num(np.abs(np.diff(sample)), nan=np.inf)
    usual = np.median(jumps, axis=0)
    named = np.diff(columns) == 1
    bound = 3 * usual[np.array(columns[:-1])[named] - columns[0]].max(initial=0)
    added = [column for column in blank if usual[column - 1 - columns[0]] <= bound < np.inf]
    if not added:
        return header
    after_last = 2 * header.positions[-1] - header.positions[-2]
    every = sorted(columns + added)
    positions = np.interp(every, [*columns, columns[-1] + 1], [*header.positions, after_last])
    for column in added:
        note(
            f"{grid.where}: column {column + 1} has no header. Its values continue the spectra, "
            f"so it is taken as the band at {positions[every.index(column)]:g}."
        )
    return replace(header, columns=every, positions=positions)


def _check_columns(grid: Grid, header: Header, rows: Sequence[int]) -> None:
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


def _check_short_rows(grid: Grid, header: Header, rows: Sequence[int]) -> None:
    """Where numbers follow the bands, one missing cell would move the first of them into the last band."""
    after, width = header.columns[-1] + 1, len(header.cells)
    if after == width or not header.cells[-1].strip():
        return
    if any(grid.width(row) == width and number(grid.cell(row, after)) is not None for row in spread(rows)):
        for row in rows:
            if after <= grid.width(row) < width:
                raise InputError(
                    f"{grid.where}, {grid.place(row)} has {grid.width(row)} cells where the table has "
                    f"{width} columns. Put an empty cell where a value is missing."
                )
