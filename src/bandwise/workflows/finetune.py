"""A new classification layer on the frozen features of a saved network."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bandwise.classifiers.novelty import Novelty
from bandwise.data import Candidate, Floats, Indices, InputError, collect_notes, note
from bandwise.networks.spatial.softmax_layer import SoftmaxLayer
from bandwise.report.page import Section
from bandwise.runtime.graph import Graph, Tensor
from bandwise.runtime.model import BATCH_ROWS, Model, load
from bandwise.workflows.inputs import Data, data_path, input_files
from bandwise.workflows.options import TrainOptions, flag
from bandwise.workflows.record import command_line
from bandwise.workflows.spatial import SETTLED_OPTIONS
from bandwise.workflows.spatial.patches import labelled_patches
from bandwise.workflows.spatial.tile_graph import TileGraph
from bandwise.workflows.train import TrainResult, check_model_output, run_training
from bandwise.workflows.training_set import TrainingSet, check_whole, row_hashes, sketch, training_set

FEATURES = "features"
KEPT_FIELDS = {"recipe", "axis", "unit", "band_steps", "band_width", "window"}


@dataclass(frozen=True, eq=False)
class HeadFit:
    learner: "HeadLearner"
    head: SoftmaxLayer
    novelty: Novelty

    def outputs(self, rows: Indices) -> tuple[Floats, Floats]:
        training = self.learner.training
        probabilities = np.zeros((len(rows), len(training.classes)), np.float32)
        probabilities[:, self.head.classes_] = self.head.predict_proba(self.learner.features[rows])
        return probabilities, self.novelty.novelty(training.values[rows])

    def export(self) -> tuple[onnx.ModelProto, dict[str, Any]]:
        graph, base, classes = Graph(), self.learner.base, len(self.head.classes_)
        probabilities = self.head.add_to_graph(graph, Tensor(FEATURES))
        if base.info.window > 1:
            tile = TileGraph(graph, len(base.axis), base.info.window)
            tile.output("probabilities", probabilities, classes)
            tile.output_novelty(self.novelty)
        else:
            spectra = graph.input("spectra", ["n", len(base.axis)])
            graph.output("probabilities", probabilities, ["n", classes])
            graph.output("novelty", self.novelty.add_to_graph(graph, spectra), ["n"])
        # The frozen features still know the spectra that they were trained on.
        seen = sorted({*base.info.training_sketch, *sketch(self.learner.training.values)})
        fields = base.info.model_dump(include=KEPT_FIELDS)
        return _on_features(graph.build(), base), {**fields, "training_sketch": seen}

    def candidates(self) -> list[Candidate]:
        return self.head.candidates_

    def sections(self) -> list[Section]:
        text = (
            f"The {self.learner.features.shape[1]:,} features of {Path(self.learner.base.name).name} are unchanged. "
            "Only the classification layer and the rule for unknown were fitted here. The scores hold if the "
            "network was not trained on these same samples."
        )
        return [Section("Frozen features", [text])]


@dataclass(frozen=True, eq=False)
class HeadLearner:
    training: TrainingSet  # on the bands of `base`
    base: Model
    features: Floats  # one row for each of `training`
    seed: int
    side_by_side: bool = False

    def fit(self, rows: Indices, checkpoint: Path | None = None) -> HeadFit:
        y, groups = self.training.y[rows], self.training.grouping.ids[rows]
        head = SoftmaxLayer(random_state=self.seed).fit(self.features[rows], y, groups)
        return HeadFit(self, head, Novelty(random_state=self.seed).fit(self.training.values[rows], y, groups))


def finetune(
    model: Model | str | Path, data: Data, output: str | Path | None = None, **options: Any
) -> TrainResult:
    """Validate and fit a new classification layer, for other classes or a new season. The features stay.

    With `output`, the new model is saved there and its report beside it.
    """
    given, base = TrainOptions.parse(options), load(model)
    if settled := [name for name in SETTLED_OPTIONS if name in options]:
        raise InputError(f"{flag(settled[0])} was settled when {base.name} was trained. Leave it out.")
    inputs = [*input_files(data, given), *([base.path] if base.path else [])]
    path = check_model_output(output, inputs)
    command = command_line(
        ["finetune", base.path or "MODEL", data_path(data) or "DATA", "-o", path or "new.onnx"], given
    )
    chosen = given.model_copy(update={"model": base.info.model})
    with collect_notes():
        learner = head_learner(base, data, chosen)
        check_model_output(path, list(learner.training.files))
        return run_training(learner, chosen, path, command)


def head_learner(base: Model, data: Data, options: TrainOptions) -> HeadLearner:
    """The labelled data as the network sees it, and its features, which are computed once."""
    outputs = {output.name: output for output in base.session.get_outputs()}
    if FEATURES not in outputs:
        raise InputError(
            f"{base.name} ({base.info.model}) is not a network, so it has no features to keep. "
            "Use `bandwise train` on the new data."
        )
    if base.info.window > 1:
        patches = labelled_patches(data, options, base.info.window, outputs[FEATURES].shape[-1])
        given, training = patches.training, _on_bands(patches.training, base)
        windows = patches.windows(training, np.array(base.info.band_steps), base.info.band_width)
        features = windows.results(
            lambda rows: base.session.run([FEATURES], {"tile": windows.spectra[rows]})[0]
        )
    else:
        given = training_set(data, options)
        training = _on_bands(given, base)
        batches = np.split(training.values, range(BATCH_ROWS, len(training.y), BATCH_ROWS))
        features = np.concatenate([base.session.run([FEATURES], {"spectra": batch})[0] for batch in batches])
    if not np.isfinite(features).all():
        raise InputError(
            f"{training.name} has values far outside what {base.name} was trained on. Check their unit and scale."
        )
    # A model of chosen bands remembers its spectra on all the bands that they were chosen from.
    if not set(base.info.training_sketch).isdisjoint(row_hashes(given.values) + row_hashes(training.values)):
        note(
            f"{base.name} was trained on some or all of these spectra, so the scores may flatter. "
            "Check them with `evaluate` on new samples."
        )
    return HeadLearner(training, base, features, options.seed)


def _on_bands(training: TrainingSet, base: Model) -> TrainingSet:
    values = base.band_map(training.axis, training.signal, training.name).apply(training.values)
    values = np.ascontiguousarray(values, np.float32)
    signal, span = training.signal or base.info.signal, base.info.filter_span
    training = replace(training, values=values, axis=base.axis, signal=signal, filter_span=span)
    check_whole(training)
    return training


def _on_features(head: onnx.ModelProto, base: Model) -> onnx.ModelProto:
    """A graph that reads `features`, behind the very nodes and weights that give them in `base`."""
    whole = onnx.load_from_string(base.content).graph
    needed, frozen = {FEATURES}, onnx.GraphProto()
    for node in reversed(whole.node):
        if needed.intersection(node.output):
            needed.update(node.input)
    # The two graphs number their values alike, so the frozen one's are renamed.
    renamed = {name: f"frozen.{name}" for name in needed - {FEATURES, whole.input[0].name, ""}}
    frozen.node.extend(node for node in whole.node if needed.intersection(node.output))
    frozen.initializer.extend(constant for constant in whole.initializer if constant.name in needed)
    frozen.value_info.extend(shape for shape in whole.value_info if shape.name in renamed)
    for names in (names for node in frozen.node for names in (node.input, node.output)):
        names[:] = [renamed.get(name, name) for name in names]
    for value in chain(frozen.initializer, frozen.value_info):
        value.name = renamed[value.name]
    frozen.MergeFrom(head.graph)
    frozen.output.extend(output for output in whole.output if output.name == FEATURES)
    head.graph.CopyFrom(frozen)
    return head
