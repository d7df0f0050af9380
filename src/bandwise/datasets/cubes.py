"""Labelled pixels, windows or object means from captures, in bounded memory however large they are."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter

from bandwise.data import (
    Array,
    Floats,
    Grouping,
    Indices,
    InputError,
    Spectra,
    Target,
    listing,
    match_axis,
    note,
    option,
    progress,
)
from bandwise.datasets.captures import Source, note_empty
from bandwise.datasets.dataset import Dataset, capture_hash
from bandwise.datasets.extraction import CaptureSpectra, Locator, gather
from bandwise.datasets.inputs import Input
from bandwise.datasets.truth import LabelledCapture, Truth, find_truth
from bandwise.imaging.appearance import is_belt_class
from bandwise.imaging.sampling import at_most, block_numbers, buffer_for, places_by_region
from bandwise.imaging.scene import Scene, Survey
from bandwise.networks.spatial import Windows
from bandwise.runtime.metadata import Level
from bandwise.tasks.base import Task

# Pixels of one capture repeat each other, so more of them cost time and add little.
PIXELS_IN_ALL = 12_000
PIXELS_PER_CLASS = (500, 3_000)

# For spatial networks, which hold every pixel of every window.
HELD_VALUES = 2**26
HELD_PIXELS = 200_000
PATCH = 8  # pixels on a side

Taker = Callable[[Scene, LabelledCapture], CaptureSpectra]


def cube_dataset(given: Input, task: Task, seed: int) -> Dataset:
    truth = find_truth(given, task)
    if (given.level or ("pixel" if truth.column is None else "object")) == "object":
        return _assemble(truth, given, task, partial(_means, given), "object")
    return _assemble(
        truth, given, task, partial(_pixels, given, _quotas(truth), np.random.default_rng(seed)), "pixel"
    )


def _assemble(truth: Truth, given: Input, task: Task, take: Taker, level: Level, window: int = 1) -> Dataset:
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
            f"{given.name}: nothing is left of the classes {listing(sorted(lost))}. Their pixels are saturated or "
            f"empty, or no object was found. Check the exposure, or give {option('background')} or {option('mask')}."
        )
    target = task.encode(pd.DataFrame({truth.column or "": labels}), given.name)
    if truth.column is None:
        spectra, target = _without_belt(spectra, target)
    grouping = truth.grouping(spectra.meta["index"].to_numpy(), hashes)
    if truth.is_one_image:
        buffer = buffer_for(window)
        reason = (
            f"There is one capture, so square blocks of it are held out, more than {buffer} pixels from any "
            "training pixel. The score holds for this scene, and says little of another."
        )
        grouping = Grouping(block_numbers(spectra.meta[["line", "column"]].to_numpy(), buffer), reason)
    return Dataset(
        values=spectra.values,
        axis=spectra.axis,
        steps=spectra.axis.steps(),
        task=task,
        target=target,
        grouping=grouping,
        name=given.name,
        rows=spectra.meta.drop(columns=["label", "index"]),
        signal=spectra.signal,
        level=level,
        numbered_bands=len(parts[0].axis) if parts[0].axis.is_numbered else None,
        conditions=tuple(condition[spectra.meta["index"].to_numpy()] for condition in truth.conditions),
        source_axis=parts[0].axis,
        given=given,
        mask_values=truth.mask_values(),
        background=None if given.belt == "bright" else given.background,
        files=tuple(dict.fromkeys(files)),
        captures=tuple(hashes),
        window=window,
        is_one_image=truth.is_one_image,
    )


def _without_belt(spectra: Spectra, target: Target) -> tuple[Spectra, Target]:
    """A painted belt is remembered as the belt, and is no class, unless that would leave only one."""
    kept = np.array([not is_belt_class(name) for name in target.names])
    if kept.all() or kept.sum() < 2:
        return spectra, target
    rows = np.flatnonzero(kept[target.strata])
    numbers, names = (kept.cumsum() - 1)[target.strata[rows]], list(compress(target.names, kept))
    return spectra[rows], replace(target, values=numbers, strata=numbers, names=names)


def _labelled_pixels(survey: Survey, capture: LabelledCapture, given: Input) -> Array:
    """An image of the values that `capture.labels_at` takes; 0 where a pixel is unlabelled or masked."""
    if capture.mask is None:
        return (Locator.of(given)(survey).cores() > 0).astype(np.uint8)
    return (capture.mask.labels if capture.label is None else capture.mask.labels.clip(max=1)) * survey.good


def _spectra_at(
    scene: Scene, capture: LabelledCapture, survey: Survey, painted: Array, places: Indices
) -> CaptureSpectra:
    """The chosen places (line * samples + sample) of the image from `_labelled_pixels`."""
    line, column = np.divmod(places, scene.shape[1])
    rows = pd.DataFrame({"line": line, "column": column, "label": capture.labels_at(painted.ravel()[places])})
    return CaptureSpectra.of(scene, scene.pixels(places), rows, survey.saturated)


def _quotas(truth: Truth) -> dict[str, int]:
    """How many pixels of each class one capture may give."""
    captures = Counter(label for capture in truth.captures for label in set(capture.classes()))
    per_class = int(np.clip(PIXELS_IN_ALL // len(captures), *PIXELS_PER_CLASS))
    return {label: -(-per_class // count) for label, count in captures.items()}


def _pixels(
    given: Input,
    quotas: dict[str, int],
    rng: np.random.Generator,
    scene: Scene,
    capture: LabelledCapture,
) -> CaptureSpectra:
    survey = scene.survey()
    painted = _labelled_pixels(survey, capture, given)
    count = int(painted.max())
    labels, offered = capture.labels_at(np.arange(1, count + 1)), places_by_region(painted, count)
    drawn = [
        at_most(places, quotas.get(label, 0), rng) for label, places in zip(labels, offered, strict=True)
    ]
    places = np.concatenate([np.zeros(0, np.intp), *drawn])
    if len(places) < sum(map(len, offered)):
        note("Large classes were thinned at random, evenly over the captures; `evaluate` counts every pixel.")
    return _spectra_at(scene, capture, survey, painted, places)


def _means(given: Input, scene: Scene, capture: LabelledCapture) -> CaptureSpectra:
    survey, painted = scene.survey(), capture.mask.labels if capture.mask else None
    locate = Locator.of(given, painted)
    objects = locate(survey)
    rows = objects.table().drop(columns="area")
    rows["label"] = capture.labels_at(
        np.ones(objects.count) if painted is None else objects.values_in(painted)
    )
    means = scene.means(objects.cores(), objects.count)
    return CaptureSpectra.of(scene, means, rows, survey.saturated, locate.coverage(objects))


@dataclass(frozen=True, eq=False)
class _Image:
    """It is open only while it is read, since a job may have more captures than a process may have files."""

    source: Source
    shape: tuple[int, int]
    dataset: Dataset
    band_width: float

    def pixels(self, places: Indices) -> Floats:
        scene, dataset = Scene.of(*self.source.open()), self.dataset
        cube = scene.cube
        bands = match_axis(
            cube.axis, dataset.axis, dataset.steps, self.band_width, cube.name, dataset.filter_span
        )
        return scene.on(dataset.axis, bands).pixels(places)


Shapes = dict[Source, tuple[int, int]]


def with_windows(dataset: Dataset, shapes: Shapes, band_width: float) -> Dataset:
    """With the window around each row, read on the dataset's bands as a saved model would read them."""
    images = [_Image(source, shape, dataset, band_width) for source, shape in shapes.items()]
    image = dataset.rows["capture"].map({source.name: at for at, source in enumerate(shapes)}).to_numpy()
    widths = np.array([width for _, width in shapes.values()])
    places = dataset.rows["line"].to_numpy(np.intp) * widths[image] + dataset.rows["column"].to_numpy(np.intp)
    return replace(dataset, windows=Windows.around(images, image, places, dataset.window))


def patch_dataset(
    given: Input, task: Task, seed: int, window: int, least_width: int
) -> tuple[Dataset, Shapes]:
    """Every labelled pixel, or random patches of each class where they and their windows are too many.

    `least_width` is how many numbers the caller will keep for a pixel, if more than its bands.
    """
    if not given.is_cubes:
        raise InputError(
            f"A spatial network looks at the pixels around each pixel, but {given.name} holds single "
            "spectra. Give cubes with masks, or use a spectral model."
        )
    if given.level == "object":
        raise InputError(
            f"A spatial network classifies pixels, not object means. Leave out {option('level', 'object')}."
        )
    truth, rng, shapes = find_truth(given, task), np.random.default_rng(seed), {}
    holders = Counter(label for capture in truth.captures for label in set(capture.classes()))

    def take(scene: Scene, capture: LabelledCapture) -> CaptureSpectra:
        if window > min(scene.shape):
            raise InputError(
                f"{scene.cube.name} has {scene.shape[0]} × {scene.shape[1]} pixels, too few for a window of "
                f"{window}. Use a smaller window (5 is the least), or a spectral model."
            )
        shapes[capture.source], survey = scene.shape, scene.survey()
        painted = _labelled_pixels(survey, capture, given)
        room = min(HELD_PIXELS, HELD_VALUES // max(len(scene.axis), least_width)) / len(holders)
        labels = capture.labels_at(np.arange(1, int(painted.max()) + 1))
        allowances = [room / holders[label] if label in holders else 0 for label in labels]
        return _spectra_at(scene, capture, survey, painted, _choose(painted, allowances, window, rng))

    return _assemble(truth, given, task, take, "pixel", window), shapes


def _choose(painted: Array, allowances: list[float], window: int, rng: np.random.Generator) -> Indices:
    """Labelled places whose windows hold no more pixels than the classes' allowances together."""
    places = np.flatnonzero(painted)
    if np.count_nonzero(maximum_filter(painted > 0, window)) <= sum(allowances):
        return places

    def patch(of: Indices) -> Indices:
        line, sample = np.divmod(of, painted.shape[1])
        return line // PATCH * painted.shape[1] + sample // PATCH

    kept = [
        at_most(np.unique(patch(own)), max(1, int(allowance / (PATCH + window - 1) ** 2)), rng)
        for own, allowance in zip(places_by_region(painted, len(allowances)), allowances, strict=True)
    ]
    chosen = places[np.isin(patch(places), np.concatenate(kept))]
    if len(chosen) < len(places):
        note(
            "Large classes were thinned to random patches, evenly over the captures; `evaluate` counts every pixel."
        )
    return chosen
