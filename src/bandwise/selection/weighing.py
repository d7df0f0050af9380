"""One round of MLPW-SR's networks, trained together as one batched model. Needs PyTorch.

Steps are so small that autograd and the general trainer would spend a third of the time on
bookkeeping. So the gradients are written out, and all weights lie in one array for Adam.
"""

from collections.abc import Sequence
from itertools import islice, pairwise
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bandwise.classifiers.tuning import balanced_weights
from bandwise.data import Floats, Indices
from bandwise.networks.batches import draw_rows
from bandwise.networks.devices import choose_device, number_format
from bandwise.validation.splits import Split

HIDDEN = (256, 128)
INITIAL_REACH = 0.5
LEAK = 0.01
BATCH, EPOCH_STEPS = 64, 8
L2 = 1e-4


class Networks:
    """Independent networks, from (networks, n, bands) to (networks, n, classes).

    `layers` holds the selection weights and then the dense ones, in the number format of the products.
    """

    def __init__(
        self,
        selection: Floats,
        classes: int,
        rng: np.random.Generator,
        rate: float,
        device: torch.device,
        kind: torch.dtype,
    ) -> None:
        count, bands = selection.shape
        dense = [(count, *sides) for sides in pairwise((bands, *HIDDEN, classes))]
        shapes, bias_shapes = [(count, 1, bands), *dense], [(count, 1, shape[2]) for shape in dense]
        self._weights = torch.tensor(
            np.append(selection.astype(np.float32), _drawn(dense, rng)), device=device
        )
        biases = torch.tensor(_drawn(bias_shapes, rng), device=device)
        self._rounded = self._weights.to(kind)
        self._rounded_gradient = torch.empty_like(self._rounded)
        self._weights.grad = self._gradient = self._rounded_gradient.float()
        biases.grad = torch.empty_like(biases)
        self.selection = _parts(self._weights, shapes)[0][:, 0]
        self.layers, self._layer_gradients = (
            _parts(self._rounded, shapes),
            _parts(self._rounded_gradient, shapes),
        )
        self.biases, self._bias_gradients = _parts(biases, bias_shapes), _parts(biases.grad, bias_shapes)
        groups: list[dict[str, Any]] = [{"params": [self._weights], "weight_decay": L2}, {"params": [biases]}]
        self._optimiser = torch.optim.Adam(groups, rate, fused=True)

    def forward(self, x: Tensor) -> list[Tensor]:
        """The input of each dense layer, then the scores."""
        values = [x * self.layers[0]]
        for weights, bias in zip(self.layers[1:], self.biases, strict=True):
            values.append(torch.bmm(functional.leaky_relu_(values[-1], LEAK), weights).add_(bias.to(x.dtype)))
        return values

    def step(self, x: Tensor, targets: Tensor) -> None:
        """One step of Adam on each network's mean cross-entropy. `targets` is (n, classes), one-hot."""
        *inputs, scores = self.forward(x)
        gradient = ((scores.float().softmax(2) - targets) / len(targets)).to(x.dtype)
        for layer, taken in reversed(list(enumerate(inputs))):
            self._bias_gradients[layer].copy_(gradient.sum(1, keepdim=True))
            torch.bmm(taken.mT, gradient, out=self._layer_gradients[layer + 1])
            gradient = torch.bmm(gradient, self.layers[layer + 1].mT)
            gradient = torch.ops.aten.leaky_relu_backward(gradient, taken, LEAK, self_is_result=True)
        torch.sum(gradient * x, 1, keepdim=True, out=self._layer_gradients[0])
        self._gradient.copy_(
            self._rounded_gradient
        )  # in float32, both copies are of an array onto itself: free
        self._optimiser.step()
        self._rounded.copy_(self._weights)


def _drawn(shapes: Sequence[tuple[int, ...]], rng: np.random.Generator) -> Floats:
    return (2 * rng.random(sum(map(prod, shapes)), dtype=np.float32) - 1) * INITIAL_REACH


def _parts(flat: Tensor, shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    pieces = flat.split_with_sizes([prod(shape) for shape in shapes])
    return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]


def initial_selection(networks: int, bands: int, rng: np.random.Generator) -> Floats:
    """Weights within ±0.5 whose sizes have the same sum for every band, so that none has a head start."""
    sizes = np.tile((np.arange(networks)[:, None] + 0.5) / networks * INITIAL_REACH, bands)
    return rng.permuted(sizes, axis=0) * rng.choice([-1, 1], sizes.shape)


def band_weights(
    X: Floats,
    y: Indices,
    split: Split,
    rate: float,
    rng: np.random.Generator,
    networks: int,
    epochs: int,
    device: str,
) -> tuple[Floats, float]:
    """Each network's selection weights (networks, bands) at its best validation epoch, and their mean accuracy."""
    fitting, checking = split
    place = choose_device(device)
    # Not float16, whose gradients would need scaling.
    kind = torch.bfloat16 if number_format(place, "mixed") == torch.bfloat16 else torch.float32
    orders = rng.permuted(np.tile(np.arange(X.shape[1]), (networks, 1)), axis=1)
    initial = np.take_along_axis(initial_selection(networks, X.shape[1], rng), orders, axis=1)
    model = Networks(initial, y.max() + 1, rng, rate, place, kind)
    shuffled = torch.tensor(X[:, orders]).to(place, kind).transpose(0, 1).contiguous()
    targets = functional.one_hot(torch.tensor(y, device=place)).float()
    held_out, shares = shuffled[:, checking], balanced_weights(y[checking])
    batches = (fitting[rows] for rows in draw_rows(y[fitting], BATCH, rng, balance=True))
    best, kept = np.zeros(networks), np.empty(orders.shape)
    for _ in range(epochs):
        for rows in torch.tensor(np.stack(list(islice(batches, EPOCH_STEPS))), device=place):
            model.step(shuffled.index_select(1, rows), targets[rows])
        accuracy = (model.forward(held_out)[-1].argmax(2).cpu().numpy() == y[checking]) @ shares
        improved = accuracy >= best - 1e-9
        best[improved], kept[improved] = accuracy[improved], model.selection.cpu().numpy()[improved]
    return np.take_along_axis(kept, orders.argsort(axis=1), axis=1), float(best.mean())
