"""Neural networks and their one trainer. torch is loaded only when a network is fitted."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bandwise.networks import architectures
from bandwise.networks.architectures import ANN, MLP, HoneyCNN, TobaccoCNN
from bandwise.networks.estimator import NetworkClassifier, NetworkRegressor, SpectralNetwork
from bandwise.networks.training import Device, DivergedError, Epoch, History
from bandwise.networks.weights import KernelWeights, kernel_weights

__all__ = [
    "ANN",
    "MLP",
    "NETWORKS",
    "NETWORK_REGRESSORS",
    "DivergedError",
    "Epoch",
    "History",
    "HoneyCNN",
    "KernelWeights",
    "NetworkClassifier",
    "NetworkRegressor",
    "SpectralNetwork",
    "TobaccoCNN",
    "kernel_weights",
    "thorough_rivals",
]


def _by_name(ann: Any, mlp: Any, honey: Any, tobacco: Any) -> dict[str, Any]:
    return {
        "ann": ann,
        "mlp": mlp,
        "cnn": partial(honey, batch_norm="none"),
        "cnn-bn1": partial(honey, batch_norm="last"),
        "cnn-bn2": partial(honey, batch_norm="last-two"),
        "cnn-bn": honey,
        "cnn-msra": tobacco,
    }


NETWORKS: dict[str, Callable[..., NetworkClassifier]] = _by_name(ANN, MLP, HoneyCNN, TobaccoCNN)
NETWORK_REGRESSORS: dict[str, Callable[..., NetworkRegressor]] = _by_name(
    architectures.ANNRegressor,
    architectures.MLPRegressor,
    architectures.HoneyCNNRegressor,
    architectures.TobaccoCNNRegressor,
)


def thorough_rivals(*, device: Device = "auto", random_state: int = 0) -> list[tuple[str, NetworkClassifier]]:
    """The networks that `auto` weighs against its own candidates with `effort="thorough"`."""
    return [
        (name, NETWORKS[name](device=device, random_state=random_state, publish_features=False))
        for name in ("mlp", "cnn-msra")
    ]
