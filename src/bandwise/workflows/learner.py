"""What training needs from a way of fitting, and the way for spectral models."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from sklearn.pipeline import Pipeline

from bandwise.classifiers.novelty import Novelty
from bandwise.data import Axis, Candidate, Floats, Indices, InputError, match_axis, note
from bandwise.networks import NETWORKS
from bandwise.preprocess import leading_crop
from bandwise.report.page import Section
from bandwise.runtime.graph import Graph
from bandwise.validation.splits import fit_grouped
from bandwise.workflows.band_models import build_selector, choose_bands
from bandwise.workflows.estimators import build_pipeline, uses_torch
from bandwise.workflows.options import TrainOptions
from bandwise.workflows.training_set import TrainingSet, check_whole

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
        from bandwise.workflows.network_report import network_sections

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


def narrow(training: TrainingSet, options: TrainOptions) -> tuple[TrainingSet, TrainOptions, Floats]:
    """Apply a leading crop and --wavelengths, so that the saved model asks for those bands alone."""
    axis, values, steps = training.axis, training.values, training.axis.steps()
    if options.filter_width and not (options.bands or options.wavelengths):
        raise InputError(
            "--filter-width describes a camera's filters. Give --bands or --wavelengths with it."
        )
    if not options.bands and (options.method != "exact" or options.search_range or options.spacing):
        raise InputError(
            "--method, --search-range and --spacing say how bands are chosen. Give --bands with them."
        )
    if options.preprocess:
        kept, rest = leading_crop(options.preprocess, axis)
        options = options.model_copy(update={"preprocess": rest or None})
        if options.bands and "crop" in rest.casefold():
            raise InputError(
                "With --bands, the recipe works on the chosen bands. Put crop first in --preprocess."
            )
        if len(kept) < len(axis):
            axis, values, steps = axis[kept], values[:, kept], steps[kept]
    span = (axis.values.min(), axis.values.max()) if options.filter_width else None
    if options.wavelengths:
        if options.bands:
            raise InputError("--wavelengths names the bands and --bands chooses them. Give one of the two.")
        wanted = _positions(options.wavelengths, axis)
        steps = steps[np.abs(axis.values - wanted.values[:, None]).argmin(axis=1)]
        try:
            values = match_axis(axis, wanted, steps, options.filter_width).apply(values)
        except InputError:
            raise InputError(
                f"--wavelengths {options.wavelengths}: {training.name} has {axis}, which does not cover them all. "
                "Give positions in that range and unit."
            ) from None
        overhang = np.maximum(axis.values.min() - wanted.values, wanted.values - axis.values.max())
        if (cut := overhang + options.filter_width / 2 > steps).any():
            raise InputError(
                f"The filter at {wanted.values[cut][0]:g} reaches past the end of {training.name} ({axis}), so the "
                "camera would measure something else. Leave it out, or train on a wider range."
            )
        axis = wanted
    return replace(training, axis=axis, values=values, filter_span=span), options, steps


def _positions(text: str, axis: Axis) -> Axis:
    try:
        return Axis(
            np.unique([float(part.strip().removesuffix(axis.unit)) for part in text.split(",")]), axis.unit
        )
    except ValueError:
        raise InputError(
            f"--wavelengths {text}: give numbers in the data's unit, as in 970,1200,1450."
        ) from None
