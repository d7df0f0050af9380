"""Choose bands, and measure what they cost beside the full spectrum."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data import Axis, Floats, Indices, InputError, Scores, collect_notes, note
from bandwise.selection import SELECTORS, BandSelector
from bandwise.selection.results import BandSet
from bandwise.validation.fitting import fit_grouped
from bandwise.validation.splits import Split
from bandwise.workflows.fitting.band_models import SELECTOR_PREFIX, build_selector
from bandwise.workflows.fitting.estimators import build_pipeline
from bandwise.workflows.fitting.learner import SpectralLearner
from bandwise.workflows.fitting.training_set import TrainingSet, training_set
from bandwise.workflows.fitting.validating import plan_splits, run_jobs, scores_over
from bandwise.workflows.inputs import Data, data_path, input_files
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.record import command_line
from bandwise.workflows.selecting.options import ALL, SelectOptions
from bandwise.workflows.selecting.result import SelectResult, check_bands_output

CURVE_COUNTS = (1, 2, 3, 4, 6, 10)
FINE_AXIS = 50  # bands


def select(data: Data, output: str | Path | None = None, **options: Any) -> SelectResult:
    """Choose bands on labelled spectra or cubes. Scores come from choosing afresh in every fold.

    `options` are the command's, such as `bands=[4, 10]`, `method="all"` or `spacing=20`.
    With `output`, the bands are saved there as CSV and the report beside them.
    """
    chosen = SelectOptions.parse(options)
    check_bands_output(output, input_files(data, chosen))
    with collect_notes() as notes:
        training = training_set(data, chosen)
        check_bands_output(output, training.files)
        methods = _methods(chosen)
        learner = SpectralLearner.prepare(
            training, chosen.for_training(bands=chosen.counts[0], method=methods[0])
        )
        training, splits = learner.training, plan_splits(learner.training, learner.options)
        curve = []
        for method in methods:
            one = replace(learner, options=learner.options.model_copy(update={"method": method}))
            curve += _band_sets(one, chosen.counts, splits)
        full = _full_spectrum(learner, splits)
        words: list[object] = ["select", data_path(data) or "DATA", *(["-o", output] if output else [])]
        asked = [found for found in curve if found.count in chosen.counts]
        _note_neighbours(asked[: len(chosen.counts)], chosen)
        command = command_line(words, chosen)
        result = SelectResult(
            asked, curve, full, training, len(splits), chosen.filter_width, notes.copy(), command
        )
    if output is not None:
        result.save(output)
    return result


def _methods(options: SelectOptions) -> list[str]:
    if options.method != ALL:
        return [options.method]
    if any(key.startswith(SELECTOR_PREFIX) for key in options.settings):
        raise InputError(f"--set {SELECTOR_PREFIX}… is a setting of one method. Name it with --method.")
    if find_spec("torch"):
        return list(SELECTORS)
    note('MLPW-SR is left out: it needs PyTorch. In the bandwise source folder, run: pip install ".[deep]"')
    return [method for method in SELECTORS if method != "mlpw-sr"]


def _band_sets(learner: SpectralLearner, asked: list[int], splits: list[Split]) -> list[BandSet]:
    training, options = learner.training, learner.options
    counts = set(asked)
    if splits and not options.preprocess:  # a recipe may need more bands than the curve's smallest count
        # Half the room, since a fold may have fewer usable bands than the whole set.
        most = max(*asked, build_selector(options, training.axis).room(training.values) // 2)
        counts |= {count for count in CURVE_COUNTS if count <= most}

    def choose(rows: Indices) -> tuple[BandSelector, dict[int, Indices]]:
        selector, groups = build_selector(options, training.axis), training.grouping.ids
        return selector, selector.choose(training.values[rows], training.y[rows], groups[rows], counts)

    def hold_out(split: Split) -> tuple[dict[int, Indices], dict[int, Indices]]:
        selector, chosen = choose(split[0])
        values = selector.filtered(training.values)
        return chosen, {
            count: _predicted(training, options, values[:, bands], training.axis[bands], split)
            for count, bands in chosen.items()
        }

    jobs: list[Callable[[], Any]] = [partial(choose, np.arange(len(training.y)))]
    jobs += [partial(hold_out, split) for split in splits]
    (selector, final), *folds = run_jobs(jobs, f"Choosing by {options.method}", learner.side_by_side)
    for count in sorted(selector.caveats_.keys() & asked):
        note(selector.caveats_[count])
    return [
        BandSet(
            options.method,
            training.axis,
            final[count],
            [chosen[count] for chosen, _ in folds],
            scores_over(training, splits, [called[count] for _, called in folds], options.seed)
            if folds
            else None,
            selector.caveats_.get(count),
        )
        for count in sorted(counts)
    ]


def _full_spectrum(learner: SpectralLearner, splits: list[Split]) -> Scores | None:
    if not splits:
        return None
    training, options = learner.training, learner.options
    job = partial(_predicted, training, options, training.values, training.axis)
    jobs: list[Callable[[], Any]] = [partial(job, split) for split in splits]
    predicted = run_jobs(jobs, "Validating the full spectrum", learner.side_by_side)
    return scores_over(training, splits, predicted, options.seed)


def _predicted(
    training: TrainingSet, options: TrainOptions, values: Floats, axis: Axis, split: Split
) -> Indices:
    """What the model that `train` would fit on these bands says of the held-out rows."""
    train, test = split
    model = build_pipeline(options, axis)
    fit_grouped(model, values[train], training.y[train], training.grouping.ids[train])
    return model.predict(values[test])


def _note_neighbours(sets: list[BandSet], options: SelectOptions) -> None:
    """Only a spectrometer tells neighbouring bands apart; a few-band instrument's are far apart anyway."""
    if options.spacing or options.filter_width or len(sets[0].axis) < FINE_AXIS:
        return
    if close := [found for found in sets if np.any(np.diff(found.columns) == 1)]:
        note(
            f"The set of {close[0].count} holds neighbouring bands. If the camera's filters are too wide to "
            "tell those apart, give --filter-width."
        )
