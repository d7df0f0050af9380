"""Fitting a spatial network, with its recipe and its `unknown` rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bandwise.classifiers.novelty import Novelty
from bandwise.data import Candidate, Floats, Indices, InputError
from bandwise.networks.spatial import SPATIAL_NETWORKS, SpatialNetwork, Windows
from bandwise.preprocess import recipe_steps
from bandwise.report.page import Section
from bandwise.runtime.graph import Graph
from bandwise.workflows.fitting.band_models import choose_bands, model_settings
from bandwise.workflows.fitting.learner import class_probabilities
from bandwise.workflows.fitting.narrowing import narrow
from bandwise.workflows.fitting.settings import build, checked_settings
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.spatial.patches import labelled_patches
from bandwise.workflows.spatial.tile_graph import TileGraph

if TYPE_CHECKING:
    from onnx import ModelProto

Step = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class SpatialFit:
    learner: "SpatialLearner"
    inputs: Step  # from training spectra to the model's own bands
    bands: Indices
    recipe: list[Any]
    network: SpatialNetwork
    novelty: Novelty

    def outputs(self, rows: Indices) -> tuple[Floats, Floats]:
        training = self.learner.training
        windows = _prepared(self.learner.windows[rows], self.inputs, self.recipe)
        probabilities = class_probabilities(self.network, windows, training)
        return probabilities, self.novelty.novelty(self.inputs(training.values[rows]))

    def export(self) -> tuple["ModelProto", dict[str, Any]]:
        graph, options = Graph(), self.learner.options
        tile = TileGraph(graph, len(self.bands), self.network.window)
        x = tile.spectra
        for step in self.recipe:
            x = step.add_to_graph(graph, x)
        features, probabilities = self.network.add_to_graph(graph, x, tile.as_image)
        tile.output("features", features, self.network.module_.classifier.in_features)
        tile.output("probabilities", probabilities, len(self.network.classes_))
        tile.output_novelty(self.novelty)
        return tile.build(), {
            "recipe": options.preprocess or "none",
            "axis": self.learner.training.axis.values[self.bands].tolist(),
            "band_steps": self.learner.steps[self.bands].tolist(),
            "band_width": options.filter_width,
            "window": self.network.window,
        }

    def candidates(self) -> list[Candidate]:
        return []

    def sections(self) -> list[Section]:
        from bandwise.workflows.fitting.network_report import network_sections

        return network_sections(self.network)


@dataclass(frozen=True, eq=False)
class SpatialLearner:
    """Band selection if asked for, then the recipe on each pixel, the network and the `unknown` rule.

    The options may be replaced, as a search does, but not by ones with a larger window than `windows` has.
    """

    training: TrainingSet
    options: TrainOptions
    steps: Floats  # spacing of the data's own axis at each band of `training`
    windows: Windows  # one for each row of `training`
    side_by_side: bool = False

    def fit(
        self, rows: Indices, checkpoint: Path | None = None, watched: Indices | None = None
    ) -> SpatialFit:
        """The network's history shows the accuracy on `watched` rows by epoch. They decide nothing."""
        training, options = self.training, self.options
        values, y, groups = training.values[rows], training.y[rows], training.grouping.ids[rows]
        _, bands, inputs = choose_bands(options, training.axis, values, y, groups)
        values = inputs(values)
        novelty = Novelty(random_state=options.seed).fit(values, y, groups)
        recipe = [step for _, step in recipe_steps(options.preprocess or "", training.axis[bands])]
        for step in recipe:
            values = step.fit_transform(values)
        network = build_network(options, checkpoint)
        shown = None
        if watched is not None:
            shown = _prepared(self.windows[watched], inputs, recipe), training.y[watched]
        network.fit(_prepared(self.windows[rows], inputs, recipe), y, groups, shown)
        return SpatialFit(self, inputs, bands, recipe, network, novelty)


def spatial_learner(data: Any, options: TrainOptions) -> SpatialLearner:
    """Read the labelled captures for `options.model`, and refuse bad options before any training."""
    if options.line_rate or options.effort == "thorough":
        raise InputError(f"--line-rate and --effort guide auto, not {options.model}. Leave them out.")
    patches = labelled_patches(data, options, build_network(options).checked().window)
    training, options, steps = narrow(patches.training, options)
    recipe_steps(options.preprocess or "", training.axis[: options.bands])
    # Where bands are selected, the selection's own first step averages under the filters.
    windows = patches.windows(training, steps, 0.0 if options.bands else options.filter_width)
    return SpatialLearner(training, options, steps, windows)


def build_network(options: TrainOptions, checkpoint: Path | None = None) -> SpatialNetwork:
    builder = SPATIAL_NETWORKS[options.model]
    settings = checked_settings(builder, model_settings(options), f"The model {options.model}")
    return build(
        builder,
        settings,
        random_state=options.seed,
        protocol=options.protocol,
        device=options.device,
        checkpoint=checkpoint,
    )


def _prepared(windows: Windows, inputs: Step, recipe: list[Any]) -> Windows:
    """The windows as the network gets them. A bad pixel stays bad."""
    if inputs is np.asarray and not recipe:
        return windows
    bad = ~np.isfinite(windows.spectra).all(axis=1, keepdims=True)
    spectra = inputs(np.where(bad, 0, windows.spectra))
    for step in recipe:
        spectra = step.transform(spectra)
    return replace(windows, spectra=np.where(bad, np.nan, spectra))
