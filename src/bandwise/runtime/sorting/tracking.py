"""From lines to judged objects, holding only the lines of the clumps that are still open."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from bandwise.data import Array, Floats, Indices
from bandwise.data.blocks import line_blocks
from bandwise.imaging.outlines import BOTTOM, LEFT, RIGHT, TOP, Joiner, Shaping, outline
from bandwise.runtime.judge import Judge, SortedObject, layer_count
from bandwise.runtime.sorting.detector import band_rows, is_laid_out, kernel_type, read_only
from bandwise.runtime.sorting.lanes import WIDTH
from bandwise.runtime.sorting.reading import Optics, Reader, novel_bits
from bandwise.runtime.tally import FLAGS, LOST, NUMBER, Pixels
from bandwise.runtime.tiles import RollingPass

BLOCK_VALUES, BLOCK_LINES = 2**25, 256  # the most that is read before its objects are judged
COPIED_VALUES = 2**22  # the most that is turned at once, from frames in another layout
HELD_BYTES = 2**29  # a clump that needs more is cut, like one that is too long
BYTES_PER_PIXEL = 16  # of `Pixels`
RECENT_LINES = 64  # between the copies of a line that are kept for another model to start on


@dataclass
class _Held:
    """Raw lines that were read under one pair of references, in a ring. Lines are counted from the first read."""

    optics: Optics
    ring: Array
    start: int
    stop: int

    def keep(self, raw: Array, end: int, oldest: int) -> None:
        """Add lines that end at `end`, and forget those before `oldest`."""
        self.start = max(self.start, oldest)
        if end - self.start > len(self.ring):
            lines, ring = np.arange(self.start, self.stop), self.ring
            self.ring = np.empty((3 * (end - self.start) // 2, *raw.shape[1:]), raw.dtype)
            for line in lines.tolist():
                self.ring[line % len(self.ring)] = ring[line % len(ring)]
        line = max(self.start, self.stop)
        while line < end:
            at = line % len(self.ring)
            count = min(end - line, len(self.ring) - at)
            self.ring[at : at + count] = raw[line - end :][:count]
            line += count
        self.stop = end


class Tracker:
    def __init__(self, reader: Reader, judge: Judge, shaping: Shaping, max_lines: int) -> None:
        self.reader, self._judge, self._shaping = reader, judge, shaping
        model, like = reader.model, reader.optics.scene.cube.values
        samples = max(like.shape[1], WIDTH)
        line_bytes = samples * (like.shape[2] * min(like.itemsize, 4) + BYTES_PER_PIXEL)
        self._joiner = Joiner(samples, min(max_lines, max(HELD_BYTES // line_bytes, 1)))
        self._pixels = Pixels.room(0, samples, layer_count(model))
        self._network = RollingPass(model.session, model.info.window) if model.info.window > 1 else None
        # Rows of `_pixels`: a spatial network's scores arrive half a window after the lines are read.
        self._scored = self._read = 0
        self._first = 0  # how many lines were read before row 0
        self._held: list[_Held] = []
        self._room = np.empty(0)
        self._recent: Array | None = None
        self.next_id = 1

    def add(self, frames: Array, tags: Indices) -> list[SortedObject]:
        if is_laid_out(frames):
            return self._add(band_rows(frames), frames, tags)
        step, records = min(COPIED_VALUES // frames[0].size + 1, len(frames)), []
        if len(self._room) < step or self._room.dtype != kernel_type(frames.dtype):
            self._room = np.empty((step, *frames.shape[:0:-1]), kernel_type(frames.dtype))
        for lines in line_blocks(0, len(frames), step):
            records += self._add(band_rows(frames[lines], self._room), frames[lines], tags[lines])
        return records

    def interrupt(self, flag: int, end_objects: bool) -> list[SortedObject]:
        """Flag the objects in the newest line."""
        records = self._advance(self._take_scores(self._network.flush())) if self._network else []
        if self._read:
            self._pixels.tags[self._read - 1, FLAGS] |= flag
        return records + self._judged(self._joiner.close(self._read)) if end_objects else records

    def open_boxes(self) -> Indices:
        boxes = self._joiner.open_areas(self._scored)[:, [TOP, BOTTOM, LEFT, RIGHT]]
        if self._scored < self._read:
            waiting = [self._scored, self._read - 1, 0, self.reader.optics.scene.shape[1] - 1]
            boxes = np.vstack([boxes, waiting])
        boxes[:, :2] = self._pixels.tags[boxes[:, :2], NUMBER]
        return boxes

    def take_over(self, other: Tracker) -> None:
        """Read again the lines that another's open objects lie in. What ends in them has been reported."""
        oldest = other._first + other._joiner.first_open_row(other._scored)
        self.reader.take_over(other.reader, other._recent)
        self._recent = other._recent
        for held in other._held:
            for line in range(max(held.start, oldest), held.stop):
                frame = held.ring[line % len(held.ring)].T[None, : self.reader.optics.scene.shape[1]]
                self.add(frame, other._pixels.tags[None, line - other._first])
        self.next_id = other.next_id

    def _add(self, raw: Array, frames: Array, tags: Indices) -> list[SortedObject]:
        optics, start, records = self.reader.optics, self._first + self._read, []
        for lines in line_blocks(0, len(raw), min(BLOCK_VALUES // raw[0].size + 1, BLOCK_LINES)):
            self._make_room(lines.stop - lines.start)
            rows = slice(self._read, self._read + lines.stop - lines.start)
            self.reader.read(raw[lines], self._pixels, rows.start)
            self._pixels.tags[rows], self._read, scored = tags[lines], rows.stop, rows.stop
            if self._network:
                scene = optics.scene
                values, status = scene.calibration.apply(frames[lines], scene.needed)
                values *= scene.corrections(self._pixels.light[rows])[:, None]
                scored = self._take_scores(self._network.push(scene.spectra(values, status)))
            records += self._advance(scored, _Held(optics, raw, start, start + len(raw)))
        if -start % RECENT_LINES < len(raw):
            self._recent = raw[-1].copy()
        oldest = self._first + self._joiner.first_open_row(self._scored)
        if not self._held or self._held[-1].optics is not optics:
            self._held.append(_Held(optics, raw[:0], start, start))
        self._held[-1].keep(raw, start + len(raw), oldest)
        while self._held[0].stop <= oldest and len(self._held) > 1:
            del self._held[0]
        return records

    def _make_room(self, lines: int) -> None:
        """Drop the rows that no open object lies in."""
        pixels = self._pixels
        if self._read + lines <= len(pixels.state):
            return
        oldest = min(self._joiner.first_open_row(self._scored), max(self._read - 1, 0))
        kept = self._read - oldest
        if 3 * kept // 2 + lines > len(pixels.state):
            self._pixels = Pixels.room(
                max(2 * kept + lines, 64), pixels.state.shape[1], pixels.layers.shape[1]
            )
        for old, new in zip(pixels, self._pixels, strict=True):
            new[:kept] = old[oldest : self._read]
        self._joiner.shift(oldest)
        self._first, self._scored, self._read = self._first + oldest, self._scored - oldest, kept

    def _take_scores(self, results: list[Floats] | None) -> int:
        if results is None:
            return self._scored
        model, (outputs, novelty) = self.reader.model, results
        rows, columns = slice(self._scored, self._scored + len(novelty)), slice(novelty.shape[1])
        self._pixels.layers[rows, 0, columns] = model.head.decide(outputs)
        self._pixels.state[rows, columns] |= novel_bits(model, outputs, novelty)
        return rows.stop

    def _advance(self, scored: int, pushed: _Held | None = None) -> list[SortedObject]:
        areas, self._scored = self._joiner.advance(self._pixels.state, self._scored, scored), scored
        return self._judged(areas, pushed)

    def _judged(self, areas: Indices, pushed: _Held | None = None) -> list[SortedObject]:
        if not len(areas):
            return []
        pixels = self._pixels
        # A sliver may be all that was seen of an object that lost lines.
        outlines = outline(pixels.surface, areas, self._shaping, pixels.tags[:, FLAGS] & LOST > 0)
        add = partial(self._add_spectra, pushed)
        records = self._judge.verdicts(outlines, pixels, add, self.reader.optics.bands, self.next_id)
        self.next_id += len(records)
        return records

    def _add_spectra(self, pushed: _Held | None, spans: Indices, sums: Floats) -> None:
        for held in [*self._held, pushed] if pushed else self._held:
            if held.start < held.stop:
                place = 0 if held is pushed else held.start % len(held.ring)
                rows = held.start - self._first, held.stop - self._first, place
                held.optics.add_spectra(read_only(held.ring.view()), rows, self._pixels.light, spans, sums)
