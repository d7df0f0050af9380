"""Neural networks and their one trainer. torch is loaded only when a network is fitted."""

from collections.abc import Callable
from functools import partial

from bandwise.networks.architectures import ANN, MLP, HoneyCNN, TobaccoCNN
from bandwise.networks.estimator import SpectralNetwork
from bandwise.networks.training import Device, DivergedError, Epoch, History
from bandwise.networks.weights import KernelWeights, kernel_weights

__all__ = [
    "ANN",
    "MLP",
    "NETWORKS",
    "DivergedError",
    "Epoch",
    "History",
    "HoneyCNN",
    "KernelWeights",
    "SpectralNetwork",
    "TobaccoCNN",
    "kernel_weights",
    "thorough_rivals",
]

NETWORKS: dict[str, Callable[..., SpectralNetwork]] = {
    "ann": ANN,
    "mlp": MLP,
    "cnn": partial(HoneyCNN, batch_norm="none"),
    "cnn-bn1": partial(HoneyCNN, batch_norm="last"),
    "cnn-bn2": partial(HoneyCNN, batch_norm="last-two"),
    "cnn-bn": HoneyCNN,
    "cnn-msra": TobaccoCNN,
}


def thorough_rivals(*, device: Device = "auto", random_state: int = 0) -> list[tuple[str, SpectralNetwork]]:
    """The networks that `auto` weighs against its own candidates with `effort="thorough"`."""
    return [
        (name, NETWORKS[name](device=device, random_state=random_state, publish_features=False))
        for name in ("mlp", "cnn-msra")
    ]
