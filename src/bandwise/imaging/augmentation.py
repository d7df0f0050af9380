"""Rotation, scaling, mirroring and noise for images and their masks.

Every output pixel is a copy of the nearest input pixel. Spectra are therefore never blended, and a mask
that is read through the same grid stays a mask of integers.
"""

from dataclasses import dataclass

import numpy as np

from bandwise.data import Array, Floats, Indices

Grid = tuple[Indices, Indices]  # the line and the sample that each output pixel is read from


def mirrored(positions: Indices, size: int | Indices) -> Indices:
    """Positions beyond an image's edge, reflected back into it without repeating the edge pixel."""
    period = np.maximum(2 * size - 2, 1)
    folded = positions % period
    return np.minimum(folded, period - folded)


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    rotation: float = 180.0  # largest angle either way, in degrees
    zoom: float = 1.2  # largest factor either way
    mirror: bool = True
    noise: float = 0.0  # standard deviation, in the image's units

    def grids(self, centres: Array, shape: tuple[int, int], rng: np.random.Generator) -> Grid:
        """A random view of `shape` around each of `centres` (n, 2). It may reach beyond the image."""
        count = len(centres)
        angle = np.radians(rng.uniform(-self.rotation, self.rotation, count))
        # As complex numbers, one product both turns and scales.
        turn = self.zoom ** rng.uniform(-1, 1, count) * np.exp(1j * angle)
        lines, samples = (np.arange(side) - (side - 1) / 2 for side in shape)
        flip = rng.choice([-1, 1], count) if self.mirror else np.ones(count)
        offsets = lines[:, None] + 1j * samples * flip[:, None, None]
        places = (centres @ [1, 1j])[:, None, None] + turn[:, None, None] * offsets
        return np.rint(places.real).astype(np.intp), np.rint(places.imag).astype(np.intp)

    def noisy(self, values: Array, rng: np.random.Generator) -> Floats:
        if not self.noise:
            return values.astype(np.float32, copy=False)
        noise = rng.standard_normal(values.shape, dtype=np.float32)
        noise *= self.noise
        noise += values
        return noise

    def apply(self, image: Array, mask: Array, rng: np.random.Generator) -> tuple[Floats, Array]:
        """One random copy of a whole image (lines, samples, bands) and its mask, with mirrored borders."""
        height, width = mask.shape
        lines, samples = self.grids(np.array([[height - 1, width - 1]]) / 2, (height, width), rng)
        grid = mirrored(lines[0], height), mirrored(samples[0], width)
        return self.noisy(image[grid], rng), mask[grid]
