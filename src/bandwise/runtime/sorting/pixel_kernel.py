"""The fused pass: raw counts to brightness, belt or object, and each pixel's class.

Sixteen columns of one line are calibrated into a scratch array that stays in the first-level cache, and
are scored from there if any of them holds an object. The per-spectrum steps are `preprocess.normalise`'s.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.imaging.calibration import FULL_SCALES, Calibration
from bandwise.imaging.objects import WIDEST_BRIDGE
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.lanes import (
    BLOCK,
    WIDTH,
    Lanes,
    filled,
    if_equal,
    if_less,
    inlined,
    kernel,
    larger,
    load,
    prefetch,
    store,
    transpose_block,
)

# A pixel's state. A spoilt one is saturated or has a gap; a strange one is measured, with novelty above 1.
BELT, SPOILT, MEASURED, STRANGE = range(4)
NONE, ABSORBANCE, ROOT = 0, 1, 2  # what is done to each value
CENTRE, SNV, PARETO, MINMAX = 1, 2, 3, 4  # and then to each spectrum
CLASSES_AT_ONCE = 4
LINES_AT_ONCE = 4  # share each fetch of the calibration table
_TINY, _LEAST_REFLECTANCE = 1e-20, 1e-6


class Linear(NamedTuple):
    """scores = (scaling(pointwise(x)) - centre) @ weights + bias. With no classes, nothing is scored."""

    pointwise: int
    scaling: int
    centre: Floats  # zeros where there is a scaling: it is then part of `bias`
    weights: Floats  # (bands, classes rounded up to a multiple of CLASSES_AT_ONCE)
    weight_sums: Floats
    bias: Floats  # (classes,)
    positive: int  # the class that wins where its log odds reach `least_odds`, and only there; -1 for none
    least_odds: float


class Pixels(NamedTuple):
    """Some lines, and what is known of each pixel."""

    raw: Array  # (lines, bands, samples)
    state: Array  # (lines, samples)
    brightness: Floats  # NaN where there is a gap, or the column is unlit
    best: Array  # the class; set only where an object is
    has_novelty: bool  # whether strange pixels have been looked for

    def rows(self, lines: slice) -> Pixels:
        return Pixels._make([*(image[lines] for image in self[:4]), self.has_novelty])


@kernel
def score_lines(
    pixels: Pixels, detector: Detector, linear: Linear, level: float, bright: bool, scratch: Floats
) -> None:
    """Fill `pixels` from its raw counts. `scratch` is (2, the larger of bands and padded classes, WIDTH)."""
    lines, _, samples = pixels.raw.shape
    for first in range(0, lines, LINES_AT_ONCE):
        rows, blind = range(first, min(first + LINES_AT_ONCE, lines)), filled(0)
        for tile in range(len(detector.table)):
            for line in rows:
                at = (line, tile_start(tile, samples))
                brightness, peak = calibrate_tile(pixels.raw[line], detector, tile, scratch[0], scratch[1])
                lit = load(detector.lit, (0, at[1]))
                whole = if_less(peak, np.inf, lit, 0)
                # Gaps count as 0, so a pixel that has some can show that it is bright, but not that it is dark.
                holds = if_less(brightness, level, whole * bright, lit * (not bright))
                store(pixels.brightness, at, if_less(0, whole, brightness, np.nan))
                store(pixels.state, at, holds * (SPOILT + whole * (1 - saturated_lanes(peak, detector))))
                blind += 1 - whole
                if len(linear.bias) and lanes.total(holds):
                    score_tile(scratch[0], linear, scratch[1])
                    store(pixels.best, at, _decide(scratch[1], linear))
        if lanes.total(blind):
            for line in rows:
                _bridge(pixels.state[line], pixels.brightness[line])


@inlined
def _bridge(state: Array, brightness: Floats) -> None:
    """As in `imaging.objects`, a narrow strip without signal does not cut an object in two."""
    since = WIDEST_BRIDGE + 1  # blind columns since the last one of an object
    for column in range(len(state)):
        if state[column] == BELT:
            since += 1 if np.isnan(brightness[column]) else WIDEST_BRIDGE + 1
            continue
        for back in range(since if since <= WIDEST_BRIDGE else 0):
            state[column - 1 - back] = SPOILT
        since = 0


@kernel
def object_spectra(pixels: Pixels, detector: Detector, scratch: Floats, spectra: Floats) -> None:
    """The needed bands of the measured pixels, in reading order, for a model that does not fold."""
    lines, _, samples = pixels.raw.shape
    count = 0
    for line in range(lines):
        ready = -1
        for column in range(samples):
            if pixels.state[line, column] == MEASURED:
                tile = column // WIDTH
                if tile != ready:
                    calibrate_tile(pixels.raw[line], detector, tile, scratch[0], scratch[1])
                ready, lane = tile, column - tile_start(tile, samples)
                for place in range(detector.needed):
                    spectra[count, place] = scratch[0, place, lane]
                count += 1


@inlined
def calibrate_tile(
    raw: Array, detector: Detector, tile: int, values: Floats, spare: Floats
) -> tuple[Lanes, Lanes]:
    """Fill `values`; give the mean of all usable bands, and the highest count in the needed ones."""
    samples, usable = raw.shape[1], len(detector.bands)
    ahead = (tile + 3) * WIDTH  # tiles cut across memory, which the processor does not foresee
    total = peak = filled(0)
    for place in range(detector.needed):
        lanes.prefetch(raw, (detector.bands[place], ahead))
        value, counts = calibrated(raw, detector, tile, place)
        store(values, (place, 0), value)
        total, peak = total + value, larger(counts, peak)
    for place in range(detector.needed, usable):
        lanes.prefetch(raw, (detector.bands[place], ahead))
        total += calibrated(raw, detector, tile, place)[0]
    start = tile_start(tile, samples)
    if detector.first_repair[start] < detector.first_repair[start + WIDTH]:
        store(spare, (0, 0), total)
        store(spare, (1, 0), peak)
        for repair in range(detector.first_repair[start], detector.first_repair[start + WIDTH]):
            place, lane = detector.repairs[repair, 0], detector.repairs[repair, 1] - start
            stand_in, count = repaired(raw, detector, repair)
            spare[0, lane] += stand_in
            if place < detector.needed:
                values[place, lane], spare[1, lane] = stand_in, max(spare[1, lane], count)
        total, peak = load(spare, (0, 0)), load(spare, (1, 0))
    return total / usable, peak


@inlined
def saturated_lanes(peak: Lanes, detector: Detector) -> Lanes:
    saturated = filled(len(detector.full_scales) == 0)
    for index in range(len(detector.full_scales)):
        saturated = if_equal(peak, detector.full_scales[index], 1, saturated)
    return if_less(peak, detector.ceiling, 0, saturated)


@inlined
def score_tile(values: Floats, linear: Linear, scores: Floats) -> None:
    """A scaling is affine within a spectrum, so it is applied to the few scores, not to the many bands."""
    bands, weights = len(linear.centre), linear.weights
    for band in range(bands if linear.pointwise else 0):
        store(values, (band, 0), _pointwise(load(values, (band, 0)), linear.pointwise))
    # Sums are taken about the first band, or float32 would lose a nearly flat spectrum's variance.
    origin = load(values, (0, 0)) if linear.scaling else filled(0)
    total = squares = filled(0)
    for first in range(0, weights.shape[1], CLASSES_AT_ONCE):
        a = b = c = d = total = squares = filled(0)
        for band in range(bands):
            x = load(values, (band, 0)) - (origin if linear.scaling else filled(linear.centre[band]))
            total, squares = total + x, squares + x * x
            row = weights[band, first:]
            a, b, c, d = a + x * row[0], b + x * row[1], c + x * row[2], d + x * row[3]
        store(scores, (first, 0), a)
        store(scores, (first + 1, 0), b)
        store(scores, (first + 2, 0), c)
        store(scores, (first + 3, 0), d)
    shift, divisor = total / bands if linear.scaling else filled(0), filled(1)
    if linear.scaling == MINMAX:
        lowest = highest = origin
        for band in range(bands):
            x = load(values, (band, 0))
            lowest, highest = if_less(x, lowest, x, lowest), larger(x, highest)
        shift, divisor = lowest - origin, larger(highest - lowest, filled(_TINY))
    elif linear.scaling > CENTRE:
        divisor = larger(lanes.sqrt(squares / bands - shift * shift), filled(_TINY))
        divisor = lanes.sqrt(divisor) if linear.scaling == PARETO else divisor
    for index in range(len(linear.bias)):
        score = (load(scores, (index, 0)) - shift * linear.weight_sums[index]) / divisor
        store(scores, (index, 0), score + linear.bias[index])


@inlined
def _pointwise(x: Lanes, step: int) -> Lanes:
    if step == ABSORBANCE:
        return lanes.log(larger(x, filled(_LEAST_REFLECTANCE))) * (-1 / math.log(10))
    sign = if_less(x, 0, -1, 1)
    return sign * lanes.sqrt(sign * x)


@inlined
def _decide(scores: Floats, linear: Linear) -> Lanes:
    highest, best = filled(-np.inf), filled(0)
    for index in range(len(linear.bias)):
        if index != linear.positive:
            score = load(scores, (index, 0))
            highest, best = larger(score, highest), if_less(highest, score, index, best)
    if linear.positive < 0:
        return best
    positive, others = load(scores, (linear.positive, 0)), filled(0)
    for index in range(len(linear.bias)):
        if index != linear.positive:
            others += lanes.exp_of_negative(load(scores, (index, 0)) - highest)
    # Compared as log odds, which keep their digits where the threshold is near 0 or 1.
    return if_less(positive - highest - lanes.log(others), linear.least_odds, best, linear.positive)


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


_KERNEL_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.int16))
_STRIP = 128  # columns that are turned at once, so that whole cache lines are written


def kernel_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    native = dtype.newbyteorder("=")
    return native if native in _KERNEL_TYPES else np.dtype(np.float32)


def band_rows(frames: Array, room: Array | None = None) -> Array:
    """(lines, samples, bands) as read-only, contiguous (lines, bands, samples): no copy for BIL.

    A copy goes into `room` if that is given, because new memory costs more than the copying.
    """
    lines, samples, bands = frames.shape
    dtype = kernel_type(frames.dtype)
    rows = frames.transpose(0, 2, 1)
    if not (rows.flags.c_contiguous and rows.flags.aligned and rows.dtype == dtype):
        turned = np.empty(rows.shape, dtype) if room is None else room[:lines]
        with np.errstate(over="ignore"):
            if frames.flags.c_contiguous and min(samples, bands) >= BLOCK:
                _transpose(read_only(np.require(frames, dtype, ["C", "A"]).view()), turned)
            else:
                np.copyto(turned, rows, casting="unsafe")
        rows = turned
    if samples < WIDTH:
        rows = np.pad(rows, ((0, 0), (0, 0), (0, WIDTH - samples)))
    return read_only(rows)


def blank_lines(frames: Array, no_data: float | None) -> list[int]:
    """The lines that hold no value at all, as a recorder writes those that it missed."""
    if frames.dtype.kind != "f" and no_data is None:
        return []

    def is_gap(values: Array) -> Array:
        return ~np.isfinite(values) | (values == no_data if no_data is not None else False)

    suspects = np.flatnonzero(is_gap(frames[:, frames.shape[1] // 2, frames.shape[2] // 2]))
    return [line for line in suspects.tolist() if is_gap(frames[line]).all()]


def read_only(view: Array) -> Array:
    """numba would compile everything twice, for arrays that can be written and for those that cannot."""
    view.flags.writeable = False
    return view


@kernel
def _transpose(frames: Array, rows: Array) -> None:
    lines, samples, bands = frames.shape
    for line in range(lines):
        source, target = frames[line], rows[line]
        for strip in range(0, samples, _STRIP):
            for band in range(0, bands, BLOCK):
                for sample in range(strip, min(strip + _STRIP, samples), BLOCK):
                    ahead = band * _STRIP + (sample - strip) * BLOCK  # as far into the next strip
                    prefetch(source, (strip + _STRIP, ahead))
                    prefetch(source, (strip + _STRIP, ahead + BLOCK * BLOCK // 2))
                    transpose_block(source, (min(sample, samples - BLOCK), min(band, bands - BLOCK)), target)
