"""A trained spatial network as ONNX nodes, with BatchNorm folded into the kernels.

Only 2D convolutions get ONNX Runtime's blocked layout and fused activations, so there are no others.
"""

from dataclasses import dataclass

import numpy as np
from torch import nn

from bandwise.data import Floats
from bandwise.networks.export import add_activation, as_array, norm_as_affine
from bandwise.networks.layout import Activation
from bandwise.networks.spatial.layout import Convolution, MaxPool
from bandwise.networks.spatial.module import (
    BranchBlock,
    ConvolutionLayer,
    MaxPoolLayer,
    MeanPoolLayer,
    ResidualBlock,
    SpatialModule,
)
from bandwise.runtime.graph import Graph, Tensor

END = 2**62  # of any slice


def add_features(graph: Graph, tiles: Tensor, module: SpatialModule) -> Tensor:
    """From (n, lines, samples, length) to the features of each whole window, (n, lines, samples, width)."""
    layout, layers = module.layout, list(module.layers)
    x = graph.op("Transpose", tiles, perm=[0, 3, 1, 2])
    if layout.start.positions > 1:
        pool = next(at for at, layer in enumerate(layers) if isinstance(layer, MeanPoolLayer))
        strips = _Strips(graph, layout.activation, graph.op("Shape", tiles, start=2, end=3))
        x = strips.add(graph.op("Reshape", x, [0, 1, layout.start.positions, -1]), *layers[:pool])
        end = layout.start.after(*layout.layers[:pool])
        x, layers = strips.as_image(x, end.channels * end.positions, end.reach), layers[pool:]
    return graph.op("Transpose", _Images(graph, layout.activation).add(x, *layers), perm=[0, 2, 3, 1])


@dataclass
class _Images:
    """Layers on (n, channels, lines, samples)."""

    graph: Graph
    activation: Activation

    def add(self, x: Tensor, *modules: nn.Module) -> Tensor:
        op = self.graph.op
        for module in modules:
            match module:
                case nn.Sequential():
                    x = self.add(x, *module)
                case ConvolutionLayer(layer=layer):
                    scale, shift = norm_as_affine(module.norm)
                    kernels = np.einsum("olsti,o->oitls", as_array(module.weight), scale)
                    x = self._convolve(x, layer, kernels, shift)
                    x = x if layer.linear else self._activate(x)
                case MaxPoolLayer(layer=pool):
                    x = self._pool(x, pool)
                case MeanPoolLayer(side=side, width=width):
                    # Unlike AveragePool, a convolution of each channel stays in the blocked layout.
                    for shape in [(side, 1), (1, side)] * (side > 1):
                        x = op("Conv", x, np.full((width, 1, *shape), 1 / side), group=width)
                case ResidualBlock():
                    shortcut = self.add(self._crop(x, module.rim) if module.rim else x, module.shortcut)
                    x = self._activate(op("Add", self.add(x, module.body), shortcut))
                case BranchBlock():
                    inputs = [self._crop(x, rim) if rim else x for rim in module.rims]
                    x = op("Concat", *map(self.add, inputs, module.paths), axis=1)
                case _:
                    assert isinstance(module, nn.Dropout)
        return x

    def _activate(self, x: Tensor) -> Tensor:
        if self.activation != "elu":
            return add_activation(self.graph, x, self.activation)
        # ONNX Runtime's Elu is not vectorised: these five operators take a third of its time.
        op = self.graph.op
        negative = op("Clip", x, None, 0.0)
        return op("Add", op("Sub", x, negative), op("Sub", op("Exp", negative), 1.0))

    def _convolve(self, x: Tensor, layer: Convolution, kernels: Floats, bias: Floats) -> Tensor:
        return self.graph.op("Conv", x, kernels[:, :, layer.taps // 2], bias)

    def _pool(self, x: Tensor, layer: MaxPool) -> Tensor:
        return self.graph.op("MaxPool", x, kernel_shape=[layer.side] * 2)

    def _crop(self, x: Tensor, rim: int) -> Tensor:
        return self.graph.op("Slice", x, [rim] * 2, [-rim] * 2, [2, 3])


@dataclass
class _Strips(_Images):
    """3D layers on (n, channels, positions, pixels), with a tile's lines laid end to end.

    Lines keep their length. What a convolution wraps round from the next line is cut off at the end.
    """

    samples: Tensor  # the length of a line

    def as_image(self, x: Tensor, channels: int, reach: int) -> Tensor:
        op = self.graph.op
        image = op("Reshape", x, op("Concat", [0, channels, -1], self.samples, axis=0))
        return op("Slice", image, [0], [-2 * reach], [3])

    def _convolve(self, x: Tensor, layer: Convolution, kernels: Floats, bias: Floats) -> Tensor:
        """The lines under the kernel become channels."""
        rest = layer.side - 1
        if rest:
            x = self.graph.op(
                "Concat", *(self._without(x, at, rest - at) for at in range(layer.side)), axis=1
            )
        kernels = np.concatenate(np.moveaxis(kernels, 3, 0), axis=1)
        pads = [layer.taps // 2, 0, layer.taps // 2, rest]
        return self.graph.op("Conv", x, kernels, bias, strides=[layer.stride, 1], pads=pads)

    def _pool(self, x: Tensor, layer: MaxPool) -> Tensor:
        assert layer.side == 1
        pads = [layer.taps // 2, 0] * 2
        return self.graph.op("MaxPool", x, kernel_shape=[layer.taps, 1], strides=[layer.stride, 1], pads=pads)

    def _crop(self, x: Tensor, rim: int) -> Tensor:
        return self._without(x, rim, rim, shift=rim)

    def _without(self, x: Tensor, first_lines: int, last_lines: int, shift: int = 0) -> Tensor:
        op = self.graph.op
        start, stop = (
            op("Add", op("Mul", self.samples, [lines]), [shift]) for lines in (first_lines, -last_lines)
        )
        return op("Slice", x, start, stop if last_lines else [END], [3])
