"""What a model file says about itself."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from bandwise.data import Floats, Signal
from bandwise.data.axis import Unit
from bandwise.imaging.appearance import Appearance
from bandwise.runtime.reasons import UsualLevels
from bandwise.runtime.shift import UsualBatch

Level = Literal["spectrum", "pixel", "object"]


class Decision(BaseModel):
    """The verdict is `positive` where its probability reaches `threshold`, else the best other class."""

    positive: str
    threshold: float
    sensitivity: float  # the one asked for


class Quantity(BaseModel):
    """One quantity that a model gives, and how far it erred on held-out samples."""

    name: str
    unit: str = ""
    low: float  # the ends of its training values
    high: float
    margins: tuple[float, float] = (0.0, 0.0)  # half the width of the 95% interval at those ends
    rmse: float = 0.0
    samples: int = 0  # that those two rest on

    def margin(self, predicted: Floats | float) -> Floats:
        return np.asarray(np.interp(predicted, (self.low, self.high), self.margins))


class Ancestor(BaseModel):
    """A model that was moved to another instrument, and how."""

    name: str
    sha256: str
    axis: str
    validation: dict[str, float] | None = None  # on its own instrument
    methods: dict[str, float]  # each one's share
    standards: int
    validated: bool  # False where the new spectra had neither answers nor counterparts


class RowEdits(BaseModel):
    """What was done to the rows of a training table. Each is named by a hash."""

    left_out: list[str] = []
    new_cells: dict[str, dict[str, str]] = {}  # corrected answers: by column, then by row


class ModelInfo(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())

    task: Literal["classes", "quantities", "genuine"] = "classes"  # names the head that reads the outputs
    model: str
    recipe: str
    classes: list[str] = []
    quantities: list[Quantity] = []
    axis: list[float] = Field(min_length=1)
    unit: Unit
    band_steps: list[float]  # spacing of the training axis at each band
    numbered_bands: int | None = None  # how many the training data had, where it gave them no positions
    source_axis: list[float] | None = None  # all bands of the training data, where `axis` has fewer
    band_width: float = 0.0  # each band is the mean under a filter this wide
    filter_span: tuple[float, float] | None = None  # the training range, where the filters were cut off
    signal: Signal | None = None
    level: Level = "spectrum"  # what one training spectrum was
    window: int = 1  # above 1, the input is `tile`
    background: float | None = None  # mean reflectance under it was belt
    appearance: Appearance | None = None  # of the training captures, on `axis`
    linear_steps: list[str] | None = None  # per-spectrum steps before the `linear.*` weights, if it folds
    decision: Decision | None = None
    false_alarms: float | None = None  # the share of good samples that novelty's limit was set to reject
    usual_levels: UsualLevels | None = None
    usual_batch: UsualBatch | None = None
    label: str | None = None  # the training data's label column
    merged: dict[str, str] = {}  # label to the class that it was joined into
    mask_values: dict[str, int] = {}  # each class's number in the training masks, which maps keep
    validation: dict[str, float] | None = None
    ancestry: list[Ancestor] = []  # the models that it was transferred from, oldest first
    data_sha256: str = ""
    training_sketch: list[str] = []  # hashes of a few training spectra, and of the training captures
    row_edits: RowEdits | None = None
    versions: dict[str, str] = {}

    @model_validator(mode="after")
    def _names_its_outputs(self) -> Self:
        if not self.classes and not self.quantities:
            raise ValueError("it names no class and no quantity")
        return self
