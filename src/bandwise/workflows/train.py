"""The main job: validate, fit, save and report."""

from pathlib import Path
from typing import Any

from bandwise.data import collect_notes
from bandwise.workflows.fitting.result import TrainResult, check_model_output
from bandwise.workflows.fitting.run import learner_for, run_training
from bandwise.workflows.inputs import Data, data_path, input_files
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.record import command_line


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
