"""What a training run is asked to do and what it did, as plain data that needs no torch."""

import math
from dataclasses import dataclass, fields
from typing import Literal

from bandwise.data import InputError, option
from bandwise.networks.batches import pass_steps

Optimiser = Literal["adamw", "adam", "sgd", "rmsprop"]
Schedule = Literal["one-cycle", "exponential", "constant"]
Precision = Literal["mixed", "float32"]
Loss = Literal["cross-entropy", "squared-error"]
Device = Literal["auto", "cpu", "cuda", "mps"]

WARM_UP_SHARE = 0.15
DECAY, DECAY_COUNT = 0.99, 599
# Where a run's length is given in steps, its epochs are kept to a useful number for curves and checkpoints.
SHORTEST_EPOCH = 25
FEWEST_EPOCHS, MOST_EPOCHS = 10, 2000


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """How a network learns, whatever the length of the run."""

    batch_size: int
    loss: Loss = "cross-entropy"
    optimiser: Optimiser = "adam"
    learning_rate: float = 1e-3
    schedule: Schedule = "constant"
    l2: float = 0.0
    label_smoothing: float = 0.0
    patience: int = 0  # epochs without a lower validation loss before stopping; 0 never stops
    precision: Precision = "float32"


@dataclass(frozen=True, kw_only=True)
class Training(Hyperparameters):
    """One run. Curves, checkpoints and early stopping work on epochs of `epoch_steps` steps."""

    steps: int
    epoch_steps: int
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


@dataclass(frozen=True, kw_only=True)
class Regime(Hyperparameters):
    """A protocol's value for each training setting. It gives either `epochs` or `max_steps`."""

    epochs: int | None = None
    max_steps: int | None = None
    balance: bool = False

    def training(self, rows: int, seed: int) -> Training:
        """The run on `rows` training examples."""
        epoch_steps = pass_steps(rows, self.batch_size)
        steps = self.max_steps or (self.epochs or 1) * epoch_steps
        if self.max_steps:
            epoch_steps = min(epoch_steps, math.ceil(steps / FEWEST_EPOCHS))
            epoch_steps *= math.ceil(max(SHORTEST_EPOCH, steps / MOST_EPOCHS) / epoch_steps)
        shared = {field.name: getattr(self, field.name) for field in fields(Hyperparameters)}
        return Training(**shared, steps=steps, epoch_steps=epoch_steps, seed=seed)


@dataclass(frozen=True)
class Epoch:
    """One point of the training curves. The validation figures are class-balanced."""

    number: int  # from 1
    steps: int  # since the start of the run
    seconds: float  # likewise
    rate: float
    loss: float
    accuracy: float  # for quantities, R²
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
        lower = option("settings", {"learning_rate": float(f"{min(training.learning_rate / 10, 1e-3):.3g}")})
        return cls(
            f"Training diverged in epoch {epoch.number} (loss {epoch.loss:.3g}), so no model was saved. "
            f"Lower the rate, as in {lower}, or scale the spectra, as in {option('preprocess', 'snv')}."
        )
