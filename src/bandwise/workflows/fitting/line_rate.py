"""Keeping `auto` to models that the sorter runs fast enough on this machine."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bandwise.data import Floats, InputError, note, progress
from bandwise.runtime.model import Model
from bandwise.runtime.sorting import Sorter
from bandwise.validation.splits import Split, grouped_folds
from bandwise.workflows.fitting.exporting import export_model
from bandwise.workflows.fitting.learner import SpectralFit, SpectralLearner
from bandwise.workflows.fitting.validating import hold_out, run_jobs, scores_over

SAMPLES, PITCH, SIDE = 640, 32, 24  # square objects cover 56% of the timed belt
HEADROOM = 1.25  # for reading frames and writing verdicts
TIMED_SECONDS = 0.3
SMALLER_ENSEMBLES = 2
_COUNTS = 3000


def fast_enough(learner: SpectralLearner, lines_per_second: float) -> SpectralLearner:
    """The least restricted learner whose model keeps up. Speed alone decides, so validation stays honest."""
    belt = f"lines of {SAMPLES} pixels a second on this machine"
    rates: list[float] = []
    with progress("Timing models on a simulated belt") as advance:
        for candidate, rate in _measured(learner, HEADROOM * lines_per_second):
            rates.append(rate)
            advance()
            if rate >= HEADROOM * lines_per_second:
                cost = "" if candidate is learner else f", against {rates[0]:,.0f} without the limit"
                note(f"The model sorts about {rate:,.0f} {belt}{cost}. {_accuracy_cost(learner, candidate)}")
                return candidate
    fastest = "The fastest model" if learner.options.model == "auto" else f"The model {learner.options.model}"
    raise InputError(
        f"--line-rate {lines_per_second:,.0f}: {fastest.lower()} sorts about {max(rates):,.0f} {belt}, and "
        f"{HEADROOM - 1:.0%} is kept in reserve. Ask for less, use fewer bands (--bands 4), or use --model lda."
    )


def sorting_rate(model: Model, spectra: Floats) -> float:
    """Lines a second through the real sorter, on 16-bit frames whose objects have these spectra."""
    low, span = float(spectra.min()), float(np.ptp(spectra)) or 1.0
    # The belt is 0 counts, and the spectra fill the upper half of the range.
    gain, lanes = _COUNTS / (2 * span), SAMPLES // PITCH
    dark = np.full((SAMPLES, spectra.shape[1]), (span - low) * gain)
    lines = PITCH * max(1, 256 // spectra.shape[1])
    on_object = (np.arange(lines)[:, None] % PITCH < SIDE) & np.tile(np.arange(PITCH) < SIDE, lanes)
    frames = np.zeros((lines, spectra.shape[1], SAMPLES), np.uint16).transpose(0, 2, 1)
    counts = ((spectra - low + span) * gain).astype(np.uint16)
    frames[on_object] = counts[np.arange(np.count_nonzero(on_object)) % len(counts)]
    sorter = Sorter(model, dark + gain, dark, background=low - span / 2)
    times: list[float] = []
    while len(times) < 3 or sum(times) < TIMED_SECONDS:
        start = time.perf_counter()
        sorter.push(frames)
        times.append(time.perf_counter() - start)
    return lines / float(np.median(times))


def _measured(learner: SpectralLearner, wanted: float) -> Iterator[tuple[SpectralLearner, float]]:
    """The model as asked for; then, for `auto`, ensembles cut down to the time allowed; then one linear map."""
    fitted, rate = _timed(learner)
    yield learner, rate
    if learner.options.model != "auto":
        return
    for _ in range(SMALLER_ENSEMBLES):
        allowed = int(0.8 * fitted.pipeline[-1].cost_ * rate / wanted)
        smaller = replace(learner, context={**learner.context, "max_cost": allowed})
        fitted, rate = _timed(smaller)
        if fitted.pipeline[-1].cost_ > allowed:
            break
        yield smaller, rate
    linear = replace(learner, context={**learner.context, "linear_only": True})
    yield linear, _timed(linear)[1]


def _timed(learner: SpectralLearner) -> tuple[SpectralFit, float]:
    training = learner.training
    fitted = learner.fit(np.arange(len(training.y)))
    # Whatever the spectra are, the timed frames are calibrated, as a camera's would be.
    model = export_model(fitted, replace(training, signal="reflectance"), learner.options.model)
    return fitted, sorting_rate(model, fitted.inputs(training.values[:: len(training.y) // 2000 + 1]))


def _accuracy_cost(free: SpectralLearner, limited: SpectralLearner) -> str:
    if limited is free:
        return "The limit cost no accuracy."
    training, options = free.training, free.options
    splits = training.splits or grouped_folds(
        training.y, training.grouping.ids, options.folds or 3, options.seed
    )
    if not splits:
        return "There are too few samples to measure what accuracy that cost."
    before, after = (round(100 * _balanced_accuracy(learner, splits), 1) for learner in (free, limited))
    cost = f"cost {before - after:.1f} points" if before - after >= 0.05 else "cost nothing"
    return f"The limit {cost}: held-out balanced accuracy is {after:.1f}% with it and {before:.1f}% without."


def _balanced_accuracy(learner: SpectralLearner, splits: list[Split]) -> float:
    plain = learner.options.model_copy(update={"sensitivity": None})
    jobs: list[Callable[[], Any]] = [partial(hold_out, learner, split, plain) for split in splits]
    folds = run_jobs(jobs, "Measuring what the limit costs", learner.side_by_side)
    return scores_over(learner.training, splits, [fold.best for fold in folds], plain.seed).balanced_accuracy
