"""What all spectral networks share as scikit-learn classifiers. torch is loaded by `fit`."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from bandwise.classifiers.base import Classifier
from bandwise.data import Floats, Indices, InputError, note, require_extra
from bandwise.networks.batches import VALIDATION_FOLDS, set_aside
from bandwise.networks.inputs import Scaling, fit_input_map
from bandwise.networks.layout import Activation, Initialisation, Layout
from bandwise.networks.options import Regime, TrainingOptions, given_or
from bandwise.networks.spectrum_batches import EVALUATION_ROWS, SpectrumBatches
from bandwise.runtime.graph import Graph, Tensor

Widths = Annotated[
    tuple[PositiveInt, ...],
    BeforeValidator(lambda value: str(value).split(",") if isinstance(value, str | int) else value),
    Field(min_length=1, max_length=16),
]

MOST_WEIGHTS = 200_000_000  # a model file holds 1 GiB
MOST_BATCH_VALUES = 2**28  # training takes about ten bytes for each
LONG_RUN = 100_000  # steps
LARGE_TABLE = 5000  # rows from which a tenth can be spared for early stopping


@dataclass(kw_only=True, eq=False, repr=False)
class SpectralNetwork(Classifier, TrainingOptions):
    """A subclass gives the layout and its paper's regime."""

    default_rate: ClassVar[float] = 3e-3

    depth: Annotated[
        int | None, Field(ge=1, le=16, description="Convolutions, or hidden layers where there are none")
    ] = None
    widths: Annotated[
        Widths | None, Field(description="Channels or units of those layers, such as 32,64,128")
    ] = None
    width: Annotated[float, Field(gt=0, le=16, description="A factor on all of those widths")] = 1.0
    activation: Annotated[Activation | None, Field(description="relu, leaky-relu, elu, sigmoid or tanh")] = (
        None
    )
    initialisation: Annotated[
        Initialisation | None, Field(description="msra, xavier or uniform (PyTorch's own)")
    ] = None
    dropout: Annotated[
        float | None, Field(ge=0, lt=1, description="Share of the hidden dense units dropped in training")
    ] = None
    length: Annotated[
        int | None, Field(ge=1, le=4096, description="Points that each spectrum is resampled to")
    ] = None
    scaling: Annotated[Scaling | None, Field(description="Of the input: whiten, standard or none")] = None
    augmentation: Annotated[
        float | None,
        Field(ge=0, le=10, description="How much of other spectra's variation is added in training"),
    ] = None
    publish_features: bool = True  # off inside an ensemble, whose file has no single feature layer

    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        options = self.checked()
        paper, seed, layout = options.protocol == "paper", options.seed(), options.layout(X.shape[1])
        require_extra("torch", "deep")
        from bandwise.networks.devices import repeatable
        from bandwise.networks.module import SpectralModule

        regime = options.overriding(
            options.paper_regime() if paper else _default_regime(y, groups, self.default_rate)
        )
        _check_batch(layout, regime.batch_size if regime.balance else min(regime.batch_size, len(X)))
        split = set_aside(y, groups, seed) if regime.patience else (np.arange(len(X)), np.arange(0))
        scaling: Scaling = options.scaling or ("none" if paper else "whiten")
        self.input_map_ = fit_input_map(X[split[0]], y[split[0]], groups[split[0]], layout.points, scaling)
        augmentation = given_or(options.augmentation, 0.0 if paper else 0.7)
        source = SpectrumBatches(self.input_map_.apply(X), y, split, regime.balance, augmentation)
        if (regime.max_steps or 0) > LONG_RUN and not options.max_steps:
            note(
                f"The paper trains for {regime.max_steps:,} steps, which takes hours for each fold. "
                "For a shorter run on the same schedule, give --set max_steps=20000."
            )
        with repeatable(seed):
            module = SpectralModule(layout, len(self.classes_))
        self.history_ = options.run(module, source, regime.training(len(split[0]), seed))
        self.module_ = module

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "module_")

    def _probabilities(self, X: Floats) -> Floats:
        import torch

        with torch.inference_mode():
            blocks = torch.split(torch.from_numpy(self.input_map_.apply(X)), EVALUATION_ROWS)
            return torch.cat([self.module_(block) for block in blocks]).softmax(1).numpy()

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        from bandwise.networks.export import add_classifier, add_features

        features = add_features(graph, x, self.input_map_, self.module_)
        if self.publish_features:
            graph.output("features", features)
        return add_classifier(graph, features, self.module_.classifier)

    def layout(self, bands: int) -> Layout:
        """The network that these settings give for spectra of `bands` bands."""
        layout = self._layout(bands)
        if layout.weight_count() > MOST_WEIGHTS:
            raise InputError(
                f"These settings give {layout.weight_count():,} weights, past the limit of {MOST_WEIGHTS:,}. "
                "Lower the setting width or length."
            )
        return layout

    def paper_regime(self) -> Regime:
        raise NotImplementedError

    def _layout(self, bands: int) -> Layout:
        raise NotImplementedError

    def _widths(self, published: tuple[int, ...]) -> tuple[int, ...]:
        """One for each layer. A deeper network repeats the last."""
        widths = self.widths or published
        return tuple(
            max(1, round(self.width * units)) for units in to_depth(widths, self.depth or len(widths))
        )


def to_depth(values: tuple[int, ...], depth: int) -> tuple[int, ...]:
    return (values + values[-1:] * depth)[:depth]


def _check_batch(layout: Layout, rows: int) -> None:
    if (most := MOST_BATCH_VALUES // layout.values_held()) < rows:
        raise InputError(
            f"A batch of {rows:,} spectra in this network needs too much memory; the limit is {most:,}. "
            "Lower the setting batch_size, width or length."
        )


def _default_regime(classes: Indices, groups: Indices, rate: float) -> Regime:
    rows = len(classes)
    can_spare = rows >= LARGE_TABLE and all(
        len(np.unique(groups[classes == label])) >= VALIDATION_FOLDS for label in np.unique(classes)
    )
    batch_size = 32 if rows < LARGE_TABLE else 64
    return Regime(
        max_steps=int(np.clip(20 * rows / batch_size, 200, 20_000)),
        batch_size=batch_size,
        optimiser="adamw",
        learning_rate=rate,
        schedule="one-cycle",
        l2=0.1,
        label_smoothing=0.1,
        balance=True,
        patience=10 if can_spare else 0,
        precision="mixed",
    )
