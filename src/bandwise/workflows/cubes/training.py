"""Labelled pixels or object means from captures, with the groups and splits that keep them honest."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Array, Grouping, Indices, InputError, listing, note, progress
from bandwise.imaging.sampling import at_most, places_by_region
from bandwise.imaging.scene import Scene
from bandwise.imaging.spatial_blocks import block_numbers, buffer_for, keep_apart
from bandwise.validation.splits import Split, grouped_folds
from bandwise.workflows.cubes.batch import note_empty
from bandwise.workflows.cubes.gathering import CaptureSpectra, gather
from bandwise.workflows.cubes.locating import Locator
from bandwise.workflows.cubes.truth import LabelledCapture, Truth, find_truth
from bandwise.workflows.inputs import data_name
from bandwise.workflows.labels import encode_labels, merge_map
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.training_set import TrainingSet

# Pixels of one capture repeat each other, so more of them cost time and add little.
PIXELS_IN_ALL = 12_000
PIXELS_PER_CLASS = (500, 3_000)


def cube_training_set(
    data: Any, options: TrainOptions, window: int = 1, per_class: int | None = None
) -> TrainingSet:
    """Its `rows` give each spectrum's capture, line and column. Splits keep windows of this size apart."""
    truth, name = find_truth(data, options), data_name(data)
    level = options.level or ("pixel" if truth.column is None else "object")
    quotas = _quotas(truth, per_class) if level == "pixel" else None
    parts, files = [], []
    with progress("Reading captures", len(truth.captures)) as advance:
        for index, capture in enumerate(truth.captures):
            opened = capture.source.open()
            files += capture.source.files(*opened)
            scene, rng = Scene.of(*opened), np.random.default_rng([options.seed, index])
            parts.append(
                _pixels(scene, capture, options, quotas, rng) if quotas else _means(scene, capture, options)
            )
            parts[-1].rows.insert(0, "capture", capture.source.name)
            parts[-1].rows["index"] = index
            advance()
    note_empty([part.name for part in parts if not len(part.rows)])
    spectra, failures = gather(parts)
    if failures:
        raise InputError(failures[0])
    spectra = spectra[np.isfinite(spectra.values).all(axis=1)]
    labels = spectra.meta["label"].to_numpy(dtype=object)
    if lost := {label for capture in truth.captures for label in capture.classes()} - set(labels):
        raise InputError(
            f"{name}: nothing is left of the classes {listing(sorted(lost))}. Their pixels are saturated or "
            "empty, or no object was found. Check the exposure, or give --background or --mask."
        )
    merged = merge_map(options.merge, labels, name)
    where = f"{name}: the column '{truth.column}'" if truth.column else f"{name}: the mask"
    y, classes = encode_labels(labels, merged, where)
    grouping, splits = truth.grouping(spectra.meta["index"].to_numpy()), None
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
        splits=splits,
        background=None if options.belt == "bright" else options.background,
        files=tuple(dict.fromkeys(files)),
    )


def _quotas(truth: Truth, per_class: int | None) -> dict[str, int]:
    """How many pixels of each class one capture may give."""
    captures = Counter(label for capture in truth.captures for label in set(capture.classes()))
    per_class = per_class or int(np.clip(PIXELS_IN_ALL // len(captures), *PIXELS_PER_CLASS))
    return {label: -(-per_class // count) for label, count in captures.items()}


def _pixels(
    scene: Scene,
    capture: LabelledCapture,
    options: TrainOptions,
    quotas: dict[str, int],
    rng: np.random.Generator,
) -> CaptureSpectra:
    survey = scene.survey()
    if capture.mask is None:
        painted = (Locator(options)(survey).cores() > 0).astype(np.uint8)
    else:
        painted = capture.mask.labels if capture.label is None else (capture.mask.labels > 0).astype(np.uint8)
    count = int(painted.max())
    labels = capture.labels_at(np.arange(1, count + 1))
    offered = places_by_region(painted * survey.good, count)
    drawn = [
        at_most(places, quotas.get(label, 0), rng) for label, places in zip(labels, offered, strict=True)
    ]
    places = np.concatenate([np.zeros(0, np.intp), *drawn])
    if len(places) < sum(map(len, offered)):
        note("Large classes were thinned at random, evenly over the captures; `evaluate` counts every pixel.")
    line, column = np.divmod(places, scene.shape[1])
    rows = pd.DataFrame({"line": line, "column": column, "label": capture.labels_at(painted.ravel()[places])})
    return CaptureSpectra.of(scene, scene.pixels(places), rows, survey.saturated)


def _means(scene: Scene, capture: LabelledCapture, options: TrainOptions) -> CaptureSpectra:
    survey, painted = scene.survey(), capture.mask and capture.mask.labels
    objects = Locator(options, painted)(survey)
    rows = objects.table().drop(columns="area")
    rows["label"] = capture.labels_at(
        np.ones(objects.count) if painted is None else objects.values_in(painted)
    )
    return CaptureSpectra.of(scene, scene.means(objects.cores(), objects.count), rows, survey.saturated)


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
