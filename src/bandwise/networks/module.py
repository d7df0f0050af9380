"""The PyTorch module of every spectral network, and its ONNX nodes.

Values are (n, length, channels), so that a window is one run of memory.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.data import Floats
from bandwise.networks.devices import HAS_ONEDNN
from bandwise.networks.inputs import InputMap
from bandwise.networks.layout import LEAKY_SLOPE, Activation, Convolution1D, Initialisation, Layout
from bandwise.runtime.graph import Graph
from bandwise.runtime.graph import Tensor as Node

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d

LARGE_MATRIX = 2**20
IMAGES = 16  # with fewer, PyTorch on one thread does not hand a 1 × 1 convolution to oneDNN
# ONNX Runtime convolves one spectrum at a time. With few positions, one product for the batch is faster.
FEW_POSITIONS = 12

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky-relu": lambda: nn.LeakyReLU(LEAKY_SLOPE),
    "elu": nn.ELU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
}


class SpectralModule(nn.Module):
    """(n, points) spectra to (n, classes) scores."""

    def __init__(self, layout: Layout, classes: int) -> None:
        super().__init__()
        self.layout = layout
        channels = [1, *(block.channels for block in layout.blocks)]
        widths = [layout.flat_width(), *layout.hidden]
        self.input_norm = nn.BatchNorm1d(1) if layout.input_norm else None
        blocks = [
            ConvolutionBlock(channels[at], one, layout.activation) for at, one in enumerate(layout.blocks)
        ]
        self.blocks = nn.Sequential(*blocks)
        self.hidden = nn.ModuleList(Dense(widths[at], units) for at, units in enumerate(layout.hidden))
        self.activation = ACTIVATIONS[layout.activation]()
        self.dropout = nn.Dropout(layout.dropout)
        self.classifier = nn.Linear(widths[-1], classes)
        for layer in self.modules():
            if isinstance(layer, ConvolutionBlock | nn.Linear):
                initialise(layer.weight, layer.bias, layout.initialisation)

    def forward(self, spectra: Tensor) -> Tensor:
        if self.input_norm:
            spectra = self.input_norm(spectra.unsqueeze(1)).squeeze(1)
        x = self.blocks(spectra.unsqueeze(2)).flatten(1)
        for layer in self.hidden:
            x = self.dropout(self.activation(layer(x)))
        return self.classifier(x)


class ConvolutionBlock(nn.Module):
    """Computes what Conv1d, BatchNorm1d, an activation and MaxPool1d do in turn."""

    def __init__(self, inputs: int, block: Convolution1D, activation: Activation) -> None:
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
        images = functional.conv2d(_as_image(x), _as_image(self.weight), self.bias, stride, padding)
        return _from_image(images)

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
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (difference,) = context.saved_tensors
        pairs = difference.shape[1]
        result = gradient.new_empty(len(gradient), gradient.shape[1] + pairs, gradient.shape[2])
        first, second = result[:, : 2 * pairs : 2], result[:, 1::2]
        # ReLU's own step back: the gradient where `difference` is positive, and zero elsewhere.
        torch.ops.aten.threshold_backward(gradient[:, :pairs], difference, 0, grad_input=second)
        torch.sub(gradient[:, :pairs], second, out=first)
        result[:, 2 * pairs :] = gradient[:, pairs:]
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
    images, kernels = _as_image(weight.view(IMAGES, -1, inputs)), _as_image(x.reshape(-1, 1, inputs))
    product = functional.conv2d(images, kernels)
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


def add_features(graph: Graph, x: Node, input_map: InputMap, module: SpectralModule) -> Node:
    """From spectra to what the classification layer reads."""
    layout = module.layout
    x = input_map.add_to_graph(graph, x)
    if module.input_norm:
        scale, shift = norm_as_affine(module.input_norm)
        x = graph.affine(x, np.repeat(scale, layout.points), offset=shift)
    if layout.blocks:
        x = _add_blocks(graph, x, module)
    for layer in module.hidden:
        x = add_activation(graph, add_dense(graph, x, layer), layout.activation)
    return x


def add_activation(graph: Graph, x: Node, activation: Activation) -> Node:
    if activation == "leaky-relu":
        return graph.op("LeakyRelu", x, alpha=LEAKY_SLOPE)
    return graph.op(activation.capitalize(), x)


def norm_as_affine(norm: BatchNorm) -> tuple[Floats, Floats]:
    """The scale and shift of each channel, as a trained BatchNorm applies them."""
    scale = as_array(norm.weight) / np.sqrt(as_array(norm.running_var) + norm.eps)
    return scale, as_array(norm.bias) - scale * as_array(norm.running_mean)


def as_array(tensor: Tensor | None) -> Floats:
    assert tensor is not None
    return tensor.detach().numpy().astype(np.float64)


def add_dense(graph: Graph, x: Node, layer: nn.Module) -> Node:
    assert isinstance(layer, nn.Linear)
    return graph.affine(x, as_array(layer.weight).T, offset=as_array(layer.bias))


def _add_blocks(graph: Graph, x: Node, module: SpectralModule) -> Node:
    """(n, length) to (n, positions × channels)."""
    layout = module.layout
    lengths = layout.lengths_read()
    if lengths[0] < layout.points:
        x = graph.op("Slice", x, [0], [lengths[0]], [1])
    # Only 2D convolutions get ONNX Runtime's blocked layout and fused activations.
    x, channels, is_image = graph.op("Reshape", x, [-1, 1, 1, lengths[0]]), 1, True
    for layer, length in zip(module.blocks, lengths, strict=False):
        assert isinstance(layer, ConvolutionBlock)
        block, (kernels, bias) = layer.block, _folded(layer)
        positions = block.convolved_length(length)
        if block.pool or positions > FEW_POSITIONS:
            pads = [0, block.padding] * 2
            kernels = kernels.transpose(0, 2, 1)[:, :, None]
            x = graph.op("Conv", x, kernels, bias, strides=[1, block.stride], pads=pads)
        else:
            if is_image:
                x, is_image = graph.op("Transpose", x, perm=[0, 2, 3, 1]), False
            if positions > 1:
                taps = block.stride * np.arange(positions)[:, None] + np.arange(block.kernel)
                x = graph.op("Gather", graph.op("Reshape", x, [-1, length, channels]), taps.ravel(), axis=1)
            x = graph.op("Reshape", x, [-1, block.kernel * channels])
            x = graph.op("Gemm", x, kernels.reshape(block.channels, -1).T, bias)
        x, channels = add_activation(graph, x, layout.activation), block.channels
        if block.pool:
            x = graph.op("MaxPool", x, kernel_shape=[1, 2], strides=[1, 2], pads=[0, 0, 0, positions % 2])
    if is_image:
        x = graph.op("Transpose", x, perm=[0, 2, 3, 1])
    return graph.op("Reshape", x, [-1, layout.flat_width()])


def _folded(layer: ConvolutionBlock) -> tuple[Floats, Floats]:
    if layer.norm is None:
        return as_array(layer.weight), as_array(layer.bias)
    scale, shift = norm_as_affine(layer.norm)
    return as_array(layer.weight) * scale[:, None, None], shift
