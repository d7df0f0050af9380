"""A module with its optimiser on a device: the steps of training, and the state that they change."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.batches import UNLABELLED, Batch
from bandwise.networks.checkpoint import Tensors
from bandwise.networks.devices import number_format
from bandwise.networks.layers import BatchNorm
from bandwise.networks.training import Training

NORM_MOMENTUM = 0.1  # PyTorch's own


class Stepper:
    def __init__(self, module: nn.Module, training: Training, device: torch.device) -> None:
        self.module, self.training, self.device = module.to(device), training, device
        self.number_format = number_format(device, training.precision)
        self.optimiser = _optimiser(module, training)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.number_format == torch.float16)
        self.half_weights = _HalfWeights(module, self.number_format)
        self.norms = [layer for layer in module.modules() if isinstance(layer, BatchNorm)]
        self.classes = 0  # known after the first step

    def step(self, batch: Batch, number: int) -> Tensor:
        """Learn from one batch. Returns (loss, accuracy), left on the device so that a GPU need not wait."""
        for group in self.optimiser.param_groups:
            group["lr"] = self.training.rate(number)
        # BatchNorm's averages start at mean 0 and variance 1, which would still be most of them after a short run.
        for norm in self.norms:
            norm.momentum = max(NORM_MOMENTUM, 1 / (number + 1))
        scores, targets = self._scores(batch)
        loss = self._loss(scores, targets, "mean")
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self.half_weights.hand_back_gradients()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        truth = targets.argmax(1) if targets.is_floating_point() else targets
        accuracy = (scores.argmax(1) == truth).sum() / (truth != UNLABELLED).sum()
        return torch.stack([loss.detach(), accuracy])

    @torch.no_grad()
    def validate(self, batches: Iterable[Batch]) -> tuple[float, float] | tuple[None, None]:
        """Loss and accuracy, each averaged over the classes."""
        self.module.eval()
        rows = []
        for batch in batches:
            scores, truth = self._scores(batch)
            losses = self._loss(scores, truth, "none")
            rows.append(torch.stack([truth, losses, scores.argmax(1) == truth], -1)[truth != UNLABELLED])
        self.module.train()
        if not rows:
            return None, None
        table = torch.cat(rows).cpu()
        by_class = [table[table[:, 0] == label, 1:].mean(0) for label in table[:, 0].unique()]  # type: ignore[no-untyped-call]
        loss, accuracy = torch.stack(by_class).mean(0).tolist()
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

    def _loss(self, scores: Tensor, targets: Tensor, reduction: str) -> Tensor:
        smoothing = self.training.label_smoothing
        return functional.cross_entropy(
            scores, targets, ignore_index=UNLABELLED, reduction=reduction, label_smoothing=smoothing
        )

    def _scores(self, batch: Batch) -> tuple[Tensor, Tensor]:
        inputs, targets = (torch.as_tensor(part, device=self.device) for part in batch)
        mixed = self.number_format != torch.float32
        with torch.autocast(self.device.type, self.number_format if mixed else None, enabled=mixed):
            scores = torch.func.functional_call(self.module, self.half_weights.refreshed(), inputs)
        self.classes = scores.shape[1]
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
