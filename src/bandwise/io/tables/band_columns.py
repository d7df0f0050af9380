"""Which of a header's cells could be bands together."""

from collections import Counter, defaultdict

import numpy as np

from bandwise.data import Axis
from bandwise.data.axis import StoredUnit
from bandwise.io.tables import evidence
from bandwise.io.tables.cells import measurement
from bandwise.io.tables.titles import Position

_MOST_STRAYS = 3


def band_sets(found: dict[int, Position]) -> dict[tuple[StoredUnit, str], list[int]]:
    """Columns whose names differ only in a number, or in a name for each band, as in blue 475nm, red 668nm."""
    shared = Counter((place.unit, place.words) for place in found.values())
    sets: dict[tuple[StoredUnit, str], list[int]] = defaultdict(list)
    named: dict[StoredUnit, list[int]] = defaultdict(list)
    for column, (value, unit, words) in found.items():
        sets[unit, words].append(column)
        if words and shared[unit, words] <= 2 and (unit or value >= 100):
            named[unit].append(column)
    for unit, columns in named.items():
        positions = np.array([found[column].value for column in columns])
        distinct = len(set(positions)) == len(columns) > 1
        if distinct and (unit or (len(columns) > 3 and evidence.is_ordered(positions))):
            for column in columns:
                sets.pop((unit, found[column].words), None)
            sets[unit, "named"] = columns
    return sets


def without_strays(
    columns: list[int], found: dict[int, Position], below: list[str], expect: Axis | None
) -> list[int]:
    """Less the few numbers, such as years, that head columns beside an even axis and far from it."""
    positions = np.array([found[column].value for column in columns])
    steps = np.abs(np.diff(positions))
    if len(steps) < 3:
        return columns
    breaks = np.flatnonzero(steps > 20 * np.median(steps)) + 1
    start = max((index for index in breaks if index <= min(_MOST_STRAYS, len(steps) // 2)), default=0)
    stop = min((i for i in breaks if i > start and i >= len(columns) - _MOST_STRAYS), default=len(columns))
    inner, strays = positions[start:stop], np.r_[positions[:start], positions[stop:]]
    if not len(strays) or len(inner) < 3 or (expect is not None and not evidence.holds(inner, expect)):
        return columns
    if np.any((strays > inner.min()) & (strays < inner.max())):
        return columns
    values = np.array([measurement(below[column]) for column in columns], dtype=float)
    sizes, usual = np.abs(np.r_[values[:start], values[stop:]]), np.abs(values[start:stop])
    alike = not np.any((sizes > 3 * usual.max()) | (3 * sizes < usual.min()))
    unlikely = (strays < 100) | ((strays % 1 == 0) & (strays >= 1980) & (strays <= 2050))
    signs = int(unlikely.all()) + (not alike) + (not evidence.is_ordered(positions))
    long = len(inner) > 10 and evidence.is_even(inner)
    return columns[start:stop] if (signs if long else unlikely.all() and signs > 1) else columns
