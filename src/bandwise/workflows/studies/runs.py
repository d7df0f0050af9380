"""One run of a study. Its result is a plain object, as the journal keeps it."""

import time
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.classifiers.tuning import balanced_rows, balanced_weights
from bandwise.data import Axis, Floats, Indices
from bandwise.networks.weights import convolution_kernels, kernel_weights
from bandwise.preprocess import recipe_steps
from bandwise.workflows.fitting.band_models import model_settings
from bandwise.workflows.fitting.estimators import uses_torch
from bandwise.workflows.fitting.fits import Fit, Prepared, fit_rows
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.record import versions
from bandwise.workflows.studies.material import Material
from bandwise.workflows.studies.saved_models import map_measures, transferred

WATCHED_ROWS = 1000
DENSITY_POINTS = 256

_versions = cache(versions)


@dataclass(frozen=True, eq=False)
class Run:
    key: str
    options: TrainOptions
    train: Indices
    test: Indices
    extras: tuple[str, ...] = ()
    on_target: bool = False  # the rows are those of the transfer's data
    recipe_first: str | None = None
    source: Indices | None = None  # the rows that frozen features are learned from
    captures: tuple[str, ...] = ()  # to map, for detections and grades
    checkpoint: Path | None = None


def perform_run(material: Material, run: Run) -> dict[str, Any]:
    learner, options = material.subject(run.on_target), run.options
    y = learner.training.y
    if uses_torch(options):
        import_module("torch")  # loading it is no part of the training time
    watched = run.test[balanced_rows(y[run.test], WATCHED_ROWS, 0)] if "watch" in run.extras else None
    pretrained = None
    if run.source is not None:
        pretrained = fit_rows(material.learner, options, run.source, run.checkpoint, whole=True)
    start = time.perf_counter()
    if run.recipe_first:
        learner = _transformed(learner, run.recipe_first, run.train)
    if pretrained:
        fit = transferred(pretrained, material, options, run.train)
    else:
        fit = fit_rows(learner, options, run.train, run.checkpoint, watched, whole=bool(run.captures))
    fitted = time.perf_counter()
    result: dict[str, Any] = {
        "predicted": fit.probabilities(run.test).argmax(axis=1).tolist(),
        "test_seconds": time.perf_counter() - fitted,
        "training_seconds": fitted - start,
        "versions": _versions(),
    }
    if history := getattr(fit.classifier, "history_", None):
        result |= _network(fit.classifier, "kernels" in run.extras)
        # A run that resumed from a checkpoint had trained before this clock started.
        result["training_seconds"] = max(fitted - start, history.epochs[-1].seconds)
    if fit.selector is not None:
        result["bands"] = learner.training.axis.values[fit.selector.bands_].tolist()
    if "training" in run.extras:
        result["training_predicted"] = fit.probabilities(run.train).argmax(axis=1).tolist()
    if "elimination" in run.extras and fit.selector is not None:
        result["elimination"] = _elimination(fit, learner, run)
    return result | (map_measures(fit, material, run.captures) if run.captures else {})


def _transformed(learner: Prepared, recipe: str, train: Indices) -> Prepared:
    values, axis = learner.training.values, learner.training.axis
    for _, step in recipe_steps(recipe, axis):
        values, axis = step.fit(values[train]).transform(values), step.output_axis(axis)
    return _with_spectra(learner, values, axis)


def _with_spectra(learner: Prepared, values: Floats, axis: Axis) -> Prepared:
    return replace(learner, training=replace(learner.training, values=values, axis=axis))


def _network(network: Any, with_kernels: bool) -> dict[str, Any]:
    from bandwise.workflows.fitting.network_report import parameter_count  # it loads matplotlib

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


def _elimination(fit: Fit, learner: Prepared, run: Run) -> list[tuple[int, float]]:
    """The held-out balanced accuracy of the run's model on the bands left after each round."""
    training, points = learner.training, []
    options = run.options.model_copy(update={"bands": None, "settings": model_settings(run.options)})
    truth = training.y[run.test]
    for stage in fit.selector.history_:
        narrow = _with_spectra(learner, training.values[:, stage.columns], training.axis[stage.columns])
        called = fit_rows(narrow, options, run.train).probabilities(run.test).argmax(axis=1)
        points.append((int(stage.bands), float(balanced_weights(truth) @ (called == truth))))
    return points
