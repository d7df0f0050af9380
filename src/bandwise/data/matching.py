"""Finding the bands that a model needs in data on another axis."""

from dataclasses import dataclass, replace

import numpy as np

from bandwise.data.arrays import Array, Floats, Indices
from bandwise.data.axis import Axis
from bandwise.data.errors import InputError
from bandwise.data.options import option
from bandwise.data.wording import listing

# In steps of the axis that the model was trained on.
SAME_BAND = 0.02  # headers are rounded
NEAR_BAND = 0.51
WIDEST_INTERVAL = 1.35  # no coarser, but for the rounding of headers


@dataclass(frozen=True, eq=False)
class BandMap:
    """Each wanted band as a weighted sum of a few given ones."""

    columns: Indices  # (wanted, terms)
    weights: Floats  # (wanted, terms)
    interpolated: bool = False
    shift: float = 0.0  # the farthest that a band taken as it is lies from the wanted one

    @classmethod
    def picking(cls, columns: Indices) -> "BandMap":
        return cls(columns[:, None], np.ones((len(columns), 1), np.float32))

    def is_identity(self, bands: int) -> bool:
        return self.columns.shape == (bands, 1) and np.array_equal(self.columns[:, 0], np.arange(bands))

    def apply(self, values: Array) -> Floats:
        """(..., given) to (..., wanted), in float32. A gap spoils only the bands computed from it."""
        if self.is_identity(values.shape[-1]):
            return np.asarray(values, dtype=np.float32)
        result = np.take(values, self.columns[:, 0], axis=-1).astype(np.float32, copy=False)
        if self.columns.shape[1] > 1:
            with np.errstate(invalid="ignore"):
                result *= self.weights[:, 0]
                for columns, weights in zip(self.columns.T[1:], self.weights.T[1:], strict=True):
                    result += np.take(values, columns, axis=-1) * weights
        return result


def match_axis(
    given: Axis,
    wanted: Axis,
    steps: Floats | None = None,
    width: float = 0.0,
    where: object = "The data",
    span: tuple[float, float] | None = None,
) -> BandMap:
    """How to compute the `wanted` bands from the `given` ones.

    `steps` is the spacing of the training axis at each wanted band; it differs from the spacing of
    `wanted` where bands were selected. With a filter `width`, each band is the mean of all given
    bands under the filter; data that holds only the filters' own bands is taken as it is. `span`
    is the range of the training axis, at whose ends the filters were cut off.
    """
    positions = given.positions_in(wanted.unit)
    steps = wanted.steps() if steps is None else steps
    tolerance = SAME_BAND * steps + 1e-6 * np.abs(wanted.values)
    if len(given) == len(wanted) and np.all(np.abs(positions - wanted.values) <= tolerance):
        return BandMap.picking(np.arange(len(given)))
    if len(given) == len(wanted):
        shift = float(np.abs(positions - wanted.values).max())
        if shift <= max(_rounding(positions), _rounding(wanted.values)):
            return replace(BandMap.picking(np.arange(len(given))), shift=shift)
    order = np.argsort(positions, kind="stable")
    ordered = positions[order]
    right = np.searchsorted(ordered, wanted.values).clip(min(1, len(given) - 1), len(given) - 1)
    left = np.maximum(right - 1, 0)
    nearest = np.where(wanted.values - ordered[left] <= ordered[right] - wanted.values, left, right)
    distance = np.abs(ordered[nearest] - wanted.values)
    interval = ordered[right] - ordered[left]
    inside = (ordered[left] <= wanted.values) & (wanted.values <= ordered[right])
    near = distance <= NEAR_BAND * steps
    between = (interval > 0) & (interval <= WIDEST_INTERVAL * steps) & (inside | near)
    if not np.all(between | near):
        raise _mismatch(given, wanted, ~(between | near), inside, where)
    if width > 0 and len(given) > len(wanted):
        ends = np.clip(wanted.values + np.array([[-width], [width]]) / 2, *(span or ordered[[0, -1]]))
        first = np.minimum(np.searchsorted(ordered, ends[0] - SAME_BAND * steps), nearest)
        last = np.maximum(np.searchsorted(ordered, ends[1] + SAME_BAND * steps, side="right") - 1, nearest)
        uncovered = np.maximum(ordered[first] - ends[0], ends[1] - ordered[last]) > WIDEST_INTERVAL * steps
        if np.any(cut := uncovered & (last > first)):
            raise _mismatch(given, wanted, cut, ~cut, where, "the whole filter at ")
        return _averaging(order, first, last)
    rounding = _rounding(ordered)
    is_rounded = np.all(distance <= rounding) and np.all(
        np.abs(given.steps()[order[nearest]] - steps) < 2 * rounding
    )
    between &= (distance > tolerance) & ~is_rounded
    if not between.any():
        return replace(
            BandMap.picking(order[nearest]), shift=float((distance * (distance > tolerance)).max())
        )
    share = np.where(between, (wanted.values - ordered[left]) / np.where(between, interval, 1), 0)
    columns = np.where(between[:, None], np.stack([left, right], axis=1), nearest[:, None])
    return BandMap(order[columns], np.stack([1 - share, share], axis=1).astype(np.float32), True)


def _rounding(positions: Floats) -> float:
    """How far rounding may have moved positions whose steps it has made uneven, as in 799, 801, 802, 804."""
    for decimals in range(3):
        if np.allclose(positions, positions.round(decimals), rtol=0, atol=1e-6):
            jolts = np.isclose(np.abs(np.diff(positions, 2)), 0.1**decimals)
            return 0.501 * 0.1**decimals if jolts.sum() >= 2 else 0
    return 0


def _averaging(order: Indices, first: Indices, last: Indices) -> BandMap:
    terms = first[:, None] + np.arange((last - first).max() + 1)
    used = terms <= last[:, None]
    weights = used / used.sum(axis=1, keepdims=True)
    return BandMap(order[np.where(used, terms, first[:, None])], weights.astype(np.float32))


def _mismatch(
    given: Axis, wanted: Axis, missing: Array, inside: Array, where: object, part: str = ""
) -> InputError:
    cause = "is too coarse at" if inside[missing].all() else "does not reach"
    places = listing((f"{value:g}" for value in wanted.values[missing]), 4)
    return InputError(
        f"{where} has {given}, but the model needs {wanted}: the axis {cause} {part}{places}. "
        "Use data that covers the model's bands, or train on the range that both share."
        + (
            f" If its positions are in another unit, name it with {option('unit')}."
            if wanted.unit and not given.unit
            else ""
        )
    )
