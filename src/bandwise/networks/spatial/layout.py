"""A spatial network as plain data. Values are (lines, samples, positions along the spectrum, channels).

Layers are unpadded in space and padded along the spectrum. A 2D network has one position.
"""

import math
from dataclasses import dataclass

from bandwise.networks.layout import Activation, Initialisation


@dataclass(frozen=True)
class Convolution:
    """side × side × taps, then BatchNorm and, unless it is `linear`, the activation."""

    channels: int
    side: int = 1
    taps: int = 1
    stride: int = 1  # along the spectrum
    linear: bool = False


@dataclass(frozen=True)
class MaxPool:
    side: int = 1
    taps: int = 1
    stride: int = 1


@dataclass(frozen=True)
class MeanPool:
    """The mean over side × side pixels, with all positions and channels in one row."""

    side: int


@dataclass(frozen=True)
class Dropout:
    share: float


@dataclass(frozen=True)
class Residual:
    """The activation of `body` plus its input, cropped to the centre."""

    body: "Layers"
    projected: bool = False  # the shortcut is a 1 × 1 × 1 convolution, as it also is where the width changes


@dataclass(frozen=True)
class Branches:
    """The channels of several paths side by side, each cropped to the smallest."""

    paths: tuple["Layers", ...]


Layer = Convolution | MaxPool | MeanPool | Dropout | Residual | Branches
Layers = tuple[Layer, ...]


@dataclass(frozen=True)
class Extent:
    """What layers have made of their input so far."""

    positions: int
    channels: int
    reach: int = 0  # pixels lost at each edge

    def after(self, *layers: Layer) -> "Extent":
        extent = self
        for layer in layers:
            extent = extent._after(layer)
        return extent

    def _after(self, layer: Layer) -> "Extent":
        match layer:
            case Convolution() | MaxPool():
                channels = layer.channels if isinstance(layer, Convolution) else self.channels
                positions = math.ceil(self.positions / layer.stride)
                return Extent(positions, channels, self.reach + layer.side // 2)
            case MeanPool(side):
                return Extent(1, self.positions * self.channels, self.reach + side // 2)
            case Residual(body):
                return self.after(*body)
            case Branches(paths):
                ends = [self.after(*path) for path in paths]
                channels, reach = sum(end.channels for end in ends), max(end.reach for end in ends)
                return Extent(self.positions, channels, reach)
        return self


@dataclass(frozen=True)
class SpatialLayout:
    """From a pixel's window to its features. The classification layer follows."""

    start: Extent
    layers: Layers
    activation: Activation
    initialisation: Initialisation

    @property
    def end(self) -> Extent:
        return self.start.after(*self.layers)
