"""A cube's axis, from the positions, band names and unit words that files hold."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import Axis, InputError
from bandwise.data.axis import StoredUnit

_UNITS: dict[StoredUnit, str] = {
    "cm-1": r"wavenumber|cm\^?-1|1/cm|cm⁻¹",
    "um": r"micro(met|n)|(?<![a-z])[uµμ]m\b",
    "nm": r"nanomet|(?<![a-z])nm\b",
}
_LONGEST_NAME = 120  # ENVI wraps each step of a band's history around its name
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_NUMBER_WITH_UNIT = re.compile(rf"({_NUMBER.pattern})\s*(?:{'|'.join(_UNITS.values())})", re.IGNORECASE)


def unit_in(text: str) -> StoredUnit:
    return next((unit for unit, words in _UNITS.items() if re.search(words, text, re.IGNORECASE)), "")


def stored_axis(positions: ArrayLike, unit: StoredUnit, where: object) -> tuple[Axis, slice]:
    """The axis, and the slice that orders the bands. Unitless fractions from 0.2 to 30 are µm."""
    values = np.asarray(positions, dtype=np.float64)
    if not np.isfinite(values).all():
        raise InputError(f"{where}: a wavelength is not a finite number. Correct the wavelength list.")
    if len(values) > 1 and np.ptp(values) == 0:  # a placeholder, which some exporters write
        return Axis.from_stored(Axis.numbered(len(values)).values, "")
    if not unit and values.min() >= 0.2 and values.max() <= 30 and np.any(values % 1):
        unit = "um"
    elif unit == "um" and values.min() > 100:  # a template's unit left above values in nm
        unit = "nm"
    return Axis.from_stored(values, unit)


def axis_from_names(names: Sequence[str], bands: int, unit: StoredUnit, where: object) -> tuple[Axis, slice]:
    """Positions from names such as '422.16 (423.84)' or 'Band 3 (950 nm)'; else 1, 2, 3 and so on."""
    positions = [_position(name[-_LONGEST_NAME:]) for name in names[: bands + 1]]
    found = [position for position in positions if position is not None]
    if len(found) != bands or len(set(found)) < bands:
        return Axis.numbered(bands), slice(None)
    named_unit = unit_in(names[0])
    counts_bands = not named_unit and all(value % 1 == 0 for value in found) and min(found) < 100
    return stored_axis(found, "" if counts_bands else named_unit or unit, where)


def _position(name: str) -> float | None:
    if match := _NUMBER_WITH_UNIT.search(name):
        return float(match[1].replace(",", "."))
    numbers = [number.replace(",", ".") for number in _NUMBER.findall(name)]
    fractional = [number for number in numbers if "." in number]
    return float((fractional or numbers)[0]) if fractional or len(numbers) == 1 else None
