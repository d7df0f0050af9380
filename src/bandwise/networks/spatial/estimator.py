"""The blueberry paper's residual 3D network, and its four baselines adapted to small, unpadded windows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator
from pydantic_core import PydanticCustomError

from bandwise.classifiers.components import class_means
from bandwise.data import Array, Floats, Indices, InputError, require_extra
from bandwise.imaging.augmentation import Augmentation
from bandwise.networks.estimator import ClassSettings, Network, about, given_or
from bandwise.networks.inputs import STATISTICS_ROWS, Scaling, fit_input_map, rms
from bandwise.networks.layout import Activation
from bandwise.networks.spatial import layout as plan
from bandwise.networks.spatial.layout import Convolution, Extent, Layers, MaxPool, SpatialLayout
from bandwise.networks.spatial.windows import Labelled, WindowBatches, Windows
from bandwise.networks.training import Regime
from bandwise.runtime.graph import Graph, Tensor

PAPER = Regime(max_steps=10_000, batch_size=16, optimiser="adam", learning_rate=1e-3, l2=1e-4)
DEFAULT = Regime(
    max_steps=2500,
    batch_size=32,
    optimiser="adamw",
    learning_rate=0.01,
    schedule="one-cycle",
    l2=0.05,
    label_smoothing=0.05,
    precision="mixed",
)
LENGTH = 32  # of a 3D network's spectra by default
LOST_SHARE = 0.02
LARGEST_INPUT = 20.0  # in units of the inputs' spread: glare must not outweigh the rest of a window
MOST_SQUARED_NORM = 1e30  # of a pixel's inputs; above it the pixel is bad
MOST_CHANNELS = 1024
MOST_BATCH_VALUES = 2**26  # in one layer; training keeps some dozens of layers


def _odd(value: int) -> int:
    if value % 2 == 0:
        raise PydanticCustomError("even", "it must be odd, so that it has a centre")
    return value


Odd = AfterValidator(_odd)


@dataclass(kw_only=True, eq=False, repr=False)
class SpatialNetwork(ClassSettings, Network):
    """Classifies the centre of each window. A subclass gives the layers.

    The parameters are the settings in docs/options.md. `fit` sets `module_` and `history_`.

    >>> windows = Windows.around([ArrayImage(cube)], np.zeros(len(places), int), places, side=7)
    >>> ResNet3D(window=7).fit(windows, y).predict_proba(windows)  # (places, classes)
    """

    window: Annotated[int, about("Pixels on a side of the window; odd", ge=5, le=63), Odd] = 7
    length: Annotated[int | None, about("The most points of a resampled spectrum", ge=2, le=4096)] = None
    noise: Annotated[float, about("Added in training, in spreads within classes", ge=0, le=10)] = 0.1
    rotation: Annotated[float, about("Largest turn in training, in degrees", ge=0, le=180)] = 180.0
    zoom: Annotated[float, about("Largest change of scale in training", ge=1, le=4)] = 1.2
    mirror: Annotated[bool, about("Mirror half of the training windows")] = True

    is_3d: ClassVar[bool] = False
    usual_widths: ClassVar[tuple[int, ...]]
    paper_activation: ClassVar[Activation] = "relu"
    usual_dropout: ClassVar[float] = 0.0

    def fit(
        self, windows: Windows, y: ArrayLike, groups: Array | None = None, watched: Labelled | None = None
    ) -> Self:
        """Learn the class of each window, whose centre must be finite.

        The history shows the accuracy on `watched` (windows, classes) by epoch, unless `patience` is set:
        then it shows that on the groups set aside for stopping.
        """
        self.checked()
        paper, seed, bands = self.protocol == "paper", self.seed(), windows.spectra.shape[1]
        self.classes_, classes = np.unique(np.asarray(y), return_inverse=True)
        layout, regime = self.layout(bands), self.overriding(PAPER if paper else DEFAULT)
        self._check_size(layout, regime)
        require_extra("torch", "deep")
        from bandwise.networks.spatial.module import SpatialModule

        if watched is not None:
            known = np.flatnonzero(np.isin(watched[1], self.classes_))
            watched = watched[0][known], np.searchsorted(self.classes_, watched[1][known])
        if regime.patience:
            train, aside = windows.set_aside(classes, groups, seed)
            watched = windows[aside], classes[aside]
            windows, classes = windows[train], classes[train]
        scaling: Scaling = self.scaling or ("standard" if paper else "whiten")
        spread = self._fit_inputs(windows.spectra[windows.centres], classes, layout.start, scaling)
        noise = self.noise * spread
        source = WindowBatches(
            (self._inputs(windows), classes),
            (self._inputs(watched[0]), watched[1]) if watched and len(watched[1]) else None,
            Augmentation(rotation=self.rotation, zoom=self.zoom, mirror=self.mirror, noise=noise),
            balance=float(given_or(self.balance, 0 if paper else 0.5)),
            lost_share=LOST_SHARE,
        )
        build = partial(SpatialModule, layout, len(self.classes_))
        self.module_, self.history_ = self.trained(build, source, regime.training(len(classes), seed))
        return self

    def predict_proba(self, windows: Windows) -> Floats:
        import torch

        inputs = self._inputs(windows)

        def dense_pass(rows: Indices) -> Floats:
            return self.module_(torch.from_numpy(inputs.spectra[rows])).softmax(1).movedim(1, 3).numpy()

        with torch.inference_mode():
            return inputs.results(dense_pass)

    def add_to_graph(
        self, graph: Graph, spectra: Tensor, as_image: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Features and probabilities, from one row of `spectra` for each pixel of some tiles."""
        from bandwise.networks.spatial.module import add_network

        op, x = graph.op, self.input_map_.add_to_graph(graph, spectra)
        valid = op("Less", op("ReduceSumSquare", x, [1]), MOST_SQUARED_NORM)
        x = op("Where", valid, op("Clip", x, -self.largest_input_, self.largest_input_), 0.0)
        return add_network(graph, as_image(x), self.module_)

    def layout(self, bands: int) -> SpatialLayout:
        """The network that these settings give for cubes of `bands` bands."""
        length = min(bands, self.length or (bands if self.protocol == "paper" or not self.is_3d else LENGTH))
        start = Extent(length, 1) if self.is_3d else Extent(1, length)
        widths = self._widths(self.usual_widths, len(self.usual_widths))
        if max(widths) > MOST_CHANNELS:
            raise InputError(
                f"These settings give a layer of {max(widths):,} channels, past the limit of {MOST_CHANNELS:,}. "
                "Lower the setting width or widths."
            )
        activation = self.activation or (self.paper_activation if self.protocol == "paper" else "relu")
        body = self._body(widths)
        pool = plan.MeanPool(self.window - 2 * start.after(*body).reach)
        layers = (*body, pool, *self._head(widths))
        return SpatialLayout(start, layers, activation, self.initialisation or "msra")

    def _body(self, widths: tuple[int, ...]) -> Layers:
        """The layers up to the mean over what is left of the window."""
        raise NotImplementedError

    def _head(self, widths: tuple[int, ...]) -> Layers:
        return (plan.Dropout(given_or(self.dropout, self.usual_dropout)),)

    def _check_size(self, layout: SpatialLayout, regime: Regime) -> None:
        extents = [layout.start.after(*layout.layers[:at]) for at in range(len(layout.layers))]
        pixels = regime.batch_size * self.window**2
        values = pixels * max(extent.positions * extent.channels for extent in extents)
        if values > MOST_BATCH_VALUES:
            raise InputError(
                f"These settings give {values:,} values in a layer of one batch, past the limit of "
                f"{MOST_BATCH_VALUES:,}. Lower the setting batch_size, window, length or width."
            )

    def _fit_inputs(self, spectra: Floats, classes: Indices, start: Extent, scaling: Scaling) -> float:
        """Learn how spectra become inputs, and give the inputs' spread within classes."""
        samples = np.arange(len(classes))  # each pixel has noise of its own
        self.input_map_ = fit_input_map(spectra, classes, samples, start.positions * start.channels, scaling)
        some = slice(None, None, 1 + len(classes) // STATISTICS_ROWS)
        inputs, classes = self.input_map_.apply(spectra[some]), classes[some]
        self.largest_input_ = LARGEST_INPUT * float(rms(inputs))
        return float(rms(inputs - class_means(inputs, classes)[classes]))

    def _inputs(self, windows: Windows) -> Windows:
        """As in the model file, a bad pixel becomes the mean spectrum. So does the added row for absent ones."""
        if windows.side < self.window:
            raise InputError(f"The network needs windows of {self.window} pixels a side, not {windows.side}.")
        with np.errstate(all="ignore"):
            inputs = self.input_map_.apply(windows.spectra)
            inputs[~(np.vecdot(inputs, inputs) < MOST_SQUARED_NORM)] = 0
        inputs = inputs.clip(-self.largest_input_, self.largest_input_, out=inputs)
        return replace(windows, side=self.window, spectra=np.pad(inputs, ((0, 1), (0, 0))))


@dataclass(kw_only=True, eq=False, repr=False)
class Network3D(SpatialNetwork):
    """Convolves along the spectrum as well as across the image."""

    first_kernel: Annotated[int, Odd, about("Points under the first convolution", ge=1, le=31)] = 7
    kernel: Annotated[int, Odd, about("The same for the later convolutions", ge=1, le=15)] = 3

    is_3d: ClassVar[bool] = True


class ResNet3D(Network3D):
    """Two spectral and two spatial bottleneck blocks (He et al., 2016; Zhong et al., 2018)."""

    usual_widths = (32, 32)
    paper_activation: ClassVar[Activation] = "elu"

    def _body(self, widths: tuple[int, ...]) -> Layers:
        def bottleneck(channels: int, side: int) -> plan.Residual:
            neck = max(channels // 2, 1)
            middle = Convolution(neck, side, self.kernel)
            body = Convolution(neck), middle, Convolution(channels, linear=True)
            return plan.Residual(body, projected=self.protocol == "paper")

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
        def block(channels: int, side: int) -> plan.Residual:
            return plan.Residual((Convolution(channels, side), Convolution(channels, linear=True)))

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
        return (Convolution(widths[5]), plan.Dropout(given_or(self.dropout, self.usual_dropout))) * 2


class GoogLeNet(SpatialNetwork):
    """Two inception blocks (Szegedy et al., 2015). A 5 × 5 branch is 3 × 3 where the window has no room."""

    usual_widths = (64, 128, 128)
    usual_dropout = 0.4

    def _body(self, widths: tuple[int, ...]) -> Layers:
        def inception(channels: int, widest: int) -> plan.Branches:
            half, quarter, eighth = (max(channels // part, 1) for part in (2, 4, 8))
            pointwise = (Convolution(quarter),)
            narrow = Convolution(quarter), Convolution(half, 3)
            wide = Convolution(eighth), Convolution(eighth, widest)
            pooled = MaxPool(3), Convolution(eighth)
            return plan.Branches((pointwise, narrow, wide, pooled))

        first, second = (5 if self.window >= least else 3 for least in (7, 9))
        return Convolution(widths[0]), inception(widths[1], first), inception(widths[2], second)
