"""What all spatial networks share: their settings, fitting, and their place in a model file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from bandwise.classifiers.components import class_means
from bandwise.data import Array, Floats, Indices, InputError, require_extra
from bandwise.imaging.augmentation import Augmentation
from bandwise.networks.estimator import Widths, to_depth
from bandwise.networks.inputs import STATISTICS_ROWS, Scaling, fit_input_map, rms
from bandwise.networks.layout import Activation
from bandwise.networks.options import Regime, TrainingOptions, given_or
from bandwise.networks.spatial.layout import Dropout, Extent, Layers, MeanPool, SpatialLayout
from bandwise.networks.spatial.window_batches import Labelled, WindowBatches
from bandwise.networks.spatial.windows import Windows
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
SOUND_POWER = 1e30
MOST_CHANNELS = 1024
MOST_BATCH_VALUES = 2**26  # in one layer; training keeps some dozens of layers


def _odd(value: int) -> int:
    if value % 2 == 0:
        raise PydanticCustomError("even", "it must be odd, so that it has a centre")
    return value


Odd = AfterValidator(_odd)


@dataclass(kw_only=True, eq=False, repr=False)
class SpatialNetwork(TrainingOptions):
    """Classifies the centre of each window. A subclass gives the layers."""

    window: Annotated[int, Field(ge=5, le=63, description="Pixels on a side of the window; odd"), Odd] = 7
    widths: Annotated[Widths | None, Field(description="Channels of the stages, such as 32,64")] = None
    width: Annotated[float, Field(gt=0, le=16, description="A factor on all of those widths")] = 1.0
    activation: Annotated[Activation | None, Field(description="Follows every hidden layer")] = None
    dropout: Annotated[float | None, Field(ge=0, lt=1, description="On the features")] = None
    length: Annotated[
        int | None, Field(ge=2, le=4096, description="The most points that a spectrum is resampled to")
    ] = None
    scaling: Annotated[Scaling | None, Field(description="Of the input, learned from the training data")] = (
        None
    )
    noise: Annotated[
        float, Field(ge=0, le=10, description="Added in training, as a share of the spread within classes")
    ] = 0.1
    rotation: Annotated[float, Field(ge=0, le=180, description="Largest turn in training, in degrees")] = (
        180.0
    )
    zoom: Annotated[float, Field(ge=1, le=4, description="Largest change of scale in training")] = 1.2
    mirror: Annotated[bool, Field(description="Mirror half of the training windows")] = True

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
        options = self.checked()
        paper, seed, bands = options.protocol == "paper", options.seed(), windows.spectra.shape[1]
        self.classes_, classes = np.unique(np.asarray(y), return_inverse=True)
        layout, regime = options.layout(bands), options.overriding(PAPER if paper else DEFAULT)
        options._check_size(layout, regime)
        require_extra("torch", "deep")
        from bandwise.networks.devices import repeatable
        from bandwise.networks.spatial.module import SpatialModule

        if watched is not None:
            known = np.flatnonzero(np.isin(watched[1], self.classes_))
            watched = watched[0][known], np.searchsorted(self.classes_, watched[1][known])
        if regime.patience:
            train, aside = windows.set_aside(classes, groups, seed)
            watched = windows[aside], classes[aside]
            windows, classes = windows[train], classes[train]
        scaling: Scaling = options.scaling or ("standard" if paper else "whiten")
        spread = self._fit_inputs(windows.spectra[windows.centres], classes, layout.start, scaling)
        source = WindowBatches(
            (self._inputs(windows), classes),
            (self._inputs(watched[0]), watched[1]) if watched and len(watched[1]) else None,
            Augmentation(
                rotation=options.rotation,
                zoom=options.zoom,
                mirror=options.mirror,
                noise=options.noise * spread,
            ),
            balance=float(given_or(options.balance, 0 if paper else 0.5)),
            lost_share=LOST_SHARE,
        )
        with repeatable(seed):
            self.module_ = SpatialModule(layout, len(self.classes_))
        self.history_ = options.run(self.module_, source, regime.training(len(classes), seed))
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
        from bandwise.networks.spatial.export import add_network

        op, x = graph.op, self.input_map_.add_to_graph(graph, spectra)
        sound = op("Less", op("ReduceSumSquare", x, [1]), SOUND_POWER)
        x = op("Where", sound, op("Clip", x, -self.largest_input_, self.largest_input_), 0.0)
        return add_network(graph, as_image(x), self.module_)

    def layout(self, bands: int) -> SpatialLayout:
        """The network that these settings give for cubes of `bands` bands."""
        length = min(bands, self.length or (bands if self.protocol == "paper" or not self.is_3d else LENGTH))
        start = Extent(length, 1) if self.is_3d else Extent(1, length)
        given = to_depth(self.widths or self.usual_widths, len(self.usual_widths))
        widths = tuple(max(1, round(self.width * channels)) for channels in given)
        if max(widths) > MOST_CHANNELS:
            raise InputError(
                f"These settings give a layer of {max(widths):,} channels, past the limit of {MOST_CHANNELS:,}. "
                "Lower the setting width or widths."
            )
        activation = self.activation or (self.paper_activation if self.protocol == "paper" else "relu")
        body = self._body(widths)
        pool = MeanPool(self.window - 2 * start.after(*body).reach)
        return SpatialLayout(start, (*body, pool, *self._head(widths)), activation)

    def _body(self, widths: tuple[int, ...]) -> Layers:
        """The layers up to the mean over what is left of the window."""
        raise NotImplementedError

    def _head(self, widths: tuple[int, ...]) -> Layers:
        return (Dropout(given_or(self.dropout, self.usual_dropout)),)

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
            inputs[~(np.vecdot(inputs, inputs) < SOUND_POWER)] = 0
        inputs = inputs.clip(-self.largest_input_, self.largest_input_, out=inputs)
        return replace(windows, side=self.window, spectra=np.pad(inputs, ((0, 1), (0, 0))))
