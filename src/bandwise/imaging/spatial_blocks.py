"""Validation inside one image: square blocks, with a gap between what trains and what tests."""

import numpy as np

from bandwise.data import Array, Indices

BLOCKS = 64  # over the labelled part of the image
LEAST_BUFFER = 2  # optics blur each pixel into its neighbours


def buffer_for(window: int) -> int:
    """Pixels further apart than this, in lines or in columns, have windows that do not overlap."""
    return max(window - 1, LEAST_BUFFER)


def block_numbers(positions: Array, buffer: int) -> Indices:
    """A block, numbered from 0, for each (line, column)."""
    positions = (positions - positions.min(axis=0)).astype(np.int64)
    height, width = positions.max(axis=0) + 1
    side = max(int(np.ceil(np.sqrt(height * width / BLOCKS))), 3 * buffer)
    return np.unique(positions[:, 0] // side * width + positions[:, 1] // side, return_inverse=True)[1]


def keep_apart(
    positions: Array, classes: Indices, train: Indices, test: Indices, buffer: int
) -> tuple[Indices, Indices]:
    """The split without training pixels within `buffer` of a test pixel.

    A class that would vanish from training stays there, and the test pixels near it go instead.
    """
    clear = _beyond(positions[train], positions[test], buffer)
    rescued = ~np.isin(classes[train], classes[train[clear]])
    return train[clear | rescued], test[_beyond(positions[test], positions[train[rescued]], buffer)]


def _beyond(positions: Array, others: Array, buffer: int) -> Array:
    from scipy.spatial import KDTree

    distances, _ = KDTree(others).query(positions, p=np.inf, distance_upper_bound=buffer + 0.5)
    return np.asarray(distances > buffer)
