"""Where each band lies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data.arrays import Array, Floats
from bandwise.data.errors import InputError
from bandwise.data.options import option
from bandwise.data.wording import counted, listing

Unit = Literal["nm", "cm-1", ""]
StoredUnit = Literal[Unit, "um"]
NM_TIMES_WAVENUMBER = 1e7


@dataclass(frozen=True, eq=False)
class Axis:
    """Band positions in nm, in cm⁻¹ or without a unit. They rise, except where detectors overlap."""

    values: Floats
    unit: Unit = ""

    def __post_init__(self) -> None:
        if self.unit not in get_args(Unit):
            raise InputError(
                f"An Axis is in 'nm', in 'cm-1' or has no unit, not {self.unit!r}. Give µm as nm."
            )
        object.__setattr__(self, "values", np.asarray(self.values, dtype=np.float64))

    @classmethod
    def numbered(cls, bands: int) -> Axis:
        """1, 2, 3 and so on, for data that gives no positions."""
        return cls(np.arange(1.0, bands + 1))

    @classmethod
    def from_stored(cls, positions: ArrayLike, unit: StoredUnit) -> tuple[Axis, slice]:
        """The axis of a file, and the slice that puts the file's bands in the same order."""
        values = np.asarray(positions, dtype=np.float64)
        order = slice(None, None, -1 if len(values) > 1 and values[0] > values[-1] else 1)
        if unit == "um":
            return cls(np.round(values[order] * 1000, 9), "nm"), order
        return cls(values[order], unit), order

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, bands: slice | Array | list[int]) -> Axis:
        return Axis(self.values[bands], self.unit)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Axis) and self.unit == other.unit and np.array_equal(self.values, other.values)
        )

    def __hash__(self) -> int:
        return hash((self.unit, self.values.tobytes()))

    def __str__(self) -> str:
        span = self.with_unit(f"{self.values.min():g} to {self.values.max():g}")
        return f"{counted(len(self), 'band')}, {span}"

    @property
    def is_numbered(self) -> bool:
        """Whether it only counts the bands."""
        return self == Axis.numbered(len(self))

    def with_unit(self, positions: str) -> str:
        return f"{positions} {self.unit}".strip()

    def listed(self, most: int = 8) -> str:
        """'970, 1200, 1450 nm'."""
        return self.with_unit(listing((f"{value:g}" for value in self.values), most))

    def positions_in(self, unit: Unit) -> Floats:
        """The positions in another unit, in this axis's order. Unitless values stay as they are."""
        if self.unit and unit and unit != self.unit:
            with np.errstate(divide="ignore"):
                return NM_TIMES_WAVENUMBER / self.values
        return self.values

    def steps(self) -> Floats:
        """The usual spacing around each band, unmoved by a gap or a detector overlap nearby."""
        if len(self) < 2:
            return np.ones(len(self))
        gaps = np.pad(np.abs(np.diff(self.values)), (2, 3), mode="symmetric")
        return np.median(np.lib.stride_tricks.sliding_window_view(gaps, 5), axis=1)

    def headers(self) -> list[str]:
        """Column names that `read` turns back into this axis."""
        return [f"{value:.10g}{self.unit}" for value in self.values]

    @property
    def title(self) -> str:
        return {"nm": "Wavelength (nm)", "cm-1": "Wavenumber (cm⁻¹)", "": "Band position"}[self.unit]


def parse_wavelengths(text: str, unit: str) -> list[float]:
    try:
        return [float(part.strip().removesuffix(unit)) for part in text.split(",")]
    except ValueError:
        in_unit = f" in {unit}" if unit else ""
        raise InputError(
            f"{option('wavelengths', text)}: give numbers{in_unit}, as in 970,1200,1450."
        ) from None
