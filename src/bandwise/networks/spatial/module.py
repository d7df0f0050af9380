"""The PyTorch module of every spatial network, and its ONNX nodes.

The module's values are (n, lines, samples, positions, channels). Only 2D convolutions get ONNX Runtime's
blocked layout and fused sums and activations, so the graph has no others, and crops and averages with them too.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.data import Floats
from bandwise.networks.layout import Activation
from bandwise.networks.module import ACTIVATIONS, add_activation, as_array, initialise, norm_as_affine
from bandwise.networks.spatial import layout as plan
from bandwise.networks.spatial.layout import Extent, Layers, SpatialLayout
from bandwise.runtime.graph import Graph
from bandwise.runtime.graph import Tensor as Node

Images = list[Node]


class ConvolutionLayer(nn.Module):
    """Computes what Conv3d, BatchNorm3d and an activation do in turn, in the cheapest form that fits."""

    def __init__(self, layer: plan.Convolution, extent: Extent, activation: Activation) -> None:
        super().__init__()
        self.layer = layer
        self.weight = nn.Parameter(
            torch.empty(layer.channels, layer.side, layer.side, layer.taps, extent.channels)
        )
        self.norm = nn.BatchNorm1d(layer.channels)
        self.activation = nn.Identity() if layer.linear else ACTIVATIONS[activation]()

    def forward(self, x: Tensor) -> Tensor:
        x = self._convolve(x)
        return self.activation(self.norm(x.flatten(0, 3)).view(x.shape))

    def extra_repr(self) -> str:
        return repr(self.layer)

    def _convolve(self, x: Tensor) -> Tensor:
        side, taps, stride = self.layer.side, self.layer.taps, self.layer.stride
        if side == taps == stride == 1:
            return functional.linear(x, self.weight.flatten(1))
        if side == 1 and x.shape[4] == 1:
            windows = functional.pad(x[..., 0], (taps // 2, taps // 2)).unfold(3, taps, stride)
            return functional.linear(windows.contiguous(), self.weight.flatten(1))
        if side == 1:
            kernels = self.weight[:, 0].movedim(3, 1)
            result = functional.conv2d(_by_pixel(x), kernels, None, (1, stride), (0, taps // 2))
            return torch.unflatten(result.movedim(1, 3), 1, x.shape[1:3])
        if x.shape[3] == taps == 1:
            result = functional.conv2d(x[:, :, :, 0].movedim(3, 1), self.weight[:, :, :, 0].movedim(3, 1))
            return result.movedim(1, 3).unsqueeze(3)
        # Over one position a stride changes nothing, but gives wrong bfloat16 gradients in oneDNN.
        kernels, stride = self.weight.movedim(4, 1), min(stride, x.shape[3])
        result = functional.conv3d(x.movedim(4, 1), kernels, None, (1, 1, stride), (0, 0, taps // 2))
        return result.movedim(1, 4)


class MaxPoolLayer(nn.Module):
    def __init__(self, layer: plan.MaxPool) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        side, taps, stride = self.layer.side, self.layer.taps, self.layer.stride
        if side > 1:
            pooled = functional.max_pool2d(x.flatten(3).movedim(3, 1), side, 1)
            x = torch.unflatten(pooled.movedim(1, 3), 3, x.shape[3:])
        if taps > 1:
            pooled = functional.max_pool2d(_by_pixel(x), (1, taps), (1, stride), (0, taps // 2))
            x = torch.unflatten(pooled.movedim(1, 3), 1, x.shape[1:3])
        return x


class MeanPoolLayer(nn.Module):
    def __init__(self, layer: plan.MeanPool, extent: Extent) -> None:
        super().__init__()
        self.side, self.positions, self.channels = layer.side, extent.positions, extent.channels

    def forward(self, x: Tensor) -> Tensor:
        means = functional.avg_pool2d(x.flatten(3).movedim(3, 1), self.side, 1).movedim(1, 3)
        return torch.unflatten(means, 3, x.shape[3:]).mT.flatten(3).unsqueeze(3)


class ResidualBlock(nn.Module):
    def __init__(self, layer: plan.Residual, extent: Extent, activation: Activation) -> None:
        super().__init__()
        end = extent.after(layer)
        self.channels, self.rim = extent.channels, end.reach - extent.reach
        self.body = stack(layer.body, extent, activation)
        projected = layer.projected or end.channels != extent.channels
        projection = (plan.Convolution(end.channels, linear=True),) if projected else ()
        self.shortcut = stack(projection, extent, activation)
        self.activation = ACTIVATIONS[activation]()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.body(x) + self.shortcut(_cropped(x, self.rim)))


class BranchBlock(nn.Module):
    def __init__(self, layer: plan.Branches, extent: Extent, activation: Activation) -> None:
        super().__init__()
        self.channels = extent.channels
        self.rims = [extent.after(layer).reach - extent.after(*path).reach for path in layer.paths]
        self.paths = nn.ModuleList(stack(path, extent, activation) for path in layer.paths)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([path(_cropped(x, rim)) for path, rim in zip(self.paths, self.rims, strict=True)], 4)


class SpatialModule(nn.Module):
    """(n, lines, samples, length) tiles to (n, classes, lines, samples) scores, less the windows' rims."""

    def __init__(self, layout: SpatialLayout, classes: int) -> None:
        super().__init__()
        self.layout = layout
        self.layers = stack(layout.layers, layout.start, layout.activation)
        for layer in self.layers.modules():
            if isinstance(layer, ConvolutionLayer):
                initialise(layer.weight, None, layout.initialisation)
        self.classifier = nn.Linear(layout.end.channels, classes)

    def forward(self, tiles: Tensor) -> Tensor:
        features = self.layers(torch.unflatten(tiles, 3, (self.layout.start.positions, -1)))
        return self.classifier(features.squeeze(3)).movedim(3, 1)


def stack(layers: Layers, extent: Extent, activation: Activation) -> nn.Sequential:
    modules = [_module(layer, extent.after(*layers[:at]), activation) for at, layer in enumerate(layers)]
    return nn.Sequential(*modules)


def _module(layer: plan.Layer, extent: Extent, activation: Activation) -> nn.Module:
    match layer:
        case plan.Convolution():
            return ConvolutionLayer(layer, extent, activation)
        case plan.MaxPool():
            return MaxPoolLayer(layer)
        case plan.MeanPool():
            return MeanPoolLayer(layer, extent)
        case plan.Dropout(share):
            return nn.Dropout(share)
        case plan.Residual():
            return ResidualBlock(layer, extent, activation)
        case plan.Branches():
            return BranchBlock(layer, extent, activation)


def _by_pixel(x: Tensor) -> Tensor:
    """A view (n, channels, pixels, positions)."""
    return x.flatten(1, 2).movedim(3, 1)


def _cropped(x: Tensor, rim: int) -> Tensor:
    return x[:, rim:-rim, rim:-rim] if rim else x


def add_network(graph: Graph, tiles: Node, module: SpatialModule) -> tuple[Node, Node]:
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
        along_spectra = _Spectra(graph, None if late else layout.activation)
        [spectra] = along_spectra.add([spectra], *layers[: len(spectral)])
        count, layers = layout.start.after(*spectral).positions, layers[len(spectral) :]
        shape = op("Concat", [0, 0], op("Shape", tiles, start=1, end=3), axis=0)
        parts = graph.ops("Split", count, spectra, axis=2, num_outputs=count)
        images = [op("Reshape", part, shape) for part in parts]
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
        if layout.start.after(layer).reach or (stem_only and isinstance(layer, plan.Residual))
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
                    for shape in [(side, 1), (1, side)] if side > 1 else []:
                        x = self._filter(x, channels, np.full(shape, 1 / side))
                    x = [op("Concat", *x, axis=1)] if len(x) > 1 else x
                case ResidualBlock():
                    shortcut = self.add(self._crop(x, module.channels, module.rim), module.shortcut)
                    pairs = zip(self.add(x, module.body), shortcut, strict=True)
                    x = [self.activate(op("Add", *pair)) for pair in pairs]
                case BranchBlock():
                    crops = (self._crop(x, module.channels, rim) for rim in module.rims)
                    paths = map(self.add, crops, module.paths)
                    x = [op("Concat", *parts, axis=1) for parts in zip(*paths, strict=True)]
                case _:
                    assert isinstance(module, nn.Dropout)
        return x

    def activate(self, x: Node) -> Node:
        if self.activation is None:
            return x
        if self.activation != "elu":
            return add_activation(self.graph, x, self.activation)
        # ONNX Runtime's Elu is not vectorised: these four operators are faster.
        op = self.graph.op
        return op("Max", x, op("Sub", op("Exp", op("Clip", x, None, 0.0)), 1.0))

    def _convolve(self, x: Images, layer: plan.Convolution, kernels: Floats, bias: Floats) -> Images:
        """A sum over the taps, without those that would read the spectrum's padding."""
        op, middle, images = self.graph.op, layer.taps // 2, []
        for centre in range(0, len(x), layer.stride):
            taps = [tap for tap in range(layer.taps) if 0 <= centre + tap - middle < len(x)]
            terms = []
            for tap in taps:
                weights = (kernels[:, :, tap], bias) if tap == middle else (kernels[:, :, tap],)
                terms.append(op("Conv", x[centre + tap - middle], *weights))
            images.append(reduce(partial(op, "Add"), terms))
        return images

    def _pool(self, x: Node, layer: plan.MaxPool) -> Node:
        return self.graph.op("MaxPool", x, kernel_shape=[layer.side] * 2)

    def _crop(self, x: Images, channels: int, rim: int) -> Images:
        return self._filter(x, channels, np.pad([[1.0]], 1), rim) if rim else x

    def _filter(self, x: Images, channels: int, kernel: Floats, dilation: int = 1) -> Images:
        kernels = np.tile(kernel, (channels, 1, 1, 1))
        convolve = partial(self.graph.op, "Conv", group=channels, dilations=[dilation] * 2)
        return [convolve(image, kernels) for image in x]


class _Spectra(_Planes):
    """Layers that see one pixel at a time, on one image (n, channels, positions, pixels)."""

    def _convolve(self, x: Images, layer: plan.Convolution, kernels: Floats, bias: Floats) -> Images:
        return [self.graph.op("Conv", *x, kernels[..., 0], bias, **_along_spectrum(layer))]

    def _pool(self, x: Node, layer: plan.MaxPool) -> Node:
        return self.graph.op("MaxPool", x, **_along_spectrum(layer))


def _along_spectrum(layer: plan.Convolution | plan.MaxPool) -> dict[str, list[int]]:
    return {"kernel_shape": [layer.taps, 1], "strides": [layer.stride, 1], "pads": [layer.taps // 2, 0] * 2}
