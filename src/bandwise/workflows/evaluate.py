"""A saved model's score on labelled data."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from bandwise.data import Grouping, TaskScores, collect_notes
from bandwise.datasets.inputs import Data
from bandwise.io.writing import check_ending, check_outputs, write_bytes
from bandwise.runtime.model import Model, load
from bandwise.tasks import TASKS
from bandwise.training.evaluation import table_outcomes
from bandwise.workflows.keywords import Chosen, command_line, spelled_out
from bandwise.workflows.options import (
    CubeOptions,
    LabelOptions,
    Output,
    ReadingOptions,
    SeedOptions,
    ValueOptions,
)

if TYPE_CHECKING:
    from bandwise.validation.detection import DetectionCurve


class EvaluateOptions(LabelOptions, ValueOptions, SeedOptions, CubeOptions, ReadingOptions, total=False):
    positive: Annotated[
        str | None, "The class that must be caught. For cubes with masks, adds its detection curve."
    ]


@dataclass(frozen=True, eq=False)
class Evaluation:
    scores: TaskScores
    grouping: Grouping
    notes: list[str]
    detection: "DetectionCurve | None" = None
    shifted: bool | None = None  # whether the batch as a whole is unlike the training data
    sample_scores: TaskScores | None = None  # with one verdict for each sample's scans

    def summary(self) -> dict[str, Any]:
        return {
            **self.scores.summary(),
            **(self.detection.summary() if self.detection else {}),
            "per_sample": self.sample_scores.headline() if self.sample_scores else None,
            "groups": self.grouping.count,
            "grouping": self.grouping.reason,
            "shifted": self.shifted,
            "notes": self.notes,
        }


@spelled_out
def evaluate(
    model: Model | str | Path, data: Data, output: Output = None, **options: Unpack[EvaluateOptions]
) -> Evaluation:
    """Score a model on labelled spectra or cubes.

    Example:
        >>> bandwise.evaluate("oils.onnx", "next-season.csv").scores.confusion

    Args:
        model: A `Model`, or its file.
        data: Labelled spectra or cubes, as for `train`.
        output: Where to write a report (.html).
    """
    chosen, model = Chosen(EvaluateOptions, options), load(model)
    given = chosen.input(data)
    task = chosen.alternative(TASKS, model.info.task).for_model(model.info, model.name)
    if output:
        check_outputs([Path(output)], [model.path, *given.files()])
        check_ending(Path(output), ".html", "the report")
    with collect_notes() as notes:
        if given.is_cubes:
            from bandwise.training.capture_evaluation import capture_outcomes

            outcomes = capture_outcomes(model, given, task, getattr(task, "positive", None))
        else:
            outcomes = table_outcomes(model, given, task)
        scores = outcomes.scores(model, task, chosen["seed"], given.name)
        by_sample = outcomes.sample_scores(model, task, chosen["seed"], given.name)
    if output:
        from bandwise.report.detection import detection_section
        from bandwise.report.scores import batch_sections, evaluation_page, record_section

        extra = [detection_section(outcomes.detection)] if outcomes.detection else []
        command = command_line(
            ["evaluate", model.path or "MODEL", given.path or "DATA", "-o", output], chosen.changed
        )
        closing = [
            *batch_sections(scores, outcomes.conditions),
            record_section(command, model, outcomes.data_sha256),
        ]
        page = evaluation_page(Path(given.name).name, scores, by_sample, notes, extra, closing)
        write_bytes(Path(output), page.encode())
    return Evaluation(
        scores, outcomes.grouping, notes, outcomes.detection, outcomes.verdicts.shifted, by_sample
    )
