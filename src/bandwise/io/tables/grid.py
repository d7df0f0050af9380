"""A table's cells, kept as whole lines so that no number becomes a Python object."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise, repeat, zip_longest
from typing import TypeVar

from bandwise.data import InputError
from bandwise.io.tables.cells import as_text, measurement

INNER_SEPARATOR = "\x1f"  # stands for a separator that is part of a cell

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
        return self.places([row])[0]

    def places(self, rows: Sequence[int]) -> list[str]:
        return [f"{self.row_word} {self.line_numbers[row]}" for row in rows]

    def follows_blank(self, row: int) -> bool:
        return self.line_numbers[row] > self.line_numbers[row - 1] + 1

    def is_prose(self, row: int) -> bool:
        return self.separator not in self.lines[row] and measurement(self.lines[row]) is None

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
        cells = self.lines[row].split(self.separator, column + 1)
        return cells[column].replace(INNER_SEPARATOR, self.separator).strip() if column < len(cells) else ""

    def column(self, rows: Sequence[int], column: int) -> list[str]:
        """The `cell` of many rows."""
        (cells,) = self._from_start([self.lines[row] for row in rows], [column])
        if INNER_SEPARATOR in "".join(cells):
            cells = [cell.replace(INNER_SEPARATOR, self.separator) for cell in cells]
        return list(map(str.strip, cells))

    def texts(self, rows: Sequence[int], columns: Sequence[int], width: int) -> list[list[str]]:
        """Rising columns as text. Each is reached from the nearer end, without splitting the bands between."""
        lines = [self.lines[row] for row in rows]
        left = [column for column in columns if column < width / 2]
        right = columns[len(left) :]
        found = self._from_start(lines, left)
        if right:
            ends = [self._from_column(line, right[0]) for line in lines]
            found += self._from_start(ends, [column - right[0] for column in right])
        clean = {cell: as_text(cell.replace(INNER_SEPARATOR, self.separator)) for cell in set().union(*found)}
        return [[clean[cell] for cell in cells] for cells in found]

    def _from_start(self, lines: list[str], columns: Sequence[int]) -> list[list[str]]:
        """Rising columns as they stand. The lines are not read any further."""
        if not columns:
            return []
        mark = re.escape(self.separator)
        skips = (column - before - 1 for before, column in pairwise([-1, *columns]))
        pattern = "".join(
            f"(?:[^{mark}]*+{mark}?){{{skip}}}" * bool(skip) + f"([^{mark}]*+){mark}?" for skip in skips
        )
        matches = filter(None, map(re.compile(pattern).match, lines))  # every line matches
        cells = list(chain.from_iterable(map(re.Match.groups, matches)))
        return [cells[index :: len(columns)] for index in range(len(columns))]

    def _from_column(self, line: str, column: int) -> str:
        count = line.count(self.separator) + 1 - column
        return self.separator.join(line.rsplit(self.separator, count)[1:]) if count > 0 else ""

    def only(self, rows: Sequence[int], columns: Sequence[int], width: int) -> list[str] | None:
        """The lines with only these rising columns. A row of another width gives a line of another, or None."""
        separator, before, after = self.separator, columns[0], width - 1 - columns[-1]
        lines = [self.lines[row] for row in rows]
        if before + len(columns) + after == width and len(columns) > 1:
            lines = [line.split(separator, before)[-1] for line in lines] if before else lines
            return [line.rsplit(separator, after)[0] for line in lines] if after else lines
        if set(map(str.count, lines, repeat(separator))) != {width - 1}:
            return None
        cells = separator.join(lines).split(separator)
        return list(map(separator.join, zip(*(cells[column::width] for column in columns), strict=True)))

    def no_position(self, row: int, column: int) -> InputError:
        return InputError(
            f"{self.where}, {self.place(row)}, column {column + 1}: {self.cell(row, column)[:40]!r} is no "
            "band position. Correct it, or save each table as its own file."
        )

    def check_width(self, row: int, cells: list[str], width: int) -> None:
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{self.where}, {self.place(row)} has {len(cells)} cells where the table has {width} columns. "
                f"Put quotes around any cell that contains {self.separator!r}, or name every column."
            )
