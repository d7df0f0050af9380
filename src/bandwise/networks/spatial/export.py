"""A trained spatial network as ONNX nodes, with BatchNorm folded into the kernels.

Only 2D convolutions get ONNX Runtime's blocked layout, and the sums and activations after them for free.
So there are no others, and cropping and averaging are convolutions too.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from torch import nn

from bandwise.data import Floats
from bandwise.networks.export import add_activation, as_array, norm_as_affine
from bandwise.networks.layout import Activation
from bandwise.networks.spatial.layout import Convolution, MaxPool, Residual, SpatialLayout
from bandwise.networks.spatial.module import (
    BranchBlock,
    ConvolutionLayer,
    MaxPoolLayer,
    MeanPoolLayer,
    ResidualBlock,
    SpatialModule,
)
from bandwise.runtime.graph import Graph, Tensor

Images = list[Tensor]


def add_network(graph: Graph, tiles: Tensor, module: SpatialModule) -> tuple[Tensor, Tensor]:
    """From (n, lines, samples, length) to the features and the probabilities of each whole window."""
    op, layout, layers = graph.op, module.layout, list(module.layers)
    images = [op("Transpose", tiles, perm=[0, 3, 1, 2])]
    planes = _Planes(graph, layout.activation)
    if layout.start.positions > 1:
        # ELU takes several passes, so it waits until the stem's pool, which keeps the order of values, is
        # done and each position is an image that fits the cache.
        late = layout.activation == "elu"
        spectral = layout.layers[: _spectral_layers(layout, stem_only=late)]
        spectra = op("Reshape", images[0], [0, 1, layout.start.positions, -1])
        [spectra] = _Spectra(graph, None if late else layout.activation).add(
            [spectra], *layers[: len(spectral)]
        )
        count, layers = layout.start.after(*spectral).positions, layers[len(spectral) :]
        shape = op("Concat", [0, 0], op("Shape", tiles, start=1, end=3), axis=0)
        images = [
            op("Reshape", part, shape)
            for part in graph.ops("Split", count, spectra, axis=2, num_outputs=count)
        ]
        images = list(map(planes.activate, images)) if late else images
    [image] = planes.add(images, *layers)
    features = op("Transpose", image, perm=[0, 2, 3, 1])
    # The module lays its features out channel by channel, and the graph position by position.
    weights, bias = as_array(module.classifier.weight), as_array(module.classifier.bias)
    positions = next(layer.positions for layer in layers if isinstance(layer, MeanPoolLayer))
    weights = weights.reshape(len(bias), -1, positions).T.reshape(-1, len(bias))
    return features, graph.softmax(graph.affine(features, weights, offset=bias))


def _spectral_layers(layout: SpatialLayout, stem_only: bool) -> int:
    """How many of the first layers see one pixel at a time. The stem is one convolution and any pool."""
    return next(
        at
        for at, layer in enumerate(layout.layers)
        if layout.start.after(layer).reach or (stem_only and isinstance(layer, Residual))
    )


@dataclass
class _Planes:
    """Layers on one image (n, channels, lines, samples) for each position along the spectrum."""

    graph: Graph
    activation: Activation | None

    def add(self, x: Images, *modules: nn.Module) -> Images:
        op = self.graph.op
        for module in modules:
            match module:
                case nn.Sequential():
                    x = self.add(x, *module)
                case ConvolutionLayer(layer=layer):
                    scale, shift = norm_as_affine(module.norm)
                    kernels = np.einsum("olsti,o->oitls", as_array(module.weight), scale)
                    x = self._convolve(x, layer, kernels, shift)
                    x = x if layer.linear else list(map(self.activate, x))
                case MaxPoolLayer(layer=pool):
                    x = [self._pool(image, pool) for image in x]
                case MeanPoolLayer(side=side, channels=channels):
                    for shape in [(side, 1), (1, side)] * (side > 1):
                        x = self._filter(x, channels, np.full(shape, 1 / side))
                    x = [op("Concat", *x, axis=1)] if len(x) > 1 else x
                case ResidualBlock():
                    shortcut = self.add(self._crop(x, module.channels, module.rim), module.shortcut)
                    pairs = zip(self.add(x, module.body), shortcut, strict=True)
                    x = [self.activate(op("Add", *pair)) for pair in pairs]
                case BranchBlock():
                    paths = map(
                        self.add, (self._crop(x, module.channels, rim) for rim in module.rims), module.paths
                    )
                    x = [op("Concat", *parts, axis=1) for parts in zip(*paths, strict=True)]
                case _:
                    assert isinstance(module, nn.Dropout)
        return x

    def activate(self, x: Tensor) -> Tensor:
        if self.activation is None:
            return x
        if self.activation != "elu":
            return add_activation(self.graph, x, self.activation)
        # ONNX Runtime's Elu is not vectorised: these four operators are faster.
        op = self.graph.op
        return op("Max", x, op("Sub", op("Exp", op("Clip", x, None, 0.0)), 1.0))

    def _convolve(self, x: Images, layer: Convolution, kernels: Floats, bias: Floats) -> Images:
        """A sum over the taps, without those that would read the spectrum's padding."""
        op, middle = self.graph.op, layer.taps // 2

        def terms(centre: int) -> Images:
            taps = [tap for tap in range(layer.taps) if 0 <= centre + tap - middle < len(x)]
            return [
                op("Conv", x[centre + tap - middle], kernels[:, :, tap], *[bias][: tap == middle])
                for tap in taps
            ]

        return [reduce(partial(op, "Add"), terms(centre)) for centre in range(0, len(x), layer.stride)]

    def _pool(self, x: Tensor, layer: MaxPool) -> Tensor:
        return self.graph.op("MaxPool", x, kernel_shape=[layer.side] * 2)

    def _crop(self, x: Images, channels: int, rim: int) -> Images:
        return self._filter(x, channels, np.pad([[1.0]], 1), rim) if rim else x

    def _filter(self, x: Images, channels: int, kernel: Floats, dilation: int = 1) -> Images:
        kernels = np.tile(kernel, (channels, 1, 1, 1))
        return [
            self.graph.op("Conv", image, kernels, group=channels, dilations=[dilation] * 2) for image in x
        ]


class _Spectra(_Planes):
    """Layers that see one pixel at a time, on one image (n, channels, positions, pixels)."""

    def _convolve(self, x: Images, layer: Convolution, kernels: Floats, bias: Floats) -> Images:
        return [self.graph.op("Conv", *x, kernels[..., 0], bias, **_along_spectrum(layer))]

    def _pool(self, x: Tensor, layer: MaxPool) -> Tensor:
        return self.graph.op("MaxPool", x, **_along_spectrum(layer))


def _along_spectrum(layer: Convolution | MaxPool) -> dict[str, list[int]]:
    return {"kernel_shape": [layer.taps, 1], "strides": [layer.stride, 1], "pads": [layer.taps // 2, 0] * 2}
