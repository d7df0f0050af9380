"""A model's verdicts beside the truth of labelled captures. Unlabelled pixels count nowhere."""

from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Array, Grouping, InputError, listing, note, progress
from bandwise.imaging.calibration import GOOD, SATURATED
from bandwise.imaging.sampling import block_numbers, buffer_for
from bandwise.imaging.scene import Scene
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_map import PixelScores, least_lines, map_scene, pixel_scorer
from bandwise.runtime.model import Model
from bandwise.runtime.verdicts import Verdicts
from bandwise.workflows.cubes.batch import note_empty, note_faults
from bandwise.workflows.cubes.detecting import Detections
from bandwise.workflows.cubes.locating import Locator
from bandwise.workflows.cubes.truth import LabelledCapture, find_truth
from bandwise.workflows.fitting.recognition import capture_hash
from bandwise.workflows.inputs import data_name
from bandwise.workflows.options import LabelOptions
from bandwise.workflows.outcomes import Outcomes

# Labels, positions, probabilities, best classes and whether each is unknown.
Judged = tuple[Array, ...]


def cube_outcomes(model: Model, data: Any, options: LabelOptions, positive: str | None) -> Outcomes:
    """By pixel where masks give the classes and the model judges pixels; otherwise by object."""
    truth = find_truth(data, options, model.info.label)
    by_pixel = truth.column is None and model.info.level != "object"
    parts: list[Judged] = []
    detections = Detections(model, positive, options) if positive and by_pixel else None
    faults, captures, empty, hashes = [], [], [], []
    with progress("Evaluating captures", len(truth.captures)) as advance:
        for index, capture in enumerate(truth.captures):
            scene = scene_for(model, *capture.source.open())
            judged, saturated = (
                _pixels(model, scene, capture, detections)
                if by_pixel
                else _objects(model, scene, capture, options)
            )
            parts += judged
            faults.append(scene.faults(saturated))
            captures.append(np.full(sum(len(part[0]) for part in judged), index, np.int32))
            empty += [capture.source.name] * (not by_pixel and not len(captures[-1]))
            hashes.append(capture_hash(scene.cube))
            advance()
    note_faults(faults)
    note_empty(empty)
    names = (capture.source.name for capture in truth.captures)
    if seen := [
        name for name, known in zip(names, hashes, strict=True) if known in model.info.training_sketch
    ]:
        note(f"The model was trained on {listing(seen)}, so this score is too good for new captures.")
    if not sum(map(len, captures)):
        raise InputError(f"{data_name(data)}: no object was found to score. Give --background or --mask.")
    labels, positions, probabilities, best, unknown = map(np.concatenate, zip(*parts, strict=True))
    if truth.is_one_image:
        blocks = block_numbers(positions, buffer_for(model.info.window))
        grouping = Grouping(blocks, "There is one capture, so square blocks of it count as its samples.")
    else:
        grouping = truth.grouping(np.concatenate(captures), hashes)
    named = pd.Categorical(labels)
    by_number = {str(value): name for name, value in model.info.mask_values.items()}
    if truth.column is None and not set(named.categories) & set(model.classes):
        named = pd.Categorical(named.map(lambda label: by_number.get(label, label), na_action=None))
    curve = detections.curve(data_name(data)) if detections else None
    return Outcomes(named, Verdicts(probabilities, best, unknown), grouping, curve)


def _pixels(
    model: Model, scene: Scene, capture: LabelledCapture, detections: Detections | None
) -> tuple[list[Judged], int]:
    assert capture.mask is not None
    painted, blocks = capture.mask.labels, dict[int, tuple[Judged, int]]()

    def judge(lines: slice, scores: PixelScores) -> None:
        at = np.nonzero(painted[lines])
        probabilities, status = scores.probabilities[at], scores.status[at]
        whole = (status == GOOD) & np.isfinite(probabilities).all(axis=1)
        best = np.where(whole, model.decide(probabilities), -1).astype(np.int16)
        positions = np.column_stack([at[0] + lines.start, at[1]]).astype(np.int32)
        unknown = ~(whole & (scores.novelty[at] <= 1))
        judged = capture.labels_at(painted[lines][at]), positions, probabilities, best, unknown
        blocks[lines.start] = judged, int(np.count_nonzero(status == SATURATED))

    if detections:
        detections.count(scene, capture.mask, judge)
    else:
        score = pixel_scorer(model, scene)
        scene.visit(
            lambda lines: judge(lines, score(lines)) if painted[lines].any() else None,
            "Classifying pixels",
            least_lines(model),
        )
    return [blocks[start][0] for start in sorted(blocks)], sum(count for _, count in blocks.values())


def _objects(
    model: Model, scene: Scene, capture: LabelledCapture, options: LabelOptions
) -> tuple[list[Judged], int]:
    painted = capture.mask.labels if capture.mask else None
    mapped = map_scene(model, scene, Locator(options, painted, model.info.background))
    objects, verdicts = mapped.objects, mapped.verdicts
    labels = capture.labels_at(np.ones(objects.count) if painted is None else objects.values_in(painted))
    positions = objects.table()[["line", "column"]].to_numpy()
    return [(labels, positions, verdicts.scores, verdicts.best, verdicts.unknown)], mapped.saturated
