"""Verdicts for new spectra or cubes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bandwise.data import InputError, collect_notes
from bandwise.io.writing import check_outputs, write_csv
from bandwise.runtime.model import Model, load
from bandwise.workflows.inputs import Data, input_files, is_cubes, read_spectra
from bandwise.workflows.options import PredictOptions


@dataclass(frozen=True, eq=False)
class Prediction:
    table: pd.DataFrame  # one row per spectrum, or per object of the cubes
    written: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # one message per capture that could not be done
    maps: dict[str, Any] = field(default_factory=dict)  # by capture, where no output was named

    def summary(self) -> dict[str, Any]:
        unknown = self.table["is_unknown"].astype(bool)
        return {
            "rows": len(self.table),
            "counts": self.table["class"][~unknown].value_counts().to_dict(),
            "unknown": float(unknown.mean()) if len(unknown) else 0.0,
            "written": [str(path) for path in self.written],
            "failures": self.failures,
        }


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
            if path.suffix.casefold() in {".xlsx", ".xls", ".png", ".hdr", ".onnx", ".html"}:
                raise InputError(f"{path}: predictions for spectra are written as CSV. End the name in .csv.")
        table = model.predict(read_spectra(data, chosen, model.axis))
    if path:
        write_csv(path, table, "%.6g")
    return Prediction(table, [path] if path else [])
