"""Reading a binary file without ever trusting its offsets and counts."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data import Floats, InputError, check_limit


class Binary:
    def __init__(self, path: Path, kind: str, byte_order: str = "<") -> None:
        check_limit("values in memory", path.stat().st_size // 4, path)
        self.path, self.kind, self.byte_order = path, kind, byte_order
        self.content = path.read_bytes()

    def __len__(self) -> int:
        return len(self.content)

    def damaged(self, problem: str) -> InputError:
        return InputError(f"{self.path} is not a sound {self.kind} file: {problem}. Copy or export it again.")

    def require(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > len(self):
            raise self.damaged(f"it ends at byte {len(self):,}, but should reach {offset + size:,}")

    def fields(self, layout: str, offset: int) -> tuple[Any, ...]:
        self.require(offset, struct.calcsize(self.byte_order + layout))
        return struct.unpack_from(self.byte_order + layout, self.content, offset)

    def array(self, dtype: str, offset: int, count: int) -> Floats:
        stored = np.dtype(self.byte_order + dtype)
        self.require(offset, count * stored.itemsize)
        return np.frombuffer(self.content, stored, count, offset).astype(np.float64)

    def text(self, offset: int, size: int) -> str:
        self.require(offset, size)
        return self.content[offset : offset + size].partition(b"\0")[0].decode("cp1252", "replace").strip()

    def even_axis(self, first: float, last: float, count: int) -> Floats:
        check_limit("bands", count, self.path)
        if count < 2 or not 0 < abs(last - first) < 1e12:
            raise self.damaged(f"{count} points from {first:g} to {last:g} are no axis")
        return np.linspace(first, last, count)
