"""Runs, the stretches of one line that lie on an object, and what each adds to its object's sums.

As in `imaging.objects`, the mean spectrum leaves out the rim, glare and saturated pixels. Here the rim is
one pixel wide, and glare is judged within its run. As in `cube_map`, a pixel of the rim votes unless belt
mixes into it. The fused pass has no novelty per pixel, so there its brightness has to show that.
"""

from typing import NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.detector import Detector
from bandwise.runtime.sorting.lanes import WIDTH, inlined, kernel, load
from bandwise.runtime.sorting.mean_spectrum import add_spectra, leave_out_glare
from bandwise.runtime.sorting.pixel_kernel import BELT, MEASURED, STRANGE, Pixels

ROW, START, STOP, HAS_INNER, CONTINUES = range(5)  # columns of `Runs.places`
MOST_BELT = 0.2  # the share of belt in a pixel's light, above which it does not vote


class Runs(NamedTuple):
    places: Indices
    votes: Floats  # by class, and last the number of strange voters
    sums: Floats  # by needed band, and last the number of pixels; of the rim, where a run has nothing else


class Line(NamedTuple):
    state: Array
    brightness: Floats


def line_of(pixels: Pixels, row: int) -> Line:
    return Line(pixels.state[row], pixels.brightness[row])


def find_runs(
    pixels: Pixels, detector: Detector, classes: int, rows: slice, above: Line, below: Line
) -> Runs:
    """The runs in some rows, given the lines just above and below them."""
    count = _count_runs(pixels.state[rows])
    votes, sums = (
        np.zeros((count, classes + 1), np.float32),
        np.empty((count, detector.needed + 1), np.float32),
    )
    runs = Runs(np.empty((count, 5), np.int64), votes, sums)
    if count:
        scratch = np.empty((2, len(above.state) + WIDTH), np.float32)
        _measure_runs(pixels, detector, rows.start, rows.stop, above, below, scratch, runs)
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
    above: Line,
    below: Line,
    scratch: Floats,
    runs: Runs,
) -> None:
    run = 0
    for row in range(first, last):
        over = above if row == first else Line(pixels.state[row - 1], pixels.brightness[row - 1])
        under = below if row == last - 1 else Line(pixels.state[row + 1], pixels.brightness[row + 1])
        here = pixels.state[row]
        start = _next(here, 0, True)
        while start < len(here):
            stop = _next(here, start, False)
            place, chosen = runs.places[run], scratch[0, start:stop]
            place[ROW], place[START], place[STOP] = row, start, stop
            place[CONTINUES] = _next(under.state[:stop], start, True) < stop
            place[HAS_INNER] = _mark_inner(
                over.state[start:stop], here[start:stop], under.state[start:stop], chosen
            )
            if runs.votes.shape[1] > 1:
                _vote(pixels, row, start, over, under, chosen, runs.votes[run])
            for index in range(0 if place[HAS_INNER] else len(chosen)):
                chosen[index] = here[start + index] >= MEASURED
            runs.sums[run, -1] = leave_out_glare(pixels.brightness[row, start:stop], chosen)
            add_spectra(pixels.raw[row], detector, start, chosen, scratch[1:], runs.sums[run])
            start, run = _next(here, stop, True), run + 1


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
def _mark_inner(over: Array, here: Array, under: Array, chosen: Floats) -> bool:
    """Mark the measured pixels that have no belt around them, and say whether there are any."""
    inner, streak = False, 0
    chosen[0] = chosen[-1] = 0
    for index in range(len(here)):
        streak = streak + 1 if (over[index] != BELT) & (under[index] != BELT) else 0
        if index >= 2:
            chosen[index - 1] = inside = (streak >= 3) & (here[index - 1] >= MEASURED)
            inner |= inside
    return inner


@inlined
def _vote(
    pixels: Pixels, row: int, start: int, over: Line, under: Line, inner: Floats, votes: Floats
) -> None:
    here = Line(pixels.state[row], pixels.brightness[row])
    states, best = here.state[start:], pixels.best[row, start:]
    leader, lead = best[0], 0  # neighbours mostly agree, and counting them in a register is much faster
    for index in range(len(inner)):
        if not inner[index]:
            if states[index] != MEASURED or (
                not pixels.has_novelty and _is_mixed(over, here, under, start + index)
            ):
                continue
        elif states[index] == STRANGE:
            votes[-1] += 1
        if best[index] != leader:
            if lead:
                votes[leader] += lead
            leader, lead = best[index], 0
        lead += 1
    if lead:
        votes[leader] += lead


@inlined
def _is_mixed(over: Line, here: Line, under: Line, column: int) -> bool:
    """Whether a pixel's brightness lies well on the way from its inner neighbour's to the belt's."""
    left, right = max(column - 1, 0), min(column + 1, len(here.state) - 1)
    value = here.brightness[column]
    return (
        _between(over, column, under, column, value)
        or _between(here, left, here, right, value)
        or _between(over, left, under, right, value)
        or _between(over, right, under, left, value)
    )


@inlined
def _between(one: Line, at: int, other: Line, other_at: int, value: float) -> bool:
    if (one.state[at] == BELT) == (other.state[other_at] == BELT):
        return False
    share = (value - one.brightness[at]) / (other.brightness[other_at] - one.brightness[at])
    return (1 - share if one.state[at] == BELT else share) > MOST_BELT
