"""Replicates that only their closeness reveals.

After SNV and a derivative, the distance to a spectrum's k-th neighbour jumps once k passes its replicates.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from bandwise.data import Array, Floats, Indices
from bandwise.data.blocks import row_blocks
from bandwise.data.smoothing import savitzky_golay, usual_window

LEAST_BANDS = 10  # with fewer, unrelated spectra are often close
LEAST_ROWS = 8
NEIGHBOURS = 30
JUMP = 2.0
SURE_JUMP = 8.0  # enough on its own, where the table shows no pattern of replicates
SOME_REPLICATED = 0.2  # shares of the rows that lie in tight groups
MOSTLY_REPLICATED = 0.4
EVEN = 0.6  # share of those rows that one size of group must hold
LEAF_ROWS = 1500
TREES = 3
DIMENSIONS = 48
TABLE_VALUES = 2**19  # distances held at once


def close_groups(values: Floats, classes: Indices, named: Array) -> Indices:
    """A group for each of some distinct spectra. No group mixes classes.

    Rows that are `named` as replicates already join others only on clear evidence.
    """
    ids = np.arange(len(values))
    rows = np.flatnonzero(np.isfinite(values).all(axis=1) & (values.max(axis=1) > values.min(axis=1)))
    if values.shape[1] >= LEAST_BANDS and len(rows) >= LEAST_ROWS:
        ids[rows] = len(ids) + _group(*_neighbours(_slopes(values[rows])), classes[rows], named[rows])
    return pd.factorize(ids)[0]


def _slopes(values: Floats) -> Floats:
    """The derivative of SNV spectra. It ignores an offset, so only their scale is divided out."""
    bands = values.shape[1]
    shapes = np.empty_like(values)
    np.divide(values, values.std(axis=1, dtype=np.float64, keepdims=True), out=shapes, casting="same_kind")
    shapes -= shapes[:, :1].copy()
    shapes -= shapes.mean(axis=0)
    return np.ascontiguousarray(shapes @ savitzky_golay(bands, 1, usual_window(bands), 2).astype(np.float32))


def _group(neighbours: Indices, distances: Floats, classes: Indices, named: Array) -> Indices:
    ids = _tight_groups(neighbours, distances, classes, JUMP)
    sizes = np.bincount(ids)[ids]
    replicated = sizes > 1
    if replicated.mean() < SOME_REPLICATED:
        return _tight_groups(neighbours, distances, classes, SURE_JUMP)
    # Once replicates are plain in some classes, a class no larger than one such group may be a single sample.
    ids = _tight_groups(neighbours, distances, classes, JUMP, np.bincount(sizes[replicated]).argmax())
    sizes = np.bincount(ids)[ids]
    replicated = sizes > 1
    if replicated.mean() < MOSTLY_REPLICATED:
        return ids
    # In a table of replicates, a group that is short of scans has a straggler somewhere near.
    usual = int(np.bincount(sizes[replicated]).argmax())
    joinable = (classes[neighbours] == classes[:, None]) & (ids[neighbours] != ids[:, None])
    if (sizes[replicated] == usual).mean() < EVEN:
        usual = int(np.quantile(sizes[replicated], 0.9))
        outsiders = np.where(ids[neighbours] != ids[:, None], distances, distances[:, -1:]).min(axis=1)
        joinable &= distances <= max(
            np.quantile(outsiders[replicated], 0.2), np.quantile(distances[replicated, 0], 0.9)
        )
    rows, ranks = np.nonzero(
        joinable & ((sizes < usual) & ~named)[:, None] & (np.arange(neighbours.shape[1]) < usual)
    )
    merged, counts = DisjointSet(range(ids.max() + 1)), np.bincount(ids)
    for edge in np.argsort(distances[rows, ranks], kind="stable"):
        own, other = merged[ids[rows[edge]]], merged[ids[neighbours[rows[edge], ranks[edge]]]]
        if counts[own] < usual and merged.merge(own, other):
            counts[merged[own]] = counts[own] + counts[other]
    return np.array([merged[group] for group in range(len(counts))])[ids]


def _tight_groups(
    neighbours: Indices, distances: Floats, classes: Indices, jump: float, scans: int | np.intp = 0
) -> Indices:
    """Rows that list each other before a jump. The last jump counts, unless a whole class lies before it."""
    count, ranks = len(classes), np.arange(1, neighbours.shape[1])
    alike = np.logical_and.accumulate(classes[neighbours[:, :-1]] == classes[:, None], axis=1)
    part_of_class = (2 * (ranks + 1) <= np.bincount(classes)[classes, None] + 1) | (ranks < scans)
    jumps = alike & part_of_class & (distances[:, 1:] > jump * distances[:, :-1])
    rows, columns = np.nonzero(ranks <= (jumps * ranks).max(axis=1, keepdims=True))
    links = sparse.csr_array((np.ones(len(rows)), (rows, neighbours[rows, columns])), (count, count))
    return connected_components(links * links.T, directed=False)[1]


def _neighbours(features: Floats) -> tuple[Indices, Floats]:
    """Each row's nearest others, nearest first: exact in a small table, from a few random trees in a large one."""
    points, rng = features - features.mean(axis=0), np.random.default_rng(0)
    wanted, trees = min(NEIGHBOURS, len(points) - 1), 1 if len(points) <= 2 * LEAF_ROWS else TREES
    if trees > 1 and points.shape[1] > DIMENSIONS:
        some = points[rng.choice(len(points), LEAF_ROWS, replace=False)]
        sketch = some.T @ (some @ rng.standard_normal((points.shape[1], DIMENSIONS)))
        points = points @ np.linalg.qr(sketch)[0].astype(np.float32)
    found: Indices = np.empty((len(points), trees, wanted), np.int32)
    squares: Floats = np.empty(found.shape, np.float32)
    everything = np.arange(len(points))
    for tree in range(trees):
        for rows in _leaves(points, everything, rng) if trees > 1 else [everything]:
            leaf = points[rows].astype(np.float64)
            lengths, doubled = np.vecdot(leaf, leaf), -2 * leaf.T
            for block in row_blocks(len(rows), len(rows), TABLE_VALUES):
                table = leaf[block] @ doubled
                table += lengths
                np.fill_diagonal(table[:, block], np.inf)
                nearest = np.argpartition(table, wanted - 1, axis=1)[:, :wanted]
                found[rows[block], tree] = rows[nearest]
                squares[rows[block], tree] = np.take_along_axis(table, nearest, axis=1) + lengths[block, None]
    found, squares = found.reshape(len(points), -1), squares.reshape(len(points), -1)
    order = np.argsort(found, axis=1)
    found, squares = np.take_along_axis(found, order, axis=1), np.take_along_axis(squares, order, axis=1)
    squares[:, 1:][found[:, 1:] == found[:, :-1]] = np.inf  # found by more than one tree
    order = np.argsort(squares, axis=1)[:, :wanted]
    rounding = 1e-12 * features.shape[1]
    squares = np.take_along_axis(squares, order, axis=1).clip(rounding)
    return np.take_along_axis(found, order, axis=1), np.sqrt(squares)


def _leaves(points: Floats, rows: Indices, rng: np.random.Generator) -> Iterator[Indices]:
    """Cut the rows in two along the line between two of them, again and again (Dasgupta and Freund, 2008)."""
    if len(rows) <= LEAF_ROWS:
        yield rows
        return
    first, second = points[rng.choice(rows, 2, replace=False)]
    ordered = rows[np.argsort(points[rows] @ (first - second))]
    for part in np.split(ordered, [int(len(rows) * rng.uniform(0.4, 0.6))]):
        yield from _leaves(points, part, rng)
