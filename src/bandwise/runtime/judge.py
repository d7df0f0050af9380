"""The one judge of objects: from their outlines and pixels to verdicts, for `predict` and `sort` alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bandwise.data import Array, BandMap, Floats, Indices
from bandwise.imaging.appearance import SHARED, is_belt_class
from bandwise.imaging.outlines import (
    Outlines,
    Shaping,
    patches,
)
from bandwise.runtime.model import Model
from bandwise.runtime.rules import Criteria, Rule
from bandwise.runtime.tally import (
    ALL_FLAGS,
    BAD_LIGHT,
    BLIND,
    FIRST_COLUMN,
    FIRST_ENCODER,
    FIRST_LINE,
    KNOWN,
    LACKING,
    LAST_COLUMN,
    LAST_ENCODER,
    LAST_LINE,
    LAST_TIME,
    LOST,
    NO_ENCODER,
    NOVEL_PIXELS,
    SEEN,
    TRUNCATED,
    Counting,
    Pixels,
    Tally,
    count_pixels,
)
from bandwise.runtime.verdicts import UNKNOWN

# A saturated patch is glare, unless it has this share of its object, or this many pixels; at the least, a few.
HIDDEN_SHARE, HIDDEN_AREA, LEAST_HIDDEN_AREA = 0.05, 150, 5
MOST_HIDDEN = 0.25  # of an object, in patches of any size
# The same for unknown pixels, where no patch size was learned.
PATCH_SHARE, PATCH_AREA, LEAST_PATCH_AREA = 0.1, 50, 12
UNKNOWN_PATCH = "unknown patch"
_FLAG_REASONS = {LOST: "lost lines", BAD_LIGHT: "light out of range", BLIND: "blind columns"}
MOST_DEFECTS = 10  # of one kind, the largest first

Adder = Callable[[Indices, Floats], None]  # adds the spectra of spans to sums; see `add_spectra`


class SortedObject(dict[str, Any]):
    """An object's fields, as `sort` writes them."""

    __slots__ = ("_marks", "_pixels", "best", "scores")
    _pixels: tuple[Indices, Array, int, int]
    _marks: Array
    best: int  # the index of its best class, or -1
    scores: list[float]  # not rounded; empty where no pixel could be measured

    def mask(self) -> tuple[Indices, Array]:
        """The line and the column of each of its pixels."""
        lines, columns, start, stop = self._pixels
        return lines[start:stop], columns[start:stop]

    def unknown_pixels(self) -> tuple[Indices, Array]:
        """The same for the pixels that look like no good one."""
        (lines, columns), unknown = self.mask(), _own(self, self._marks) & KNOWN == 0
        return lines[unknown], columns[unknown]


def layer_count(model: Model) -> int:
    """0 where an object is judged by its mean spectrum alone, so that its pixels need no scores."""
    return int(model.head.votes and model.info.level != "object")


def checks_novelty(model: Model) -> bool:
    """Whether pixels are judged by the graph's novelty. Limits that were set on means would fail them all."""
    return model.info.level == "pixel" and model.info.appearance is None


class Judge:
    def __init__(self, model: Model, criteria: Criteria, samples: int) -> None:
        """`samples` is the width of a line, or 0 where pixels without data are no cause for doubt."""
        self._model, self._criteria, self._appearance = model, criteria, model.info.appearance
        self._by_pixels, self._size = layer_count(model) > 0, criteria.pixel_size
        belt_classes = [index for index, name in enumerate(model.classes) if is_belt_class(name)]
        self._counting = Counting(
            by_clouds=self._appearance is not None,
            by_novelty=checks_novelty(model),
            belt_class=belt_classes[0] if belt_classes and model.head.votes else -1,
            along=self._size[1] / self._size[0] if self._size else 1.0,
            sampled=self._by_pixels and self._appearance is not None,
            samples=samples,
        )
        self._class_rules = [
            (rule, model.classes.index(rule.name)) for rule in criteria.rules if rule.name != UNKNOWN
        ]
        self._unknown_rules = [rule for rule in criteria.rules if rule.name == UNKNOWN]
        areas = [rule.limit for rule in self._unknown_rules if rule.test == "area"]
        self._patch_area = min(areas, default=self._appearance.patch_area if self._appearance else 0)
        self._hidden_area = max(self._appearance.hidden_area if self._appearance else 0, LEAST_HIDDEN_AREA)
        # By class: the bit of the marks that its objects' pixels must have. Any class may lie on a part.
        known = self._appearance.classes if self._appearance else {}
        bits = [
            self._appearance.bit(name) if self._appearance and name in known else SHARED
            for name in model.classes
        ]
        self._own_bits = [0 if bit == SHARED else bit for bit in bits]

    def shaping(self, min_area: int, by_spectrum: bool) -> Shaping:
        if not (known := self._appearance):
            return Shaping(min_area, by_spectrum)
        return Shaping(min_area, by_spectrum, known.solid, known.usual_area, known.largest_area)

    def verdicts(
        self, outlines: Outlines, pixels: Pixels, add: Adder, bands: BandMap, first_id: int = 1
    ) -> list[SortedObject]:
        """`add` gives spectra that `bands` turns into the model's."""
        count, pieces, size = len(outlines.cut), int(outlines.first_pieces[-1]), len(outlines.rows)
        if not count:
            return []
        tally = Tally.room(count, pieces, size, len(self._model.classes))
        spans = count_pixels(outlines, pixels, self._counting, tally)
        sums = np.zeros((pieces, int(bands.columns.max()) + 1), np.float32)
        if self._model.info.window == 1:
            add(spans, sums)
        parts: list[Array] = [bands.apply(sums), tally.averaged, tally.totals, tally.voters]
        first_pieces = outlines.first_pieces.tolist()
        wholes = first_pieces[:-1]  # each object's row; those of several pieces follow the pieces'
        if pieces > count:
            divided = np.flatnonzero(np.diff(first_pieces) > 1)
            parts = [np.concatenate([part, np.add.reduceat(part, wholes)[divided]]) for part in parts]
            for row, index in enumerate(divided.tolist(), pieces):
                wholes[index] = row
        scored = self._scores(*parts)

        # In plain Python: a line ends few objects, and each call of NumPy would cost more than one of them.
        records, starts, cut = [], outlines.starts.tolist(), outlines.cut.tolist()
        for index, (facts, shape) in enumerate(zip(tally.facts.tolist(), tally.shapes.tolist(), strict=True)):
            found = SortedObject()
            found._pixels = tally.lines, outlines.columns, starts[index], starts[index + 1]
            found._marks = tally.marks
            self._describe(found, first_id + index, facts, shape)
            found.scores, found.best, novel = scored[wholes[index]]
            own = scored[first_pieces[index] : first_pieces[index + 1]]
            self._decide(found, facts, novel, own, tally)
            found["lost_lines"] = bool(facts[ALL_FLAGS] & LOST)
            found["truncated"] = bool(facts[ALL_FLAGS] & TRUNCATED) or cut[index]
            records.append(found)
        return records

    def _scores(
        self, sums: Floats, averaged: Indices, totals: Floats, voters: Indices
    ) -> list[tuple[list[float], int, bool]]:
        """Each one's scores, best class and whether its mean spectrum is novel."""
        model, novel = self._model, np.zeros(len(sums), bool)
        if model.info.window == 1:  # a spatial network cannot judge a mean spectrum
            outputs, novelty = model.run(sums / np.maximum(averaged, 1)[:, None])
            novel = ~(novelty <= 1)
        if self._by_pixels:
            outputs = totals / np.maximum(voters, 1)[:, None]
        judged = ((voters if self._by_pixels else averaged) > 0) & np.isfinite(outputs).all(axis=1)
        best = np.zeros(len(sums), int)
        if model.head.votes:
            best = outputs.argmax(axis=1) if self._by_pixels else model.head.decide(outputs)
        rows = zip(outputs.tolist(), best.tolist(), novel.tolist(), judged.tolist(), strict=True)
        return [
            (scores, choice, odd) if has_scores else ([], -1, True)
            for scores, choice, odd, has_scores in rows
        ]

    def _describe(self, found: SortedObject, number: int, facts: list[int], shape: list[float]) -> None:
        line, column, length, width = shape
        area = found._pixels[3] - found._pixels[2]
        found["id"], found["timestamp"] = number, facts[LAST_TIME] / 1e6
        found["encoder"] = None if facts[LAST_ENCODER] == NO_ENCODER else facts[LAST_ENCODER]
        found["first_encoder"] = None if facts[FIRST_ENCODER] == NO_ENCODER else facts[FIRST_ENCODER]
        found["first_line"], found["last_line"] = facts[FIRST_LINE], facts[LAST_LINE]
        found["columns"], found["centre"], found["area"] = (
            facts[FIRST_COLUMN : LAST_COLUMN + 1],
            [line, column],
            area,
        )
        found["length"], found["width"] = length, width
        roundness = 4 * area * self._counting.along / (math.pi * length * length)
        found["roundness"] = (100 * min(roundness, 1) + 0.5) // 1 / 100
        if self._size:
            across, along = self._size
            found["length_mm"], found["width_mm"] = round(length * across, 3), round(width * across, 3)
            found["area_mm2"] = round(area * across * along, 4)

    def _decide(
        self,
        found: SortedObject,
        facts: list[int],
        novel: bool,
        pieces: list[tuple[list[float], int, bool]],
        tally: Tally,
    ) -> None:
        criteria, names = self._criteria, self._model.classes
        defects: list[dict[str, Any]] = []
        doubt = self._doubt(found, facts, novel, tally, defects) or self._model.head.doubt(found.scores)
        ruled = [
            pair for pair in self._class_rules if found.scores and self._holds(*pair, found, tally, defects)
        ]
        # One object of a clump must not hide in their mean.
        if len(pieces) > 1 and not self._model.head.votes:
            measured = [scores for scores, _, _ in pieces if scores]
            doubt = doubt or max(map(self._model.head.doubt, measured), default="")
            ruled += [
                (rule, index)
                for rule, index in self._class_rules
                if any(rule.is_passed_by(scores[index]) for scores in measured)
            ]
        if ruled and ruled[0][0].test != "<":
            found.best = ruled[0][1]
        if not doubt and not ruled and self._is_mixed(found, facts, pieces, tally, defects):
            doubt = "mixed classes"
        found.update(self._model.head.object_fields(found.scores, found.best, bool(doubt)))
        reason = doubt or (ruled[0][0].text if ruled else "")
        if not reason and criteria.accepted and names[found.best] not in criteria.accepted:
            reason = "not accepted"
        if grading := criteria.grading:
            found["grade"] = UNKNOWN if doubt else grading.grade(found.scores[names.index(grading.positive)])
        found["rejected"], found["reason"], found["defects"] = bool(reason), reason, defects

    def _doubt(
        self, found: SortedObject, facts: list[int], novel: bool, tally: Tally, defects: list[dict[str, Any]]
    ) -> str:
        """Why the model cannot vouch for an object, if it cannot."""
        area, flags, (unknown, hidden) = found["area"], facts[ALL_FLAGS], facts[LACKING : LACKING + 2]
        if flags & (LOST | BAD_LIGHT | BLIND):
            return next(reason for flag, reason in _FLAG_REASONS.items() if flags & flag)
        if hidden:
            least = max(min(HIDDEN_SHARE * area, HIDDEN_AREA), self._hidden_area)
            too_much = hidden > MOST_HIDDEN * area
            if hidden >= least or too_much:
                defects += _defects(
                    "hidden", found, _own(found, tally.marks) & SEEN == 0, 1 if too_much else least
                )
            if defects:
                return "hidden pixels"
        if unknown:
            ruled = [
                rule for rule in self._unknown_rules if rule.test == "share" and unknown >= rule.limit * area
            ]
            if ruled or unknown >= self._least_patch(area):
                least = 1 if ruled else self._least_patch(area)
                defects += _defects(UNKNOWN, found, _own(found, tally.marks) & KNOWN == 0, least)
            if self._counting.sampled and any(rule.test == "area" for rule in self._unknown_rules):
                novel = False  # a patch that the rule allows may have spoilt the mean
        if self._model.info.window > 1:
            novel = novel or 2 * facts[NOVEL_PIXELS] > area
        if novel or found.best == self._counting.belt_class:
            return "unlike the training data"
        return UNKNOWN_PATCH if defects else ""

    def _least_patch(self, area: int) -> float:
        return self._patch_area or max(min(PATCH_SHARE * area, PATCH_AREA), LEAST_PATCH_AREA)

    def _holds(
        self, rule: Rule, index: int, found: SortedObject, tally: Tally, defects: list[dict[str, Any]]
    ) -> bool:
        score = found.scores[index]
        if rule.test in "<>":
            return rule.is_passed_by(score)
        least = rule.limit if rule.test == "area" else 1
        if score < rule.limit if rule.test == "share" else not score:
            return False
        own = _defects(rule.name, found, _own(found, tally.votes) == index, least)
        defects += [defect for defect in own if defect not in defects]
        return bool(own)

    def _is_mixed(
        self,
        found: SortedObject,
        facts: list[int],
        pieces: list[tuple[list[float], int, bool]],
        tally: Tally,
        defects: list[dict[str, Any]],
    ) -> bool:
        """Whether part of it is of another class, as in a clump that could not be split."""
        bit, least = self._own_bits[found.best], self._appearance.mixed_area if self._appearance else 0
        is_suspect = bit and facts[LACKING + bit.bit_length() - 1] >= least
        if is_suspect and (
            others := _defects("other class", found, _own(found, tally.marks) & (bit | KNOWN) == KNOWN, least)
        ):
            defects += others
            return True
        if len(pieces) == 1:
            return False
        parts = self._appearance.parts if self._appearance else []
        classes = {self._model.classes[best] for _, best, _ in pieces if best >= 0} - set(parts)
        return len(classes) > 1 or any(novel for scores, _, novel in pieces if scores)


def _own(found: SortedObject, by_pixel: Array) -> Array:
    return by_pixel[found._pixels[2] : found._pixels[3]]


def _defects(name: str, found: SortedObject, chosen: Array, least: float) -> list[dict[str, Any]]:
    """The largest connected patches of an object's chosen pixels, with `least` or more each."""
    own = patches(*found.mask(), chosen, math.ceil(least))
    if len(own) > MOST_DEFECTS:  # a speckled object may have a hundred thousand
        own = own[own[:, 0] >= np.partition(own[:, 0], -MOST_DEFECTS)[-MOST_DEFECTS]]
    largest = sorted(own.tolist(), reverse=True)[:MOST_DEFECTS]
    return [
        {
            "class": name,
            "centre": [(20 * lines + area) // (2 * area) / 10, (20 * columns + area) // (2 * area) / 10],
            "area": area,
        }
        for area, lines, columns in largest
    ]
