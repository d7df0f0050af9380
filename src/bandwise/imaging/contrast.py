"""The image in which objects stand out best: brightness, or else the difference from the belt's spectrum."""

from collections.abc import Iterator

import numpy as np

from bandwise.data import Array, BandMap, Floats
from bandwise.imaging.belt import Belt, find_belt, in_view
from bandwise.imaging.scene import Scene, Survey

PLAIN_RATIO = 1.5  # of the outline's brightness to the belt's, or the reverse, from which brightness will do
SHADING_WEIGHT = 0.3  # shadows and uneven light change brightness, so it counts less than a change of shape
LEAST_DIFFERENCE = 0.02  # as a share of the belt's spectrum
FAINTEST = 0.2  # of the difference of the strongest objects; shadows and stains stay under it
SHAPES = 3
PROBED_LINES, PROBED_PIXELS = 48, 2000


def find_contrast(survey: Survey, bright: bool | None = None) -> tuple[Floats, Belt | None]:
    """An image, and the threshold in it. Meat on a blue plate is as bright as the plate, but not as blue."""
    brightness = in_view(survey.brightness)
    belt = find_belt(brightness, bright)
    if survey.scene is None or bright is not None or (belt and _is_plain(brightness, belt)):
        return brightness, belt
    for difference in _differences_from_belt(survey.scene, np.isfinite(brightness) & survey.good):
        difference[np.isnan(brightness)] = np.nan
        by_colour = find_belt(difference, bright=False, faintest=FAINTEST)
        if by_colour and by_colour.level >= LEAST_DIFFERENCE:
            return difference, by_colour
    return brightness, belt


def _is_plain(brightness: Floats, belt: Belt) -> bool:
    some = brightness.ravel()[:: 1 + brightness.size // 100_000]
    behind = some[~belt.holds_object(some) & np.isfinite(some)]
    low, high = sorted((belt.level, float(np.median(behind)) if len(behind) else belt.level))
    return high >= PLAIN_RATIO * low


def _differences_from_belt(scene: Scene, usable: Array) -> Iterator[Floats]:
    """Each pixel's distance from the border's spectrum, along the few directions in which the scene varies.

    Then the same in shape alone, for a belt that is lit very unevenly.
    """
    lines = np.unique(np.linspace(0, len(usable) - 1, PROBED_LINES).round().astype(int))
    line, column = np.nonzero(usable[lines])
    places = lines[line] * usable.shape[1] + column
    on_border = np.isin(line, [0, len(lines) - 1]) | np.isin(column, [0, usable.shape[1] - 1])
    if not on_border.any():
        return
    bands = np.flatnonzero(scene.calibration.usable)
    whole = scene.on(scene.cube.axis[bands], BandMap.picking(bands))
    border, probe = (
        np.nan_to_num(whole.pixels(some[:: 1 + len(some) // PROBED_PIXELS]))
        for some in (places[on_border], places)
    )
    belt = np.median(border, axis=0)
    size = float(np.linalg.norm(belt))
    if not 0 < size < np.inf:
        return
    along = belt / size
    across = (probe - np.outer(probe @ along, along)).astype(np.float64)
    shapes = np.linalg.eigh(across.T @ across)[1].T[::-1][:SHAPES]
    shapes = shapes - np.outer(shapes @ along, along)
    weights = np.zeros((1 + len(shapes), len(scene.cube.axis)), np.float32)
    weights[:, bands] = np.vstack([SHADING_WEIGHT * along, shapes]) / size
    (shading, *others), _ = scene.images(weights)
    shape = np.abs(others.pop())
    while others:
        np.hypot(shape, others.pop(), out=shape)
    shading -= SHADING_WEIGHT
    yield np.hypot(shading, shape, out=shading)
    yield shape
