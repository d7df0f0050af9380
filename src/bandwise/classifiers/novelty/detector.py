"""Novelty by distances in several views, with its limit from held-out samples."""

from dataclasses import dataclass

import numpy as np

from bandwise.classifiers.novelty.distances import (
    Prototypes,
    Space,
    averaged,
    averaged_in_graph,
    fit_space,
    views_for,
)
from bandwise.classifiers.novelty.scores import (
    CLASS_ALARMS,
    PRIOR_SAMPLES,
    ClassScore,
    OneClassScore,
    upper_limit,
    usual_by_class,
)
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Floats, Indices
from bandwise.runtime.graph import Graph, Tensor
from bandwise.validation.splits import grouped_folds

FOLDS = 10
MOST_COLUMNS = 256  # more bands are averaged in runs
MOST_PROTOTYPES = 512
LEAST_HELD_OUT = 4
SHRINKAGE = 1e-5  # of the covariance's trace
FEW_SAMPLES = 6  # of one class. The shrinkage is 1 for so few, and falls with their number squared
NEAREST_SAMPLES = (
    10  # of one class. With fewer, the nearest scan only says which samples happen to have a twin
)
WEIGHTED_SHARE = 0.75  # of the false alarms, where the held-out scans also chose the weights


@dataclass(frozen=True, eq=False)
class Detector:
    """Novelty by distances. A spectrum is judged against the class that it is most like."""

    bands: int
    run: int  # bands are first averaged in runs of this many
    prototypes: Prototypes
    prototype_spectra: Floats
    spaces: list[Space]
    score: OneClassScore | ClassScore
    limits: Floats  # of the score, for each class
    factor: float  # brings the median score to a novelty of 0.5

    def novelty(self, X: Floats) -> Floats:
        values = averaged(X, self.run)
        squares = [space.squares(values, self.prototypes.starts) for space in self.spaces]
        return self.novelty_of(self.score(*np.stack(squares, axis=2)))

    def novelty_of(self, scores: Floats) -> Floats:
        """Exponential up to the limit, so that it stays positive, and linear beyond."""
        excess = (scores - self.limits).min(axis=1) * self.factor
        return np.exp(np.minimum(excess, 0)) + np.maximum(excess, 0)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        op, counts = graph.op, self.prototypes.counts
        x, stored = averaged_in_graph(graph, x, self.bands, self.run), graph.constant(self.prototype_spectra)
        squares = [space.add_to_graph(graph, x, stored, counts) for space in self.spaces]
        nearest, central = (
            op("Concat", *(op("Unsqueeze", table, [1]) for table in tables), axis=1)
            for tables in zip(*squares, strict=True)
        )
        scores = op("Sub", self.score.add_to_graph(graph, nearest, central), self.limits)
        excess = op("Mul", op("ReduceMin", scores, [1], keepdims=0), self.factor)
        return op("Add", op("Elu", excess), 1.0)


def fit_detector(
    X: Floats, y: Indices, samples: Indices, false_alarms: float, seed: int | None
) -> tuple[Detector | None, Floats]:
    """With each row's held-out novelty. There is no detector where too few rows can be held out."""
    held_out = np.full(len(X), np.nan)
    if not (splits := grouped_folds(y, samples, FOLDS, seed)):
        samples = np.arange(len(y))
        splits = grouped_folds(y, samples, FOLDS, seed)
    folds = [test for _, test in splits]
    if sum(map(len, folds)) < LEAST_HELD_OUT:
        return None, held_out
    run, classes, count = -(-X.shape[1] // MOST_COLUMNS), y.max() + 1, samples.max() + 1
    values, prototypes, rows = averaged(X, run), _prototypes(y, folds, seed), np.concatenate(folds)
    # The small directions that part classes are worth their noise. One class gives no such evidence.
    shrinkage = SHRINKAGE if classes > 1 else min((FEW_SAMPLES / count) ** 2, 1.0)
    fits = [fit_space(view, values, y, prototypes, folds, shrinkage) for view in views_for(values.shape[1])]
    spaces, (nearest, central) = [fit[0] for fit in fits], np.stack([fit[1] for fit in fits], axis=2)

    score: OneClassScore | ClassScore
    if classes == 1:
        score = OneClassScore.fit(nearest, central, by_nearest=count >= NEAREST_SAMPLES)
        scores = score(nearest, central)
    else:
        prior = PRIOR_SAMPLES * len(y) / count
        kept = ClassScore.fit(nearest, central, y[rows], prior).useful_views(nearest, central, y[rows])
        spaces, nearest, central = [spaces[view] for view in kept], nearest[:, kept], central[:, kept]
        score = ClassScore.fit(nearest, central, y[rows], prior)
        scores = score(nearest, central) + _own_offsets(score, nearest, y[rows], folds, prior)
        false_alarms *= WEIGHTED_SHARE

    limits = _class_limits(scores, y[rows], samples[rows], false_alarms)
    factor = np.log(2) / max(-np.median((scores - limits).min(axis=1)), 0.1)
    detector = Detector(X.shape[1], run, prototypes, values[prototypes.rows], spaces, score, limits, factor)
    held_out[rows] = detector.novelty_of(scores)
    return detector, held_out


def _prototypes(y: Indices, folds: list[Indices], seed: int | None) -> Prototypes:
    """A sample of the rows in which every class has some outside each fold."""
    fold = np.full(len(y), len(folds))
    for index, rows in enumerate(folds):
        fold[rows] = index
    chosen = np.zeros(len(y), bool)
    chosen[balanced_rows(y, MOST_PROTOTYPES, seed)] = True
    for index in range(y.max() + 1):
        first = fold[chosen & (y == index)][0]
        others = np.flatnonzero((y == index) & (fold != first))
        if not chosen[others].any():
            chosen[others[:1]] = True
    rows = np.flatnonzero(chosen)
    return Prototypes(rows[np.argsort(y[rows], kind="stable")], np.bincount(y[rows]))


def _own_offsets(
    score: ClassScore, nearest: Floats, y: Indices, folds: list[Indices], prior: float
) -> Floats:
    """What held-out scores gain once a row has no say in its class's offset either."""
    own = np.log(nearest[np.arange(len(y)), :, y]) @ score.weights[0][:, None]
    fold = np.repeat(np.arange(len(folds)), [len(rows) for rows in folds])
    gains = np.zeros((len(y), len(score.offsets)))
    for index in range(len(folds) if len(folds) > 1 else 0):
        others = fold != index
        gains[~others] = score.offsets - usual_by_class(own[others], y[others], len(score.offsets), prior).T
    return gains


def _class_limits(scores: Floats, y: Indices, samples: Indices, false_alarms: float) -> Floats:
    """One limit for all, raised for a class that would otherwise bear most of the false alarms."""
    best = scores.min(axis=1)
    limits = np.full(scores.shape[1], upper_limit(best, samples, false_alarms))
    for index in np.unique(y):
        own = np.quantile(best[y == index], max(1 - CLASS_ALARMS * false_alarms, 0.5), method="lower")
        limits[index] = max(limits[index], own)
    return limits
