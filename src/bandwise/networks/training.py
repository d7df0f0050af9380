"""What a training run is asked to do and what it did, as plain data that needs no torch."""

import math
from dataclasses import dataclass
from typing import Literal

from bandwise.data import InputError

Optimiser = Literal["adamw", "adam", "sgd", "rmsprop"]
Schedule = Literal["one-cycle", "exponential", "constant"]
Precision = Literal["mixed", "float32"]
Device = Literal["auto", "cpu", "cuda", "mps"]

WARM_UP_SHARE = 0.15
DECAY, DECAY_COUNT = 0.99, 599


@dataclass(frozen=True, kw_only=True)
class Training:
    """One run. Curves, checkpoints and early stopping work on epochs of `epoch_steps` steps."""

    steps: int
    epoch_steps: int
    batch_size: int
    optimiser: Optimiser = "adam"
    learning_rate: float = 1e-3
    schedule: Schedule = "constant"
    l2: float = 0.0
    label_smoothing: float = 0.0
    patience: int = 0  # epochs without a lower validation loss before stopping; 0 never stops
    precision: Precision = "float32"
    seed: int = 0

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.epoch_steps)

    def rate(self, step: int) -> float:
        """The learning rate of a step, counted from 0."""
        if self.schedule == "exponential":
            decays = step * (DECAY_COUNT + 1) // max(self.steps - 1, 1)
            return self.learning_rate * DECAY ** min(decays, DECAY_COUNT)
        if self.schedule == "constant":
            return self.learning_rate
        done = (step + 1) / (self.steps + 1)
        if done < WARM_UP_SHARE:
            return self.learning_rate * done / WARM_UP_SHARE
        return self.learning_rate * (1 + math.cos(math.pi * (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2


@dataclass(frozen=True)
class Epoch:
    """One point of the training curves. The validation figures are class-balanced."""

    number: int  # from 1
    steps: int  # since the start of the run
    seconds: float  # likewise
    rate: float
    loss: float
    accuracy: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None


@dataclass(frozen=True)
class History:
    """A finished run."""

    training: Training
    epochs: list[Epoch]
    kept: int  # the number of the epoch whose weights the network has
    device: str
    number_format: str


class DivergedError(InputError):
    """The loss ran away. There is no network to save."""

    @classmethod
    def at(cls, epoch: Epoch, training: Training) -> "DivergedError":
        return cls(
            f"Training diverged in epoch {epoch.number} (loss {epoch.loss:.3g}), so no model was saved. "
            f"Lower the rate, as in --set learning_rate={min(training.learning_rate / 10, 1e-3):.3g}, "
            "or scale the spectra, as in --preprocess snv."
        )
