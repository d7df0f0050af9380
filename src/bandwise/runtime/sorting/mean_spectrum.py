"""What one run adds to its object's mean spectrum. `chosen` is 1 for the run's pixels that count."""

import numpy as np

from bandwise.data import Array, Floats
from bandwise.imaging.belt import MAD_TO_SD
from bandwise.imaging.objects import GLARE_DEVIATIONS, GLARE_RATIO
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.detector import Detector, calibrated, repaired, tile_start
from bandwise.runtime.sorting.lanes import WIDTH, filled, inlined, load


@inlined
def leave_out_glare(brightness: Floats, chosen: Floats) -> int:
    """Unmark what is far above the median, and count what is left."""
    count, dim, highest = 0, 0, np.float32(-np.inf)
    for index in range(len(chosen)):
        count += chosen[index] > 0
        highest = max(highest, brightness[index] if chosen[index] else highest)
    for index in range(len(chosen)):
        dim += (chosen[index] > 0) & (brightness[index] * np.float32(GLARE_RATIO) < highest)
    if 2 * dim < count or not dim:
        return count
    usual = _median_distance(brightness, chosen, count, 0.0, float(abs(highest)))
    spread = MAD_TO_SD * _median_distance(brightness, chosen, count, usual, float(abs(highest)))
    limit = usual + max(GLARE_DEVIATIONS * spread, (GLARE_RATIO - 1) * usual)
    for index in range(len(chosen)):
        if chosen[index] and brightness[index] > limit:
            chosen[index], count = 0, count - 1
    return count


@inlined
def _median_distance(values: Floats, chosen: Floats, count: int, origin: float, high: float) -> float:
    """By bisection, to a thousandth of `high`, which needs no room to sort in."""
    low = 0.0
    for _ in range(10):
        middle, nearer = (low + high) / 2, 0
        for index in range(len(values)):
            nearer += (chosen[index] > 0) & (abs(values[index] - origin) <= middle)
        low, high = (low, middle) if 2 * nearer >= count else (middle, high)
    return high


@inlined
def add_spectra(
    raw: Array, detector: Detector, start: int, chosen: Floats, weights: Floats, spectrum: Floats
) -> None:
    samples, stop = raw.shape[1], start + len(chosen)
    first, last = start // WIDTH, (stop - 1) // WIDTH
    for tile in range(first, last + 1):
        lanes.store(weights, (0, tile * WIDTH), filled(0))
    for tile in range(first, last + 1):
        low, high = max(start, tile * WIDTH), min(stop, (tile + 1) * WIDTH)
        target = weights[0, low + tile * WIDTH - tile_start(tile, samples) :]
        for index, weight in enumerate(chosen[low - start : high - start]):
            target[index] = weight
    for place in range(detector.needed):
        spectrum[place] = 0
    for tile in range(first, last + 1, 2):  # two tiles share each sum across lanes
        other = min(tile + 1, last)
        ours, theirs = load(weights, (0, tile * WIDTH)), load(weights, (0, other * WIDTH)) * (other - tile)
        for place in range(detector.needed):
            lanes.prefetch(
                raw, (len(raw) + detector.bands[place], tile * WIDTH + WIDTH // 2)
            )  # the next line
            total = ours * calibrated(raw, detector, tile, place)[0]
            spectrum[place] += lanes.total(total + theirs * calibrated(raw, detector, other, place)[0])
    for repair in range(detector.first_repair[start], detector.first_repair[stop]):
        place, column = detector.repairs[repair, 0], detector.repairs[repair, 1]
        if place < detector.needed and chosen[column - start]:
            spectrum[place] += repaired(raw, detector, repair)[0]
