"""Fast layers for spectra. Values are (n, length, channels), so that a window is one run of memory."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.devices import HAS_ONEDNN
from bandwise.networks.layout import LEAKY_SLOPE, Activation, Block, Initialisation

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d

LARGE_MATRIX = 2**20
IMAGES = 16  # with fewer, PyTorch on one thread does not hand a 1 × 1 convolution to oneDNN

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky-relu": lambda: nn.LeakyReLU(LEAKY_SLOPE),
    "elu": nn.ELU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
}


class ConvolutionBlock(nn.Module):
    """Computes what Conv1d, BatchNorm1d, an activation and MaxPool1d do in turn."""

    def __init__(self, inputs: int, block: Block, activation: Activation) -> None:
        super().__init__()
        self.block = block
        self.weight = nn.Parameter(torch.empty(block.channels, block.kernel, inputs))
        # BatchNorm would subtract a bias again.
        self.bias = None if block.batch_norm else nn.Parameter(torch.empty(block.channels))
        self.norm = nn.BatchNorm1d(block.channels) if block.batch_norm else None
        self.activation = ACTIVATIONS[activation]()

    def forward(self, x: Tensor) -> Tensor:
        x = self._multiply_windows(x) if self._product_is_faster(x) else self._convolve(x)
        if self.norm:
            x = self.norm(x.flatten(0, 1)).view_as(x)
        if self.block.pool:
            # Every activation is increasing, so it can follow the pool and see half the values.
            x = _pool(x)
        return self.activation(x)

    def extra_repr(self) -> str:
        return repr(self.block)

    def _product_is_faster(self, x: Tensor) -> bool:
        """A CPU convolution repacks its kernels at each call, which costs most where positions are few."""
        positions = len(x) * self.block.convolved_length(x.shape[1])
        enough = self.block.channels * (1 if x.dtype == torch.float32 else 2)
        return x.is_cpu and positions < enough

    def _convolve(self, x: Tensor) -> Tensor:
        stride, padding = (1, self.block.stride), (0, self.block.padding)
        return _from_image(
            functional.conv2d(_as_image(x), _as_image(self.weight), self.bias, stride, padding)
        )

    def _multiply_windows(self, x: Tensor) -> Tensor:
        block = self.block
        span = (block.convolved_length(x.shape[1]) - 1) * block.stride + 1
        if block.padding:
            x = functional.pad(x, (0, 0, block.padding, block.padding))
        windows = torch.cat([x[:, tap : tap + span : block.stride] for tap in range(block.kernel)], dim=2)
        return _linear(windows, self.weight.flatten(1), self.bias)


def _pool(x: Tensor) -> Tensor:
    if x.is_cpu:
        return _PairMaximum.apply(x)  # type: ignore[no-untyped-call]
    return _from_image(functional.max_pool2d(_as_image(x), (1, 2), ceil_mode=True))


class _PairMaximum(torch.autograd.Function):
    """MaxPool1d(2, ceil_mode=True) to the bit, without the 64-bit indices that take most of its time on a CPU."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        pairs = x.shape[1] // 2
        first, second = x[:, : 2 * pairs : 2], x[:, 1::2]
        result = x.new_empty(len(x), x.shape[1] - pairs, x.shape[2])
        torch.maximum(first, second, out=result[:, :pairs])
        result[:, pairs:] = x[:, 2 * pairs :]
        if context.needs_input_grad[0]:
            context.save_for_backward(second - first)
        return result

    @staticmethod
    def backward(context: Any, slope: Tensor) -> Tensor:
        (rise,) = context.saved_tensors
        pairs = rise.shape[1]
        result = slope.new_empty(len(slope), slope.shape[1] + pairs, slope.shape[2])
        first, second = result[:, : 2 * pairs : 2], result[:, 1::2]
        # ReLU's own step back: the slope where `rise` is positive, and zero elsewhere.
        torch.ops.aten.threshold_backward(slope[:, :pairs], rise, 0, grad_input=second)
        torch.sub(slope[:, :pairs], second, out=first)
        result[:, 2 * pairs :] = slope[:, pairs:]
        return result


class Dense(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight, self.bias)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`functional.linear`, with a faster way for a large float32 matrix on a CPU.

    oneDNN's convolution uses the widest vectors of any processor, and MKL's product does not. The matrix plays
    the image and the batch the kernels, because only kernels are repacked.
    """
    outputs, inputs = weight.shape
    large = weight.numel() >= LARGE_MATRIX and outputs % IMAGES == 0
    if not (large and weight.dtype == torch.float32 and x.is_cpu and HAS_ONEDNN):
        return functional.linear(x, weight, bias)
    product = functional.conv2d(
        _as_image(weight.view(IMAGES, -1, inputs)), _as_image(x.reshape(-1, 1, inputs))
    )
    result = _from_image(product).flatten(0, 1).T.contiguous().view(*x.shape[:-1], outputs)
    return result if bias is None else result + bias


def initialise(weight: Tensor, bias: Tensor | None, method: Initialisation) -> None:
    """MSRA (He et al., 2015), Xavier (Glorot and Bengio, 2010), or PyTorch's own ±1 / √fan-in.

    `weight` is (outputs, inputs), or (outputs, taps, inputs).
    """
    fan_in, fan_out = weight[0].numel(), weight[..., 0].numel()
    if method == "msra":
        nn.init.normal_(weight, std=math.sqrt(2 / fan_in))
    else:
        bound = math.sqrt(6 / (fan_in + fan_out) if method == "xavier" else 1 / fan_in)
        nn.init.uniform_(weight, -bound, bound)
    if bias is not None:
        bound = math.sqrt(1 / fan_in) if method == "uniform" else 0.0
        nn.init.uniform_(bias, -bound, bound)


def _as_image(x: Tensor) -> Tensor:
    """A channels-last view, (n, channels, 1, length)."""
    return x.unsqueeze(1).permute(0, 3, 1, 2)


def _from_image(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).squeeze(1)
