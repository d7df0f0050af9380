"""Joining runs into objects, line by line, in memory that depends on the width of a line alone.

Runs that share a column in neighbouring lines are one object. Open objects are a union-find forest.
"""

from typing import NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.runtime.sorting.lanes import inlined, kernel
from bandwise.runtime.sorting.runs import CONTINUES, DEPTH, ROW, START, STOP, Runs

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
