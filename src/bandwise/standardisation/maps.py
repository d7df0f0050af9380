"""Affine maps between the bands of two instruments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from bandwise.data import Axis, Floats
from bandwise.ridge.views import LEAST_SPECTRUM_BANDS
from bandwise.runtime.graph import Graph, Tensor

SAME_SCALE = 1.5  # spectra whose spreads differ by less are on one scale
FILTER_WIDTHS = (1.0, 0.5, 0.25, 0.1, 0.0)  # that are tried for a coarser instrument, in its own steps
SMOOTHING = 0.1  # of a response's coefficients, as a share of the bands
RESPONSE_PENALTY = 1e-3
LEAST_SINGULAR_VALUE = 1e-7  # of the largest; float32 cannot hold less


@dataclass(frozen=True, eq=False)
class LinearMap:
    """(x - centre) @ (local + left @ right) + offset. Two parts keep it small on thousands of bands."""

    centre: Floats
    offset: Floats
    local: Any = None  # sparse: each result from a few neighbouring bands
    factors: tuple[Floats, Floats] | None = None  # left and right, of low rank

    def __call__(self, X: Floats) -> Floats:
        return self.times(X - self.centre) + self.offset

    def times(self, changes: Floats) -> Floats:
        result = np.zeros((*changes.shape[:-1], len(self.offset)))
        if self.local is not None:
            result += changes @ self.local
        if self.factors:
            result += changes @ self.factors[0] @ self.factors[1]
        return result

    def before(self, weights: Floats) -> Floats:
        """The weights on its input that equal these on its result."""
        result = np.zeros((len(self.centre), weights.shape[1]))
        if self.local is not None:
            result += self.local @ weights
        if self.factors:
            result += self.factors[0] @ (self.factors[1] @ weights)
        return result

    @classmethod
    def mean_of(cls, maps: Sequence[LinearMap], shares: Floats) -> LinearMap:
        """The shares sum to 1."""
        centre, pairs = maps[0].centre, list(zip(shares.tolist(), maps, strict=True))
        locals_ = [share * one.local for share, one in pairs if one.local is not None]
        lefts = [share * one.factors[0] for share, one in pairs if one.factors]
        rights = [one.factors[1] for one in maps if one.factors]
        return cls(
            centre,
            shares @ np.array([one(centre) for one in maps]),
            reduce(add, locals_) if locals_ else None,
            (np.hstack(lefts), np.vstack(rights)) if lefts else None,
        )

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        if self.factors is None:
            return graph.affine(x, self.local, centre=self.centre, offset=self.offset)
        left, right = _orthogonal(*self.factors)
        if left.size + right.size >= len(left) * right.shape[1]:
            return graph.affine(x, self.times(np.eye(len(left))), centre=self.centre, offset=self.offset)
        result = graph.op("MatMul", graph.affine(x, left, centre=self.centre), right)
        if self.local is not None:
            result = graph.op("Add", result, graph.affine(x, self.local, centre=self.centre))
        return graph.op("Add", result, self.offset)


def _orthogonal(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The same product, from as few factors as can be, and from none that cancel in float32."""
    basis, triangle = np.linalg.qr(right.T)
    rows, values, columns = np.linalg.svd(left @ triangle.T, full_matrices=False)
    kept = max(int(np.sum(values > LEAST_SINGULAR_VALUE * values[0])), 1)
    return rows[:, :kept] * values[:kept], columns[:kept] @ basis.T


def resampling(given: Floats, wanted: Floats, width: float = 1.0) -> Any:
    """A sparse (given, wanted) matrix of linear interpolation, which holds the ends' values beyond them.

    Where the wanted bands are much coarser, each is the mean under a filter of `width` times their step.
    """
    if np.array_equal(given, wanted):
        return sparse.eye_array(len(given), format="csc")
    order, columns = np.argsort(given, kind="stable"), np.arange(len(wanted))
    places = np.interp(wanted, given[order], np.arange(len(given)))
    below = places.astype(np.intp)
    rows = order[np.concatenate([below, np.minimum(below + 1, len(given) - 1)])]
    shares = np.concatenate([below + 1 - places, places - below])
    matrix = sparse.csc_array((shares, (rows, np.tile(columns, 2))), (len(given), len(wanted)))
    if len(wanted) < 2:
        return matrix
    reach = width * Axis(wanted).steps() / 2
    first, stop = np.searchsorted(given[order], [wanted - reach, wanted + reach])
    counts = np.where(stop - first >= 3, stop - first, 0)
    members = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
    means = (1 / np.repeat(counts, counts), (order[members], np.repeat(columns, counts)))
    return matrix @ sparse.diags_array((counts == 0) * 1.0) + sparse.csc_array(means, matrix.shape)


def scale_between(given: Floats, wanted: Floats) -> float:
    """The factor from one table to another on the same bands: 1, unless they are as far apart as % and fractions."""
    given, wanted = given - given.mean(axis=0), wanted - wanted.mean(axis=0)
    spreads = np.linalg.norm(given), np.linalg.norm(wanted)
    if not all(spreads):
        return 1.0
    agreement = float(np.vdot(given, wanted) / np.prod(spreads))
    scale = float(spreads[1] / spreads[0]) * (-1 if agreement < -0.5 else 1)
    return 1.0 if 1 / SAME_SCALE < scale < SAME_SCALE else scale


def response(old: Floats, new: Floats, positions: tuple[Floats, Floats], *, shaped: bool = True) -> LinearMap:
    """What the new instrument would measure, given the old one's spectrum. `positions` are old and new.

    It is a resampling and an offset. `shaped` adds a gain, a shift and a change of resolution, each of
    which varies smoothly along the axis. The last two are terms in the first and second derivative.
    """
    centre, offset = old.mean(axis=0), new.mean(axis=0)
    old, new = old - centre, new - offset
    widths = FILTER_WIDTHS if 2 * new.shape[1] < old.shape[1] else FILTER_WIDTHS[:1]
    matrices = []
    for width in widths:
        matrix = resampling(*positions, width)
        matrix = matrix * scale_between(old @ matrix, new)
        matrices.append(matrix @ _shaping(old @ matrix, new) if shaped else matrix)
    return LinearMap(centre, offset, min(matrices, key=lambda matrix: np.linalg.norm(old @ matrix - new)))


def _shaping(given: Floats, wanted: Floats) -> Any:
    """A banded matrix from one centred table to the other."""
    bands = given.shape[1]
    terms, smoothing = [sparse.eye_array(bands, format="csc")], 0.1
    if bands >= LEAST_SPECTRUM_BANDS:
        inner = sparse.diags_array(np.pad(np.ones(bands - 4), 2))
        for taps in ([-1.0, -2, 0, 2, 1], [1.0, 0, -2, 0, 1]):
            terms.append(sparse.diags_array(taps, offsets=range(-2, 3), shape=(bands, bands)) @ inner)
        smoothing = SMOOTHING * bands
    columns = np.stack([given @ term for term in terms], axis=-1)
    products = gaussian_filter1d(np.einsum("npi,npj->pij", columns, columns), smoothing, axis=0)
    moments = gaussian_filter1d(np.einsum("npi,np->pi", columns, wanted - given), smoothing, axis=0)
    products = products * (1 + RESPONSE_PENALTY * np.eye(len(terms))) + 1e-30 * np.eye(len(terms))
    coefficients = np.linalg.solve(products, moments[..., None])[..., 0]
    shaped = (term @ sparse.diags_array(own) for term, own in zip(terms, coefficients.T, strict=True))
    return reduce(add, shaped, terms[0])
