"""A hyperspectral image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bandwise.data.arrays import Array, Floats
from bandwise.data.axis import Axis, Unit
from bandwise.data.errors import InputError
from bandwise.data.options import option
from bandwise.data.spectra import Signal
from bandwise.data.wording import counted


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
    given_positions: tuple[float, ...] = ()  # in the file's order, which references without any then share
    exposure: float | None = None  # in ms, where the file gives it

    @property
    def name(self) -> str:
        return str(self.path) if self.path else "The cube"

    def with_positions(self, positions: Sequence[float], unit: Unit = "nm") -> Cube:
        """The cube with these positions for its bands, which are put in rising order.

        Example:
            >>> bandwise.read("fillet.tif").with_positions([465, 546, 586, 640, 700, 760, 940])
        """
        if len(positions) != len(self.axis) or len(set(positions)) < len(positions):
            raise InputError(
                f"{self.name} has {counted(len(self.axis), 'band')}, but {option('wavelengths')} gives "
                f"{len(set(positions)):,} different positions. Give one for each band, in the file's order."
            )
        rising = np.argsort(positions)
        steps = set(np.diff(rising).tolist())
        order = slice(None, None, steps.pop()) if len(steps) == 1 else rising  # a slice copies nothing
        return replace(
            self,
            values=self.values[:, :, order],
            axis=Axis(np.sort(positions), unit),
            given_positions=tuple(positions),
            good_bands=None if self.good_bands is None else self.good_bands[order],
            gains=self.gains and (self.gains[0][order], self.gains[1][order]),
        )

    def __repr__(self) -> str:
        return f"Cube({self.values.shape[0]:,} lines × {self.values.shape[1]:,} samples, {self.axis})"
