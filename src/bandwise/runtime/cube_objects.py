"""A capture's objects, their verdicts and its map. Where it lies on a belt, it is read as `sort` reads it."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy import ndimage

from bandwise.data import Array, Floats, Indices, note, progress
from bandwise.data.blocks import line_blocks
from bandwise.imaging.appearance import is_belt_class
from bandwise.imaging.belt import Foreground, find_foreground
from bandwise.imaging.calibration import GOOD, MISSING, SATURATED
from bandwise.imaging.objects import Objects, objects_on, smallest_area, surface_of
from bandwise.imaging.outlines import LIKE_BELT, PRESENT, SPOILT, outline_image
from bandwise.imaging.scene import Scene, Survey
from bandwise.runtime.cube_map import (
    ClassMap,
    PixelClasses,
    PixelScores,
    ValueMap,
    Watcher,
    classify_pixels,
    map_values,
    measure_pixels,
)
from bandwise.runtime.judge import UNKNOWN_PATCH, Judge, SortedObject, layer_count
from bandwise.runtime.model import Model
from bandwise.runtime.rules import Criteria
from bandwise.runtime.sorting.detector import band_rows
from bandwise.runtime.sorting.lanes import WIDTH
from bandwise.runtime.sorting.reading import (
    BeltChoice,
    Optics,
    Reader,
    UnseenBeltError,
    column_ranges,
    light_and_blind_notes,
    novel_bits,
)
from bandwise.runtime.sorting.tracking import COPIED_VALUES
from bandwise.runtime.tally import FLAGS, NUMBER, TRUNCATED, Pixels
from bandwise.runtime.verdicts import Verdicts

LEAST_BELT = 0.02  # of an image, for it to lie on the belt that the model remembers
# A belt from the first line is used where it explains the picture as well as a look at all of it does.
SHARED_PIXELS, MOST_SWELLING = 0.75, 1.6
MAPPED_RIM = 3  # pixels at most; a large object's mean leaves out many more
NO_CRITERIA = Criteria()
_EXTENTS = ("first_line", "last_line", "length", "width", "roundness")
_IN_MILLIMETRES = ("length_mm", "width_mm", "area_mm2")


@dataclass(frozen=True, eq=False)
class Finding:
    """How objects are found: by the options of the same names, or in a mask that was `drawn`."""

    background: float | None = None
    belt: Literal["dark", "bright"] | None = None
    min_area: int | None = None
    white_strip: str | None = None
    drawn: Array | None = None


@dataclass(frozen=True, eq=False)
class MappedScene:
    map: ClassMap  # for a model of quantities, it tells only the known objects from the unknown
    objects: Objects
    verdicts: Verdicts
    details: pd.DataFrame  # the rest of what `sort` says of each object
    saturated: int
    lit: Scene  # with the light of each line, as the objects were judged in

    def value_map(self, model: Model) -> ValueMap:
        """It takes a further pass over the cube. Rims are left out, since the belt mixes into them."""
        wanted = np.ones(self.lit.shape, bool)
        if self.objects.count:
            inner = ndimage.binary_erosion(self.objects.regions > 0, iterations=MAPPED_RIM, border_value=1)
            wanted = inner | (self.objects.cores() > 0)
        return measure_pixels(model, self.lit, wanted)


def map_scene(
    model: Model,
    scene: Scene,
    finding: Finding,
    criteria: Criteria = NO_CRITERIA,
    watch: Watcher | None = None,
) -> MappedScene:
    """A model of object means judges each object whole. Any other judges pixels, which then vote."""
    optics, samples = Optics.of(model, scene), scene.shape[1]
    pixels, objects, on_belt = _find(model, optics, finding)
    spoilt = pixels.state[:, :samples] & SPOILT > 0
    saturated = int(np.count_nonzero(spoilt & np.isfinite(pixels.brightness[:, :samples])))
    classes, lit = None, replace(scene, light=pixels.light) if (pixels.light != 1).any() else scene
    if layer_count(model):
        classes = classify_pixels(model, lit, partial(_keep_layers, model, pixels, watch))
    judge = Judge(model, criteria, samples if on_belt else 0)
    found = judge.verdicts(
        objects.outlines, pixels, partial(_add_spectra, optics, pixels.light), optics.bands
    )

    scores = np.reshape(
        [one.scores or [np.nan] * len(model.classes) for one in found], (-1, len(model.classes))
    )
    best, unknown = (
        np.array([one.best for one in found], int),
        np.array([one["is_unknown"] for one in found], bool),
    )
    verdicts = Verdicts(scores, best, unknown, voted=classes is not None)
    values = map_values(model.classes, model.info.mask_values)
    if classes is None:
        labels = np.insert(values[np.where(unknown, -1, best)], 0, 0)[objects.regions]
        confidence = np.insert(np.nan_to_num(verdicts.confidence), 0, 0).astype(np.float32)[objects.regions]
    else:
        hide_belt = finding.drawn is None and (on_belt or model.info.appearance is not None)
        labels, confidence = _pixel_map(model, classes, values, objects, found, hide_belt)
    mapped = ClassMap(labels, confidence, model.classes, values)
    return MappedScene(mapped, objects, verdicts, _details(found, criteria), saturated, lit)


def _find(model: Model, optics: Optics, finding: Finding) -> tuple[Pixels, Objects, bool]:
    """The pixels, the objects, and whether those were found as on a line."""
    scene, choice = optics.scene, BeltChoice.of(model, finding.background, finding.belt, finding.white_strip)
    shaping = Judge(model, NO_CRITERIA, 0).shaping(
        smallest_area(scene.shape, finding.min_area), choice.level is None
    )
    if finding.drawn is not None:
        pixels = _read_without_belt(model, optics)
        good = pixels.state[:, : scene.shape[1]] & SPOILT == 0
        return pixels, Objects.drawn(finding.drawn, good), False
    reader, survey, foreground = Reader(model, optics, choice, scores=False), None, None
    try:
        on_line = _read(reader)
    except UnseenBeltError:
        on_line = None
    if on_line is not None and choice.level is None and not _shows_remembered_belt(reader, on_line):
        survey = _survey(scene, on_line)
        foreground = find_foreground(survey, choice.bright)
        on_line = on_line if reader.is_learned and _agree(on_line, foreground) else None
    if on_line is not None:
        for text in light_and_blind_notes(reader.light_summary(), column_ranges(reader.blind)):
            note(text)
        return on_line, Objects.in_reading_order(outline_image(on_line.surface, shaping), scene.shape), True
    pixels = _read_without_belt(model, optics)
    survey = _survey(scene, pixels)
    surface = surface_of(survey, foreground or find_foreground(survey, choice.bright))
    objects = objects_on(surface, shaping._replace(trim=False), finding.min_area)
    pixels.state[:, : scene.shape[1]] = surface.state
    return pixels, objects, False


def _read(reader: Reader) -> Pixels:
    cube, (lines, samples) = reader.optics.scene.cube, reader.optics.scene.shape
    pixels = Pixels.room(lines, max(samples, WIDTH), layer_count(reader.model))
    blocks = line_blocks(0, lines, COPIED_VALUES // cube.values[0].size + 1)
    with progress("Reading the image", len(blocks)) as advance:
        for block in blocks:
            reader.read(band_rows(np.asarray(cube.values[block])), pixels, block.start)
            advance()
    pixels.tags[:, NUMBER] = np.arange(lines)
    pixels.tags[[0, -1], FLAGS] = TRUNCATED
    return pixels


def _read_without_belt(model: Model, optics: Optics) -> Pixels:
    reader = Reader(model, optics, BeltChoice(-math.inf), scores=False)
    reader.do_without_belt()
    return _read(reader)


def _survey(scene: Scene, pixels: Pixels) -> Survey:
    if not np.array_equal(scene.needed, scene.calibration.usable):
        return scene.survey()
    state, brightness = pixels.state[:, : scene.shape[1]], pixels.brightness[:, : scene.shape[1]]
    status = np.where(np.isnan(brightness), MISSING, np.where(state & SPOILT, SATURATED, GOOD))
    return Survey(brightness * pixels.light[:, :1], status.astype(np.uint8), scene)


def _shows_remembered_belt(reader: Reader, pixels: Pixels) -> bool:
    return reader.is_remembered and bool(np.mean(pixels.state & LIKE_BELT > 0) >= LEAST_BELT)


def _agree(pixels: Pixels, foreground: Foreground) -> bool:
    """The line may find further objects, but not fewer, nor much larger ones, as shadows would make them."""
    if not foreground.is_plain or foreground.belt is None:
        return False
    theirs = foreground.belt.holds_object(foreground.image)
    ours = pixels.state[:, : theirs.shape[1]] & PRESENT > 0
    if theirs.all() or min(ours[theirs].mean(), 1 - ours[~theirs].mean()) < SHARED_PIXELS:
        return False
    patches, _ = ndimage.label(ours)
    shared = np.isin(patches, np.unique(patches[theirs & ours]))
    return bool(shared.sum() <= MOST_SWELLING * ndimage.binary_dilation(theirs).sum())


def _keep_layers(
    model: Model, pixels: Pixels, watch: Watcher | None, lines: slice, scores: PixelScores
) -> None:
    columns = slice(scores.novelty.shape[1])
    pixels.layers[lines, 0, columns] = scores.best
    pixels.state[lines, columns] |= novel_bits(model, scores.probabilities, scores.novelty)
    if watch:
        watch(lines, scores)


def _add_spectra(optics: Optics, light: Floats, spans: Indices, sums: Floats) -> None:
    """Only the lines that hold a span are read again."""
    values, rows = optics.scene.cube.values, spans[:, 1]
    step = COPIED_VALUES // values[0].size + 1
    order = np.argsort(rows // step, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(rows[order] // step)) + 1) if len(spans) else ():
        first, stop = int(rows[own].min()), int(rows[own].max()) + 1
        optics.add_spectra(
            band_rows(np.asarray(values[first:stop])), (first, stop, 0), light, spans[own], sums
        )


def _pixel_map(
    model: Model,
    pixels: PixelClasses,
    values: Array,
    objects: Objects,
    found: list[SortedObject],
    hide_belt: bool,
) -> tuple[Array, Floats]:
    hidden = pixels.survey.status != GOOD
    belt = (objects.regions == 0) & ~hidden
    strange_belt = belt & pixels.unknown
    if hide_belt:
        hidden |= belt
    elif objects.count and 2 * np.count_nonzero(strange_belt) > np.count_nonzero(belt):
        hidden |= strange_belt  # a belt that the model does not know would fill the map with `unknown`
    is_belt = np.array([is_belt_class(name) for name in model.classes])
    hidden |= is_belt[pixels.best] & belt
    labels = values[pixels.best]
    labels[pixels.unknown] = values[-1]
    for one in found:
        if one["reason"] == UNKNOWN_PATCH:
            labels[one.unknown_pixels()] = values[-1]
    labels[hidden] = pixels.confidence[hidden] = 0
    return labels, np.nan_to_num(pixels.confidence, copy=False)


def _details(found: list[SortedObject], criteria: Criteria) -> pd.DataFrame:
    names = [*["grade"] * bool(criteria.grading), "rejected", "reason", "defects", *_EXTENTS]
    names += [*_IN_MILLIMETRES * bool(criteria.pixel_size), "lost_lines", "truncated"]
    table = pd.DataFrame(found, columns=names).astype({"rejected": bool})
    table["defects"] = [json.dumps(one["defects"]) if one["defects"] else "" for one in found]
    return table
