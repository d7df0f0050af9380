"""VIAVI MicroNIR .sam files. The layout is not published, so anything but the known one is refused."""

from pathlib import Path

from bandwise.data import InputError
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored


def read(path: Path, options: ReadOptions) -> Stored:
    file = Binary(path, "MicroNIR")

    def text(offset: int) -> tuple[str, int]:
        (size,) = file.fields("B", offset)
        return file.text(offset + 1, size), offset + 1 + size

    _, offset = text(5)  # the program's version
    points, pixels = file.fields("4xII8x", offset)
    name, offset = text(offset + 20)
    _, offset = text(text(offset)[1])  # notes, serial number
    first, last = file.fields("8xdd", offset)
    _, offset = text(offset + 36)  # operator
    if offset + 8 * (points + pixels) != len(file) or not 500 < first < last < 3000:
        raise InputError(f"{path} is cut short, or from another version of MicroNIR Pro. Export it as CSV.")
    values, positions = file.array("f8", offset, points), file.even_axis(first, last, points)
    return Stored(values[None], positions, "nm", {"name": [name]})
