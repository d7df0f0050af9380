"""Nested validation: a learner is fitted afresh without each fold, and once more on everything."""

import contextvars
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bandwise.data import Array, Floats, Indices, InputError, Scores, listing, note, progress
from bandwise.data.feedback import display
from bandwise.data.threads import fit_threads
from bandwise.runtime.metadata import Decision
from bandwise.runtime.model import decide
from bandwise.validation.metrics import score
from bandwise.validation.splits import Split, grouped_folds
from bandwise.validation.threshold import threshold_for
from bandwise.workflows.fitting.learner import Fitted, Learner
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.options import TrainOptions

THRESHOLD_FOLDS = 4
FEW_SAMPLES = 5


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What models said of rows that they had not seen."""

    rows: Indices
    probabilities: Floats
    novelty: Floats
    best: Indices

    @classmethod
    def joined(cls, parts: list["HeldOut"]) -> "HeldOut":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def plan_splits(training: TrainingSet, options: TrainOptions, quiet: bool = False) -> list[Split]:
    """The outer folds. Unless `quiet`, classes that they cannot test, or hardly, are named."""
    if options.folds == 0:
        return []
    if options.folds == 1:
        raise InputError("--folds 1 leaves nothing to train on. Give 2 or more, or 0 to skip validation.")
    splits = training.splits or grouped_folds(training.y, training.grouping.ids, options.folds, options.seed)
    tested = np.concatenate([test for _, test in splits] or [np.zeros(0, int)])
    pairs = np.unique(np.stack([training.y[tested], training.grouping.ids[tested]]), axis=1)
    samples = dict(zip(training.classes, np.bincount(pairs[0], minlength=len(training.classes)), strict=True))
    untested = [f"'{name}'" for name, count in samples.items() if count == 0]
    if len(samples) - len(untested) < 2:
        raise InputError(
            f"{training.name} cannot be validated: each class needs two separate samples, which is not so for "
            f"{listing(untested)}. {training.grouping.reason} Add samples, give another --group, "
            "or skip validation with --folds 0."
        )
    if quiet:
        return splits
    if untested:
        note(
            f"Too few samples to validate {listing(untested, 30)}: one cannot both train and test. "
            "The model learns such a class, but no score covers it."
        )
    if few := [f"'{name}' ({count})" for name, count in samples.items() if 0 < count < FEW_SAMPLES]:
        note(f"Few separate samples, so rough scores, for {listing(few, 30)}.")
    return splits


def validate_and_fit(
    learner: Learner, splits: list[Split], options: TrainOptions, checkpoints: Path | None = None
) -> tuple[Fitted, HeldOut | None, Decision | None]:
    """The final fit, the held-out results, and the decision threshold if one was asked for."""
    everything = np.arange(len(learner.training.y))

    def checkpoint(name: str) -> Path | None:
        return checkpoints / name if checkpoints else None

    jobs: list[Callable[[], Any]] = [partial(learner.fit, everything, checkpoint("final"))]
    jobs += [
        partial(hold_out, learner, split, options, checkpoint(f"fold{k}")) for k, split in enumerate(splits)
    ]
    final, *parts = run_jobs(jobs, "Validating and fitting" if splits else "Fitting", learner.side_by_side)
    held = HeldOut.joined(parts) if parts else None
    return final, held, _decision(learner, everything, options, held)


def remove_checkpoints(folder: Path) -> None:
    with suppress(OSError):  # the folder is absent, or holds something of the user's
        for file in folder.iterdir():
            if re.fullmatch(r"final|fold\d+", file.name):
                file.unlink()
        folder.rmdir()


def hold_out(
    learner: Learner, split: Split, options: TrainOptions, checkpoint: Path | None = None
) -> HeldOut:
    train, test = split
    probabilities, novelty = learner.fit(train, checkpoint).outputs(test)
    best = decide(probabilities, learner.training.classes, _decision(learner, train, options))
    return HeldOut(test, probabilities, novelty, best)


def _decision(
    learner: Learner, rows: Indices, options: TrainOptions, held: HeldOut | None = None
) -> Decision | None:
    """The threshold for a model of `rows`, from held-out results among those rows alone."""
    if options.positive is None or options.sensitivity is None:
        return None
    training = learner.training
    positive = training.classes.index(options.positive)
    if held is None:
        plain = options.model_copy(update={"sensitivity": None})
        inner = training.folds(rows, THRESHOLD_FOLDS, options.seed)
        if not any(positive in training.y[test] for _, test in inner):
            raise InputError(
                f"{training.name}: '{options.positive}' lies in too few separate places to set a threshold on "
                "held-out data. Label more of it, or leave out --sensitivity."
            )
        held = HeldOut.joined([hold_out(learner, split, plain) for split in inner])
    is_positive: Array = training.y[held.rows] == positive
    threshold = threshold_for(held.probabilities[:, positive], is_positive, options.sensitivity)
    return Decision(positive=options.positive, threshold=threshold, sensitivity=options.sensitivity)


def scores_over(training: TrainingSet, splits: list[Split], predicted: list[Indices], seed: int) -> Scores:
    """From the classes called in each split's test rows."""
    tested = np.concatenate([test for _, test in splits])
    truth, groups = training.y[tested], training.grouping.ids[tested]
    return score(truth, np.concatenate(predicted), training.classes, groups, seed=seed)


def run_jobs(jobs: list[Callable[[], Any]], description: str, side_by_side: bool) -> list[Any]:
    """Small fits leave a threaded BLAS idle, so they run side by side with one thread each."""
    cores = fit_threads()
    workers = min(cores, len(jobs)) if side_by_side else 1
    with progress(description, len(jobs)) as advance:

        def counted(job: Callable[[], Any]) -> Any:
            if workers > 1:
                display.set(None)
            result = job()
            advance()
            return result

        if workers == 1:
            return [counted(job) for job in jobs]
        pool = ThreadPoolExecutor(workers)
        try:
            with threadpool_limits(cores // workers):
                futures = [pool.submit(contextvars.copy_context().run, counted, job) for job in jobs]
                return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
