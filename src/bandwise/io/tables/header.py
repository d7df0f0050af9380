"""Finding the row that gives band positions, in a table with one spectrum per row."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from bandwise.data import Axis, Floats, check_limit
from bandwise.data.axis import StoredUnit
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import decimal_mark, filled, is_gap, measurement, number
from bandwise.io.tables.grid import Grid, spread
from bandwise.io.tables.titles import Position, names_samples, position

MOST_TITLE_ROWS = 300
_MOST_TITLE_CELLS = 100_000
_SAMPLE_WORDS = re.compile(r"s|sample|samp|rep|replicate|scan|run|trial|lot|batch|day|pc|lv|unnamed")
_MOST_STRAYS = 3


@dataclass(frozen=True, eq=False)
class Header:
    row: int
    cells: list[str]
    columns: list[int]
    positions: Floats
    unit: StoredUnit
    words: str
    weight: float
    rivals: tuple["Header", ...] = ()  # other sets of bands in the row, about as large as this one


def find_header(grid: Grid, expect: Axis | None, trusted: bool = False) -> Header | None:
    """The first row whose positions stand above numbers, before the measurements begin."""
    body = [grid.cells(row) for row in spread(range(len(grid) // 2, len(grid)), 3)]
    check_limit("rows", max(map(len, body), default=0), grid.where)  # a column may be a spectrum
    usual = sorted(map(filled, body))[len(body) // 2]
    numeric_rows = seen = 0
    for row in range(min(len(grid), MOST_TITLE_ROWS)):
        cells = grid.cells(row)
        if 2 * filled(cells) < usual < 50 and row + 1 < len(grid):  # a line of the preamble
            continue
        header = header_at(grid, row, expect, trusted)
        if header and not _stands_below_names(grid, header) and _stands_above_numbers(grid, header):
            return header
        shown = spread(cells, 9)
        numeric = 3 * sum(number(cell) is not None for cell in shown) >= 2 * len(shown)
        numeric_rows = numeric_rows + 1 if numeric else 0
        seen += len(cells) - cells.count("")
        if numeric_rows == 2 or seen > _MOST_TITLE_CELLS:
            break
    return None


def _stands_below_names(grid: Grid, header: Header) -> bool:
    """A few bare numbers, each under a name such as `fat`, are data."""
    bare = not (header.unit or header.words) and header.weight <= evidence.PHYSICAL
    if not header.row or not bare or len(header.columns) > 8:
        return False
    above = [grid.cell(header.row - 1, column) for column in header.columns]
    return len(set(above)) == len(above) and all(measurement(cell) is None for cell in above)


def _stands_above_numbers(grid: Grid, header: Header) -> bool:
    spans_table = len(header.cells) >= grid.width(len(grid) // 2)
    if header.row == 0 and header.weight >= evidence.PHYSICAL and spans_table:
        return True
    if header.row + 1 == len(grid):
        return header.row == 0 or header.weight >= evidence.WITH_UNIT
    rows = spread(range(header.row + 1, len(grid)), 9)
    columns = spread(header.columns, 9)
    cells = [grid.cell(row, column) for row in rows for column in columns]
    numbers = sum(number(cell) is not None for cell in cells)

    widest = max(map(grid.width, rows))
    full = 3 * len(header.cells) >= 2 * widest or len(header.columns) >= 8 or header.row == 0
    return full and numbers > 0.3 * sum(not is_gap(cell) for cell in cells) and 5 * numbers >= len(cells)


def header_at(grid: Grid, row: int, expect: Axis | None, trusted: bool = False) -> Header | None:
    """The best set of band columns in one row. Columns form a set when their names differ only in a number."""
    cells = grid.cells(row)
    below = grid.cells(row + 1, len(cells)) if row + 1 < len(grid) else [""] * len(cells)
    digits = [match[0] for cell in cells[:: 1 + len(cells) // 50] if (match := re.search(r"\d[\d.,]*", cell))]
    decimal = decimal_mark(digits) or grid.decimal or decimal_mark(below[:50])
    found = {column: place for column, cell in enumerate(cells) if (place := position(cell, decimal))}
    trusted = trusted or any(map(names_samples, cells[:20] + cells[-20:]))
    headers = []
    for (unit, words), members in _band_sets(found).items():
        columns = members if unit or words else _without_strays(members, found, below, expect)
        positions = np.array([found[column].value for column in columns])
        if np.abs(positions).max() > 1e9:
            continue
        header = Header(row, cells, columns, positions, unit, words, evidence.weight(positions, unit, expect))
        if _is_credible(header, below, expect, trusted) or _stands_beside_labels(grid, header):
            headers.append(header)
    if not headers:
        return None
    best = _with_odd_spellings(max(headers, key=lambda header: _rank(header, headers)), found)
    apart = (other for other in headers if other.columns[0] not in best.columns)
    others = [other for other in apart if 2 * len(other.columns) >= len(best.columns)]
    return replace(best, rivals=tuple(h for h in others if len(h.columns) > 3 or h.weight == best.weight))


def _rank(header: Header, headers: list[Header]) -> tuple[float, int, bool]:
    """A few lab values with a wavelength in their names, such as A420nm or K232, do not outrank a whole axis."""
    size, bare = len(header.columns), not header.words
    dwarfed = any(
        (size < 3 and len(other.columns) >= (4 if bare else 2) * size)
        or (len(other.columns) >= 4 * size and other.weight >= evidence.PHYSICAL)
        for other in headers
    )
    return header.weight - 3 * dwarfed, size * (1 + (bare and size > 2)), bare


def _stands_beside_labels(grid: Grid, header: Header) -> bool:
    """A few wavelengths above counts of their size, where another cell heads a column of repeated words."""
    if header.row or len(header.columns) > 16 or len(grid) < 5 or not evidence.is_physical(header.positions):
        return False
    for column in set(range(min(len(header.cells), 40))) - set(header.columns):
        title, *labels = (grid.cell(row, column) for row in range(min(len(grid), 200)))
        if measurement(title) is None and title not in labels and 2 * len(set(labels)) <= len(labels):
            return len(header.columns) > 1 and evidence.is_ordered(header.positions)
    return False


def _with_odd_spellings(header: Header, found: dict[int, Position]) -> Header:
    """With columns such as 1002 among 1000nm and 1004nm."""
    if len(header.columns) < 2:
        return header
    reach = 1.5 * np.abs(np.diff(np.sort(header.positions))).min()
    low, high = header.positions.min() - reach, header.positions.max() + reach
    known, unit = set(header.positions), header.unit
    columns = set(header.columns)
    for column, place in found.items():
        beside = header.columns[0] - 1 <= column <= header.columns[-1] + 1
        alike = place.words in ("", header.words) and (not place.unit or place.unit == (unit or place.unit))
        if beside and alike and low <= place.value <= high and place.value not in known:
            columns.add(column)
            unit = unit or place.unit
    ordered = sorted(columns)
    return replace(header, columns=ordered, positions=np.array([found[c].value for c in ordered]), unit=unit)


def _is_credible(header: Header, below: list[str], expect: Axis | None, trusted: bool) -> bool:
    positions = header.positions
    if evidence.holds(positions, expect):
        return True
    if len(positions) < 2:  # more often a remark, such as 'Wave:643nm', than a table of one band
        plain = not header.row and not header.words and number(below[header.columns[0]]) is not None
        return (
            plain
            and trusted
            and evidence.is_physical(positions)
            and bool(header.unit or len(header.cells) <= 4)
        )
    if header.unit:
        return True
    physical, ordered = evidence.is_physical(positions), evidence.is_ordered(positions)
    if header.words:
        return physical or (ordered and not _SAMPLE_WORDS.fullmatch(header.words))
    # Bare numbers could be the first spectrum of a table without a header.
    values = np.array([measurement(below[column]) for column in header.columns], dtype=float)
    three_even = len(positions) == 3 and physical and positions[1] == positions[::2].mean() != positions[0]
    if three_even or (evidence.is_even(np.sort(positions), 0.02) and (physical or ordered)):
        return physical or trusted or not evidence.resembles(positions, values)
    if not ordered and len(positions) > 64:
        return physical and not evidence.same_scale(positions, values)
    if trusted:
        return ordered or len(set(positions)) == len(positions) or physical
    many = len(positions) >= evidence.MANY_BANDS
    if physical and ordered and many:
        return not evidence.resembles(positions, values)
    whole = not np.any(positions % 1) and positions.min() >= 0 and len(set(positions)) == len(positions)
    if physical or (whole and ordered and positions.max() > len(positions) - 2):
        above_fractions = whole and ordered and bool(np.all(values % 1 > 0))
        return above_fractions or not evidence.same_scale(positions, values)
    return (
        ordered and many and evidence.is_even(positions, 0.25) and not evidence.resembles(positions, values)
    )


def _band_sets(found: dict[int, Position]) -> dict[tuple[StoredUnit, str], list[int]]:
    """Columns whose names differ only in a number, or in a name for each band, as in blue 475nm, red 668nm."""
    shared = Counter((place.unit, place.words) for place in found.values())
    sets: dict[tuple[StoredUnit, str], list[int]] = defaultdict(list)
    named: dict[StoredUnit, list[int]] = defaultdict(list)
    for column, (value, unit, words) in found.items():
        sets[unit, words].append(column)
        if words and shared[unit, words] <= 2 and (unit or value >= 100):
            named[unit].append(column)
    for unit, columns in named.items():
        positions = np.array([found[column].value for column in columns])
        distinct = len(set(positions)) == len(columns) > 1
        if distinct and (unit or (len(columns) > 3 and evidence.is_ordered(positions))):
            for column in columns:
                sets.pop((unit, found[column].words), None)
            sets[unit, "named"] = columns
    return sets


def _without_strays(
    columns: list[int], found: dict[int, Position], below: list[str], expect: Axis | None
) -> list[int]:
    """Less the few numbers, such as years, that head columns beside an even axis and far from it."""
    positions = np.array([found[column].value for column in columns])
    steps = np.abs(np.diff(positions))
    if len(steps) < 3:
        return columns
    breaks = np.flatnonzero(steps > 20 * np.median(steps)) + 1
    start = max((index for index in breaks if index <= min(_MOST_STRAYS, len(steps) // 2)), default=0)
    stop = min((i for i in breaks if i > start and i >= len(columns) - _MOST_STRAYS), default=len(columns))
    inner, strays = positions[start:stop], np.r_[positions[:start], positions[stop:]]
    if not len(strays) or len(inner) < 3 or (expect is not None and not evidence.holds(inner, expect)):
        return columns
    if np.any((strays > inner.min()) & (strays < inner.max())):
        return columns
    values = np.array([measurement(below[column]) for column in columns], dtype=float)
    sizes, usual = np.abs(np.r_[values[:start], values[stop:]]), np.abs(values[start:stop])
    alike = not np.any((sizes > 3 * usual.max()) | (3 * sizes < usual.min()))
    unlikely = (strays < 100) | ((strays % 1 == 0) & (strays >= 1980) & (strays <= 2050))
    signs = int(unlikely.all()) + (not alike) + (not evidence.is_ordered(positions))
    long = len(inner) > 10 and evidence.is_even(inner)
    return columns[start:stop] if (signs if long else unlikely.all() and signs > 1) else columns
