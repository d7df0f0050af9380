"""From a caller's frames to calibrated values, in the one layout that the kernels are compiled for."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.imaging.calibration import FULL_SCALES
from bandwise.imaging.scene import Scene
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.lanes import (
    BLOCK,
    WIDTH,
    Lanes,
    filled,
    if_equal,
    if_less,
    inlined,
    item,
    kernel,
    larger,
    load,
    prefetch,
    store,
    transpose_block,
)

_KERNEL_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.int16))
_STRIP = 128  # columns that are turned at once, so that whole cache lines are written
LANE_NUMBERS = np.arange(WIDTH, dtype=np.float32)


class Detector(NamedTuple):
    """A line is worked in tiles of `WIDTH` columns. Bands are known by their place in `bands`."""

    table: Floats  # per tile: for each place, WIDTH dark levels times their gains, and then the gains
    bands: Indices  # the frame's usable bands: first those that the model needs, in its order
    needed: int
    lit: Floats  # (1, samples); 0 where a column cannot be calibrated
    repairs: Indices  # per dead element, sorted by column: place, column, left, right
    repair_weights: Floats  # per dead element: left weight, right weight, offset
    first_repair: Indices  # (samples + 1,) by column
    ceiling: float
    full_scales: Floats  # where the ceiling is not stated, only these peaks are saturated
    colour_ramp: Floats  # by place
    is_whole: bool  # whether each needed band is one of the model's
    no_data: float | None  # NaN where only non-finite values are gaps; None where there can be none


def lay_out(scene: Scene, needed: Indices, floats: bool, is_whole: bool) -> Detector:
    """A line narrower than one tile is padded with unlit columns."""
    calibration = scene.calibration
    bands = np.concatenate([needed, np.setdiff1d(np.flatnonzero(calibration.usable), needed)]).astype(
        np.int64
    )
    padding = (0, max(WIDTH - len(calibration.unlit), 0))
    both = np.pad(
        np.stack([calibration.dark * calibration.gain, calibration.gain])[:, :, bands],
        ((0, 0), padding, (0, 0)),
    )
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
        scene.colour_ramp[bands],
        is_whole,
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
    counts = load(raw, (item(detector.bands, (place,)), tile_start(tile, raw.shape[1])))
    dark = load(detector.table, (tile, 2 * WIDTH * place))
    gain = load(detector.table, (tile, 2 * WIDTH * place + WIDTH))
    values, counts = _without_gaps(counts * gain - dark, counts, detector.no_data)
    return values, if_less(0, gain, counts, 0)


@inlined
def dimming(light: Floats) -> tuple[float, float]:
    """The factor that corrects a light's strength, and the slope that corrects its colour."""
    one = np.float32(1)
    return one / light[0], (light[1] - one) / light[0]


@inlined
def correction(detector: Detector, place: int, dimmed: tuple[float, float]) -> float:
    """As `Scene.corrections`."""
    return dimmed[0] - dimmed[1] * item(detector.colour_ramp, (place,))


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


@inlined
def calibrate_tile(
    raw: Array, detector: Detector, tile: int, light: Floats, values: Floats, spare: Floats
) -> tuple[Lanes, Lanes]:
    """Fill `values`; give the mean of all usable bands, and the highest count in the needed ones."""
    total, peak, dimmed = filled(0), filled(0), dimming(light)
    for place in range(detector.needed):
        fetch_ahead(raw, detector, tile, place)
        value, counts = calibrated(raw, detector, tile, place)
        store(values, (place, 0), value * correction(detector, place, dimmed))
        total, peak = total + value, larger(counts, peak)
    return finish_tile(raw, detector, tile, light, total, peak, values, spare)


@inlined
def fetch_ahead(raw: Array, detector: Detector, tile: int, place: int) -> None:
    """Tiles cut across memory, which the processor does not foresee."""
    prefetch(raw, (item(detector.bands, (place,)), (tile + 3) * WIDTH))


@inlined
def finish_tile(
    raw: Array,
    detector: Detector,
    tile: int,
    light: Floats,
    total: Lanes,
    peak: Lanes,
    values: Floats,
    spare: Floats,
) -> tuple[Lanes, Lanes]:
    """What follows the needed bands in `calibrate_tile`: the other bands, and the dead elements."""
    usable, start = len(detector.bands), tile_start(tile, raw.shape[1])
    for place in range(detector.needed, usable):
        fetch_ahead(raw, detector, tile, place)
        total += calibrated(raw, detector, tile, place)[0]
    if detector.first_repair[start] < detector.first_repair[start + WIDTH]:
        store(spare, (0, 0), total)
        store(spare, (1, 0), peak)
        for repair in range(detector.first_repair[start], detector.first_repair[start + WIDTH]):
            place, lane = detector.repairs[repair, 0], detector.repairs[repair, 1] - start
            stand_in, count = repaired(raw, detector, repair)
            spare[0, lane] += stand_in
            if place < detector.needed:
                values[place, lane] = stand_in * correction(detector, place, dimming(light))
                spare[1, lane] = max(spare[1, lane], count)
        total, peak = load(spare, (0, 0)), load(spare, (1, 0))
    return total / (usable * light[0]), peak


@inlined
def saturated_lanes(peak: Lanes, detector: Detector) -> Lanes:
    saturated = filled(len(detector.full_scales) == 0)
    for index in range(len(detector.full_scales)):
        saturated = if_equal(peak, detector.full_scales[index], 1, saturated)
    return if_less(peak, detector.ceiling, 0, saturated)


@kernel
def chosen_spectra(
    raw: Array, detector: Detector, light: Floats, chosen: Array, scratch: Floats, spectra: Floats
) -> None:
    """The needed bands of the chosen pixels, in reading order, for a model that does not fold."""
    lines, _, samples = raw.shape
    count = 0
    for line in range(lines):
        ready = -1
        for column in range(samples):
            if chosen[line, column]:
                tile = column // WIDTH
                if tile != ready:
                    calibrate_tile(raw[line], detector, tile, light[line], scratch[0], scratch[1])
                ready, lane = tile, column - tile_start(tile, samples)
                for place in range(detector.needed):
                    spectra[count, place] = scratch[0, place, lane]
                count += 1


@kernel
def add_spectra(
    raw: Array,
    rows: tuple[int, int, int],
    detector: Detector,
    light: Floats,
    spans: Indices,
    scratch: Floats,
    sums: Floats,
) -> None:
    """Add the spectra of spans (a row of `sums`, a row of the image, start, stop) to their sums.

    `rows` are the first and the stop of the image's rows that `raw` holds, and where in that ring the first is.
    """
    samples, totals, pending = raw.shape[2], scratch[0], False
    for index in range(len(spans)):
        piece, row, start, stop = spans[index, 0], spans[index, 1], spans[index, 2], spans[index, 3]
        if rows[0] <= row < rows[1]:
            for place in range(0 if pending else detector.needed):
                store(totals, (place, 0), filled(0))
            line, pending = raw[(row - rows[0] + rows[2]) % len(raw)], True
            dimmed = dimming(light[row])
            for tile in range(start // WIDTH, (stop - 1) // WIDTH + 1):
                columns = load(LANE_NUMBERS, (0,)) + tile_start(tile, samples)
                weights = if_less(columns, max(start, tile * WIDTH), 0, if_less(columns, stop, 1, 0))
                for place in range(detector.needed):
                    value = calibrated(line, detector, tile, place)[0] * correction(detector, place, dimmed)
                    store(totals, (place, 0), load(totals, (place, 0)) + weights * value)
            for repair in range(detector.first_repair[start], detector.first_repair[stop]):
                place, stand_in = detector.repairs[repair, 0], repaired(line, detector, repair)[0]
                if place < detector.needed:
                    sums[piece, place] += stand_in * correction(detector, place, dimmed)
        if pending and (index + 1 == len(spans) or spans[index + 1, 0] != piece):
            for place in range(detector.needed):
                sums[piece, place] += lanes.total(load(totals, (place, 0)))
            pending = False


def kernel_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    native = dtype.newbyteorder("=")
    return native if native in _KERNEL_TYPES else np.dtype(np.float32)


def is_laid_out(frames: Array) -> bool:
    rows = frames.transpose(0, 2, 1)
    return bool(rows.flags.c_contiguous and rows.flags.aligned and rows.dtype == kernel_type(frames.dtype))


def band_rows(frames: Array, room: Array | None = None) -> Array:
    """(lines, samples, bands) as read-only, contiguous (lines, bands, samples): no copy for BIL.

    A copy goes into `room` if that is given, because new memory costs more than the copying.
    """
    lines, samples, bands = frames.shape
    dtype = kernel_type(frames.dtype)
    rows = frames.transpose(0, 2, 1)
    if not is_laid_out(frames):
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
