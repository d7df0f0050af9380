from typing import Any

from bandwise.cli.options import DataArgument, Json, ModelArgument, with_options
from bandwise.cli.train import ModelOutput, finish_training
from bandwise.workflows.options import FinetuneOptions


@with_options(FinetuneOptions)
def finetune(
    model: ModelArgument, data: DataArgument, output: ModelOutput, as_json: Json = False, **options: Any
) -> None:
    """Give a saved network a new classification layer, for other classes or a new season.

    Example: bandwise finetune berries.onnx next-season.csv -o berries-2.onnx
    """
    from bandwise.workflows.finetune import finetune

    result = finetune(model, data, output, **options)
    finish_training(as_json, result, output)
