"""A trained model with its scores, and the two files that it is saved in."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bandwise.data import Grouping, Scores
from bandwise.data.results import HEADLINE, Catch
from bandwise.io.writing import check_ending, check_outputs, replacing
from bandwise.runtime.model import Model
from bandwise.workflows.fitting import insights
from bandwise.workflows.fitting.learner import Fitted
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.fitting.validating import HeldOut


@dataclass(frozen=True, eq=False)
class TrainResult:
    model: Model
    scores: Scores | None  # None where validation was skipped
    catch: Catch | None
    notes: list[str]
    training: TrainingSet
    fitted: Fitted
    held_out: HeldOut | None
    folds: int
    command: str

    @property
    def grouping(self) -> Grouping:
        return self.training.grouping

    def __repr__(self) -> str:
        measured = (
            f"balanced accuracy {self.scores.balanced_accuracy:.3f}" if self.scores else "not validated"
        )
        return f"TrainResult({self.model!r}, {measured})"

    def summary(self) -> dict[str, Any]:
        """The object that `train --json` prints."""
        info = self.model.info
        return {
            **(self.scores.summary() if self.scores else dict.fromkeys(HEADLINE)),
            **(asdict(self.catch) if self.catch else {}),
            "threshold": info.decision.threshold if info.decision else None,
            "model": info.model,
            "recipe": info.recipe,
            "classes": info.classes,
            "spectra": len(self.training.y),
            "groups": self.grouping.count,
            "grouping": self.grouping.reason,
            "folds": self.folds,
            "bands": info.axis,
            "unit": info.unit,
            "notes": self.notes,
        }

    def report(self) -> str:
        """The report, as one self-contained HTML page."""
        from bandwise.report.training import TrainingFindings, training_page

        training = self.training
        findings = TrainingFindings(
            name=Path(training.name).name,
            info=self.model.info,
            axis=training.axis,
            spectra=len(training.y),
            grouping=self.grouping,
            folds=self.folds,
            scores=self.scores,
            catch=self.catch,
            class_spectra=insights.class_spectra(training),
            score_plot=insights.score_plot(training),
            candidates=self.fitted.candidates(),
            importance=insights.band_importance(self.model, training),
            suspects=insights.suspects(training, self.held_out) if self.held_out else None,
            notes=self.notes,
            command=self.command,
        )
        return training_page(findings, self.fitted.sections())

    def save(self, path: str | Path) -> None:
        """Write the model, and its report beside it: both or neither."""
        check_model_output(path, [])
        page = self.report().encode()
        with replacing(Path(path)) as model, replacing(report_path(Path(path))) as report:
            model.write_bytes(self.model.content)
            report.write_bytes(page)


def report_path(model: Path) -> Path:
    return model.with_suffix(".html")


def check_model_output(output: str | Path | None, inputs: list[Path]) -> Path | None:
    if output is None:
        return None
    path = Path(output)
    check_outputs([path], inputs)
    check_ending(path, ".onnx", "a model")
    check_outputs([report_path(path)], inputs)
    return path
