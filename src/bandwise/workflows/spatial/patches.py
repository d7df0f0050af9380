"""Labelled pixels with their surroundings, in bounded memory however large the captures are."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter

from bandwise.data import Array, Floats, Indices, InputError, match_axis, note
from bandwise.imaging.sampling import at_most, places_by_region
from bandwise.imaging.scene import Scene
from bandwise.networks.spatial import Windows
from bandwise.workflows.cubes.gathering import CaptureSpectra
from bandwise.workflows.cubes.sources import Source
from bandwise.workflows.cubes.training import assemble, labelled_pixels, spectra_at
from bandwise.workflows.cubes.truth import LabelledCapture, find_truth
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.inputs import data_name, is_cubes
from bandwise.workflows.options import TrainOptions

HELD_VALUES = 2**26
HELD_PIXELS = 200_000
PATCH = 8  # pixels on a side


@dataclass(frozen=True, eq=False)
class _Capture:
    """It is open only while it is read, since a job may have more captures than a process may have files."""

    source: Source
    shape: tuple[int, int]
    on_bands: Callable[[Scene], Scene]

    def pixels(self, places: Indices) -> Floats:
        return self.on_bands(Scene.of(*self.source.open())).pixels(places)


@dataclass(frozen=True, eq=False)
class Patches:
    training: TrainingSet
    shapes: dict[Source, tuple[int, int]]
    window: int

    def windows(self, training: TrainingSet, steps: Floats, band_width: float = 0.0) -> Windows:
        """The window of each row, read on the bands of `training` as a saved model would read them."""
        axis, rows = training.axis, training.rows

        def on_bands(scene: Scene) -> Scene:
            cube = scene.cube
            return scene.on(
                axis, match_axis(cube.axis, axis, steps, band_width, cube.name, training.filter_span)
            )

        captures = [_Capture(source, shape, on_bands) for source, shape in self.shapes.items()]
        image = rows["capture"].map({source.name: at for at, source in enumerate(self.shapes)}).to_numpy()
        widths = np.array([capture.shape[1] for capture in captures])
        places = rows["line"].to_numpy(np.intp) * widths[image] + rows["column"].to_numpy(np.intp)
        return Windows.around(captures, image, places, self.window)


def labelled_patches(data: Any, options: TrainOptions, window: int, least_width: int = 1) -> Patches:
    """Every labelled pixel, or random patches of each class where they and their windows are too many.

    `least_width` is how many numbers the caller will keep for a pixel, if more than its bands.
    """
    if not is_cubes(data):
        raise InputError(
            f"{options.model} looks at the pixels around each pixel, but {data_name(data)} holds single "
            "spectra. Give cubes with masks, or use a spectral model."
        )
    if options.level == "object":
        raise InputError(f"{options.model} classifies pixels, not object means. Leave out --level object.")
    truth, rng, shapes = find_truth(data, options), np.random.default_rng(options.seed), {}
    holders = Counter(label for capture in truth.captures for label in set(capture.classes()))

    def take(scene: Scene, capture: LabelledCapture) -> CaptureSpectra:
        if window > min(scene.shape):
            raise InputError(
                f"{scene.cube.name} has {scene.shape[0]} × {scene.shape[1]} pixels, too few for a window of "
                f"{window}. Use a smaller window (--set window=5 is the least), or a spectral model."
            )
        shapes[capture.source], survey = scene.shape, scene.survey()
        painted = labelled_pixels(survey, capture, options)
        room = min(HELD_PIXELS, HELD_VALUES // max(len(scene.axis), least_width)) / len(holders)
        labels = capture.labels_at(np.arange(1, int(painted.max()) + 1))
        allowances = [room / holders[label] if label in holders else 0 for label in labels]
        return spectra_at(scene, capture, survey, painted, _choose(painted, allowances, window, rng))

    return Patches(assemble(truth, data_name(data), options, take, "pixel", window), shapes, window)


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
