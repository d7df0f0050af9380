"""Measures of a classification, with intervals from resampling whole groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from bandwise.data import Array, Floats, Indices, Scores

RESAMPLES = 1000
TAIL = 0.025


def score(
    truth: Indices,
    predicted: Indices,
    classes: Sequence[str],
    groups: Array | None = None,
    unknown: Array | None = None,
    seed: int = 0,
) -> Scores:
    """Score class indices. Averages over classes cover those that occur in `truth`."""
    size = len(classes)
    groups = np.arange(len(truth)) if groups is None else pd.factorize(groups)[0]
    cells = truth.astype(np.int64) * size + predicted
    confusion = np.bincount(cells, minlength=size * size).reshape(size, size)
    hits, actual, claimed = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    samples = np.bincount(np.unique(groups.astype(np.int64) * size + truth) % size, minlength=size)
    others = len(truth) - actual
    per_class = {
        "spectra": actual,
        "samples": samples,
        "sensitivity": _ratio(hits, actual),
        "specificity": _ratio(others - claimed + hits, others),
        "precision": np.where(actual > 0, _ratio(hits, claimed), np.nan),
        "f1": np.where(actual > 0, _ratio(2 * hits, actual + claimed), np.nan),
    }
    measures = {name: float(value) for name, value in measures_from_counts(hits, actual, claimed).items()}
    resampled = measures_from_counts(*_resample(truth, predicted, groups, size, seed))
    intervals = {}
    for name, values in resampled.items():
        low, high = np.quantile(values, [TAIL, 1 - TAIL])
        exact = _exact_interval(name, measures[name], samples[samples > 0], groups.max() + 1)
        intervals[name] = float(min(low, exact[0])), float(max(high, exact[1]))
    return Scores(
        **measures,
        unknown=0.0 if unknown is None else float(np.mean(unknown)),
        confusion=pd.DataFrame(confusion, index=list(classes), columns=list(classes)),
        per_class=pd.DataFrame(per_class, index=list(classes)),
        intervals=intervals,
        catch=None,
        acceptance=None,
    )


def count_verdicts(
    truth: Indices, best: Indices, unknown: Array, classes: list[str], known: int
) -> pd.DataFrame:
    """True classes in rows; the model's classes, which are the first `known`, and unknown in columns."""
    cells = truth.astype(np.int64) * (known + 1) + np.where(unknown, known, best)
    counts = np.bincount(cells, minlength=len(classes) * (known + 1)).reshape(len(classes), -1)
    return pd.DataFrame(counts, index=classes, columns=[*classes[:known], "unknown"])


def _ratio(part: Array, whole: Array) -> Floats:
    return np.divide(part, whole, out=np.full(np.shape(whole), np.nan), where=whole > 0)


def measures_from_counts(hits: Array, actual: Array, claimed: Array) -> dict[str, Floats]:
    """From counts per class, along the last axis."""
    total = actual.sum(axis=-1)
    accuracy = hits.sum(axis=-1) / total
    chance = (actual / total[..., None] * claimed).sum(axis=-1) / total
    return {
        "accuracy": accuracy,
        "balanced_accuracy": np.nanmean(_ratio(hits, actual), axis=-1),
        "macro_f1": np.nanmean(_ratio(2 * hits, (actual + claimed) * (actual > 0)), axis=-1),
        "kappa": np.nan_to_num(_ratio(accuracy - chance, 1 - chance)),
    }


def _resample(truth: Indices, predicted: Indices, groups: Indices, size: int, seed: int) -> list[Array]:
    """Hits, true and claimed counts per class in each resample. Groups are drawn within their main class."""
    counts = np.zeros((groups.max() + 1, 3, size), np.int32)
    np.add.at(counts[:, 0], (groups, truth), truth == predicted)
    np.add.at(counts[:, 1], (groups, truth), 1)
    np.add.at(counts[:, 2], (groups, predicted), 1)
    # Groups with equal counts are interchangeable, so many single scans cost no more than a few.
    rows = counts.reshape(len(counts), -1)
    _, first, copies = np.unique(rows.view(f"V{rows.strides[0]}"), return_index=True, return_counts=True)
    kinds, stratum = rows[first].astype(float), counts[first, 1].argmax(axis=1)
    rng, total = np.random.default_rng(seed), np.zeros((RESAMPLES, 3 * size))
    for members in (stratum == index for index in np.unique(stratum)):
        drawn = copies[members].sum()
        total += rng.multinomial(drawn, copies[members] / drawn, RESAMPLES) @ kinds[members]
    return np.split(total, 3, axis=1)


def share_interval(share: float, samples: int) -> tuple[float, float]:
    """The 95% interval of a share of so many separate samples."""
    low, high = _exact_interval("accuracy", share, np.array([samples]), samples)
    return float(low), float(high)


def _exact_interval(measure: str, value: float, samples: Array, groups: int) -> tuple[float, float]:
    """Clopper and Pearson's interval for so many separate samples. Near 100%, resampling alone is too sure."""
    trials = groups if measure == "accuracy" else min(groups, len(samples) ** 2 / (1 / samples).sum())
    chance = 1 / max(len(samples), 2) if measure == "kappa" else 0
    hits = trials * np.clip(chance + value * (1 - chance), 0, 1)
    low = betaincinv(hits, trials - hits + 1, TAIL) if hits > 0 else 0
    high = betaincinv(hits + 1, trials - hits, 1 - TAIL) if hits < trials else 1
    return (low - chance) / (1 - chance), (high - chance) / (1 - chance)
