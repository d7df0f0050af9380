"""The data of a study, read once. This is what each worker is sent."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data import Indices, InputError, note
from bandwise.execution.journal import digest
from bandwise.workflows.fitting.fits import Prepared, data_digest, prepare
from bandwise.workflows.inputs import Data, data_path, is_cubes
from bandwise.workflows.labels import find_class
from bandwise.workflows.options import CubeOptions, TrainOptions
from bandwise.workflows.studies.options import NO_SELECTION, StudyOptions

CLASSES_FOR_TRANSFER = 4


@dataclass(frozen=True, eq=False)
class Material:
    learner: Prepared
    target: Prepared  # of a transfer; `learner` itself where no other data was given
    positive: str | None
    path: Path | None
    options: StudyOptions

    def subject(self, transfer: bool) -> Prepared:
        return self.target if transfer else self.learner

    @cached_property
    def digests(self) -> tuple[str, str]:
        """Of `learner` and of `target`."""
        first = data_digest(self.learner)
        return first, first if self.target is self.learner else data_digest(self.target)

    @cached_property
    def maps_digest(self) -> str:
        """Maps cover every pixel of a capture, so they depend on more than the training set does."""
        contents = []
        for path in self.learner.training.files:
            with path.open("rb") as file:
                contents.append(hashlib.file_digest(file, "sha256").hexdigest())
        finding = self.options.model_dump(include={"background", "belt", "min_area", "grade_limits"})
        return digest(contents, finding, self.positive)

    @property
    def can_map(self) -> bool:
        training = self.learner.training
        painted = training.level == "pixel" and training.label is None
        return bool(painted and self.positive and not training.is_one_image)

    def transfer_rows(self) -> tuple[Indices, Indices] | None:
        """The rows that the features are learned from, and those of the new classes. None if there are too few."""
        y = self.learner.training.y
        if self.target is not self.learner:
            return np.arange(len(y)), np.arange(len(self.target.training.y))
        if len(self.learner.training.classes) < CLASSES_FOR_TRANSFER:
            return None
        return np.flatnonzero(y % 2 == 0), np.flatnonzero(y % 2 == 1)


def read_material(data: Data, options: StudyOptions, reader: TrainOptions) -> Material:
    """`reader` names the model, and the window, that the data is read for."""
    crop = {"preprocess": f"crop:{options.crop}" if options.crop else None}
    model: dict[str, Any] = {"model": reader.model, "settings": reader.settings, **crop}
    reading = options.for_training(**model, **NO_SELECTION)
    path = data_path(data)
    learner = (
        _sampled(data, options, reading) if options.sample and is_cubes(data) else prepare(data, reading)
    )
    target = learner
    if options.transfer:
        label, group = (None, None) if options.transfer_mask else (options.label, options.group)
        columns = {"label": options.transfer_label or label, "group": options.transfer_group or group}
        try:
            target = prepare(
                options.transfer,
                TrainOptions.parse({"mask": options.transfer_mask, "seed": options.seed, **columns, **model}),
            )
        except InputError as error:
            named = " --transfer-label and --transfer-group name its columns." * ("column" in str(error))
            raise InputError(f"--transfer: {error}{named}") from None
    training = learner.training
    positive = options.positive and find_class(
        options.positive, training.classes, f"--positive: {training.name}"
    )
    material = Material(learner, target, positive, path, options)
    if options.transfer and len(set(material.digests)) == 1:
        raise InputError(
            f"--transfer {options.transfer} holds the study's own data, so the features would be learned from "
            "the test samples. Give other data."
        )
    return material


def _sampled(data: Data, options: StudyOptions, reading: TrainOptions) -> Prepared:
    """Cleaned means of groups of pixels. Those of one capture stay together."""
    from bandwise.workflows.extract import extract

    for_cubes = options.model_dump(include=CubeOptions.model_fields.keys() - {"reading"})
    extraction = extract(data, sample=options.sample, seed=options.seed, **for_cubes, **options.reading)
    for failure in extraction.failures:
        note(f"Left out: {failure}")
    columns = [str(column).casefold() for column in extraction.spectra.meta.columns]
    group = options.group or next((name for name in ("group", "sample") if name in columns), "capture")
    for_table = dict.fromkeys([*for_cubes, "level"]) | {"group": group, "reading": {}}
    return prepare(replace(extraction.spectra, path=data_path(data)), reading.model_copy(update=for_table))
