"""Tables with band positions down one column and a spectrum in each of the others.

The axis is a run of ordered numbers beside other numbers. So is a column of sample numbers or of sorted lab
values beside spectra in rows. It is therefore believed if it is named (by a title, a unit or a model), or else
if its numbers look like wavelengths. `table.read_grid` weighs it against the best header row.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_letters

import numpy as np

from bandwise.data import Axis, Floats, InputError, check_limit, listing, note, option
from bandwise.data.axis import StoredUnit
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import provenance_in
from bandwise.io.stored import Stored, named_columns, seems_percent
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import as_text, decimal_mark, filled, is_gap, measurement, number
from bandwise.io.tables.channels import channel_of, choose_channels
from bandwise.io.tables.grid import Grid, spread
from bandwise.io.tables.header import MOST_TITLE_ROWS
from bandwise.io.tables.titles import (
    SIGNAL_LETTERS,
    Position,
    converted,
    describes_bands,
    names_axis,
    names_counter,
    names_samples,
    position,
    quantity_of,
    says_percent,
    signal_of,
    unit_of,
)
from bandwise.io.tables.values import read_values

TITLE_ROWS = 3  # how far above the positions their title may stand
_DECLARATION = re.compile(r"(?i)#* ?([xy])[ _-]?units?[\t;,:= ]+([^\t;,]{1,40})")
_BAND_WORD = re.compile(r"x|wl|wn|wave\w*|lambda|spectrum")
_REPEATS_OF_A_LABEL = 6


@dataclass(frozen=True, eq=False)
class AxisColumn:
    column: int
    rows: range
    positions: Floats
    unit: StoredUnit
    title: str
    weight: float
    may_be_names: bool  # its cells are such as S1, S2, S4


def find_axis_column(grid: Grid, expect: Axis | None, trusted: bool = False) -> AxisColumn | None:
    """The likeliest column of positions: one of the first three that hold anything, or the last."""
    middle = grid.cells(len(grid) // 2)
    used = [column for column, cell in enumerate(middle) if cell.strip()]
    best = None
    for column in dict.fromkeys(used[:3] + used[-1:]) if len(used) > 1 else ():
        found = _axis_in(grid, column, expect, trusted and column == used[0], column == used[0])
        if found and (best is None or found.weight > best.weight):
            best = found
        if best and best.weight > evidence.PHYSICAL:
            break
    return best


def _axis_in(grid: Grid, column: int, expect: Axis | None, trusted: bool, first: bool) -> AxisColumn | None:
    """This column as the axis, with its weight of evidence, unless something rules it out."""
    rows = _body(grid, column)
    if len(rows) < (1 if expect else 2):
        return None
    above = [grid.cells(row, column + 1) for row in range(max(0, rows[0] - TITLE_ROWS), rows[0])][::-1]
    above = [cells for cells in above if filled(cells) <= grid.width(rows[0]) or not column]  # no preamble
    titles = [as_text(cells[column]) for cells in above]
    title = " ".join(filter(names_axis, titles)) or (_declared(grid, rows, "x") if first else "")
    # A column of text is a column of labels, beside spectra in rows; and their `x` is a coordinate.
    if len(title) < 2 and not trusted and all(_has_text(grid.cells(row), column) for row in spread(rows, 3)):
        return None
    titled_as_counter = bool(titles) and names_counter(titles[0])
    if not (first or title or titled_as_counter):  # only the first column needs no title
        return None
    positions, unit, words = _positions(grid, rows, column)
    known = positions[np.isfinite(positions)]
    if not len(known) or np.abs(known).max() > 1e9:
        return None
    expected, few = evidence.holds(known, expect), len(known) < evidence.MANY_BANDS
    if few and not expected and 0 < 1000 * np.abs(known).min() < known.max():
        return None  # a position above its values
    named = bool(title or unit) or expected
    sortable = named and len(set(known)) == len(known) and (few or evidence.is_even(np.sort(known)))
    if not (evidence.is_ordered(known) or sortable):
        if title:
            _refuse_repeats(grid, rows, positions, title)
        return None

    weight = evidence.weight(known, unit, expect)
    # Two columns that are long, or have no header, are an instrument's export of one scan.
    one_scan = grid.width(rows[0]) == 2 and (not few or (not titles and len(known) > 2))
    if evidence.is_counter(known) and not evidence.is_physical(known):  # 1, 2, 3 may as well number samples
        weight += evidence.CLEAR_LEAD * titled_as_counter
        credible = titled_as_counter or one_scan
    else:
        titled_otherwise = bool(titles and titles[0]) and filled(above[0]) > 1  # such as `lot` or `fat`
        # In the corner of a table, a title may speak of the row beside it: no band lies at 2, 5, 9 nm.
        fits_title = evidence.is_physical(known) or np.any(known % 1) or unit_of(title, known) == "cm-1"
        weight += (
            evidence.TITLE_BONUS * bool(fits_title) if title else -evidence.CLEAR_LEAD * titled_otherwise
        )
        credible = weight > evidence.COUNTED and len(known) > 2
        if few and not evidence.is_even(known):  # a sorted measurement has its neighbour's size
            beside = np.array([measurement(grid.cell(row, column + 1)) for row in rows], float)
            credible = credible and not evidence.same_scale(positions, beside)
        if one_scan and not titles and np.ptp(np.diff(known)) < 0.02 * abs(known[1] - known[0]):
            credible = True  # even steps in any unit
    if not (named or rows[0]) and evidence.is_counter(known) and _runs_across(grid, rows, column):
        credible = False  # sample numbers, in a table without a header
    if not (named or credible or trusted):
        return None
    band_word = names_counter(words) or (evidence.is_physical(known) and _BAND_WORD.fullmatch(words))
    # Enough names such as s1, s2, s3 hold any numbered bands by chance.
    may_be_names = (
        bool(words) and not (unit or band_word) and (not expected or any(map(names_samples, titles)))
    )
    if not unit and (other := converted(title, positions)):
        positions, unit = other
    return AxisColumn(column, rows, positions, unit or unit_of(title, known), title, weight, may_be_names)


def _runs_across(grid: Grid, rows: range, column: int) -> bool:
    """Whether the values are smoother along the rows than down the columns."""
    width = grid.width(rows[0])
    split = (grid.cells(row, width)[column + 1 : min(width, 60)] for row in rows[:60])
    patch = np.array([[number(cell) for cell in cells] for cells in split], float)
    if min(patch.shape) < 6:
        return False
    down, across = (np.median(np.nan_to_num(np.abs(np.diff(patch, 2, axis)))) for axis in (0, 1))
    return bool(2 * across < down)


def _declared(grid: Grid, rows: range, which: str) -> str:
    """What a preamble line such as 'YUNITS,%T' says."""
    lines = (_DECLARATION.match(grid.line(row)) for row in range(rows[0]))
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
    if not 0 <= edge - outwards < len(grid) or not 0 <= edge < len(grid):
        return edge
    inner, outer = number(grid.cell(edge - outwards, column)), number(grid.cell(edge, column))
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


def _positions(grid: Grid, rows: range, column: int) -> tuple[Floats, StoredUnit, str]:
    """NaN where a cell is no position; and the unit and other words of the first cell."""
    cells = grid.column(rows, column)
    decimal = decimal_mark(spread(cells, 20)) or grid.decimal or decimal_mark(grid.cells(rows[0])[:20])
    # Names such as s1, s2 are plain numbers without their letters.
    digits = cells.strip(f"{ascii_letters} _-.,") if cells[0][:1].isalpha() else cells
    values, odd, _ = digits.numbers(lambda _: None, decimal or ".")
    places = (position(cell, decimal) for cell in cells.take(odd))
    values[odd] = [place.value if place else np.nan for place in places]
    _, unit, words = position(cells[0], decimal) or Position(0, "", "")
    return values, unit, words


def _refuse_repeats(grid: Grid, rows: range, positions: Floats, title: str) -> None:
    seen = set()
    for row, value in zip(rows, positions, strict=True):
        if value in seen:
            raise InputError(
                f"{grid.where}, {grid.place(row)}: {value:g} comes again under '{title}', as where spectra are "
                "stacked one below another. Add a column that names each, or give each its own row, column or file."
            )
        seen.add(value)


def read_columns(grid: Grid, axis: AxisColumn, options: ReadOptions) -> Stored:
    rows = axis.rows
    check_limit("bands", len(rows), grid.where)
    if not np.isfinite(axis.positions).all():
        raise grid.no_position(rows[int(np.argmin(np.isfinite(axis.positions)))], axis.column)
    width = max(map(grid.width, spread(rows)))
    heading = grid.cells(rows[0] - 1, width) if rows[0] else [""] * width
    columns = [column for column in range(width) if column != axis.column]
    columns = _without_remarks(grid, rows, _without_counters(grid, axis, columns, heading))
    values = read_values(grid, rows, columns, width, heading).T
    kept = [i for i, column in enumerate(columns) if _is_spectrum(grid, axis, values[i], column, heading)]
    if len(columns) == 1 and not np.isnan(values).all():  # whatever the line above it says
        kept = [0]
    titles = [as_text(heading[columns[index]]) for index in kept]
    bracketed = rows[0] > 1 and all(re.fullmatch(r"\[.*\]|\(.*\)", title) for title in titles)
    if bracketed:  # units, under the titles proper
        titles = [f"{grid.cell(rows[0] - 2, columns[i])} {as_text(heading[columns[i]])}" for i in kept]
    if rows[0] > 1 and len(set(titles)) == 1 < len(
        titles
    ):  # one unit for all, perhaps under the channels' titles
        above = [grid.cell(rows[0] - 2, columns[index]) for index in kept]
        titles = above if all(map(channel_of, above)) else titles
    if not kept:
        raise InputError(f"{grid.where} has band positions but no values. Export it again with its data.")
    chosen = choose_channels(values[kept], titles, options.signal, grid.where)
    one_of_several = len(chosen.rows) < len(kept)
    signal_title = chosen.title if signal_of(chosen.title) else _declared(grid, rows, "y")
    kept = [kept[row] for row in chosen.rows]
    columns, values = [columns[index] for index in kept], values[kept]
    _check_commas(grid, rows)
    signal = signal_of(signal_title)
    if len(titles) == 1 and axis.title.casefold() in ("nm", "cm-1"):
        signal = signal or SIGNAL_LETTERS.get(titles[0])
    quantity = quantity_of(axis.title, signal_title, *titles[: len(columns) == 1])
    untitled = bracketed or one_of_several or (signal is not None and any(titles))
    meta = _meta(grid, axis, columns, values, skip_last=untitled)
    if not (meta and any(titles)) and not signal and not options.layout:
        _check_scales(grid, columns, values)
    if chosen.computed is not None:
        values = chosen.computed[None]
    if len(columns) == 1:
        named = {name.casefold() for name in meta}
        meta |= {
            name: cells
            for name, cells in provenance_in(map(grid.line, range(rows[0]))).items()
            if name not in named
        }
    order = evidence.band_order(axis.positions)
    percent = says_percent(signal_title) or seems_percent(values, signal)
    places = [f"column {column + 1}" for column in columns]
    return Stored(
        values[:, order], axis.positions[order], axis.unit, meta, signal, percent, (), places, quantity
    )


def _without_counters(grid: Grid, axis: AxisColumn, columns: list[int], heading: list[str]) -> list[int]:
    """Less what stands left of the axis, unless the axis comes last."""
    if all(column < axis.column or not grid.cell(axis.rows[0], column) for column in columns[-2:]):
        return [column for column in columns if not names_counter(heading[column])] or columns
    return [column for column in columns if column > axis.column]


def _without_remarks(grid: Grid, rows: range, columns: list[int]) -> list[int]:
    """Less a last column that holds text and no number."""
    if len(columns) < 2 or any(number(grid.cell(row, columns[-1])) is not None for row in rows):
        return columns
    if all(is_gap(grid.cell(row, columns[-1])) for row in rows):
        return columns
    note(f"{grid.where}: column {columns[-1] + 1} holds only text, and is left out.")
    return columns[:-1]


def _is_spectrum(grid: Grid, axis: AxisColumn, values: Floats, column: int, heading: list[str]) -> bool:
    """False for an empty column, and for the axis again, as in exports of x, y pairs."""
    if describes_bands(heading[column]):
        return False
    if np.isnan(values).all():
        return bool(heading[column].strip()) and heading[column].strip() != axis.title
    if values[0] == axis.positions[0] and np.array_equal(values, axis.positions):
        return False
    if not names_axis(heading[column]) or len(heading[column].strip()) < 2:
        return True
    if heading[column].strip() == heading[axis.column].strip():
        raise InputError(
            f"{grid.where}: columns {axis.column + 1} and {column + 1} give different band positions. "
            "Save the spectra of each axis as their own file, and read the folder."
        )
    return not evidence.is_ordered(values)


def _check_scales(grid: Grid, columns: list[int], values: Floats) -> None:
    """A few unnamed columns of very different size are one scan's counts and result, not several samples."""
    sizes = np.abs(np.nan_to_num(values)).mean(axis=1)
    if 1 < len(columns) <= 4 and sizes.max() > 15 * sizes.min():
        raise InputError(
            f"{grid.where}: columns {listing(column + 1 for column in columns)} have no names and differ much in "
            f"size. Head them as in Reference, Sample, Absorbance; or, for spectra, give {option('layout', 'columns')}."
        )


def _check_commas(grid: Grid, rows: range) -> None:
    """Commas as both separator and decimal mark make each number look like two whole ones."""
    lines = [grid.line(row) for row in spread(rows, 50)]
    if grid.separator != "," or not all(re.fullmatch(r"[-\d, ]+", line) for line in lines):
        return
    zeros = all(re.search(r",\s*-?0,", line) for line in lines) and grid.width(rows[0]) <= 4
    if zeros or any(re.search(r",0\d", line) for line in lines):
        raise InputError(
            f"{grid.where}, {grid.place(rows[0])}: commas seem to be both the separator and the decimal mark. "
            "Export it with semicolons between the columns, or with decimal points."
        )


def _meta(
    grid: Grid, axis: AxisColumn, columns: list[int], values: Floats, skip_last: bool
) -> dict[str, Sequence[str]]:
    """Rows just above or below the bands that have a cell for most spectra."""
    rows, found = axis.rows, []
    reach = 1 if len(columns) == 1 else MOST_TITLE_ROWS
    for side, edge in ((range(rows[0] - 1, -1, -1), 0), (range(rows[-1] + 1, len(grid)), -1)):
        for row in side[:reach]:
            cells = grid.cells(row, columns[-1] + 1)
            texts = [as_text(cells[column]) for column in columns]
            corner = as_text(cells[axis.column])
            if not any(texts) and len(columns) > 1 and columns[1] == axis.column + 3:  # names over x, y pairs
                corner, texts = "", [as_text(cells[column - 1]) for column in columns]
            beside = row in (rows[0] - 1, rows[-1] + 1)
            if beside and _is_damaged_band(grid, axis, row, texts, values[:, :: -1 if edge else 1]):
                raise grid.no_position(row, axis.column)
            if beside and not edge and not any(texts):
                continue  # the axis title on a row of its own, as pandas writes it
            gap = grid.follows_blank(max(row, row - side.step))
            apart = gap and (bool(edge) or not beside) and not (all(texts) and len(texts) > 3)
            if apart or 2 * sum(map(bool, texts)) <= len(texts) - beside or (edge and len(columns) == 1):
                break
            if not (skip_last and row == rows[0] - 1) and set(texts) != {"-"}:
                found.append((row, _row_name(corner, texts), texts))
    found.sort()
    if repeated := [row for row, name, _ in found if re.fullmatch(r"(?i)totals?|sum|mean|average", name)]:
        note(f"{grid.where}: {listing(map(grid.place, repeated))} sums up the bands, and is not read as one.")
    return named_columns((name, texts) for _, name, texts in found)


def _is_damaged_band(grid: Grid, axis: AxisColumn, row: int, texts: list[str], inwards: Floats) -> bool:
    """Whether a row beside the bands continues the spectra, though its first cell is no position."""
    numbers, edge = np.array([number(text) for text in texts], float), inwards[:, :1]
    noise = np.abs(np.diff(inwards[:, :8])).max(axis=1, initial=0)
    if not np.all(np.abs(numbers - edge[:, 0]) <= 0.2 * np.abs(edge[:, 0]) + 2 * noise):
        return False
    if len(texts) == 1 and 0 < row < axis.rows[0]:
        title, beside = grid.cells(row - 1, axis.column + 2)[axis.column : axis.column + 2]
        if len(title) > 1 and names_axis(title) and beside.strip() and number(beside) is None:
            return True  # it stands below the header
    # A row of lab values has a name. Whole numbers are sample numbers, unless the spectra are counts.
    named = re.fullmatch(r"[^\W\d]\D*", corner := grid.cell(row, axis.column)) and measurement(corner) is None
    counts = not np.any(edge % 1) and not (len(texts) > 1 and evidence.is_counter(numbers))
    return not named and bool(np.any(numbers % 1) or counts)


def _row_name(corner: str, texts: list[str]) -> str:
    if corner and not names_axis(corner) and not names_counter(corner) and position(corner) is None:
        return corner.rstrip(": ")
    return "label" if len(texts) >= _REPEATS_OF_A_LABEL * len(set(texts)) > _REPEATS_OF_A_LABEL else ""
