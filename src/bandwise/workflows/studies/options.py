"""The options of `study`, and where its presets are."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from bandwise.data import unknown_name
from bandwise.workflows.options import Commas, PredictOptions, TrainOptions, WorkerOptions

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
MOST_REPEATS = 1000
Protocol = Literal["default", "paper"]

# These guide a selector, and are nothing to a model without one.
NO_SELECTION = {"search_range": None, "spacing": 0.0, "filter_width": 0.0}


class StudyOptions(TrainOptions, WorkerOptions):
    quick: Annotated[bool, "A smaller grid with short training, for a first look."] = False
    repeats: Annotated[int | None, Field(ge=1, le=MOST_REPEATS), "Repeats, in place of the file's."] = None
    protocol: Annotated[Protocol | None, "Training settings, in place of the file's."] = None  # type: ignore[assignment]
    positive: Annotated[str | None, "The class whose F1, detections and grades are measured."] = None
    crop: Annotated[str | None, "Use only this range of the spectra, such as 450-1000."] = None
    sample: Annotated[str | None, "For cubes: draw groups of pixels as extract does, as in 25x30."] = None
    grade_limits: Annotated[str, Commas, "The shares at which slight, moderate and severe begin."] = (
        PredictOptions.model_fields["grade_limits"].default
    )
    transfer: Annotated[Path | None, "Data with other classes, for a transfer experiment."] = None
    transfer_mask: Annotated[Path | None, "The mask of that data, if it is one cube."] = None
    transfer_label: Annotated[str | None, "The class column of that data. Default: as --label."] = None
    transfer_group: Annotated[str | None, "The sample column of that data. Default: as --group."] = None

    without = (
        "model",
        "preprocess",
        "folds",
        "sensitivity",
        "effort",
        "line_rate",
        "bands",
        "method",
        "wavelengths",
    )
    why_without = "is for the study file to say. Print one to edit with --show."

    def for_training(self, **changes: Any) -> TrainOptions:
        """The protocol and the settings reach a run through its experiment."""
        return super().for_training(**{"protocol": "default", "settings": {}, **changes})


def study_file(name: str | Path) -> Path:
    """A preset's file, or the user's own."""
    if str(name) in PRESETS:
        return PRESETS[str(name)]
    if Path(name).suffix or Path(name).is_file():
        return Path(name)
    raise unknown_name("preset", str(name), PRESETS)
