"""A trained spectral network as ONNX nodes, with BatchNorm folded into the kernels."""

import numpy as np
import torch
from torch import nn

from bandwise.data import Floats
from bandwise.networks.inputs import InputMap
from bandwise.networks.layers import BatchNorm, ConvolutionBlock
from bandwise.networks.layout import LEAKY_SLOPE, Activation
from bandwise.networks.module import SpectralModule
from bandwise.runtime.graph import Graph, Tensor

# ONNX Runtime convolves one spectrum at a time. With few positions, one product for the batch is faster.
FEW_POSITIONS = 12


def add_features(graph: Graph, x: Tensor, input_map: InputMap, module: SpectralModule) -> Tensor:
    """From spectra to what the classification layer reads."""
    layout = module.layout
    x = input_map.add_to_graph(graph, x)
    if module.input_norm:
        scale, shift = norm_as_affine(module.input_norm)
        x = graph.affine(x, np.repeat(scale, layout.points), offset=shift)
    if layout.blocks:
        x = _add_blocks(graph, x, module)
    for layer in module.hidden:
        x = add_activation(graph, _add_dense(graph, x, layer), layout.activation)
    return x


def add_classifier(graph: Graph, features: Tensor, layer: nn.Linear) -> Tensor:
    """Probabilities from features. Nothing is folded across `features`, so this step can be replaced."""
    return graph.softmax(_add_dense(graph, features, layer))


def add_activation(graph: Graph, x: Tensor, activation: Activation) -> Tensor:
    if activation == "leaky-relu":
        return graph.op("LeakyRelu", x, alpha=LEAKY_SLOPE)
    return graph.op(activation.capitalize(), x)


def norm_as_affine(norm: BatchNorm) -> tuple[Floats, Floats]:
    """The scale and shift of each channel, as a trained BatchNorm applies them."""
    scale = as_array(norm.weight) / np.sqrt(as_array(norm.running_var) + norm.eps)
    return scale, as_array(norm.bias) - scale * as_array(norm.running_mean)


def as_array(tensor: torch.Tensor | None) -> Floats:
    assert tensor is not None
    return tensor.detach().numpy().astype(np.float64)


def _add_dense(graph: Graph, x: Tensor, layer: nn.Module) -> Tensor:
    assert isinstance(layer, nn.Linear)
    return graph.affine(x, as_array(layer.weight).T, offset=as_array(layer.bias))


def _add_blocks(graph: Graph, x: Tensor, module: SpectralModule) -> Tensor:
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
