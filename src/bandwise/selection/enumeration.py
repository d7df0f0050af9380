"""Every subset of up to four bands, scored by trace(total⁻¹ between) (Pillai, 1955).

Adding a band to a subset adds the share that is left of it once the subset is regressed out. So the
search removes two bands from both scatter matrices by rank-one steps, and scores every pair of the
rest in closed form. The cost of a subset does not depend on the number of spectra or classes.
"""

from functools import partial

import numpy as np

from bandwise.data import Floats, Indices
from bandwise.execution.compiling import compiled
from bandwise.selection.threads import each

MOST_ENUMERATED = 4


def best_subsets(total: Floats, between: Floats, count: int, below: Indices) -> Indices:
    """The best subset of two to four for each choice of its highest bands, best first.

    Rows rise. Band `a` may stand below band `b` where `a < below[b]`.
    """
    subsets: Indices
    scores: Floats
    if count == 2:
        bands = np.arange(len(total))
        spread, share = total.diagonal(), between.diagonal()
        allowed = bands < below[:, None]
        pairs = np.outer(share, spread) + np.outer(spread, share) - 2 * total * between
        pairs = np.where(allowed, pairs / np.where(allowed, np.outer(spread, spread) - total**2, 1), -np.inf)
        subsets, scores = np.column_stack([pairs.argmax(axis=1), bands]), pairs.max(axis=1)
    elif count == 3:
        subsets, scores = _best_triples(total, between, below)
    else:
        found = each(partial(_best_quadruples, total, between, below), range(len(total))[::-1])
        subsets, scores = (np.concatenate(part) for part in zip(*found, strict=True))
    return subsets[np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]]


def _best_quadruples(total: Floats, between: Floats, below: Indices, top: int) -> tuple[Indices, Floats]:
    triples, scores = _best_triples(*_without(total, between, top, below[top]), below)
    scores += between[top, top] / total[top, top]
    return np.column_stack([triples, np.full(len(triples), top)]), scores


@compiled(fastmath={"contract"}, error_model="numpy")
def _factors(total: Floats, between: Floats, band: int, size: int) -> tuple[Floats, Floats]:
    """u and w such that regressing `band` out leaves total − uuᵀ and between − uwᵀ − wuᵀ."""
    u, w = np.empty(size), np.empty(size)
    scale, share = total[band, band] ** -0.5, between[band, band] / total[band, band]
    for a in range(size):
        u[a] = total[band, a] * scale
        w[a] = between[band, a] * scale - 0.5 * share * u[a]
    return u, w


@compiled(fastmath={"contract"}, error_model="numpy")
def _without(total: Floats, between: Floats, band: int, size: int) -> tuple[Floats, Floats]:
    """The lower triangles for the first `size` bands, with `band` regressed out."""
    u, w = _factors(total, between, band, size)
    total_left, between_left = np.empty((size, size)), np.empty((size, size))
    for a in range(size):
        for b in range(a + 1):
            total_left[a, b] = total[a, b] - u[a] * u[b]
            between_left[a, b] = between[a, b] - u[a] * w[b] - w[a] * u[b]
    return total_left, between_left


@compiled(fastmath={"contract"}, error_model="numpy")
def _best_triples(total: Floats, between: Floats, below: Indices) -> tuple[Indices, Floats]:
    """For each band, the best two below it. The score is -inf where there are none."""
    size = len(total)
    triples, scores = np.zeros((size, 3), np.int64), np.empty(size)
    spread, share, lead = np.empty(size), np.empty(size), 0
    for top in range(size):
        u, w = _factors(total, between, top, below[top])
        for a in range(below[top]):
            spread[a] = total[a, a] - u[a] * u[a]
            share[a] = between[a, a] - 2 * u[a] * w[a]
        best = -1.0
        for step in range(below[top], 0, -1):
            a = lead if step == below[top] else step  # the last winner goes first: it sets a high bar
            ua, wa, spread_a, margin = u[a], w[a], spread[a], share[a] - best * spread[a]
            # Few rows hold a better pair, so a first pass without division or branches only asks whether.
            better = False
            for b in range(below[a]):
                t, s = total[a, b] - ua * u[b], between[a, b] - ua * w[b] - wa * u[b]
                better |= margin * spread[b] + spread_a * share[b] + t * (best * t - 2 * s) > 0
            for b in range(below[a] if better else 0):
                t, s = total[a, b] - ua * u[b], between[a, b] - ua * w[b] - wa * u[b]
                score = (share[a] * spread[b] + spread_a * share[b] - 2 * t * s) / (
                    spread_a * spread[b] - t * t
                )
                if best < score < 2.001:  # two bands hold at most 2: more is rounding in dependent bands
                    best, lead = score, a
                    triples[top, 0], triples[top, 1], triples[top, 2] = b, a, top
        scores[top] = best + between[top, top] / total[top, top] if best > -1 else -np.inf
    return triples, scores
