"""Measures of predicted quantities, their intervals, and the tests of ISO 12099."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, fdtri, stdtrit

from bandwise.data import Floats, Indices
from bandwise.data.agreement import Agreement, Check
from bandwise.validation.metrics import RESAMPLES, TAIL

MOST_RESAMPLED = 2000  # more groups are drawn in random bundles, which gives the same spread
LEAST_CHECKED = 3  # samples
COVERAGE = 1 - 2 * TAIL
ENOUGH_FOR_A_QUANTILE = 40  # samples; fewer seldom hold a residual from the tails
CLEAR_GROWTH = 3.0  # standard errors
LEAST_GROWTH_SHARE = 0.3  # of the mean error, at the end of the range where errors are least


def agreement(
    rows: Indices, measured: Floats, predicted: Floats, groups: Indices, unit: str = "", seed: int = 0
) -> Agreement:
    """The figures of one quantity, with intervals from resampling whole groups."""
    groups, rng = pd.factorize(groups)[0], np.random.default_rng(seed)
    samples = int(groups.max()) + 1
    bundles = rng.permutation(samples)[groups] % MOST_RESAMPLED
    sums = sums_by_group(measured, predicted, bundles)
    count = sums.shape[1]
    figures: dict[str, Any] = {
        name: float(value) for name, value in figures_from_sums(sums.sum(axis=1)).items()
    }
    resampled = figures_from_sums(sums @ rng.multinomial(count, np.full(count, 1 / count), RESAMPLES).T)
    intervals = {}
    for name, normal in _normal_intervals(figures, samples).items():
        drawn = resampled[name][np.isfinite(resampled[name])]
        ends = np.quantile(drawn, [TAIL, 1 - TAIL]) if len(drawn) and samples > 1 else (np.nan, np.nan)
        intervals[name] = float(np.minimum(ends[0], normal[0])), float(np.maximum(ends[1], normal[1]))
    return Agreement(
        **figures,
        intervals=intervals,
        unit=unit,
        rows=rows,
        measured=measured,
        predicted=predicted,
        groups=groups,
    )


def sums_by_group(measured: Floats, predicted: Floats, groups: Indices, count: int = 1) -> Floats:
    """(6, groups): sums of 1, the centred values, their squares, the residuals, their squares, and the products."""
    values, residuals = measured - measured.sum() / max(len(measured), 1), predicted - measured
    terms = [np.ones(len(values)), values, values**2, residuals, residuals**2, values * residuals]
    return np.array([np.bincount(groups, term, count) for term in terms])


@np.errstate(all="ignore")
def figures_from_sums(sums: Floats) -> dict[str, Floats]:
    """The six sums lie along the first axis."""
    count, (mean, square, bias, error, product) = sums[0], sums[1:] / sums[0]
    variance = np.where(square - mean**2 > 1e-9 * square, square - mean**2, np.nan)
    scatter, shared = np.maximum(error - bias**2, 0), product - mean * bias
    return {
        "rmse": np.sqrt(error),
        "r2": 1 - error / variance,
        "bias": bias,
        "sep": np.sqrt(scatter * count / (count - 1)),
        "slope": (variance + shared) / (variance + 2 * shared + scatter),
        "rpd": np.sqrt(variance / scatter),
    }


def _normal_intervals(figures: dict[str, float], samples: int) -> dict[str, Floats]:
    """What normal errors would give. With few samples, resampling alone is too sure."""
    spread = np.sqrt(samples / chdtri(samples, [TAIL, 1 - TAIL]))
    reach = stdtrit(samples - 1, 1 - TAIL) / np.sqrt(samples) * np.array([-1, 1])
    return {
        "rmse": figures["rmse"] * spread,
        "r2": 1 - (1 - figures["r2"]) * spread[::-1] ** 2,
        "bias": figures["bias"] + figures["sep"] * reach,
        "sep": figures["sep"] * spread,
        "slope": np.full(2, figures["slope"]),
        "rpd": figures["rpd"] / spread[::-1],
    }


def iso_checks(found: Agreement, validated_error: float, validated_samples: int) -> dict[str, Check]:
    """Whether the bias is 0, the slope 1, and the SEP no more than in validation, as far as chance allows.

    The standard takes one scan of each sample, so here a sample's scans count as one.
    """
    samples, sizes = found.samples, np.bincount(found.groups)
    if samples < LEAST_CHECKED:
        return {}
    measured, predicted = (
        np.bincount(found.groups, own) / sizes for own in (found.measured, found.predicted)
    )
    residuals = predicted - measured
    reach = float(stdtrit(samples - 1, 1 - TAIL) * residuals.std(ddof=1) / np.sqrt(samples))
    checks = {"bias": Check(float(residuals.mean()), -reach, reach)}
    if np.ptp(measured) and np.ptp(predicted):
        x, y = predicted - predicted.mean(), measured - measured.mean()
        slope = float(x @ y / (x @ x))
        standard_error = np.sqrt(np.sum((y - slope * x) ** 2) / (samples - 2) / (x @ x))
        reach = float(stdtrit(samples - 2, 1 - TAIL) * standard_error)
        checks["slope"] = Check(slope, 1 - reach, 1 + reach)
    most = validated_error * float(np.sqrt(fdtri(samples - 1, validated_samples, COVERAGE)))
    return checks | {"sep": Check(found.sep, 0.0, most)}


def error_growth(measured: Floats, predicted: Floats, samples: int, ends: tuple[float, float]) -> Floats:
    """The size of errors at the two `ends` of the range, over their mean size; 1 and 1 without a clear trend."""
    sizes, places = np.abs(predicted - measured), np.clip(predicted, *ends)
    if samples < ENOUGH_FOR_A_QUANTILE or not np.ptp(places) or not np.ptp(sizes):
        return np.ones(2)
    # By ranks, so that one wrong reference value makes no trend.
    ranks = pd.DataFrame({"size": sizes, "place": places}).rank().to_numpy().T
    if abs(np.corrcoef(ranks)[0, 1]) * np.sqrt(samples - 1) < CLEAR_GROWTH:
        return np.ones(2)
    line = np.polynomial.Polynomial.fit(places, sizes / sizes.mean(), 1)
    return np.maximum(line(np.array(ends)), LEAST_GROWTH_SHARE)


def margins(
    measured: Floats, predicted: Floats, samples: int, ends: tuple[float, float]
) -> tuple[float, float]:
    """Half the width of a prediction's 95% interval at the two `ends` of the range, from held-out predictions.

    It is a quantile of the residuals' sizes, as in conformal prediction (Lei and others, 2018).
    """
    growth = error_growth(measured, predicted, samples, ends)
    sizes = np.abs(predicted - measured) / np.interp(predicted, ends, growth)
    reach = np.quantile(sizes, min(COVERAGE * (samples + 1) / samples, 1 - TAIL), method="higher")
    if samples < ENOUGH_FOR_A_QUANTILE:
        reach = max(reach, stdtrit(samples, 1 - TAIL) * np.sqrt(np.mean(sizes**2)))
    return float(reach * growth[0]), float(reach * growth[1])
