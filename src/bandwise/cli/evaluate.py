from pathlib import Path
from typing import Annotated, Any

from bandwise.cli.options import DataArgument, Json, ModelArgument, output_option, with_options
from bandwise.cli.output import finish
from bandwise.workflows.options import EvaluateOptions


@with_options(EvaluateOptions)
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    output: Annotated[Path | None, output_option("Also write a report (.html).")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Score a saved model on labelled data.

    Example: bandwise evaluate oils.onnx next-season.csv --label country
    """
    from bandwise.report.verdict import verdict
    from bandwise.workflows.evaluate import evaluate

    result = evaluate(model, data, output, **options)
    table = result.scores.per_class.to_string(float_format="{:.1%}".format, na_rep="-")
    lines = verdict(result.scores, result.catch) + ([str(result.detection)] if result.detection else [])
    lines += ["", table, *([f"Report: {output}"] if output else [])]
    finish(as_json, result.summary(), lines, [output])
