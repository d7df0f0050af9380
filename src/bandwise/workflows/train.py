"""The main job: validate, fit, save and report."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data import Grouping, InputError, Scores, collect_notes, note
from bandwise.data.results import HEADLINE, Catch
from bandwise.io.writing import check_ending, check_outputs, replacing
from bandwise.networks.spatial import SPATIAL_NETWORKS
from bandwise.runtime.metadata import Decision, ModelInfo
from bandwise.runtime.model import Model
from bandwise.runtime.model_file import seal
from bandwise.validation.metrics import score
from bandwise.validation.threshold import catch
from bandwise.workflows import insights
from bandwise.workflows.inputs import Data, data_path, input_files
from bandwise.workflows.labels import find_class
from bandwise.workflows.learner import Fitted, Learner, SpectralLearner
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.recognition import fingerprint, sketch
from bandwise.workflows.record import command_line, versions
from bandwise.workflows.training_set import TrainingSet, training_set
from bandwise.workflows.validating import HeldOut, plan_splits, remove_checkpoints, validate_and_fit

THRESHOLD_SAMPLES = 4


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


def train(data: Data, output: str | Path | None = None, **options: Any) -> TrainResult:
    """Validate a model on labelled spectra or cubes, then fit it on all of them.

    `options` are the command's, such as `label="country"`, `group="sample"` or `model="svm"`.
    With `output`, the model is saved there and its report beside it.
    """
    chosen = TrainOptions.parse(options)
    path = check_model_output(output, input_files(data, chosen))
    with collect_notes():
        learner = learner_for(data, chosen)
        check_model_output(path, list(learner.training.files))
        command = command_line(["train", data_path(data) or "DATA", "-o", path or "model.onnx"], chosen)
        return run_training(learner, chosen, path, command)


def learner_for(data: Data, options: TrainOptions) -> Learner:
    if options.model in SPATIAL_NETWORKS:
        from bandwise.workflows.spatial.learner import spatial_learner

        return spatial_learner(data, options)
    learner = SpectralLearner.prepare(training_set(data, options), options)
    if options.line_rate is None:
        return learner
    from bandwise.workflows.line_rate import fast_enough

    return fast_enough(learner, options.line_rate)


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


def run_training(learner: Learner, options: TrainOptions, output: Path | None, command: str) -> TrainResult:
    """What every kind of training shares: validation, the final fit, the model file and the report."""
    training = learner.training
    options = with_checked_positive(training, options)
    checkpoints = output.with_name(f"{output.name}.resume") if output else None
    with collect_notes() as notes:
        splits = plan_splits(training, options)
        fitted, held, decision = validate_and_fit(learner, splits, options, checkpoints)
        scores = caught = None
        if held:
            truth, groups = training.y[held.rows], training.grouping.ids[held.rows]
            scores = score(truth, held.best, training.classes, groups, held.novelty > 1, options.seed)
            if options.positive:
                caught = catch(truth, held.best, held.probabilities, training.classes, options.positive)
        model = export_model(fitted, training, options.model, scores, decision)
        result = TrainResult(model, scores, caught, list(notes), training, fitted, held, len(splits), command)
    if output and checkpoints:
        result.save(output)
        remove_checkpoints(checkpoints)
    return result


def export_model(
    fitted: Fitted,
    training: TrainingSet,
    name: str,
    scores: Scores | None = None,
    decision: Decision | None = None,
) -> Model:
    graph, fields = fitted.export()
    shared = {
        "model": name,
        "classes": training.classes,
        "unit": training.axis.unit,
        "signal": training.signal,
        "level": training.level,
        "background": training.background,
        "label": training.label,
        "merged": training.merged,
        "mask_values": training.mask_values,
        "filter_span": training.filter_span,
        "decision": decision,
        "validation": {**scores.headline(), "groups": training.grouping.count} if scores else None,
        "data_sha256": fingerprint(training.values),
        "training_sketch": sketch(training),
        "versions": versions(),
    }
    return Model(seal(graph, ModelInfo(**{**shared, **fields})))


def with_checked_positive(training: TrainingSet, options: TrainOptions) -> TrainOptions:
    if options.positive is None:
        if options.sensitivity is not None:
            raise InputError("--sensitivity needs the class to catch. Name it with --positive CLASS.")
        return options
    positive = find_class(options.positive, training.classes, f"--positive: {training.name}")
    samples = len(np.unique(training.grouping.ids[training.y == training.classes.index(positive)]))
    if options.sensitivity is not None:
        if samples < THRESHOLD_SAMPLES:
            raise InputError(
                f"{training.name} has {samples} separate samples of '{positive}', and a threshold needs at least "
                f"{THRESHOLD_SAMPLES}. Add samples, or leave out --sensitivity."
            )
        if (1 - options.sensitivity) * (samples + 1) < 1:
            note(
                f"{samples} samples of '{positive}' can support a sensitivity of about "
                f"{samples / (samples + 1):.1%} at most, so the threshold is set to catch every one of them."
            )
    return options.model_copy(update={"positive": positive})
