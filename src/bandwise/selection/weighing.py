"""One round of MLPW-SR's networks, trained together as one batched model. Needs PyTorch."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.classifiers.tuning import balanced_weights
from bandwise.data import Floats, Indices
from bandwise.networks.batches import Batch, draw_rows, fingerprint
from bandwise.networks.trainer import train
from bandwise.networks.training import Epoch, Training
from bandwise.validation.splits import Split

HIDDEN = (256, 128)
INITIAL_REACH = 0.5
BATCH, EPOCH_STEPS = 64, 8
L2 = 1e-4


class Networks(nn.Module):
    """Independent networks: (networks, n, bands) to scores (n, classes, networks)."""

    def __init__(self, selection: Floats, classes: int, rng: np.random.Generator) -> None:
        super().__init__()
        count, bands = selection.shape
        self.selection = nn.Parameter(torch.tensor(selection[:, None], dtype=torch.float32))
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in pairwise((bands, *HIDDEN, classes)):
            uniform = rng.random((count, inputs, outputs), dtype=np.float32)
            self.weights.append(torch.from_numpy((2 * uniform - 1) * INITIAL_REACH))
            self.biases.append(torch.zeros(count * outputs))  # flat, so that the trainer spares it L2

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.selection
        for weights, bias in zip(self.weights, self.biases, strict=True):
            x = torch.baddbmm(bias.view(len(x), 1, -1), functional.leaky_relu_(x), weights)
        return x.permute(1, 2, 0)


@dataclass(frozen=True)
class ShuffledBands:
    """Class-balanced batches, which each network sees with the bands in its own order."""

    X: Floats  # (networks, n, bands)
    y: Indices

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        for rows in draw_rows(self.y, size, rng, balance=True):
            yield self.X.take(rows, axis=1), np.repeat(self.y[rows, None], len(self.X), axis=1)

    def validation_batches(self) -> Iterator[Batch]:
        return iter(())  # each network has its own best epoch, which `band_weights` follows

    def fingerprint(self) -> str:
        return fingerprint(self.X, self.y)


def initial_selection(networks: int, bands: int, rng: np.random.Generator) -> Floats:
    """Weights within ±0.5 whose sizes have the same sum for every band, so that none has a head start."""
    sizes = np.tile((np.arange(networks)[:, None] + 0.5) / networks * INITIAL_REACH, bands)
    return rng.permuted(sizes, axis=0) * rng.choice([-1, 1], sizes.shape)


def band_weights(
    X: Floats, y: Indices, split: Split, networks: int, epochs: int, rng: np.random.Generator, device: str
) -> Floats:
    """(networks, bands): each network's selection weights at its best validation epoch."""
    fitting, checking = split
    orders = rng.permuted(np.tile(np.arange(X.shape[1]), (networks, 1)), axis=1)
    initial = np.take_along_axis(initial_selection(networks, X.shape[1], rng), orders, axis=1)
    module, shuffled = Networks(initial, y.max() + 1, rng), X[:, orders].transpose(1, 0, 2)
    held_out, shares = torch.from_numpy(shuffled.take(checking, axis=1)), balanced_weights(y[checking])
    best, kept = np.zeros(networks), np.empty(orders.shape)

    @torch.no_grad()
    def keep_best(epoch: Epoch) -> None:
        predicted = module(held_out.to(module.selection.device)).argmax(1).cpu().numpy()
        accuracy = shares @ (predicted == y[checking, None])
        improved = accuracy >= best - 1e-9
        best[improved] = accuracy[improved]
        kept[improved] = module.selection[:, 0].detach().cpu().numpy()[improved]

    training = Training(
        steps=epochs * EPOCH_STEPS,
        epoch_steps=EPOCH_STEPS,
        batch_size=BATCH,
        l2=L2 / networks,  # the loss is the mean over the networks
        precision="mixed",
        seed=int(rng.integers(2**31)),
    )
    source = ShuffledBands(shuffled.take(fitting, axis=1), y[fitting])
    train(module, source, training, device=device, on_epoch=keep_best)
    return np.take_along_axis(kept, orders.argsort(axis=1), axis=1)
