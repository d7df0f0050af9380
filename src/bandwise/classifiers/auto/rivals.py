"""Other estimators, which join the ensemble only as far as they improve its held-out loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from bandwise.classifiers.auto.mixture import LEAST_PROBABILITY
from bandwise.classifiers.auto.targets import Targets, log_softmax, units_of
from bandwise.data import Candidate, Floats, Indices, progress
from bandwise.runtime.graph import Graph, Tensor
from bandwise.validation.fitting import fit_grouped
from bandwise.validation.splits import grouped_folds

FOLDS = 4
SHARES = np.array([0.15, 0.3, 0.5, 0.7, 0.9])
LEAST_GAIN = 1.0  # standard errors, over groups, by which the loss must fall


@dataclass(frozen=True, eq=False)
class Rival:
    """A fitted estimator that takes `share` of the probabilities from all that came before it."""

    estimator: Any
    sharpness: float
    share: float

    def blend(self, X: Floats, before: Floats) -> Floats:
        own = np.exp(log_softmax(self.sharpness * _scores(self.estimator, X))).T
        return (1 - self.share) * before + self.share * own

    def add_to_graph(self, graph: Graph, x: Tensor, before: Tensor) -> Tensor:
        for _, step in getattr(self.estimator, "steps", [("", self.estimator)]):
            x = step.add_to_graph(graph, x)
        scores = graph.op("Mul", graph.op("Log", graph.op("Add", x, LEAST_PROBABILITY)), self.sharpness)
        own = graph.op("Mul", graph.op("Softmax", scores, axis=-1), self.share)
        return graph.op("Add", graph.op("Mul", before, 1 - self.share), own)


def challenge(
    rivals: Sequence[tuple[str, Any]],
    data: tuple[Floats, Indices, Indices],
    rows: Indices,
    targets: Targets,
    held_out: Floats,
    seed: int | None,
) -> tuple[list[Rival], list[Candidate]]:
    """The rivals that earn a place beside an ensemble with these held-out log probabilities of `rows`."""
    X, y, groups = data
    folds = grouped_folds(y, units_of(y, groups), FOLDS, seed)
    joined: list[Rival] = []
    candidates: list[Candidate] = []
    with progress("Trying rival models", len(rivals) * len(folds)) as advance:
        for name, estimator in rivals:
            scores = held_out.copy()
            for train, test in folds:
                fitted = fit_grouped(clone(estimator), X[train], y[train], groups[train])
                if (tested := np.isin(rows, test)).any():
                    scores[:, tested] = _scores(fitted, X[rows[tested]])
                advance()
            sharpness = float(targets.sharpness(scores[None])[0])
            own = np.exp(log_softmax(sharpness * scores))
            blends = np.log(
                [(1 - share) * np.exp(held_out) + share * own + LEAST_PROBABILITY for share in SHARES]
            )
            best = int(np.argmin(targets.loss(blends)))
            share = 0.0
            if targets.clearly_better(blends[best], held_out, LEAST_GAIN):
                share, held_out = float(SHARES[best]), blends[best]
                joined.append(Rival(fit_grouped(clone(estimator), X, y, groups), sharpness, share))
            candidates = [
                *diluted(candidates, share),
                Candidate(name, targets.balanced_accuracy(scores), share),
            ]
    return joined, candidates


def diluted(candidates: list[Candidate], share: float) -> list[Candidate]:
    """The same candidates after others have taken `share` of the weight."""
    return [Candidate(old.name, old.balanced_accuracy, old.weight * (1 - share)) for old in candidates]


def _scores(estimator: Any, X: Floats) -> Floats:
    return np.log(estimator.predict_proba(X).T.astype(np.float64) + LEAST_PROBABILITY)
