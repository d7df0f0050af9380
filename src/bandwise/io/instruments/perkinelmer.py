"""PerkinElmer .sp: nested blocks, each an id and a size, and then a type code and a value, or more blocks."""

import struct
from pathlib import Path

from bandwise.data import InputError
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import provenance
from bandwise.io.stored import Stored, seems_percent
from bandwise.io.tables.titles import SIGNAL_LETTERS, quantity_of, says_percent, signal_of, unit_of

FIRST_BLOCK, DATA_SET = 44, 120
X_RANGE, POINTS, X_TITLE, Y_TITLE, VALUES, HISTORY, NAME = 35698, 35701, 35703, 35704, 35708, 35711, 35713
USER, DATE, SERIAL = 35698, 35700, 35838  # inside the history, whose ids are its own
TEXT = 0x7523


def read(path: Path, options: ReadOptions) -> Stored:
    file = Binary(path, "PerkinElmer")
    outer = _blocks(file, FIRST_BLOCK, len(file), last=DATA_SET)
    blocks = _blocks(file, *outer[DATA_SET]) if DATA_SET in outer else {}
    if not {X_RANGE, POINTS, VALUES} <= blocks.keys():
        raise file.damaged("it holds no spectrum")
    first, last = file.fields("2xdd", blocks[X_RANGE][0])
    (points,), (size,) = file.fields("2xI", blocks[POINTS][0]), file.fields("2xI", blocks[VALUES][0])
    if size not in (4 * points, 8 * points):
        raise file.damaged(f"its data is not the {points:,} points that its header gives")
    positions = file.even_axis(first, last, points)
    values = file.array(f"f{size // points}", blocks[VALUES][0] + 6, points)
    x_title, y_title, name = (
        _text(file, blocks[key][0]) if key in blocks else "" for key in (X_TITLE, Y_TITLE, NAME)
    )
    if x_title and not unit_of(x_title, positions):
        raise InputError(f"{path} has its axis in '{x_title}'. Give spectra over wavelength or wavenumber.")
    signal = signal_of(y_title) or SIGNAL_LETTERS.get(y_title)
    percent = says_percent(y_title) or seems_percent(values, signal)
    meta = {"name": [name]} if name else {}
    if HISTORY in blocks:
        date, serial, user = (_oldest(file, *blocks[HISTORY], key) for key in (DATE, SERIAL, USER))
        meta |= provenance(date, serial, user)
    unit = unit_of(x_title, positions)
    return Stored(values[None], positions, unit, meta, signal, percent, quantity=quantity_of(y_title))


def _blocks(file: Binary, offset: int, end: int, last: int | None = None) -> dict[int, tuple[int, int]]:
    """Where the content of each block starts and ends."""
    found: dict[int, tuple[int, int]] = {}
    while offset + 6 <= end and last not in found:
        key, size = file.fields("HI", offset)
        if not key:  # a database of custom columns follows, in another layout
            break
        file.require(offset + 6, size)
        found[key] = offset + 6, offset + 6 + size
        offset += 6 + size
    return found


def _text(file: Binary, offset: int) -> str:
    kind, size = file.fields("HH", offset)
    return file.text(offset + 4, size) if kind == TEXT else ""


def _oldest(file: Binary, start: int, end: int, key: int) -> str:
    """Each step of the history holds the one before it at its end, so the last entry is the measurement's."""
    while (end := file.content.rfind(struct.pack("<H", key), start, end)) >= 0:
        if end + 10 <= len(file) and file.fields("H", end + 6) == (TEXT,):
            return _text(file, end + 6)
    return ""
