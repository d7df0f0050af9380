"""Steps that change which bands there are. Without an axis, bands are numbered from 1."""

from typing import Any

import numpy as np
from pydantic import PositiveInt
from scipy import sparse

from bandwise.data import Axis, Floats, Indices, InputError
from bandwise.data.limits import LIMITS
from bandwise.preprocess.base import BandFilter


def _axis_of(axis: Axis | None, bands: int) -> Axis:
    if axis is not None and len(axis) != bands:
        raise InputError(f"the axis has {len(axis)} bands, and the spectra have {bands}")
    return axis or Axis.numbered(bands)


class Crop(BandFilter):
    """Keep the bands from `low` to `high` on the axis, both included.

    Example:
        >>> Crop(1100, 1600, table.axis).fit_transform(table.values)
    """

    def __init__(self, low: float = -np.inf, high: float = np.inf, axis: Axis | None = None) -> None:
        self.low = low
        self.high = high
        self.axis = axis

    def kept(self, axis: Axis) -> Indices:
        bands = np.flatnonzero((self.low <= axis.values) & (axis.values <= self.high))
        if not len(bands):
            raise InputError(f"no band lies in that range: the spectra have {axis}")
        return bands

    def output_axis(self, axis: Axis) -> Axis:
        return axis[self.kept(axis)]

    def matrix(self, bands: int) -> Any:
        return sparse.eye_array(bands, format="csc")[:, self.kept(_axis_of(self.axis, bands))]

    def _apply(self, X: Floats, out: Floats) -> None:
        np.take(X, self.matrix_.indices, axis=1, out=out, mode="clip")


class Bin(BandFilter):
    """The mean of each run of `width` bands. The last run may be shorter."""

    def __init__(self, width: PositiveInt = 2) -> None:
        self.width = width

    def output_axis(self, axis: Axis) -> Axis:
        if not 1 <= self.width <= len(axis):
            raise InputError(f"the width must be from 1 to the {len(axis)} bands of the spectra")
        return Axis(axis.values @ self.matrix(len(axis)), axis.unit)

    def matrix(self, bands: int) -> Any:
        bins = np.arange(bands) // self.width
        return sparse.csc_array((1 / np.bincount(bins)[bins], (np.arange(bands), bins)))


class Resample(BandFilter):
    """Linear interpolation at `bands` evenly spaced positions over the axis."""

    least_bands = 2

    def __init__(self, bands: int = 128, axis: Axis | None = None) -> None:
        self.bands = bands
        self.axis = axis

    def output_axis(self, axis: Axis) -> Axis:
        if not 2 <= self.bands <= LIMITS["bands"]:
            raise InputError(f"the number of bands must be from 2 to {LIMITS['bands']:,}")
        return Axis(np.linspace(axis.values.min(), axis.values.max(), self.bands), axis.unit)

    def matrix(self, bands: int) -> Any:
        axis = _axis_of(self.axis, bands)
        order = np.argsort(axis.values, kind="stable")  # overlapping detectors step back
        place = np.interp(self.output_axis(axis).values, axis.values[order], np.arange(bands))
        left = place.astype(np.intp)
        entries = order[np.concatenate([left, np.minimum(left + 1, bands - 1)])]
        weights = np.concatenate([1 - (place - left), place - left])
        return sparse.csc_array((weights, (entries, np.tile(np.arange(self.bands), 2))), (bands, self.bands))
