"""A whole file as one array of UTF-8, and where its lines begin."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from operator import is_

import numpy as np

from bandwise.data import Array, Indices
from bandwise.data.blocks import line_blocks
from bandwise.data.threads import in_threads

BLOCK_BYTES = 2**20  # stays in the cache
# These stand for what is part of a cell, and so does not end or enclose it. UTF-8 never uses the last two bytes.
INNER_QUOTE, INNER_SEPARATOR, INNER_BREAKS = "\x1e", "\x1f", b"\xfe\xff"
_HIDE_BREAKS, _SHOW_BREAKS = bytes.maketrans(b"\r\n", INNER_BREAKS), bytes.maketrans(INNER_BREAKS, b"\r\n")


class Lines:
    def __init__(self, content: Array) -> None:
        """`content` ends in a line feed. A carriage return that stands alone is changed into one."""

        def scan(block: slice) -> tuple[Array, bool, bool, bool]:
            part = content[block]
            has_returns = ord("\r") in part
            starts = _after(content, block, "\r\n" if has_returns else "\n")
            if has_returns:
                is_pair = (content[starts - 1] == ord("\r")) & (
                    content.take(starts, mode="clip") == ord("\n")
                )
                starts = starts[~is_pair]
            return starts, has_returns, ord('"') in part, part.max() < 128

        starts, returns, quotes, is_ascii = zip(*in_threads(scan, _blocks(content)), strict=True)
        self.content = content
        kind = np.int32 if len(content) < 2**31 else np.int64  # those of Arrow's offsets
        self.starts: Indices = np.concatenate([[0], *starts], dtype=kind)
        self.has_quotes, self.is_ascii = any(quotes), all(is_ascii)
        if any(returns):  # only now, since a block's scan looks at the first byte of the next
            content[self.starts[1:] - 1] = ord("\n")

    @classmethod
    def joined(cls, parts: Iterable[Array | bytes]) -> Lines:
        return cls(np.concatenate([np.frombuffer(part, np.uint8) for part in parts]))

    @classmethod
    def of(cls, lines: Iterable[str]) -> Lines:
        return cls.joined([b"\n".join(map(_encoded, lines)), b"\n"])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> str:
        return decoded(self.content[self.starts[index] : self.starts[index + 1]])

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def made_of(self, characters: str) -> list[int]:
        """The lines that hold nothing else. Only one that begins and ends with such a byte is decoded."""
        content, is_one = self.content, np.isin(np.arange(256), list(f"{characters}\r\n".encode()))
        found = np.flatnonzero(is_one[content[self.starts[:-1]]])
        last = self.starts[found + 1] - 2
        last -= content[last] == ord("\r")
        found = found[is_one[content[np.maximum(last, self.starts[found])]]]
        return [index for index in found.tolist() if not self[index].lstrip(characters)]

    def cell_starts(self, separator: str) -> Indices:
        """Offsets of cells that each include the separator or line break after them, and of a last, empty one."""
        content, blocks, marks = self.content, _blocks(self.content), separator + "\n"
        # Counted first, so that this largest array is made only once.
        counts = in_threads(lambda block: np.count_nonzero(is_among(content[block], marks)), blocks)
        stops = np.cumsum([1, *counts])
        starts = np.zeros(stops[-1] + 1, self.starts.dtype)
        starts[-1] = len(content)

        def find(index: int) -> None:
            starts[stops[index] : stops[index + 1]] = _after(content, blocks[index], marks)

        in_threads(find, range(len(blocks)))
        return starts

    def rewritten(
        self, at_once: Callable[[Array], Array | None], one: Callable[[int], tuple[str, int]]
    ) -> Lines:
        """As many lines, changed in blocks.

        Where `at_once` gives None, `one` gives what stands at each index, and how many lines that takes up.
        """
        blocks = line_blocks(0, len(self), 1 + BLOCK_BYTES * len(self) // len(self.content))
        given = [self.content[self.starts[block.start] : self.starts[block.stop]] for block in blocks]
        changed = in_threads(at_once, given)
        if all(map(is_, changed, given)):
            return self
        parts: list[Array | bytes] = []
        index = 0
        for block, part in zip(blocks, changed, strict=True):
            if part is not None and index == block.start:
                parts.append(part)
                index = block.stop
            records = []
            while index < block.stop:
                text, count = one(index)
                records.append(_encoded(text) + b"\n" * count)
                index += count
            parts.append(b"".join(records))
        return Lines.joined(parts)


def as_record(cells: Iterable[str], separator: str) -> str:
    return separator.join(cell.replace(separator, INNER_SEPARATOR) for cell in cells).replace(
        '"', INNER_QUOTE
    )


def is_among(content: Array, marks: str) -> Array:
    """As `np.isin`, which is many times slower for a few marks."""
    found = content == ord(marks[0])
    for mark in marks[1:]:
        found |= content == ord(mark)
    return found


def decoded(line: Array) -> str:
    return line.tobytes().rstrip(b"\r\n").translate(_SHOW_BREAKS).decode()


def _encoded(line: str) -> bytes:
    return line.encode(errors="replace").translate(_HIDE_BREAKS)


def _blocks(content: Array) -> list[slice]:
    return line_blocks(0, len(content), BLOCK_BYTES)


def _after(content: Array, block: slice, marks: str) -> Indices:
    """The offset after each of these characters."""
    found = np.flatnonzero(is_among(content[block], marks))
    found += block.start + 1
    return found
