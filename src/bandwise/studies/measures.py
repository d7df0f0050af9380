"""Measures from the runs' verdicts: for each run, over repeats, and paired with the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from bandwise.data import Array, Floats, Indices
from bandwise.datasets.dataset import Dataset
from bandwise.studies.runs import Run
from bandwise.validation.detection import DetectionCurve
from bandwise.validation.metrics import RESAMPLES, TAIL, measures_from_counts

MOST_UNITS = 2000  # more samples than this are resampled in random bundles
AVERAGED = ("parameters", "training_seconds", "test_seconds", "step_milliseconds")

Finished = tuple[Run, dict[str, Any]]
Pair = tuple[Sequence[Finished], Sequence[Finished]]  # two variants' folds in one repeat


@dataclass(frozen=True, eq=False)
class Scorer:
    dataset: Dataset
    positive: int
    seed: int

    def measures(self, folds: Sequence[Finished]) -> dict[str, float]:
        """Of one run, or of a repeat's folds together: their verdicts are pooled and their times averaged."""
        found: dict[str, Any] = self._scores(self._counts(*verdicts(folds)).sum(axis=0))
        results = [result for _, result in folds]
        if "training_predicted" in results[0]:
            rows = np.concatenate([run.train for run, _ in folds])
            called = np.concatenate([result["training_predicted"] for result in results])
            fitted = self._scores(self._counts(rows, called).sum(axis=0))
            found |= {f"training_{name}": fitted[name] for name in ("accuracy", "positive_f1")}
        found |= {
            name: np.mean([result[name] for result in results]) for name in AVERAGED if name in results[0]
        }
        if curve := pooled_curve(results):
            grades = pooled_grades(results)
            found["detection_rate"] = curve.at(1)[0]
            found["grade_accuracy"] = np.trace(grades) / (grades.sum() or np.nan)
        return {name: float(value) for name, value in found.items()}

    def difference(self, measure: str, pairs: Sequence[Pair]) -> tuple[float, float, float]:
        """The mean over repeats of one variant less another on the same rows, and its 95% interval.

        A Bayesian bootstrap (Rubin, 1981) reweights whole samples and repeats. A sample has one weight in all
        repeats, so testing it again does not pass for new evidence. Two imagined samples, each won by one side,
        keep a few disagreements, or none, from looking like proof (after Bonett and Price, 2012).
        """
        rng = np.random.default_rng(self.seed)
        groups = self.dataset.groups
        unit = rng.permutation(groups.max() + 1)[groups] % MOST_UNITS
        weights = np.vstack([np.ones(unit.max() + 1), rng.exponential(size=(RESAMPLES, unit.max() + 1))])
        turns = np.vstack([np.ones(len(pairs)), rng.exponential(size=(RESAMPLES, len(pairs)))])

        def resampled(folds: Sequence[Finished]) -> Floats:
            rows, called = verdicts(folds)
            return self._scores(weights @ self._counts(rows, called, unit[rows], weights.shape[1]))[measure]

        gaps = np.column_stack([resampled(one) - resampled(other) for one, other in pairs])
        means = np.average(gaps, axis=1, weights=turns)
        tested, margin = self._widest_margin(pairs, unit)
        evidence, (won, lost) = weights[1:, tested].sum(axis=1), rng.exponential(size=(2, RESAMPLES))
        observed, draws = means[0], (evidence * means[1:] + margin * (won - lost)) / (evidence + won + lost)
        low, high = np.quantile(draws, [TAIL, 1 - TAIL])
        return float(observed), float(min(low, observed)), float(max(high, observed))

    def _widest_margin(self, pairs: Sequence[Pair], unit: Indices) -> tuple[Indices, float]:
        """The units tested, and the largest share of one's spectra that a side won by; at least one spectrum."""
        (rows, called), (_, other) = (
            verdicts(list(chain.from_iterable(side))) for side in zip(*pairs, strict=True)
        )
        truth = self.dataset.target.values[rows]
        tested, member, sizes = np.unique(unit[rows], return_inverse=True, return_counts=True)
        leads = np.bincount(member, (called == truth) * 1.0 - (other == truth)) / sizes
        return tested, max(np.abs(leads).max(), len(tested) / len(np.unique(rows)))

    def _counts(self, rows: Indices, called: Indices, unit: Indices | None = None, units: int = 1) -> Any:
        """For each unit: its hits, true spectra and verdicts in each class, side by side."""
        truth, size = self.dataset.target.values[rows], len(self.dataset.target.names)
        unit = np.zeros(len(rows), int) if unit is None else unit
        amounts = np.concatenate([truth == called, np.ones(2 * len(rows))])
        columns = np.concatenate([truth, size + truth, 2 * size + called])
        return sparse.csr_array((amounts, (np.tile(unit, 3), columns)), (units, 3 * size))

    def _scores(self, counts: Array) -> dict[str, Floats]:
        hits, actual, claimed = np.split(counts, 3, axis=-1)
        named = (actual + claimed)[..., self.positive]
        tested = actual[..., self.positive] > 0
        f1 = np.where(tested, 2 * hits[..., self.positive] / np.where(tested, named, 1), np.nan)
        return measures_from_counts(hits, actual, claimed) | {"positive_f1": f1}


def verdicts(folds: Sequence[Finished]) -> tuple[Indices, Indices]:
    """The tested rows, and the class that each was called."""
    rows = np.concatenate([run.test for run, _ in folds])
    return rows, np.concatenate([result["predicted"] for _, result in folds])


def pooled_curve(results: Sequence[dict[str, Any]]) -> DetectionCurve | None:
    curves = [result["detection"] for result in results if "detection" in result]
    if not curves:
        return None
    images, regions, rates, false = (
        [curve[name] for curve in curves] for name in ("images", "regions", "rates", "false_per_image")
    )
    pooled = np.average(rates, axis=0, weights=regions), np.average(false, axis=0, weights=images)
    return DetectionCurve(curves[0]["positive"], sum(images), sum(regions), *pooled)


def pooled_grades(results: Sequence[dict[str, Any]]) -> Array:
    return np.sum([result["grades"] for result in results if "grades" in result], axis=0)
