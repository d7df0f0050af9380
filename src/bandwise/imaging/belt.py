"""Telling objects from the belt, tray or dish that they lie on, in an image that nothing is known about."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bandwise.data import Array, BandMap, Floats, note
from bandwise.imaging.outlines import MAD_TO_SD
from bandwise.imaging.scene import Scene, Survey

CLEAR = 5.0  # an object stands out from the belt by this many of the belt's standard deviations
FAINTEST = 0.1  # and by this share of the contrast of the strongest objects
EDGE = 0.4  # an outline lies this far from the belt's level to that of the faintest object
SMALLEST_SEED = 9  # pixels
EVEN_SHARE = 0.15  # of the border
UNEVEN = 4.0  # times the spread of the border's evenest part
CROWDED = 0.35  # of the image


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


PLAIN_RATIO = 1.5  # of the outline's brightness to the belt's, or the reverse, from which brightness will do
SHADING_WEIGHT = 0.3  # shadows and uneven light change brightness, so it counts less than a change of shape
LEAST_DIFFERENCE = 0.02  # as a share of the belt's spectrum
FAINTEST_COLOUR = 0.2  # of the difference of the strongest objects; shadows and stains stay under it
OTHER_SIDE = 0.3  # of the belt's brightness and of the main objects' contrast, for objects on its other side
SHAPES = 3
PROBED_LINES, PROBED_PIXELS = 48, 2000


def find_contrast(survey: Survey, bright: bool | None = None) -> tuple[Floats, Belt | None]:
    """An image, and the threshold in it. Meat on a blue plate is as bright as the plate, but not as blue."""
    brightness = in_view(survey.brightness)
    belt = find_belt(brightness, bright)
    if bright is None and belt and (both := _on_both_sides(brightness, belt)):
        return both
    if survey.scene is None or bright is not None or (belt and _is_plain(brightness, belt)):
        return brightness, belt
    for difference in _differences_from_belt(survey.scene, np.isfinite(brightness) & survey.good):
        difference[np.isnan(brightness)] = np.nan
        by_colour = find_belt(difference, bright=False, faintest=FAINTEST_COLOUR)
        if by_colour and by_colour.level >= LEAST_DIFFERENCE:
            return difference, by_colour
    return brightness, belt


def _on_both_sides(brightness: Floats, belt: Belt) -> tuple[Floats, Belt] | None:
    """A grey belt may carry bright objects and dark ones. Shadows and glare touch the objects that cause them."""
    other = find_belt(brightness, not belt.bright)
    if other is None:
        return None
    first, second = belt.holds_object(brightness), other.holds_object(brightness)
    patches, _ = ndimage.label(ndimage.binary_opening(second, iterations=2))
    second = (patches > 0) & ~np.isin(patches, patches[ndimage.binary_dilation(first, iterations=4)])
    rest = np.isfinite(brightness) & ~first & (patches == 0)
    if not second.any() or not first.any() or rest.mean() < 1 - CROWDED * 2:
        return None
    usual = float(np.median(brightness[rest]))
    ours, theirs = (abs(float(np.median(brightness[side])) - usual) for side in (first, second))
    if theirs < OTHER_SIDE * max(ours, abs(usual)):
        return None
    offset = brightness - usual
    return np.maximum(offset / (belt.level - usual), offset / (other.level - usual)), Belt(1)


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


# Dishes, trays and white tiles are grey: they reflect all bands alike. Food does not.
GREY, COLOURED = 0.05, 0.08  # tints
DARKEST = 0.25  # a darker spectrum's tint is measured against this, or black rubber would be coloured
HOLDER_SHARE, TILE_SHARE = 0.1, 0.02  # of the image, at the least
CONTENT_SHARE = 0.03  # of a holder
GLARE_SHARE = 0.1  # of the image, at the most
WHITE = (0.9, 1.1)
AT_HALF = Belt(0.5)  # for images of 0 and 1


class Foreground(NamedTuple):
    """An image, and the threshold in it that leaves the samples alone."""

    image: Floats
    belt: Belt | None
    is_plain: bool = False  # whether they simply lie on a belt, with no dish or tile


def find_foreground(survey: Survey, bright: bool | None = None) -> Foreground:
    present = np.isfinite(survey.brightness)
    if _is_cut_out(present):
        return Foreground(present.astype(np.float32), AT_HALF)
    image, belt = find_contrast(survey, bright)
    found = belt.holds_object(image) if belt else np.zeros(image.shape, bool)
    around = bright is None and _lies_around(found)
    if belt and around and belt.bright and 2 * np.median(image[found]) < np.nanmedian(image[~found]):
        belt, around = Belt(belt.level), False  # what seemed to be dark objects is the bench
        found = belt.holds_object(image)
    scene = survey.scene
    if scene is None or scene.calibration.signal not in (None, "reflectance") or not survey.good.any():
        return Foreground(image, belt, belt is not None)
    if bright is None and (around or found.mean() < GLARE_SHARE):
        behind, before = (_typical(scene, where & survey.good) for where in (~found, found))
        if tint(behind) >= COLOURED:
            if around and tint(before) < GREY and (sample := _contents(scene, survey.good, found)):
                return Foreground(*sample)
            # Glare adds the lamp's own light, which is grey, to what lies under it.
            if not (found & survey.good).any() or np.std(before - behind) < np.std(behind) / 3:
                note("Nothing stands out and the image is not grey, so a sample is taken to fill it.")
                return Foreground(np.where(present, np.float32(1), np.nan), AT_HALF)
    kept = _without_holders(scene, survey.good, image, belt) if belt else image
    return Foreground(
        kept, belt, belt is not None and (kept is image or np.array_equal(kept, image, equal_nan=True))
    )


def tint(spectrum: Floats) -> float:
    """How far a spectrum is from grey, as a share of its level."""
    return float(spectrum.std()) / max(float(spectrum.mean()), DARKEST)


def _typical(scene: Scene, where: Array) -> Floats:
    spectra = probe(scene, where, 200)
    return np.median(spectra, axis=0) if len(spectra) else np.full(spectra.shape[1], np.nan)


def _is_cut_out(present: Array) -> bool:
    """Another program has set all but the objects to no-data."""
    sides = present[0], present[-1], present[:, 0], present[:, -1]
    return 0 < present.mean() < 0.6 and max(side.mean() for side in sides) < 0.5


def _lies_around(found: Array) -> bool:
    """In three or four corners of the image, and hardly anywhere else."""
    step = 1 + int(np.sqrt(found.size / 250_000))
    line, column = np.nonzero(found[::step, ::step])
    y, x = (
        2 * step * at / max(size - 1, 1) - 1 for at, size in zip((line, column), found.shape, strict=True)
    )
    reach = np.hypot(y, x)
    corners = np.unique((2 * (y > 0) + (x > 0))[reach > 1])
    return len(corners) >= 3 and bool(np.mean(reach > 0.7) > 0.95)


def _without_holders(scene: Scene, good: Array, image: Floats, belt: Belt) -> Floats:
    """The image with each holder's contents in its place, and white tiles turned to belt."""
    found = belt.holds_object(image)
    holders, walls, tiles = (np.zeros_like(found) for _ in range(3))
    for box, shape in _large_shapes(found):
        # The very edge is mixed with belt. The image's own edge is no wall.
        inside = ndimage.binary_erosion(shape, border_value=1)
        wall = np.zeros_like(found)
        wall[box] = inside & ~ndimage.binary_erosion(inside, iterations=3, border_value=1)
        spectrum = _typical(scene, wall & good)
        if tint(spectrum) < GREY:
            walls |= wall
            holders[box] |= shape & (shape.sum() >= HOLDER_SHARE * found.size)
            tiles[box] |= shape & (WHITE[0] < spectrum.mean() < WHITE[1])
    if not walls.any() or found.all():
        return image
    image, behind = image.copy(), np.nanmedian(image[~found])
    if holders.any() and (sample := _contents(scene, holders & good, walls & holders)):
        contrast, inner = sample
        numbers, _ = ndimage.label(holders)
        share = np.bincount(numbers.ravel(), inner.holds_object(contrast).ravel()) / np.bincount(
            numbers.ravel()
        ).clip(1)
        holders &= (share >= CONTENT_SHARE)[numbers]
        image[holders] = behind + contrast[holders] * ((belt.level - behind) / inner.level)
        tiles &= ~holders
        if holders.any():
            note("A grey dish or tray was left out, and only what lies in it was kept.")
    if tiles.any() and tint(_typical(scene, belt.holds_object(image) & good & ~tiles)) >= GREY:
        note("A white tile beside the objects was left out.")
        image[tiles] = behind
    return image


def _large_shapes(found: Array) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """Each large patch, with all that it encloses, in a box that leaves room around it."""
    patches, _ = ndimage.label(found)
    least = TILE_SHARE * found.size
    for number, box in enumerate(ndimage.find_objects(patches), 1):
        if patches[box].size >= least:
            roomy = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
            outside, _ = ndimage.label(np.pad(patches[roomy] != number, 1, constant_values=True))
            shape = outside[1:-1, 1:-1] != 1
            if shape.sum() >= least:
                yield roomy, shape


def _contents(scene: Scene, within: Array, wall: Array) -> tuple[Floats, Belt] | None:
    """How far each pixel's shape is from that of a grey wall, and the threshold that leaves what is coloured."""
    grey = _typical(scene, wall & within)
    images = differences(scene, grey, probe(scene, within))
    if images is None:
        return None
    contrast = np.where(within, images[1], np.nan)
    inner = stand_out(contrast, contrast[wall & within], FAINTEST_COLOUR)
    if inner is None or inner.level < LEAST_DIFFERENCE / 2:
        return None
    coloured = tint(_typical(scene, inner.holds_object(contrast))) >= max(GREY, 2 * tint(grey))
    return (contrast, inner) if coloured else None
