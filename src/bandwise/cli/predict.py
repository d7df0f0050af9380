from pathlib import Path
from typing import Annotated, Any

from bandwise.cli.options import DataArgument, Json, ModelArgument, output_option, with_options
from bandwise.cli.output import finish, tally
from bandwise.data import counted, listing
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
    found = tally(summary["counts"], ("unknown", round(summary["unknown"] * summary["rows"])))
    lines = [f"{counted(summary['rows'], 'verdict')}: {found}."]
    if not summary["rows"]:
        lines = ["No separate objects were found, so the map has no verdicts beside it."]
    elif "grades" in summary:
        lines.append(f"Grades: {tally(summary['grades'])}.")
    lines.append(f"Wrote {listing(result.written)}")
    finish(as_json, summary, lines, result.written, result.failures)
