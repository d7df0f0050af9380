"""Tables with band positions down one column and a spectrum in each of the others."""

import re

import numpy as np

from bandwise.data import Floats, InputError, Signal, check_limit, listing, note
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored, named_columns, seems_percent
from bandwise.io.tables import evidence
from bandwise.io.tables.axis_column import AxisColumn, declared, no_position
from bandwise.io.tables.cells import as_text, is_gap, measurement, number
from bandwise.io.tables.grid import Grid, spread
from bandwise.io.tables.header import MOST_TITLE_ROWS
from bandwise.io.tables.titles import (
    SIGNAL_LETTERS,
    describes_bands,
    names_axis,
    names_counter,
    position,
    says_percent,
    signal_of,
)
from bandwise.io.tables.values import read_values

_AUXILIARY = re.compile(
    r"(?i)(?<![a-z])(?:ref(?:erence)?|dark|white|signal|raw|counts?|intensity|(?:ir)?rad(?:iance)?|error"
    r"|std ?(?:dev)?|sigma|pixel|target)(?![a-z]|[ _-]?\d)|^sample$"
)
_REPEATS_OF_A_LABEL = 6


def read_columns(grid: Grid, axis: AxisColumn, options: ReadOptions) -> Stored:
    rows = axis.rows
    check_limit("bands", len(rows), grid.where)
    if not np.isfinite(axis.positions).all():
        raise no_position(grid, rows[int(np.argmin(np.isfinite(axis.positions)))], axis.column)
    width = max(map(grid.width, spread(rows)))
    heading = grid.cells(rows[0] - 1, width) if rows[0] else [""] * width
    columns = [column for column in range(width) if column != axis.column]
    columns = _without_remarks(grid, rows, _without_counters(grid, axis, columns, heading))
    values = read_values(grid, rows, columns, width, heading).T
    kept = [
        index
        for index in range(len(columns))
        if _is_spectrum(grid, axis, values[index], columns[index], heading)
    ]
    titles = [as_text(heading[columns[index]]) for index in kept]
    bracketed = rows[0] > 1 and all(re.fullmatch(r"\[.*\]|\(.*\)", title) for title in titles)
    if bracketed:  # units, under the titles proper
        titles = [
            f"{grid.cell(rows[0] - 2, columns[i])} {unit}" for i, unit in zip(kept, titles, strict=True)
        ]
    kept, signal_title = _one_signal(kept, titles, options.signal)
    signal_title = signal_title if signal_of(signal_title) else declared(grid, rows, "y")
    if not kept:
        raise InputError(f"{grid.where} has band positions but no values. Export it again with its data.")
    columns, values = [columns[index] for index in kept], values[kept]
    _check_commas(grid, rows)
    signal = signal_of(signal_title)
    if len(titles) == 1 and axis.title.casefold() in ("nm", "cm-1"):
        signal = signal or SIGNAL_LETTERS.get(titles[0])
    meta = _meta(grid, axis, columns, values, skip_last=bracketed or (signal is not None and any(titles)))
    if not (meta and any(titles)) and not signal and not options.layout:
        _check_scales(grid, columns, values)
    order = evidence.band_order(axis.positions)
    percent = says_percent(signal_title) or seems_percent(values, signal)
    places = [f"column {column + 1}" for column in columns]
    return Stored(values[:, order], axis.positions[order], axis.unit, meta, signal, percent, (), places)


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


def _one_signal(kept: list[int], titles: list[str], wanted: Signal | None) -> tuple[list[int], str]:
    """Of one scan's result, reference and raw columns, the result; and the title that names the signal."""
    signals = [signal_of(title) for title in titles]
    if len(set(signals)) == 1:
        return kept, titles[0]
    if not titles or not all(
        signal or _AUXILIARY.search(t) for signal, t in zip(signals, titles, strict=True)
    ):
        return kept, ""
    chosen = wanted if wanted and wanted in signals else min(filter(None, signals), key="counts".__eq__)
    return [index for index, signal in zip(kept, signals, strict=True) if signal == chosen], titles[
        signals.index(chosen)
    ]


def _check_scales(grid: Grid, columns: list[int], values: Floats) -> None:
    """A few unnamed columns of very different size are one scan's counts and result, not several samples."""
    sizes = np.abs(np.nan_to_num(values)).mean(axis=1)
    if 1 < len(columns) <= 4 and sizes.max() > 15 * sizes.min():
        raise InputError(
            f"{grid.where}: columns {listing(column + 1 for column in columns)} have no names and differ much in "
            "size. Head them as in Reference, Sample, Absorbance; if each is a spectrum, give --layout columns."
        )


def _check_commas(grid: Grid, rows: range) -> None:
    """Commas as both separator and decimal mark make each number look like two whole ones."""
    lines = [grid.lines[row] for row in spread(rows, 50)]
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
) -> dict[str, list[str]]:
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
            numbers = np.array([number(text) for text in texts], float)
            worded = re.fullmatch(r"\D+", corner) and measurement(corner) is None
            if (
                beside
                and not worded
                and np.any(numbers % 1 > 0)
                and np.allclose(numbers, values[:, edge], rtol=0.2)
            ):
                raise no_position(grid, row, axis.column)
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


def _row_name(corner: str, texts: list[str]) -> str:
    if corner and not names_axis(corner) and not names_counter(corner) and position(corner) is None:
        return corner.rstrip(": ")
    return "label" if len(texts) >= _REPEATS_OF_A_LABEL * len(set(texts)) > _REPEATS_OF_A_LABEL else ""
