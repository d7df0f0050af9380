"""VIAVI MicroNIR .sam files. The layout is not published, so anything but the known one is refused."""

from datetime import datetime, timedelta
from pathlib import Path

from bandwise.data import InputError
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import provenance
from bandwise.io.stored import Stored


def read(path: Path, options: ReadOptions) -> Stored:
    file = Binary(path, "MicroNIR")

    def text(offset: int) -> tuple[str, int]:
        (size,) = file.fields("B", offset)
        return file.text(offset + 1, size), offset + 1 + size

    _, offset = text(5)  # the program's version
    points, pixels = file.fields("4xII8x", offset)
    name, offset = text(offset + 20)
    serial, offset = text(text(offset)[1])  # after the notes
    first, last, ticks = file.fields("8xddQ", offset)
    operator, offset = text(offset + 36)
    if offset + 8 * (points + pixels) != len(file) or not 500 < first < last < 3000:
        raise InputError(f"{path} is cut short, or from another version of MicroNIR Pro. Export it as CSV.")
    values, positions = file.array("f8", offset, points), file.even_axis(first, last, points)
    seconds = ticks % 2**62 // 10**7  # a .NET DateTime: tenths of a microsecond from the year 1
    date = datetime.min + timedelta(seconds=seconds) if 6e10 < seconds < 7e10 else None
    return Stored(values[None], positions, "nm", {"name": [name]} | provenance(date, serial, operator))
