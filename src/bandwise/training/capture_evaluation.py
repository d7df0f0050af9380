"""A model's verdicts beside the truth of labelled captures. Unlabelled pixels count nowhere."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bandwise.data import Array, Grouping, InputError, Spectra, listing, note, option, progress
from bandwise.data.labels import spelling_key
from bandwise.datasets.captures import Source, note_empty, note_faults, with_sheet_columns
from bandwise.datasets.dataset import capture_hash
from bandwise.datasets.extraction import object_table
from bandwise.datasets.inputs import Input
from bandwise.datasets.mapping import finding, map_capture
from bandwise.datasets.measured_objects import measured_sources, with_results
from bandwise.datasets.tables import answered_rows, conditions_of, group_rows
from bandwise.datasets.truth import LabelledCapture, find_truth
from bandwise.imaging.calibration import GOOD, SATURATED
from bandwise.imaging.sampling import block_numbers, buffer_for
from bandwise.imaging.scene import Scene
from bandwise.io.cubes import Mask
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_map import PixelScores, Watcher, block_lines, pixel_scorer
from bandwise.runtime.cube_objects import MappedScene, map_scene
from bandwise.runtime.model import Model
from bandwise.runtime.rules import Criteria
from bandwise.runtime.verdicts import Verdicts
from bandwise.tasks.base import Task
from bandwise.training.evaluation import Outcomes
from bandwise.validation.detection import DetectionCurve, ImageDetections, detect


@dataclass(frozen=True, eq=False)
class Detections:
    """Counts capture by capture, for a model that judges pixels."""

    model: Model
    positive: str
    given: Input
    images: list[ImageDetections] = field(default_factory=list)

    def count(self, scene: Scene, mask: Mask, watch: Watcher | None = None) -> MappedScene:
        """Map a capture as `predict` would. The mask has no say in that: a new capture has none."""
        probability, index = np.empty(scene.shape, np.float32), self.model.classes.index(self.positive)

        def keep(lines: slice, scores: PixelScores) -> None:
            probability[lines] = scores.probabilities[..., index]
            if watch:
                watch(lines, scores)

        mapped = map_scene(self.model, scene, finding(self.given), watch=keep)
        probability[~np.isin(mapped.map.labels, mapped.map.values[:-1])] = np.nan  # background or unknown
        self.images.append(detect(probability, self.painted(mask)))
        return mapped

    def painted(self, mask: Mask) -> Array:
        """Where the mask has the class, or a label that was merged into it."""
        merged = self.model.info.merged
        labels = {self.positive, *(label for label in merged if merged[label] == self.positive)}
        keys, others = set(map(spelling_key, labels)), {*self.model.classes, *merged} - labels
        values = [
            value for value, name in mask.names.items() if spelling_key(name) in keys and name not in others
        ]
        return np.isin(mask.labels, values)

    def curve(self, where: object) -> DetectionCurve:
        if not any(image.regions for image in self.images):
            raise InputError(
                f"{where}: no mask has a region of '{self.positive}', so there is nothing to detect. "
                f"Paint some, or leave out {option('positive')}."
            )
        return DetectionCurve.of(self.positive, self.images)


# Labels, positions, probabilities, best classes and whether each is unknown.
Judged = tuple[Array, ...]


def capture_outcomes(model: Model, given: Input, task: Task, positive: str | None) -> Outcomes:
    """By pixel where masks give the classes and the model judges pixels; otherwise by object."""
    if not task.paints:
        return _measured_outcomes(model, given, task)
    truth = find_truth(given, task, model.info)
    by_pixel = truth.column is None and model.info.level != "object"
    parts: list[Judged] = []
    detections = Detections(model, positive, given) if positive and by_pixel else None
    faults, captures, empty, hashes = [], [], [], []
    with progress("Evaluating captures", len(truth.captures)) as advance:
        for index, capture in enumerate(truth.captures):
            scene = scene_for(model, *capture.source.open())
            judged, saturated = (
                _pixels(model, scene, capture, detections)
                if by_pixel
                else _objects(model, scene, capture, given)
            )
            parts += judged
            faults.append(scene.faults(saturated))
            captures.append(np.full(sum(len(part[0]) for part in judged), index, np.int32))
            empty += [capture.source.name] * (not by_pixel and not len(captures[-1]))
            hashes.append(capture_hash(scene.cube))
            advance()
    note_faults(faults)
    note_empty(empty)
    _note_seen(model, [capture.source for capture in truth.captures], hashes)
    if not sum(map(len, captures)):
        raise InputError(
            f"{given.name}: no object was found to score. Give {option('background')} or {option('mask')}."
        )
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
    curve = detections.curve(given.name) if detections else None
    return Outcomes(pd.DataFrame({"label": named}), Verdicts(probabilities, best, unknown), grouping, curve)


def _measured_outcomes(model: Model, given: Input, task: Task) -> Outcomes:
    """The objects' verdicts as `predict` gives them, beside a lab's results."""
    sources, tables, parts, faults, hashes = measured_sources(given, task, model.info), [], [], [], []
    with progress("Evaluating captures", len(sources)) as advance:
        for source in sources:
            scene = scene_for(model, *source.open())
            mapped, _ = map_capture(model, given, Criteria(), source, scene)
            tables.append(with_sheet_columns(object_table(source, mapped.objects, None), source))
            parts.append((mapped.verdicts.scores, mapped.verdicts.best, mapped.verdicts.unknown))
            faults.append(scene.faults(mapped.saturated))
            hashes.append(capture_hash(scene.cube))
            advance()
    note_faults(faults)
    note_empty([source.name for source, table in zip(sources, tables, strict=True) if table.empty])
    _note_seen(model, sources, hashes)
    objects = with_results(Spectra.without_bands(pd.concat(tables), given.path), given)
    known, answers = answered_rows(objects, given, task, task.columns(objects, model.info))
    rows = np.isin(np.asarray(objects.places), np.asarray(known.places))
    scores, best, unknown = (np.concatenate(part)[rows] for part in zip(*parts, strict=True))
    if given.group:
        grouping = group_rows(known, answers.columns[0], given.group)
    elif len(sources) > 1:
        grouping = Grouping(pd.factorize(known.column("capture"))[0], "Each capture counts as one sample.")
    else:
        grouping = Grouping(np.arange(len(known)), "There is one capture, so each object counts as a sample.")
    conditions = conditions_of(known, list(answers.columns))
    return Outcomes(answers, Verdicts(scores, best, unknown), grouping, conditions=conditions)


def _note_seen(model: Model, sources: list[Source], hashes: list[str]) -> None:
    known = model.info.training_sketch
    if seen := [source.name for source, own in zip(sources, hashes, strict=True) if own in known]:
        note(f"The model was trained on {listing(seen)}, so this score is too good for new captures.")


def _without_belt(model: Model, mask: Mask) -> Array:
    """A painted belt counts nowhere, unless the model has it as a class."""
    if any(map(model.is_belt, model.classes)):
        return mask.labels
    belt = [value for value, name in mask.names.items() if model.is_belt(name)]
    return np.where(np.isin(mask.labels, belt), 0, mask.labels) if belt else mask.labels


def _pixels(
    model: Model, scene: Scene, capture: LabelledCapture, detections: Detections | None
) -> tuple[list[Judged], int]:
    assert capture.mask is not None
    painted, blocks = _without_belt(model, capture.mask), dict[int, tuple[Judged, int]]()

    def judge(lines: slice, scores: PixelScores) -> None:
        at = np.nonzero(painted[lines])
        probabilities, status = scores.probabilities[at], scores.status[at]
        whole = (status == GOOD) & np.isfinite(probabilities).all(axis=1)
        best = np.where(whole, scores.best[at].astype(np.int16), -1)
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
            block_lines(model),
        )
    return [blocks[start][0] for start in sorted(blocks)], sum(count for _, count in blocks.values())


def _objects(model: Model, scene: Scene, capture: LabelledCapture, given: Input) -> tuple[list[Judged], int]:
    painted = _without_belt(model, capture.mask) if capture.mask else None
    mapped = map_scene(model, scene, finding(given, painted))
    objects, verdicts = mapped.objects, mapped.verdicts
    labels = capture.labels_at(np.ones(objects.count) if painted is None else objects.values_in(painted))
    positions = objects.table()[["line", "column"]].to_numpy()
    return [(labels, positions, verdicts.scores, verdicts.best, verdicts.unknown)], mapped.saturated
