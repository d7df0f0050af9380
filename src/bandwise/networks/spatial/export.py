"""A trained spatial network as ONNX nodes, with BatchNorm folded into the kernels.

Inside, values are (n, channels, positions, lines, samples), without the positions in a 2D network.
"""

from dataclasses import dataclass

from torch import nn

from bandwise.networks.export import add_activation, as_array, norm_as_affine
from bandwise.networks.layout import Activation
from bandwise.networks.spatial.module import (
    BranchBlock,
    ConvolutionLayer,
    MaxPoolLayer,
    MeanPoolLayer,
    ResidualBlock,
    SpatialModule,
)
from bandwise.runtime.graph import Graph, Tensor


def add_features(graph: Graph, tiles: Tensor, module: SpatialModule) -> Tensor:
    """From (n, lines, samples, length) to the features of each whole window, (n, lines, samples, width)."""
    x, solid = graph.op("Transpose", tiles, perm=[0, 3, 1, 2]), module.layout.start.channels == 1
    writer = _Writer(graph, module.layout.activation, solid)
    x = writer.add(graph.op("Unsqueeze", x, [1]) if solid else x, module.layers)
    return graph.op("Transpose", x, perm=[0, 2, 3, 1])


def cropped(graph: Graph, x: Tensor, rim: int, axes: list[int]) -> Tensor:
    return graph.op("Slice", x, [rim, rim], [-rim, -rim], axes) if rim else x


@dataclass
class _Writer:
    graph: Graph
    activation: Activation
    solid: bool  # whether the values still have an axis of positions

    def add(self, x: Tensor, module: nn.Module) -> Tensor:
        op = self.graph.op
        match module:
            case nn.Sequential():
                for part in module:
                    x = self.add(x, part)
            case ConvolutionLayer():
                x = self._convolution(x, module)
            case MaxPoolLayer(layer=layer):
                shape = self._sizes(layer.taps, layer.side)
                x = op("MaxPool", x, kernel_shape=shape, **self._steps(layer.taps, layer.stride))
            case MeanPoolLayer(side=side):
                x = self._flat(x)
                x = op("AveragePool", x, kernel_shape=[side, side]) if side > 1 else x
            case ResidualBlock():
                shortcut = self.add(cropped(self.graph, x, module.rim, [-2, -1]), module.shortcut)
                x = self._activate(op("Add", self.add(x, module.body), shortcut))
            case BranchBlock():
                inputs = [cropped(self.graph, x, rim, [-2, -1]) for rim in module.rims]
                x = op("Concat", *map(self.add, inputs, module.paths), axis=1)
            case _:
                assert isinstance(module, nn.Dropout)
        return x

    def _convolution(self, x: Tensor, module: ConvolutionLayer) -> Tensor:
        layer, (scale, shift) = module.layer, norm_as_affine(module.norm)
        kernels = as_array(module.weight).transpose(0, 4, 3, 1, 2) * scale[:, None, None, None, None]
        kernels = kernels if self.solid else kernels[:, :, 0]
        x = self.graph.op("Conv", x, kernels, shift, **self._steps(layer.taps, layer.stride))
        return x if layer.linear else self._activate(x)

    def _activate(self, x: Tensor) -> Tensor:
        if self.activation != "elu":
            return add_activation(self.graph, x, self.activation)
        # ONNX Runtime's Elu is not vectorised: these five operators take a third of its time.
        op = self.graph.op
        positive = op("Relu", x)
        return op("Add", positive, op("Sub", op("Exp", op("Sub", x, positive)), 1.0))

    def _flat(self, x: Tensor) -> Tensor:
        if not self.solid:
            return x
        op, self.solid = self.graph.op, False
        shape = op("Concat", [0, -1], op("Shape", x, start=3), axis=0)
        return op("Reshape", op("Transpose", x, perm=[0, 2, 1, 3, 4]), shape)

    def _sizes(self, spectral: int, spatial: int) -> list[int]:
        return [spectral] * self.solid + [spatial, spatial]

    def _steps(self, taps: int, stride: int) -> dict[str, list[int]]:
        return {"strides": self._sizes(stride, 1), "pads": self._sizes(taps // 2, 0) * 2}
