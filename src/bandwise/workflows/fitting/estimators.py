"""From options to an unfitted scikit-learn pipeline."""

from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from bandwise.classifiers import CLASSIFIERS
from bandwise.data import Axis, InputError, unknown_name
from bandwise.networks import NETWORKS, thorough_rivals
from bandwise.networks.spatial import SPATIAL_NETWORKS
from bandwise.preprocess import recipe_steps
from bandwise.workflows.fitting.band_models import model_settings
from bandwise.workflows.fitting.settings import Builder, build, checked_settings
from bandwise.workflows.options import TrainOptions

MODELS: dict[str, Builder] = {**CLASSIFIERS, **NETWORKS}
FEW_BANDS = 10  # up to here, `auto` is the classifier made for a camera's few bands


def build_classifier(
    options: TrainOptions, axis: Axis, checkpoint: Path | None = None, **context: Any
) -> Any:
    if options.model in SPATIAL_NETWORKS:
        raise InputError(
            f"{options.model} is a spatial network, which this job cannot use. Choose a spectral model."
        )
    if options.model not in MODELS:
        raise unknown_name("model", options.model, [*MODELS, *SPATIAL_NETWORKS])
    if options.effort == "thorough":
        if options.model != "auto":
            raise InputError("--effort thorough widens what auto considers. Leave out --effort or --model.")
        context["rivals"] = build(thorough_rivals, {}, random_state=options.seed, device=options.device)
    builder, settings = MODELS[options.model], model_settings(options) if options.bands else options.settings
    if options.model == "auto" and len(axis) <= FEW_BANDS and not settings and not context:
        from bandwise.selection import FewBand

        builder = FewBand
    return build(
        builder,
        checked_settings(builder, settings, f"The model {options.model}"),
        random_state=options.seed,
        protocol=options.protocol,
        device=options.device,
        checkpoint=checkpoint,
        axis=axis,
        preprocess=not options.preprocess,
        **context,
    )


def build_pipeline(
    options: TrainOptions, axis: Axis, checkpoint: Path | None = None, **context: Any
) -> Pipeline:
    """The recipe and the classifier, for spectra on `axis`."""
    steps = recipe_steps(options.preprocess, axis) if options.preprocess else []
    return Pipeline([*steps, ("classifier", build_classifier(options, axis, checkpoint, **context))])


def uses_torch(options: TrainOptions) -> bool:
    networks = options.model in NETWORKS or options.model in SPATIAL_NETWORKS
    return networks or options.effort == "thorough" or (bool(options.bands) and options.method == "mlpw-sr")
