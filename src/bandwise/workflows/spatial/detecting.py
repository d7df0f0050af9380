"""How well a model's maps find the painted regions of one class."""

from collections.abc import Collection
from typing import Any

import numpy as np

from bandwise.data import Floats, InputError, progress
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_map import map_scene
from bandwise.runtime.cube_pixels import PixelScores
from bandwise.runtime.model import Model
from bandwise.validation.detection import DetectionCurve, detect
from bandwise.workflows.cubes.locating import Locator
from bandwise.workflows.cubes.sources import Source
from bandwise.workflows.cubes.truth import find_truth
from bandwise.workflows.inputs import data_name
from bandwise.workflows.labels import find_class, spelling_key
from bandwise.workflows.options import LabelOptions


def detection_curve(
    model: Model, data: Any, options: LabelOptions, positive: str, names: Collection[str] | None = None
) -> DetectionCurve | None:
    """Over the captures with these `names`, or all. None unless masks give the classes and pixels are judged."""
    truth = find_truth(data, options, model.info.label)
    if truth.column is not None or model.info.level == "object":
        return None
    positive = find_class(positive, model.classes, f"--positive: {model.name}")
    labels = {positive, *(label for label, joined in model.info.merged.items() if joined == positive)}
    keys, others = set(map(spelling_key, labels)), {*model.classes, *model.info.merged} - labels
    captures = [capture for capture in truth.captures if names is None or capture.source.name in names]
    images = []
    with progress("Counting detections", len(captures)) as advance:
        for capture in captures:
            assert capture.mask is not None
            painted = [
                value
                for value, name in capture.mask.names.items()
                if spelling_key(name) in keys and name not in others
            ]
            probability = _probability_map(model, capture.source, options, model.classes.index(positive))
            images.append(detect(probability, np.isin(capture.mask.labels, painted)))
            advance()
    if not any(image.regions for image in images):
        raise InputError(
            f"{data_name(data)}: no mask has a region of '{positive}', so there is nothing to detect. "
            "Paint some, or leave out --positive."
        )
    return DetectionCurve.of(positive, images)


def _probability_map(model: Model, source: Source, options: LabelOptions, index: int) -> Floats:
    """NaN where `predict` shows background or unknown. The mask is not used: a new capture has none."""
    scene = scene_for(model, *source.open())
    probability = np.empty(scene.shape, np.float32)

    def keep(lines: slice, scores: PixelScores) -> None:
        probability[lines] = scores.probabilities[..., index]

    locate = Locator(options, None, model.info.background)
    shown = map_scene(model, scene, locate, hide_belt=locate.level is not None, watch=keep).map
    probability[~np.isin(shown.labels, shown.values[:-1])] = np.nan
    return probability
