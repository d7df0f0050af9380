"""Runs, the stretches of one line that lie on an object, and what each adds to its object's sums.

As in `imaging.objects`, the mean spectrum leaves out the rim, glare and saturated pixels. Here glare is
judged within its run.
"""

from typing import NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.detector import Detector
from bandwise.runtime.sorting.lanes import WIDTH, inlined, kernel, load
from bandwise.runtime.sorting.mean_spectrum import add_spectra, leave_out_glare
from bandwise.runtime.sorting.pixel_kernel import BELT, MEASURED, Pixels
from bandwise.runtime.sorting.rims import Around, Line, mark_depths, vote

ROW, START, STOP, DEPTH, CONTINUES = range(5)  # columns of `Runs.places`


class Runs(NamedTuple):
    places: Indices
    votes: Floats  # by class, and last the number of strange voters
    sums: Floats  # by needed band, and last the number of pixels; of the run's deepest pixels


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
        lines = Around(over, Line(here, pixels.brightness[row]), under)
        start = _next(here, 0, True)
        while start < len(here):
            stop = _next(here, start, False)
            place, chosen = runs.places[run], scratch[0, start:stop]
            place[ROW], place[START], place[STOP] = row, start, stop
            place[CONTINUES] = _next(under.state[:stop], start, True) < stop
            place[DEPTH] = mark_depths(lines, start, chosen)
            if runs.votes.shape[1] > 1:
                vote(lines, start, chosen, pixels.best[row, start:], pixels.has_novelty, runs.votes[run])
            for index, state in enumerate(here[start:stop]):
                chosen[index] = (chosen[index] == place[DEPTH]) & (state >= MEASURED)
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
