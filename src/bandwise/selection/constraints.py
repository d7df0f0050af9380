"""Which bands a camera could use: in the range, distinct, clear of the noisy ends and far enough apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bandwise.classifiers.components import class_means
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Array, Axis, Floats, Indices, InputError, match_axis
from bandwise.preprocess.base import BandFilter

ROUNDING = 1e-6  # of a spacing: positions come from rounded text
NOISE_ROWS = 500
NOISE_FACTOR = 5  # times the median band's noise
NOISE_LEAST_BANDS = 30
NOISE_END_SHARE = 0.1
WHITE = -0.4  # neighbouring second differences of white noise correlate at -2/3; those of a peak, above 0


@dataclass(frozen=True, eq=False)
class Space:
    """Rising positions, of which any two chosen ones must be `spacing` apart."""

    positions: Floats
    spacing: float = 0.0

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, bands: Indices) -> "Space":
        return Space(self.positions[bands], self.spacing)

    @cached_property
    def below(self) -> Indices:
        """For each band, how many of the first bands lie far enough below it."""
        reach = self.positions - self.spacing * (1 - ROUNDING)
        return np.minimum(np.searchsorted(self.positions, reach, side="right"), np.arange(len(self)))

    def free(self, chosen: ArrayLike) -> Array:
        """A mask of the bands that can join the chosen ones."""
        taken = np.asarray(chosen, dtype=np.intp)[:, None]
        bands = np.arange(len(self))
        return np.all((bands < self.below[taken]) | (taken < self.below), axis=0)

    def spread_over(self, most: int) -> Indices:
        """Up to `most` evenly spread bands."""
        return np.linspace(0, len(self) - 1, min(len(self), most)).round().astype(np.intp)

    def allows(self, subsets: Indices) -> Array:
        """A mask of the rows, each of rising bands, that keep the spacing."""
        return np.all(subsets[:, :-1] < self.below[subsets[:, 1:]], axis=1)

    def room(self, chosen: ArrayLike = ()) -> int:
        """The most bands that can join the chosen ones."""
        if not self.spacing:
            return len(self) - np.size(chosen)
        count, limit = 0, len(self)
        for band in np.flatnonzero(self.free(chosen))[::-1]:
            if band < limit:
                count, limit = count + 1, self.below[band]
        return count

    def first_fitting(self, order: Indices, chosen: list[int], count: int) -> int:
        """The first band of a ranking that can join the chosen ones and leave room for `count` in all."""
        free = order[self.free(chosen)[order] if self.spacing else ~np.isin(order, chosen)]
        return next(int(band) for band in free if len(chosen) + 1 + self.room([*chosen, band]) >= count)

    def take(self, order: Indices, count: int) -> Indices:
        """The first `count` bands of a ranking of all bands that keep the spacing, rising."""
        if not self.spacing:
            return np.sort(order[:count])
        chosen: list[int] = []
        while len(chosen) < count:
            chosen.append(self.first_fitting(order, chosen, count))
        return np.sort(chosen)


def bands_in_range(axis: Axis, search_range: Sequence[float] | None, filter_width: float) -> Indices:
    """Bands in the range whose whole filter lies on the axis, by rising position, each position once."""
    positions, bands = np.unique(axis.values, return_index=True)
    low, high = sorted(search_range) if search_range else (-np.inf, np.inf)
    inside = (low <= positions) & (positions <= high)
    if not inside.any():
        raise InputError(f"No band lies from {low:g} to {high:g}: the data has {axis}. Change the range.")
    overhang = np.maximum(filter_width - axis.steps()[bands], 0) / 2 * (1 - ROUNDING)
    inside &= (positions - overhang >= positions[0]) & (positions + overhang <= positions[-1])
    if not inside.any():
        raise InputError(
            f"No filter of width {filter_width:g} fits in the range searched: the data has {axis}. "
            "Give a narrower filter, in the unit of the data."
        )
    return bands[inside]


def distinct_bands(X: Floats) -> Array:
    """A mask of the bands that vary and do not repeat an earlier band."""
    first = {hash(column.tobytes()): band for band, column in reversed(list(enumerate(X.T)))}
    mask = np.zeros(X.shape[1], dtype=bool)
    mask[list(first.values())] = True
    return mask & (X.max(axis=0) > X.min(axis=0))


def quiet_range(X: Floats, y: Indices, axis: Axis) -> tuple[float, float]:
    """The positions at which each end's run of bands, with noise far above the detector's usual, stops."""
    rows = balanced_rows(y, NOISE_ROWS, 0)
    X, y = X[rows], y[rows]
    bands = bands_in_range(axis, None, 0)
    bands = bands[distinct_bands(X[:, bands])]
    if len(bands) < NOISE_LEAST_BANDS:
        return -np.inf, np.inf
    rough = np.diff(X[:, bands].astype(np.float64), 2, axis=1)
    rough -= class_means(rough, y)[y]
    power = np.mean(rough**2, axis=0)
    next_door = np.mean(rough[:, 1:] * rough[:, :-1], axis=0)
    white = next_door < WHITE * np.sqrt(power[1:] * power[:-1])
    loud = np.minimum(power[1:], power[:-1]) > NOISE_FACTOR**2 * np.median(power)
    most, positions = int(NOISE_END_SHARE * len(bands)), axis.values[bands]
    # A second difference is centred on the next band, so a run of n of them ends at band n.
    low, high = (np.argmin(np.append((white & loud)[::step][:most], False)) for step in (1, -1))
    return positions[low] if low else -np.inf, positions[-1 - high] if high else np.inf


@dataclass(eq=False, repr=False)
class FilterAverage(BandFilter):
    """Each band becomes the mean of all bands within half of `width` of it, as it does in prediction."""

    width: float = 0.0
    axis: Axis | None = None

    def matrix(self, bands: int) -> Any:
        axis = self.axis or Axis.numbered(bands)
        halves = []
        # In halves, because data that holds only the wanted bands counts as filtered already.
        for half in filter(len, np.array_split(np.arange(bands), 2)):
            found = match_axis(axis, axis[half], axis.steps()[half], self.width)
            results = np.indices(found.columns.shape)[0]
            entries = (found.weights.ravel(), (found.columns.ravel(), results.ravel()))
            halves.append(sparse.csc_array(entries, (bands, len(half)), dtype=np.float64))
        return sparse.hstack(halves, format="csc")
