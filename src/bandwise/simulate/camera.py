"""A simulated 12-bit line-scan camera and its lamp."""

from functools import cache

import numpy as np

from bandwise.data import Array, Axis, Cube, Floats

CEILING = 4095
_WHITE_COUNTS, _DARK_COUNTS = 3000, 110
_COUNTS_PER_ELECTRON, _READ_VARIANCE = 0.03, 4.0
_BLOCK_VALUES, _NOISE_VALUES = 2**17, 2**21


class Camera:
    """The lamp fades to the ends of the line and of the range; each element has its own gain and dark level.

    Two cameras of one size are the same camera. `noise` scales the shot and read noise.
    """

    def __init__(self, samples: int, axis: Axis, noise: float = 1.0) -> None:
        self.samples, self.axis, self.noise = samples, axis, noise
        rng, shape = np.random.default_rng(0), (len(axis), samples)
        lamp = 0.35 + 0.65 * np.exp(-(((axis.positions_in("nm") - 1250) / 380) ** 2))
        across = 1 - 0.35 * np.linspace(-1, 0.9, samples) ** 2
        self.response = (_WHITE_COUNTS * np.outer(lamp, across) * rng.normal(1, 0.02, shape)).astype(
            np.float32
        )
        self.dark_level = (_DARK_COUNTS + rng.normal(0, 6, shape)).astype(np.float32)

    def expose(self, reflectance: Floats, rng: np.random.Generator) -> Array:
        """Counts for reflectance in (lines, bands, samples), in that layout."""
        counts = np.empty(reflectance.shape, np.uint16)
        step = max(1, _BLOCK_VALUES // self.response.size)
        # Drawing every value would take most of the time, so blocks take random slices of one long draw.
        pool = _normal_values(_NOISE_VALUES + max(_BLOCK_VALUES, self.response.size))
        for start in range(0, len(counts), step):
            signal = reflectance[start : start + step] * self.response
            spread = np.sqrt((signal * _COUNTS_PER_ELECTRON + _READ_VARIANCE) * self.noise**2)
            spread *= pool[rng.integers(_NOISE_VALUES) :][: signal.size].reshape(signal.shape)
            signal += spread
            signal += self.dark_level + 0.5
            counts[start : start + step] = signal.clip(0, CEILING, out=signal)
        return counts

    def cube(self, counts: Array) -> Cube:
        return Cube(counts.transpose(0, 2, 1), self.axis, saturation=CEILING)

    def reference(self, reflectance: float, lines: int = 32) -> Cube:
        """A capture of a uniform target: 1 gives the white reference and 0 the dark."""
        target = np.broadcast_to(np.float32(reflectance), (lines, *self.response.shape))
        return self.cube(self.expose(target, np.random.default_rng(round(1000 * reflectance))))


@cache
def _normal_values(count: int) -> Floats:
    return np.random.default_rng(0).standard_normal(count, dtype=np.float32)
