"""What every kind of training does: prepare a learner, then validate, fit, save and report."""

from pathlib import Path

import numpy as np

from bandwise.data import InputError, collect_notes, note
from bandwise.networks.spatial import SPATIAL_NETWORKS
from bandwise.validation.metrics import score
from bandwise.validation.threshold import catch
from bandwise.workflows.fitting.exporting import export_model
from bandwise.workflows.fitting.learner import Learner, SpectralLearner
from bandwise.workflows.fitting.result import TrainResult
from bandwise.workflows.fitting.training_set import TrainingSet, training_set
from bandwise.workflows.fitting.validating import plan_splits, remove_checkpoints, validate_and_fit
from bandwise.workflows.inputs import Data
from bandwise.workflows.labels import find_class
from bandwise.workflows.options import TrainOptions

THRESHOLD_SAMPLES = 4


def learner_for(data: Data, options: TrainOptions) -> Learner:
    if options.model in SPATIAL_NETWORKS:
        from bandwise.workflows.spatial.learner import spatial_learner

        return spatial_learner(data, options)
    learner = SpectralLearner.prepare(training_set(data, options), options)
    if options.line_rate is None:
        return learner
    from bandwise.workflows.fitting.line_rate import fast_enough

    return fast_enough(learner, options.line_rate)


def run_training(learner: Learner, options: TrainOptions, output: Path | None, command: str) -> TrainResult:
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
