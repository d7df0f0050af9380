"""What all networks share as scikit-learn estimators, and the spectral ones besides. `fit` loads torch."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt, TypeAdapter
from scipy.special import softmax
from sklearn.base import BaseEstimator

from bandwise.classifiers.base import Classifier
from bandwise.data import Array, Floats, Indices, InputError, note, option, require_extra
from bandwise.networks.batches import (
    EVALUATION_ROWS,
    VALIDATION_FOLDS,
    BatchSource,
    SpectrumBatches,
    set_aside,
)
from bandwise.networks.inputs import Scaling, fit_input_map
from bandwise.networks.layout import Activation, Initialisation, Layout
from bandwise.networks.training import (
    Device,
    Epoch,
    History,
    Optimiser,
    Precision,
    Regime,
    Schedule,
    Training,
)
from bandwise.preprocess.parameters import check_parameters
from bandwise.regressors.base import Regressor
from bandwise.ridge.gaps import gaps_filled
from bandwise.runtime.graph import Graph, Tensor
from bandwise.validation.splits import Split

if TYPE_CHECKING:
    from torch import nn

Value = TypeVar("Value")
Widths = Annotated[
    tuple[PositiveInt, ...],
    BeforeValidator(lambda value: str(value).split(",") if isinstance(value, str | int) else value),
    Field(min_length=1, max_length=16),
]

# A protocol's rate and L2 suit its own optimiser. With another, these replace them.
USUAL_RATE_AND_L2 = {"adamw": (1e-3, 0.1), "adam": (1e-3, 0.0), "rmsprop": (1e-3, 0.0), "sgd": (1e-2, 1e-4)}
MOST_WEIGHTS = 200_000_000  # a model file holds 1 GiB
MOST_BATCH_VALUES = 2**28  # training takes about ten bytes for each
LONG_RUN = 100_000  # steps
LARGE_TABLE = 5000  # rows from which a tenth can be spared for early stopping


def about(description: str, **limits: Any) -> Any:
    """What makes a parameter a setting: its line of help, and its limits."""
    return Field(description=description, **limits)


@dataclass(kw_only=True, eq=False, repr=False)
class Network(BaseEstimator):
    """The base of every network estimator. A setting left at None takes the protocol's value."""

    epochs: Annotated[int | None, about("Passes over the training data", ge=1, le=10**6)] = None
    max_steps: Annotated[int | None, about("Batches in all, in place of epochs", ge=1, le=10**8)] = None
    batch_size: Annotated[int | None, about("Examples in a batch", ge=2, le=4096)] = None
    optimiser: Annotated[Optimiser | None, about("adamw, adam, sgd or rmsprop")] = None
    learning_rate: Annotated[float | None, about("The schedule's highest rate", gt=0, le=1e6)] = None
    schedule: Annotated[Schedule | None, about("Of the rate: one-cycle, exponential or constant")] = None
    l2: Annotated[float | None, about("L2 penalty, or adamw's decay", ge=0, le=100)] = None
    patience: Annotated[int | None, about("Epochs with no gain before stopping (0: never)", ge=0)] = None
    precision: Annotated[Precision | None, about("float32, or mixed (16-bit if hardware has it)")] = None
    widths: Annotated[Widths | None, about("Channels or units of the layers, such as 32,64,128")] = None
    width: Annotated[float, about("A factor on all of those widths", gt=0, le=16)] = 1.0
    activation: Annotated[Activation | None, about("relu, leaky-relu, elu, sigmoid or tanh")] = None
    initialisation: Annotated[Initialisation | None, about("msra, xavier or uniform (PyTorch's own)")] = None
    dropout: Annotated[float | None, about("Share of the dense units dropped in training", ge=0, lt=1)] = None
    scaling: Annotated[Scaling | None, about("Of the input: whiten, standard or none")] = None
    protocol: Literal["default", "paper"] = "default"
    device: Device = "auto"
    checkpoint: Path | str | None = None
    on_epoch: Callable[[Epoch], None] | None = None  # may raise to abandon the run
    random_state: Any = 0

    def checked(self) -> Self:
        """Itself, once its settings are known to be of the right type, in range and not at odds."""
        check_parameters(self)
        if self.epochs and self.max_steps:
            raise InputError("The settings epochs and max_steps both limit training. Leave one out.")
        return self

    def overriding(self, regime: Regime) -> Regime:
        """The protocol's regime, with every setting that was given in place of its own."""
        if self.optimiser and self.optimiser != regime.optimiser:
            rate, l2 = USUAL_RATE_AND_L2[self.optimiser]
            regime = replace(regime, learning_rate=rate, l2=l2)
        if self.epochs or self.max_steps:
            regime = replace(regime, epochs=None, max_steps=None)
        given = {field.name: getattr(self, field.name, None) for field in fields(regime)}
        return replace(regime, **{name: value for name, value in given.items() if value is not None})

    def seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state) % 2**32
        return int(np.random.default_rng(self.random_state).integers(2**32))

    def trained(
        self, build: Callable[[], "nn.Module"], source: BatchSource, training: Training
    ) -> tuple[Any, History]:
        """The module that `build` makes from the run's seed, after training, and the run's history."""
        from bandwise.networks.devices import repeatable
        from bandwise.networks.trainer import train

        with repeatable(training.seed):
            module = build()
        return module, train(
            module, source, training, device=self.device, checkpoint=self.checkpoint, on_epoch=self.on_epoch
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "module_")

    def _widths(self, published: tuple[int, ...], depth: int | None) -> tuple[int, ...]:
        """One for each layer. A deeper network repeats the last."""
        given = published if self.widths is None else TypeAdapter(Widths).validate_python(self.widths)
        return tuple(max(1, round(self.width * units)) for units in to_depth(given, depth or len(given)))


@dataclass(kw_only=True, eq=False, repr=False)
class ClassSettings:
    """The settings that only a network of classes has."""

    label_smoothing: Annotated[float | None, about("Share of a label spread evenly", ge=0, lt=1)] = None
    balance: Annotated[bool | None, about("Draw every class equally often: true or false")] = None


@dataclass(kw_only=True, eq=False, repr=False)
class SpectralNetwork(Network):
    """A network of spectra. One subclass gives the layout and its paper's regime, and another the head."""

    default_rate: ClassVar[float] = 3e-3
    paper_regime: ClassVar[Regime]

    depth: Annotated[int | None, about("Convolutions, or else hidden layers", ge=1, le=16)] = None
    length: Annotated[int | None, about("Points that each spectrum is resampled to", ge=1, le=4096)] = None
    augmentation: Annotated[float | None, about("How much of others' variation is added", ge=0, le=10)] = None
    publish_features: bool = True  # off inside an ensemble, whose file has no single feature layer

    def layout(self, bands: int) -> Layout:
        """The network that these settings give for spectra of `bands` bands."""
        layout = self._layout(bands)
        if layout.weight_count() > MOST_WEIGHTS:
            raise InputError(
                f"These settings give {layout.weight_count():,} weights, past the limit of {MOST_WEIGHTS:,}. "
                "Lower the setting width or length."
            )
        return layout

    def _layout(self, bands: int) -> Layout:
        raise NotImplementedError

    def _regime(self, default: Regime, rows: int) -> Regime:
        """The protocol's regime with the settings in place, once it is known that it can be run."""
        self.checked()
        paper = replace(self.paper_regime, loss=default.loss)
        regime = self.overriding(paper if self.protocol == "paper" else default)
        batch_size = regime.batch_size if regime.balance else min(regime.batch_size, rows)
        _check_batch(self.layout(self.n_features_in_), batch_size)
        require_extra("torch", "deep")
        if (regime.max_steps or 0) > LONG_RUN and not self.max_steps:
            note(
                f"The paper trains for {regime.max_steps:,} steps, which takes hours for each fold. "
                f"For a shorter run on the same schedule, give {option('settings', {'max_steps': 20000})}."
            )
        return regime

    def _fit_inputs(self, X: Floats, y: Array, groups: Indices, rows: Indices) -> Floats:
        """Learn the input map from some rows, and give the inputs of all."""
        scaling: Scaling = self.scaling or ("none" if self.protocol == "paper" else "whiten")
        points = self.layout(X.shape[1]).points
        self.input_map_ = fit_input_map(X[rows], y[rows], groups[rows], points, scaling)
        return self.input_map_.apply(X)

    def _augmentation(self, default: float) -> float:
        return given_or(self.augmentation, 0.0 if self.protocol == "paper" else default)

    def _train(self, source: BatchSource, training: Training, outputs: int) -> None:
        from bandwise.networks.module import SpectralModule

        build = partial(SpectralModule, self.layout(self.n_features_in_), outputs)
        self.module_, self.history_ = self.trained(build, source, training)

    def _add_scores(self, graph: Graph, x: Tensor) -> Tensor:
        from bandwise.networks.module import add_dense, add_features

        features = add_features(graph, x, self.input_map_, self.module_)
        if self.publish_features:
            graph.output("features", features)
        # Nothing is folded across `features`, so fine-tuning can replace this step.
        return add_dense(graph, features, self.module_.classifier)


class NetworkClassifier(ClassSettings, Classifier, SpectralNetwork):
    """A network that classifies spectra `X` (n, bands). Its parameters are the settings in docs/options.md.

    `fit(X, y, groups)` sets `module_`, the PyTorch module, and `history_`. Early stopping sets aside whole groups.

    >>> MLP(epochs=30, patience=10).fit(X, y, groups=samples).predict_proba(X)  # (n, classes)
    """

    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        default = replace(
            _default_regime(y, groups, self.default_rate, 200), label_smoothing=0.1, balance=True
        )
        regime, seed = self._regime(default, len(X)), self.seed()
        split = _split(y, groups, regime, seed)
        inputs = self._fit_inputs(X, y, groups, split[0])
        source = SpectrumBatches(inputs, y, split, regime.balance, self._augmentation(0.7))
        self._train(source, regime.training(len(split[0]), seed), len(self.classes_))

    def _probabilities(self, X: Floats) -> Floats:
        return softmax(_scores(self.module_, self.input_map_.apply(X)), axis=1)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.softmax(self._add_scores(graph, x))


class NetworkRegressor(Regressor, SpectralNetwork):
    """A network that predicts quantities `y`, (n,) or (n, k) with NaN for gaps, from spectra `X` (n, bands).

    Its parameters are the settings in docs/options.md. One network learns all columns, each standardised.
    `fit(X, y, groups)` sets `module_` and `history_`, whose accuracies are R².

    >>> NETWORK_REGRESSORS["mlp"]().fit(X, protein, groups=samples).predict(X)  # (n,), in protein's unit
    """

    def _fit(self, X: Floats, Y: Floats, groups: Indices) -> None:
        measured = ~np.isnan(Y).all(axis=1)
        X, y, groups, strata = X[measured], Y[measured], groups[measured], np.zeros(measured.sum(), int)
        default = replace(_default_regime(strata, groups, self.default_rate, 500), loss="squared-error")
        regime, seed = self._regime(default, len(X)), self.seed()
        split = _split(strata, groups, regime, seed)
        self.mean_, self.scale_ = np.nanmean(y, axis=0), np.nanstd(y, axis=0)
        filled = ((gaps_filled(X, y) - self.mean_) / np.where(self.scale_, self.scale_, 1)).astype(np.float32)
        inputs = self._fit_inputs(X, filled, groups, split[0])
        source = SpectrumBatches(
            inputs, filled, split, augmentation=self._augmentation(0.3), gaps=np.isnan(y)
        )
        self._train(source, regime.training(len(split[0]), seed), y.shape[1])

    def _predict(self, X: Floats) -> Floats:
        # In float32, a value's last digits would depend on the other spectra of the batch.
        scores = _scores(deepcopy(self.module_).double(), self.input_map_.apply(X).astype(np.float64))
        return scores * self.scale_ + self.mean_

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.affine(self._add_scores(graph, x), self.scale_, offset=self.mean_)


def _scores(module: "nn.Module", inputs: Floats) -> Floats:
    import torch

    with torch.inference_mode():
        blocks = torch.split(torch.from_numpy(inputs), EVALUATION_ROWS)
        return torch.cat([module(block) for block in blocks]).numpy()


def _split(strata: Indices, groups: Indices, regime: Regime, seed: int) -> Split:
    return set_aside(strata, groups, seed) if regime.patience else (np.arange(len(strata)), np.arange(0))


def to_depth(values: tuple[int, ...], depth: int) -> tuple[int, ...]:
    return (values + values[-1:] * depth)[:depth]


def _check_batch(layout: Layout, rows: int) -> None:
    if (most := MOST_BATCH_VALUES // layout.values_held()) < rows:
        raise InputError(
            f"A batch of {rows:,} spectra in this network needs too much memory; the limit is {most:,}. "
            "Lower the setting batch_size, width or length."
        )


def _default_regime(classes: Indices, groups: Indices, rate: float, fewest_steps: int) -> Regime:
    rows = len(classes)
    can_spare = rows >= LARGE_TABLE and all(
        len(np.unique(groups[classes == label])) >= VALIDATION_FOLDS for label in np.unique(classes)
    )
    batch_size = 32 if rows < LARGE_TABLE else 64
    return Regime(
        max_steps=int(np.clip(20 * rows / batch_size, fewest_steps, 20_000)),
        batch_size=batch_size,
        optimiser="adamw",
        learning_rate=rate,
        schedule="one-cycle",
        l2=0.1,
        patience=10 if can_spare else 0,
        precision="mixed",
    )


def given_or(setting: Value | None, default: Value) -> Value:
    return default if setting is None else setting
