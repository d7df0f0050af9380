"""Spectra in percent among spectra in fractions, as when two exports are pasted into one table."""

import numpy as np

from bandwise.data.arrays import Array, Floats
from bandwise.data.feedback import note
from bandwise.data.spectra import Spectra
from bandwise.data.wording import listing

LARGEST_FRACTION = 2.5  # of a spectrum's mean size; absorbance reaches it
RATIOS = (30, 300)  # between the usual sizes of the two kinds
LEAST_GAP = 10
LEAST_CORRELATION = 0.5


def percent_rows(values: Floats) -> Array | None:
    """Which spectra are in percent, if some are and others are not.

    The two kinds must be about a hundredfold apart in size, with nothing between, and have the same general
    shape. Dark or failed scans among spectra in percent are as small, but do not have that shape.
    """
    some = values[:, :: max(1, values.shape[1] // 64)]
    sizes = np.abs(some).mean(axis=1, dtype=np.float64)
    large = (sizes > LARGEST_FRACTION) & (sizes <= 100 * LARGEST_FRACTION)
    small = (sizes <= LARGEST_FRACTION) & (some.max(axis=1) > some.min(axis=1))
    if not (large.any() and small.any()):
        return None
    lowest, usual_large = np.quantile(sizes[large], [0.1, 0.5])
    usual_small, highest = np.quantile(sizes[small], [0.5, 0.9])
    if lowest < LEAST_GAP * highest or not RATIOS[0] <= usual_large / usual_small <= RATIOS[1]:
        return None
    with np.errstate(invalid="ignore", divide="ignore"):
        shapes = [np.median(some[rows], axis=0) for rows in (large, small)]
        return large if np.corrcoef(shapes)[0, 1] >= LEAST_CORRELATION else None


def rescaled(values: Floats, in_percent: Array, to_percent: bool) -> Floats:
    """The spectra all in percent, or all in fractions."""
    if to_percent:
        return np.where(in_percent[:, None], values, values * 100)
    return np.where(in_percent[:, None], values / 100, values)


def note_rescaled(spectra: Spectra, in_percent: Array, to_percent: bool) -> None:
    rows = np.flatnonzero(in_percent != to_percent)
    found, done = ("fractions", "multiplied") if to_percent else ("percent", "divided")
    note(
        f"{spectra.name} mixes percent and fractions. The spectra in {found} ({len(rows):,} of {len(spectra):,}) "
        f"were {done} by 100: {listing(map(spectra.place, rows.tolist()), 3)}."
    )
