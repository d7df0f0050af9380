"""The input and outputs that the files of all spatial networks share."""

import onnx

from bandwise.classifiers.novelty import Novelty
from bandwise.runtime.graph import Graph, Tensor

OUTPUT_SHAPE: list[int | str] = ["n", "inner_lines", "inner_samples"]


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
        self.graph.output(name, image, [*OUTPUT_SHAPE, width])

    def output_novelty(self, novelty: Novelty) -> None:
        """A pixel is judged by its own spectrum, so that a strange one does not spread over its window."""
        image = self.graph.op("Reshape", novelty.add_to_graph(self.graph, self.spectra), self._shape)
        inner = self.graph.op("Slice", image, [self.rim] * 2, [-self.rim] * 2, [1, 2])
        self.graph.output("novelty", inner, OUTPUT_SHAPE)

    def build(self) -> onnx.ModelProto:
        """ONNX Runtime folds a sum into a convolution only where it is told that both terms have one shape."""
        model = self.graph.build()
        convolved = {node.output[0] for node in model.graph.node if node.op_type == "Conv"}
        for node in model.graph.node:
            if node.op_type == "Add" and convolved.intersection(node.input):
                shape = ["n", None, f"{node.output[0]}_lines", f"{node.output[0]}_samples"]
                model.graph.value_info.extend(
                    onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
                    for name in node.input
                )
        return model
