"""Class maps and object verdicts for captures."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bandwise import io
from bandwise.data import note
from bandwise.imaging.scene import Faults
from bandwise.io.cubes import read_mask
from bandwise.io.writing import check_outputs, write_csv
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_map import ClassMap, map_scene
from bandwise.runtime.model import Model
from bandwise.workflows.cubes.batch import for_each_capture, note_empty, note_faults
from bandwise.workflows.cubes.grading import Grading
from bandwise.workflows.cubes.label_sheets import with_labels
from bandwise.workflows.cubes.locating import Locator, object_table, with_sheet_columns
from bandwise.workflows.cubes.map_files import OutputPlan
from bandwise.workflows.cubes.sources import Source, find_sources, job_files
from bandwise.workflows.labels import closest_label
from bandwise.workflows.options import PredictOptions
from bandwise.workflows.prediction import Prediction


@dataclass(frozen=True, eq=False)
class CapturePrediction:
    name: str
    table: pd.DataFrame
    faults: Faults
    written: list[Path]
    map: ClassMap | None  # kept only where nothing is written


def predict_cubes(model: Model, data: Any, output: Path | None, options: PredictOptions) -> Prediction:
    sources, grading = find_sources(data, options), Grading.asked(model, options)
    plan = OutputPlan(output, len(sources) > 1) if output else None
    if plan:
        maps = [path for source in sources if (files := plan.maps(source)) for path in files.paths()]
        check_outputs([*maps, plan.table], [model.path, *job_files(data, sources, options)])
    if sheet := options.reading.get("labels"):
        io.read_sheet(sheet)  # a bad sheet is refused before the long work
    done, failures = for_each_capture(
        partial(predict_capture, model, options, grading, plan), sources, "Mapping captures", options
    )
    note_faults([capture.faults for capture in done])
    note_empty([capture.name for capture in done if capture.table.empty])
    table = pd.concat([capture.table for capture in done], ignore_index=True)
    if sheet and len(table):
        table = with_labels(table, sheet)
    written = [path for capture in done for path in capture.written]
    if plan:
        write_csv(plan.table, table, "%.6g")
        written.append(plan.table)
    kept = {capture.name: capture.map for capture in done if capture.map}
    return Prediction(table, written, failures, kept, graded=grading is not None)


def predict_capture(
    model: Model, options: PredictOptions, grading: Grading | None, plan: OutputPlan | None, source: Source
) -> CapturePrediction:
    """The whole task for one capture. It writes its own maps, so that only a small table comes back."""
    opened, files = source.open(), plan.maps(source) if plan else None
    written = files.paths() if files else []
    check_outputs([*written, plan.table] if plan else [], source.files(*opened))
    scene = scene_for(model, *opened)
    mask = read_mask(source.mask, scene.shape) if source.mask else None
    drawn = mask.labels if mask else None
    if grading and mask and any(closest_label(name, model.classes) for name in mask.names.values()):
        # Each painted blemish would be an object of its own, and leave its fruit sound.
        drawn, mask = mask.labels.clip(max=1) if options.mask else None, None
        if drawn is None:
            note("The sheet's masks paint classes, so the objects to grade were found without them.")
    locate = Locator(options, drawn, model.info.background)
    mapped = map_scene(model, scene, locate, hide_belt=locate.level is not None and drawn is None)
    table = object_table(source, mapped.objects, mask).join(mapped.verdicts.table(model.classes))
    if grading:
        table = grading.added_to(table)
    if files:
        files.write(mapped, table)
    faults = scene.faults(mapped.saturated)
    return CapturePrediction(
        source.name, with_sheet_columns(table, source), faults, written, None if plan else mapped.map
    )
