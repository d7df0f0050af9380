"""A new classification layer for a saved network."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data import InputError, collect_notes, note
from bandwise.runtime.model import Model, load
from bandwise.workflows.fitting.frozen import FEATURES, HeadLearner, frozen_features
from bandwise.workflows.fitting.recognition import has_seen
from bandwise.workflows.fitting.result import TrainResult, check_model_output
from bandwise.workflows.fitting.run import run_training
from bandwise.workflows.fitting.training_set import TrainingSet, check_whole, training_set
from bandwise.workflows.inputs import Data, data_path, input_files
from bandwise.workflows.options import FinetuneOptions, TrainOptions
from bandwise.workflows.record import command_line
from bandwise.workflows.spatial.patches import labelled_patches


def finetune(
    model: Model | str | Path, data: Data, output: str | Path | None = None, **options: Any
) -> TrainResult:
    """Validate and fit a new classification layer, for other classes or a new season. The features stay.

    With `output`, the new model is saved there and its report beside it.
    """
    given, base = FinetuneOptions.parse(options), load(model)
    inputs = [*input_files(data, given), *([base.path] if base.path else [])]
    path = check_model_output(output, inputs)
    command = command_line(
        ["finetune", base.path or "MODEL", data_path(data) or "DATA", "-o", path or "new.onnx"], given
    )
    chosen = given.model_copy(update={"model": base.info.model})
    with collect_notes():
        learner = head_learner(base, data, chosen)
        check_model_output(path, list(learner.training.files))
        return run_training(learner, chosen, path, command)


def head_learner(base: Model, data: Data, options: TrainOptions) -> HeadLearner:
    """The labelled data as the network sees it, and its features, which are computed once."""
    outputs = {output.name: output for output in base.session.get_outputs()}
    if FEATURES not in outputs:
        raise InputError(
            f"{base.name} ({base.info.model}) is not a network, so it has no features to keep. "
            "Use `bandwise train` on the new data."
        )
    if base.info.window > 1:
        patches = labelled_patches(data, options, base.info.window, outputs[FEATURES].shape[-1])
        given, training = patches.training, _on_bands(patches.training, base)
        windows = patches.windows(training, np.array(base.info.band_steps), base.info.band_width)
        features = frozen_features(base, windows)
    else:
        given = training_set(data, options)
        training = _on_bands(given, base)
        features = frozen_features(base, training.values)
    if not np.isfinite(features).all():
        raise InputError(
            f"{training.name} has values far outside what {base.name} was trained on. Check their unit and scale."
        )
    if has_seen(base, given.values, training.values) or set(given.captures) & set(base.info.training_sketch):
        note(
            f"{base.name} was trained on some or all of these spectra, so the scores may flatter. "
            "Check them with `evaluate` on new samples."
        )
    return HeadLearner(training, base, features, options.seed)


def _on_bands(training: TrainingSet, base: Model) -> TrainingSet:
    values = base.band_map(training.axis, training.signal, training.name).apply(training.values)
    values = np.ascontiguousarray(values, np.float32)
    signal, span = training.signal or base.info.signal, base.info.filter_span
    training = replace(training, values=values, axis=base.axis, signal=signal, filter_span=span)
    check_whole(training)
    return training
