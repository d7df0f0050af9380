"""Telling objects from the belt or tray that they lie on, by brightness."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bandwise.data import Array, Floats

CLEAR = 5.0  # an object stands out from the belt by this many of the belt's standard deviations
FAINTEST = 0.1  # and by this share of the contrast of the strongest objects
EDGE = 0.4  # an outline lies this far from the belt's level to that of the faintest object
SMALLEST_SEED = 9  # pixels
MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Belt:
    """Brightness under `level` is belt; over it, where the belt is `bright`."""

    level: float
    bright: bool = False

    def holds_object(self, brightness: Floats) -> Array:
        return brightness < self.level if self.bright else brightness >= self.level


def find_belt(brightness: Floats, bright: bool | None = None, faintest: float = FAINTEST) -> Belt | None:
    """The threshold for an image whose border is mostly belt, or None where nothing stands out.

    Unlike Otsu's threshold, this keeps dark objects that lie among bright ones, and few among much belt.
    """
    brightness = in_view(brightness)
    border = _border(brightness)
    border = border[np.isfinite(border)]
    if not len(border):
        border = brightness[np.isfinite(brightness)]
    if not len(border):
        return None
    belt = float(np.median(border))
    spread = MAD_TO_SD * float(np.median(np.abs(border - belt)))
    contrast = np.nan_to_num(brightness - belt, copy=False)
    noise = max(CLEAR * spread, 1e-4 * abs(belt))
    if bright is None:
        bright = bool(contrast[np.abs(contrast) > noise].sum() < 0)
    if bright:
        contrast *= -1
    clear = contrast[contrast > noise]
    if not len(clear):
        return None
    levels = _object_levels(contrast, max(noise, faintest * float(np.quantile(clear, 0.9))))
    if not len(levels):
        return None
    step = max(EDGE * float(levels.min()), noise / 2)
    return Belt(belt - step if bright else belt + step, bright)


def in_view(brightness: Floats) -> Floats:
    """NaN for the zeros that pad a round or tilted field of view; zeros all round the objects are belt."""
    border = _border(brightness)
    padded = 0.25 < np.mean(border != 0) < 1 and np.mean(brightness == 0) < 0.3
    return np.where(brightness == 0, np.nan, brightness) if padded else brightness


def _border(image: Floats) -> Floats:
    return np.concatenate([image[0], image[-1], image[1:-1, 0], image[1:-1, -1]])


def _object_levels(contrast: Floats, least: float) -> Floats:
    """The mean contrast of each patch that stands out, without specks and streaks where there are others."""
    standing_out = contrast > least
    solid = standing_out.copy()
    solid[1:] &= standing_out[:-1]
    solid[:, 1:] &= solid[:, :-1].copy()
    patches, _ = ndimage.label(solid)
    members = patches[solid]
    sizes = np.bincount(members, minlength=1)
    large = sizes >= max(0.02 * np.quantile(sizes, 0.9), min(SMALLEST_SEED, max(sizes.max(), 4)))
    return np.bincount(members, contrast[solid], minlength=1)[large] / sizes[large]
