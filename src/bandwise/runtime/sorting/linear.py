"""A linear model's scores and novelty for sixteen pixels at once, as its graph would give them.

The per-spectrum steps are `preprocess.normalise`'s.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bandwise.data import Floats
from bandwise.runtime.model import Model
from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.lanes import (
    HELD,
    Lanes,
    add_scaled,
    any_positive,
    filled,
    if_less,
    inlined,
    item,
    larger,
    load,
    store,
    sum_of_squares,
    zeros,
)

NONE, ABSORBANCE, ROOT = 0, 1, 2  # what is done to each value
CENTRE, SNV, PARETO, MINMAX = 1, 2, 3, 4  # and then to each spectrum
SCORES_AT_ONCE = 4
_POINTWISE = {"absorbance": ABSORBANCE, "power": ROOT}
_SCALINGS = {"snv": SNV, "pareto": PARETO, "minmax": MINMAX}
_TINY, _LEAST_REFLECTANCE = 1e-20, 1e-6
_ROUNDING = 2.0**-24  # of each float32 operation, at most


class Linear(NamedTuple):
    """scores = scaling(pointwise(x)) @ weights - centre_scores + bias. With no bias, nothing is scored."""

    pointwise: int
    scaling: int
    weights: Floats  # (bands, scores rounded up to a multiple of SCORES_AT_ONCE)
    weight_sums: Floats
    centre_scores: Floats  # zeros where there is a scaling: they are then part of `bias`
    bias: Floats  # (scores,)
    positive: int  # the class that wins where its log odds reach `least_odds`, and only there; -1 for none
    least_odds: float


class Moments(NamedTuple):
    """Of spectra less one of their bands, without which float32 would lose a nearly flat spectrum's variance."""

    origin: Lanes
    mean: Lanes
    mean_square: Lanes


class Known(NamedTuple):
    """The graph's `novelty.*` constants."""

    basis: Floats  # (bands, coordinates rounded up to a multiple of HELD); the first column is constant
    centre: Floats
    whitening: Floats
    contrast_range: Floats
    shape_limits: Floats
    level_floor: Floats
    level_centres: Floats
    level_limits: Floats


_NOTHING = np.zeros(0, np.float32)
NO_SCORES = Linear(NONE, NONE, _NOTHING.reshape(0, 0), _NOTHING, _NOTHING, _NOTHING, -1, 0.0)


def fused_form(model: Model) -> Linear | None:
    """The kernel takes one step on each value, then one on each spectrum; either may be absent."""
    if (form := model.linear_form()) is None:
        return None
    steps = list(form.steps)
    pointwise = _POINTWISE[steps.pop(0)] if steps and steps[0] in _POINTWISE else NONE
    scaling = CENTRE if pointwise == ROOT else NONE
    if steps and steps[0] in _SCALINGS:
        scaling = _SCALINGS[steps.pop(0)]
    if steps or form.weights.shape != (len(model.axis), len(model.classes)):
        return None
    weights, centre, bias = form.weights.astype(np.float64), form.centre, form.bias
    if scaling:
        centre, bias = np.zeros_like(centre), bias - centre @ weights
    positive, odds = -1, 0.0
    if decision := model.info.decision:
        positive = model.classes.index(decision.positive)
        # ONNX Runtime's float32 probabilities round to 1 from log odds of about 17.
        threshold = min(decision.threshold, 1 - 2.0**-24)
        odds = float(np.log(threshold / (1 - threshold))) if threshold > 0 else -np.inf
    arrays = (
        np.array(array, np.float32, order="C")
        for array in (padded(weights, SCORES_AT_ONCE), weights.sum(axis=0), centre @ weights, bias)
    )
    return Linear._make([pointwise, scaling, *arrays, positive, odds])


def known_form(model: Model) -> Known:
    known = model.constants("novelty.")
    known["basis"] = padded(known["basis"], HELD)
    known["whitening"] = padded(known["whitening"], SCORES_AT_ONCE)
    return Known(*(np.array(known[name], np.float32, order="C", ndmin=1) for name in Known._fields))


def padded(weights: Floats, multiple: int) -> Floats:
    return np.pad(weights, ((0, 0), (0, -weights.shape[1] % multiple)))


@inlined
def needs_whole_spectra(linear: Linear) -> bool:
    """Other models' scores follow from `Moments` and weighted sums, which may be taken along with other work."""
    return linear.pointwise != NONE or linear.scaling == MINMAX


@inlined
def project(
    values: Floats, origin: Lanes, weights: Floats, sums: Floats, start: tuple[Lanes, ...]
) -> Moments:
    """sums = (values - origin) @ weights, in as many columns at a time as `start` has zeros."""
    total = squares = filled(0)
    for first in range(0, weights.shape[1], len(start)):
        held, total, squares = start, filled(0), filled(0)
        for band in range(len(weights)):
            x = load(values, (band, 0)) - origin
            held, total, squares = add_scaled(held, x, weights, (band, first)), total + x, squares + x * x
        lanes.store_rows(sums, first, held)
    return Moments(origin, total * (1 / len(weights)), squares * (1 / len(weights)))


@inlined
def score_tile(values: Floats, linear: Linear, scores: Floats) -> None:
    """It overwrites the values."""
    bands = len(linear.weights)
    for band in range(bands if linear.pointwise else 0):
        store(values, (band, 0), _pointwise(load(values, (band, 0)), linear.pointwise))
    moments = project(values, load(values, (0, 0)), linear.weights, scores, zeros(SCORES_AT_ONCE))
    shift, divisor = shift_and_divisor(moments, linear.scaling)
    if linear.scaling == MINMAX:
        lowest = highest = moments.origin
        for band in range(bands):
            x = load(values, (band, 0))
            lowest, highest = if_less(x, lowest, x, lowest), larger(x, highest)
        shift, divisor = lowest - moments.origin, larger(highest - lowest, filled(_TINY))
    finish_scores(scores, shift, divisor, linear)


@inlined
def shift_and_divisor(moments: Moments, scaling: int) -> tuple[Lanes, Lanes]:
    origin, mean, mean_square = moments
    if scaling <= CENTRE:
        return mean if scaling else filled(0) - origin, filled(1)
    deviation = larger(lanes.sqrt(mean_square - mean * mean), filled(_TINY))
    return mean, lanes.sqrt(deviation) if scaling == PARETO else deviation


@inlined
def finish_scores(scores: Floats, shift: Lanes, divisor: Lanes, linear: Linear) -> None:
    """A scaling is affine within a spectrum, so it is applied to the few sums, not to the many bands."""
    factor = 1 / divisor
    for index in range(len(linear.bias)):
        score = load(scores, (index, 0)) - linear.centre_scores[index] - shift * linear.weight_sums[index]
        store(scores, (index, 0), score * factor + linear.bias[index])


@inlined
def _pointwise(x: Lanes, step: int) -> Lanes:
    if step == ABSORBANCE:
        return lanes.log(larger(x, filled(_LEAST_REFLECTANCE))) * (-1 / math.log(10))
    sign = if_less(x, 0, -1, 1)
    return sign * lanes.sqrt(sign * x)


@inlined
def decide(scores: Floats, linear: Linear) -> Lanes:
    highest, best = filled(-np.inf), filled(0)
    for index in range(len(linear.bias)):
        if index != linear.positive:
            score = load(scores, (index, 0))
            highest, best = larger(score, highest), if_less(highest, score, index, best)
    if linear.positive < 0:
        return best
    positive, others = load(scores, (linear.positive, 0)), filled(0)
    for index in range(len(linear.bias)):
        if index != linear.positive:
            others += lanes.exp_of_negative(load(scores, (index, 0)) - highest)
    # Compared as log odds, which keep their digits where the threshold is near 0 or 1.
    return if_less(positive - highest - lanes.log(others), linear.least_odds, best, linear.positive)


@inlined
def novelty(values: Floats, moments: Moments, coordinates: Floats, known: Known) -> Lanes:
    """The formula of `classifiers.novelty.screen`, from what `project` gives, which it overwrites.

    It is on the same side of 1 as the graph's. Far from 1 it may have fewer digits.
    """
    bands, count, explained = len(known.basis), len(known.centre), filled(0)
    for index in range(1, count):
        explained += load(coordinates, (index, 0)) * load(coordinates, (index, 0))
    offset, squares = load(coordinates, (0, 0)), moments.mean_square * bands
    residual = larger(filled(0), squares - offset * offset - explained)
    scale = larger(lanes.sqrt(explained + residual), filled(known.contrast_range[0]))
    shrink = 1 / if_less(scale, known.contrast_range[1], scale, known.contrast_range[1])
    # That difference cancels in float32. Only where this could change a verdict is the residual summed instead.
    excess = residual - scale * scale * known.shape_limits[1]
    error = (squares + moments.origin * moments.origin) * ((bands + 16) * _ROUNDING)
    in_doubt = error - larger(excess, filled(0) - excess)
    if any_positive(in_doubt):
        residual = if_less(0, in_doubt, _residual(values, moments.origin, coordinates, known), residual)
    offset += moments.origin * (bands * known.basis[0, 0])
    store(coordinates, (0, 0), offset)
    contrast = explained + residual
    size = contrast + offset * offset
    for index in range(count):
        store(coordinates, (index, 0), load(coordinates, (index, 0)) * shrink - known.centre[index])
    distance = filled(0)
    for first in range(0, count, SCORES_AT_ONCE):
        whitened = zeros(SCORES_AT_ONCE)
        for index in range(count):
            whitened = add_scaled(whitened, load(coordinates, (index, 0)), known.whitening, (index, first))
        distance += sum_of_squares(whitened)
    worst = larger(distance / known.shape_limits[0], residual * shrink * shrink / known.shape_limits[1])
    for index in range(2):
        level = lanes.log((size if index else contrast) + known.level_floor[0])
        level = (level - known.level_centres[index]) / known.level_limits[index]
        worst = larger(worst, level * level)
    return if_less(size, np.inf, lanes.sqrt(worst), np.inf)


@inlined
def _residual(values: Floats, origin: Lanes, coordinates: Floats, known: Known) -> Lanes:
    squares = filled(0)
    for band in range(len(known.basis)):
        rest = load(values, (band, 0)) - origin
        for index in range(len(known.centre)):
            rest -= load(coordinates, (index, 0)) * item(known.basis, (band, index))
        squares += rest * rest
    return squares
