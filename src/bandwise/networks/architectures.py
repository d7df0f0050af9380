"""The networks of the honey paper (Zhang and Abdulla) and of the tobacco paper."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from bandwise.data import InputError
from bandwise.networks.estimator import (
    NetworkClassifier,
    NetworkRegressor,
    SpectralNetwork,
    about,
    given_or,
    to_depth,
)
from bandwise.networks.layout import Convolution1D, Layout, points_read
from bandwise.networks.training import Regime

NormPlacement = Literal["none", "last", "last-two", "all"]

MOST_POINTS = 256  # the default protocol averages a longer spectrum down to this

HONEY_POINTS = 128
HONEY_CHANNELS = (32, 64, 96, 128, 256, 512, 1024, 2048)
HONEY_STRIDES = (1, 1, 1, 2, 2, 2, 2, 2, 1)
TOBACCO_CHANNELS = (32, 48, 64, 128, 192, 256)
TOBACCO_KERNELS = (9, 9, 9, 3, 3, 3)


class DenseNetwork(SpectralNetwork):
    published_units: ClassVar[tuple[int, ...]]
    paper_regime = Regime(epochs=300, batch_size=64)

    def _layout(self, bands: int) -> Layout:
        return Layout(
            length=_length(self, bands),
            hidden=self._widths(self.published_units, self.depth),
            activation=self.activation or "leaky-relu",
            initialisation=self.initialisation or "uniform",
            dropout=self.dropout or 0.0,
        )


class MLPLayers(DenseNetwork):
    """The honey paper's perceptron."""

    published_units = (256, 512, 256, 128)
    default_rate = 1e-3


class ANNLayers(DenseNetwork):
    """The tobacco paper's baseline, of one hidden layer."""

    published_units = (128,)


@dataclass(kw_only=True, eq=False, repr=False)
class ConvolutionalNetwork(SpectralNetwork):
    batch_norm: Annotated[NormPlacement, about("Convolutions with it: none, last, last-two or all")] = "all"
    kernel_size: Annotated[int | None, about("Of every convolution", ge=1, le=63)] = None
    dense_layers: Annotated[int | None, about("After the convolutions, with the last layer", ge=1, le=8)] = (
        None
    )
    dense_width: Annotated[int | None, about("Units of each hidden one", ge=1, le=8192)] = None

    def _has_norm(self, at: int, depth: int) -> bool:
        return depth - at <= {"none": 0, "last": 1, "last-two": 2, "all": depth}[self.batch_norm]

    def _hidden(self, layers: int, units: int) -> tuple[int, ...]:
        return (self.dense_width or units,) * ((self.dense_layers or layers) - 1)


class HoneyLayers(ConvolutionalNetwork):
    """The honey paper's eight unpadded convolutions."""

    paper_regime = Regime(epochs=100, batch_size=64)

    def _layout(self, bands: int) -> Layout:
        widths = self._widths(HONEY_CHANNELS, self.depth)
        strides = to_depth(HONEY_STRIDES, len(widths))
        blocks = tuple(
            Convolution1D(
                channels, self.kernel_size or 4, strides[at], batch_norm=self._has_norm(at, len(widths))
            )
            for at, channels in enumerate(widths)
        )
        return Layout(
            length=self._length(blocks),
            # Strides drop what does not fill a kernel: the paper's network reads only 103 of its 128 points.
            squeeze=self.protocol != "paper",
            blocks=blocks,
            hidden=self._hidden(layers=2, units=256),
            activation=self.activation or "leaky-relu",
            initialisation=self.initialisation or "uniform",
            dropout=self.dropout or 0.0,
        )

    def _length(self, blocks: tuple[Convolution1D, ...]) -> int:
        shortest = points_read(blocks, 1)
        if self.length and self.length < shortest:
            raise InputError(
                f"The setting length={self.length} is too short for these {len(blocks)} convolutions. "
                f"Give {shortest} or more, or lower the setting depth."
            )
        return self.length or max(HONEY_POINTS, shortest)


@dataclass(kw_only=True, eq=False, repr=False)
class TobaccoLayers(ConvolutionalNetwork):
    """The tobacco paper's six padded and pooled convolutions, with MSRA initialisation."""

    input_norm: Annotated[bool, about("BatchNorm on the input: true or false")] = True
    paper_regime = Regime(
        max_steps=990_000, batch_size=16, optimiser="sgd", learning_rate=0.01, schedule="exponential", l2=1e-4
    )

    def _layout(self, bands: int) -> Layout:
        widths = self._widths(TOBACCO_CHANNELS, self.depth)
        kernels = to_depth((self.kernel_size,) if self.kernel_size else TOBACCO_KERNELS, len(widths))
        activation = self.activation or "relu"
        return Layout(
            length=_length(self, bands),
            input_norm=self.input_norm,
            blocks=tuple(
                Convolution1D(widths[at], kernel, 1, kernel // 2, self._has_norm(at, len(widths)), pool=True)
                for at, kernel in enumerate(kernels)
            ),
            hidden=self._hidden(layers=3, units=512),
            activation=activation,
            initialisation=self.initialisation or ("xavier" if activation in ("sigmoid", "tanh") else "msra"),
            dropout=given_or(self.dropout, 0.5 if self.protocol == "paper" else 0.1),
        )


@dataclass(kw_only=True, eq=False, repr=False)
class ANN(ANNLayers, NetworkClassifier):
    """The tobacco paper's baseline, for classes. `NetworkClassifier` has the shapes and an example."""


class ANNRegressor(ANNLayers, NetworkRegressor):
    """The tobacco paper's baseline, for quantities. `NetworkRegressor` has the shapes and an example."""


@dataclass(kw_only=True, eq=False, repr=False)
class MLP(MLPLayers, NetworkClassifier):
    """The honey paper's perceptron, for classes. `NetworkClassifier` has the shapes and an example."""


class MLPRegressor(MLPLayers, NetworkRegressor):
    """The honey paper's perceptron, for quantities. `NetworkRegressor` has the shapes and an example."""


@dataclass(kw_only=True, eq=False, repr=False)
class HoneyCNN(HoneyLayers, NetworkClassifier):
    """The honey paper's CNN, for classes. `NetworkClassifier` has the shapes and an example."""


class HoneyCNNRegressor(HoneyLayers, NetworkRegressor):
    """The honey paper's CNN, for quantities. `NetworkRegressor` has the shapes and an example."""


@dataclass(kw_only=True, eq=False, repr=False)
class TobaccoCNN(TobaccoLayers, NetworkClassifier):
    """The tobacco paper's CNN, for classes. `NetworkClassifier` has the shapes and an example."""


class TobaccoCNNRegressor(TobaccoLayers, NetworkRegressor):
    """The tobacco paper's CNN, for quantities. `NetworkRegressor` has the shapes and an example."""


def _length(network: SpectralNetwork, bands: int) -> int:
    return network.length or (bands if network.protocol == "paper" else min(bands, MOST_POINTS))
