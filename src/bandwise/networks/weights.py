"""The honey paper's analysis of kernel weights: their distribution in each convolution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bandwise.data import Floats, InputError

GRID_POINTS = 2048


@dataclass(frozen=True, eq=False)
class KernelWeights:
    """One row of `table`, and one curve, for each convolution in order."""

    table: pd.DataFrame  # weights, mean, sd, minimum, maximum, range, skewness, kurtosis, density_at_zero
    densities: list[tuple[Floats, Floats]]  # weight values, and the density at each


def kernel_weights(network: Any) -> KernelWeights:
    """Of a fitted network, or a pipeline that ends in one, as trained: before BatchNorm is folded in.

    Kurtosis is Pearson's, so a normal distribution has 3.
    """
    network = network[-1] if isinstance(network, Pipeline) else network
    check_is_fitted(network)
    kernels = convolution_kernels(network)
    if not kernels:
        raise InputError("This model has no convolutions, so no kernel weights. Use one of the cnn models.")
    densities = [_density(weights) for weights in kernels]
    table = pd.DataFrame(map(_moments, kernels), index=pd.RangeIndex(1, len(kernels) + 1, name="convolution"))
    table["density_at_zero"] = [np.interp(0, *curve, left=0, right=0) for curve in densities]
    return KernelWeights(table, densities)


def parameter_count(network: Any) -> int:
    return sum(weights.numel() for weights in network.module_.parameters())


def convolution_kernels(network: Any) -> list[Floats]:
    """The weights of each convolution, flat."""
    weights = network.module_.parameters() if hasattr(network, "module_") else []
    return [kernels.detach().numpy().ravel() for kernels in weights if kernels.ndim > 2]


def _moments(weights: Floats) -> dict[str, float]:
    mean, lowest, highest = weights.mean(dtype=np.float64), float(weights.min()), float(weights.max())
    centred = weights - mean
    squares = centred * centred
    variance = squares.mean()
    return {
        "weights": len(weights),
        "mean": mean,
        "sd": np.sqrt(variance),
        "minimum": lowest,
        "maximum": highest,
        "range": highest - lowest,
        "skewness": squares @ centred / len(weights) / variance**1.5 if variance else np.nan,
        "kurtosis": squares @ squares / len(weights) / variance**2 if variance else np.nan,
    }


def _density(weights: Floats) -> tuple[Floats, Floats]:
    """A Gaussian kernel density with Scott's bandwidth, from a fine histogram: a layer has millions."""
    bandwidth = max(float(weights.std()), 1e-4) * len(weights) ** -0.2
    span = float(weights.min()) - 4 * bandwidth, float(weights.max()) + 4 * bandwidth
    heights, edges = np.histogram(weights, GRID_POINTS, span, density=True)
    smooth = gaussian_filter1d(heights, bandwidth * GRID_POINTS / (span[1] - span[0]), mode="constant")
    return (edges[:-1] + edges[1:]) / 2, smooth
