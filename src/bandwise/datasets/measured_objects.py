"""Objects in captures, with a lab's results for each object or for each capture."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bandwise import io
from bandwise.data import InputError, Spectra, option, progress
from bandwise.datasets.captures import Source, find_sources, note_empty, with_sheet_columns
from bandwise.datasets.dataset import Dataset, capture_hash
from bandwise.datasets.extraction import CaptureSpectra, Locator, gather, object_table
from bandwise.datasets.inputs import Input
from bandwise.datasets.object_sheets import with_labels
from bandwise.datasets.tables import spectra_dataset
from bandwise.datasets.truth import LabelledCapture
from bandwise.imaging.scene import Scene
from bandwise.io.cubes import read_mask
from bandwise.runtime.metadata import ModelInfo
from bandwise.tasks.base import Task


def measured_sources(given: Input, task: Task, trained: ModelInfo | None = None) -> list[Source]:
    """The captures. A sheet that lacks the task's columns is refused before any is read."""
    sources, sheet = find_sources(given), given.reading.get("labels")
    titles = dict.fromkeys([*sources[0].meta, *(io.read_sheet(sheet).columns if sheet else ())])
    if not titles:
        raise InputError(
            f"{given.name} has no {task.answer}s. Give the lab's results with {option('labels', 'SHEET')}: "
            "a row for each capture or, with the columns 'line' and 'column', for each object."
        )
    task.columns(Spectra.without_bands(pd.DataFrame(columns=list(titles)), sheet or given.path), trained)
    return sources


def with_results(objects: Spectra, given: Input) -> Spectra:
    """Objects whose other columns are those of `object_table`, joined by the lab's sheet."""
    if not len(objects):
        raise InputError(
            f"{given.name}: no object was found. Give {option('background')} or {option('mask')}."
        )
    sheet, meta = given.reading.get("labels"), objects.meta
    places = (meta["capture"] + ", object " + meta["object"].astype(str)).to_numpy(object)
    return replace(objects, meta=with_labels(meta, sheet) if sheet else meta, path=given.path, places=places)


def object_dataset(given: Input, task: Task) -> Dataset:
    """Each object's mean spectrum, as in a table from `extract`."""
    if given.level == "pixel":
        raise InputError(
            f"A lab measures whole objects, so a model learns from their means. Leave out {option('level', 'pixel')}."
        )
    sources, parts, files, hashes = measured_sources(given, task), [], [], []
    with progress("Reading captures", len(sources)) as advance:
        for source in sources:
            opened = source.open()
            files += source.files(*opened)
            hashes.append(capture_hash(opened[0]))
            parts.append(_means(source, Scene.of(*opened), given))
            advance()
    note_empty([part.name for part in parts if not len(part.rows)])
    spectra, failures = gather(parts)
    if failures:
        raise InputError(failures[0])
    spectra = with_results(spectra, given)
    dataset = spectra_dataset(spectra[np.flatnonzero(np.isfinite(spectra.values).all(axis=1))], given, task)
    located = spectra.meta.set_index(spectra.places).loc[dataset.rows["place"], ["capture", "line", "column"]]
    return replace(
        dataset,
        rows=dataset.rows[["place"]].join(located.reset_index(drop=True)),
        numbered_bands=len(parts[0].axis) if parts[0].axis.is_numbered else None,
        source_axis=parts[0].axis,
        given=given,
        background=None if given.belt == "bright" else given.background,
        files=tuple(dict.fromkeys(files)),
        captures=tuple(hashes),
    )


def measured_captures(dataset: Dataset) -> list[LabelledCapture]:
    """Of a dataset from `object_dataset`: its captures, with the places of the objects that have a result."""
    assert dataset.given
    captures = []
    for source in find_sources(dataset.given):
        if len(own := dataset.rows[dataset.rows["capture"] == source.name]):
            mask = read_mask(source.mask, source.cube().values.shape[:2]) if source.mask else None
            captures.append(
                LabelledCapture(source, mask, "", source.name, own[["line", "column"]].to_numpy())
            )
    return captures


def _means(source: Source, scene: Scene, given: Input) -> CaptureSpectra:
    survey = scene.survey()
    locate = Locator.of(given, read_mask(source.mask, scene.shape).labels if source.mask else None)
    objects = locate(survey)
    rows = with_sheet_columns(object_table(source, objects, None), source)
    means = scene.means(objects.cores(), objects.count)
    return CaptureSpectra.of(scene, means, rows, survey.saturated, locate.coverage(objects))
