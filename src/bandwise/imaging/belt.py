"""Telling objects from the belt or tray that they lie on, by brightness."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bandwise.data import Array, Floats

CLEAR = 5.0  # an object stands out from the belt by this many of the belt's standard deviations
FAINTEST = 0.1  # and by this share of the contrast of the strongest objects
EDGE = 0.4  # an outline lies this far from the belt's level to that of the faintest object
SMALLEST_SEED = 9  # pixels
EVEN_SHARE = 0.15  # of the border
UNEVEN = 4.0  # times the spread of the border's evenest part
CROWDED = 0.35  # of the image
MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Belt:
    """Brightness under `level` is belt; over it, where the belt is `bright`."""

    level: float
    bright: bool = False

    def holds_object(self, brightness: Floats) -> Array:
        return brightness < self.level if self.bright else brightness >= self.level


def asked_belt(
    background: float | None, belt: str | None, trained: float | None
) -> tuple[float | None, bool | None]:
    """The level, and whether the belt is bright; None for what must be found. A model remembers only a dark belt."""
    return (
        trained if background is None and belt != "bright" else background,
        belt == "bright" if belt else None,
    )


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
    usual, even = _level_and_spread(border), _level_and_spread(_evenest_part(border, bright))
    if usual[1] > UNEVEN * even[1]:
        found = _threshold(brightness, *even, bright, faintest)
        if found and _is_crowded(brightness, even[0], found):
            return found
    return _threshold(brightness, *usual, bright, faintest)


def stand_out(image: Floats, behind: Floats, faintest: float) -> Belt | None:
    """The threshold for objects that lie above these values of the background."""
    return _threshold(image, *_level_and_spread(behind), False, faintest)


def _level_and_spread(sample: Floats) -> tuple[float, float]:
    level = float(np.median(sample))
    return level, MAD_TO_SD * float(np.median(np.abs(sample - level)))


def _evenest_part(border: Floats, bright: bool | None) -> Floats:
    """What is belt, if objects cover most of the border."""
    border = np.sort(border)
    if bright is not None:
        border = border[len(border) // 2 :] if bright else border[: len(border) // 2 + 1]
    count = max(int(EVEN_SHARE * len(border)), 1)
    start = int(np.argmin(border[count - 1 :] - border[: len(border) - count + 1]))
    low, high = border[start], border[start + count - 1]
    return border[np.abs(border - (low + high) / 2) <= 2 * (high - low)]


def _is_crowded(brightness: Floats, level: float, belt: Belt) -> bool:
    """Much of the image stands out, across a real gap: uneven light or a landscape has none."""
    reach = abs(belt.level - level) / 2
    on_belt, on_edge = (np.count_nonzero(np.abs(brightness - at) <= reach) for at in (level, belt.level))
    return bool(belt.holds_object(brightness).mean() > CROWDED and on_edge < on_belt / 3)


def _threshold(
    brightness: Floats, belt: float, spread: float, bright: bool | None, faintest: float
) -> Belt | None:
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
    """Light varies along a line, so the end lines count double however long the scan is."""
    lines = np.linspace(0, len(image) - 1, max(image.shape[1] // 2, 1)).astype(int)
    return np.concatenate([image[0], image[-1], image[lines, 0], image[lines, -1]])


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
