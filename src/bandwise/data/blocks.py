"""Cutting rows or lines into consecutive blocks."""

CACHED_VALUES = 2**16


def line_blocks(start: int, stop: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def row_blocks(rows: int, width: int, values: int = CACHED_VALUES) -> list[slice]:
    """About `values` numbers at a time."""
    return line_blocks(0, rows, max(1, values // width))
