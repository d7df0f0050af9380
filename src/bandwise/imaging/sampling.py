"""Regions of interest, and drawing pixels from them."""

import numpy as np

from bandwise.data import Array, Indices


def rectangle(shape: tuple[int, int], left: float, top: float, width: float, height: float) -> Array:
    line, column = np.ogrid[: shape[0], : shape[1]]
    return (top <= line) & (line < top + height) & (left <= column) & (column < left + width)


def circle(shape: tuple[int, int], x: float, y: float, radius: float) -> Array:
    line, column = np.ogrid[: shape[0], : shape[1]]
    return np.abs(column - x) <= np.sqrt(np.maximum(radius**2 - (line - y) ** 2, 0)) - (
        abs(line - y) > radius
    )


def places_by_region(regions: Array, count: int) -> list[Indices]:
    """For each of regions 1 to `count`, its places (line * samples + sample), in order."""
    places = np.flatnonzero(regions)
    members = regions.ravel()[places]
    ends = np.bincount(members, minlength=count + 1).cumsum()
    return [*np.split(places[np.argsort(members, kind="stable")], ends)[1:-1]]


def draw_groups(places: Indices, groups: int, size: int, rng: np.random.Generator) -> Indices:
    """(groups, size) places, none of them twice in one group."""
    return np.array([rng.choice(places, size, replace=False) for _ in range(groups)])


def at_most(places: Indices, count: int, rng: np.random.Generator) -> Indices:
    return places if len(places) <= count else np.sort(rng.choice(places, count, replace=False))
