"""A colour picture of a cube."""

import numpy as np

from bandwise.data import Array, Floats
from bandwise.imaging.scene import Scene, Survey

RED_GREEN_BLUE = (640.0, 550.0, 470.0)  # nm
STRETCH = (0.005, 0.995)


def survey_in_colour(scene: Scene) -> tuple[Survey, Array]:
    """The survey and an 8-bit picture (lines, samples, 3), from one pass over the file."""
    (brightness, *channels), status = scene.images(np.vstack([scene.brightness_weights, _channels(scene)]))
    return Survey(brightness, status, scene), np.stack([_stretched(channel) for channel in channels], axis=-1)


def _channels(scene: Scene) -> Floats:
    """Weights for true colour where the axis covers it, else for bands from its end, middle and start."""
    bands = np.flatnonzero(scene.needed)
    positions = scene.cube.axis.values[bands]
    centres = np.round(np.array([5, 3, 1]) / 6 * len(bands) - 0.5).astype(int)
    if scene.cube.axis.unit == "nm":
        offsets = np.abs(positions - np.array(RED_GREEN_BLUE)[:, None])
        if offsets.min(axis=1).max() < 30:
            centres = offsets.argmin(axis=1)
    near = np.abs(np.arange(len(bands)) - centres[:, None]) <= len(bands) // 100
    weights = np.zeros((3, len(scene.cube.axis)), np.float32)
    weights[:, bands] = near / near.sum(axis=1, keepdims=True)
    return weights


def _stretched(channel: Floats) -> Array:
    some = channel.ravel()[:: 1 + channel.size // 500_000]
    some = some[np.isfinite(some)]
    low, high = np.quantile(some, STRETCH) if len(some) else (0, 0)
    if high <= low:
        low, high = some.min(initial=0), some.max(initial=0)
    low = min(low, high - abs(high) / 2)  # or an even image would show only its noise
    scaled = np.nan_to_num((channel - np.float32(low)) / np.float32(high - low or 1), copy=False)
    return (255 * scaled.clip(0, 1) ** 0.7 + 0.5).astype(np.uint8)
