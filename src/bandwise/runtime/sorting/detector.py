"""A calibration laid out for the kernels, and the two steps that turn its counts into values."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.imaging.calibration import FULL_SCALES, Calibration
from bandwise.runtime.sorting.lanes import WIDTH, Lanes, filled, if_equal, if_less, inlined, larger, load


class Detector(NamedTuple):
    """A line is worked in tiles of `WIDTH` columns. Bands are known by their place in `bands`."""

    table: Floats  # per tile: for each place, WIDTH dark levels and then WIDTH gains
    bands: Indices  # the frame's usable bands: first those that the model needs, in its order
    needed: int
    lit: Floats  # (1, samples); 0 where a column cannot be calibrated
    repairs: Indices  # per dead element, sorted by column: place, column, left, right
    repair_weights: Floats  # per dead element: left weight, right weight, offset
    first_repair: Indices  # (samples + 1,) by column
    ceiling: float
    full_scales: Floats  # where the ceiling is not stated, only these peaks are saturated
    no_data: float | None  # NaN where only non-finite values are gaps; None where there can be none


def lay_out(calibration: Calibration, needed: Indices, floats: bool) -> Detector:
    """A line narrower than one tile is padded with unlit columns."""
    bands = np.concatenate([needed, np.setdiff1d(np.flatnonzero(calibration.usable), needed)]).astype(
        np.int64
    )
    padding = (0, max(WIDTH - len(calibration.unlit), 0))
    both = np.pad(np.stack([calibration.dark, calibration.gain])[:, :, bands], ((0, 0), padding, (0, 0)))
    samples = both.shape[1]
    columns = np.minimum(np.arange(0, samples, WIDTH), samples - WIDTH)[:, None] + np.arange(WIDTH)
    table = aligned((len(columns), len(bands), 2, WIDTH))
    table[:] = both[:, columns].transpose(1, 3, 0, 2)

    places = np.full(len(calibration.usable), -1)
    places[bands] = np.arange(len(bands))
    dead = calibration.repairs
    sides = np.stack([dead.left, dead.right])
    weights = np.stack([1 - dead.share, dead.share]) * calibration.gain[sides, dead.bands]
    offset = -(weights * calibration.dark[sides, dead.bands]).sum(axis=0)
    kept = np.flatnonzero(places[dead.bands] >= 0)
    kept = kept[np.argsort(dead.columns[kept], kind="stable")]
    return Detector(
        table.reshape(len(table), -1),
        bands,
        len(needed),
        np.pad(~calibration.unlit, padding).astype(np.float32)[None],
        np.ascontiguousarray(np.column_stack([places[dead.bands], dead.columns, *sides])[kept], np.int64),
        np.ascontiguousarray(np.column_stack([*weights, offset])[kept], np.float32),
        np.searchsorted(dead.columns[kept], np.arange(samples + 1)).astype(np.int64),
        float(calibration.ceiling),
        np.array([] if calibration.ceiling_is_stated else FULL_SCALES, np.float32),
        (np.nan if floats else None) if calibration.no_data is None else float(calibration.no_data),
    )


def aligned(shape: tuple[int, ...]) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    room = np.zeros(size + WIDTH, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


@inlined
def tile_start(tile: int, samples: int) -> int:
    """The last tile overlaps its neighbour where the line is no multiple of `WIDTH`."""
    return min(tile * WIDTH, samples - WIDTH)


@inlined
def calibrated(raw: Array, detector: Detector, tile: int, place: int) -> tuple[Lanes, Lanes]:
    """One band of one tile of a line: values, and counts. A dead element gives 0 and 0, a gap 0 and infinity."""
    counts = load(raw, (detector.bands[place], tile_start(tile, raw.shape[1])))
    dark = load(detector.table, (tile, 2 * WIDTH * place))
    gain = load(detector.table, (tile, 2 * WIDTH * place + WIDTH))
    values, counts = _without_gaps((counts - dark) * gain, counts, detector.no_data)
    return values, if_less(0, gain, counts, 0)


@inlined
def _without_gaps(values: Lanes, counts: Lanes, no_data: float | None) -> tuple[Lanes, Lanes]:
    if no_data is None:  # known when compiling, so that plain integers pay nothing
        return values, counts
    size = if_equal(counts, no_data, np.inf, larger(filled(0) - values, values))
    return if_less(size, np.inf, values, 0), if_less(size, np.inf, counts, np.inf)


@inlined
def _is_gap(count: np.float32, no_data: float | None) -> bool:
    if no_data is None:
        return False
    return count == np.float32(no_data) or not abs(count) < np.inf


@inlined
def repaired(raw: Array, detector: Detector, repair: int) -> tuple[float, float]:
    """The same for a dead element, from the live columns on either side."""
    band, weights = detector.bands[detector.repairs[repair, 0]], detector.repair_weights[repair]
    left, right = (
        np.float32(raw[band, detector.repairs[repair, 2]]),
        np.float32(raw[band, detector.repairs[repair, 3]]),
    )
    if _is_gap(left, detector.no_data) or _is_gap(right, detector.no_data):
        return 0.0, np.inf
    return float(weights[0] * left + weights[1] * right + weights[2]), float(max(left, right))
