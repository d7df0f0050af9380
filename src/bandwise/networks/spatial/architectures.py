"""The blueberry paper's residual 3D network, and its four baselines adapted to small, unpadded windows."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from bandwise.networks.layout import Activation
from bandwise.networks.options import given_or
from bandwise.networks.spatial.estimator import Odd, SpatialNetwork
from bandwise.networks.spatial.layout import Branches, Convolution, Dropout, Layers, MaxPool, Residual


@dataclass(kw_only=True, eq=False, repr=False)
class Network3D(SpatialNetwork):
    """Convolves along the spectrum as well as across the image."""

    first_kernel: Annotated[
        int, Odd, Field(ge=1, le=31, description="Points of the spectrum under the first convolution")
    ] = 7
    kernel: Annotated[int, Odd, Field(ge=1, le=15, description="The same for the later convolutions")] = 3

    is_3d: ClassVar[bool] = True


class ResNet3D(Network3D):
    """Two spectral and two spatial bottleneck blocks (He et al., 2016; Zhong et al., 2018)."""

    usual_widths = (32, 32)
    paper_activation: ClassVar[Activation] = "elu"

    def _body(self, widths: tuple[int, ...]) -> Layers:
        def bottleneck(channels: int, side: int) -> Residual:
            neck = max(channels // 2, 1)
            middle = Convolution(neck, side, self.kernel)
            return Residual((Convolution(neck), middle, Convolution(channels, linear=True)))

        spectral, spatial = bottleneck(widths[0], 1), bottleneck(widths[1], 3)
        stem = Convolution(widths[0], 1, self.first_kernel, 2), MaxPool(1, 3, 2)
        return *stem, spectral, spectral, spatial, spatial


class CNN3D(Network3D):
    """Three plain convolutions."""

    usual_widths = (16, 16, 32)

    def _body(self, widths: tuple[int, ...]) -> Layers:
        return (
            Convolution(widths[0], 1, self.first_kernel, 2),
            Convolution(widths[1], 3, self.kernel, 2),
            Convolution(widths[2], 3, self.kernel),
        )


class ResNet2D(SpatialNetwork):
    """Residual blocks of two convolutions (He et al., 2016), with the bands as channels."""

    usual_widths = (64, 64)

    def _body(self, widths: tuple[int, ...]) -> Layers:
        def block(channels: int, side: int) -> Residual:
            return Residual((Convolution(channels, side), Convolution(channels, linear=True)))

        return Convolution(widths[0]), block(widths[0], 1), block(widths[1], 3), block(widths[1], 3)


class AlexNet(SpatialNetwork):
    """Five convolutions, an overlapping max pool and two dense layers (Krizhevsky et al., 2012)."""

    usual_widths = (48, 64, 96, 96, 64, 128)
    usual_dropout = 0.5

    def _body(self, widths: tuple[int, ...]) -> Layers:
        spatial = self.window // 2 - 1  # as many are 3 × 3 as the window has room for beside the pool
        convolutions = (Convolution(width, 3 if at < spatial else 1) for at, width in enumerate(widths[:5]))
        return *convolutions, MaxPool(3)

    def _head(self, widths: tuple[int, ...]) -> Layers:
        return (Convolution(widths[5]), Dropout(given_or(self.dropout, self.usual_dropout))) * 2


class GoogLeNet(SpatialNetwork):
    """Two inception blocks (Szegedy et al., 2015). A 5 × 5 branch is 3 × 3 where the window has no room."""

    usual_widths = (64, 128, 128)
    usual_dropout = 0.4

    def _body(self, widths: tuple[int, ...]) -> Layers:
        def inception(channels: int, widest: int) -> Branches:
            half, quarter, eighth = (max(channels // part, 1) for part in (2, 4, 8))
            return Branches(
                (
                    (Convolution(quarter),),
                    (Convolution(quarter), Convolution(half, 3)),
                    (Convolution(eighth), Convolution(eighth, widest)),
                    (MaxPool(3), Convolution(eighth)),
                )
            )

        first, second = (5 if self.window >= least else 3 for least in (7, 9))
        return Convolution(widths[0]), inception(widths[1], first), inception(widths[2], second)
