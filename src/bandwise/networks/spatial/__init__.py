"""Networks that classify a pixel from the window around it. torch is loaded only when one is fitted."""

from collections.abc import Callable

from bandwise.networks.spatial.estimator import CNN3D, AlexNet, GoogLeNet, ResNet2D, ResNet3D, SpatialNetwork
from bandwise.networks.spatial.windows import ArrayImage, Windows

__all__ = [
    "CNN3D",
    "SPATIAL_NETWORKS",
    "AlexNet",
    "ArrayImage",
    "GoogLeNet",
    "ResNet2D",
    "ResNet3D",
    "SpatialNetwork",
    "Windows",
]

SPATIAL_NETWORKS: dict[str, Callable[..., SpatialNetwork]] = {
    "resnet3d": ResNet3D,
    "cnn3d": CNN3D,
    "resnet2d": ResNet2D,
    "alexnet": AlexNet,
    "googlenet": GoogLeNet,
}
