"""A table's cells, kept as whole lines so that NumPy's parser reads the numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import TypeVar

import numpy as np

from bandwise.data import Floats, InputError, check_limit
from bandwise.io.tables.cells import as_text, decimal_mark, is_doubtful, measurement, number

INNER_SEPARATOR = "\x1f"  # stands for a separator that is part of a cell
BLOCK_CELLS = 10_000  # a gap sends only its own block down the slow path
LARGE = 10_000_000  # values from which the compiled parser repays the import of numba

T = TypeVar("T")


def spread(items: Sequence[T], count: int = 7) -> Sequence[T]:
    """A few of the items, from first to last."""
    if len(items) <= count:
        return items
    return [items[index * (len(items) - 1) // (count - 1)] for index in range(count)]


@dataclass(frozen=True)
class Grid:
    """The rows that hold something, without quotes."""

    lines: list[str]
    line_numbers: Sequence[int]
    separator: str
    where: str
    decimal: str | None = None  # as the user gave it
    row_word: str = "line"

    @classmethod
    def of_lines(cls, lines: list[str], numbers: Sequence[int], separator: str, where: str) -> Grid:
        blank = separator + " \t\0\x1a\u00a0"
        kept = [row for row, line in enumerate(lines) if line.lstrip(blank)]
        if len(kept) < len(lines):
            lines, numbers = [lines[row] for row in kept], [numbers[row] for row in kept]
        return cls(lines, numbers, separator, where)

    @classmethod
    def of_cells(cls, rows: Iterable[Iterable[str]], where: str, first: int = 1) -> Grid:
        lines = ["\t".join(cell.replace("\t", INNER_SEPARATOR) for cell in row) for row in rows]
        return replace(cls.of_lines(lines, range(first, first + len(lines)), "\t", where), row_word="row")

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Sequence[int]) -> Grid:
        numbers = [self.line_numbers[row] for row in rows]
        return replace(self, lines=[self.lines[row] for row in rows], line_numbers=numbers)

    def transposed(self) -> Grid:
        columns = zip_longest(*map(self.cells, range(len(self))), fillvalue="")
        return replace(self.of_cells(columns, self.where), decimal=self.decimal, row_word="column")

    def place(self, row: int) -> str:
        return f"{self.row_word} {self.line_numbers[row]}"

    def width(self, row: int) -> int:
        return self.lines[row].count(self.separator) + 1

    def cells(self, row: int, width: int = 0) -> list[str]:
        """A row's cells, padded to at least `width`."""
        line = self.lines[row]
        cells = line.split(self.separator)
        if INNER_SEPARATOR in line:
            cells = [cell.replace(INNER_SEPARATOR, self.separator) for cell in cells]
        return cells + [""] * (width - len(cells))

    def cell(self, row: int, column: int) -> str:
        cells = self._first_cells(self.lines[row], column + 1)
        return cells[column].replace(INNER_SEPARATOR, self.separator).strip() if column < len(cells) else ""

    def _first_cells(self, line: str, count: int) -> list[str]:
        """At least `count` whole cells, where the line has them, mostly without copying the rest of it."""
        cells = line[: 40 * count].split(self.separator, count)
        return cells if len(cells) > count else line.split(self.separator, count)

    def texts(self, rows: Sequence[int], columns: Sequence[int], width: int) -> list[list[str]]:
        """Columns as text. Those near either end of a wide row are cut off without splitting the rest."""
        left = max((column + 1 for column in columns if column < width / 2), default=0)
        right = min((column for column in columns if column >= width / 2), default=width)
        result: list[list[str]] = [[] for _ in columns]
        separator = self.separator
        for row in rows if columns else ():
            line = self.lines[row]
            if right < width and self.width(row) != width:
                first = last = line.split(separator) + [""] * width
                shift = 0
            else:
                first = self._first_cells(line, left) + [""] * left
                last, shift = line.rsplit(separator, width - right) if right < width else [], right - 1
            for cells, column in zip(result, columns, strict=True):
                cells.append(first[column] if column < left else last[column - shift])
        for cells in result:
            clean = {cell: as_text(cell.replace(INNER_SEPARATOR, separator)) for cell in set(cells)}
            cells[:] = [clean[cell] for cell in cells]
        return result

    def numbers(
        self, rows: Sequence[int], columns: Sequence[int], width: int, names: Sequence[str]
    ) -> Floats:
        """Rising `columns` as numbers, from rows that may hold nothing past `width`."""
        check_limit("values in memory", len(rows) * len(columns), self.where)
        decimal = self.decimal or self._decimal(rows, columns)
        values = np.empty((len(rows), len(columns)))
        left: Sequence[int] = range(len(rows))
        if values.size >= LARGE and columns[-1] - columns[0] < len(columns) and self.separator in ",;\t|":
            from bandwise.io.tables.large import parse_rows

            lines = [self.lines[row] for row in rows]
            mark = INNER_SEPARATOR if decimal == self.separator else decimal
            left = np.flatnonzero(
                ~parse_rows(lines, self.separator, mark, columns[0], width, values)
            ).tolist()
        odd: list[int] = []
        step = max(1, BLOCK_CELLS // width)
        for start in range(0, len(left), step):
            block = left[start : start + step]
            try:
                values[block] = self._clean_numbers([rows[index] for index in block], columns, width, decimal)
            except ValueError:
                for index in block:
                    values[index] = self._row_numbers(rows[index], columns, width, decimal, names)
                odd += [index for index in block if np.any(np.abs(values[index]) >= 1000)]
        if odd and not self.decimal and np.mean(np.abs(values) < 20) > 0.5:
            for index in odd:
                self._check_grouping(rows[index], np.array(columns)[np.abs(values[index]) >= 1000])
        return values

    def _check_grouping(self, row: int, columns: Iterable[int]) -> None:
        """Among small values, 1.234 in a table of decimal commas is hardly over a thousand."""
        for column in columns:
            if re.fullmatch(r"-?\d+([.,])\d{3}(?:\1\d{3})*", cell := self.cell(row, column)):
                raise InputError(
                    f"{self.where}, {self.place(row)}, column {column + 1}: '{cell}' seems to have another decimal "
                    "mark than the other values. Correct it; or, if it groups thousands, give --decimal."
                )

    def _clean_numbers(self, rows: Sequence[int], columns: Sequence[int], width: int, decimal: str) -> Floats:
        separator, before, after = self.separator, columns[0], width - 1 - columns[-1]
        lines = [self.lines[row] for row in rows]
        if before:
            lines = [line.split(separator, before)[-1] for line in lines]
        if after:
            lines = [line.rsplit(separator, after)[0] for line in lines]
        span = columns[-1] - before + 1
        if (span != len(columns) or span == 1) and any(self.width(row) != width for row in rows):
            raise ValueError("ragged rows")
        if decimal == ",":
            if any("." in line for line in lines):
                raise ValueError("points that may group thousands")
            lines = [line.replace(INNER_SEPARATOR if separator == "," else ",", ".") for line in lines]
        if not all(lines):
            raise ValueError("empty rows")
        picked = None if span == len(columns) else [column - before for column in columns]
        values = np.loadtxt(lines, delimiter=separator, comments=None, usecols=picked, ndmin=2)
        if values.shape != (len(rows), len(columns)):
            raise ValueError("rows of another width")
        return values

    def _row_numbers(
        self, row: int, columns: Sequence[int], width: int, decimal: str, names: Sequence[str]
    ) -> list[float]:
        cells = self.cells(row, width)
        self.check_width(row, cells, width)
        simple = "_" not in self.lines[row] and decimal == "."
        values = []
        for column in columns:
            try:
                value = float(cells[column]) if simple else measurement(cells[column], decimal)
            except ValueError:
                value = measurement(cells[column], decimal)
            if value is None:
                name = f" ({names[column].strip()})" if column < len(names) and names[column].strip() else ""
                raise InputError(
                    f"{self.where}, {self.place(row)}, column {column + 1}{name}: "
                    f"{cells[column].strip()[:40]!r} is not a number. Correct it, or leave the cell empty."
                )
            values.append(value)
        return values

    def check_width(self, row: int, cells: list[str], width: int) -> None:
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{self.where}, {self.place(row)} has {len(cells)} cells where the table has {width} columns. "
                f"Put quotes around any cell that contains {self.separator!r}, or name every column."
            )

    def _decimal(self, rows: Sequence[int], columns: Sequence[int]) -> str:
        """The decimal mark: from a few cells where they settle it, otherwise from many more."""
        cells: list[tuple[int, str]] = []
        for count in (5, 200):
            cells = []
            for row in spread(rows, count):
                split = self.cells(row, columns[-1] + 1)
                cells += [(row, split[column].strip()) for column in spread(columns, count)]
            if mark := decimal_mark(cell for _, cell in cells):
                return mark
        row, doubtful = next(((row, cell) for row, cell in cells if is_doubtful(cell)), (0, ""))
        # Counts such as 987 beside 1.234 hint at grouping; so does a comma where fields are not set apart by ';'.
        hundreds = any(len(cell) == 3 and cell.isdigit() for _, cell in cells)
        if "," in doubtful:
            if self.separator == ";" and not hundreds:
                return ","
        elif not (doubtful and hundreds and self.separator == ";"):
            return "."
        raise InputError(
            f"{self.where}, {self.place(row)}: '{doubtful}' could be {number(doubtful):g} or "
            f"{doubtful.replace(',', '').replace('.', '')}. Say which with --decimal point or --decimal comma."
        )
