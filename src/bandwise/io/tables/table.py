"""A text file or workbook as spectra, whichever way they lie."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwise.data import Axis, InputError, listing, note, option
from bandwise.io.options import ReadOptions
from bandwise.io.stored import NoSpectraError, Stored
from bandwise.io.tables import evidence
from bandwise.io.tables.columns import AxisColumn, find_axis_column, read_columns
from bandwise.io.tables.files import is_workbook, text_grid, workbook_grids
from bandwise.io.tables.grid import Grid
from bandwise.io.tables.header import Header, find_header
from bandwise.io.tables.long import find_long_table, read_long
from bandwise.io.tables.rows import numbered_header, one_table, read_rows
from bandwise.io.tables.titles import names_axis, names_summary, says_percent, signal_of

SIGNAL_COLUMN, JOINS_COLUMN = "signal", "detector_joins"
_JOINS = re.compile(r"\d+(\.\d+)?( \d+(\.\d+)?)*")
_COUNT = re.compile(r"(?i)(?:digital resolution|npoints|num_wavelengths)[\t;,:= ]+(\d{1,9})\b")


def read_table(path: Path, options: ReadOptions, expect: Axis | None) -> Stored:
    if not is_workbook(path):
        return read_grid(text_grid(path), options, expect)
    grids = workbook_grids(path, options.sheet)
    options = replace(options, sheet=None)
    if len(grids) > 1:
        grids = {name: grid for name, grid in grids.items() if _holds_spectra(grid, expect)}
    if len(grids) > 1:
        raise InputError(
            f"{path} has spectra on several sheets: {listing(grids)}. Choose one with {option('sheet')}.",
            grids,
        )
    if not grids:
        raise _no_bands(path)
    return read_grid(next(iter(grids.values())), options, expect)


def _holds_spectra(grid: Grid, expect: Axis | None) -> bool:
    return bool(find_header(grid, expect) or find_long_table(grid) or find_axis_column(grid, expect))


def read_grid(grid: Grid, options: ReadOptions, expect: Axis | None) -> Stored:
    if not len(grid):
        raise NoSpectraError(f"{grid.where} is empty. Export it again with its data.")
    grid = replace(grid, decimal={"point": ".", "comma": ",", None: None}[options.decimal])
    layout = options.layout
    header = None if layout == "columns" else find_header(grid, expect, trusted=options.unit == "um")
    settled = layout == "rows" or (header is not None and _is_beyond_doubt(header))
    long = None if settled or layout else find_long_table(grid)
    # Under a header of bands, repeated wavelengths describe the spectra, as a laser's does.
    if long and not (header and long.title_row <= header.row < long.rows[0] and _has_many_bands(header)):
        return _finished(read_long(grid, long, options), grid.where)
    axis = None if settled or long else find_axis_column(grid, expect, trusted=layout == "columns")
    if header and axis and _outranks_names(header, axis, expect):
        axis = None
    if header and axis and _describes_axis(header, axis):
        header = None
    if header and axis and abs(header.weight - axis.weight) < evidence.CLEAR_LEAD:
        raise InputError(
            f"{grid.where}: both {grid.place(header.row)} and column {axis.column + 1} could be the band "
            f"positions. Say where the spectra lie with {option('layout', 'rows')} or {option('layout', 'columns')}."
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
    if expect and not stored.meta and len(lines) and (empty := lines[-1] - lines[0] + 1 - len(lines)):
        # With no other column, only their order ties verdicts to spectra.
        note(f"{grid.where} has empty rows ({empty:,}) among its spectra. They get no verdict.")
    return stored


def _outranks_names(header: Header, axis: AxisColumn, expect: Axis | None) -> bool:
    """Names such as S1, S2, S4 lose to a header that looks more like wavelengths, or as much and has no words."""
    if evidence.holds(axis.positions, expect) and not evidence.holds(header.positions, expect):
        return False
    rank = evidence.is_physical(header.positions), not header.words
    return axis.may_be_names and rank > (
        evidence.is_physical(axis.positions[np.isfinite(axis.positions)]),
        False,
    )


def _describes_axis(header: Header, axis: AxisColumn) -> bool:
    """A line such as 'Wavelength range, 900nm, 1700nm' above a long column of wavelengths."""
    long = len(axis.rows) >= evidence.MANY_BANDS and axis.weight > evidence.PHYSICAL + evidence.EVEN_BONUS
    return long and len(header.columns) < 4 and names_axis(header.cells[0]) and len(header.cells[0]) > 1


def _has_many_bands(header: Header) -> bool:
    return header.weight >= evidence.PHYSICAL or len(header.columns) >= 4


def _finished(stored: Stored, where: str) -> Stored:
    return with_stated_signal(without_summaries(stored, where), where)


def _check_count(grid: Grid, preamble: int, bands: int) -> None:
    """NIRscan, JASCO and SCiO exports say above the table how many bands it has."""
    for row in range(preamble):
        stated = _COUNT.match(grid.line(row))
        if stated and int(stated[1]) > bands:
            raise InputError(
                f"{grid.where} has {bands} bands, but {grid.place(row)} says {stated[1]}. "
                "Copy the file again; or, if it was cropped on purpose, delete that line."
            )


def _is_beyond_doubt(header: Header) -> bool:
    """Bands with a unit. Beside a column called 'Wavelength' they may be names, such as of particle sizes."""
    titled = any(map(names_axis, header.cells[:3]))
    optical = bool(header.unit) and header.weight >= evidence.WITH_UNIT
    return optical and len(header.columns) > 1 and not titled


def with_stated_signal(stored: Stored, where: str) -> Stored:
    """Take up the columns in which `extract` and `convert` record what the values are."""
    meta = dict(stored.meta)
    for name, cells in stored.meta.items():
        texts = set(cells) if name.casefold() in (SIGNAL_COLUMN, JOINS_COLUMN) else set()
        if name.casefold() == SIGNAL_COLUMN and all(map(signal_of, texts)):
            if len({(signal_of(text), says_percent(text)) for text in texts}) > 1:
                raise InputError(
                    f"{where} mixes {listing(sorted(texts))}. Keep one kind of signal in a table."
                )
            stored = replace(stored, signal=signal_of(cells[0]), percent=says_percent(cells[0]))
            del meta[name]
        elif name == JOINS_COLUMN and len(texts) == 1 and _JOINS.fullmatch(cells[0]):
            stored = replace(stored, joins=tuple(map(float, cells[0].split())))
            del meta[name]
    return replace(stored, meta=meta)


def _no_bands(where: object) -> InputError:
    return NoSpectraError(
        f"{where}: no row or column gives band positions. Head each band's column as in 1450, 1450.5nm or X1450, "
        "or put the positions in the first column. If the file has none, say where the spectra lie with "
        f"{option('layout', 'rows')} or {option('layout', 'columns')}, and the bands are numbered."
    )


def without_summaries(stored: Stored, where: str) -> Stored:
    """Less the last spectra, where they are named as a total, mean, extreme or deviation of the rest, and are that."""
    kept = total = len(stored.values)
    names = stored.meta.values()
    while kept > max(2, total - 6) and any(names_summary(cells[kept - 1]) for cells in names):
        kept -= 1
    if kept == total or stored.places is None:
        return stored
    body = stored.values[:kept]
    summaries = [body.sum(axis=0), body.mean(axis=0), body.std(axis=0), body.std(axis=0, ddof=1)]
    summaries += list(np.quantile(body, [0, 0.5, 1], axis=0))
    last = listing(stored.places[kept:])
    for row in stored.values[kept:]:
        known = np.isfinite(row + summaries[0])
        if not any(np.allclose(row[known], summary[known], rtol=0.02, atol=0.005) for summary in summaries):
            note(f"{where}: {last} does not sum up the others, and is read as a spectrum.")
            return stored
    note(f"{where}: {last} sums up the other spectra, and is left out.")
    meta = {name: cells[:kept] for name, cells in stored.meta.items()}
    return replace(stored, values=body, meta=meta, places=stored.places[:kept])
