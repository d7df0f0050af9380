"""The fused pass: from raw counts to what each pixel is. Belt or not, good or not, and its class.

A few lines are read at a time, band by band as they lie in memory, into sums for each tile of sixteen
columns. Those sums decide everything, unless the model needs a whole spectrum at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.imaging.appearance import MOST_BINS, SHARED, Cloud
from bandwise.imaging.outlines import LIKE_BELT, NOVEL, PRESENT, SPOILT, WIDEST_BRIDGE
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.detector import (
    Detector,
    calibrate_tile,
    calibrated,
    correction,
    dimming,
    fetch_ahead,
    repaired,
    saturated_lanes,
    tile_start,
)
from bandwise.runtime.sorting.lanes import (
    HELD,
    WIDTH,
    Four,
    Lanes,
    add_scaled,
    any_positive,
    filled,
    if_equal,
    if_less,
    inlined,
    item,
    kernel,
    larger,
    load,
    store,
    sum_of_squares,
    zeros,
)
from bandwise.runtime.sorting.light import follow, measure
from bandwise.runtime.sorting.linear import (
    SCORES_AT_ONCE,
    Known,
    Linear,
    Moments,
    decide,
    finish_scores,
    needs_whole_spectra,
    novelty,
    project,
    score_tile,
    shift_and_divisor,
)
from bandwise.runtime.tally import Pixels

LINES_AT_ONCE = 4  # share each fetch of the calibration table, and one measurement of the light
BY_SPECTRUM, DARK_BELT, BRIGHT_BELT = range(3)  # how belt is told; the last two are by a level
LEAST_BELT, SUDDEN_LOSS = 0.02, 0.4  # under these shares of a line, or of the last line's belt, it is lost
RETRY_LINES = 64  # between two searches for a lost belt
BESIDE_OBJECTS = 0.05  # the weight in the light of belt that shadows and stray light may reach
LASTING = 256  # lines without signal, after which a column is blind
# Rows of a tile's sums, after its bins.
PEAK, ORIGIN, BRIGHTNESS, CONTRAST, TILT, ALL_BANDS, SQUARES, SCORES = range(MOST_BINS, MOST_BINS + 8)
_ROWS = 4  # of a cloud's whitening, after which most pixels that lie outside it are known to


class Bins(NamedTuple):
    spans: Indices  # per bin: its first and its stop place, and its row in a tile's sums
    weights: Floats  # (bins, places)
    shares: Floats  # by row: the bin's weight in the brightness

    @classmethod
    def of(cls, weights: Floats, shares: Floats) -> Bins:
        rows = np.argsort(spread_out(len(weights)))
        spans = [
            (used[0], used[-1] + 1, row) for used, row in zip(map(np.flatnonzero, weights), rows, strict=True)
        ]
        return cls(np.array(spans, np.int64), weights, shares[spread_out(len(weights))].astype(np.float32))


class Clouds(NamedTuple):
    """Bins are in the order of a tile's sums."""

    whitening: Floats  # (clouds, bins and one row of offsets, padded bins); an upper triangle
    bits: Floats  # of each cloud's group; those of one group follow each other
    centre: Floats  # of the first cloud

    @classmethod
    def of(cls, groups: Sequence[tuple[int, Sequence[Cloud]]], bins: int) -> Clouds:
        clouds = sorted(((bit, cloud) for bit, some in groups for cloud in some), key=lambda pair: -pair[0])
        order = spread_out(bins)
        whitening = np.zeros((len(clouds), bins + 1, bins + -bins % _ROWS))
        centres = [np.array(cloud.centre)[order] for _, cloud in clouds]
        for index, (_, cloud) in enumerate(clouds):
            inverse = np.linalg.inv(np.linalg.qr(cloud.factor[order].T, mode="r"))
            whitening[index, :, :bins] = np.vstack([inverse, -centres[index] @ inverse])
        arrays = whitening, [bit for bit, _ in clouds], centres[0] if centres else np.zeros(bins)
        return cls(*(np.array(array, np.float32, order="C") for array in arrays))


class Background(NamedTuple):
    """How to tell belt from what lies on it, and what the kernel keeps from line to line."""

    test: int
    level: float
    clouds: Clouds  # none where the belt's spectrum is not known
    brightness: float
    faintest: float  # a column that stays under it has no signal
    strip: Floats  # (samples,) 1 on the white strip
    has_strip: bool
    light: Array
    tilts: Floats  # by row: the bins' weights in the colour of the light
    corrections: Floats  # by place, for the light of the latest lines
    dark_runs: Array  # (samples,) for how many lines each column has had no signal, until that is lasting


def spread_out(bins: int) -> Indices:
    """An order in which the first few bins span the spectrum."""
    return np.argsort(np.arange(bins) % _ROWS, kind="stable")


@kernel
def read_lines(
    raw: Array,
    first_row: int,
    count: int,
    searched: bool,
    detector: Detector,
    bins: Bins,
    background: Background,
    product: Clouds,
    linear: Linear,
    known: Known | None,
    sums: Floats,
    scratch: Floats,
    pixels: Pixels,
) -> int:
    """Fill rows of `pixels`, after `count` lines that came before. Gives the number of lines done.

    It stops at a line where the belt is lost, unless that is the first and has been `searched` already.
    """
    state, colour, done, samples = background.light[0], background.light[1], 0, raw.shape[2]
    streamed = len(linear.bias) > 0 and not needs_whole_spectra(linear)
    corrections = background.corrections
    while done < len(raw):
        stop = min(done + LINES_AT_ONCE - (count + done) % LINES_AT_ONCE, len(raw))
        for row in range(first_row + done, first_row + stop):
            pixels.light[row, 0], pixels.light[row, 1] = state.light, colour.light
        light, belt_scale = pixels.light[first_row + done], state.brightness * state.belt_ratio / state.light
        # The camera's noise does not fade with the light.
        belt_limit, limit = 1 / min(belt_scale * state.light, 1) ** 2, 1 / min(state.light, 1)
        for place in range(detector.needed):
            corrections[place] = correction(detector, place, dimming(light))
        _start_sums(raw[done:stop], detector, corrections[0], sums)
        for index in range(len(bins.spans)):
            if streamed:
                _add_bin_and_scores(raw[done:stop], detector, bins, index, linear, corrections, sums)
            else:
                _add_bin(raw[done:stop], detector, bins, index, corrections, sums)
        for line in range(done, stop):
            row, own, by_level = first_row + line, sums[line - done], background.test != BY_SPECTRUM
            _add_the_rest(raw[line], detector, bins, by_level, linear, streamed, light, own)
            _summarise(own, bins, background, belt_scale, by_level and _has_all_bands(detector))
            belt = weight = total = tilt = blind = filled(0)
            for tile in range(len(detector.table)):
                at = (row, tile_start(tile, samples))
                brightness, whole = load(own, (tile, BRIGHTNESS, 0)), _whole(own[tile], detector, at[1])
                flags, on_belt, wanted = _tell(
                    own[tile], brightness, whole, detector, background, belt_scale, belt_limit, pixels, at
                )
                belt, blind = belt + on_belt, blind + (1 - whole)
                if background.has_strip:
                    counted = load(background.strip, (at[1],)) * whole
                else:
                    counted = on_belt * (BESIDE_OBJECTS if any_positive(wanted) else 1)
                weight, total = weight + counted, total + counted * brightness
                tilt, fits = tilt + counted * load(own, (tile, TILT, 0)), filled(0)
                if any_positive(wanted):
                    fits = _fits(own[tile], product, limit, wanted)
                    scores = own[tile, SCORES:]
                    if known is not None or (len(linear.bias) and not streamed):
                        calibrate_tile(raw[line], detector, tile, light, scratch[0], scratch[1])
                    if known is not None:
                        moments = project(
                            scratch[0], load(scratch, (0, 0, 0)), known.basis, scratch[1], zeros(HELD)
                        )
                        flags += if_less(novelty(scratch[0], moments, scratch[1], known), 1, 0, NOVEL)
                    if streamed:
                        _finish_streamed(own[tile], brightness, linear)
                    elif len(linear.bias):
                        score_tile(scratch[0], linear, scores)
                    if len(linear.bias):
                        store(pixels.layers, (row, 0, at[1]), decide(scores, linear))
                store(pixels.state, at, flags)
                store(pixels.fits, at, fits)
            shown = lanes.total(belt)
            if len(background.clouds.bits) and shown < max(LEAST_BELT * samples, SUDDEN_LOSS * state.shown):
                if state.lost_lines % RETRY_LINES == 0 and not (searched and line == 0):
                    return line
                state.lost_lines += 1
            else:
                state.lost_lines = 0
            state.shown = shown
            measure(background.light, lanes.total(weight), lanes.total(total), lanes.total(tilt))
            _count_dark(pixels.brightness[row], background.faintest, background.dark_runs)
            if any_positive(blind):
                _bridge(pixels.state[row], pixels.brightness[row])
        if (count + stop) % LINES_AT_ONCE == 0:
            follow(background.light[:1])
            follow(background.light[1:])
        done = stop
    return done


@inlined
def _start_sums(raw: Array, detector: Detector, factor: float, sums: Floats) -> None:
    for line in range(len(raw)):
        for tile in range(len(detector.table)):
            store(sums, (line, tile, PEAK, 0), filled(0))
            origin = calibrated(raw[line], detector, tile, 0)[0] * factor
            store(sums, (line, tile, ORIGIN, 0), origin)
            for row in range(SQUARES, sums.shape[2]):
                store(sums, (line, tile, row, 0), filled(0))


@inlined
def _next_bin(raw: Array, detector: Detector, bins: Bins, index: int, tile: int) -> tuple[int, int]:
    """A band and a column from which to fetch ahead, so that the next bin comes in the order of memory.

    After the last bin comes the first of the next few lines.
    """
    first, stop = bins.spans[index, 0], bins.spans[index, 1]
    is_last = index + 1 == len(bins.spans)
    band = (
        len(raw) * raw.shape[1] + detector.bands[0] if is_last else detector.bands[bins.spans[index + 1, 0]]
    )
    return band, (tile * (stop - first) - first) * WIDTH


@inlined
def _add_bin(
    raw: Array, detector: Detector, bins: Bins, index: int, corrections: Floats, sums: Floats
) -> None:
    first, stop, row = bins.spans[index, 0], bins.spans[index, 1], bins.spans[index, 2]
    for tile in range(len(detector.table)):
        band, ahead = _next_bin(raw, detector, bins, index, tile)
        for line in range(len(raw)):
            total, peak, own = filled(0), load(sums, (line, tile, PEAK, 0)), raw[line]
            for place in range(first, stop):
                lanes.prefetch(own, (band, ahead + place * WIDTH))
                value, counts = calibrated(own, detector, tile, place)
                value *= item(corrections, (place,))
                total, peak = total + value * item(bins.weights, (index, place)), larger(counts, peak)
            store(sums, (line, tile, row, 0), total)
            store(sums, (line, tile, PEAK, 0), peak)


@inlined
def _add_bin_and_scores(
    raw: Array, detector: Detector, bins: Bins, index: int, linear: Linear, corrections: Floats, sums: Floats
) -> None:
    """The same, with what the bin's bands add to the sums of `score_tile`. Two lines share each weight's fetch."""
    first, stop, row = bins.spans[index, 0], bins.spans[index, 1], bins.spans[index, 2]
    share = bins.weights[index, first]  # a model that folds has no interpolated bands
    for score in range(0, linear.weights.shape[1], SCORES_AT_ONCE):
        for tile in range(len(detector.table)):
            band, ahead = _next_bin(raw, detector, bins, index, tile)
            for line in range(0, len(raw), 2):
                one, two = raw[line], raw[min(line + 1, len(raw) - 1)]
                peak, origin = load(sums, (line, tile, PEAK, 0)), load(sums, (line, tile, ORIGIN, 0))
                peak2, origin2 = (
                    load(sums, (line + 1, tile, PEAK, 0)),
                    load(sums, (line + 1, tile, ORIGIN, 0)),
                )
                total = squares = total2 = squares2 = filled(0)
                scores = scores2 = zeros(SCORES_AT_ONCE)
                for place in range(first, stop):
                    lanes.prefetch(one, (band, ahead + place * WIDTH))
                    lanes.prefetch(two, (band, ahead + place * WIDTH))
                    value, counts = calibrated(one, detector, tile, place)
                    value2, counts2 = calibrated(two, detector, tile, place)
                    x, x2 = (
                        value * item(corrections, (place,)) - origin,
                        value2 * item(corrections, (place,)) - origin2,
                    )
                    total, squares, peak = total + x, squares + x * x, larger(counts, peak)
                    total2, squares2, peak2 = total2 + x2, squares2 + x2 * x2, larger(counts2, peak2)
                    scores = add_scaled(scores, x, linear.weights, (place, score))
                    scores2 = add_scaled(scores2, x2, linear.weights, (place, score))
                _keep(sums[line], tile, row, total * share + origin, peak, squares, score, scores)
                _keep(sums[line + 1], tile, row, total2 * share + origin2, peak2, squares2, score, scores2)


@inlined
def _keep(
    sums: Floats, tile: int, row: int, mean: Lanes, peak: Lanes, squares: Lanes, score: int, scores: Four
) -> None:
    store(sums, (tile, row, 0), mean)
    store(sums, (tile, PEAK, 0), peak)
    _add_to(sums, tile, SCORES + score, scores[0])
    _add_to(sums, tile, SCORES + score + 1, scores[1])
    _add_to(sums, tile, SCORES + score + 2, scores[2])
    _add_to(sums, tile, SCORES + score + 3, scores[3])
    if not score:
        _add_to(sums, tile, SQUARES, squares)


@inlined
def _add_to(sums: Floats, tile: int, row: int, values: Lanes) -> None:
    store(sums, (tile, row, 0), load(sums, (tile, row, 0)) + values)


@inlined
def _add_the_rest(
    raw: Array,
    detector: Detector,
    bins: Bins,
    by_level: bool,
    linear: Linear,
    streamed: bool,
    light: Floats,
    sums: Floats,
) -> None:
    """A level is of the mean of all usable bands, and dead elements have so far counted as 0."""
    usable, samples = len(detector.bands), raw.shape[1]
    apart = by_level and not _has_all_bands(detector)
    for tile in range(len(detector.table) if apart or len(detector.repairs) else 0):
        own, start, total = sums[tile], tile_start(tile, samples), filled(0)
        for place in range(usable if apart else 0):
            fetch_ahead(raw, detector, tile, place)
            total += calibrated(raw, detector, tile, place)[0]
        store(own, (ALL_BANDS, 0), total / (usable * light[0]))
        for repair in range(detector.first_repair[start], detector.first_repair[start + WIDTH]):
            place, lane = detector.repairs[repair, 0], detector.repairs[repair, 1] - start
            value, count = repaired(raw, detector, repair)
            own[ALL_BANDS, lane] += value / (usable * light[0])
            if place < detector.needed:
                value *= correction(detector, place, dimming(light))
                own[PEAK, lane] = max(own[PEAK, lane], count)
                own[SQUARES, lane] += value * (value - 2 * own[ORIGIN, lane])
                for index in range(len(bins.spans)):
                    own[bins.spans[index, 2], lane] += value * bins.weights[index, place]
                for score in range(len(linear.bias) if streamed else 0):
                    own[SCORES + score, lane] += value * linear.weights[place, score]


@inlined
def _has_all_bands(detector: Detector) -> bool:
    return detector.is_whole and len(detector.bands) == detector.needed


@inlined
def _summarise(
    sums: Floats, bins: Bins, background: Background, belt_scale: float, is_all_bands: bool
) -> None:
    """Each tile's brightness, distance from the belt and tilt. Without branches, the tiles' work overlaps."""
    centre, scale, has_belt = background.clouds.centre, filled(belt_scale), len(background.clouds.bits) > 0
    for tile in range(len(sums)):
        brightness = squares = tilt = filled(0)
        for row in range(len(centre)):
            value = load(sums, (tile, row, 0))
            difference = value - scale * item(centre, (row,))
            brightness += value * item(bins.shares, (row,))
            squares += difference * difference
            tilt += value * item(background.tilts, (row,))
        store(sums, (tile, BRIGHTNESS, 0), brightness)
        store(sums, (tile, CONTRAST, 0), lanes.sqrt(squares) * has_belt)
        store(sums, (tile, TILT, 0), tilt)
        if is_all_bands:
            store(sums, (tile, ALL_BANDS, 0), brightness)


@inlined
def _whole(sums: Floats, detector: Detector, column: int) -> Lanes:
    """1 where a pixel is lit and has no gap."""
    return if_less(load(sums, (PEAK, 0)), np.inf, load(detector.lit, (0, column)), 0)


@inlined
def _tell(
    sums: Floats,
    brightness: Lanes,
    whole: Lanes,
    detector: Detector,
    background: Background,
    belt_scale: float,
    limit: float,
    pixels: Pixels,
    at: tuple[int, int],
) -> tuple[Lanes, Lanes, Lanes]:
    """A tile's states, where it shows the belt's spectrum, and where it may become part of an object."""
    clouds, on_belt = background.clouds, filled(0)
    for cloud in range(len(clouds.bits)):
        if any_positive(whole - on_belt):
            on_belt += _inside(sums, clouds, cloud, belt_scale, limit, whole - on_belt)
    free = 1 - load(background.strip, (at[1],))
    lit, like_belt = load(detector.lit, (0, at[1])) * free, on_belt
    # Gaps count as 0, so a pixel that has some can show that it is bright, but not that it is dark.
    if background.test == BY_SPECTRUM:
        like_belt = if_equal(brightness, 0, whole, on_belt)  # zeros pad a field of view
        outshines = if_less(2 * background.brightness * belt_scale, brightness, lit, 0)
        present = if_less(0, whole, free - like_belt * free, if_less(0, brightness, outshines, 0))
    else:
        bright = background.test == BRIGHT_BELT
        present = if_less(
            load(sums, (ALL_BANDS, 0)), background.level, whole * free * bright, lit * (not bright)
        )
        like_belt *= 1 - present
    measured = whole * (1 - saturated_lanes(load(sums, (PEAK, 0)), detector))
    store(pixels.brightness, at, if_less(0, whole, brightness, np.nan))
    store(pixels.contrast, at, load(sums, (CONTRAST, 0)) * measured)
    flags = present * PRESENT + (1 - measured) * SPOILT + like_belt * LIKE_BELT
    return flags, on_belt * free, measured * free * (1 - like_belt)


@inlined
def _inside(sums: Floats, clouds: Clouds, cloud: int, scale: float, limit: float, wanted: Lanes) -> Lanes:
    """1 for the wanted pixels that lie inside a cloud that is `scale` times as bright."""
    room = if_less(0, wanted, limit * scale * scale, -1)
    for block in range(clouds.whitening.shape[2] // _ROWS):
        weights, four = clouds.whitening[cloud], zeros(_ROWS)
        for row in range(min((block + 1) * _ROWS, len(clouds.centre))):
            four = add_scaled(four, load(sums, (row, 0)), weights, (row, block * _ROWS))
        room -= sum_of_squares(add_scaled(four, filled(scale), weights, (len(clouds.centre), block * _ROWS)))
        if not any_positive(room):
            break
    return if_less(0, room, 1, 0)


@inlined
def _fits(sums: Floats, clouds: Clouds, limit: float, wanted: Lanes) -> Lanes:
    """The bits of the groups that hold each pixel. Parts and the edge are asked only where no other does."""
    fits = held = filled(0)
    for cloud in range(len(clouds.bits)):
        bit = clouds.bits[cloud]
        if cloud == 0 or bit != clouds.bits[cloud - 1]:
            held = if_less(0, fits, 1, 0) if bit <= SHARED else filled(0)
        if any_positive(wanted - held):
            inside = _inside(sums, clouds, cloud, 1.0, limit, wanted - held)
            fits, held = fits + inside * bit, held + inside
    return fits


@inlined
def _finish_streamed(sums: Floats, brightness: Lanes, linear: Linear) -> None:
    origin, mean_square = load(sums, (ORIGIN, 0)), load(sums, (SQUARES, 0)) * (1 / len(linear.weights))
    shift, divisor = shift_and_divisor(Moments(origin, brightness - origin, mean_square), linear.scaling)
    finish_scores(sums[SCORES:], shift, divisor, linear)


@inlined
def _count_dark(brightness: Floats, faintest: float, runs: Array) -> None:
    least = np.float32(faintest)
    for column in range(len(runs)):
        has_signal = (brightness[column] > least) & (runs[column] < LASTING)
        runs[column] = 0 if has_signal else min(runs[column] + 1, LASTING)


@inlined
def _bridge(state: Array, brightness: Floats) -> None:
    """As in `imaging.objects`, a narrow strip without signal does not cut an object in two."""
    since = WIDEST_BRIDGE + 1  # blind columns since the last one of an object
    for column in range(len(state)):
        if not state[column] & PRESENT:
            since += 1 if np.isnan(brightness[column]) else WIDEST_BRIDGE + 1
            continue
        for back in range(since if since <= WIDEST_BRIDGE else 0):
            state[column - 1 - back] |= PRESENT
        since = 0
