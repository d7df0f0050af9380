"""GRAMS (Galactic) SPC, after the header definitions of its Universal Data Format Specification."""

from pathlib import Path

import numpy as np

from bandwise.data import Floats, InputError, Signal
from bandwise.data.axis import StoredUnit
from bandwise.io.combining import combine_blocks
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import moment, provenance
from bandwise.io.stored import HIGHEST_ABSORBANCE, Stored, seems_percent
from bandwise.io.tables.titles import quantity_of, signal_of, unit_of

NEW_BIG_ENDIAN, OLD = 0x4C, 0x4D  # versions; the usual one is 0x4B
SHORT_VALUES, MANY, AXIS_TITLES, OWN_AXES, LISTED_AXIS = 0x01, 0x04, 0x20, 0x40, 0x80
FLOATS = -128  # in place of the scaling exponent
SUBHEADER = 32
_UNITS: dict[int, StoredUnit] = {0: "", 1: "cm-1", 2: "um", 3: "nm", 13: "cm-1", 16: "", 17: "", 22: ""}
_SIGNALS: dict[int, Signal] = {
    2: "absorbance",
    4: "counts",
    10: "absorbance",
    128: "transmittance",
    129: "reflectance",
}
_INTERFEROGRAM, _RAMAN_SHIFT, _RAMAN_EXPERIMENT = 1, 13, 11
_QUANTITIES = {3: "Kubelka-Munk", 22: "refractive index", 23: "extinction coefficient", 131: "emission"}


def read(path: Path, options: ReadOptions) -> Stored:
    file = Binary(path, "SPC")
    flags, version = file.fields("BB", 0)
    file.byte_order = ">" if version == NEW_BIG_ENDIAN else "<"
    if version == OLD:
        exponent, points, first, last, x_kind, y_kind = file.fields("hfffBB", 2)
        if not 0 < points < len(file) or points % 1:
            raise file.damaged(f"it claims {points:g} points")
        points, offset, titles_at = int(points), 224, 194
        year, *rest_of_date = file.fields("H4B", 18)
        date = moment(year % 4096 + 1900 * (year % 4096 < 200), *rest_of_date)
        count, rest = divmod(len(file) - offset, SUBHEADER + points * (2 if flags & SHORT_VALUES else 4))
        if not count or (flags & MANY and rest):
            raise file.damaged("its last spectrum is cut short")
    else:
        exponent, points, first, last, count, x_kind, y_kind = file.fields("bIddIBB", 3)
        offset, titles_at = 512, 218
        (packed,) = file.fields("I", 32)
        date = moment(packed >> 20, packed >> 16 & 15, packed >> 11 & 31, packed >> 6 & 31, packed & 63)
    if x_kind not in _UNITS or y_kind == _INTERFEROGRAM:
        raise InputError(
            f"{path} holds no optical spectra: its axis is a time, a mass or the like (SPC axis type {x_kind}). "
            "Give spectra over wavelength or wavenumber."
        )
    count = count if flags & MANY else 1
    file.require(offset, count * SUBHEADER)
    own_axes = flags & OWN_AXES
    if flags & LISTED_AXIS and not own_axes:
        positions, offset = file.array("f4", offset, points), offset + 4 * points
    elif not own_axes:
        positions = file.even_axis(first, last, points)
    axes, rows = [], []
    for _ in range(count):
        own_exponent, own_points = file.fields("xb14xI", offset)
        offset += SUBHEADER
        if own_axes:
            positions, offset = file.array("f4", offset, own_points), offset + 4 * own_points
        scale = own_exponent if flags & MANY and exponent != FLOATS else exponent
        row, offset = _values(file, offset, len(positions), scale, flags, version)
        axes.append(positions)
        rows.append(row)
    if not rows or not all(map(len, rows)):
        raise file.damaged("it holds no spectrum")
    unit, signal = _UNITS[x_kind], _SIGNALS.get(y_kind)
    is_raman = x_kind == _RAMAN_SHIFT or (version != OLD and file.content[2] == _RAMAN_EXPERIMENT)
    quantity = "Raman intensity" if is_raman else _QUANTITIES.get(y_kind, "")
    if flags & AXIS_TITLES:
        x_title = file.text(titles_at, 30)
        y_title = file.text(titles_at + len(x_title) + 1, max(0, 29 - len(x_title)))
        unit, signal = unit or unit_of(x_title, positions), signal_of(y_title) or signal
        quantity = quantity_of(x_title, y_title) or quantity
    # Raman programs leave the default, absorbance, in place, even over thousands of counts.
    if quantity or (signal == "absorbance" and np.mean(np.concatenate(rows) > HIGHEST_ABSORBANCE) > 0.25):
        signal = None
    percent = seems_percent(np.concatenate(rows), signal)
    parts = zip(map(np.atleast_2d, rows), axes, strict=True) if own_axes else [(np.array(rows), positions)]
    blocks = [
        Stored(y, x, unit, provenance(date, count=len(y)), signal, percent, quantity=quantity)
        for y, x in parts
    ]
    return combine_blocks(blocks, path, options)


def _values(
    file: Binary, offset: int, points: int, exponent: int, flags: int, version: int
) -> tuple[Floats, int]:
    """One spectrum, and where the next begins. Whole numbers are fractions of two to the `exponent`."""
    if exponent == FLOATS:
        return file.array("f4", offset, points), offset + 4 * points
    if abs(exponent) > 127:
        raise file.damaged(f"its scaling exponent is {exponent}")
    if flags & SHORT_VALUES:
        return file.array("i2", offset, points) * 2.0 ** (exponent - 16), offset + 2 * points
    whole: Floats
    if version == OLD:  # the high word comes first
        whole = file.array("i2", offset, 2 * points)[::2] * 65536 + file.array("u2", offset, 2 * points)[1::2]
    else:
        whole = file.array("i4", offset, points)
    return whole * 2.0 ** (exponent - 32), offset + 4 * points
