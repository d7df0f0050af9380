"""What white and dark references say about each detector element."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bandwise.data import Array, Axis, Cube, Floats, Indices, InputError
from bandwise.data.matching import SAME_BAND

# White minus dark must reach this share of the strongest band's, and this multiple of the dark noise.
WEAKEST_SHARE = 0.015
WEAKEST_TO_NOISE = 5.0
DEAD_SHARE = 0.3  # of the response of the same band in the columns around
UNLIT_SHARE = 0.05  # of the response of a well-lit column
WIDEST_REPAIR = 4  # columns in a row
VALUES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Reference:
    """A reference averaged over its lines; each array is (samples, bands)."""

    mean: Floats
    noise: Floats
    peak: Floats

    @classmethod
    def of(cls, reference: Cube, cube: Cube, kind: str) -> Reference:
        _check_fit(reference, cube, kind)
        lines, samples, bands = reference.values.shape
        first = np.asarray(reference.values[0], dtype=np.float64)
        total, squares, peak = np.zeros_like(first), np.zeros_like(first), first.copy()
        step = max(1, VALUES_AT_ONCE // (samples * bands))
        with np.errstate(invalid="ignore"):
            for start in range(0, lines, step):
                raw = reference.values[start : start + step]
                np.maximum(peak, raw.max(axis=0), out=peak)
                change = np.subtract(raw, first, dtype=np.float32)
                total += change.sum(axis=0)
                squares += np.einsum("lsb,lsb->sb", change, change)
            variance = (squares - total**2 / lines) / max(lines - 1, 1)
            return cls(first + total / lines, np.sqrt(variance.clip(0)), peak)


@dataclass(frozen=True, eq=False)
class Repairs:
    """Dead detector elements, and the live columns on either side that stand in for each."""

    columns: Indices
    bands: Indices
    left: Indices
    right: Indices
    share: Floats  # the weight of `right`

    def __len__(self) -> int:
        return len(self.columns)

    @classmethod
    def of(cls, dead: Array, live: Array) -> Repairs:
        """Both arguments are (samples, bands). At the edge of the line, the nearest live column is copied."""
        columns, bands = np.nonzero(dead)
        left, right = (side[columns, bands] for side in _live_neighbours(live))
        left, right = np.where(left < 0, right, left), np.where(right == len(live), left, right)
        share = np.where(right > left, (columns - left) / np.maximum(right - left, 1), 0)
        return cls(columns, bands, left, right, share.astype(np.float32))

    def neighbours(self, block: Array) -> tuple[Array, Array]:
        return block[:, self.left, self.bands], block[:, self.right, self.bands]


@dataclass(frozen=True, eq=False)
class Response:
    """The detector's response to white, sorted into what can be used, repaired or neither."""

    gain: Floats  # (samples, bands); 0 where an element is not live
    strength: Floats  # (bands,); 1 is the least that can be calibrated
    unlit: Array  # (samples,) columns that the white reference does not reach
    repairs: Repairs

    @classmethod
    def of(cls, span: Floats, noise: Floats, clipped: Array) -> Response:
        """From white minus dark, the dark noise, and where white is saturated."""
        span = np.nan_to_num(span, nan=0, posinf=0, neginf=0)
        by_column = span.mean(axis=1)
        lit = by_column >= min(UNLIT_SHARE * np.quantile(by_column, 0.9), by_column.max())
        typical = np.median(span[lit], axis=0)
        least = np.maximum(
            WEAKEST_SHARE * typical.max(), WEAKEST_TO_NOISE * np.median(np.nan_to_num(noise), axis=0)
        )
        strength = typical / np.maximum(least, np.finfo(np.float32).tiny)
        live = lit[:, None] & ~clipped & (span > DEAD_SHARE * np.maximum(_local_median(span), least))
        left, right = _live_neighbours(live)
        beyond_repair = ~live & ((right - left - 1 > WIDEST_REPAIR) | ~live.any(axis=0))
        # A wide hole costs its band or its columns, whichever loses less of the image.
        holes = beyond_repair & (strength > 1)
        unlit = holes.sum(axis=1) > (strength > 1).sum() / 2
        strength[holes[~unlit].mean(axis=0) > 0.05 if not unlit.all() else slice(None)] = 0
        usable = strength > 1
        unlit |= (holes & usable).any(axis=1)
        gain = np.divide(1, span, out=np.zeros_like(span), where=live & usable)
        return cls(gain, strength, unlit, Repairs.of(~live & usable & ~unlit[:, None], live))


def _local_median(span: Floats) -> Floats:
    padded = np.pad(span.astype(np.float32), ((WIDEST_REPAIR, WIDEST_REPAIR), (0, 0)), mode="reflect")
    return np.sort(sliding_window_view(padded, 2 * WIDEST_REPAIR + 1, axis=0))[..., WIDEST_REPAIR]


def _live_neighbours(live: Array) -> tuple[Indices, Indices]:
    """For each element the nearest live column to its left (-1 for none) and right (`samples` for none)."""
    columns = np.arange(len(live))[:, None]
    left = np.maximum.accumulate(np.where(live, columns, -1), axis=0)
    right = np.minimum.accumulate(np.where(live, columns, len(live))[::-1], axis=0)[::-1]
    return left, right


def _check_fit(reference: Cube, cube: Cube, kind: str) -> None:
    remedy = "Use references taken with the same camera settings, and cropped like the capture."
    theirs, ours = reference.values.shape[1], cube.values.shape[1]
    if theirs != ours:
        raise InputError(
            f"The {kind} reference {reference.name} is {theirs:,} samples wide, "
            f"but {cube.name} is {ours:,}. {remedy}"
        )
    same = len(reference.axis) == len(cube.axis)
    if same and Axis.numbered(len(cube.axis)) not in (reference.axis, cube.axis):
        offsets = np.abs(reference.axis.positions_in(cube.axis.unit) - cube.axis.values)
        same = bool(np.all(offsets <= 5 * SAME_BAND * cube.axis.steps()))
    if not same:
        raise InputError(
            f"The {kind} reference {reference.name} has {reference.axis}, "
            f"but {cube.name} has {cube.axis}. {remedy}"
        )
