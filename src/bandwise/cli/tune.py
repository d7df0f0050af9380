from typing import Any

from bandwise.cli.options import DataArgument, Json, with_options
from bandwise.cli.train import ModelOutput, finish_training, models_help
from bandwise.data import counted
from bandwise.workflows.tuning.options import TuneOptions


@with_options(TuneOptions, epilog=models_help)
def tune(data: DataArgument, output: ModelOutput, as_json: Json = False, **options: Any) -> None:
    """Search a model's settings, then train with the best. An interrupted search resumes.

    Example: bandwise tune oils.csv --label country --model svm -o oils.onnx
    """
    from bandwise.workflows.tune import tune

    result = tune(data, output, **options)
    winner = ", ".join(f"{name}={value}" for name, value in result.settings.items()) or "the model's defaults"
    finish_training(
        as_json, result, output, f"Best of {counted(len(result.search.trials), 'trial')}: {winner}"
    )
