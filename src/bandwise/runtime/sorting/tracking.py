"""From blocks of scored lines to finished objects, in memory that depends on the width of a line alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.imaging.belt import MAD_TO_SD
from bandwise.imaging.objects import GLARE_DEVIATIONS, GLARE_RATIO
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.lanes import WIDTH, filled, inlined, kernel, load
from bandwise.runtime.sorting.pixel_kernel import (
    BELT,
    MEASURED,
    STRANGE,
    Detector,
    Pixels,
    calibrated,
    read_only,
    repaired,
    tile_start,
)

OUTLINE, RIM, CORE = range(3)  # a pixel's depth
RIM_SHARE = 0.1  # of a run's length, at each end
# A steep change across a pixel, as a share of its brightness. Shading is steeper on small objects.
STEEP, STEEP_TIMES_LENGTH = 0.08, 2.5
MOST_BELT = 0.2  # the share of belt in the light of a pixel of the outline, above which it does not vote


class Line(NamedTuple):
    state: Array
    brightness: Floats


class Around(NamedTuple):
    over: Line
    here: Line
    under: Line


@inlined
def mark_depths(lines: Around, start: int, depths: Floats) -> int:
    """Give each pixel of a run its depth, and return the greatest. One that is not measured has none."""
    length, stop = len(depths), start + len(depths)
    over, under = lines.over.state[start:stop], lines.under.state[start:stop]
    before, after = lines.over.brightness[start:stop], lines.under.brightness[start:stop]
    here, brightness = lines.here.state[start:stop], lines.here.brightness[start:stop]
    rim, steep = int(RIM_SHARE * length), _steep(length)
    inner = cores = climbing = 0
    depths[0] = depths[-1] = OUTLINE
    for left in range(length - 2):
        at = left + 1
        inside = (over[left] != BELT) & (over[at] != BELT) & (over[at + 1] != BELT) & (here[at] >= MEASURED)
        inside &= (under[left] != BELT) & (under[at] != BELT) & (under[at + 1] != BELT)
        core = inside & (rim <= at) & (at < length - rim)
        change, least = after[at] - before[at], steep * abs(brightness[at])
        climbing += core * (int(change > least) - int(change < -least))
        depths[at], inner, cores = int(inside) + int(core), inner + inside, cores + core
    if cores and 2 * abs(climbing) <= cores:
        return CORE
    for at in range(length):
        depths[at] = min(depths[at], RIM)
    return RIM if inner else OUTLINE


@inlined
def vote(lines: Around, start: int, depths: Floats, best: Array, has_novelty: bool, votes: Floats) -> None:
    """As in `cube_map`, a pixel votes unless belt mixes into it. Without novelty, brightness shows that."""
    states = lines.here.state[start:]
    leader, lead = best[0], 0  # neighbours mostly agree, and counting them in a register is much faster
    for at in range(len(depths)):
        if depths[at] == CORE:
            if states[at] == STRANGE:
                votes[-1] += 1
        elif states[at] != MEASURED or (not has_novelty and _is_mixed(lines, start + at, depths, at)):
            continue
        if best[at] != leader:
            if lead:
                votes[leader] += lead
            leader, lead = best[at], 0
        lead += 1
    if lead:
        votes[leader] += lead


@inlined
def _steep(length: int) -> float:
    return max(STEEP, STEEP_TIMES_LENGTH / length)


@inlined
def _is_mixed(lines: Around, column: int, depths: Floats, at: int) -> bool:
    """Whether brightness ramps here or, on the outline, is well on the way from the inside's to the belt's."""
    over, here, under = lines
    left, right = max(column - 1, 0), min(column + 1, len(here.state) - 1)
    value = here.brightness[column]
    if depths[at] == RIM:
        along = _ramp(over.brightness[column], value, under.brightness[column])
        across = _ramp(here.brightness[left], value, here.brightness[right])
        return along + across > 2 * _steep(len(depths)) * abs(value)  # a vote bears more belt than a mean
    return (
        _between(over, column, under, column, value)
        or _between(here, left, here, right, value)
        or _between(over, left, under, right, value)
        or _between(over, right, under, left, value)
    )


@inlined
def _ramp(before: float, value: float, after: float) -> float:
    """The change across a pixel, unless it comes in one step, as at the sharp edge of a blemish."""
    first, second = value - before, after - value
    return min(abs(first + second), 4 * min(abs(first), abs(second)))


@inlined
def _between(one: Line, at: int, other: Line, other_at: int, value: float) -> bool:
    if (one.state[at] == BELT) == (other.state[other_at] == BELT):
        return False
    share = (value - one.brightness[at]) / (other.brightness[other_at] - one.brightness[at])
    return (1 - share if one.state[at] == BELT else share) > MOST_BELT


@inlined
def leave_out_glare(brightness: Floats, chosen: Floats) -> int:
    """Unmark what is far above the median, and count what is left."""
    count, dim, highest = 0, 0, np.float32(-np.inf)
    for index in range(len(chosen)):
        count += chosen[index] > 0
        highest = max(highest, brightness[index] if chosen[index] else highest)
    for index in range(len(chosen)):
        dim += (chosen[index] > 0) & (brightness[index] * np.float32(GLARE_RATIO) < highest)
    if 2 * dim < count or not dim:
        return count
    usual = _median_distance(brightness, chosen, count, 0.0, float(abs(highest)))
    spread = MAD_TO_SD * _median_distance(brightness, chosen, count, usual, float(abs(highest)))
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
def add_spectra(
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
        spectrum[place] = 0
    for tile in range(first, last + 1, 2):  # two tiles share each sum across lanes
        other = min(tile + 1, last)
        ours, theirs = load(weights, (0, tile * WIDTH)), load(weights, (0, other * WIDTH)) * (other - tile)
        for place in range(detector.needed):
            next_line = len(raw) + detector.bands[place]
            lanes.prefetch(raw, (next_line, tile * WIDTH + WIDTH // 2))
            total = ours * calibrated(raw, detector, tile, place)[0]
            spectrum[place] += lanes.total(total + theirs * calibrated(raw, detector, other, place)[0])
    for repair in range(detector.first_repair[start], detector.first_repair[stop]):
        place, column = detector.repairs[repair, 0], detector.repairs[repair, 1]
        if place < detector.needed and chosen[column - start]:
            spectrum[place] += repaired(raw, detector, repair)[0]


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
    votes = np.zeros((count, classes + 1), np.float32)
    sums = np.empty((count, detector.needed + 1), np.float32)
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


NUMBER, ENCODER, TIME, FLAGS = range(4)  # columns of a line's tags
LOST, TRUNCATED = 1, 2  # flags of a line, which its objects inherit
# Columns of an object's facts.
FIRST_LINE, FIRST_ENCODER, LAST_LINE, LAST_ENCODER, LAST_TIME, LEFT, RIGHT = range(7)
AREA, LINE_SUM, COLUMN_SUM, MARKS, AVERAGED, _DEPTH, _PARENT, _GOES_ON = range(7, 15)
_NOBODY, _CUT_OFF = -1, -2


class Objects(NamedTuple):
    """Finished objects."""

    facts: Indices  # up to `AVERAGED`, the number of pixels in the mean
    votes: Floats  # like those of `Runs`
    means: Floats


class _Forest(NamedTuple):
    facts: Indices
    votes: Floats
    sums: Floats


class Joiner:
    def __init__(self, samples: int, classes: int, bands: int, min_area: int, max_lines: int) -> None:
        slots = samples + 2  # the objects of two lines
        facts = np.zeros((slots, _GOES_ON + 1), np.int64)
        self._open = _Forest(facts, np.zeros((slots, classes + 1)), np.zeros((slots, bands + 1)))
        self._owners = np.full(samples, _NOBODY, np.int64)  # by column, the object that goes on there
        self._slots = np.zeros((2, slots), np.int64)  # all slots, those in use first; and each run's
        self._slots[0] = np.arange(slots)
        self._in_use, self._limits = 0, (min_area, max_lines)
        self._ended = self._room(slots)

    def join(self, runs: Runs, tags: Indices) -> Objects | None:
        """The objects that end with these runs, by last line and then from the left."""
        if not len(runs.places):
            return None
        if len(runs.places) > len(self._ended.facts):
            self._ended = self._room(len(runs.places))
        count, self._in_use = _join(
            runs, tags, self._open, self._owners, self._slots, self._in_use, *self._limits, self._ended
        )
        facts, votes, means = self._ended
        return Objects(facts[:count].copy(), votes[:count].copy(), means[:count].copy()) if count else None

    def _room(self, count: int) -> Objects:
        classes, bands = self._open.votes.shape[1], self._open.sums.shape[1] - 1
        facts = np.empty((count, AVERAGED + 1), np.int64)
        return Objects(facts, np.empty((count, classes)), np.empty((count, bands), np.float32))


@kernel
def _join(
    runs: Runs,
    tags: Indices,
    forest: _Forest,
    owners: Indices,
    slots: Indices,
    in_use: int,
    min_area: int,
    max_lines: int,
    ended: Objects,
) -> tuple[int, int]:
    facts, count, first = forest.facts, 0, 0
    while first < len(runs.places):
        row, last = runs.places[first, ROW], first
        while last < len(runs.places) and runs.places[last, ROW] == row:
            slot, in_use = slots[0, in_use], in_use + 1
            _begin(forest, slot, runs, last, tags[row])
            slots[1, last - first], previous = slot, _NOBODY
            for owner in owners[runs.places[last, START] : runs.places[last, STOP]]:
                if owner == _CUT_OFF:
                    facts[slot, MARKS] |= TRUNCATED
                elif owner != previous and owner != _NOBODY:
                    _merge(forest, slot, _root(facts, owner))
                previous = owner
            last += 1

        for column in range(len(owners)):
            owners[column] = _NOBODY
        for run in range(first, last):
            slot = _root(facts, slots[1, run - first])
            too_long = facts[slot, LAST_LINE] - facts[slot, FIRST_LINE] + 1 >= max_lines
            if runs.places[run, CONTINUES]:
                owners[runs.places[run, START] : runs.places[run, STOP]] = _CUT_OFF if too_long else slot
                facts[slot, MARKS] |= TRUNCATED if too_long else 0
                facts[slot, _GOES_ON] = not too_long
        for run in range(first, last):
            slot = _root(facts, slots[1, run - first])
            least = 1 if facts[slot, MARKS] & LOST else min_area  # a sliver may be all that was seen of it
            if not facts[slot, _GOES_ON] and facts[slot, AREA] >= least:
                _end(forest, slot, ended, count)
                facts[slot, AREA], count = 0, count + 1
        kept = 0
        for index in range(in_use):
            slot = slots[0, index]
            if facts[slot, _PARENT] == slot and facts[slot, _GOES_ON]:
                slots[0, index], slots[0, kept], kept = slots[0, kept], slot, kept + 1
        first, in_use = last, kept
    return count, in_use


@inlined
def _begin(forest: _Forest, slot: int, runs: Runs, run: int, tag: Indices) -> None:
    """Each run starts as an object, and takes in those that it touches."""
    fact, place = forest.facts[slot], runs.places[run]
    width = place[STOP] - place[START]
    fact[FIRST_LINE] = fact[LAST_LINE] = tag[NUMBER]
    fact[FIRST_ENCODER] = fact[LAST_ENCODER] = tag[ENCODER]
    fact[LAST_TIME], fact[MARKS] = tag[TIME], tag[FLAGS]
    fact[LEFT], fact[RIGHT], fact[AREA] = place[START], place[STOP] - 1, width
    fact[LINE_SUM], fact[COLUMN_SUM] = width * tag[NUMBER], width * (place[START] + place[STOP] - 1) // 2
    fact[_DEPTH], fact[_PARENT], fact[_GOES_ON] = place[DEPTH], slot, 0
    _copy(runs.votes[run], forest.votes[slot])
    _copy(runs.sums[run], forest.sums[slot])


@inlined
def _merge(forest: _Forest, slot: int, other: int) -> None:
    if other == slot:
        return
    ours, theirs = forest.facts[slot], forest.facts[other]
    if theirs[FIRST_LINE] < ours[FIRST_LINE]:
        ours[FIRST_LINE], ours[FIRST_ENCODER] = theirs[FIRST_LINE], theirs[FIRST_ENCODER]
    ours[LEFT], ours[RIGHT] = min(ours[LEFT], theirs[LEFT]), max(ours[RIGHT], theirs[RIGHT])
    for column in (AREA, LINE_SUM, COLUMN_SUM):
        ours[column] += theirs[column]
    ours[MARKS] |= theirs[MARKS]
    _add(forest.votes[other], forest.votes[slot])
    if theirs[_DEPTH] > ours[_DEPTH]:  # the sums of a rim stand only until there is a core
        ours[_DEPTH] = theirs[_DEPTH]
        _copy(forest.sums[other], forest.sums[slot])
    elif theirs[_DEPTH] == ours[_DEPTH]:
        _add(forest.sums[other], forest.sums[slot])
    theirs[_PARENT] = slot


@inlined
def _end(forest: _Forest, slot: int, ended: Objects, index: int) -> None:
    sums, mean = forest.sums[slot], ended.means[index]
    forest.facts[slot, AVERAGED] = sums[-1]
    _copy(forest.facts[slot, : AVERAGED + 1], ended.facts[index])
    _copy(forest.votes[slot], ended.votes[index])
    for band in range(len(mean)):
        mean[band] = sums[band] / max(sums[-1], 1)


@inlined
def _root(facts: Indices, slot: int) -> int:
    while facts[slot, _PARENT] != slot:
        facts[slot, _PARENT] = facts[facts[slot, _PARENT], _PARENT]
        slot = facts[slot, _PARENT]
    return slot


@inlined
def _copy(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def _add(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] += source[index]


@dataclass(slots=True)
class ScoredLines:
    """Scored lines. All but the first and the last have both neighbours, so any thread can find their runs."""

    pixels: Pixels  # with its own copy of the first and the last line of counts, and no others
    tags: Indices
    detector: Detector
    middle: Runs | None

    @classmethod
    def of(cls, pixels: Pixels, tags: Indices, detector: Detector, classes: int) -> ScoredLines:
        """The memory of the counts may be used again once this returns."""
        raw, middle = pixels.raw, None
        if len(raw) > 2:
            edges = line_of(pixels, 0), line_of(pixels, -1)
            middle = find_runs(pixels, detector, classes, slice(1, len(raw) - 1), *edges)
        if len(raw) > 2 or not raw.flags.owndata:
            pixels = Pixels(read_only(raw[:: max(len(raw) - 1, 1)].copy()), *pixels[1:])
        return cls(pixels, tags, detector, middle)


class Tracker:
    def __init__(self, detector: Detector, classes: int, min_area: int, max_lines: int) -> None:
        samples = detector.lit.shape[1]
        self._joiner = Joiner(samples, classes, detector.needed, min_area, max_lines)
        self._classes = classes
        self._above = self._belt = Line(np.zeros(samples, np.uint8), np.full(samples, np.nan, np.float32))
        self._waiting: ScoredLines | None = None

    def add(self, block: ScoredLines) -> list[Objects]:
        pixels = block.pixels
        ended = [self._finish(self._waiting, line_of(pixels, 0))] if self._waiting else []
        if len(block.tags) > 1:
            ended.append(self._finish(block, line_of(pixels, 1)))
            ended.append(block.middle and self._joiner.join(block.middle, block.tags))
            self._above = line_of(pixels, -2)
            last = pixels.rows(slice(-1, None))
            block = ScoredLines(last, block.tags[-1:], block.detector, None)
        self._waiting = block
        return [objects for objects in ended if objects]

    def mark(self, flag: int) -> None:
        """Flag the objects in the newest line."""
        if self._waiting:
            self._waiting.tags[0, FLAGS] |= flag

    def flush(self) -> list[Objects]:
        """End every open object."""
        ended = self._finish(self._waiting, self._belt) if self._waiting else None
        self._above, self._waiting = self._belt, None
        return [ended] if ended else []

    def _finish(self, block: ScoredLines, below: Line) -> Objects | None:
        runs = find_runs(block.pixels, block.detector, self._classes, slice(0, 1), self._above, below)
        self._above = line_of(block.pixels, 0)
        return self._joiner.join(runs, block.tags)
