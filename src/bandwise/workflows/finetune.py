"""A new last layer for a saved network."""

from pathlib import Path
from typing import Unpack

from bandwise.data import collect_notes
from bandwise.datasets.inputs import Data
from bandwise.runtime.model import Model, load
from bandwise.training.frozen import frozen_dataset
from bandwise.training.run import plan_splits, validate_and_fit
from bandwise.training.spec import ModelSpec
from bandwise.workflows.keywords import Chosen, command_line, spelled_out
from bandwise.workflows.options import Output
from bandwise.workflows.train import (
    AlarmOptions,
    CatchOptions,
    DatasetOptions,
    FoldOptions,
    TrainResult,
    check_model_output,
    saved,
    task_of,
)


class FinetuneOptions(DatasetOptions, FoldOptions, CatchOptions, AlarmOptions, total=False):
    pass


@spelled_out
def finetune(
    model: Model | str | Path, data: Data, output: Output = None, **options: Unpack[FinetuneOptions]
) -> TrainResult:
    """Validate and fit a new last layer, for other classes or a new season. The features stay.

    Example:
        >>> bandwise.finetune("berries.onnx", "next-season.csv", "berries-2.onnx")

    Args:
        model: A saved network.
        data: Labelled spectra or cubes, as for `train`.
        output: Where to save the new model (.onnx). Its report goes beside it.
    """
    chosen, base = Chosen(FinetuneOptions, options), load(model)
    given, task = chosen.input(data), task_of(chosen)
    path = check_model_output(output, [base.path, *given.files()])
    with collect_notes() as notes:
        spec = chosen.fill(ModelSpec, task=task.name, model=base.info.model, frozen=base)
        dataset = frozen_dataset(base, given, task, spec.seed)
        check_model_output(path, dataset.files)
        trained = validate_and_fit(dataset, spec, plan_splits(dataset, chosen["folds"], spec.seed))
    words: list[object] = ["finetune", base.path or "MODEL", given.path or "DATA", "-o", path or "new.onnx"]
    return saved(
        TrainResult(**vars(trained), notes=list(notes), command=command_line(words, chosen.changed)), path
    )
