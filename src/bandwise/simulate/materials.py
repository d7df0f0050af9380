"""Reflectance as a function of wavelength: Gaussian absorption bands under the Beer-Lambert law."""

from collections.abc import Sequence

import numpy as np

from bandwise.data import Axis, Floats, Indices

DECAYED, FOREIGN, BLEMISH = "decayed", "foreign", "blemish"
CLASSES = ("almond", "hazelnut", "shell")

# (centre in nm, width in nm, absorbance), near the overtones of O-H, C-H and N-H.
_CONSTITUENTS = {
    "water": [(970, 30, 0.05), (1190, 45, 0.06), (1450, 55, 0.26)],
    "oil": [(930, 15, 0.03), (1210, 24, 0.17), (1395, 20, 0.07), (1725, 35, 0.22)],
    "protein": [(1020, 25, 0.04), (1180, 20, 0.04), (1510, 32, 0.13)],
    "starch": [(990, 30, 0.04), (1275, 30, 0.03), (1580, 55, 0.12)],
    "fibre": [(1110, 40, 0.05), (1360, 25, 0.06), (1670, 30, 0.07)],
}
_DECAY = [(880, 150, 0.22), (1450, 60, 0.14)]
_PLASTIC = [(1140, 22, 0.55), (1320, 60, 0.3), (1680, 25, 0.7)]
_ROT = [(900, 260, 0.3), (1440, 70, 0.2)]
_STONE = [(950, 120, 0.08), (1410, 18, 0.07)]
_WOOD = [(1200, 35, 0.08), (1470, 60, 0.24), (1580, 70, 0.14), (1680, 25, 0.05)]
_BASELINE = 0.17
_USUAL_MOISTURE = 12.0  # percent, at which water absorbs as listed above


def nir_axis(bands: int | Sequence[float] | Axis) -> Axis:
    """That many bands from 900 to 1700 nm, or the given wavelengths."""
    if isinstance(bands, Axis):
        return bands
    return Axis(np.linspace(900, 1700, bands).round(2) if isinstance(bands, int) else np.array(bands), "nm")


def absorption(axis: Axis, peaks: Sequence[tuple[float, float, float]]) -> Floats:
    centre, width, height = np.array(peaks, dtype=np.float64).T[:, :, None]
    return (height * np.exp(-0.5 * ((axis.positions_in("nm") - centre) / width) ** 2)).sum(axis=0)


class Materials:
    """Classes of food that differ in composition. The k-th class is the same whatever the axis or seed."""

    def __init__(self, axis: Axis, classes: int, contrast: float = 1.0, variation: float = 0.04) -> None:
        self.constituents = np.array([absorption(axis, peaks) for peaks in _CONSTITUENTS.values()])
        directions = np.random.default_rng(3).normal(size=(classes, len(_CONSTITUENTS)))
        self.compositions = 1 + 0.55 * contrast * directions / np.linalg.norm(directions, axis=1)[:, None]
        self.variation = variation
        self.slope = (axis.positions_in("nm") - 1300) / 400
        self.decay = 10 ** -absorption(axis, _DECAY)  # what decay multiplies reflectance by
        self.plastic = 10 ** -(0.1 + absorption(axis, _PLASTIC))
        self.rot = 10 ** -(0.5 + absorption(axis, _ROT))  # a factor, as `decay` is
        self.water = self.constituents[0]
        stone, wood = 10 ** -(0.45 + absorption(axis, _STONE)), 10 ** -(0.2 + absorption(axis, _WOOD))
        self.debris = np.array([0.2 * self.plastic, stone, wood])

    def samples(self, classes: Indices, rng: np.random.Generator, moisture: Floats | None = None) -> Floats:
        """One reflectance spectrum per entry, each with its own composition and scatter.

        With `moisture`, in percent, that sets each one's water, and its class does not.
        """
        amounts = self.compositions[classes]
        amounts = amounts + rng.normal(0, self.variation, amounts.shape)
        if moisture is not None:
            amounts[:, 0] = moisture / _USUAL_MOISTURE
        return 10 ** -(_BASELINE + amounts @ self.constituents) * self.scatter(len(amounts), rng)

    def scatter(self, count: int, rng: np.random.Generator, strength: float = 1.0) -> Floats:
        """Factors on reflectance: a level and a tilt, as particle size gives."""
        level, tilt = strength * rng.normal(0, [0.04, 0.01], (count, 2)).T
        return 1 + level[:, None] + tilt[:, None] * self.slope


def lab_values(true: Floats, error: float, rng: np.random.Generator) -> Floats:
    """What a reference method with that standard error reports, to two decimals."""
    return np.round(true + rng.normal(0, error, len(true)), 2)
