"""The one linear map from a spectrum to a network's input: resampling, then scaling."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse

from bandwise.data import Floats, Indices
from bandwise.preprocess.base import row_blocks

Scaling = Literal["whiten", "standard", "none"]

RIDGE = 1e-3  # as a share of the mean eigenvalue: directions weaker than this are not blown up
STATISTICS_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class InputMap:
    """(spectra - centre) @ resampling @ scaling."""

    centre: Floats
    resampling: Any  # sparse, (bands, length)
    scaling: Floats  # (length, length), or a factor for each point

    def apply(self, spectra: Floats) -> Floats:
        result = np.empty((len(spectra), len(self.scaling)), np.float32)
        for rows in row_blocks(*spectra.shape):
            points = (spectra[rows] - self.centre) @ self.resampling
            result[rows] = points @ self.scaling if self.scaling.ndim == 2 else points * self.scaling
        return result


def fit_input_map(spectra: Floats, classes: Indices, length: int, scaling: Scaling) -> InputMap:
    """Class differences in spectra are small beside the variation that all bands share.

    ZCA whitening (Bell and Sejnowski, 1997) of the variation within classes brings them out, and keeps each
    point at its place, so that convolutions still see a spectrum.
    """
    resampling = resampling_matrix(spectra.shape[1], length)
    if scaling == "none":
        return InputMap(np.zeros(spectra.shape[1]), resampling, np.ones(length))
    centre = spectra.mean(axis=0, dtype=np.float64)
    rows = np.random.default_rng(0).permutation(len(spectra))[:STATISTICS_ROWS]
    points = InputMap(centre, resampling, np.ones(length)).apply(spectra[rows]).astype(np.float64)
    spread = _rms(points, axis=0)
    if not spread.any():
        return InputMap(centre, resampling, np.ones(length))
    if scaling == "standard":
        return InputMap(centre, resampling, 1 / np.maximum(spread, 1e-4 * spread.max()))
    matrix = _whitening(points, classes[rows])
    return InputMap(centre, resampling, matrix / _rms(points @ matrix))


def resampling_matrix(bands: int, length: int) -> Any:
    """Linear interpolation to more points; to fewer, a triangular mean in which every band counts."""
    places = np.linspace(0, bands - 1, length) if length > 1 else np.array([(bands - 1) / 2])
    reach = max(1.0, (bands - 1) / max(length - 1, 1))
    near = np.floor(places) + np.arange(-int(reach) - 1, int(reach) + 3)[:, None]
    weights = np.maximum(1 - np.abs(near - places) / reach, 0) * ((near >= 0) & (near < bands))
    taps, points = np.nonzero(weights)
    values = (weights / weights.sum(axis=0))[taps, points]
    return sparse.csr_array((values, (near[taps, points].astype(int), points)), shape=(bands, length))


def class_residuals(points: Floats, classes: Indices) -> Floats:
    residuals = points.copy()
    for label in np.unique(classes):
        residuals[classes == label] -= points[classes == label].mean(axis=0)
    return residuals


def _whitening(points: Floats, classes: Indices) -> Floats:
    residuals = class_residuals(points, classes)
    variances, directions = np.linalg.eigh(residuals.T @ residuals / len(points))
    # The second term is for classes with no variation, such as those of one spectrum each.
    ridge = RIDGE * variances.mean() + 1e-9 * _rms(points) ** 2
    return (directions / np.sqrt(np.maximum(variances, 0) + ridge)) @ directions.T


def _rms(values: Floats, axis: int | None = None) -> Any:
    return np.sqrt(np.mean(np.square(values), axis=axis))
