"""Quoted cells, which may hold separators, quotation marks and line breaks."""

import csv
from functools import partial
from itertools import islice

import numpy as np

from bandwise.data import Array, InputError
from bandwise.io.stored import NoSpectraError
from bandwise.io.tables.lines import INNER_SEPARATOR, Lines, as_record, is_among


def resolve_quotes(lines: Lines, separator: str, where: str) -> Lines:
    """Lines in which every separator ends a cell, and any quotation mark only encloses one.

    Each record stands on its first line, and any further lines that it had are empty.
    """
    if not lines.has_quotes:
        return lines
    return lines.rewritten(partial(_around_whole_cells, separator), partial(_record, lines, separator, where))


def _around_whole_cells(separator: str, block: Array) -> Array | None:
    """None unless each pair of quotation marks in these lines encloses a whole cell on one line."""
    marks = np.flatnonzero(is_among(block, f'"\n{separator}'))
    is_quote = block[marks] == ord('"')
    quotes = marks[is_quote]
    inner = marks[np.logical_xor.accumulate(is_quote) & ~is_quote]
    # The last byte is a line feed, so a mark at the very start follows one too.
    opens, closes = block[quotes[::2] - 1], block[quotes[1::2] + 1]
    if not (is_among(opens, f"\n{separator}").all() and is_among(closes, f"\r\n{separator}").all()):
        return None
    if np.any(block[inner] == ord("\n")):
        return None
    if not len(inner):
        return block
    changed = block.copy()
    changed[inner] = ord(INNER_SEPARATOR)
    return changed


def _record(lines: Lines, separator: str, where: str, row: int) -> tuple[str, int]:
    """The record that starts here, and its number of lines. The CSV parser reads up to the last quote."""
    head, quote, tail = lines[row].rpartition('"')
    if not quote:
        return tail, 1
    closed = head.count('"') % 2 == 1
    source = [head + quote] if closed else (lines[more] + "\n" for more in range(row, len(lines)))
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=not closed)
    try:
        cells = next(reader)
    except csv.Error:
        prose = 5 * sum(map(str.isdigit, start := "".join(islice(lines, 50))[:50_000])) < len(start)
        raise (NoSpectraError if prose else InputError)(
            f"{where}, line {row + 1}: a quotation mark is never closed. Close it or remove it."
        ) from None
    return as_record(cells, separator) + tail * closed, reader.line_num
