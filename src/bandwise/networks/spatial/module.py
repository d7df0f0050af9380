"""The PyTorch module of every spatial network. Values are (n, lines, samples, positions, channels)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bandwise.networks.layers import ACTIVATIONS, initialise
from bandwise.networks.layout import Activation
from bandwise.networks.spatial.layout import (
    Branches,
    Convolution,
    Dropout,
    Extent,
    Layer,
    Layers,
    MaxPool,
    MeanPool,
    Residual,
    SpatialLayout,
)


class ConvolutionLayer(nn.Module):
    """Computes what Conv3d, BatchNorm3d and an activation do in turn, in the cheapest form that fits."""

    def __init__(self, layer: Convolution, extent: Extent, activation: Activation) -> None:
        super().__init__()
        self.layer = layer
        self.weight = nn.Parameter(
            torch.empty(layer.channels, layer.side, layer.side, layer.taps, extent.channels)
        )
        initialise(self.weight, None, "msra")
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
            result = functional.conv2d(
                x.flatten(1, 2).movedim(3, 1), kernels, None, (1, stride), (0, taps // 2)
            )
            return torch.unflatten(result.movedim(1, 3), 1, x.shape[1:3])
        if x.shape[3] == taps == 1:
            result = functional.conv2d(x[:, :, :, 0].movedim(3, 1), self.weight[:, :, :, 0].movedim(3, 1))
            return result.movedim(1, 3).unsqueeze(3)
        # Over one position a stride changes nothing, but gives wrong bfloat16 gradients in oneDNN.
        kernels, stride = self.weight.movedim(4, 1), min(stride, x.shape[3])
        return functional.conv3d(x.movedim(4, 1), kernels, None, (1, 1, stride), (0, 0, taps // 2)).movedim(
            1, 4
        )


class MaxPoolLayer(nn.Module):
    def __init__(self, layer: MaxPool) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        side, taps, stride = self.layer.side, self.layer.taps, self.layer.stride
        if side > 1:
            pooled = functional.max_pool2d(x.flatten(3).movedim(3, 1), side, 1)
            x = torch.unflatten(pooled.movedim(1, 3), 3, x.shape[3:])
        if taps > 1:
            pooled = functional.max_pool2d(
                x.flatten(1, 2).movedim(3, 1), (1, taps), (1, stride), (0, taps // 2)
            )
            x = torch.unflatten(pooled.movedim(1, 3), 1, x.shape[1:3])
        return x


class MeanPoolLayer(nn.Module):
    def __init__(self, layer: MeanPool, extent: Extent) -> None:
        super().__init__()
        self.side, self.positions, self.channels = layer.side, extent.positions, extent.channels

    def forward(self, x: Tensor) -> Tensor:
        means = functional.avg_pool2d(x.flatten(3).movedim(3, 1), self.side, 1).movedim(1, 3)
        return torch.unflatten(means, 3, x.shape[3:]).mT.flatten(3).unsqueeze(3)


class ResidualBlock(nn.Module):
    def __init__(self, layer: Residual, extent: Extent, activation: Activation) -> None:
        super().__init__()
        end = extent.after(layer)
        self.channels, self.rim = extent.channels, end.reach - extent.reach
        self.body = stack(layer.body, extent, activation)
        projection = () if end.channels == extent.channels else (Convolution(end.channels, linear=True),)
        self.shortcut = stack(projection, extent, activation)
        self.activation = ACTIVATIONS[activation]()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.body(x) + self.shortcut(_cropped(x, self.rim)))


class BranchBlock(nn.Module):
    def __init__(self, layer: Branches, extent: Extent, activation: Activation) -> None:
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
        self.classifier = nn.Linear(layout.end.channels, classes)

    def forward(self, tiles: Tensor) -> Tensor:
        features = self.layers(torch.unflatten(tiles, 3, (self.layout.start.positions, -1)))
        return self.classifier(features.squeeze(3)).movedim(3, 1)


def stack(layers: Layers, extent: Extent, activation: Activation) -> nn.Sequential:
    return nn.Sequential(
        *(_module(layer, extent.after(*layers[:at]), activation) for at, layer in enumerate(layers))
    )


def _module(layer: Layer, extent: Extent, activation: Activation) -> nn.Module:
    match layer:
        case Convolution():
            return ConvolutionLayer(layer, extent, activation)
        case MaxPool():
            return MaxPoolLayer(layer)
        case MeanPool():
            return MeanPoolLayer(layer, extent)
        case Dropout(share):
            return nn.Dropout(share)
        case Residual():
            return ResidualBlock(layer, extent, activation)
        case Branches():
            return BranchBlock(layer, extent, activation)


def _cropped(x: Tensor, rim: int) -> Tensor:
    return x[:, rim:-rim, rim:-rim] if rim else x
