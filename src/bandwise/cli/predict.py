from pathlib import Path
from typing import Annotated, Any

from bandwise.cli.options import DataArgument, Json, ModelArgument, output_option, with_options
from bandwise.cli.output import finish
from bandwise.data import listing
from bandwise.workflows.options import PredictOptions

Output = Annotated[Path, output_option("For spectra a CSV; for a cube a class map (.png or ENVI .hdr).")]


@with_options(PredictOptions)
def predict(
    model: ModelArgument, data: DataArgument, output: Output, as_json: Json = False, **options: Any
) -> None:
    """Classify new spectra or cubes.

    Example: bandwise predict oils.onnx new.csv -o verdicts.csv
    """
    from bandwise.workflows.predict import predict

    result = predict(model, data, output, **options)
    summary = result.summary()
    counts = [f"{name} ({count:,})" for name, count in summary["counts"].items()]
    counts.append(f"unknown ({round(summary['unknown'] * summary['rows']):,})")
    lines = [f"{summary['rows']:,} verdicts: {listing(counts, 30)}.", f"Wrote {listing(result.written)}"]
    if not summary["rows"]:
        lines[0] = "No separate objects were found, so the map has no verdicts beside it."
    elif "grade" in options:
        summary["grades"] = result.table["grade"].value_counts().to_dict()
        lines.insert(
            1,
            f"Grades: {listing(f'{name} ({count:,})' for name, count in summary['grades'].items())}.",
        )
    finish(as_json, summary, lines, result.failures)
