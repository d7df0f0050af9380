"""A cube as pictures, and as a few components per pixel that are quick to compute on."""

from dataclasses import dataclass

import numpy as np

from bandwise.data import Array, Floats, InputError
from bandwise.imaging.calibration import GOOD
from bandwise.imaging.scene import Scene, colour_weights, stretched

MOST_COMPONENTS = 16
HELD_VALUES = 2**27  # half a gigabyte
SAMPLED_LINES, SAMPLED_PIXELS = 64, 20_000


def band_image(scene: Scene, band: int) -> Floats:
    """One of the cube's bands, calibrated without reading the others. NaN where there is no data."""
    calibration, stored = scene.calibration, np.asarray(scene.cube.values[:, :, band])
    with np.errstate(invalid="ignore", over="ignore"):
        image = (stored.astype(np.float32) - calibration.dark[:, band]) * calibration.gain[:, band]
    if calibration.no_data is not None:
        image[stored == calibration.no_data] = np.nan
    repairs = calibration.repairs
    own = repairs.bands == band
    left, right = image[:, repairs.left[own]], image[:, repairs.right[own]]
    image[:, repairs.columns[own]] = left + repairs.share[own] * (right - left)
    image[:, calibration.unlit] = np.nan
    return image


def band_picture(scene: Scene, band: int) -> Array:
    """(lines, samples) in 8 bits, for one band of the scene's axis."""
    return stretched(band_image(scene, int(np.flatnonzero(scene.needed)[band])))


def colour_picture(scene: Scene) -> Array:
    """(lines, samples, 3) in 8 bits: true colour where the axis covers it, else three bands far apart."""
    channels = (
        np.sum(
            [weights[band] * band_image(scene, band) for band in map(int, np.flatnonzero(weights))], axis=0
        )
        for weights in colour_weights(scene)
    )
    return np.stack([stretched(channel) for channel in channels], axis=-1)


@dataclass(frozen=True, eq=False)
class Components:
    """Each pixel's spectrum in the few orthonormal directions that hold most of the image.

    They are not centred, so lengths and angles are those of the spectra.
    """

    basis: Floats  # (bands, components)
    scores: Floats  # (lines, samples, components); 0 where a pixel is not good
    good: Array  # (lines, samples): neither saturated nor empty

    @classmethod
    def of(cls, scene: Scene) -> "Components":
        lines, samples = scene.shape
        chosen = np.unique(np.linspace(0, lines - 1, SAMPLED_LINES).astype(np.intp))
        step = 1 + len(chosen) * samples // SAMPLED_PIXELS
        some = np.concatenate(
            [scene.read(chosen[at : at + 1])[0, at % step :: step] for at in range(len(chosen))]
        )
        some = some[np.isfinite(some).all(axis=1)].astype(np.float64)
        if not len(some):
            raise InputError(f"{scene.cube.name}: its pixels are saturated or empty. Check the exposure.")
        count = max(1, min(MOST_COMPONENTS, HELD_VALUES // (lines * samples)))
        basis = np.linalg.eigh(some.T @ some)[1][:, ::-1][:, :count].astype(np.float32)
        weights = np.zeros((len(scene.cube.axis), basis.shape[1]), np.float32)
        weights[scene.needed] = basis
        scores, good = np.empty((lines, samples, basis.shape[1]), np.float32), np.empty(scene.shape, bool)

        def project(block: slice) -> None:
            for piece in scene.pieces(block):
                values, status = scene.calibrated(piece)
                good[piece] = status == GOOD
                np.matmul(values, weights, out=scores[piece])
                scores[piece][~good[piece]] = 0

        scene.visit(project, "Reading the image")
        return cls(basis, scores, good)

    def sample(self) -> Floats:
        """The scores of good pixels from all over the image."""
        places = np.flatnonzero(self.good)
        return self.scores.reshape(self.good.size, -1)[places[:: 1 + len(places) // SAMPLED_PIXELS]].astype(
            float
        )

    def picture(self, first: int = 0) -> Array:
        """Three principal components from `first` on, as red, green and blue."""
        some = self.sample()
        centred = some - some.mean(axis=0)
        directions = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        directions *= np.where(
            (self.basis @ directions).sum(axis=0) < 0, -1, 1
        )  # so that bright stays bright
        channels = []
        for at in np.minimum(np.arange(first, first + 3), directions.shape[1] - 1):
            direction = directions[:, at].astype(np.float32)
            low, high = np.quantile(some @ direction, [0.005, 0.995])
            scaled = (self.scores @ direction - np.float32(low)) / np.float32(high - low or 1)
            channels.append((255 * scaled.clip(0, 1) * self.good + 0.5).astype(np.uint8))
        return np.stack(channels, axis=-1)
