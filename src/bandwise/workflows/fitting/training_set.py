"""Labelled spectra that are checked, grouped and ready to fit, from a table or from cubes."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from bandwise.data import Array, Axis, Floats, Grouping, Indices, InputError, Signal, Spectra, listing, note
from bandwise.imaging.sampling import buffer_for, keep_apart
from bandwise.runtime.metadata import Level
from bandwise.validation.splits import Split, grouped_folds
from bandwise.workflows.inputs import Data, is_cubes, read_spectra
from bandwise.workflows.labels import encode_labels, label_column, merge_map, unify_spellings
from bandwise.workflows.options import LabelOptions, TrainOptions

SPIKE = 100  # times the usual peak, and the spectrum's own median


@dataclass(frozen=True, eq=False)
class TrainingSet:
    values: Floats  # (n, bands), float32, finite
    axis: Axis
    y: Indices  # into `classes`
    classes: list[str]
    grouping: Grouping
    name: str
    rows: pd.DataFrame  # a few columns that let the user find each spectrum
    signal: Signal | None = None
    level: Level = "spectrum"
    label: str | None = None
    merged: dict[str, str] = field(default_factory=dict)
    mask_values: dict[str, int] = field(default_factory=dict)  # each class's number in the masks
    filter_span: tuple[float, float] | None = None  # the range that a camera's filters averaged over
    splits: list[Split] | None = None  # (train, test), in place of grouped folds
    background: float | None = None
    files: tuple[Path, ...] = ()  # inputs beyond those that the user named
    captures: tuple[str, ...] = ()  # the hash of each
    window: int = 1  # the side of what a model sees around each pixel
    is_one_image: bool = False

    def kept_apart(self, split: Split, window: int | None = None) -> Split:
        """In a single image, the split without the pixels whose windows would meet across it."""
        if not self.is_one_image or not len(split[1]):
            return split
        places = self.rows[["line", "column"]].to_numpy()
        return keep_apart(places, self.y, *split, buffer_for(window or self.window))

    def folds(self, rows: Indices, count: int, seed: int) -> list[Split]:
        """Grouped folds among some rows, kept apart."""
        dealt = grouped_folds(self.y[rows], self.grouping.ids[rows], count, seed)
        splits = (self.kept_apart((rows[train], rows[test])) for train, test in dealt)
        return [(train, test) for train, test in splits if len(test)]


def training_set(data: Data, options: TrainOptions) -> TrainingSet:
    if is_cubes(data):
        from bandwise.workflows.cubes.training import cube_training_set

        return cube_training_set(data, options)
    return table_training_set(read_spectra(data, options), options)


def table_training_set(spectra: Spectra, options: TrainOptions) -> TrainingSet:
    """Gaps are left in: `check_whole` refuses those in the bands that the model will use."""
    spectra, column, labels = labelled_rows(spectra, options)
    merged = merge_map(options.merge, labels, spectra.name)
    y, classes = encode_labels(labels, merged, f"{spectra.name}: the column '{column}'")
    names = {str(name).casefold() for name in spectra.meta.columns}
    return TrainingSet(
        values=spectra.measured(),
        axis=spectra.axis,
        y=y,
        classes=classes,
        grouping=group_rows(spectra, column, options),
        name=spectra.name,
        rows=_row_descriptions(spectra, column),
        signal=spectra.signal,
        level="object" if {"capture", "object"} <= names else "spectrum",
        label=column,
        merged=merged,
    )


def labelled_rows(spectra: Spectra, options: LabelOptions) -> tuple[Spectra, str, Array]:
    """The spectra that have a label, the label column's name, and the labels."""
    column = label_column(spectra, options.label)
    labels = spectra.column(column)
    if spectra.places is None:
        places = np.array([spectra.place(row) for row in range(len(spectra))], dtype=object)
        spectra = Spectra(**{**vars(spectra), "places": places})
    empty = labels == ""
    if empty.all():
        raise InputError(
            f"{spectra.name}: the column '{column}' is empty. Fill it, or choose another --label."
        )
    if empty.any():
        where = listing((spectra.place(row) for row in np.flatnonzero(empty).tolist()), 5)
        note(f"Left out {empty.sum():,} of {len(empty):,} spectra that have no label: {where}.")
        spectra, labels = spectra[~empty], labels[~empty]
    return spectra, column, labels if options.exact_labels else unify_spellings(labels)


def group_rows(spectra: Spectra, label: str, options: LabelOptions) -> Grouping:
    from bandwise.validation.replicates import find_replicates, given_groups

    if options.group is None:
        return find_replicates(spectra, label)
    if options.group.casefold() == "none" and options.group not in spectra.meta.columns:
        return Grouping(
            np.arange(len(spectra)), "Every spectrum counts as its own sample, as --group none asks."
        )
    return given_groups(spectra, options.group)


def check_whole(training: TrainingSet) -> None:
    finite = np.isfinite(training.values)
    if finite.all():
        if training.level != "pixel":
            _refuse_spikes(training)
        return
    spoilt = np.flatnonzero(~finite.all(axis=1))
    band = training.axis.headers()[int(np.argmin(finite[spoilt[0]]))]
    more = f" ({len(spoilt):,} spectra have gaps)" if len(spoilt) > 1 else ""
    raise InputError(
        f"{training.name}, {training.rows.iloc[spoilt[0], 0]}: the value at band {band} is missing or not "
        f"finite{more}. Training needs whole spectra: fill or remove them, or leave those bands out with "
        "--preprocess crop:FROM-TO."
    )


def _refuse_spikes(training: TrainingSet) -> None:
    """One value such as -9999 would dominate every covariance, and so spoil the whole model."""
    peaks = np.maximum(training.values.max(axis=1), -training.values.min(axis=1))
    usual = float(np.quantile(peaks, 0.75))
    for row in np.flatnonzero(peaks > SPIKE * usual).tolist() if usual else ():
        sizes = np.abs(training.values[row])
        if peaks[row] > SPIKE * float(np.median(sizes)):
            band = int(sizes.argmax())
            raise InputError(
                f"{training.name}, {training.rows.iloc[row, 0]!s}: the value {training.values[row, band]:g} at band "
                f"{training.axis.headers()[band]} is far beyond the rest, which reach about {usual:.3g}. "
                "Correct it, or remove that spectrum."
            )


def _row_descriptions(spectra: Spectra, label: str) -> pd.DataFrame:
    others = spectra.meta.drop(columns=label).iloc[:, :3]
    return pd.concat([pd.DataFrame({"place": spectra.places}), others], axis=1)
