"""The image in which objects stand out best: brightness, or else the difference from the belt's spectrum."""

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


def probe(scene: Scene, where: Array, count: int = PROBED_PIXELS) -> Floats:
    """Some spectra, on all usable bands, from a few of the lines of a region."""
    lines = np.flatnonzero(where.any(axis=1))
    lines = lines[:: 1 + len(lines) // PROBED_LINES]
    line, column = np.nonzero(where[lines])
    places = (lines[line] * where.shape[1] + column)[:: 1 + len(line) // count]
    bands = np.flatnonzero(scene.calibration.usable)
    return np.nan_to_num(scene.on(scene.cube.axis[bands], BandMap.picking(bands)).pixels(places))


def differences(scene: Scene, spectrum: Floats, others: Floats) -> tuple[Floats, Floats] | None:
    """Each pixel's distance from a spectrum, along the few directions in which `others` vary.

    Then the same in shape alone, which uneven light does not change.
    """
    size = float(np.linalg.norm(spectrum))
    if not 0 < size < np.inf:
        return None
    along = spectrum / size
    across = (others - np.outer(others @ along, along)).astype(np.float64)
    shapes = np.linalg.eigh(across.T @ across)[1].T[::-1][:SHAPES]
    shapes = shapes - np.outer(shapes @ along, along)
    weights = np.zeros((1 + len(shapes), len(scene.cube.axis)), np.float32)
    weights[:, scene.calibration.usable] = np.vstack([SHADING_WEIGHT * along, shapes]) / size
    (shading, *parts), _ = scene.images(weights)
    shape = np.abs(parts.pop())
    while parts:
        np.hypot(shape, parts.pop(), out=shape)
    shading -= SHADING_WEIGHT
    return np.hypot(shading, shape, out=shading), shape


def _differences_from_belt(scene: Scene, usable: Array) -> tuple[Floats, ...]:
    ends, sides = usable.copy(), usable.copy()
    ends[1:-1] = sides[:, 1:-1] = False
    border = np.concatenate([probe(scene, ends), probe(scene, sides)])
    return (differences(scene, np.median(border, axis=0), probe(scene, usable)) or ()) if len(border) else ()
