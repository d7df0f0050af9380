"""Regions of interest, drawing and cleaning groups of their pixels, and blocks for validation inside one image."""

import numpy as np

from bandwise.data import Array, Floats, Indices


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


CLEAR_SILHOUETTE = 0.8
MOST_CLUSTERS = 5
MOST_ITERATIONS = 30
DISTANCES_AT_ONCE = 2**18


def kept_pixels(groups: Floats) -> Array:
    """Which pixels of (groups, pixels, bands) to average.

    Each group is clustered by k-means and by Ward's method, with k from 2 to 5. Where the best mean
    silhouette is 0.8 or more, the largest cluster of that clustering is kept; otherwise every pixel.
    """
    count, size, _ = groups.shape
    kept = np.ones((count, size), bool)
    step = max(1, DISTANCES_AT_ONCE // size**2)
    for start in range(0, count if size > 2 else 0, step):
        squared = _squared_distances(groups[start : start + step])
        doubtful = np.flatnonzero(_silhouette_bound(squared) >= CLEAR_SILHOUETTE)
        if len(doubtful):
            kept[start + doubtful] = _largest_clear_cluster(squared[doubtful])
    return kept


def cleaned_means(groups: Floats) -> tuple[Floats, Indices]:
    """The mean of each group's kept pixels, and how many those are."""
    kept = kept_pixels(groups)
    sizes = kept.sum(axis=1)
    return ((kept / sizes[:, None]).astype(np.float32)[:, None] @ groups)[:, 0], sizes


def _squared_distances(groups: Floats) -> Floats:
    centred = np.subtract(groups, groups.mean(axis=1, keepdims=True), dtype=np.float32)
    products = centred @ centred.transpose(0, 2, 1)
    norms = np.einsum("gii->gi", products)
    return np.maximum(norms[:, :, None] + norms[:, None, :] - 2 * products, 0)


def _silhouette_bound(squared: Floats) -> Floats:
    """No clustering scores higher: a is at least the nearest distance, and b at most the farthest."""
    nearest = (squared + np.diag(np.full(squared.shape[1], np.inf, np.float32))).min(axis=1)
    farthest = squared.max(axis=1)
    return 1 - np.sqrt(np.divide(nearest, farthest, out=np.ones_like(nearest), where=farthest > 0)).mean(
        axis=1
    )


def _largest_clear_cluster(squared: Floats) -> Array:
    distances = np.sqrt(squared)
    best, kept = np.full(len(squared), CLEAR_SILHOUETTE - 1e-7), np.ones(squared.shape[:2], bool)
    for ward in _ward(squared):
        # k-means starts from Ward's clusters, which it can only improve on, so no seed is needed.
        for members in (ward, _k_means(squared, ward)):
            score = _silhouette(distances, members)
            better = np.flatnonzero(score > best)
            best[better] = score[better]
            kept[better] = members[better, members[better].sum(axis=2).argmax(axis=1)] > 0
    return kept


def _ward(squared: Floats) -> list[Floats]:
    """Memberships (groups, k, pixels) for each k, fewest clusters first, by Lance and Williams' update."""
    count, size, _ = squared.shape
    every = np.arange(count)
    cost = squared + np.diag(np.full(size, np.inf, np.float32))
    sizes = np.ones((count, size), np.float32)
    cluster = np.tile(np.arange(size), (count, 1))
    found = []
    for clusters in range(size - 1, 1, -1):
        kept, gone = np.divmod(cost.reshape(count, -1).argmin(axis=1), size)
        first, second = sizes[every, kept, None], sizes[every, gone, None]
        merged = (first + sizes) * cost[every, kept] + (second + sizes) * cost[every, gone]
        merged = (merged - sizes * cost[every, kept, gone, None]) / (first + second + sizes)
        cost[every, kept] = cost[every, :, kept] = merged
        cost[every, gone] = cost[every, :, gone] = np.inf
        sizes[every, kept] += second[:, 0]
        np.copyto(cluster, kept[:, None], where=cluster == gone[:, None])
        if clusters <= MOST_CLUSTERS:
            names = np.nonzero(cluster == np.arange(size))[1].reshape(count, clusters)
            found.append((cluster[:, None, :] == names[:, :, None]).astype(np.float32))
    return found[::-1]


def _k_means(squared: Floats, start: Floats) -> Floats:
    """Lloyd's iterations. The distance to a cluster's mean follows from the distances to its members."""
    members, moving = start.copy(), np.arange(len(start))
    for _ in range(MOST_ITERATIONS):
        before = members[moving]
        weights = before / before.sum(axis=2, keepdims=True)
        to_members = weights @ squared[moving]
        to_mean = to_members - (to_members * weights).sum(axis=2, keepdims=True) / 2
        after = to_mean.argmin(axis=1)[:, None, :] == np.arange(start.shape[1])[:, None]
        changed = (after != before).any(axis=(1, 2)) & after.any(axis=2).all(axis=1)
        moving = moving[changed]
        if not len(moving):
            break
        members[moving] = after[changed]
    return members


def _silhouette(distances: Floats, members: Floats) -> Floats:
    """The mean of (b - a) / max(a, b), with 0 for a pixel that is alone in its cluster."""
    totals, sizes = members @ distances, members.sum(axis=2, keepdims=True)
    others = (members * sizes).sum(axis=1) - 1
    within = (totals * members).sum(axis=1) / np.maximum(others, 1)
    between = np.where(members > 0, np.inf, totals / sizes).min(axis=1)
    larger = np.maximum(within, between)
    scores = np.divide(between - within, larger, out=np.zeros_like(larger), where=(others > 0) & (larger > 0))
    return scores.mean(axis=1)
