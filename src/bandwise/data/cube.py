"""A hyperspectral image."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from bandwise.data.arrays import Array, Floats
from bandwise.data.axis import Axis
from bandwise.data.spectra import Signal


@dataclass(frozen=True, eq=False)
class Cube:
    """An image as stored, memory-mapped where its format allows. Calibration applies the other fields."""

    values: Array  # (lines, samples, bands), a view in the file's own interleave and type
    axis: Axis
    signal: Signal | None = None
    scale: float | None = None  # stored value of a reflectance of 1
    no_data: float | None = None
    saturation: float | None = None  # the detector's ceiling, where the file gives it
    good_bands: Array | None = None  # booleans, from a bad-band list
    path: Path | None = None
    files: tuple[Path, ...] = ()  # every file that it was read from
    white: Path | None = None  # references found beside it
    dark: Path | None = None
    gains: tuple[Floats, Floats] | None = None  # for each band: value = stored × gain + offset

    @property
    def name(self) -> str:
        return str(self.path) if self.path else "The cube"

    def __repr__(self) -> str:
        return f"Cube({self.values.shape[0]:,} lines × {self.values.shape[1]:,} samples, {self.axis})"
