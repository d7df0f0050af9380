"""Which bands a camera could use: in the range, distinct, and clear of the noisy ends."""

from collections.abc import Sequence

import numpy as np

from bandwise.classifiers.components import class_means
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Array, Axis, Floats, Indices, InputError
from bandwise.selection.space import ROUNDING

NOISE_ROWS = 500
NOISE_FACTOR = 5  # times the median band's noise
NOISE_LEAST_BANDS = 30
NOISE_END_SHARE = 0.1
WHITE = -0.4  # neighbouring second differences of white noise correlate at -2/3; those of a peak, above 0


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
