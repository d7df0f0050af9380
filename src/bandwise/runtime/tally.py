"""Counting an object's pixels: its place and shape, its votes, and those that are hidden or unknown."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.execution.compiling import compiled, part
from bandwise.imaging.appearance import CLASS_BITS, EDGE, SHARED
from bandwise.imaging.outlines import BLENDED, CORE, IN_MEAN, LIKE_BELT, NOVEL, SPOILT, Outlines, Surface

NUMBER, ENCODER, TIME, FLAGS = range(4)  # columns of a line's tags
LOST, TRUNCATED, BAD_LIGHT, BLIND = (
    1,
    2,
    4,
    8,
)  # flags of a line, which its objects inherit; then of an object
NO_ENCODER = int(np.iinfo(np.int64).min)
LIGHT_RANGE = (0.5, 1.5)  # that can be corrected
NARROWEST_BLIND = 3  # columns in a row, which may hide part of an object beside them
SAMPLED_SPANS = 32  # one of so many is enough for the mean of an object whose every pixel is checked as well

# Bits of a pixel's marks. Those of the classes, from `Appearance.bit`, say that it may be on an object of theirs.
KNOWN, SEEN, _ALL = 1, 2, 255
_NO_VOTE = 255
# An object's whole-number facts. The last count its pixels that lack each bit of the marks.
FIRST_LINE, FIRST_ENCODER, LAST_LINE, LAST_ENCODER, LAST_TIME, FIRST_COLUMN, LAST_COLUMN = range(7)
ALL_FLAGS, NOVEL_PIXELS, LACKING = range(7, 10)


class Pixels(NamedTuple):
    """What is known of each pixel of some lines. The first four are a `Surface`."""

    state: Array
    brightness: Floats  # NaN where there is a gap, or the column is unlit
    contrast: Floats
    fits: Array  # the bits of the groups of `Appearance` that hold it
    layers: Floats  # (lines, 1 or 0, samples): each pixel's best class, if pixels vote; not set on the belt
    light: Floats  # (lines, 2), as a `Scene` has it
    tags: Indices  # (lines, 4)

    @classmethod
    def room(cls, lines: int, samples: int, layers: int) -> Pixels:
        state, fits = np.zeros((2, lines, samples), np.uint8)
        brightness, contrast = np.zeros((2, lines, samples), np.float32)
        light, tags = np.ones((lines, 2), np.float32), np.zeros((lines, 4), np.int64)
        return cls(
            state, brightness, contrast, fits, np.zeros((lines, layers, samples), np.float32), light, tags
        )

    @property
    def surface(self) -> Surface:
        return Surface(self.state, self.brightness, self.contrast, self.fits)


class Tally(NamedTuple):
    facts: Indices  # by object
    shapes: Floats  # by object: the centre's line and column, length and width
    totals: Floats  # by piece: the votes for each class
    voters: Indices  # by piece
    averaged: Indices
    lines: Indices  # by pixel
    marks: Array
    votes: Array

    @classmethod
    def room(cls, objects: int, pieces: int, pixels: int, scores: int) -> Tally:
        facts = np.zeros((objects, LACKING + 2 + CLASS_BITS), np.int64)
        voters, averaged = np.zeros((2, pieces), np.int64)
        lines, (marks, votes) = np.empty(pixels, np.int64), np.empty((2, pixels), np.uint8)
        return cls(
            facts, np.empty((objects, 4)), np.zeros((pieces, scores)), voters, averaged, lines, marks, votes
        )


class Counting(NamedTuple):
    by_clouds: bool  # whether `fits` says which pixels are good; else novelty may
    by_novelty: bool
    belt_class: int
    along: float  # a pixel's length along the belt, as a share of its width
    sampled: bool
    samples: int  # columns in which a gap beside an object may hide part of it


@compiled(error_model="numpy")
def count_pixels(outlines: Outlines, pixels: Pixels, counting: Counting, tally: Tally) -> Indices:
    """Fill the tally, and give the spans (piece, row, start, stop) of the pixels that make the means."""
    spans, count = np.empty((len(outlines.rows), 4), np.int64), 0
    for index in range(len(outlines.cut)):
        own = slice(outlines.starts[index], outlines.starts[index + 1])
        rows, columns, roles = outlines.rows[own], outlines.columns[own], outlines.roles[own]
        pieces, facts = outlines.pieces[own], tally.facts[index]
        first, stop = outlines.first_pieces[index], outlines.first_pieces[index + 1]
        _locate(rows, columns, pixels, counting, facts, tally.lines[own])
        _measure(tally.lines[own], columns, counting.along, tally.shapes[index])
        _mark(rows, columns, roles, pixels, counting, facts, tally.marks[own], tally.votes[own])
        if pixels.layers.shape[1]:
            _vote(
                pieces,
                tally.votes[own],
                tally.totals[first:],
                tally.voters[first:],
            )
        for piece in range(first, stop):
            found = _list_spans(rows, columns, roles, pieces, piece - first, counting.sampled, spans[count:])
            for span in range(count, count + found):
                spans[span, 0] = piece
                tally.averaged[piece] += spans[span, 3] - spans[span, 2]
            count += found
    return spans[:count]


@part()
def _locate(
    rows: Array, columns: Array, pixels: Pixels, counting: Counting, facts: Indices, lines: Indices
) -> None:
    tags, left, right = pixels.tags, columns[0], columns[0]
    facts[FIRST_LINE], facts[FIRST_ENCODER] = tags[rows[0], NUMBER], tags[rows[0], ENCODER]
    facts[LAST_LINE], facts[LAST_ENCODER] = tags[rows[-1], NUMBER], tags[rows[-1], ENCODER]
    for index in range(len(rows)):
        left, right = min(left, columns[index]), max(right, columns[index])
        lines[index] = tags[np.uint32(rows[index]), NUMBER]
    facts[LAST_TIME], facts[FIRST_COLUMN], facts[LAST_COLUMN] = tags[rows[-1], TIME], left, right
    for row in range(rows[0], rows[-1] + 1):
        correctable = LIGHT_RANGE[0] <= pixels.light[row, 0] <= LIGHT_RANGE[1]
        facts[ALL_FLAGS] |= tags[row, FLAGS] | (0 if correctable else BAD_LIGHT)
        for start in (left - NARROWEST_BLIND, right + 1):
            blind = 0 <= start <= counting.samples - NARROWEST_BLIND
            for column in range(start, start + NARROWEST_BLIND):
                blind = blind and np.isnan(pixels.brightness[row, column])
            facts[ALL_FLAGS] |= BLIND * blind


@part()
def _measure(lines: Indices, columns: Array, along: float, shape: Floats) -> None:
    """Length and width are the extents along the principal axes, in widths of a pixel."""
    area, top, left = len(lines), lines[0], np.int64(columns[0])
    down = right = down_down = down_right = right_right = 0
    for index in range(area):
        y, x = lines[index] - top, columns[index] - left
        down, right = down + y, right + x
        down_down, down_right, right_right = down_down + y * y, down_right + y * x, right_right + x * x
    shape[0] = (100 * top + (200 * down + area) // (2 * area)) / 100
    shape[1] = (100 * left + (200 * right + area) // (2 * area)) / 100
    upright, level = (down_down - down * (down / area)) * along**2, right_right - right * (right / area)
    tilt = (down_right - down * (right / area)) * along
    angle = 0.5 * math.atan2(2 * tilt, level - upright + 1e-6 * area)  # a square lies level
    cos, sin = math.cos(angle), math.sin(angle)
    length = _extent(lines, columns, sin * along, cos)
    width = _extent(lines, columns, cos * along, -sin)
    shape[2], shape[3] = max(length, width), min(length, width)


@part()
def _extent(lines: Indices, columns: Array, per_line: float, per_column: float) -> float:
    """In whole 4096ths of a pixel, since the processor compares whole numbers many at a time."""
    down, right = round(4096 * per_line), round(4096 * per_column)
    lowest = highest = lines[0] * down + columns[0] * right
    for index in range(len(lines)):
        place = lines[index] * down + columns[index] * right
        lowest, highest = min(lowest, place), max(highest, place)
    return round(10 * ((highest - lowest) / 4096 + math.hypot(per_line, per_column))) / 10


@part()
def _mark(
    rows: Array,
    columns: Array,
    roles: Array,
    pixels: Pixels,
    counting: Counting,
    facts: Indices,
    marks: Array,
    votes: Array,
) -> None:
    """Mark what each pixel may be, and whether it votes. On the rim, those that belt mixes into abstain."""
    states, all_fits, novel = pixels.state, pixels.fits, 0
    for index in range(len(rows)):
        at = np.uint32(rows[index]), np.uint32(columns[index])
        marks[index], votes[index] = all_fits[at], states[at]
    by_clouds, by_novelty = counting.by_clouds, counting.by_novelty
    for index in range(len(rows)):
        fits, state, role = marks[index], votes[index], roles[index]
        in_core, spoilt, is_novel = role & CORE != 0, state & SPOILT != 0, state & NOVEL != 0
        known = fits > EDGE if by_clouds else not (by_novelty & is_novel)
        mark = _ALL if known else SEEN
        if by_clouds & known & (fits & SHARED == 0):
            mark = fits | KNOWN | SEEN
        if not in_core:
            mark = SEEN if by_clouds & (fits == 0) & (state & LIKE_BELT == 0) else _ALL
        marks[index] = _ALL - SEEN if spoilt else mark
        has_vote = (role & (CORE | IN_MEAN) != 0) | (known & (not is_novel) & (role & BLENDED == 0))
        votes[index] = 0 if has_vote & (state & (SPOILT | LIKE_BELT) == 0) else _NO_VOTE
        novel += is_novel & in_core
    facts[NOVEL_PIXELS] = novel
    for bit in range(2 + CLASS_BITS):
        lacking, mask = np.int32(0), np.uint8(1 << bit)
        for index in range(len(marks)):
            lacking += marks[index] & mask == 0
        facts[LACKING + bit] = lacking
    if pixels.layers.shape[1]:
        layers = pixels.layers
        for index in range(len(rows)):
            best = np.uint8(layers[np.uint32(rows[index]), 0, np.uint32(columns[index])])
            votes[index] |= _NO_VOTE if best == counting.belt_class else best


@part()
def _vote(
    pieces: Array,
    votes: Array,
    totals: Floats,
    voters: Indices,
) -> None:
    start = 0
    for stop in range(1, len(votes) + 1):  # neighbours mostly agree, so they are counted together
        if stop < len(votes) and votes[stop] == votes[start] and pieces[stop] == pieces[start]:
            continue
        if votes[start] != _NO_VOTE:
            voters[pieces[start]] += stop - start
            totals[pieces[start], votes[start]] += stop - start
        start = stop


@part()
def _list_spans(
    rows: Array, columns: Array, roles: Array, pieces: Array, piece: int, sampled: bool, spans: Indices
) -> int:
    count, row, stop = 0, -1, -1
    for index in range(len(rows)):
        if roles[index] & IN_MEAN and pieces[index] == piece:
            if rows[index] != row or columns[index] != stop:
                row, count = rows[index], count + 1
                spans[count - 1, 1], spans[count - 1, 2] = row, columns[index]
            spans[count - 1, 3] = stop = columns[index] + 1
    if not sampled:
        return count
    step, kept = min(max(count, 1), SAMPLED_SPANS), 0
    for span in range(step // 2, count, step):
        spans[kept, 1], spans[kept, 2], spans[kept, 3] = spans[span, 1], spans[span, 2], spans[span, 3]
        kept += 1
    return kept
