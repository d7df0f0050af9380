"""Keeping `auto` to models that the sorter runs fast enough on this machine."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bandwise.data import Floats, InputError, note, option, progress
from bandwise.datasets.dataset import Dataset
from bandwise.runtime.model import Model
from bandwise.runtime.sorting import Sorter
from bandwise.training.export import export
from bandwise.training.fit import Fit, fit
from bandwise.training.run import held_out_scores
from bandwise.training.spec import ModelSpec

SAMPLES, PITCH, SIDE = 640, 32, 24  # square objects cover 56% of the timed belt
HEADROOM = 1.25  # for reading frames and writing verdicts
TIMED_SECONDS = 0.3
SMALLER_ENSEMBLES = 2
_COUNTS = 3000


def fast_enough(dataset: Dataset, spec: ModelSpec, lines_per_second: float, folds: int) -> ModelSpec:
    """The least restricted spec whose model keeps up. Speed alone decides, so validation stays honest."""
    if spec.kind.windows:
        raise InputError(f"{option('line_rate')} is for spectral models, not {spec.model}. Leave it out.")
    belt = f"lines of {SAMPLES} pixels a second on this machine"
    rates: list[float] = []
    with progress("Timing models on a simulated belt") as advance:
        for candidate, rate in _measured(dataset, spec, HEADROOM * lines_per_second):
            rates.append(rate)
            advance()
            if rate < HEADROOM * lines_per_second:
                continue
            if candidate is spec:
                note(f"The model sorts about {rate:,.0f} {belt}. The limit cost no accuracy.")
            else:
                cost = _accuracy_cost(dataset, spec, candidate, folds or 3)
                note(
                    f"The model sorts about {rate:,.0f} {belt}, against {rates[0]:,.0f} without the limit. {cost}"
                )
            return candidate
    fastest = "the fastest model" if spec.kind.ensemble else f"the model {spec.model}"
    raise InputError(
        f"{option('line_rate', round(lines_per_second))}: {fastest} sorts about {max(rates):,.0f} {belt}, and "
        f"{HEADROOM - 1:.0%} is kept in reserve. Ask for less, use fewer bands ({option('bands', 4)}), "
        f"or use {option('model', 'lda')}."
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


def _measured(dataset: Dataset, spec: ModelSpec, wanted: float) -> Iterator[tuple[ModelSpec, float]]:
    """The model as asked for; then ensembles cut down to the time allowed; then one linear map."""
    fitted, rate = _timed(dataset, spec)
    yield spec, rate
    if not spec.kind.ensemble:
        return
    for _ in range(SMALLER_ENSEMBLES):
        allowed = int(0.8 * fitted.estimator.cost_ * rate / wanted)
        smaller = replace(spec, limits={"max_cost": allowed})
        fitted, rate = _timed(dataset, smaller)
        if fitted.estimator.cost_ > allowed:
            break
        yield smaller, rate
    linear = replace(spec, limits={"linear_only": True})
    yield linear, _timed(dataset, linear)[1]


def _timed(dataset: Dataset, spec: ModelSpec) -> tuple[Fit, float]:
    # Whatever the spectra are, the timed frames are calibrated, as a camera's would be.
    fitted = fit(replace(dataset, signal="reflectance"), spec, dataset.all_rows)
    return fitted, sorting_rate(export(fitted), fitted.on_bands(dataset.values[:: len(dataset) // 2000 + 1]))


def _accuracy_cost(dataset: Dataset, free: ModelSpec, limited: ModelSpec, folds: int) -> str:
    splits = dataset.folds(dataset.all_rows, folds, free.seed)
    scores = [
        held_out_scores(dataset, spec, splits, "Measuring what the limit costs") for spec in (free, limited)
    ]
    if not splits:
        return "There are too few samples to measure what accuracy that cost."
    before, after = (one.main for one in scores if one)
    return f"Held-out {after.title} is {after} with the limit and {before} without."
