"""What training needs from a way of fitting, and the way for spectral models."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from sklearn.pipeline import Pipeline

from bandwise.classifiers.novelty import Novelty
from bandwise.data import Candidate, Floats, Indices, note
from bandwise.networks import NETWORKS
from bandwise.report.page import Section
from bandwise.runtime.graph import Graph
from bandwise.validation.fitting import fit_grouped
from bandwise.workflows.fitting.band_models import build_selector, choose_bands
from bandwise.workflows.fitting.estimators import build_pipeline, uses_torch
from bandwise.workflows.fitting.narrowing import narrow
from bandwise.workflows.fitting.training_set import TrainingSet, check_whole
from bandwise.workflows.options import TrainOptions

if TYPE_CHECKING:
    from onnx import ModelProto

SIDE_BY_SIDE_VALUES = 4_000_000  # above this, one fit keeps every core busy by itself


class Fitted(Protocol):
    def outputs(self, rows: Indices) -> tuple[Floats, Floats]:
        """Probabilities of every class, and novelty, for rows of the training set."""

    def export(self) -> tuple["ModelProto", dict[str, Any]]:
        """The graph, and the fields of `ModelInfo` that depend on the fit."""

    def candidates(self) -> list[Candidate]: ...

    def sections(self) -> list[Section]:
        """What this kind of model adds to the report."""


class Learner(Protocol):
    """Everything that is learned or chosen happens inside `fit`, which sees only its own rows."""

    @property
    def training(self) -> TrainingSet: ...

    @property
    def side_by_side(self) -> bool:
        """Whether several fits may run at once in threads."""

    def fit(self, rows: Indices, checkpoint: Path | None = None) -> Fitted: ...


@dataclass(frozen=True, eq=False)
class SpectralFit:
    learner: "SpectralLearner"
    inputs: Callable[[Floats], Floats]  # from training spectra to the model's own bands
    bands: Indices
    pipeline: Pipeline
    novelty: Novelty

    def outputs(self, rows: Indices) -> tuple[Floats, Floats]:
        values = self.inputs(self.learner.training.values[rows])
        return class_probabilities(self.pipeline, values, self.learner.training), self.novelty.novelty(values)

    def export(self) -> tuple["ModelProto", dict[str, Any]]:
        graph, options = Graph(), self.learner.options
        x = spectra = graph.input("spectra", ["n", len(self.bands)])
        for _, step in self.pipeline.steps:
            x = step.add_to_graph(graph, x)
        graph.output("probabilities", x, ["n", len(self.pipeline.classes_)])
        graph.output("novelty", self.novelty.add_to_graph(graph, spectra), ["n"])
        return graph.build(), {
            "recipe": options.preprocess or getattr(self.pipeline[-1], "recipe_", "none"),
            "axis": self.learner.training.axis.values[self.bands].tolist(),
            "band_steps": self.learner.steps[self.bands].tolist(),
            "band_width": options.filter_width,
            "linear_steps": graph.linear_steps,
        }

    def candidates(self) -> list[Candidate]:
        return getattr(self.pipeline[-1], "candidates_", [])

    def sections(self) -> list[Section]:
        if self.learner.options.model not in NETWORKS:
            return []
        from bandwise.workflows.fitting.network_report import network_sections

        return network_sections(self.pipeline[-1])


@dataclass(frozen=True, eq=False)
class SpectralLearner:
    """Band selection if asked for, then the recipe, the classifier and the `unknown` rule."""

    training: TrainingSet
    options: TrainOptions
    steps: Floats  # spacing of the data's own axis at each band of `training`
    context: dict[str, Any] = field(default_factory=dict)  # further constructor arguments

    @classmethod
    def prepare(cls, training: TrainingSet, options: TrainOptions) -> "SpectralLearner":
        """Narrow the spectra to the bands that the options allow, and refuse bad options at once."""
        training, options, steps = narrow(training, options)
        check_whole(training)
        if options.bands:
            build_selector(options, training.axis)
        accepted = build_pipeline(options, training.axis[: options.bands])[-1].get_params(deep=False)
        if options.protocol == "paper" and "protocol" not in accepted:
            note(f"{options.model} has one way of training, so --protocol paper changes nothing for it.")
        if options.device in ("cuda", "mps") and not uses_torch(options):
            note(f"{options.model} runs on the CPU: --device is for networks.")
        return cls(training, options, steps)

    @property
    def side_by_side(self) -> bool:
        return not uses_torch(self.options) and self.training.values.size <= SIDE_BY_SIDE_VALUES

    def fit(self, rows: Indices, checkpoint: Path | None = None) -> SpectralFit:
        training = self.training
        values, y, groups = training.values[rows], training.y[rows], training.grouping.ids[rows]
        _, bands, inputs = choose_bands(self.options, training.axis, values, y, groups)
        values = inputs(values)
        pipeline = build_pipeline(self.options, training.axis[bands], checkpoint, **self.context)
        fit_grouped(pipeline, values, y, groups)
        novelty = Novelty(random_state=self.options.seed).fit(values, y, groups)
        return SpectralFit(self, inputs, bands, pipeline, novelty)


def class_probabilities(classifier: Any, inputs: Any, training: TrainingSet) -> Floats:
    """A column for every class of the training set; zeros for one that the fit never saw."""
    known = classifier.predict_proba(inputs)
    probabilities = np.zeros((len(known), len(training.classes)), np.float32)
    probabilities[:, classifier.classes_] = known
    return probabilities
