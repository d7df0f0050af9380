"""From data to a validated model: read it, plan the folds, fit without each, then fit on everything."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bandwise.data import InputError, TaskScores, listing, note, option
from bandwise.datasets.dataset import Dataset
from bandwise.datasets.inputs import Input
from bandwise.datasets.loading import at_wavelengths, load_dataset
from bandwise.preprocess import leading_crop
from bandwise.runtime.heads import Head
from bandwise.runtime.model import Model
from bandwise.runtime.samples import number_samples, pool_scans
from bandwise.tasks.base import HeldOut, Task
from bandwise.training.conditions import ConditionCheck, check_conditions
from bandwise.training.export import export
from bandwise.training.fit import Fit, Learner, calibrated, cross_validate, fit, fits_side_by_side, pooled
from bandwise.training.spec import ModelSpec
from bandwise.validation.splits import Split

FOLDS = 5
SMALL_SET = 100  # samples


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    scores: TaskScores | None  # None where validation was skipped
    fit: Fit  # on every row
    held_out: HeldOut | None
    folds: int
    conditions: list[ConditionCheck]  # days, batches and the like that bear on the scores
    sample_scores: TaskScores | None  # with one verdict for each sample, where some have several scans


def prepare(
    given: Input, task: Task, spec: ModelSpec, wavelengths: str | None = None, window: int | None = None
) -> tuple[Dataset, ModelSpec]:
    """Read the data for a spec, and refuse a bad one before any fit.

    A leading crop and `wavelengths` are applied to the data here, so that the saved model asks for those
    bands alone; the spec comes back without that crop. `window` is for later specs that see further.
    """
    if wavelengths and given.is_cubes and _gives_axis(given):
        wavelengths = None
    elif wavelengths:
        given = replace(given, wavelengths=None)
    _check_band_choice(spec, wavelengths)
    recipe = spec.preprocess

    def narrow(dataset: Dataset) -> Dataset:
        nonlocal recipe
        if spec.preprocess:
            kept, recipe = leading_crop(spec.preprocess, dataset.axis)
            dataset = dataset.on_bands(kept)
        if spec.filter_width:
            dataset = replace(dataset, filter_span=(dataset.axis.values.min(), dataset.axis.values.max()))
        return at_wavelengths(dataset, wavelengths, spec.filter_width) if wavelengths else dataset

    # Where bands are selected, the selection's own first step averages under the filters.
    band_width = 0.0 if spec.bands else spec.filter_width
    dataset = load_dataset(given, task, spec.seed, narrow, window or spec.window, band_width)
    spec = replace(spec, task=dataset.task.name, preprocess=recipe)
    if spec.bands and recipe and "crop" in recipe.casefold():
        raise InputError(
            f"With {option('bands')}, the recipe works on the chosen bands. Put crop first in {option('preprocess')}."
        )
    if spec.bands and recipe not in (None, "none"):
        note(f"{recipe} is computed from the chosen bands alone: a camera has no others.")
    spec.check(dataset.axis)
    return dataset, spec


def note_idle_choices(dataset: Dataset, spec: ModelSpec) -> None:
    if spec.protocol == "paper" and "protocol" not in spec.estimator(dataset.axis).get_params(deep=False):
        note(
            f"{spec.model} has one way of training, so {option('protocol', 'paper')} changes nothing for it."
        )
    if spec.device in ("cuda", "mps") and not spec.uses_torch:
        note(f"{spec.model} runs on the CPU: {option('device')} is for networks.")


def fold_count(dataset: Dataset, asked: int | None) -> int:
    if asked is not None:
        return asked
    return dataset.task.small_set_folds if dataset.grouping.count < SMALL_SET else FOLDS


def plan_splits(dataset: Dataset, folds: int | None, seed: int) -> list[Split]:
    """The outer folds. They are refused where they test too little to give a score."""
    if (folds := fold_count(dataset, folds)) == 0:
        return []
    if folds == 1:
        raise InputError(
            f"{option('folds', 1)} leaves nothing to train on. Give 2 or more, or 0 to skip validation."
        )
    splits = dataset.folds(dataset.all_rows, folds, seed)
    if dataset.is_one_image and not splits:
        raise InputError(
            f"{dataset.name}: the labelled pixels lie too close together to be validated. "
            f"Label each class in several places, or skip validation with {option('folds', 0)}."
        )
    _check_tested(dataset, splits)
    return splits


def note_untested(dataset: Dataset, splits: list[Split]) -> None:
    for text in _check_tested(dataset, splits) if splits else []:
        note(text)


def validate_and_fit(
    dataset: Dataset,
    spec: ModelSpec,
    splits: list[Split],
    checkpoints: Path | None = None,
    learn: Learner | None = None,
) -> Trained:
    """`checkpoints` is a folder from which networks resume. `learn` stands in for plain fits of `spec`."""
    note_untested(dataset, splits)
    is_plain = learn is None
    learn, rows = learn or partial(fit, dataset, spec), dataset.all_rows
    names = ["final", *(f"fold{number}" for number in range(len(splits)))]
    folds = cross_validate(
        learn,
        [(rows, rows[:0]), *splits],
        "Validating and fitting" if splits else "Fitting",
        side_by_side=fits_side_by_side(dataset, spec),
        checkpoints=[checkpoints and checkpoints / name for name in names],
        calibrate=True,
    )
    final = next(folds).fit
    parts = [(fold.held, _by_sample(dataset, fold.fit.head, fold.held)) for fold in folds if fold.held]
    held, by_sample = [HeldOut.joined(list(side)) for side in zip(*parts, strict=True)] or (None, None)
    final = calibrated(final, learn, rows, held)
    if len(outliers := final.outliers()):
        spared = "the limits for unknown"
        if final.left_out:
            spared = (
                f"{spared} and the intervals"
                if final.has_learned_outliers
                else "the calibration and its limits"
            )
        note(
            f"Gross outliers ({len(outliers):,} of {len(rows):,} spectra) were kept out of {spared}: "
            f"{listing(outliers.iloc[:, 0], 5)}. They still count in the score. The report lists them all."
        )
    scores = dataset.task.score(dataset.target, dataset.groups, held, spec.seed) if held else None
    if held and final.left_out:
        sound = held.among(~np.isin(held.rows, list(final.left_out)))
        note(
            f"Without those outliers: {dataset.task.score(dataset.target, dataset.groups, sound, spec.seed)}."
        )
    conditions = check_conditions(
        dataset, partial(held_out_scores, dataset, spec) if held and is_plain else None
    )
    sample_scores = None
    if held and by_sample and len(by_sample.rows) < len(held.rows):
        sample_scores = dataset.task.score(dataset.target, dataset.groups, by_sample, spec.seed)
    model = export(final, scores)
    if dataset.given:
        from bandwise.training.memory import with_appearance  # tables do without the imaging libraries

        model = with_appearance(model, dataset, spec.seed, spec.alarms(dataset.level))
    return Trained(model, scores, final, held, len(splits), conditions, sample_scores)


def held_out_scores(
    dataset: Dataset, spec: ModelSpec, splits: list[Split], description: str, learn: Learner | None = None
) -> TaskScores | None:
    """The scores alone, for comparing models: no fit has a novelty score or a calibrated head."""
    learn = learn or partial(fit, dataset, spec, novelty=False)
    held = pooled(cross_validate(learn, splits, description, side_by_side=fits_side_by_side(dataset, spec)))
    return dataset.task.score(dataset.target, dataset.groups, held, spec.seed) if held else None


def remove_checkpoints(folder: Path | None) -> None:
    if folder is None:
        return
    with suppress(OSError):  # the folder is absent, or holds something of the user's
        for file in folder.iterdir():
            if re.fullmatch(r"final|fold\d+", file.name):
                file.unlink()
        folder.rmdir()


def _gives_axis(given: Input) -> bool:
    from bandwise.datasets.captures import gives_axis  # tables do without the imaging libraries

    return gives_axis(given)


def _check_band_choice(spec: ModelSpec, wavelengths: str | None) -> None:
    if spec.filter_width and not (spec.bands or wavelengths):
        raise InputError(
            f"{option('filter_width')} describes a camera's filters. "
            f"Give {option('bands')} or {option('wavelengths')} with it."
        )
    if not spec.bands and (spec.method != ModelSpec.method or spec.search_range or spec.spacing):
        raise InputError(
            f"{option('method')}, {option('search_range')} and {option('spacing')} say how bands are chosen. "
            f"Give {option('bands')} with them."
        )
    if wavelengths and spec.bands:
        raise InputError(
            f"{option('wavelengths')} names the bands and {option('bands')} chooses them. Give one of the two."
        )


def _check_tested(dataset: Dataset, splits: list[Split]) -> list[str]:
    tested = np.concatenate([dataset.all_rows[:0], *(test for _, test in splits)])
    return dataset.task.check_tested(dataset.target, dataset.grouping, tested, dataset.name)


def _by_sample(dataset: Dataset, head: Head, held: HeldOut) -> HeldOut:
    """A fold's results as `predict` pools a sample's scans. Pixels and objects are no scans."""
    if dataset.level != "spectrum":
        return held
    samples = number_samples(dataset.groups[held.rows], dataset.target.values[held.rows])
    outputs, median = pool_scans(held.outputs, held.novelty, samples)
    return HeldOut(held.rows[median], outputs, held.novelty[median], head.decide(outputs))
