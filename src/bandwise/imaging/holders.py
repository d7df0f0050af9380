"""Telling a sample from the dish or tray that holds it, and from the corners of an image that it fills.

Dishes, trays and white tiles are grey: they reflect all bands alike. Food does not.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from bandwise.data import Array, Floats, note
from bandwise.imaging.belt import Belt, stand_out
from bandwise.imaging.contrast import FAINTEST, LEAST_DIFFERENCE, differences, find_contrast, probe
from bandwise.imaging.scene import Scene, Survey

GREY, COLOURED = 0.05, 0.08  # tints
DARKEST = 0.25  # a darker spectrum's tint is measured against this, or black rubber would be coloured
HOLDER_SHARE, TILE_SHARE = 0.1, 0.02  # of the image, at the least
CONTENT_SHARE = 0.03  # of a holder
GLARE_SHARE = 0.1  # of the image, at the most
WHITE = (0.9, 1.1)
AT_HALF = Belt(0.5)  # for images of 0 and 1


def find_foreground(survey: Survey, bright: bool | None = None) -> tuple[Floats, Belt | None]:
    """An image, and the threshold in it that leaves the samples alone."""
    present = np.isfinite(survey.brightness)
    if _is_cut_out(present):
        return present.astype(np.float32), AT_HALF
    image, belt = find_contrast(survey, bright)
    found = belt.holds_object(image) if belt else np.zeros(image.shape, bool)
    around = bright is None and _lies_around(found)
    if belt and around and belt.bright and 2 * np.median(image[found]) < np.nanmedian(image[~found]):
        belt, around = Belt(belt.level), False  # what seemed to be dark objects is the bench
        found = belt.holds_object(image)
    scene = survey.scene
    if scene is None or scene.calibration.signal not in (None, "reflectance") or not survey.good.any():
        return image, belt
    if bright is None and (around or found.mean() < GLARE_SHARE):
        behind, before = (_typical(scene, where & survey.good) for where in (~found, found))
        if tint(behind) >= COLOURED:
            if around and tint(before) < GREY and (sample := _contents(scene, survey.good, found)):
                return sample
            # Glare adds the lamp's own light, which is grey, to what lies under it.
            if not (found & survey.good).any() or np.std(before - behind) < np.std(behind) / 3:
                note("Nothing stands out and the image is not grey, so a sample is taken to fill it.")
                return np.where(present, np.float32(1), np.nan), AT_HALF
    return (_without_holders(scene, survey.good, image, belt) if belt else image), belt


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
    inner = stand_out(contrast, contrast[wall & within], FAINTEST)
    if inner is None or inner.level < LEAST_DIFFERENCE / 2:
        return None
    coloured = tint(_typical(scene, inner.holds_object(contrast))) >= max(GREY, 2 * tint(grey))
    return (contrast, inner) if coloured else None
