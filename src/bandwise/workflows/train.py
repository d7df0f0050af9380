"""The main job: validate, fit, save and report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, TypeVar, Unpack

from pydantic import AfterValidator, BeforeValidator, Field

from bandwise.classifiers.novelty import ONE_CLASS_MODELS
from bandwise.data import Grouping, collect_notes, note, option
from bandwise.datasets.inputs import Data
from bandwise.datasets.loading import load_dataset
from bandwise.io.writing import check_ending, check_not_inputs, check_outputs, check_writable, write_together
from bandwise.report.page import Section
from bandwise.tasks import TASKS
from bandwise.tasks.base import Task
from bandwise.tasks.genuine import ClassesOrGenuine
from bandwise.training.insights import Insights
from bandwise.training.run import (
    Trained,
    fold_count,
    note_idle_choices,
    plan_splits,
    prepare,
    remove_checkpoints,
    validate_and_fit,
)
from bandwise.training.spec import ModelSpec
from bandwise.workflows.keywords import Chosen, command_line, spelled_out
from bandwise.workflows.options import (
    Commas,
    CubeOptions,
    LabelOptions,
    Output,
    ReadingOptions,
    SeedOptions,
    ValueOptions,
    joined_by,
)


def _as_rules(value: Any) -> Any:
    if isinstance(value, dict):
        return [f"{label}={name}" for label, name in value.items()]
    return [value] if isinstance(value, str) else value


def _as_settings(value: Any) -> Any:
    if not isinstance(value, str | list | tuple):
        return value or {}
    pairs = [text.partition("=") for text in _as_rules(value)]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("write each setting as KEY=VALUE")
    return {key.strip(): text.strip() for key, _, text in pairs}


def _check_share(share: float | None) -> float | None:
    if share is not None and not 0 < share <= 1:
        raise ValueError("it should be over 0 and at most 1, as in 0.98 for 98%")
    return share


def _check_alarms(share: float | None) -> float | None:
    if share is not None and not 0 < share <= 0.5:
        raise ValueError("it should be over 0 and at most 0.5, as in 0.05 for 5%")
    return share


class DatasetOptions(LabelOptions, ValueOptions, SeedOptions, CubeOptions, ReadingOptions, total=False):
    level: Annotated[
        Literal["pixel", "object"] | None,
        "For cubes: learn from pixels or from object means. Default: pixels under masks, else objects.",
    ]
    merge: Annotated[
        list[str] | str | Mapping[Any, str],
        BeforeValidator(_as_rules),
        Field([]),
        "Join labels into one class, as in 250,500=bad; repeatable.",
    ]


class FoldOptions(TypedDict, total=False):
    folds: Annotated[
        int | None,
        Field(ge=0, le=1000),
        "Validation folds; 0 skips validation. Default: 5, or 10 for quantities of under 100 samples.",
    ]


class CatchOptions(TypedDict, total=False):
    positive: Annotated[str | None, "The class that must be caught."]
    sensitivity: Annotated[
        float | None, AfterValidator(_check_share), "The share of the positive class to catch, such as 0.98."
    ]


class AlarmOptions(TypedDict, total=False):
    false_alarms: Annotated[
        float | None,
        AfterValidator(_check_alarms),
        "The share of new, good samples that may be unknown. Default: 0.03; for genuine 0.05; for captures 0.01.",
    ]


class SettingOptions(TypedDict, total=False):
    settings: Annotated[
        dict[str, Any] | Sequence[str],
        BeforeValidator(_as_settings),
        Field({}),
        "A setting of the model; repeatable.",
    ]
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], Field(ModelSpec.device), "Where networks train."]


class ModelOptions(SettingOptions, total=False):
    model: Annotated[str, Field(ModelSpec.model), "The model, by name."]
    preprocess: Annotated[
        str | Sequence[str] | None,
        Commas,
        "A recipe such as snv,d1. Default: auto chooses; other models get raw spectra.",
    ]
    protocol: Annotated[
        Literal["default", "paper"], Field(ModelSpec.protocol), "With paper, the published training settings."
    ]


class CameraOptions(TypedDict, total=False):
    search_range: Annotated[
        str | Sequence[float] | None,
        joined_by("-"),
        "The range that bands are chosen from, such as 1000-1650.",
    ]
    spacing: Annotated[
        float,
        Field(0.0, ge=0),
        "The least distance between chosen bands, in the axis unit. Default: the filter width.",
    ]
    filter_width: Annotated[
        float, Field(0.0, ge=0), "Average bands under filters this wide, in the axis unit."
    ]


class FitOptions(
    DatasetOptions, ModelOptions, FoldOptions, CatchOptions, AlarmOptions, CameraOptions, total=False
):
    effort: Annotated[
        Literal["default", "thorough"], Field(ModelSpec.effort), "With thorough, auto considers networks too."
    ]
    bands: Annotated[int | None, Field(ge=1), "Choose this many bands, and compute from them alone."]
    method: Annotated[str, Field(ModelSpec.method), "How the bands are chosen."]


class TrainOptions(FitOptions, total=False):
    genuine: Annotated[
        str | None, "Learn this class alone, and call all else unknown. Other classes only measure the catch."
    ]
    line_rate: Annotated[
        float | None, Field(gt=0), "Keep auto to models that sort this many lines a second on this machine."
    ]


@dataclass(frozen=True, eq=False, repr=False)
class TrainResult(Trained):
    """A trained `model`, with its held-out `scores` (None where validation was skipped) and `notes`."""

    notes: list[str]
    command: str  # that repeats the run

    @property
    def grouping(self) -> Grouping:
        return self.fit.dataset.grouping

    def __repr__(self) -> str:
        return f"TrainResult({self.model!r}, {self.scores or 'not validated'})"

    def summary(self) -> dict[str, Any]:
        """The object that the command prints as JSON."""
        info = self.model.info
        return {
            **self.fit.dataset.task.summary(info, self.scores),
            "model": info.model,
            "recipe": info.recipe,
            "spectra": len(self.fit.dataset),
            "per_sample": self.sample_scores.headline() if self.sample_scores else None,
            "groups": self.grouping.count,
            "grouping": self.grouping.reason,
            "folds": self.folds,
            "conditions": {check.condition.column: check.summary() for check in self.conditions},
            "bands": info.axis,
            "unit": info.unit,
            "false_alarms": info.false_alarms,
            "outliers": self.fit.outliers().fillna("").astype(str).to_dict("records"),
            "notes": self.notes,
        }

    def report(self) -> str:
        """The report, as one self-contained HTML page."""
        from bandwise.report.training import training_page

        return training_page(self, Insights.of(self), self.notes, self.command, self._own_sections())

    def save(self, path: str | Path) -> None:
        """Write the model, and its report beside it: both or neither."""
        check_model_output(path, [])
        write_together({Path(path): self.model.content, report_path(Path(path)): self.report().encode()})

    def _own_sections(self) -> list[Section]:
        return []


@spelled_out
def train(data: Data | Sequence[Data], output: Output = None, **options: Unpack[TrainOptions]) -> TrainResult:
    """Validate a model on labelled spectra or cubes, then fit it on all of them.

    Example:
        >>> result = bandwise.train("oils.csv", "oils.onnx", label="country")
        >>> result.scores.balanced_accuracy
        >>> bandwise.train("wheat.csv", value="protein").scores.quantities["protein"].rmse

    Args:
        data: A table, a folder of spectra, a cube or a capture sheet; or `Spectra`, a `Cube` or a DataFrame.
            A list of these is joined.
        output: Where to save the model (.onnx). Its report goes beside it.
    """
    chosen = Chosen(TrainOptions, options)
    given, task = chosen.input(data), _training_task(chosen)
    path = check_model_output(output, given.files())
    with collect_notes() as notes:
        dataset, spec = prepare(given, task, chosen.fill(ModelSpec, task=task.name), chosen["wavelengths"])
        check_model_output(path, dataset.files)
        note_idle_choices(dataset, spec)
        if chosen["line_rate"] and spec.is_one_class:
            note(f"A genuine model has one size, so {option('line_rate')} changes nothing for it.")
        elif chosen["line_rate"]:
            from bandwise.training.line_rate import fast_enough

            spec = fast_enough(dataset, spec, chosen["line_rate"], fold_count(dataset, chosen["folds"]))
        splits = plan_splits(dataset, chosen["folds"], spec.seed)
        trained = validate_and_fit(dataset, spec, splits, checkpoints_for(path))
    command = command_line(
        ["train", *(part.path or "DATA" for part in given.parts), "-o", path or "model.onnx"], chosen.changed
    )
    return saved(TrainResult(**vars(trained), notes=list(notes), command=command), path)


def samples_in(data: Data, **options: Unpack[TrainOptions]) -> Grouping:
    """The replicate groups that `train` would find, without any fit."""
    chosen = Chosen(TrainOptions, options)
    return load_dataset(chosen.input(data), _training_task(chosen), chosen["seed"]).grouping


def task_of(chosen: Chosen) -> Task:
    return chosen.alternative(TASKS, "quantities" if chosen["value"] is not None else "classes")


def _training_task(chosen: Chosen) -> Task:
    """Only `train` learns from one class. It need not be asked to, unless an option says otherwise."""
    if chosen["genuine"] is not None or chosen["model"] in ONE_CLASS_MODELS.keys() - {ModelSpec.model}:
        return chosen.alternative(TASKS, "genuine", group_column=chosen["group"])
    if chosen.changed.keys() & {"value", "censored", "model", "merge", "positive", "sensitivity"}:
        return task_of(chosen)
    return chosen.fill(ClassesOrGenuine)


Result = TypeVar("Result", bound=TrainResult)


def saved(result: Result, path: Path | None) -> Result:
    if path:
        result.save(path)
        remove_checkpoints(checkpoints_for(path))
    return result


def checkpoints_for(model: Path | None) -> Path | None:
    return model and model.with_name(f"{model.name}.resume")


def report_path(model: Path) -> Path:
    return model.with_suffix(".html")


def check_model_output(output: str | Path | None, inputs: Sequence[Path | None]) -> Path | None:
    if output is None:
        return None
    path = Path(output)
    check_not_inputs([path], inputs)
    check_writable(path)
    check_ending(path, ".onnx", "a model")
    check_outputs([path, report_path(path)], inputs)
    return path
