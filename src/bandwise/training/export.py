"""From a fit to a sealed model file."""

from __future__ import annotations

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from itertools import chain
from platform import python_version
from typing import TYPE_CHECKING, Any

from bandwise import __version__
from bandwise.classifiers.novelty import Novelty
from bandwise.data import TaskScores
from bandwise.datasets.dataset import fingerprint, sketch
from bandwise.runtime.graph import FLOAT, Graph, Tensor
from bandwise.runtime.metadata import ModelInfo
from bandwise.runtime.model import Model
from bandwise.runtime.model_file import seal
from bandwise.training.fit import Fit

if TYPE_CHECKING:
    import onnx

FEATURES = "features"  # a network's output before its last layer
FROZEN_FIELDS = {"recipe", "band_steps", "band_width", "numbered_bands"}
LIBRARIES = ("numpy", "scipy", "scikit-learn", "onnx", "onnxruntime", "torch")
TILE_SHAPE: list[int | str] = ["n", "inner_lines", "inner_samples"]


def export(fit: Fit, scores: TaskScores | None = None) -> Model:
    dataset, spec, graph = fit.dataset, fit.spec, Graph()
    ends = (
        TileGraph(graph, len(fit.bands), spec.window) if spec.window > 1 else RowGraph(graph, len(fit.bands))
    )
    ends.output(fit.head.output, _add_estimator(fit, ends), len(fit.head.names))
    assert fit.novelty is not None
    ends.output_novelty(fit.novelty)
    proto, source = ends.build(), dataset.source_axis
    fields: dict[str, Any] = {
        "task": dataset.task.name,
        **fit.head.fields(),
        "model": spec.model,
        "recipe": spec.preprocess or getattr(fit.estimator, "recipe_", "none"),
        "axis": dataset.axis.values[fit.bands].tolist(),
        "unit": dataset.axis.unit,
        "band_steps": dataset.steps[fit.bands].tolist(),
        "numbered_bands": dataset.numbered_bands,
        "source_axis": source.values.tolist() if source and len(source) > len(fit.bands) else None,
        "band_width": spec.filter_width,
        "filter_span": dataset.filter_span,
        "signal": dataset.signal,
        "level": dataset.level,
        "window": spec.window,
        "background": dataset.background,
        "linear_steps": graph.linear_steps,
        "false_alarms": fit.novelty.false_alarms,
        "usual_levels": fit.novelty.usual_levels_,
        "usual_batch": fit.novelty.usual_batch_,
        "label": dataset.target.column,
        "merged": dataset.target.merged,
        "mask_values": dataset.mask_values,
        "validation": {**scores.headline(), "groups": dataset.grouping.count} if scores else None,
        "data_sha256": fingerprint(dataset.values),
        "training_sketch": sketch(dataset),
        "row_edits": dataset.row_edits,
        "versions": versions(),
    }
    if spec.frozen:
        proto = _on_features(proto, spec.frozen)
        fields |= spec.frozen.info.model_dump(include=FROZEN_FIELDS)
        # The frozen features still know the spectra that they were trained on.
        fields["training_sketch"] = sorted({*spec.frozen.info.training_sketch, *fields["training_sketch"]})
    return Model(seal(proto, ModelInfo(**fields)))


def versions() -> dict[str, str]:
    found = {"bandwise": __version__, "python": python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def _add_estimator(fit: Fit, ends: RowGraph | TileGraph) -> Tensor:
    if fit.spec.frozen:
        return fit.estimator.add_to_graph(ends.graph, Tensor(FEATURES))
    x = ends.spectra
    for step in fit.recipe:
        x = step.add_to_graph(ends.graph, x)
    if isinstance(ends, RowGraph):
        return fit.estimator.add_to_graph(ends.graph, x)
    features, outputs = fit.estimator.add_to_graph(ends.graph, x, ends.as_image)
    ends.output(FEATURES, features, fit.estimator.module_.classifier.in_features)
    return outputs


class RowGraph:
    """`spectra` (n, bands) goes in, and each output has a row for each."""

    def __init__(self, graph: Graph, bands: int) -> None:
        self.graph, self.spectra = graph, graph.input("spectra", ["n", bands])

    def output(self, name: str, rows: Tensor, width: int) -> None:
        self.graph.output(name, rows, ["n", width])

    def output_novelty(self, novelty: Novelty) -> None:
        self.graph.output("novelty", novelty.add_to_graph(self.graph, self.spectra), ["n"])

    def build(self) -> onnx.ModelProto:
        return self.graph.build()


class TileGraph:
    """`tile` (n, lines, samples, bands) goes in. Outputs cover the pixels whose windows are whole."""

    def __init__(self, graph: Graph, bands: int, window: int) -> None:
        self.graph, self.rim = graph, window // 2
        tile = graph.input("tile", ["n", "lines", "samples", bands])
        self.spectra = graph.op("Reshape", tile, [-1, bands])
        self._shape = graph.op("Shape", tile, end=3)

    def as_image(self, rows: Tensor) -> Tensor:
        """From one row for each of `spectra` to (n, lines, samples, width)."""
        return self.graph.op("Reshape", rows, self.graph.op("Concat", self._shape, [-1], axis=0))

    def output(self, name: str, image: Tensor, width: int) -> None:
        self.graph.output(name, image, [*TILE_SHAPE, width])

    def output_novelty(self, novelty: Novelty) -> None:
        """A pixel is judged by its own spectrum, so that an odd one does not spread over its window."""
        image = self.graph.op("Reshape", novelty.add_to_graph(self.graph, self.spectra), self._shape)
        inner = self.graph.op("Slice", image, [self.rim] * 2, [-self.rim] * 2, [1, 2])
        self.graph.output("novelty", inner, TILE_SHAPE)

    def build(self) -> onnx.ModelProto:
        """ONNX Runtime folds a sum into a convolution only where it is told that both terms have one shape."""
        from onnx.helper import make_tensor_value_info

        model = self.graph.build()
        convolved = {node.output[0] for node in model.graph.node if node.op_type == "Conv"}
        for node in model.graph.node:
            if node.op_type == "Add" and convolved.intersection(node.input):
                shape = ["n", None, f"{node.output[0]}_lines", f"{node.output[0]}_samples"]
                model.graph.value_info.extend(
                    make_tensor_value_info(name, FLOAT, shape) for name in node.input
                )
        return model


def _on_features(head: onnx.ModelProto, base: Model) -> onnx.ModelProto:
    """A graph that reads `features`, behind the very nodes and weights that give them in `base`."""
    import onnx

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
