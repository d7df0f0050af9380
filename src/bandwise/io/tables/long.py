"""Long tables: one row for each spectrum and band, in any order."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from bandwise.data import Array, Floats, Indices, InputError, check_limit, listing, note, option
from bandwise.data.axis import StoredUnit
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored, named_columns, seems_percent
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import as_text, decimal_mark, is_gap, number
from bandwise.io.tables.grid import Grid, spread
from bandwise.io.tables.header import MOST_TITLE_ROWS
from bandwise.io.tables.titles import (
    names_axis,
    names_samples,
    position,
    quantity_of,
    says_percent,
    signal_of,
    unit_of,
)
from bandwise.io.tables.values import read_values
from bandwise.io.texts import Texts, renumbered

_MOST_COLUMNS = 100
_BAND = re.compile(r"(?i)band|variable")  # the second is what pandas and R call a melted header
_TOTAL = re.compile(r"(?i)\b(?:(?:sub)?totals?|sum|summe|gesamt\w*|mean|average|mittelwert|moyenne)\b")
_VALUE = re.compile(r"(?i)(?:values?|y)(?: ?[(\[].*)?")


@dataclass(frozen=True, eq=False)
class LongTable:
    titles: list[str]
    units: list[str]  # from a row below the titles
    rows: Indices
    column: int  # of the positions
    positions: Floats  # distinct and rising; NaN stands for any cell that is none
    bands: Indices  # each row's, among the positions
    unit: StoredUnit
    title_row: int = 0
    totals: Sequence[int] = ()  # rows that sum up others


def find_long_table(grid: Grid) -> LongTable | None:
    """Where a column titled as the axis gives its positions again for each spectrum."""
    width = grid.width(len(grid) // 2)
    if not 3 <= width <= _MOST_COLUMNS or not (found := _title_row(grid, width)):
        return None
    row, titles, column = found
    rows = np.arange(row + 1, len(grid))
    rows = rows[~np.isin(rows, grid.repeats(row) + grid.prose(rows))]
    units = [""] * len(titles)
    if len(rows) and not re.search(r"(?<![-^])\d", grid.line(rows[0])):
        units, rows = list(map(as_text, grid.cells(rows[0], len(titles)))), rows[1:]
    table = _with_axis(grid, titles, units, rows, column, names_axis(titles[column])) if len(rows) else None
    return table and replace(table, title_row=row)


def _title_row(grid: Grid, width: int) -> tuple[int, list[str], int] | None:
    """The last row of words above the data that names the axis, its titles, and that column.

    Earlier ones are a preamble, with lines such as 'Wavelength unit, nm'.
    """
    found, numeric_rows = None, 0
    for row in range(min(len(grid) - 2, MOST_TITLE_ROWS)):
        cells = grid.cells(row)
        numbers = len(list(islice((cell for cell in cells if number(cell) is not None), 2)))
        numeric_rows = numeric_rows + 1 if numbers > 1 else 0
        if found and numeric_rows == 3:
            break
        if numbers or len(cells) < width - 1:
            continue
        titles = list(map(as_text, cells))
        if len(cells) < width:  # R gives its row names no title; other programs end each row with a separator
            titles.insert(0 if grid.cell(len(grid) // 2, width - 1) else width, "")
        named = [column for column, title in enumerate(titles) if len(title) > 1 and names_axis(title)]
        columns = named or [column for column, title in enumerate(titles) if _BAND.fullmatch(title)]
        is_units = (
            found
            and columns
            and (row - 1, columns[0]) == (found[0], found[2])
            and len(titles[columns[0]]) < 7
        )
        if columns and not is_units and not (found and titles == found[1]):
            found = row, titles, columns[0]
    return found


def _with_axis(
    grid: Grid, titles: list[str], units: list[str], rows: Indices, column: int, named: bool
) -> LongTable | None:
    codes, spellings = grid.column(rows, column).distinct()
    blank = np.array([not re.search(r"\d", cell) for cell in spellings])
    if 2 * blank[codes].sum() >= len(rows):
        return None
    # A row of totals has no position, or the sum of them all.
    lone = (np.bincount(codes) == 1) & (len(rows) >= 1.5 * len(spellings))
    unplaced = rows[(blank | lone)[codes]].tolist()
    if totals := [row for row in unplaced if any(map(_TOTAL.search, grid.cells(row)))]:
        table = _with_axis(grid, titles, units, rows[~np.isin(rows, totals)], column, named)
        return table and replace(table, totals=sorted([*totals, *table.totals]))
    repeated = len(rows) >= 1.5 * len(spellings)
    if len(spellings) < 2 or not (repeated or (named and _runs_of_names(grid, titles, rows))):
        return None
    decimal = decimal_mark(spread(spellings, 20)) or grid.decimal or decimal_mark(grid.cells(rows[0]))
    places = [position(cell, decimal) for cell in spellings]
    kinds = Counter((place.unit, place.words) for place in places if place)
    if 2 * kinds.total() <= len(places):
        return None
    unit, words = kinds.most_common(1)[0][0]
    alike = [band.value if band and (band.unit, band.words) == (unit, words) else np.nan for band in places]
    positions, bands = np.unique(alike, return_inverse=True)
    if not (named or unit or evidence.is_physical(positions[np.isfinite(positions)])):
        return None
    if not repeated and evidence.is_ordered(np.array(alike)[codes]):
        return None  # one axis, whose parts have names
    unit = unit or unit_of(f"{titles[column]} {units[column]}", positions)
    return LongTable(titles, units, rows, column, positions, bands[codes], unit)


def _runs_of_names(grid: Grid, titles: list[str], rows: Indices) -> bool:
    """Spectra on different axes repeat no position, but each has its name in all its rows."""
    for column in (column for column, title in enumerate(titles) if names_samples(title)):
        codes, names = grid.column(rows, column).distinct()
        if len(names) > 1 and all(names) and np.all(np.diff(codes) >= 0) and np.bincount(codes).min() >= 8:
            return True
    return False


def read_long(grid: Grid, table: LongTable, options: ReadOptions) -> Stored:
    titles, rows = table.titles, table.rows
    check_limit("bands", len(table.positions), grid.where)
    if np.isnan(table.positions[-1]):
        raise grid.no_position(rows[table.bands.argmax()], table.column)
    others = [column for column in range(len(titles)) if column != table.column]
    value_column = _value_column(grid, table, others, options)
    measured = read_values(grid, rows, [value_column], len(titles), titles)[:, 0]
    others.remove(value_column)

    keys, left_out = [], []
    for column, texts in zip(others, grid.texts(rows, others), strict=True):
        codes, distinct = texts.distinct()
        # A few names, each with its own few bands, may be spectra on different axes. They must not be merged.
        if 2 * len(distinct) > len(table.positions) and not _describes_spectra(table, codes, len(distinct)):
            left_out.append(titles[column] or f"column {column + 1}")
        elif titles[column] or any(distinct):
            keys.append((titles[column], codes, distinct))
    # `Olive` in one row and `olive` in the next are one spectrum, unless that gives it a band twice.
    spectra = _numbered(keys, len(rows), fold=True)
    if _again(spectra * len(table.positions) + table.bands).any():
        spectra = _numbered(keys, len(rows), fold=False)
    firsts = np.flatnonzero(~_again(spectra))
    _check_cover(grid, table, spectra, firsts)
    if table.totals:
        note(f"{grid.where}: {listing(grid.places(table.totals))} sums up other rows, and is left out.")
    if left_out:
        note(f"{grid.where}: {listing(left_out)} left out, for changing within a spectrum.")

    values = np.full((len(firsts), len(table.positions)), np.nan)
    values[spectra, table.bands] = measured
    if np.array_equal(measured, measured[firsts[spectra]], equal_nan=True):
        raise InputError(
            f"{grid.where}: {titles[value_column]!r} is the same at every band, so it holds no spectra. "
            "Give that title to the column of measured values, and rename this one."
        )
    meta = named_columns((title, distinct.take(codes[firsts])) for title, codes, distinct in keys)
    title, unit = titles[value_column], table.units[value_column]
    signal = signal_of(title) or signal_of(unit)
    percent = any(map(says_percent, (title, unit, f"{title} {unit}"))) or seems_percent(values, signal)
    places = grid.places(rows[firsts])
    order = _band_order(table, spectra)
    return Stored(
        values[:, order],
        table.positions[order],
        table.unit,
        meta,
        signal,
        percent,
        (),
        places,
        quantity_of(title, titles[table.column]),
    )


def _numbered(columns: list[tuple[str, Indices, Texts]], count: int, fold: bool) -> Indices:
    """A number for each combination of the columns' texts, in the order of their first rows."""
    numbers: Indices = np.zeros(count, dtype=np.intp)
    for _, codes, distinct in columns:
        alike = distinct.map(str.casefold).distinct()[0][codes] if fold else codes
        numbers = renumbered(numbers * len(distinct) + alike)
    return numbers


def _band_order(table: LongTable, spectra: Indices) -> Indices:
    """As the fullest spectrum has its rows, where that is an order: overlapping detectors step back."""
    own = table.bands[spectra == np.bincount(spectra).argmax()]
    is_whole = len(own) == len(table.positions)
    return own if is_whole and evidence.is_ordered(table.positions[own]) else np.arange(len(table.positions))


def _again(numbers: Indices) -> Array:
    """Whether each has come before."""
    again = np.ones(len(numbers), bool)
    again[np.unique(numbers, return_index=True)[1]] = False
    return again


def _describes_spectra(table: LongTable, codes: Indices, count: int) -> bool:
    """Whether the usual text of a column comes with most of the bands, as a name or a lab value does."""
    pairs = codes * len(table.positions) + table.bands
    bands_of_text = np.bincount(codes[~_again(pairs)], minlength=count)
    return bool(np.mean(2 * bands_of_text[codes] > len(table.positions)) > 0.5)


def _value_column(grid: Grid, table: LongTable, others: list[int], options: ReadOptions) -> int:
    """The one that its title names, or else the only column of numbers that change along a spectrum."""
    titles = table.titles
    signals = {column: signal for column in others if (signal := signal_of(titles[column]))}
    found = (
        [column for column, signal in signals.items() if signal == options.signal]
        or [column for column, signal in signals.items() if signal != "counts"]
        or [column for column in others if _VALUE.fullmatch(titles[column])]
    )
    # A `count` or an `intensity` may stand beside the result, and a `y` may be a pixel's row.
    found = [column for column in found if titles[column].casefold() != "y" or _varies(grid, table, column)]
    found = found or [column for column in others if _varies(grid, table, column)]
    if len(found) != 1:
        which = f"{listing(titles[column] for column in found)} could each" if found else "no column seems to"
        remedy = "Title that one column as its signal, such as Absorbance, or as Value."
        if len({signals.get(column) for column in found} - {None}) > 1:
            remedy = f"Choose one with {option('signal')}."
        raise InputError(
            f"{grid.where} has a row for each spectrum and band, and {which} hold the values. {remedy}"
        )
    return found[0]


def _varies(grid: Grid, table: LongTable, column: int) -> bool:
    """Whether it holds numbers that tell neither only the spectrum, nor the band, nor the row."""
    numbers = [number(cell) for cell in grid.column(spread(table.rows, 50), column) if not is_gap(cell)]
    if 2 * numbers.count(None) >= len(numbers):
        return False
    codes, distinct = grid.column(table.rows, column).distinct()
    if _describes_spectra(table, codes, len(distinct)):
        return False
    numbered = len(distinct) == len(codes) and all(cell.isdigit() for cell in distinct)
    counts_rows = numbered and evidence.is_counter(np.sort(np.array(list(distinct), float)))
    of_band = np.sum(~_again(codes * len(table.positions) + table.bands)) == len(table.positions) < len(codes)
    return not (counts_rows or of_band)


def _check_cover(grid: Grid, table: LongTable, spectra: Indices, firsts: Indices) -> None:
    """Each spectrum has most of the bands, and none of them twice."""
    count = len(table.positions)
    sizes = np.bincount(spectra)
    again = _again(spectra * count + table.bands)
    if again.any():
        index = int(again.argmax())
        raise InputError(
            f"{grid.where}, {grid.place(table.rows[index])}: the band at {table.positions[table.bands[index]]:g} "
            "comes again for the same spectrum. Add a column that names each scan; if the scans have "
            "different axes, save each as its own file and read the folder."
        )
    if 2 * sizes.min() <= count:
        raise InputError(
            f"{grid.where}: the spectrum from {grid.place(table.rows[firsts[sizes.argmin()]])} has only "
            f"{sizes.min():,} of the {count:,} bands. Check that its other columns are the same in all its rows; "
            "if the scans have different axes, save each as its own file and read the folder."
        )
    if len(short := firsts[sizes < count]):
        places = grid.places(table.rows[short])
        note(f"{grid.where}: the spectra from {listing(places)} have no row for some bands. Those are gaps.")
