"""Many cells in one Arrow array, so that none has to become a Python object.

Arrays pass between NumPy and Arrow as buffers. pyarrow's own conversions import pandas, which takes longer
than reading most tables.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bandwise.data import Array, Floats, Indices

_PLAIN_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


class Texts(Sequence[str]):
    def __init__(self, array: pa.Array) -> None:
        self.array = array

    @classmethod
    def cut(cls, content: Array | bytes, offsets: Array, present: Array | None = None) -> Texts:
        """The UTF-8 between each offset and the next, without a copy."""
        kind = pa.string() if offsets.dtype == np.int32 else pa.large_string()
        validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
        buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(content)]
        return cls(pa.Array.from_buffers(kind, len(offsets) - 1, buffers))

    @classmethod
    def of(cls, texts: Sequence[str]) -> Texts:
        encoded = [text.encode() for text in texts]
        return cls.cut(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[str]:
        return iter(self.array.to_pylist())

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Texts: ...
    def __getitem__(self, index: int | slice) -> str | Texts:
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        return self.array[index].as_py()

    @property
    def offsets(self) -> Array:
        kind = np.int32 if self.array.type == pa.string() else np.int64
        return np.frombuffer(self.array.buffers()[1], kind, len(self) + 1)

    @property
    def content(self) -> Array:
        """The bytes of all cells, one after another."""
        return np.frombuffer(self.array.buffers()[2], np.uint8, self.offsets[-1])

    def take(self, indices: Indices) -> Texts:
        return Texts(self.array.take(_to_arrow(indices)))

    def strip(self, characters: str = _WHITESPACE) -> Texts:
        content = self.content
        low, high = content.min(initial=255), content.max(initial=0)
        if not any(low <= byte <= high for byte in characters.encode()):
            return self
        return Texts((pc.ascii_trim if characters.isascii() else pc.utf8_trim)(self.array, characters))

    def equal(self, text: str) -> Array:
        """Whether each cell is this text."""
        return _to_bools(pc.equal(self.array, Texts.of([text]).array.cast(self.array.type)[0]))

    def distinct(self) -> tuple[Indices, Texts]:
        """Each cell's number among the different texts, and those texts in the order of their first cells."""
        encoded = self.array.dictionary_encode()
        return _to_numpy(encoded.indices, np.int32).astype(np.intp), Texts(encoded.dictionary)

    def map(self, change: Callable[[str], str]) -> Texts:
        codes, spellings = self.distinct()
        return Texts.of([change(text) for text in spellings]).take(codes)

    def numbers(
        self, read: Callable[[str], float | None], decimal: str | None = None
    ) -> tuple[Floats, Indices, Indices]:
        """The cells as numbers; the odd cells, which are no plain number; and those of them that are text.

        Arrow parses the plain ones, rounds correctly and frees the interpreter. `read` is given each spelling
        of the others once. Where it returns None, the cell is text and its number NaN.
        """
        content, offsets = self.content, self.offsets
        if decimal == "," or (decimal is None and ord(",") in content):
            # The marks are swapped, so that a point, which may group thousands, makes its cell odd.
            is_mark = (content == ord(",")) | (content == ord("."))
            content = content ^ is_mark * np.uint8(ord(",") ^ ord("."))
        # Gaps and most words end in no digit. Only where that fails to find them all is each cell matched.
        plain = offsets[1:] > offsets[:-1]
        if len(content):
            plain &= content.take(offsets[1:] - 1) - ord("0") < 10
        try:
            parsed = Texts.cut(content, offsets, plain).array.cast(pa.float64())
        except pa.ArrowInvalid:
            plain = _to_bools(pc.match_substring_regex(Texts.cut(content, offsets).array, _PLAIN_NUMBER))
            parsed = Texts.cut(content, offsets, plain).array.cast(pa.float64())
        values, odd = _to_numpy(parsed, np.float64), np.flatnonzero(~plain)
        if not len(odd):
            return values, odd, odd
        codes, spellings = self.take(odd).distinct()
        found = [read(cell) for cell in spellings]
        values[odd] = np.array(found, float)[codes]
        return values, odd, odd[np.array([value is None for value in found])[codes]]


def renumbered(numbers: Indices) -> Indices:
    """Equal numbers as 0, 1, 2 and so on, in the order in which they first come."""
    return _to_numpy(_to_arrow(numbers).dictionary_encode().indices, np.int32).astype(np.intp)


def _to_arrow(numbers: Array) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), numbers.size, [None, buffer])


def _to_bools(bits: pa.Array) -> Array:
    return _to_numpy(bits.cast(pa.uint8()), np.bool_)


def _to_numpy(numbers: pa.Array, kind: Any) -> Array:
    return np.frombuffer(numbers.buffers()[1], kind, len(numbers))
