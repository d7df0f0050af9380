"""The data of a study, read once. This is what each worker is sent."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise.data import Axis, Indices, note, option
from bandwise.datasets.dataset import Dataset
from bandwise.datasets.inputs import Input
from bandwise.execution.journal import digest
from bandwise.preprocess import leading_crop

CLASSES_FOR_TRANSFER = 4
COVERED_SHARE = 0.9  # a camera of 400 to 1000 nm often ends a few bands short


@dataclass(frozen=True, eq=False)
class Material:
    dataset: Dataset
    target: Dataset  # of a transfer; `dataset` itself where no other data was given
    captures: Input | None  # where the data is captures on disk, which can be mapped
    positive: str | None
    grade_limits: str
    seed: int

    def subject(self, transfer: bool) -> Dataset:
        return self.target if transfer else self.dataset

    @cached_property
    def digests(self) -> tuple[str, str]:
        """Of `dataset` and of `target`."""
        first = self.dataset.digest()
        return first, first if self.target is self.dataset else self.target.digest()

    @cached_property
    def maps_digest(self) -> str:
        """Maps cover every pixel of a capture, so they depend on more than the training set does."""
        contents = []
        for path in self.dataset.files:
            with path.open("rb") as file:
                contents.append(hashlib.file_digest(file, "sha256").hexdigest())
        finding = {name: getattr(self.captures, name) for name in ("background", "belt", "min_area")}
        return digest(contents, finding | {"grade_limits": self.grade_limits}, self.positive)

    @property
    def can_map(self) -> bool:
        painted = self.dataset.level == "pixel" and self.dataset.target.column is None
        return bool(painted and self.positive and not self.dataset.is_one_image)

    def transfer_rows(self) -> tuple[Indices, Indices] | None:
        """The rows that the features are learned from, and those of the new classes. None if there are too few."""
        if self.target is not self.dataset:
            return self.dataset.all_rows, self.target.all_rows
        if self.dataset.target.classes is None or len(self.dataset.target.names) < CLASSES_FOR_TRANSFER:
            return None
        is_new = self.dataset.target.values % 2 == 1
        return np.flatnonzero(~is_new), np.flatnonzero(is_new)


def usual_range(axis: Axis, ends: list[int] | None) -> str | None:
    """A study file's `usual_crop` as a range, where the axis covers it and has bands outside it."""
    if not ends or not axis.unit:
        return None
    (low, high), positions = sorted(ends), axis.positions_in("nm")
    covered = min(positions.max(), high) - max(positions.min(), low)
    inside = (low <= positions) & (positions <= high)
    if covered < COVERED_SHARE * (high - low) or inside.all() or not inside.any():
        return None
    note(
        f"The study uses only {low} to {high} nm, which is {inside.sum():,} of the {len(axis):,} bands. "
        f"{option('crop', 'none')} keeps them all."
    )
    return f"{low}-{high}nm"


def cropped(dataset: Dataset, crop: str) -> Dataset:
    if crop.casefold() == "none":
        return dataset
    return dataset.on_bands(leading_crop(f"crop:{crop}", dataset.axis)[0])
