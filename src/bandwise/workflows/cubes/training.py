"""Labelled pixels or object means from captures, with the groups and splits that keep them honest."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Array, Grouping, Indices, InputError, listing, note, progress
from bandwise.imaging.sampling import at_most, block_numbers, buffer_for, keep_apart, places_by_region
from bandwise.imaging.scene import Scene, Survey
from bandwise.runtime.metadata import Level
from bandwise.validation.splits import Split, grouped_folds
from bandwise.workflows.cubes.batch import note_empty
from bandwise.workflows.cubes.gathering import CaptureSpectra, gather
from bandwise.workflows.cubes.locating import Locator
from bandwise.workflows.cubes.truth import LabelledCapture, Truth, find_truth
from bandwise.workflows.fitting.recognition import capture_hash
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.inputs import data_name
from bandwise.workflows.labels import encode_labels, merge_map
from bandwise.workflows.options import TrainOptions

# Pixels of one capture repeat each other, so more of them cost time and add little.
PIXELS_IN_ALL = 12_000
PIXELS_PER_CLASS = (500, 3_000)

Taker = Callable[[Scene, LabelledCapture], CaptureSpectra]


def cube_training_set(data: Any, options: TrainOptions) -> TrainingSet:
    truth = find_truth(data, options)
    if (options.level or ("pixel" if truth.column is None else "object")) == "object":
        return assemble(truth, data_name(data), options, partial(_means, options), "object")
    draw = partial(_pixels, options, _quotas(truth), np.random.default_rng(options.seed))
    return assemble(truth, data_name(data), options, draw, "pixel")


def assemble(
    truth: Truth, name: str, options: TrainOptions, take: Taker, level: Level, window: int = 1
) -> TrainingSet:
    """A training set of what `take` chooses from each capture. Splits keep windows of this size apart.

    Its `rows` give each spectrum's capture, line and column.
    """
    parts, files, hashes = [], [], []
    with progress("Reading captures", len(truth.captures)) as advance:
        for index, capture in enumerate(truth.captures):
            opened = capture.source.open()
            files += capture.source.files(*opened)
            hashes.append(capture_hash(opened[0]))
            parts.append(take(Scene.of(*opened), capture))
            parts[-1].rows.insert(0, "capture", capture.source.name)
            parts[-1].rows["index"] = index
            advance()
    note_empty([part.name for part in parts if not len(part.rows)])
    spectra, failures = gather(parts)
    if failures:
        raise InputError(failures[0])
    spectra = spectra[np.flatnonzero(np.isfinite(spectra.values).all(axis=1))]
    labels = spectra.meta["label"].to_numpy(dtype=object)
    if lost := {label for capture in truth.captures for label in capture.classes()} - set(labels):
        raise InputError(
            f"{name}: nothing is left of the classes {listing(sorted(lost))}. Their pixels are saturated or "
            "empty, or no object was found. Check the exposure, or give --background or --mask."
        )
    merged = merge_map(options.merge, labels, name)
    where = f"{name}: the column '{truth.column}'" if truth.column else f"{name}: the mask"
    y, classes = encode_labels(labels, merged, where)
    grouping, splits = truth.grouping(spectra.meta["index"].to_numpy(), hashes), None
    if truth.is_one_image:
        positions = spectra.meta[["line", "column"]].to_numpy()
        grouping, splits = _block_splits(positions, y, buffer_for(window), options, name)
    return TrainingSet(
        values=spectra.values,
        axis=spectra.axis,
        y=y,
        classes=classes,
        grouping=grouping,
        name=name,
        rows=spectra.meta.drop(columns=["label", "index"]),
        signal=spectra.signal,
        level=level,
        label=truth.column,
        merged=merged,
        mask_values=truth.mask_values(),
        splits=splits,
        background=None if options.belt == "bright" else options.background,
        files=tuple(dict.fromkeys(files)),
        captures=tuple(hashes),
        window=window,
        is_one_image=truth.is_one_image,
    )


def labelled_pixels(survey: Survey, capture: LabelledCapture, options: TrainOptions) -> Array:
    """An image of the values that `capture.labels_at` takes; 0 where a pixel is unlabelled or masked."""
    if capture.mask is None:
        return (Locator(options)(survey).cores() > 0).astype(np.uint8)
    return (capture.mask.labels if capture.label is None else capture.mask.labels.clip(max=1)) * survey.good


def spectra_at(
    scene: Scene, capture: LabelledCapture, survey: Survey, painted: Array, places: Indices
) -> CaptureSpectra:
    """The chosen places (line * samples + sample) of the image from `labelled_pixels`."""
    line, column = np.divmod(places, scene.shape[1])
    rows = pd.DataFrame({"line": line, "column": column, "label": capture.labels_at(painted.ravel()[places])})
    return CaptureSpectra.of(scene, scene.pixels(places), rows, survey.saturated)


def _quotas(truth: Truth) -> dict[str, int]:
    """How many pixels of each class one capture may give."""
    captures = Counter(label for capture in truth.captures for label in set(capture.classes()))
    per_class = int(np.clip(PIXELS_IN_ALL // len(captures), *PIXELS_PER_CLASS))
    return {label: -(-per_class // count) for label, count in captures.items()}


def _pixels(
    options: TrainOptions,
    quotas: dict[str, int],
    rng: np.random.Generator,
    scene: Scene,
    capture: LabelledCapture,
) -> CaptureSpectra:
    survey = scene.survey()
    painted = labelled_pixels(survey, capture, options)
    count = int(painted.max())
    labels, offered = capture.labels_at(np.arange(1, count + 1)), places_by_region(painted, count)
    drawn = [
        at_most(places, quotas.get(label, 0), rng) for label, places in zip(labels, offered, strict=True)
    ]
    places = np.concatenate([np.zeros(0, np.intp), *drawn])
    if len(places) < sum(map(len, offered)):
        note("Large classes were thinned at random, evenly over the captures; `evaluate` counts every pixel.")
    return spectra_at(scene, capture, survey, painted, places)


def _means(options: TrainOptions, scene: Scene, capture: LabelledCapture) -> CaptureSpectra:
    survey, painted = scene.survey(), capture.mask.labels if capture.mask else None
    locate = Locator(options, painted)
    objects = locate(survey)
    rows = objects.table().drop(columns="area")
    rows["label"] = capture.labels_at(
        np.ones(objects.count) if painted is None else objects.values_in(painted)
    )
    means = scene.means(objects.cores(), objects.count)
    return CaptureSpectra.of(scene, means, rows, survey.saturated, locate.coverage(objects))


def _block_splits(
    positions: Array, y: Indices, buffer: int, options: TrainOptions, name: str
) -> tuple[Grouping, list[Split]]:
    blocks = block_numbers(positions, buffer)
    reason = (
        f"There is one capture, so square blocks of it are held out, more than {buffer} pixels from any "
        "training pixel. The score holds for this scene, and says little of another."
    )
    folds = grouped_folds(y, blocks, options.folds, options.seed) if options.folds > 1 else []
    splits = [keep_apart(positions, y, train, test, buffer) for train, test in folds]
    splits = [(train, test) for train, test in splits if len(test)]
    if folds and not splits:
        raise InputError(
            f"{name}: the labelled pixels lie too close together to be validated. "
            "Label each class in several places, or skip validation with --folds 0."
        )
    return Grouping(blocks, reason), splits
