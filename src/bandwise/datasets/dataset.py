"""Spectra with their answers: checked, grouped and ready to fit."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bandwise.data import Array, Axis, Cube, Floats, Grouping, Indices, InputError, Signal, Target, option
from bandwise.datasets.inputs import Input
from bandwise.execution.journal import digest
from bandwise.imaging.calibration import probe_spectra
from bandwise.imaging.sampling import buffer_for, keep_apart
from bandwise.runtime.metadata import Level, RowEdits
from bandwise.runtime.model import Model
from bandwise.tasks.base import Task
from bandwise.validation.conditions import Condition
from bandwise.validation.splits import Split, grouped_folds

if TYPE_CHECKING:
    from bandwise.networks.spatial import Windows

SPIKE = 100  # times the usual peak, and the spectrum's own median


@dataclass(frozen=True, eq=False)
class Dataset:
    values: Floats  # (n, bands), float32
    axis: Axis
    steps: Floats  # spacing of the data's own axis at each band, which outlasts a choice of bands
    task: Task
    target: Target
    grouping: Grouping
    name: str
    rows: pd.DataFrame  # a few columns that let the user find each spectrum
    signal: Signal | None = None
    level: Level = "spectrum"
    numbered_bands: int | None = None  # how many the data has, where it gives them no positions
    filter_span: tuple[float, float] | None = None  # the range that a camera's filters averaged over
    features: Floats | None = None  # each row's, from a frozen network
    conditions: tuple[Condition, ...] = ()  # each row's day, batch, instrument or operator
    source_axis: Axis | None = None  # of the files, with the bands that were left out
    row_edits: RowEdits | None = None  # of a table whose rows were chosen or relabelled
    # The rest is for captures.
    given: Input | None = None
    mask_values: dict[str, int] = field(default_factory=dict)  # each class's number in the masks
    background: float | None = None
    files: tuple[Path, ...] = ()  # inputs beyond those that the user named
    captures: tuple[str, ...] = ()  # the hash of each
    is_one_image: bool = False
    window: int = 1  # the side of the widest window that a model may see around each pixel
    windows: Windows | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def groups(self) -> Indices:
        return self.grouping.ids

    @property
    def all_rows(self) -> Indices:
        return np.arange(len(self))

    def on_bands(self, kept: Indices) -> Dataset:
        """With only these bands, before any windows are read."""
        if len(kept) == len(self.axis):
            return self
        return replace(self, axis=self.axis[kept], values=self.values[:, kept], steps=self.steps[kept])

    def learned(self, rows: Indices) -> Indices:
        """Those of the rows that a fit may learn from."""
        return rows[self.target.strata[rows] == 0] if self.target.first_only else rows

    def kept_apart(self, split: Split, window: int | None = None) -> Split:
        """In a single image, the split without the pixels whose windows would meet across it."""
        if not self.is_one_image or not len(split[1]):
            return split
        places = self.rows[["line", "column"]].to_numpy()
        return keep_apart(places, self.target.strata, *split, buffer_for(window or self.window))

    def folds(self, rows: Indices, count: int, seed: int) -> list[Split]:
        """Grouped folds among some rows, kept apart. Rows that are never learned are shared among the tests."""
        rows, others = self.learned(rows), np.setdiff1d(rows, self.learned(rows), assume_unique=True)
        dealt = grouped_folds(self.target.strata[rows], self.groups[rows], count, seed, self.target.balanced)
        apart = (self.kept_apart((rows[train], rows[test])) for train, test in dealt)
        splits = [(train, test) for train, test in apart if len(test)]
        return [
            (train, np.append(test, others[at :: len(splits)])) for at, (train, test) in enumerate(splits)
        ]

    def digest(self) -> str:
        """A hash of the spectra, their axis, answers and groups, and of the pixels around them."""
        parts = [self.values, self.axis.values, self.target.values, self.target.names, self.groups]
        if self.windows is not None:
            parts += [self.windows.shapes, self.windows.keys, self.windows.centres, self.windows.spectra]
        return digest(*parts)

    def check_whole(self) -> None:
        finite = np.isfinite(self.values)
        if finite.all():
            if self.level != "pixel":
                self._refuse_spikes()
            return
        spoilt = np.flatnonzero(~finite.all(axis=1))
        band = self.axis.headers()[int(np.argmin(finite[spoilt[0]]))]
        more = f" ({len(spoilt):,} spectra have gaps)" if len(spoilt) > 1 else ""
        raise InputError(
            f"{self.name}, {self.rows.iloc[spoilt[0], 0]}: the value at band {band} is missing or not "
            f"finite{more}. Training needs whole spectra: fill or remove them, or leave those bands out with "
            f"{option('preprocess', 'crop:FROM-TO')}."
        )

    def _refuse_spikes(self) -> None:
        """One value such as -9999 would dominate every covariance, and so spoil the whole model."""
        peaks = np.maximum(self.values.max(axis=1), -self.values.min(axis=1))
        usual = float(np.quantile(peaks, 0.75))
        for row in np.flatnonzero(peaks > SPIKE * usual).tolist() if usual else ():
            sizes = np.abs(self.values[row])
            if peaks[row] > SPIKE * float(np.median(sizes)):
                band = int(sizes.argmax())
                raise InputError(
                    f"{self.name}, {self.rows.iloc[row, 0]!s}: the value {self.values[row, band]:g} at band "
                    f"{self.axis.headers()[band]} is far beyond the rest, which reach about {usual:.3g}. "
                    "Correct it, or remove that spectrum."
                )


HASHED_ROWS, KEPT_ROWS = 5000, 32


def fingerprint(values: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, dtype=np.float32).data).hexdigest()


def row_hashes(values: Array) -> list[str]:
    return [fingerprint(row)[:12] for row in values]


def capture_hash(cube: Cube) -> str:
    """Of stored values, so that it outlasts a new name, interleave or pair of references."""
    return fingerprint(probe_spectra(cube))[:12]


def sketch(dataset: Dataset) -> list[str]:
    """The hashes of a few spectra, and of every capture."""
    some = dataset.values[:: len(dataset.values) // HASHED_ROWS + 1]
    return sorted({*sorted(row_hashes(some))[:KEPT_ROWS], *dataset.captures})


def has_seen(model: Model, spectra: Array, on_its_bands: Array) -> bool:
    """A model of chosen bands remembers its spectra on all the bands that they were chosen from."""
    hashes = row_hashes(spectra) + ([] if on_its_bands is spectra else row_hashes(on_its_bands))
    return not set(model.info.training_sketch).isdisjoint(hashes)
