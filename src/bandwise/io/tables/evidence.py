"""How much a run of numbers looks like band positions, and not like measurements or sample numbers."""

import numpy as np

from bandwise.data import Axis, Floats, Indices

# Weights of evidence. A row and a column that could both be the axis must differ by CLEAR_LEAD.
COUNTED, PHYSICAL, WITH_UNIT = 1.0, 2.0, 4.0
EVEN_BONUS, TITLE_BONUS, EXPECTED_BONUS = 0.5, 1.5, 4.0
CLEAR_LEAD = 1.0
HIGHEST_POSITION = 60_000
MANY_BANDS = 16  # so many numbers are not in order, or evenly spaced, by chance


def is_physical(positions: Floats) -> bool:
    """In the range of optical wavelengths in nm, or of wavenumbers."""
    low, high = positions.min(), positions.max()
    if low < 100:  # Raman shifts and far-infrared axes start near zero
        long_and_even = len(positions) >= MANY_BANDS and not is_counter(positions) and is_even(positions)
        return bool(400 <= high < HIGHEST_POSITION and long_and_even)
    return bool(high < HIGHEST_POSITION)


def is_counter(positions: Floats) -> bool:
    """Whole numbers that mostly count by one. Samples get lost, so their numbers may have gaps."""
    steps = np.abs(np.diff(positions))
    return bool(2 * np.count_nonzero(steps == 1) >= len(steps) and not np.any(positions % 1))


def is_ordered(positions: Floats) -> bool:
    """Rising or falling throughout, but for a few short steps back where detectors overlap."""
    steps = np.diff(positions) * np.sign(positions[-1] - positions[0])
    back = steps[steps <= 0]
    return bool(len(back) <= len(steps) // 15 and np.all(-back < 0.25 * abs(positions[-1] - positions[0])))


def is_even(positions: Floats, within: float = 0.55) -> bool:
    """Nearly all steps alike, in these numbers or in their reciprocals."""
    if len(positions) < 4:
        return False
    return steps_alike(positions, within) or bool(
        positions.min() > 1e-9 and steps_alike(1 / positions, within)
    )


def steps_alike(positions: Floats, within: float) -> bool:
    steps = np.diff(positions)
    usual = np.partition(steps, len(steps) // 2)[len(steps) // 2]
    return bool(np.count_nonzero(np.abs(steps - usual) < within * abs(usual)) >= 0.9 * len(steps))


def same_scale(first: Floats, second: Floats) -> bool:
    known = np.isfinite(first) & np.isfinite(second)
    if not known.any():
        return False
    sizes = np.abs(first[known]).mean(), np.abs(second[known]).mean()
    return bool(max(sizes) <= 3 * min(sizes))


def resembles(first: Floats, second: Floats) -> bool:
    """Alike in size and shape, as two spectra of one table are."""
    agree = np.sign(np.diff(first)) == np.sign(np.diff(second))
    return same_scale(first, second) and bool(np.all(agree) if len(agree) < 5 else np.mean(agree) >= 0.8)


def holds(positions: Floats, expect: Axis | None) -> bool:
    """Whether a model's bands are among these positions, give or take rounding."""
    if expect is None or len(positions) < len(expect):
        return False
    ordered = np.sort(positions)
    after = np.searchsorted(ordered, expect.values).clip(max=len(ordered) - 1)
    distance = np.minimum(np.abs(ordered[after] - expect.values), np.abs(ordered[after - 1] - expect.values))
    return bool(np.all(distance <= 1e-3 * np.abs(expect.values)))


def weight(positions: Floats, unit: str, expect: Axis | None) -> float:
    physical, counter = is_physical(positions), is_counter(positions)
    optical = bool(unit) and (physical or unit == "cm-1")
    if unit == "um":
        optical = is_physical(1000 * positions)
    total = WITH_UNIT if optical else PHYSICAL if physical else COUNTED
    # Sample numbers count up by one too, but seldom for long from so high a start.
    if is_even(positions) and (not counter or (physical and len(positions) >= 100)):
        total += EVEN_BONUS * (2 if len(positions) >= MANY_BANDS and not counter else 1)
    if expect is not None and holds(positions, expect) and (physical or not counter or not expect.unit):
        total += EXPECTED_BONUS
    return total


def band_order(positions: Floats) -> slice | Indices:
    """The file's own order where it is one; otherwise rising."""
    return slice(None) if is_ordered(positions) else np.argsort(positions, kind="stable")
