"""One fit, and cross-validation. Whatever is learned or chosen, `fit` does, and it sees only its own rows."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bandwise.classifiers.novelty import Novelty
from bandwise.classifiers.novelty.outliers import gross_outliers
from bandwise.data import Floats, Indices
from bandwise.datasets.dataset import Dataset
from bandwise.execution.threads import run_jobs
from bandwise.runtime.heads import Head
from bandwise.tasks.base import HeldOut
from bandwise.training.spec import ModelSpec
from bandwise.validation.splits import Split

if TYPE_CHECKING:
    from bandwise.networks.spatial import Windows
    from bandwise.selection import BandSelector

SIDE_BY_SIDE_VALUES = 4_000_000  # above this, one fit keeps every core busy by itself
HARMLESS = 1.05  # times the error without the outliers; failed scans make it 1.2 to 4
MOST_ROWS_FITTED_TWICE = 1000
CALIBRATION_FOLDS = 4


@dataclass(frozen=True, eq=False)
class Fit:
    """Rows are those of the dataset."""

    dataset: Dataset
    spec: ModelSpec
    selector: BandSelector | None
    recipe: list[Any]
    estimator: Any
    novelty: Novelty | None
    head: Head
    left_out: dict[int, str] = field(default_factory=dict)  # gross outliers among quantities, and why
    has_learned_outliers: bool = False  # they are then left out of the intervals alone

    @property
    def bands(self) -> Indices:
        return self.selector.bands_ if self.selector else np.arange(len(self.dataset.axis))

    def outliers(self) -> pd.DataFrame:
        """Of a fit on every row: the scans that were kept out of the limits for `unknown`, and why."""
        found = self.novelty.outliers_ if self.novelty else {}
        rows = self.dataset.learned(self.dataset.all_rows)[list(found)]
        why = dict(sorted((self.left_out | dict(zip(rows.tolist(), found.values(), strict=True))).items()))
        return self.dataset.rows.iloc[list(why)].assign(why=list(why.values()))

    def on_bands(self, spectra: Floats) -> Floats:
        return self.selector.transform(spectra) if self.selector else spectra

    def inputs(self, rows: Indices) -> Floats | Windows:
        """What the estimator takes: frozen features, or windows or spectra after the recipe."""
        if self.spec.frozen:
            assert self.dataset.features is not None
            return self.dataset.features[rows]
        if not self.spec.kind.windows:
            return self._prepared(self.dataset.values[rows])
        assert self.dataset.windows is not None
        windows = self.dataset.windows[rows]
        if not self.selector and not self.recipe:
            return windows
        bad = ~np.isfinite(windows.spectra).all(axis=1, keepdims=True)
        return replace(
            windows, spectra=np.where(bad, np.nan, self._prepared(np.where(bad, 0, windows.spectra)))
        )

    def predict(self, rows: Indices) -> HeldOut:
        dataset = self.dataset
        outputs = dataset.task.outputs(self.estimator, self.inputs(rows), dataset.target)
        novelty = (
            self.novelty.novelty(self.on_bands(dataset.values[rows])) if self.novelty else np.zeros(len(rows))
        )
        return HeldOut(rows, outputs, novelty, self.head.decide(outputs))

    def _prepared(self, spectra: Floats) -> Floats:
        spectra = self.on_bands(spectra)
        for step in self.recipe:
            spectra = step.transform(spectra)
        return spectra


def fit(
    dataset: Dataset,
    spec: ModelSpec,
    rows: Indices,
    checkpoint: Path | None = None,
    *,
    novelty: bool = True,
    keep_outliers: bool = False,
    watched: Indices | None = None,
) -> Fit:
    """Choose the bands, then fit the recipe, the estimator and the novelty score.

    Args:
        checkpoint: Where a network keeps its state, to resume from.
        novelty: False saves time where no model file will be made.
        keep_outliers: True where a few rows are meant to be unlike the rest.
        watched: Rows whose accuracy a spatial network records by epoch. They decide nothing.
    """
    given = dataset.learned(rows)
    left_out = {} if keep_outliers else _failed_scans(dataset, given, spec.seed)
    rows = given[~np.isin(given, list(left_out))]
    spectra, target, groups = dataset.values[rows], dataset.target[rows], dataset.groups[rows]
    selector, axis = None, dataset.axis
    if spec.bands:
        selector = spec.selector(axis).fit(spectra, target.values, groups)
        spectra, axis = selector.transform(spectra), axis[selector.bands_]
    screen = None
    if novelty or spec.is_one_class:
        screened = selector.transform(dataset.values[given]) if selector else dataset.values[given]
        screen = spec.novelty(dataset.level, axis).fit(
            screened, dataset.target[given].classes, dataset.groups[given]
        )
    recipe = spec.recipe(axis)
    for step in recipe:
        spectra = step.fit_transform(spectra)
    head = dataset.task.head(dataset.target)
    fitted = Fit(dataset, spec, selector, recipe, spec.estimator(axis, checkpoint), screen, head, left_out)
    inputs = fitted.inputs(rows) if spec.frozen or spec.kind.windows else spectra
    shown = [] if watched is None else [(fitted.inputs(watched), dataset.target.values[watched])]
    fitted.estimator.fit(inputs, target.values, groups, *shown)
    if left_out and spec.kind.ensemble and len(given) <= MOST_ROWS_FITTED_TWICE:
        return _with_harmless_outliers(fitted, given)
    return fitted


def _with_harmless_outliers(fitted: Fit, given: Indices) -> Fit:
    """An odd spectrum may be a real kind of sample. It is learned if the other rows' held-out error allows."""
    dataset, is_sound = fitted.dataset, ~np.isin(given, list(fitted.left_out))
    if (without := _held_out_by_estimator(fitted, given[is_sound])) is None:
        return fitted
    whole = fit(dataset, fitted.spec, given, novelty=False, keep_outliers=True)
    if (with_them := _held_out_by_estimator(whole, given)) is None:
        return fitted
    before, after = (
        dataset.task.loss(dataset.target[held.rows], held.outputs)[1]
        for held in (without, with_them.among(is_sound))
    )
    if after <= HARMLESS * before:
        return replace(whole, novelty=fitted.novelty, left_out=fitted.left_out, has_learned_outliers=True)
    return fitted


def _failed_scans(dataset: Dataset, rows: Indices, seed: int) -> dict[int, str]:
    """The gross outliers among rows of quantities. A few would triple the error of a least-squares fit."""
    target = dataset.target[rows]
    if target.classes is not None:
        return {}
    found = gross_outliers(dataset.values[rows], np.zeros(len(rows), np.intp), dataset.groups[rows], seed)
    known = np.isfinite(target.values).reshape(len(rows), -1)
    if (2 * known[list(found)].sum(axis=0) >= known.sum(axis=0)).any():  # a quantity of those rows alone
        return {}
    return {int(rows[place]): why for place, why in found.items()}


# From training rows and a checkpoint to their fit, such as `partial(fit, dataset, spec)`.
Learner = Callable[[Indices, Path | None], Fit]


@dataclass(frozen=True, eq=False)
class Fold:
    fit: Fit
    held: HeldOut | None  # None for a split without test rows
    fit_seconds: float
    test_seconds: float


def cross_validate(
    learn: Learner,
    splits: Sequence[Split],
    description: str | None = None,
    *,
    side_by_side: bool = False,
    checkpoints: Sequence[Path | None] | None = None,
    calibrate: bool = False,
) -> Iterator[Fold]:
    """Fit afresh on each split's training rows, and predict its test rows. A caller may stop early.

    With `calibrate`, each tested fit's head is set on further folds within its own training rows.
    """
    paths = checkpoints or [None] * len(splits)
    jobs = [
        partial(hold_out, learn, *split, path, calibrate) for split, path in zip(splits, paths, strict=True)
    ]
    return run_jobs(jobs, description, side_by_side)


def hold_out(learn: Learner, train: Indices, test: Indices, checkpoint: Path | None, calibrate: bool) -> Fold:
    start = time.perf_counter()
    fitted = learn(train, checkpoint)
    if calibrate and len(test) and fitted.dataset.task.calibrates_folds:
        fitted = calibrated(fitted, learn, train)
    middle = time.perf_counter()
    held = fitted.predict(test) if len(test) else None
    return Fold(fitted, held, middle - start, time.perf_counter() - middle)


def pooled(folds: Iterator[Fold]) -> HeldOut | None:
    """The results of all folds together. Their fits are let go of one by one."""
    parts = [fold.held for fold in folds if fold.held]
    return HeldOut.joined(parts) if parts else None


def calibrated(fitted: Fit, learn: Learner, rows: Indices, held: HeldOut | None = None) -> Fit:
    """The fit of `rows` with its head set on results held out among them: `held`, its own, or new folds."""
    dataset = fitted.dataset

    left_out = list(fitted.left_out)  # their like is unknown, so their errors must not widen the intervals

    def held_out() -> HeldOut | None:
        found = (
            held
            or _held_out_by_estimator(fitted, rows[fitted.has_learned_outliers | ~np.isin(rows, left_out)])
            or pooled(cross_validate(learn, dataset.folds(rows, CALIBRATION_FOLDS, fitted.spec.seed)))
        )
        return found and found.among(~np.isin(found.rows, left_out))

    head = dataset.task.calibrate(dataset.target, dataset.groups, held_out, dataset.name)
    return replace(fitted, head=head)


def _held_out_by_estimator(fitted: Fit, rows: Indices) -> HeldOut | None:
    """What an estimator kept from tuning itself. That flatters where the bands were chosen on all its rows."""
    outputs = getattr(fitted.estimator, "held_out_", None)
    if outputs is None or fitted.selector or not np.isfinite(outputs).any(axis=0).all():
        return None
    return HeldOut(rows, outputs, np.zeros(len(rows)), fitted.head.decide(outputs))


def fits_side_by_side(dataset: Dataset, spec: ModelSpec) -> bool:
    return not spec.uses_torch and dataset.values.size <= SIDE_BY_SIDE_VALUES
