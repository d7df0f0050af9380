"""A text file or workbook as spectra, whichever way they lie."""

import re
from dataclasses import replace
from pathlib import Path

from bandwise.data import Axis, InputError, listing, note
from bandwise.io.options import ReadOptions
from bandwise.io.stored import NoSpectraError, Stored
from bandwise.io.tables import evidence
from bandwise.io.tables.axis_column import find_axis_column
from bandwise.io.tables.columns import read_columns
from bandwise.io.tables.grid import Grid
from bandwise.io.tables.header import Header, find_header
from bandwise.io.tables.long import find_long_table, read_long
from bandwise.io.tables.rows import numbered_header, read_rows
from bandwise.io.tables.stacked import one_table
from bandwise.io.tables.summaries import without_summaries
from bandwise.io.tables.text import text_grid
from bandwise.io.tables.titles import names_axis, says_percent, signal_of

SIGNAL_COLUMN, JOINS_COLUMN = "signal", "detector_joins"
_COUNT = re.compile(r"(?i)(?:digital resolution|npoints|num_wavelengths)[\t;,:= ]+(\d{1,9})\b")


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: Path, options: ReadOptions, expect: Axis | None) -> Stored:
    if not is_workbook(path):
        return read_grid(text_grid(path), options, expect)
    from bandwise.io.tables.excel import workbook_grids

    grids = workbook_grids(path, options.sheet)
    options = replace(options, sheet=None)
    if len(grids) > 1:
        grids = {
            name: grid
            for name, grid in grids.items()
            if find_header(grid, expect) or find_long_table(grid) or find_axis_column(grid, expect)
        }
    if len(grids) > 1:
        raise InputError(
            f"{path} has spectra on several sheets: {listing(grids)}. Choose one with --sheet NAME."
        )
    if not grids:
        raise _no_bands(path)
    return read_grid(next(iter(grids.values())), options, expect)


def read_grid(grid: Grid, options: ReadOptions, expect: Axis | None) -> Stored:
    if not len(grid):
        raise NoSpectraError(f"{grid.where} is empty. Export it again with its data.")
    grid = replace(grid, decimal={"point": ".", "comma": ",", None: None}[options.decimal])
    layout = options.layout
    header = None if layout == "columns" else find_header(grid, expect, trusted=options.unit == "um")
    settled = layout == "rows" or (header is not None and _is_beyond_doubt(header))
    long = None if settled or layout else find_long_table(grid)
    # Under a header of bands, repeated wavelengths describe the spectra, as a laser's does.
    if long and not (header and header.row < long.rows[0] and _has_many_bands(header)):
        return _finished(read_long(grid, long, options), grid.where)
    axis = None if settled or long else find_axis_column(grid, expect, trusted=layout == "columns")
    if header and axis and abs(header.weight - axis.weight) < evidence.CLEAR_LEAD:
        raise InputError(
            f"{grid.where}: both {grid.place(header.row)} and column {axis.column + 1} could be the band "
            "positions. Say where the spectra lie with --layout rows or --layout columns."
        )
    if axis and (header is None or axis.weight > header.weight):
        _check_count(grid, axis.rows[0], len(axis.rows))
        return _finished(read_columns(grid, axis, options), grid.where)
    if header:
        single = one_table(grid, header, options.sheet)
        header = header if single is grid else find_header(single, expect, trusted=True)
        grid = single
    elif layout:
        grid, header = numbered_header(grid if layout == "rows" else grid.transposed())
    if header is None:
        raise _no_bands(grid.where)
    _check_count(grid, header.row, len(header.columns))
    stored = _finished(read_rows(grid, header), grid.where)
    lines = grid.line_numbers[header.row + 1 :]
    if expect and not stored.meta and lines and (empty := lines[-1] - lines[0] + 1 - len(lines)):
        # With no other column, only their order ties verdicts to spectra.
        note(f"{grid.where} has empty rows ({empty:,}) among its spectra. They get no verdict.")
    return stored


def _has_many_bands(header: Header) -> bool:
    return header.weight >= evidence.PHYSICAL or len(header.columns) >= 4


def _finished(stored: Stored, where: str) -> Stored:
    return with_stated_signal(without_summaries(stored, where), where)


def _check_count(grid: Grid, preamble: int, bands: int) -> None:
    """NIRscan, JASCO and SCiO exports say above the table how many bands it has."""
    for row in range(preamble):
        stated = _COUNT.match(grid.lines[row])
        if stated and int(stated[1]) > bands:
            raise InputError(
                f"{grid.where} has {bands} bands, but {grid.place(row)} says {stated[1]}. "
                "Copy the file again; or, if it was cropped on purpose, delete that line."
            )


def _is_beyond_doubt(header: Header) -> bool:
    """Bands with a unit. Beside a column called 'Wavelength' they may be names, such as of particle sizes."""
    titled = any(map(names_axis, header.cells[:3]))
    return (
        bool(header.unit) and header.weight >= evidence.WITH_UNIT and len(header.columns) > 1 and not titled
    )


def with_stated_signal(stored: Stored, where: str) -> Stored:
    """Take up the columns in which `extract` and `convert` record what the values are."""
    meta = dict(stored.meta)
    for name, cells in stored.meta.items():
        texts = set(cells)
        if name.casefold() == SIGNAL_COLUMN and all(map(signal_of, texts)):
            if len({(signal_of(text), says_percent(text)) for text in texts}) > 1:
                raise InputError(
                    f"{where} mixes {listing(sorted(texts))}. Keep one kind of signal in a table."
                )
            stored = replace(stored, signal=signal_of(cells[0]), percent=says_percent(cells[0]))
            del meta[name]
        elif (
            name == JOINS_COLUMN and len(texts) == 1 and re.fullmatch(r"\d+(\.\d+)?( \d+(\.\d+)?)*", cells[0])
        ):
            stored = replace(stored, joins=tuple(map(float, cells[0].split())))
            del meta[name]
    return replace(stored, meta=meta)


def _no_bands(where: object) -> InputError:
    return NoSpectraError(
        f"{where}: no row or column gives band positions. Head each band's column as in 1450, 1450.5nm or X1450, "
        "or put the positions in the first column. If the file has none, say where the spectra lie with "
        "--layout rows or --layout columns, and the bands are numbered."
    )
