"""The commands that fit models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bandwise
from bandwise.cli.options import DataArgument, Json, ModelArgument, output_option
from bandwise.cli.output import finish
from bandwise.data import InputError, counted, unknown_name

if TYPE_CHECKING:
    from bandwise.workflows.train import TrainResult

Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...", help="Tables, folders of spectra, cubes or capture sheets, as one set."
    ),
]
ModelOutput = Annotated[
    Path, output_option("The model to write (.onnx). Its report goes beside it, as .html.")
]


def models_help(arguments: list[str]) -> str:
    """The models, and the settings of any that the arguments name."""
    from bandwise.training.registry import MODELS

    paragraphs = [f"Models: {', '.join(MODELS)}. To see the settings of one, add --model NAME to --help."]
    for name in (name for name in MODELS if {name, f"--model={name}"} & set(arguments)):
        lines = [f"  {key}: {setting.description}" for key, setting in MODELS[name].settings().items()]
        paragraphs.append("\n".join(["\b", f"Settings of {name}, for --set:", *(lines or ["  none"])]))
    return "\n\n".join(paragraphs)


def train(data: Inputs, output: ModelOutput, as_json: Json = False, **options: Any) -> None:
    """Validate a model, fit it, save it and write its report.

    Example: bandwise train oils.csv --label country -o oils.onnx
    """
    result = bandwise.train(data, output, **options)
    finish_training(as_json, result, output)


def finish_training(as_json: bool, result: "TrainResult", output: Path, *opening: str) -> None:
    from bandwise.report.conditions import qualified
    from bandwise.report.verdict import sample_sentence, verdict
    from bandwise.workflows.train import report_path

    axis = result.model.axis
    lines = ["Validation was skipped."]
    if result.scores:
        first, *rest = verdict(result.scores)
        lines = [first, *qualified(rest, result.conditions), result.grouping.reason]
        lines += sample_sentence(result.sample_scores)
    if len(axis) <= 10:
        lines.append(f"It needs the bands {axis.listed(10)}.")
    lines = [*opening, *lines, f"Model: {output}", f"Report: {report_path(output)}"]
    finish(as_json, result.summary(), lines, [output, report_path(output)])


def tune(data: DataArgument, output: ModelOutput, as_json: Json = False, **options: Any) -> None:
    """Search a model's settings, then train with the best. An interrupted search resumes.

    Example: bandwise tune oils.csv --label country --model svm -o oils.onnx
    """
    result = bandwise.tune(data, output, **options)
    winner = ", ".join(f"{name}={value}" for name, value in result.settings.items()) or "the model's defaults"
    finish_training(
        as_json, result, output, f"Best of {counted(len(result.search.trials), 'trial')}: {winner}"
    )


def finetune(
    model: ModelArgument, data: DataArgument, output: ModelOutput, as_json: Json = False, **options: Any
) -> None:
    """Give a saved network a new last layer, for other classes, quantities or a new season.

    Example: bandwise finetune berries.onnx next-season.csv -o berries-2.onnx
    """
    result = bandwise.finetune(model, data, output, **options)
    finish_training(as_json, result, output)


def transfer(
    model: ModelArgument,
    new: Annotated[Path, typer.Option("--new", help="Spectra from the new instrument or season.")],
    output: ModelOutput,
    old: Annotated[
        Path | None, typer.Option("--old", help="The same samples on the model's instrument.")
    ] = None,
    training: Annotated[
        Path | None, typer.Option("--training", help="The data that the model was trained on.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Move a model to another instrument, or update it for a new season.

    Example: bandwise transfer corn.onnx --old lab.csv --new plant.csv --training corn.csv -o corn-plant.onnx
    """
    from bandwise.report.transfer import verdict_lines
    from bandwise.workflows.train import report_path

    result = bandwise.transfer(model, output, new=new, old=old, training=training, **options)
    lines = [*verdict_lines(result), *result.advice(), f"Model: {output}", f"Report: {report_path(output)}"]
    finish(as_json, result.summary(), lines, [output, report_path(output)])


BandsOutput = Annotated[
    Path | None,
    output_option("The CSV to write, with its report beside it as .html. Default: NAME-bands.csv, here."),
]


def methods_help(_: list[str]) -> str:
    from bandwise.selection import SELECTORS
    from bandwise.training.settings import settings_of
    from bandwise.training.spec import SELECTOR_PREFIX

    lines = ["\b", "Methods, and their settings for --set:"]
    for name, selector in SELECTORS.items():
        settings = settings_of(selector).items()
        lines += [name, *(f"  {SELECTOR_PREFIX}{key}: {setting.description}" for key, setting in settings)]
    return "\n".join(lines)


def select(data: DataArgument, output: BandsOutput = None, as_json: Json = False, **options: Any) -> None:
    """Choose a few bands for a camera, and measure what they cost.

    Example: bandwise select nuts.csv --label grade --bands 4,10
    """
    from bandwise.report.selection import verdict_lines
    from bandwise.workflows.train import report_path

    output = output or Path(f"{data.resolve().stem}-bands.csv")
    result = bandwise.select(data, output, **options)
    lines = verdict_lines(result.sets, result.full_spectrum)
    report = report_path(output)
    finish(
        as_json,
        result.summary(),
        [*lines, f"Table: {output}", f"Report: {report}"],
        [output, report],
    )


Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME", help="honey, tobacco, blueberry, almond, calibration, or a study file (.toml)."
    ),
]
StudyData = Annotated[
    Path | None,
    typer.Argument(metavar="DATA", help="A table, a folder of spectra, a cube or a capture sheet."),
]
Folder = Annotated[Path | None, output_option("The folder for the report, its tables and the journal.")]
Show = Annotated[bool, typer.Option("--show", help="Print a preset's file, to edit, and run nothing.")]


def study(
    name: Name,
    data: StudyData = None,
    output: Folder = None,
    show: Show = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run a paper's whole comparison, or your own. The same command resumes it.

    Example: bandwise study honey oils.csv --label country --quick -o oils-study
    """
    from bandwise.studies.design import PRESETS

    if show:
        if name not in PRESETS:
            raise unknown_name("preset", name, PRESETS)
        text = PRESETS[name].read_text(encoding="utf-8")
        finish(as_json, {"study": text}, [text.rstrip()])
        return
    if output is None:
        raise InputError("A study needs a folder for its results. Give one with -o DIR.")
    from bandwise.report.study_tables import QUICK, verdict_lines
    from bandwise.workflows.study import REPORT

    result = bandwise.study(name, data, output, **options)
    lines = [*[QUICK] * result.findings.quick, *verdict_lines(result.findings), f"Report: {output / REPORT}"]
    finish(as_json, result.summary(), lines, [output], result.failures)


def transfer_help(_: list[str]) -> str:
    from bandwise.training.transfer.methods import METHODS

    return "\n".join(["\b", "Methods:", *(f"  {name}: {one.description}" for name, one in METHODS.items())])


EPILOGS = {"transfer": transfer_help, "train": models_help, "tune": models_help, "select": methods_help}
