"""One fit among the many of a search or a study. Most need no `unknown` rule and no model file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bandwise.classifiers import CLASSIFIERS
from bandwise.data import Floats, Indices, InputError, require_extra, unknown_name
from bandwise.execution.journal import digest
from bandwise.networks import NETWORKS
from bandwise.networks.spatial import SPATIAL_NETWORKS
from bandwise.preprocess import recipe_steps
from bandwise.validation.fitting import fit_grouped
from bandwise.workflows.fitting.band_models import build_selector, choose_bands, model_settings
from bandwise.workflows.fitting.estimators import MODELS, build_pipeline, uses_torch
from bandwise.workflows.fitting.learner import Fitted, SpectralLearner, class_probabilities
from bandwise.workflows.fitting.run import learner_for
from bandwise.workflows.fitting.settings import Builder, checked_settings, settings_of
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.inputs import Data
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.spatial.learner import SpatialLearner, build_network

Prepared = SpectralLearner | SpatialLearner

# The options that still matter once the data is read.
FIT_OPTIONS = {
    *("model", "preprocess", "settings", "seed", "effort", "protocol", "device"),
    *("bands", "method", "search_range", "spacing", "filter_width"),
}


@dataclass(frozen=True, eq=False)
class Fit:
    probabilities: Callable[[Indices], Floats]  # of every class, for rows of the training set
    classifier: Any
    selector: Any = None
    whole: Fitted | None = None  # what a model file is made from


def builder_of(model: str) -> Builder:
    models = {**MODELS, **SPATIAL_NETWORKS}
    if model not in models:
        raise unknown_name("model", model, models)
    return models[model]


def window_of(options: TrainOptions) -> int:
    return build_network(options).checked().window if options.model in SPATIAL_NETWORKS else 1


def prepare(data: Data, options: TrainOptions) -> Prepared:
    """Read the data once. It then serves any options whose window is no larger than that of these."""
    learner = learner_for(data, options)
    assert isinstance(learner, Prepared)
    return learner


def data_digest(learner: Prepared) -> str:
    """A hash of the spectra, their axis, classes and groups, and of the pixels around them."""
    training = learner.training
    parts = [training.values, training.axis.values, training.y, training.classes, training.grouping.ids]
    if isinstance(learner, SpatialLearner):
        windows = learner.windows
        parts += [windows.shapes, windows.keys, windows.centres, windows.spectra]
    return digest(*parts)


def fit_identity(options: TrainOptions) -> dict[str, Any]:
    """What a fit depends on besides its rows. Defaults are left out, so a new option changes no key."""
    builder, own = builder_of(options.model), model_settings(options)
    settings = {key: value for key, value in options.settings.items() if key not in own}
    for name, value in checked_settings(builder, own, options.model).items():
        if options.model in CLASSIFIERS or value != settings_of(builder)[name].default:
            settings[name] = value
    return options.model_copy(update={"settings": settings}).model_dump(
        mode="json", include=FIT_OPTIONS, exclude_defaults=True
    )


def check_fit(training: TrainingSet, options: TrainOptions) -> None:
    """Refuse now whatever about these options would be refused when they are fitted."""
    axis = training.axis[: options.bands]
    if options.bands:
        if options.bands > len(axis):
            raise InputError(f"{options.bands} bands cannot be chosen from {axis}. Ask for fewer.")
        build_selector(options, training.axis)
    if options.model in SPATIAL_NETWORKS:
        recipe_steps(options.preprocess or "", axis)
        build_network(options).checked().layout(len(axis))
    else:
        classifier = build_pipeline(options, axis)[-1]
        if options.model in NETWORKS:
            classifier.checked().layout(len(axis))
    if uses_torch(options):
        require_extra("torch", "deep")


def check_device(options: TrainOptions, cluster: str | None) -> None:
    """A cluster's GPUs cannot be seen from here."""
    if options.device in ("cuda", "mps") and uses_torch(options) and not cluster:
        from bandwise.networks.devices import choose_device

        choose_device(options.device)


def fit_rows(
    learner: Prepared,
    options: TrainOptions,
    rows: Indices,
    checkpoint: Path | None = None,
    watched: Indices | None = None,
    whole: bool = False,
) -> Fit:
    """Fit as `train` would on these rows. A spatial network's history follows its accuracy on `watched`."""
    if options.model in SPATIAL_NETWORKS:
        assert isinstance(learner, SpatialLearner)
        spatial = replace(learner, options=options).fit(rows, checkpoint, watched)
        return Fit(lambda chosen: spatial.outputs(chosen)[0], spatial.network, whole=spatial)
    training = learner.training
    if whole:
        spectral = SpectralLearner(training, options, learner.steps).fit(rows, checkpoint)
        return Fit(lambda chosen: spectral.outputs(chosen)[0], spectral.pipeline[-1], whole=spectral)
    values, y, groups = training.values[rows], training.y[rows], training.grouping.ids[rows]
    selector, bands, inputs = choose_bands(options, training.axis, values, y, groups)
    pipeline = fit_grouped(
        build_pipeline(options, training.axis[bands], checkpoint), inputs(values), y, groups
    )

    def probabilities(chosen: Indices) -> Floats:
        return class_probabilities(pipeline, inputs(training.values[chosen]), training)

    return Fit(probabilities, pipeline[-1], selector)
