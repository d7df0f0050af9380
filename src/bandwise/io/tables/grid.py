"""A table's cells: its text in one array, and where each cell begins. Columns are read without a step per row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, TypeVar, overload

import numpy as np

from bandwise.data import Array, Indices, InputError
from bandwise.data.blocks import row_blocks
from bandwise.data.threads import in_threads
from bandwise.io.tables.cells import as_texts, measurement
from bandwise.io.tables.lines import INNER_BREAKS, INNER_QUOTE, INNER_SEPARATOR, Lines, as_record, decoded
from bandwise.io.texts import Texts

_BLANK = ' "\t\0\x1a\u00a0'

T = TypeVar("T")
Rows = Sequence[int] | Indices


@overload
def spread(items: Sequence[T], count: int = 7) -> list[T]: ...
@overload
def spread(items: Indices, count: int = 7) -> list[int]: ...
def spread(items: Any, count: int = 7) -> list[Any]:
    """A few of the items, from first to last."""
    if len(items) <= count:
        return list(items)
    return [items[index * (len(items) - 1) // (count - 1)] for index in range(count)]


def indices(rows: Rows) -> Indices:
    """NumPy would go through a range one number at a time."""
    return (
        np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else np.asarray(rows, np.intp)
    )


@dataclass(frozen=True, eq=False)
class Places(Sequence[str]):
    """Such as 'line 7', spelled only when asked for."""

    word: str
    numbers: Indices

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[str]:
        return iter([f"{self.word} {number}" for number in self.numbers.tolist()])

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Places: ...
    def __getitem__(self, index: int | slice) -> str | Places:
        numbers = self.numbers[index]
        return Places(self.word, numbers) if isinstance(index, slice) else f"{self.word} {numbers}"


@dataclass(frozen=True, eq=False)
class Grid:
    """The rows that hold something. Cells are given without the quotation marks around them."""

    content: Array  # UTF-8
    starts: Indices  # as `Lines.cell_starts` gives them
    firsts: Indices  # each row's first cell
    widths: Indices
    line_numbers: Indices
    separator: str
    where: str
    decimal: str | None = None  # as the user gave it
    row_word: str = "line"

    @classmethod
    def of_lines(cls, lines: Lines, separator: str, where: str, first: int = 1) -> Grid:
        content, starts = lines.content, lines.cell_starts(separator)
        firsts = np.searchsorted(starts, lines.starts)
        numbers = np.arange(first, first + len(lines))
        grid = cls(content, starts, firsts[:-1], np.diff(firsts), numbers, separator, where)
        return grid.without(lines.made_of(separator + _BLANK))

    @classmethod
    def of_cells(cls, rows: Iterable[Iterable[str]], where: str, first: int = 1) -> Grid:
        lines = Lines.of(as_record(row, "\t") for row in rows)
        return replace(cls.of_lines(lines, "\t", where, first), row_word="row")

    def __len__(self) -> int:
        return len(self.firsts)

    def take(self, rows: Rows) -> Grid:
        at = indices(rows)
        return replace(
            self, firsts=self.firsts[at], widths=self.widths[at], line_numbers=self.line_numbers[at]
        )

    def without(self, rows: Rows) -> Grid:
        return self.take(np.delete(np.arange(len(self)), rows)) if len(rows) else self

    def under_empty_row(self) -> Grid:
        firsts, widths = np.r_[len(self.starts) - 2, self.firsts], np.r_[1, self.widths]
        return replace(self, firsts=firsts, widths=widths, line_numbers=np.r_[0, self.line_numbers])

    def transposed(self) -> Grid:
        columns = zip_longest(*map(self.cells, range(len(self))), fillvalue="")
        return replace(self.of_cells(columns, self.where), decimal=self.decimal, row_word="column")

    def place(self, row: int) -> str:
        return self.places([row])[0]

    def places(self, rows: Rows) -> Places:
        return Places(self.row_word, self.line_numbers[indices(rows)])

    def follows_blank(self, rows: Any) -> Any:
        """For one row or an array of them."""
        return self.line_numbers[rows] > self.line_numbers[rows - 1] + 1

    def prose(self, rows: Indices) -> list[int]:
        """Those of the rows that are one cell of text."""
        return [row for row in rows[self.widths[rows] == 1].tolist() if measurement(self.line(row)) is None]

    def repeats(self, row: int) -> list[int]:
        """The later rows that are this one again."""
        rows = row + 1 + np.flatnonzero(self.widths[row + 1 :] == self.widths[row])
        last = self.width(row) - 1
        alike = rows[self.column(rows, last).equal(self.cell(row, last))]
        return [other for other in alike.tolist() if self.line(other) == self.line(row)]

    def width(self, row: int) -> int:
        return int(self.widths[row])

    def line(self, row: int) -> str:
        first = self.firsts[row]
        return self._text(first, first + self.widths[row])

    def cells(self, row: int, width: int = 0) -> list[str]:
        """A row's cells, padded to at least `width`."""
        line = self.line(row)
        cells = line.split(self.separator)
        if INNER_SEPARATOR in line:
            cells = [cell.replace(INNER_SEPARATOR, self.separator) for cell in cells]
        return cells + [""] * (width - len(cells))

    def cell(self, row: int, column: int) -> str:
        if column >= self.widths[row]:
            return ""
        at = self.firsts[row] + column
        cell = self._text(at, at + 1).removesuffix(self.separator)
        return cell.replace(INNER_SEPARATOR, self.separator).strip()

    def _text(self, first_cell: int, stop: int) -> str:
        text = decoded(self.content[self.starts[first_cell] : self.starts[stop]])
        return text.replace('"', "").replace(INNER_QUOTE, '"')

    def block(self, rows: Indices, columns: Indices) -> Texts:
        """These cells, row by row and without spaces around them. Those that a row lacks are empty."""
        at, widths = self.firsts[rows, None] + columns, self.widths[rows, None]
        if np.any(widths <= columns[-1]):
            at[widths <= columns] = len(self.starts) - 2
        cells = Texts.cut(self.content, self.starts).take(at).strip(f'{self.separator}" \t\r\n')
        content = cells.content
        if content.min(initial=255) > ord(INNER_SEPARATOR) and content.max(initial=0) < min(INNER_BREAKS):
            return cells
        stand_ins = (INNER_QUOTE + INNER_SEPARATOR).encode() + INNER_BREAKS
        meanings = bytes.maketrans(stand_ins, f'"{self.separator}\r\n'.encode())
        return Texts.cut(content.tobytes().translate(meanings), cells.offsets)

    def column(self, rows: Rows, column: int) -> Texts:
        """The `cell` of many rows."""
        return self.block(indices(rows), np.array([column])).strip()

    def texts(self, rows: Rows, columns: Sequence[int]) -> list[Texts]:
        """Columns as labels or names."""
        at = indices(rows)

        def read(some: slice) -> list[Texts]:
            return [as_texts(self.block(at, np.array([column]))) for column in columns[some]]

        parts = in_threads(read, row_blocks(len(columns), max(1, len(at))))
        return [texts for part in parts for texts in part]

    def no_position(self, row: int, column: int) -> InputError:
        return InputError(
            f"{self.where}, {self.place(row)}, column {column + 1}: {self.cell(row, column)[:40]!r} is no "
            "band position. Correct it, or save each table as its own file."
        )

    def check_widths(self, rows: Rows, width: int) -> None:
        """That the rows hold nothing past `width`."""
        at = indices(rows)
        at = at[self.widths[at] > width]
        # An empty cell is one byte, and the last of a line may be two. Only longer ones need a closer look.
        ends, extra = self.starts[self.firsts[at] + self.widths[at]], self.widths[at] - width
        extra += self.content[ends - 2] == ord("\r")
        for row in at[ends - self.starts[self.firsts[at] + width] > extra]:
            if any(cell.strip() for cell in self.cells(row)[width:]):
                raise InputError(
                    f"{self.where}, {self.place(row)} has {self.width(row)} cells where the table has {width} "
                    f"columns. Put quotes around any cell that contains {self.separator!r}, or name every column."
                )
