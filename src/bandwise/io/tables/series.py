"""A folder's text files are mostly laid out alike, so the layout of one is tried on the next."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bandwise.data import Floats
from bandwise.io.stored import Stored, seems_percent
from bandwise.io.tables.axis_column import TITLE_ROWS

_LARGEST_FILE = 2**21


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the one spectrum of a file stands: in a column of its last lines, beside the positions."""

    example: Stored
    line_count: int
    titles: list[bytes]  # the lines above the numbers that may name the axis, the signal or the sample
    separator: str | None
    positions: Floats
    width: int
    column: int
    order: slice

    @classmethod
    def of(cls, path: Path, stored: Stored) -> Layout | None:
        """A layout that gives exactly what the general reader gave, if there is one."""
        if len(stored.values) > 1 or not stored.places:
            return None
        lines, bands = _lines(path), len(stored.positions)
        separator = next((mark for mark in "\t;," if lines and ord(mark) in lines[-1]), None)
        table = _numbers(lines[-bands:], separator) if len(lines) >= bands > 3 else None
        if table is None:
            return None
        order = slice(None, None, 1 if table[0, 0] < table[-1, 0] else -1)
        columns = np.flatnonzero((table[order] == stored.values.T).all(axis=0))
        if len(columns) != 1 or not np.array_equal(table[order, 0], stored.positions):
            return None
        return cls(
            stored,
            len(lines),
            _titles(lines[:-bands]),
            separator,
            table[:, 0],
            table.shape[1],
            int(columns[0]),
            order,
        )

    def read(self, path: Path) -> Stored | None:
        """None unless the file has the same length, titles and positions."""
        lines, bands = _lines(path), len(self.positions)
        if len(lines) != self.line_count or _titles(lines[:-bands]) != self.titles:
            return None
        table = _numbers(lines[-bands:], self.separator)
        if table is None or table.shape[1] != self.width or not np.array_equal(table[:, 0], self.positions):
            return None
        values, signal = table[None, self.order, self.column], self.example.signal
        if seems_percent(values, signal) != seems_percent(self.example.values, signal):
            return None
        return replace(self.example, values=values)


def _titles(head: list[bytes]) -> list[bytes]:
    declarations = [line for line in head if b"unit" in line.lower()]
    return declarations + [line for line in head if line.strip(b",;\t ")][-TITLE_ROWS:]


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().rstrip().splitlines() if path.stat().st_size < _LARGEST_FILE else []


def _numbers(lines: list[bytes], separator: str | None) -> Floats | None:
    if separator != "," and b"," in lines[-1]:
        if any(b"." in line for line in lines):
            return None
        lines = [line.replace(b",", b".") for line in lines]
    try:
        table = np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        return None
    return table if len(table) == len(lines) else None
