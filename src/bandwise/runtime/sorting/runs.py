"""Runs, the stretches of one line that lie on an object, and what each adds to its object's sums.

As in `imaging.objects`, a rim and saturated pixels count towards the area alone, and glare votes but stays
out of the mean spectrum. Here the rim is one pixel wide, and glare is judged within its run.
"""

from typing import NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.imaging.belt import MAD_TO_SD
from bandwise.imaging.objects import GLARE_DEVIATIONS, GLARE_RATIO
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.detector import Detector, calibrated, repaired, tile_start
from bandwise.runtime.sorting.lanes import WIDTH, filled, if_less, inlined, kernel, load
from bandwise.runtime.sorting.pixel_kernel import BELT, MEASURED, STRANGE, Pixels

ROW, START, STOP, HAS_INNER, CONTINUES = range(5)  # columns of `Runs.places`
AVERAGED, STRANGE_VOTES, VOTES = range(3)  # columns of `Runs.sums`: then the votes, then the spectrum


class Runs(NamedTuple):
    """A run that is all rim sums its rim, in case the whole object is that thin."""

    places: Indices
    sums: Floats


def find_runs(
    pixels: Pixels, detector: Detector, classes: int, rows: slice, above: Array, below: Array
) -> Runs:
    """The runs in some rows, given the states of the lines just above and below them."""
    count = _count_runs(pixels.state[rows])
    runs = Runs(
        np.empty((count, 5), np.int64), np.zeros((count, VOTES + classes + detector.needed), np.float32)
    )
    if count:
        members = np.empty((2, len(above) + WIDTH), np.float32)
        _measure_runs(pixels, detector, rows.start, rows.stop, above, below, members, runs)
    return runs


@kernel
def _count_runs(state: Array) -> int:
    count = 0
    for row in range(len(state)):
        here, right = state[row], state[row, 1:]
        count += here[0] != BELT
        for column in range(len(right)):
            count += (here[column] == BELT) & (right[column] != BELT)
    return count


@kernel
def _measure_runs(
    pixels: Pixels,
    detector: Detector,
    first: int,
    last: int,
    above: Array,
    below: Array,
    members: Floats,
    runs: Runs,
) -> None:
    samples, run = len(above), 0
    votes = runs.sums.shape[1] - VOTES - detector.needed
    for row in range(first, last):
        over = above if row == first else pixels.state[row - 1]
        under = below if row == last - 1 else pixels.state[row + 1]
        here, stop = pixels.state[row], 0
        while True:
            start = _next(here, stop, True)
            if start == samples:
                break
            stop = _next(here, start, False)
            place, sums, chosen = runs.places[run], runs.sums[run], members[0, start:stop]
            place[ROW], place[START], place[STOP] = row, start, stop
            place[HAS_INNER] = _choose(over[start:stop], here[start:stop], under[start:stop], chosen)
            place[CONTINUES] = _next(under[:stop], start, True) < stop
            states, best = here[start:stop], pixels.best[row, start:stop]
            for index in range(len(chosen) if votes else 0):
                if chosen[index]:
                    sums[VOTES + best[index]] += 1
                    if states[index] == STRANGE:
                        sums[STRANGE_VOTES] += 1
            sums[AVERAGED] = _leave_out_glare(pixels.brightness[row, start:stop], chosen)
            _add_spectra(pixels.raw[row], detector, start, chosen, members[1:], sums[VOTES + votes :])
            run += 1


@inlined
def _next(state: Array, start: int, on_object: bool) -> int:
    """The first column from `start` on that is an object, or belt; the width if there is none."""
    while on_object and start + WIDTH <= len(state) and not lanes.total(load(state, (start,))):
        start += WIDTH
    rest = state[start:]
    for index in range(len(rest)):
        if (rest[index] != BELT) == on_object:
            return start + index
    return len(state)


@inlined
def _choose(over: Array, here: Array, under: Array, chosen: Floats) -> bool:
    """Mark the measured pixels that have no belt around them or, if there are none, all the measured."""
    inner, streak = False, 0
    chosen[0] = chosen[-1] = 0
    for index in range(len(here)):
        streak = streak + 1 if (over[index] != BELT) & (under[index] != BELT) else 0
        if index >= 2:
            chosen[index - 1] = inside = (streak >= 3) & (here[index - 1] >= MEASURED)
            inner |= inside
    for index in range(0 if inner else len(here)):
        chosen[index] = here[index] >= MEASURED
    return inner


@inlined
def _leave_out_glare(brightness: Floats, chosen: Floats) -> int:
    """Unmark what is far above the median, and count what is left."""
    count, dim, highest = 0, 0, np.float32(-np.inf)
    for index in range(len(chosen)):
        count += chosen[index] > 0
        highest = max(highest, brightness[index] if chosen[index] else highest)
    for index in range(len(chosen)):
        dim += (chosen[index] > 0) & (brightness[index] * np.float32(GLARE_RATIO) < highest)
    if 2 * dim < count or not dim:
        return count
    usual = _median_distance(brightness, chosen, count, 0.0, abs(highest))
    spread = MAD_TO_SD * _median_distance(brightness, chosen, count, usual, abs(highest))
    limit = usual + max(GLARE_DEVIATIONS * spread, (GLARE_RATIO - 1) * usual)
    for index in range(len(chosen)):
        if chosen[index] and brightness[index] > limit:
            chosen[index], count = 0, count - 1
    return count


@inlined
def _median_distance(values: Floats, chosen: Floats, count: int, origin: float, high: float) -> float:
    """By bisection, to a thousandth of `high`, which needs no room to sort in."""
    low = 0.0
    for _ in range(10):
        middle, nearer = (low + high) / 2, 0
        for index in range(len(values)):
            nearer += (chosen[index] > 0) & (abs(values[index] - origin) <= middle)
        low, high = (low, middle) if 2 * nearer >= count else (middle, high)
    return high


@inlined
def _add_spectra(
    raw: Array, detector: Detector, start: int, chosen: Floats, weights: Floats, spectrum: Floats
) -> None:
    samples, stop = raw.shape[1], start + len(chosen)
    first, last = start // WIDTH, (stop - 1) // WIDTH
    for tile in range(first, last + 1):
        lanes.store(weights, (0, tile * WIDTH), filled(0))
    for tile in range(first, last + 1):
        low, high = max(start, tile * WIDTH), min(stop, (tile + 1) * WIDTH)
        target = weights[0, low + tile * WIDTH - tile_start(tile, samples) :]
        for index, weight in enumerate(chosen[low - start : high - start]):
            target[index] = weight
    for place in range(detector.needed):
        total = filled(0)
        for tile in range(first, last + 1):
            total += if_less(
                0, load(weights, (0, tile * WIDTH)), calibrated(raw, detector, tile, place)[0], 0
            )
        spectrum[place] = lanes.total(total)
    for repair in range(detector.first_repair[start], detector.first_repair[stop]):
        place, column = detector.repairs[repair, 0], detector.repairs[repair, 1]
        if place < detector.needed and chosen[column - start]:
            spectrum[place] += repaired(raw, detector, repair)[0]
