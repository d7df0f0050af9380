"""What is known of each capture's classes: a painted mask, or a label in the sheet."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bandwise.data import Array, Grouping, InputError, Spectra, find_column, listing, note, option
from bandwise.data.labels import unify_spellings
from bandwise.datasets.captures import Source, capture_table, find_sources
from bandwise.datasets.inputs import Input
from bandwise.io.cubes import Mask, read_mask, read_masks
from bandwise.io.cubes.envi import header_of
from bandwise.runtime.metadata import ModelInfo
from bandwise.tasks.base import Task
from bandwise.validation.conditions import Condition, find_conditions
from bandwise.validation.sample_names import named_groups, unite

WHITE = "255"  # as a class of a grey mask


@dataclass(frozen=True, eq=False)
class LabelledCapture:
    """With a `label`, a mask only says where the sample is. Without one, its values are the classes."""

    source: Source
    mask: Mask | None
    label: str | None
    group: str
    centres: Array | None = None  # the line and column of each object that the label is for, if not for all

    def classes(self) -> list[str]:
        if self.mask is None or self.label is not None:
            return [self.label or ""]
        return [self.mask.names[value] for value in np.unique(self.mask.labels[self.mask.labels > 0])]

    def labels_at(self, values: Array) -> Array:
        """The labels of pixels or objects, from their values in the mask."""
        if self.mask is None or self.label is not None:
            return np.full(len(values), self.label, dtype=object)
        names = self.mask.names
        return np.array([names.get(value) for value in range(max(names) + 1)], dtype=object)[values]


@dataclass(frozen=True, eq=False)
class Truth:
    captures: list[LabelledCapture]
    column: str | None  # of labels, where masks do not give the classes
    kept_together: str | None  # why some captures are one group
    conditions: list[Condition]  # with one entry for each capture

    @property
    def is_one_image(self) -> bool:
        return len({_identity(capture.source) for capture in self.captures}) == 1

    def mask_values(self) -> dict[str, int]:
        """The number of each named class, from the first ENVI mask that has it."""
        paths = [capture.source.mask for capture in self.captures if capture.source.mask and not self.column]
        masks = [read_mask(path).names for path in reversed(paths) if header_of(path)]
        return {name: value for names in masks for value, name in names.items()}

    def grouping(self, captures: Array, hashes: list[str]) -> Grouping:
        """From the capture (an index) that each spectrum came from, and each capture's hash."""
        named = np.unique([capture.group for capture in self.captures], return_inverse=True)[1]
        groups = unite(named, np.unique(hashes, return_inverse=True)[1])
        reasons = [self.kept_together] if self.kept_together else []
        if groups.max() < named.max():
            reasons.append("one is a copy of another")
        else:
            groups = named
        ids = np.unique(groups[captures], return_inverse=True)[1]
        if reasons:
            return Grouping(ids, f"Captures are held out together where {', or where '.join(reasons)}.")
        return Grouping(ids, "Whole captures are held out.")


def find_truth(given: Input, task: Task, trained: ModelInfo | None = None) -> Truth:
    """The captures that have a mask or a label."""
    sources = find_sources(given)
    table = capture_table(sources, given.reading.get("labels"))
    sheet = Spectra.without_bands(table, given.path)
    by_mask = not task.asks_column(sheet, trained) and any(source.mask for source in sources)
    if given.genuine and not by_mask and not task.columns(sheet):
        note(f"{given.name} has no labels, so every object is learned as '{given.genuine}'.")
        table = table.assign(label=given.genuine)
        sheet = replace(sheet, meta=table)
    if not by_mask and table.columns.empty:
        raise InputError(
            f"{given.name} has no labels. Give a {option('mask')} of classes (paint it on the picture from "
            "`info`), or a sheet with a file column and a mask or label column."
        )
    column = None if by_mask else task.columns(sheet, trained)[0]
    labels = np.full(len(sources), None) if column is None else sheet.column(column)
    if column is not None and not given.exact_labels:
        labels = unify_spellings(labels)
    known = np.array([bool(source.mask) for source in sources]) if by_mask else labels != ""
    if not known.any():
        raise InputError(f"{sheet.name}: the column '{column}' is empty. Fill it, or choose another.")
    if not known.all():
        names = listing(source.name for source, has in zip(sources, known, strict=True) if not has)
        note(f"Left out captures that have no {'mask' if by_mask else 'label'}: {names}.")
    rows = np.flatnonzero(known)
    sources = [sources[row] for row in rows]
    groups, kept_together = _groups(sheet[rows], sources, given.group, column, labels[rows])
    captures = [
        LabelledCapture(source, None, label, group)
        for source, label, group in zip(sources, labels[rows], groups, strict=True)
    ]
    others = table.iloc[rows].drop(columns=[column] if column else []).reset_index(drop=True)
    captures = _with_masks(captures, given.exact_labels)
    titled = [title for title in others.columns if str(title).strip().casefold() == "label"]
    if by_mask and titled and trained is None:
        cells = sheet[rows].column(titled[0])
        captures = _with_named_outlines(captures, cells if given.exact_labels else unify_spellings(cells))
    return Truth(captures, column, kept_together, find_conditions(others))


def _with_named_outlines(captures: list[LabelledCapture], labels: Array) -> list[LabelledCapture]:
    """Masks of plain black and white, as kept rejects have, only say where; the sheet's labels then say what."""
    classes = [capture.classes() for capture in captures]
    outlined = np.array([own == [WHITE] for own in classes])
    painted = {name for own in classes if own != [WHITE] for name in own}
    if not any(labels[outlined]) or any(
        name.isdecimal() for name in painted
    ):  # white is one class of several
        return captures
    if blank := [captures[at].source.name for at in np.flatnonzero(outlined & (labels == ""))]:
        raise InputError(f"The column 'label' is empty for {listing(blank)}. Fill it, or delete those rows.")
    return [
        replace(capture, label=label) if is_outline else capture
        for capture, label, is_outline in zip(captures, labels, outlined, strict=True)
    ]


def _identity(source: Source) -> str:
    return str(source.file.resolve()) if source.file else source.name


def _groups(
    sheet: Spectra, sources: list[Source], name: str | None, label: str | None, labels: Array
) -> tuple[list[str], str | None]:
    """A cube that is listed twice, as with two masks, is still one capture."""
    own = [_identity(source) for source in sources]
    columns = [str(column).strip().casefold() for column in sheet.meta.columns]
    name = name or next((usual for usual in ("group", "sample") if usual in columns), None)
    if name is None:
        meta = sheet.meta.loc[:, [title != "label" or label is not None for title in columns]]
        named = replace(sheet, meta=meta.assign(file=[source.name for source in sources]))
        found, _ = named_groups(named, label, pd.factorize(labels, use_na_sentinel=False)[0])
        coarsest = min(found, key=lambda grouping: grouping.count, default=None)
        if coarsest is None or not 1 < coarsest.count < len(sources):
            return own, None
        cells, reason = coarsest.ids.astype(str), coarsest.reason
    elif name.casefold() in {"capture", "file", "none"} - set(columns):
        if name.casefold() == "none":
            note(
                f"Pixels of one capture are too alike to be split, so {option('group', 'none')} still "
                "holds out captures."
            )
        return own, None
    else:
        column = find_column(sheet.meta.columns, name, sheet.name)
        cells, reason = sheet.column(column), f"they share a value of '{column}'"
        if "" in cells:
            raise InputError(
                f"{sheet.name}: '{column}' is empty for {sources[list(cells).index('')].name}. Fill it."
            )
    first: dict[str, str] = {}
    return [first.setdefault(cube, cell) for cube, cell in zip(own, cells, strict=True)], reason


def _with_masks(captures: list[LabelledCapture], exact: bool) -> list[LabelledCapture]:
    painted = {capture: capture.source.mask for capture in captures if capture.source.mask}
    if not painted:
        return captures
    masks = read_masks(list(painted.values()), [capture.source.cube().values.shape for capture in painted])
    names = masks[0].names
    if not names:
        raise InputError(
            f"{listing(painted.values(), 3)}: no pixel is labelled. Paint the classes; 0 is unlabelled."
        )
    if not exact:
        names = dict(zip(names, unify_spellings(np.array(list(names.values()), dtype=object)), strict=True))
    found = {capture: Mask(mask.labels, names) for capture, mask in zip(painted, masks, strict=True)}
    return [replace(capture, mask=found.get(capture)) for capture in captures]
