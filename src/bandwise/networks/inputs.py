"""The one linear map from a spectrum to a network's input: resampling, then scaling."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import linalg, sparse

from bandwise.classifiers.components import class_means
from bandwise.data import Array, Floats, Indices, InputError
from bandwise.data.blocks import row_blocks
from bandwise.runtime.graph import Graph, Tensor

Scaling = Literal["whiten", "standard", "none"]

WHITENING_POWER = 0.75  # 1 would make every direction equally strong, those of pure noise too
DIRECTIONS_PER_SAMPLE = 0.25  # whitening more directions than the samples can pin down blows up new spectra
RIDGES = np.geomspace(1e-5, 1e4, 91)  # as shares of the mean variance
CLASS_SHARE = 0.4  # the least share of the input's variance that lies between the class means
STATISTICS_ROWS = 20_000
MOST_WHITENED = 4096  # points; the time grows with their cube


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

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        bands, length = self.resampling.shape
        points = graph.affine(x, None if bands == length else self.resampling, centre=self.centre)
        return graph.affine(points, self.scaling)


def fit_input_map(spectra: Floats, y: Array, groups: Indices, length: int, scaling: Scaling) -> InputMap:
    """Class differences in spectra are small beside the variation that all bands share.

    Partial ZCA whitening (Bell and Sejnowski, 1997) of the variation within classes brings them out, and keeps each
    point at its place, so that convolutions still see a spectrum.

    `y` is class numbers (n,), or centred quantities (n, k). For those, what is whitened is the variation that
    they do not explain.
    """
    if scaling == "whiten" and length > MOST_WHITENED:
        raise InputError(f"{length:,} points are too many to whiten. Set length={MOST_WHITENED} or less.")
    resampling = resampling_matrix(spectra.shape[1], length)
    if scaling == "none":
        return InputMap(np.zeros(spectra.shape[1]), resampling, np.ones(length))
    centre = spectra.mean(axis=0, dtype=np.float64)
    rows = np.random.default_rng(0).permutation(len(spectra))[:STATISTICS_ROWS]
    points = InputMap(centre, resampling, np.ones(length)).apply(spectra[rows]).astype(np.float64)
    spread = rms(points, axis=0)
    if not spread.any():
        return InputMap(centre, resampling, np.ones(length))
    if scaling == "standard":
        return InputMap(centre, resampling, 1 / np.maximum(spread, 1e-4 * spread.max()))
    # Scans of one sample count for more than one sample, and for less than as many.
    samples = np.sqrt(len(rows) * len(np.unique(groups[rows])))
    profiles = target_profiles(points, y[rows])
    matrix = _whitening(points - explained(profiles, y[rows]), samples, floor=1e-9 * rms(points) ** 2)
    directions = profiles @ matrix
    if y.ndim == 1:
        directions -= directions.mean(axis=0)
    matrix = matrix @ _emphasis(points @ matrix, directions)
    return InputMap(centre, resampling, matrix / rms(points @ matrix))


def target_profiles(points: Floats, y: Array) -> Floats:
    """A row for each class, its mean; or for each centred quantity, how `points` change with it."""
    return class_means(points, y) if y.ndim == 1 else np.linalg.lstsq(y, points, rcond=1e-3)[0]


def explained(profiles: Floats, y: Array) -> Floats:
    """The points that the classes or quantities alone would give."""
    return profiles[y] if y.ndim == 1 else y @ profiles


def resampling_matrix(bands: int, length: int) -> Any:
    """Linear interpolation to more points; to fewer, a triangular mean in which every band counts."""
    places = np.linspace(0, bands - 1, length) if length > 1 else np.array([(bands - 1) / 2])
    reach = max(1.0, (bands - 1) / max(length - 1, 1))
    near = np.floor(places) + np.arange(-int(reach) - 1, int(reach) + 3)[:, None]
    weights = np.maximum(1 - np.abs(near - places) / reach, 0) * ((near >= 0) & (near < bands))
    taps, points = np.nonzero(weights)
    values = (weights / weights.sum(axis=0))[taps, points]
    return sparse.csr_array((values, (near[taps, points].astype(int), points)), shape=(bands, length))


def _whitening(residuals: Floats, samples: float, floor: float) -> Floats:
    """`floor` is for classes with no variation, such as those of one spectrum each."""
    variances, directions = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    variances = np.maximum(variances, 0)
    ridges = RIDGES * variances.mean() + floor
    whitened = (variances / (variances + ridges[:, None])).sum(axis=1)  # the effective degrees of freedom
    ridge = ridges[np.argmin(np.abs(whitened - DIRECTIONS_PER_SAMPLE * samples))]
    return (directions * (variances + ridge) ** (-WHITENING_POWER / 2)) @ directions.T


def _emphasis(points: Floats, directions: Floats) -> Floats:
    """Convolutions are slow to find a few telling directions among hundreds as strong, so stretch those few."""
    basis = linalg.orth(directions.T, rcond=1e-6)
    along, total = np.square(points @ basis).sum(), np.square(points).sum()
    stretch = 1.0
    if 1e-9 * total < along < CLASS_SHARE * total:
        stretch = np.sqrt(CLASS_SHARE / (1 - CLASS_SHARE) * (total - along) / along)
    return np.eye(len(basis)) + (stretch - 1) * basis @ basis.T


def rms(values: Floats, axis: int | None = None) -> Any:
    return np.sqrt(np.mean(np.square(values, dtype=np.float64), axis=axis))
