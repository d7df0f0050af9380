"""A learner that fits only a classification layer, on the frozen features of a saved network."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bandwise.classifiers.novelty import Novelty
from bandwise.data import Candidate, Floats, Indices
from bandwise.networks.softmax_layer import SoftmaxLayer
from bandwise.networks.spatial import Windows
from bandwise.report.page import Section
from bandwise.runtime.graph import Graph, Tensor
from bandwise.runtime.model import BATCH_ROWS, Model
from bandwise.workflows.fitting.recognition import sketch
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.spatial.tile_graph import TileGraph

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
        seen = sorted({*base.info.training_sketch, *sketch(self.learner.training)})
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


def frozen_features(base: Model, inputs: Floats | Windows) -> Floats:
    """One row for each spectrum or window, which are on the network's own bands."""
    if isinstance(inputs, Windows):
        return inputs.results(lambda rows: base.session.run([FEATURES], {"tile": inputs.spectra[rows]})[0])
    batches = np.split(inputs, range(BATCH_ROWS, len(inputs), BATCH_ROWS))
    return np.concatenate([base.session.run([FEATURES], {"spectra": batch})[0] for batch in batches])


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
