"""A study's runs: doing those that the journal lacks. A result is a plain object, as the journal keeps it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Array, Indices, collect_notes, counted, progress
from bandwise.data.feedback import logger
from bandwise.datasets.dataset import Dataset
from bandwise.datasets.truth import find_truth
from bandwise.execution.journal import Journal, note_other_versions
from bandwise.execution.parallel import Workers
from bandwise.networks.weights import convolution_kernels, kernel_weights, parameter_count
from bandwise.preprocess import recipe_steps
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_objects import MappedScene
from bandwise.runtime.grading import GRADES, Grading, parse_limits
from bandwise.runtime.heads import ClassHead
from bandwise.runtime.model import Model
from bandwise.studies.material import Material
from bandwise.training.capture_evaluation import Detections
from bandwise.training.export import export, versions
from bandwise.training.fit import Fit, Fold, cross_validate, fit
from bandwise.training.frozen import on_bands, with_features
from bandwise.training.spec import ModelSpec

if TYPE_CHECKING:
    from bandwise.tuning.search import Search
    from bandwise.tuning.spaces import Space

WATCHED_ROWS = 1000
DENSITY_POINTS = 256

_versions = cache(versions)


@dataclass(frozen=True, eq=False)
class Tuning:
    """The search that chooses a run's settings."""

    space: Space
    trials: int
    folds: int


@dataclass(frozen=True, eq=False)
class Run:
    key: str
    spec: ModelSpec
    train: Indices
    test: Indices
    extras: tuple[str, ...] = ()
    on_target: bool = False  # the rows are those of the transfer's data
    recipe_first: str | None = None
    source: Indices | None = None  # the rows that frozen features are learned from
    captures: tuple[str, ...] = ()  # to map, for detections and grades
    tuning: Tuning | None = None
    checkpoint: Path | None = None
    trials_file: Path | None = None  # from which its search resumes


def perform_run(material: Material, run: Run) -> dict[str, Any]:
    dataset, spec = material.subject(run.on_target), run.spec
    if spec.uses_torch:
        import_module("torch")  # loading it is no part of the training time
    result: dict[str, Any] = {}
    if run.tuning:
        search = _searched(dataset, run, run.tuning)
        spec = spec.with_settings(search.best.settings)
        result["trials"] = [asdict(trial) for trial in search.trials]
        result["search_seconds"] = sum(trial.seconds for trial in search.trials)
    watched = None
    if "watch" in run.extras:
        watched = run.test[balanced_rows(dataset.target.strata[run.test], WATCHED_ROWS, 0)]
    base = None if run.source is None else _pretrained(material.dataset, spec, run.source, run.checkpoint)

    def learn(rows: Indices, checkpoint: Path | None) -> Fit:
        if base:
            frozen = ModelSpec(task=spec.task, model=spec.model, seed=spec.seed, frozen=base)
            return fit(with_features(on_bands(dataset, base), base), frozen, rows, novelty=False)
        seen = _transformed(dataset, run.recipe_first, rows) if run.recipe_first else dataset
        return fit(seen, spec, rows, checkpoint, novelty=bool(run.captures), watched=watched)

    (fold,) = cross_validate(learn, [(run.train, run.test)], checkpoints=[run.checkpoint])
    result |= _recorded(fold, run)
    return result | (map_measures(fold.fit, material, run.captures) if run.captures else {})


def _searched(dataset: Dataset, run: Run, tuning: Tuning) -> Search:
    """`tune`'s search, within the run's training rows."""
    # Optuna is slow to load, and few runs need it.
    from bandwise.tuning.search import SearchPlan, run_searches, search_within
    from bandwise.tuning.spaces import with_paper_length

    spec = with_paper_length(run.spec, tuning.space)
    seen = _transformed(dataset, run.recipe_first, run.train) if run.recipe_first else dataset
    search = search_within(seen, run.train, tuning.space, tuning.folds, spec.seed)
    with Journal(run.trials_file) as journal:
        run_searches(seen, spec, [search], SearchPlan(tuning.trials, seed=spec.seed), journal, 1, None)
    return search


def _recorded(fold: Fold, run: Run) -> dict[str, Any]:
    assert fold.held
    fitted = fold.fit
    answers = fold.held.outputs if fitted.dataset.target.classes is None else fold.held.decided
    result: dict[str, Any] = {
        "predicted": answers.tolist(),
        "test_seconds": fold.test_seconds,
        "training_seconds": fold.fit_seconds,
        "versions": _versions(),
    }
    if fitted.dataset.target.classes is not None:
        truth = fitted.dataset.target.values[run.test]
        given = fold.held.outputs[np.arange(len(truth)), truth]
        result["probability_sums"] = np.bincount(truth, given, len(fitted.dataset.target.names)).tolist()
    if history := getattr(fitted.estimator, "history_", None):
        result |= _network(fitted.estimator, "kernels" in run.extras)
        # A run that resumed from a checkpoint had trained before this clock started.
        result["training_seconds"] = max(fold.fit_seconds, history.epochs[-1].seconds)
    if fitted.selector:
        result["bands"] = fitted.dataset.axis.values[fitted.bands].tolist()
        if run.spec.settings.get("select.learning_rate") == "search":
            result["selector_rate"] = fitted.selector.learning_rate_
    if "training" in run.extras:
        result["training_predicted"] = fitted.predict(run.train).decided.tolist()
    if "elimination" in run.extras and fitted.selector:
        result["elimination"] = [
            (int(stage.bands), _score_on(fitted, stage.columns, run)) for stage in fitted.selector.history_
        ]
    return result


def _pretrained(source: Dataset, spec: ModelSpec, rows: Indices, checkpoint: Path | None) -> Model:
    """A network of only those classes that the rows have."""
    fitted = fit(source, spec, rows, checkpoint)
    return export(
        replace(fitted, head=ClassHead([source.target.names[at] for at in fitted.estimator.classes_]))
    )


def _transformed(dataset: Dataset, recipe: str, train: Indices) -> Dataset:
    values, axis = dataset.values, dataset.axis
    for _, step in recipe_steps(recipe, axis):
        values, axis = step.fit(values[train]).transform(values), step.output_axis(axis)
    return replace(dataset, values=values, axis=axis)


def _score_on(fitted: Fit, bands: Indices, run: Run) -> float:
    """The held-out score of the run's model on the bands left after a round of elimination."""
    dataset = fitted.dataset
    (fold,) = cross_validate(
        partial(fit, dataset.on_bands(bands), fitted.spec.without_selection(), novelty=False),
        [(run.train, run.test)],
    )
    assert fold.held
    return dataset.task.loss(dataset.target[run.test], fold.held.outputs)[0]


def _network(network: Any, with_kernels: bool) -> dict[str, Any]:
    history = network.history_
    steps, seconds = np.diff(
        [(0, 0.0), *((epoch.steps, epoch.seconds) for epoch in history.epochs)], axis=0
    ).T
    found = {
        "parameters": parameter_count(network),
        "step_milliseconds": 1000 * float(np.median(seconds / steps)),
        "history": asdict(history),
    }
    if with_kernels and convolution_kernels(network):
        analysis = kernel_weights(network)
        every = len(analysis.densities[0][0]) // DENSITY_POINTS
        found["kernels"] = {
            "table": analysis.table.to_dict("list"),
            "densities": [[part[::every].tolist() for part in curve] for curve in analysis.densities],
        }
    return found


def map_measures(fitted: Fit, material: Material, names: tuple[str, ...]) -> dict[str, Any]:
    """The detection curve of these captures, and how many objects of each true grade got each grade."""
    assert material.captures and material.positive
    model = export(fitted)
    detections = Detections(model, material.positive, material.captures)
    grading = Grading(material.positive, parse_limits(material.grade_limits))
    grades = np.zeros((len(GRADES), len(GRADES) + 1), int)
    for capture in find_truth(material.captures, material.dataset.task).captures:
        if capture.source.name in names:
            assert capture.mask
            mapped = detections.count(scene_for(model, *capture.source.open()), capture.mask)
            np.add.at(grades, _grades(mapped, detections.painted(capture.mask), grading), 1)
    plain = {
        name: np.asarray(value).tolist()
        for name, value in vars(detections.curve(material.captures.name)).items()
    }
    return {"detection": plain, "grades": grades.tolist()}


def _grades(mapped: MappedScene, painted: Array, grading: Grading) -> tuple[Array, Array]:
    """Each object's grade by the mask and by the map, as places in GRADES; unknown comes after them."""
    objects = mapped.objects.regions.ravel()
    shares = np.bincount(objects, painted.ravel())[1:] / np.bincount(objects)[1:]
    called = mapped.verdicts.scores[:, mapped.map.classes.index(grading.positive)]
    places = np.where(
        mapped.verdicts.unknown, len(GRADES), np.searchsorted(grading.limits, called, side="right")
    )
    return np.searchsorted(grading.limits, shares, side="right"), places


CHECKPOINTS = "checkpoints"


def finish_runs(
    wanted: list[Run], material: Material, journal: Journal, jobs: int, cluster: str | None
) -> tuple[dict[str, dict[str, Any]], int]:
    """Every run's result by key, and how many were done now. A run that failed before is tried again."""
    runs = {run.key: run for run in wanted}
    results = {key: kept for key in runs if (kept := journal.get(key)) and "failure" not in kept}
    note_other_versions(result["versions"]["bandwise"] for result in results.values())
    folder = journal.path.with_name(CHECKPOINTS) if journal.path and not cluster else None
    missing = [_with_checkpoint(run, folder) for key, run in runs.items() if key not in results]
    done_before = f", of which the journal has {len(results):,}" if results else ""
    logger.warning(f"The study has {counted(len(runs), 'run')}{done_before}.")
    if not missing:
        return results, 0
    files = any(run.captures for run in missing)
    with (
        Workers(material, min(jobs, max(len(missing), 2)), cluster, files) as workers,
        progress("Runs", len(missing)) as advance,
        collect_notes() as notes,
    ):
        known = len(notes)
        for done in workers.run(perform_run, missing):
            result = done.result or {"failure": done.failure}
            results[done.item.key] = journal.put(done.item.key, result | {"notes": notes[known:]})
            known = len(notes)
            if done.item.checkpoint:
                done.item.checkpoint.unlink(missing_ok=True)
            if done.item.trials_file and done.result:
                done.item.trials_file.unlink(missing_ok=True)
            advance()
    if folder:
        with suppress(OSError):  # it may hold another grid's unfinished run
            folder.rmdir()
    return results, len(missing)


def _with_checkpoint(run: Run, folder: Path | None) -> Run:
    """One run with a paper's settings, or with a search, can take hours, so it resumes too."""
    if folder and run.tuning:
        run = replace(run, trials_file=folder / f"{run.key}.trials")
    return replace(run, checkpoint=folder / run.key) if folder and run.spec.protocol == "paper" else run
