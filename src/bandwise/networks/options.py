"""The training settings that every network takes, and how they override a protocol's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from sklearn.base import BaseEstimator

from bandwise.data import InputError
from bandwise.networks.batches import BatchSource, pass_steps
from bandwise.networks.training import Device, Epoch, History, Optimiser, Precision, Schedule, Training

if TYPE_CHECKING:
    from torch import nn

Value = TypeVar("Value")

# Where a run's length is given in steps, its epochs are kept to a useful number for curves and checkpoints.
SHORTEST_EPOCH = 25
FEWEST_EPOCHS, MOST_EPOCHS = 10, 2000

# A protocol's rate and L2 suit its own optimiser. With another, these replace them.
USUAL_RATE_AND_L2 = {"adamw": (1e-3, 0.1), "adam": (1e-3, 0.0), "rmsprop": (1e-3, 0.0), "sgd": (1e-2, 1e-4)}


@dataclass(frozen=True, kw_only=True)
class Regime:
    """A protocol's value for each training setting. It gives either `epochs` or `max_steps`."""

    epochs: int | None = None
    max_steps: int | None = None
    batch_size: int
    optimiser: Optimiser = "adam"
    learning_rate: float = 1e-3
    schedule: Schedule = "constant"
    l2: float = 0.0
    label_smoothing: float = 0.0
    balance: bool = False
    patience: int = 0
    precision: Precision = "float32"

    def training(self, rows: int, seed: int) -> Training:
        """The run on `rows` training examples."""
        epoch_steps = pass_steps(rows, self.batch_size)
        steps = self.max_steps or (self.epochs or 1) * epoch_steps
        if self.max_steps:
            epoch_steps = min(epoch_steps, math.ceil(steps / FEWEST_EPOCHS))
            epoch_steps *= math.ceil(max(SHORTEST_EPOCH, steps / MOST_EPOCHS) / epoch_steps)
        shared = {field.name for field in fields(Training)} & {field.name for field in fields(self)}
        values = {name: getattr(self, name) for name in shared}
        return Training(**values, steps=steps, epoch_steps=epoch_steps, seed=seed)


@dataclass(kw_only=True, eq=False, repr=False)
class TrainingOptions(BaseEstimator):
    """The base of every network estimator. A setting left at None takes the protocol's value."""

    epochs: Annotated[int | None, Field(ge=1, le=10**6, description="Passes over the training data")] = None
    max_steps: Annotated[
        int | None, Field(ge=1, le=10**8, description="Batches in all, in place of epochs")
    ] = None
    batch_size: Annotated[int | None, Field(ge=2, le=4096, description="Examples in a batch")] = None
    optimiser: Annotated[Optimiser | None, Field(description="adamw, adam, sgd or rmsprop")] = None
    learning_rate: Annotated[float | None, Field(gt=0, le=1e6, description="The schedule's highest rate")] = (
        None
    )
    schedule: Annotated[
        Schedule | None, Field(description="Of the rate: one-cycle, exponential or constant")
    ] = None
    l2: Annotated[float | None, Field(ge=0, le=100, description="L2 penalty, or adamw's decay")] = None
    label_smoothing: Annotated[
        float | None, Field(ge=0, lt=1, description="Share of each label that is spread over all classes")
    ] = None
    balance: Annotated[bool | None, Field(description="Draw every class equally often: true or false")] = None
    patience: Annotated[
        int | None,
        Field(
            ge=0, description="Stop after this many epochs with no gain on a tenth of the samples (0: never)"
        ),
    ] = None
    precision: Annotated[
        Precision | None, Field(description="float32, or mixed (16-bit products where the hardware has them)")
    ] = None
    protocol: Literal["default", "paper"] = "default"
    device: Device = "auto"
    checkpoint: Path | None = None
    on_epoch: Callable[[Epoch], None] | None = None  # may raise to abandon the run
    random_state: Any = 0

    def checked(self) -> Self:
        """An unfitted copy whose settings are of the right type and in range."""
        values = {}
        for field in fields(self):
            annotation: Any = field.type
            given = getattr(self, field.name)
            plain = given.item() if isinstance(given, np.generic) else given
            try:
                values[field.name] = TypeAdapter(annotation).validate_python(plain)
            except ValidationError as error:
                raise InputError(f"The setting {field.name}={given!r}: {error.errors()[0]['msg']}.") from None
        if self.epochs and self.max_steps:
            raise InputError(
                "The settings epochs and max_steps both give the length of training. Leave one out."
            )
        return replace(self, **values)

    def overriding(self, regime: Regime) -> Regime:
        """The protocol's regime, with every setting that was given in place of its own."""
        if self.optimiser and self.optimiser != regime.optimiser:
            rate, l2 = USUAL_RATE_AND_L2[self.optimiser]
            regime = replace(regime, learning_rate=rate, l2=l2)
        if self.epochs or self.max_steps:
            regime = replace(regime, epochs=None, max_steps=None)
        given = {field.name: getattr(self, field.name) for field in fields(regime)}
        return replace(regime, **{name: value for name, value in given.items() if value is not None})

    def run(self, module: "nn.Module", source: BatchSource, training: Training) -> History:
        from bandwise.networks.trainer import train

        return train(
            module, source, training, device=self.device, checkpoint=self.checkpoint, on_epoch=self.on_epoch
        )

    def seed(self) -> int:
        if isinstance(self.random_state, int):
            return self.random_state % 2**32
        return int(np.random.default_rng(self.random_state).integers(2**32))


def given_or(setting: Value | None, default: Value) -> Value:
    return default if setting is None else setting
