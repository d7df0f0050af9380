"""Verdicts for new spectra or cubes."""

from pathlib import Path
from typing import Any

from bandwise.data import InputError, collect_notes
from bandwise.io.tables.frame import with_index
from bandwise.io.writing import check_not_another_kind, check_outputs, write_csv
from bandwise.runtime.model import Model, load
from bandwise.workflows.inputs import Data, input_files, is_cubes, read_spectra
from bandwise.workflows.options import PredictOptions
from bandwise.workflows.prediction import Prediction


def predict(
    model: Model | str | Path, data: Data, output: str | Path | None = None, **options: Any
) -> Prediction:
    """Classify spectra (to a CSV) or cubes (to maps and an object table)."""
    chosen, model, path = PredictOptions.parse(options), load(model), Path(output) if output else None
    with collect_notes():
        if is_cubes(data):
            from bandwise.workflows.cubes.prediction import predict_cubes

            return predict_cubes(model, data, path, chosen)
        if chosen.model_fields_set & {"grade", "grade_limits"}:
            raise InputError("--grade counts the pixels of objects, so it needs cubes. Leave it out.")
        if chosen.model_fields_set & {"jobs", "cluster"}:
            raise InputError("--jobs and --cluster share out captures, so they need cubes. Leave them out.")
        if path:
            check_outputs([path], [model.path, *input_files(data, chosen)])
            check_not_another_kind(path, ".csv", "a table of verdicts")
        spectra = read_spectra(data, chosen, model.axis)
        table = with_index(model.predict(spectra), data, spectra)
    if path:
        write_csv(path, table, "%.6g")
    return Prediction(table, [path] if path else [])
