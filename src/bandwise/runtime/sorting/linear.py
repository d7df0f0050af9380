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
from bandwise.runtime.sorting.lanes import Lanes, filled, if_less, inlined, larger, load, store

NONE, ABSORBANCE, ROOT = 0, 1, 2  # what is done to each value
CENTRE, SNV, PARETO, MINMAX = 1, 2, 3, 4  # and then to each spectrum
SCORES_AT_ONCE = 4
HELD = 6  # coordinates that are summed at once; more would not fit AVX2's registers
_POINTWISE = {"absorbance": ABSORBANCE, "power": ROOT}
_SCALINGS = {"snv": SNV, "pareto": PARETO, "minmax": MINMAX}
_TINY, _LEAST_REFLECTANCE = 1e-20, 1e-6


class Linear(NamedTuple):
    """scores = (scaling(pointwise(x)) - centre) @ weights + bias. With no bias, nothing is scored."""

    pointwise: int
    scaling: int
    centre: Floats  # zeros where there is a scaling: it is then part of `bias`
    weights: Floats  # (bands, scores rounded up to a multiple of SCORES_AT_ONCE)
    weight_sums: Floats
    centre_scores: Floats  # centre @ weights
    bias: Floats  # (scores,)
    positive: int  # the class that wins where its log odds reach `least_odds`, and only there; -1 for none
    least_odds: float


class Known(NamedTuple):
    """The graph's `novelty.*` constants, padded with zeros to a multiple of `HELD` coordinates."""

    basis: Floats  # (coordinates / HELD, bands, HELD)
    centre: Floats
    whitening: Floats
    contrast_range: Floats
    shape_limits: Floats
    level_floor: Floats
    level_centres: Floats
    level_limits: Floats


_NOTHING = np.zeros(0, np.float32)
NO_SCORES = Linear(NONE, NONE, _NOTHING, _NOTHING.reshape(0, 0), _NOTHING, _NOTHING, _NOTHING, -1, 0.0)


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
    padded = np.pad(weights, ((0, 0), (0, -len(bias) % SCORES_AT_ONCE)))
    positive, odds = -1, 0.0
    if decision := model.info.decision:
        positive = model.classes.index(decision.positive)
        # ONNX Runtime's float32 probabilities round to 1 from log odds of about 17.
        threshold = min(decision.threshold, 1 - 2.0**-24)
        odds = float(np.log(threshold / (1 - threshold))) if threshold > 0 else -np.inf
    arrays = (
        np.array(array, np.float32, order="C")
        for array in (centre, padded, weights.sum(axis=0), centre @ weights, bias)
    )
    return Linear._make([pointwise, scaling, *arrays, positive, odds])


def known_form(model: Model) -> Known:
    known = model.constants("novelty.")
    extra = (0, -len(known["centre"]) % HELD)
    known["basis"] = np.pad(known["basis"], ((0, 0), extra)).reshape(len(model.axis), -1, HELD).swapaxes(0, 1)
    known["centre"], known["whitening"] = np.pad(known["centre"], extra), np.pad(known["whitening"], extra)
    return Known(*(np.array(known[name], np.float32, order="C", ndmin=1) for name in Known._fields))


@inlined
def score_tile(values: Floats, linear: Linear, scores: Floats) -> None:
    """A scaling is affine within a spectrum, so it is applied to the few scores, not to the many bands."""
    bands, weights = len(linear.centre), linear.weights
    for band in range(bands if linear.pointwise else 0):
        store(values, (band, 0), _pointwise(load(values, (band, 0)), linear.pointwise))
    # Sums are taken about the first band, or float32 would lose a nearly flat spectrum's variance.
    origin = load(values, (0, 0)) if linear.scaling else filled(0)
    total = squares = filled(0)
    for first in range(0, weights.shape[1], SCORES_AT_ONCE):
        a = b = c = d = total = squares = filled(0)
        for band in range(bands):
            x = load(values, (band, 0)) - (origin if linear.scaling else filled(linear.centre[band]))
            total, squares = total + x, squares + x * x
            row = weights[band, first:]
            a, b, c, d = a + x * row[0], b + x * row[1], c + x * row[2], d + x * row[3]
        store(scores, (first, 0), a)
        store(scores, (first + 1, 0), b)
        store(scores, (first + 2, 0), c)
        store(scores, (first + 3, 0), d)
    shift, divisor = shift_and_divisor(total / bands, squares / bands, linear.scaling)
    if linear.scaling == MINMAX:
        lowest = highest = origin
        for band in range(bands):
            x = load(values, (band, 0))
            lowest, highest = if_less(x, lowest, x, lowest), larger(x, highest)
        shift, divisor = lowest - origin, larger(highest - lowest, filled(_TINY))
    finish_scores(scores, shift, divisor, linear)


@inlined
def shift_and_divisor(mean: Lanes, mean_square: Lanes, scaling: int) -> tuple[Lanes, Lanes]:
    if scaling <= CENTRE:
        return mean if scaling else filled(0), filled(1)
    deviation = larger(lanes.sqrt(mean_square - mean * mean), filled(_TINY))
    return mean, lanes.sqrt(deviation) if scaling == PARETO else deviation


@inlined
def finish_scores(scores: Floats, shift: Lanes, divisor: Lanes, linear: Linear) -> None:
    factor = 1 / divisor
    for index in range(len(linear.bias)):
        score = (load(scores, (index, 0)) - shift * linear.weight_sums[index]) * factor
        store(scores, (index, 0), score + linear.bias[index])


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
def novelty(values: Floats, known: Known, spare: Floats, rest: Floats) -> Lanes:
    return _novelty(spare, _project(values, known.basis, spare, rest), known)


@inlined
def _project(values: Floats, basis: Floats, coordinates: Floats, rest: Floats) -> Lanes:
    """Fill `coordinates`, and give the squared residual. As |x|² - |c|², it would cancel in float32."""
    residual, source = filled(0), values
    for part in range(len(basis)):
        a = b = c = d = e = f = residual = filled(0)
        for band in range(basis.shape[1]):
            x, row = load(values, (band, 0)), basis[part, band]
            a, b, c = a + x * row[0], b + x * row[1], c + x * row[2]
            d, e, f = d + x * row[3], e + x * row[4], f + x * row[5]
        for band in range(basis.shape[1]):
            row = basis[part, band]
            x = load(source, (band, 0)) - a * row[0] - b * row[1] - c * row[2]
            x -= d * row[3] + e * row[4] + f * row[5]
            store(rest, (band, 0), x)
            residual += x * x
        source, held = rest, coordinates[part * HELD :]
        store(held, (0, 0), a)
        store(held, (1, 0), b)
        store(held, (2, 0), c)
        store(held, (3, 0), d)
        store(held, (4, 0), e)
        store(held, (5, 0), f)
    return residual


@inlined
def _novelty(coordinates: Floats, residual: Lanes, known: Known) -> Lanes:
    """The formula of `classifiers.novelty.screen`. It overwrites the coordinates."""
    count, contrast = len(known.centre), residual
    for index in range(1, count):
        contrast += load(coordinates, (index, 0)) * load(coordinates, (index, 0))
    size = contrast + load(coordinates, (0, 0)) * load(coordinates, (0, 0))
    scale = larger(lanes.sqrt(contrast), filled(known.contrast_range[0]))
    shrink = 1 / if_less(scale, known.contrast_range[1], scale, known.contrast_range[1])
    for index in range(count):
        store(coordinates, (index, 0), load(coordinates, (index, 0)) * shrink - known.centre[index])
    distance = filled(0)
    for column in range(count):
        whitened = filled(0)
        for index in range(count):
            whitened += load(coordinates, (index, 0)) * known.whitening[index, column]
        distance += whitened * whitened
    worst = larger(distance / known.shape_limits[0], residual * shrink * shrink / known.shape_limits[1])
    for index in range(2):
        level = lanes.log((size if index else contrast) + known.level_floor[0])
        level = (level - known.level_centres[index]) / known.level_limits[index]
        worst = larger(worst, level * level)
    return if_less(size, np.inf, lanes.sqrt(worst), np.inf)
