"""The one training loop of every network (any module, any source of batches), and its checkpoints."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.data import InputError, note, option, progress
from bandwise.data.feedback import Advance
from bandwise.io.writing import replacing
from bandwise.networks.batches import UNLABELLED, Batch, BatchSource, fingerprint
from bandwise.networks.devices import choose_device, number_format, repeatable
from bandwise.networks.module import BatchNorm
from bandwise.networks.training import DivergedError, Epoch, History, Training

Tensors = dict[str, Tensor]

# A large network on a small table would otherwise spend longer writing than learning.
WORK_PER_WRITE = 20
NORM_MOMENTUM = 0.1  # PyTorch's own
BLOW_UP = 10  # times the untrained network's loss
LARGE_BLOCK = 31 * 2**20


def train(
    module: nn.Module,
    source: BatchSource,
    training: Training,
    *,
    device: str = "auto",
    checkpoint: Path | str | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> History:
    """Train `module` in place, and leave it on the CPU in evaluation mode.

    The module maps a batch's inputs to class scores (n, classes, ...), or to quantities (n, k) under the
    squared error. `on_epoch` sees each epoch as it ends, and may raise to abandon the run. A checkpoint is
    kept after the run, so that a job of several runs does not repeat those that finished; the caller deletes it.
    """
    store = None
    if checkpoint:
        initial = [tensor.cpu().numpy() for tensor in module.state_dict().values()]
        store = Checkpoint(Path(checkpoint), fingerprint(source.fingerprint(), training, module, *initial))
    stepper = Stepper(module.train(), training, choose_device(device))
    # Once glibc has freed a block this large, it keeps each step's memory for the next (see mallopt(3)).
    np.empty(LARGE_BLOCK, np.uint8)
    state = (store and store.read()) or RunState()
    if not state.finished:
        try:
            state = _finish(stepper, source, state, store, on_epoch)
        except DivergedError:
            if store:
                store.path.unlink(missing_ok=True)
            raise
        except RuntimeError as error:  # on MPS it is no OutOfMemoryError
            if not isinstance(error, torch.OutOfMemoryError) and "MPS backend out of memory" not in str(
                error
            ):
                raise
            advice = f"Lower the setting batch_size or width, or use {option('device', 'cpu')}."
            raise InputError(f"The GPU ran out of memory. {advice}") from None
        except KeyboardInterrupt:
            if store:
                store.flush()
            raise
    module.load_state_dict(state.tensors["module"])
    module.zero_grad()
    module.cpu().eval()
    kept, kind = _best(state.epochs, training), str(stepper.number_format).removeprefix("torch.")
    return History(training, state.epochs, kept.number, stepper.device.type, kind)


def _finish(
    stepper: Stepper,
    source: BatchSource,
    state: RunState,
    store: Checkpoint | None,
    on_epoch: Callable[[Epoch], None] | None,
) -> RunState:
    """Run the epochs that `state` has yet to run."""
    training, epochs, first_loss = stepper.training, list(state.epochs), state.first_loss
    best: Tensors = state.tensors.get("best", {})
    if epochs:
        stepper.restore(state.tensors)
        note(f"Training resumes after epoch {len(epochs)} of {training.epochs}.")
    with progress("Training the network", training.steps - len(epochs) * training.epoch_steps) as advance:
        while not _stops(epochs, training):
            epoch, opening_loss = _run_epoch(stepper, source, epochs[-1] if epochs else None, advance)
            first_loss = first_loss if epochs else opening_loss
            epochs.append(epoch)
            if not math.isfinite(epoch.loss + (epoch.validation_loss or 0)):
                raise DivergedError.at(epoch, training)
            if training.patience and _best(epochs, training) is epoch:
                best = stepper.weights()
            if store and not _stops(epochs, training):
                store.keep(RunState(epochs.copy(), first_loss, tensors={**stepper.snapshot(), "best": best}))
            if on_epoch:
                on_epoch(epoch)
    weights = best or stepper.module.state_dict()
    _check_converged(epochs, weights, first_loss, stepper)
    state = RunState(epochs, first_loss, finished=True, tensors={"module": weights})
    if store:
        store.keep(state)
    return state


def _run_epoch(
    stepper: Stepper, source: BatchSource, last: Epoch | None, advance: Advance
) -> tuple[Epoch, float]:
    """The epoch after `last`, and its first batch's loss."""
    training, start = stepper.training, time.perf_counter()
    number, done, seconds = (last.number + 1, last.steps, last.seconds) if last else (1, 0, 0.0)
    steps = range(done, min(done + training.epoch_steps, training.steps))
    # Each epoch has its own seed, so a resumed run draws what an unbroken one would.
    rng = np.random.default_rng([training.seed, number])
    results = torch.empty(len(steps), 2, device=stepper.device)
    with repeatable(int(rng.integers(2**31)), stepper.device):
        for step, batch in zip(steps, source.batches(training.batch_size, rng), strict=False):
            results[step - done] = stepper.step(batch, step)
            advance()
        validation = stepper.validate(source.validation_batches())
    loss, accuracy = results.mean(0).tolist()
    seconds += time.perf_counter() - start
    epoch = Epoch(number, steps.stop, seconds, training.rate(steps[-1]), loss, accuracy, *validation)
    return epoch, results[0, 0].item()


def _best(epochs: list[Epoch], training: Training) -> Epoch:
    if training.patience and epochs[-1].validation_loss is not None:
        return min(epochs, key=lambda epoch: epoch.validation_loss or 0)
    return epochs[-1]


def _stops(epochs: list[Epoch], training: Training) -> bool:
    if not epochs:
        return False
    stale = len(epochs) - _best(epochs, training).number
    return len(epochs) == training.epochs or 0 < training.patience <= stale


def _check_converged(epochs: list[Epoch], weights: Tensors, first_loss: float, stepper: Stepper) -> None:
    """A loss can also blow up without overflowing. That is forgiven only if the run went on to learn."""
    chance_loss = stepper.objective.chance(stepper.outputs)
    worst = max(epochs, key=lambda epoch: epoch.loss)
    if worst.loss > BLOW_UP * max(first_loss, chance_loss) and epochs[-1].loss > 0.9 * chance_loss:
        raise DivergedError.at(worst, stepper.training)
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise DivergedError.at(epochs[-1], stepper.training)


@dataclass
class CrossEntropy:
    training: Training

    def of_batch(self, scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The mean loss and the accuracy."""
        truth = targets.argmax(1) if targets.is_floating_point() else targets
        accuracy = (scores.argmax(1) == truth).sum() / (truth != UNLABELLED).sum()
        return self._loss(scores, targets, "mean"), accuracy

    def of_each(self, scores: Tensor, truth: Tensor) -> Tensor:
        """A row of (class, loss, accuracy) for each labelled example."""
        losses = self._loss(scores, truth, "none")
        return torch.stack([truth, losses, scores.argmax(1) == truth], -1)[truth != UNLABELLED]

    def chance(self, outputs: int) -> float:
        """The loss of a network that knows nothing."""
        return math.log(outputs)

    def _loss(self, scores: Tensor, targets: Tensor, reduction: str) -> Tensor:
        smoothing = self.training.label_smoothing
        return functional.cross_entropy(
            scores, targets, ignore_index=UNLABELLED, reduction=reduction, label_smoothing=smoothing
        )


@dataclass
class SquaredError:
    """Of standardised quantities, so that one less the loss is R². A gap counts for nothing."""

    training: Training

    def of_batch(self, scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        known = ~targets.isnan()
        loss = ((scores - targets.nan_to_num()) * known).square().sum() / known.sum()
        return loss, 1 - loss.detach()

    def of_each(self, scores: Tensor, targets: Tensor) -> Tensor:
        """A row of (quantity, loss, R²) for each value."""
        columns = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        losses = (scores - targets).square()
        return torch.stack([columns, losses, 1 - losses], -1)[~targets.isnan()]

    def chance(self, outputs: int) -> float:
        return 1.0


class Stepper:
    """A module with its optimiser on a device: the steps of training, and the state that they change."""

    def __init__(self, module: nn.Module, training: Training, device: torch.device) -> None:
        self.module, self.training, self.device = module.to(device), training, device
        self.number_format = number_format(device, training.precision)
        self.optimiser = _optimiser(module, training)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.number_format == torch.float16)
        self.half_weights = _HalfWeights(module, self.number_format)
        self.norms = [layer for layer in module.modules() if isinstance(layer, BatchNorm)]
        self.objective = (CrossEntropy if training.loss == "cross-entropy" else SquaredError)(training)
        self.outputs = 0  # known after the first step

    def step(self, batch: Batch, number: int) -> Tensor:
        """Learn from one batch. Returns (loss, accuracy), left on the device so that a GPU need not wait."""
        for group in self.optimiser.param_groups:
            group["lr"] = self.training.rate(number)
        # BatchNorm's averages start at mean 0 and variance 1, which would still be most of them after a short run.
        for norm in self.norms:
            norm.momentum = max(NORM_MOMENTUM, 1 / (number + 1))
        scores, targets = self._scores(batch)
        loss, accuracy = self.objective.of_batch(scores, targets)
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self.half_weights.hand_back_gradients()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return torch.stack([loss.detach(), accuracy])

    @torch.no_grad()
    def validate(self, batches: Iterable[Batch]) -> tuple[float, float] | tuple[None, None]:
        """Loss and accuracy, each averaged over the classes or quantities."""
        self.module.eval()
        rows = [self.objective.of_each(*self._scores(batch)) for batch in batches]
        self.module.train()
        if not rows:
            return None, None
        table = torch.cat(rows).cpu()
        means = [table[table[:, 0] == key, 1:].mean(0) for key in table[:, 0].unique()]  # type: ignore[no-untyped-call]
        loss, accuracy = torch.stack(means).mean(0).tolist()
        return loss, accuracy

    def weights(self) -> Tensors:
        return {name: tensor.clone() for name, tensor in self.module.state_dict().items()}

    def snapshot(self) -> dict[str, Tensors]:
        """A copy of all that the next step depends on."""
        moments = {
            f"{index}.{name}": tensor.clone()
            for index, state in self.optimiser.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        scale = {name: torch.tensor(value) for name, value in self.scaler.state_dict().items()}
        return {"module": self.weights(), "optimiser": moments, "scaler": scale}

    def restore(self, tensors: dict[str, Tensors]) -> None:
        self.module.load_state_dict(tensors["module"])
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        states: dict[int, Tensors] = {}
        for key, tensor in tensors["optimiser"].items():
            index, name = key.split(".")
            # Fused optimisers walk a weight and its moments as flat memory, so their layouts must agree.
            moment = torch.empty_like(weights[int(index)]).copy_(tensor) if tensor.ndim else tensor
            states.setdefault(int(index), {})[name] = moment
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": states})
        if tensors["scaler"]:
            self.scaler.load_state_dict({name: value.item() for name, value in tensors["scaler"].items()})

    def _scores(self, batch: Batch) -> tuple[Tensor, Tensor]:
        inputs, targets = (torch.as_tensor(part, device=self.device) for part in batch)
        mixed = self.number_format != torch.float32
        with torch.autocast(self.device.type, self.number_format if mixed else None, enabled=mixed):
            scores = torch.func.functional_call(self.module, self.half_weights.refreshed(), inputs)
        self.outputs = scores.shape[1]
        return scores.float(), targets if targets.is_floating_point() else targets.long()


class _HalfWeights:
    """Lasting 16-bit copies of the kernels and matrices, and room for their float32 gradients.

    Autocast alone allocates both afresh at every step, which takes a third of the honey CNN's time on a CPU.
    """

    def __init__(self, module: nn.Module, kind: torch.dtype) -> None:
        self._weights = {
            name: (weight, torch.empty_like(weight, dtype=kind, requires_grad=True), torch.empty_like(weight))
            for name, weight in module.named_parameters()
            if weight.ndim > 1 and weight.requires_grad and kind != torch.float32
        }

    @torch.no_grad()
    def refreshed(self) -> Tensors:
        return {name: half.copy_(full) for name, (full, half, _) in self._weights.items()}

    def hand_back_gradients(self) -> None:
        for full, half, gradient in self._weights.values():
            if half.grad is not None:
                full.grad, half.grad = gradient.copy_(half.grad), None


def _optimiser(module: nn.Module, training: Training) -> torch.optim.Optimizer:
    """L2 falls on kernels and matrices, not on biases or BatchNorm's scales."""
    learned = [weight for weight in module.parameters() if weight.requires_grad]
    groups = [
        {"params": [weight for weight in learned if weight.ndim > 1], "weight_decay": training.l2},
        {"params": [weight for weight in learned if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    if training.optimiser == "rmsprop":
        return torch.optim.RMSprop(groups, foreach=True)
    fused = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "sgd": torch.optim.SGD}
    return fused[training.optimiser](groups, fused=True)


@dataclass
class RunState:
    epochs: list[Epoch] = field(default_factory=list)
    first_loss: float = math.nan  # of the untrained network
    finished: bool = False
    tensors: dict[str, Tensors] = field(default_factory=dict)  # by part: the module, the optimiser and so on


class Checkpoint:
    """A file that only a run with the same fingerprint (data, settings and initial network) resumes from."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path, self.fingerprint = path, fingerprint
        self._unwritten: RunState | None = None
        self._next_write = 0.0

    def read(self) -> RunState | None:
        if not self.path.exists():
            return None
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                about = json.loads(arrays["about"].item())
                if about["fingerprint"] != self.fingerprint:
                    return None
                tensors = {
                    part: {name: torch.from_numpy(arrays[f"{part}/{name}"]) for name in names}
                    for part, names in about["parts"].items()
                }
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            note(f"{self.path} is damaged, so training starts from the beginning.")
            return None
        epochs = [Epoch(**epoch) for epoch in about["epochs"]]
        return RunState(epochs, about["first_loss"], about["finished"], tensors)

    def keep(self, state: RunState) -> None:
        """Hold the state for `flush`, and write it now unless the last write was too recent."""
        self._unwritten = state
        if state.finished or time.monotonic() >= self._next_write:
            self.flush()

    def flush(self) -> None:
        if (state := self._unwritten) is None:
            return
        start = time.monotonic()
        about = {
            "fingerprint": self.fingerprint,
            "epochs": [asdict(epoch) for epoch in state.epochs],
            "first_loss": state.first_loss,
            "finished": state.finished,
            "parts": {part: list(tensors) for part, tensors in state.tensors.items()},
        }
        arrays = {
            f"{part}/{name}": tensor.cpu().numpy()
            for part, tensors in state.tensors.items()
            for name, tensor in tensors.items()
        }
        with replacing(self.path) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, about=json.dumps(about).encode(), **arrays)
        self._unwritten = None
        end = time.monotonic()
        self._next_write = end + WORK_PER_WRITE * (end - start)
