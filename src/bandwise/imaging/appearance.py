"""What a model remembers of its training captures: the belt, good pixels and the size of objects.

Pixels are compared on a few broad bins of the model's bands, which costs little and averages out noise.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from bandwise.data import Array, BandMap, Floats

MOST_BINS = 16
# Bits that say which groups of clouds hold a pixel. Classes take the rest, and share them if there are many.
EDGE, SHARED, CLASS_BITS = 1, 2, 6
BELT_CLASSES = ("background", "belt")
# The least that a pixel must differ from the belt, as shares of the belt's brightness and of the product's.
BRIGHTNESS_STEP, SHAPE_STEP = (0.2, 0.015), (0.02, 0.005)


class Cloud(BaseModel):
    """An ellipsoid of binned spectra: `centre` plus `axes` times any vector of length 1 or less."""

    model_config = ConfigDict(frozen=True)

    centre: list[float]
    axes: list[list[float]]  # the rows of a lower triangle

    @classmethod
    def of(cls, centre: Floats, tolerance: Floats) -> Cloud:
        """`tolerance` is a covariance matrix, scaled so that the cloud ends at a Mahalanobis distance of 1."""
        floor = 1e-10 * np.trace(tolerance) + 1e-30
        factor = np.linalg.cholesky(tolerance + floor * np.eye(len(centre)))
        rows = [_rounded(row[: index + 1]) for index, row in enumerate(factor)]
        return cls(centre=_rounded(centre), axes=rows)

    @property
    def factor(self) -> Floats:
        return np.array([row + [0.0] * (len(self.centre) - len(row)) for row in self.axes])

    def distances(self, bins: Floats) -> Floats:
        """Squared, for (..., bins); 1 at the cloud's edge."""
        whitened = (bins - np.array(self.centre, np.float32)) @ np.linalg.inv(self.factor).T.astype(
            np.float32
        )
        return np.einsum("...b,...b->...", whitened, whitened)


class BeltLook(BaseModel):
    model_config = ConfigDict(frozen=True)

    clouds: list[Cloud]
    brightness: float
    # Standard deviations of the brightness, as shares of it.
    pixel_spread: float
    line_spread: float
    capture_spread: float = 0.0


class Appearance(BaseModel):
    model_config = ConfigDict(frozen=True)

    belt: BeltLook | None  # None where the samples lay in dishes
    classes: dict[str, list[Cloud]]
    parts: list[str]  # the classes that are found on objects of another class, such as decay or fat
    unpainted: list[Cloud]  # the rest of objects that were painted only here and there
    edge: list[Cloud]  # rims, where belt and shadow mix in
    usual_area: float
    largest_area: float
    solid: bool  # whether objects seldom have holes
    patch_area: int  # good objects seldom have so many connected pixels outside the clouds
    mixed_area: int  # or so many outside those of their own class
    hidden_area: int  # or so many saturated ones

    def bit(self, name: str) -> int:
        return SHARED if name in self.parts else 4 << (list(self.classes).index(name) % CLASS_BITS)

    def groups(self) -> list[tuple[int, list[Cloud]]]:
        """Each bit with some of its clouds. The edge's come last."""
        own = [(self.bit(name), clouds) for name, clouds in self.classes.items()]
        return [*own, (SHARED, self.unpainted), (EDGE, self.edge)]


def bin_weights(bands: BandMap, given: int) -> Floats:
    """(bins, given): each bin is the mean of some neighbouring ones of the wanted bands."""
    wanted = np.arange(len(bands.columns))
    bins = wanted * min(len(wanted), MOST_BINS) // len(wanted)
    weights = np.zeros((bins[-1] + 1, given), np.float32)
    np.add.at(weights, (bins[:, None], bands.columns), bands.weights / np.bincount(bins)[bins, None])
    return weights


def nearest(clouds: Sequence[Cloud], bins: Floats) -> Floats:
    """The squared distance to the nearest cloud; 1 or less inside one."""
    distances = np.full(bins.shape[:-1], np.inf, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for cloud in clouds:
            np.fmin(distances, cloud.distances(bins), out=distances)
    return distances


def normal_limit(bins: int) -> float:
    """The squared Mahalanobis distance that about one normal pixel in 20,000 passes (Wilson and Hilferty)."""
    return float(bins * (1 - 2 / (9 * bins) + 3.9 * np.sqrt(2 / (9 * bins))) ** 3)


def belt_cloud(centre: Floats, tolerance: Floats, product: float, shadow: float = 0.0) -> Cloud:
    """A cloud that also holds shadows, dust and small changes of the light. `product` is its brightness."""
    levels = np.abs([centre.mean(), product])
    brightness, shape = max((levels * BRIGHTNESS_STEP).max(), shadow), (levels * SHAPE_STEP).max()
    size = float(np.linalg.norm(centre))
    along = centre / size if size else np.full(len(centre), len(centre) ** -0.5)
    least = len(centre) * (brightness**2 * np.outer(along, along) + shape**2 * np.eye(len(centre)))
    return Cloud.of(centre, tolerance + least)


def is_belt_class(name: str) -> bool:
    return name.strip().lower() in BELT_CLASSES


def _rounded(values: Array) -> list[float]:
    return [float(f"{value:.6g}") for value in values.tolist()]
