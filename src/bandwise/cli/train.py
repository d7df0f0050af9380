from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from bandwise.cli.options import DataArgument, Json, output_option, with_options
from bandwise.cli.output import finish
from bandwise.workflows.options import TrainOptions

if TYPE_CHECKING:
    from bandwise.workflows.fitting.result import TrainResult

ModelOutput = Annotated[
    Path, output_option("The model to write (.onnx). Its report goes beside it, as .html.")
]


def models_help() -> str:
    """Every model with its settings; a setting that several share is listed once."""
    from bandwise.networks.spatial import SPATIAL_NETWORKS
    from bandwise.workflows.fitting.estimators import MODELS
    from bandwise.workflows.fitting.settings import settings_of

    models = MODELS | SPATIAL_NETWORKS
    takers: dict[str, list[str]] = {}
    for name, builder in models.items():
        for key, setting in settings_of(builder).items():
            takers.setdefault(f"  {key}: {setting.description}", []).append(name)
    families: dict[str, list[str]] = {}
    for line, names in takers.items():
        families.setdefault(", ".join(names), []).append(line)
    paragraphs = ["\n".join(["\b", f"Settings of {names}:", *lines]) for names, lines in families.items()]
    return "\n\n".join([f"Models: {', '.join(models)}. Change their settings with --set.", *paragraphs])


@with_options(TrainOptions, epilog=models_help)
def train(data: DataArgument, output: ModelOutput, as_json: Json = False, **options: Any) -> None:
    """Validate a model, fit it, save it and write its report.

    Example: bandwise train oils.csv --label country -o oils.onnx
    """
    from bandwise.workflows.train import train

    result = train(data, output, **options)
    finish_training(as_json, result, output)


def finish_training(as_json: bool, result: "TrainResult", output: Path, *opening: str) -> None:
    from bandwise.report.verdict import verdict
    from bandwise.workflows.fitting.result import report_path

    axis = result.model.axis
    lines = ["Validation was skipped."]
    if result.scores:
        lines = [*verdict(result.scores, result.catch), result.grouping.reason]
    if len(axis) <= 10:
        lines.append(f"It needs the bands {axis.listed(10)}.")
    lines = [*opening, *lines, f"Model: {output}", f"Report: {report_path(output)}"]
    finish(as_json, result.summary(), lines, [output, report_path(output)])
