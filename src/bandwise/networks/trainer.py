"""The one training loop of every network: any module, any source of batches."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from bandwise.data import InputError, note, progress
from bandwise.data.feedback import Advance
from bandwise.networks.batches import BatchSource, fingerprint
from bandwise.networks.checkpoint import Checkpoint, RunState, Tensors
from bandwise.networks.devices import choose_device, repeatable
from bandwise.networks.stepper import Stepper
from bandwise.networks.training import DivergedError, Epoch, History, Training

BLOW_UP = 10  # times the untrained network's loss
LARGE_BLOCK = 31 * 2**20


def train(
    module: nn.Module,
    source: BatchSource,
    training: Training,
    *,
    device: str = "auto",
    checkpoint: Path | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> History:
    """Train `module` in place, and leave it on the CPU in evaluation mode.

    The module maps a batch's inputs to class scores (n, classes, ...). `on_epoch` sees each epoch as it
    ends, and may raise to abandon the run. A checkpoint is kept after the run, so that a job of several
    runs does not repeat those that finished; the caller deletes it.
    """
    store = Checkpoint(Path(checkpoint), _identify(module, source, training)) if checkpoint else None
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
        except torch.OutOfMemoryError:
            raise InputError(
                "The GPU ran out of memory. Lower the setting batch_size or width, or use --device cpu."
            ) from None
        except KeyboardInterrupt:
            if store:
                store.flush()
            raise
    module.load_state_dict(state.tensors["module"])
    module.zero_grad()
    module.cpu().eval()
    number_format = str(stepper.number_format).removeprefix("torch.")
    return History(
        training, state.epochs, _best(state.epochs, training).number, stepper.device.type, number_format
    )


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
    guessing = math.log(stepper.classes)
    worst = max(epochs, key=lambda epoch: epoch.loss)
    if worst.loss > BLOW_UP * max(first_loss, guessing) and epochs[-1].loss > 0.9 * guessing:
        raise DivergedError.at(worst, stepper.training)
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise DivergedError.at(epochs[-1], stepper.training)


def _identify(module: nn.Module, source: BatchSource, training: Training) -> str:
    initial = [tensor.cpu().numpy() for tensor in module.state_dict().values()]
    return fingerprint(source.fingerprint(), training, module, *initial)
