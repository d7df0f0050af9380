"""Joining the distances of all views into one score, and setting its limit.

Distances come as (spectra, views, classes) squares. Both scores are fitted on held-out ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bandwise.data import Floats, Indices
from bandwise.runtime.graph import Graph, Tensor

SHARPNESS = 4.0  # of the soft maximum, per standard deviation
PRIOR_SAMPLES = 3  # a class's usual distance is drawn towards that of all classes, as by so many samples
LEAST_MISS_RATE = 0.05  # added to a measure's rate of misses, so that none takes all the weight
LEAST_WEIGHT = 0.03  # a view with less is left out of the model
CLASS_ALARMS = 4  # no class has more than this many times the false alarms asked for
LEAST_SPREAD = 0.01


@dataclass(frozen=True, eq=False)
class OneClassScore:
    """A soft maximum of the standardised log distances: a spectrum must be usual in every view."""

    centres: Floats  # (2 × views, 1)
    factors: Floats

    @classmethod
    def fit(cls, nearest: Floats, central: Floats, by_nearest: bool) -> "OneClassScore":
        logs = np.log(np.hstack([nearest, central]))
        factors = SHARPNESS / np.maximum(logs.std(axis=0), LEAST_SPREAD)
        factors[: nearest.shape[1]] *= by_nearest
        return cls(logs.mean(axis=0), factors)

    def __call__(self, nearest: Floats, central: Floats) -> Floats:
        return logsumexp((np.log(np.hstack([nearest, central])) - self.centres) * self.factors, axis=1)

    def add_to_graph(self, graph: Graph, nearest: Tensor, central: Tensor) -> Tensor:
        logs = graph.op("Log", graph.op("Concat", nearest, central, axis=1))
        standard = graph.op("Mul", graph.op("Sub", logs, self.centres), self.factors)
        return graph.op("ReduceLogSumExp", standard, [1], keepdims=0)


@dataclass(frozen=True, eq=False)
class ClassScore:
    """For each class, a weighted sum of three measures in every view.

    They are the distance to its nearest scan, the distance to its mean in the discriminant directions,
    and the first as a share of the same to the nearest other class. A measure weighs the more, the better
    it would catch each known class if that class were unknown.
    """

    weights: Floats  # (3, views)
    offsets: Floats  # (classes,): some classes are wider than others

    @classmethod
    def fit(cls, nearest: Floats, central: Floats, y: Indices, prior: float) -> "ClassScore":
        """`prior` is `PRIOR_SAMPLES` in scans."""
        measures = _measures(nearest, central)
        offsets = np.zeros(measures.shape[1:])
        offsets[0] = usual_by_class(np.log(nearest[np.arange(len(y)), :, y]), y, nearest.shape[2], prior).T
        measures -= offsets
        weights = np.array([_weights(measures[:, kind], y, power=3) for kind in range(3)])
        weights *= _weights(np.einsum("nkvc,kv->nkc", measures, weights), y, power=1)[:, None]
        return cls(weights, np.tensordot(weights, offsets))

    def useful_views(self, nearest: Floats, central: Floats, y: Indices) -> Indices:
        own = _measures(nearest, central)[np.arange(len(y)), :, :, y]
        shares = (self.weights * own.std(axis=0)).sum(axis=0)
        return np.flatnonzero(shares >= LEAST_WEIGHT * shares.sum())

    def __call__(self, nearest: Floats, central: Floats) -> Floats:
        return np.einsum("nkvc,kv->nc", _measures(nearest, central), self.weights) - self.offsets

    def add_to_graph(self, graph: Graph, nearest: Tensor, central: Tensor) -> Tensor:
        op = graph.op
        logs = op("Log", nearest)
        two = graph.ops("TopK", 2, logs, [2], axis=2, largest=0)[0]
        rival = op("Max", op("ReduceMin", two, [2]), op("Sub", op("ReduceSum", two, [2]), logs))
        measures = op("Concat", logs, op("Sqrt", central), op("Sub", logs, rival), axis=1)
        summed = op("ReduceSum", op("Mul", measures, self.weights.reshape(-1, 1)), [1], keepdims=0)
        return op("Sub", summed, self.offsets)


def _measures(nearest: Floats, central: Floats) -> Floats:
    """(spectra, 3, views, classes)."""
    logs = np.log(nearest)
    two = np.partition(logs, 1, axis=2)
    rival = np.where(logs == two[..., :1], two[..., 1:2], two[..., :1])
    return np.stack([logs, np.sqrt(central), logs - rival], axis=1)


def _weights(measures: Floats, y: Indices, power: int) -> Floats:
    """For (spectra, measures, classes). A miss is a spectrum that would pass as one of another class."""
    rows = np.arange(len(y))
    own, others = measures[rows, :, y], measures.copy()
    others[rows, :, y] = np.inf
    misses = np.mean(others.min(axis=2) < np.quantile(own, 0.95, axis=0), axis=0)
    merits = (misses + LEAST_MISS_RATE) ** -power
    return merits / merits.sum() / np.maximum(own.std(axis=0), LEAST_SPREAD)


def usual_by_class(values: Floats, y: Indices, classes: int, prior: float) -> Floats:
    """Each class's mean of (spectra, columns), drawn towards the mean of all."""
    members = y == np.arange(classes)[:, None]
    return (members @ values + prior * values.mean(axis=0)) / (members.sum(axis=1, keepdims=True) + prior)


def upper_limit(scores: Floats, samples: Indices, false_alarms: float) -> float:
    """The score that only `false_alarms` of new scans exceed.

    A new sample exceeds the largest of n once in n + 1. Rarer than that, the tail is taken as exponential.
    """
    quantile, quartile = np.quantile(scores, [1 - false_alarms, 0.75], method="weibull")
    mean_excess = 4 * np.mean(scores.clip(quartile, max(quantile, quartile)) - quartile)
    too_rare = 1 / (false_alarms * (independent_count(scores, samples) + 1))
    return float(quantile + mean_excess * np.log(max(too_rare, 1)))


def independent_count(scores: Floats, samples: Indices) -> float:
    """How many unrelated scans would tell as much: their number over the design effect (Kish, 1965)."""
    sizes = np.bincount(samples)
    sums = np.bincount(samples, scores - scores.mean())
    design_effect = np.sum(sums**2) / (len(scores) * scores.var() or 1.0)
    return float(max(len(scores) / max(design_effect, 1), np.count_nonzero(sizes)))
