"""A small ONNX graph builder that folds consecutive linear steps into one matrix."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import Floats

# Importing onnx takes half a second, which jobs that fit but save nothing need not pay.
if TYPE_CHECKING:
    import onnx

FLOAT, DOUBLE = 1, 11  # as in onnx.TensorProto
OPSET = 18
IR_VERSION = 9
ML_OPSET = 3


@dataclass(frozen=True, eq=False)
class Affine:
    """(x - centre) @ matrix + offset, in float64. No matrix is the identity; a vector is a diagonal."""

    centre: Floats
    matrix: Any  # None, a vector, a dense matrix or a SciPy sparse array
    offset: Floats

    def then(self, other: Affine) -> Affine:
        offset = _times(self.offset - other.centre, other.matrix) + other.offset
        if self.matrix is None or other.matrix is None:
            matrix = other.matrix if self.matrix is None else self.matrix
        elif self.matrix.ndim == 1:
            matrix = other.matrix * (self.matrix if other.matrix.ndim == 1 else self.matrix[:, None])
        else:
            matrix = _times(self.matrix, other.matrix)
        return Affine(self.centre, matrix, offset)

    def dense(self) -> Floats:
        if self.matrix is None or self.matrix.ndim == 1:
            return np.diag(np.ones(len(self.centre)) if self.matrix is None else self.matrix)
        return self.matrix if isinstance(self.matrix, np.ndarray) else self.matrix.toarray()


def _times(values: Any, matrix: Any) -> Any:
    if matrix is None:
        return values
    return values * matrix if matrix.ndim == 1 else values @ matrix


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in the graph: a node's output, with any linear map that is still to be applied to it."""

    name: str
    pending: Affine | None = None
    steps: tuple[str, ...] | None = None  # per-spectrum steps since the input, if it has had no others


class Graph:
    """Estimators add their nodes here. `op` takes tensors and constants alike, and never repeats a node."""

    def __init__(self) -> None:
        self.linear_steps: tuple[str, ...] | None = None  # set where the model folds to a linear form
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: dict[str, onnx.ValueInfoProto] = {}
        self._known: dict[object, str] = {}
        self._scores: dict[str, Tensor] = {}

    def input(self, name: str, shape: list[int | str]) -> Tensor:
        from onnx import helper

        self._inputs.append(helper.make_tensor_value_info(name, FLOAT, shape))
        return Tensor(name, steps=())

    def output(self, name: str, x: Tensor, shape: list[int | str] | None = None) -> None:
        """Publish `x`. The default shape is one row of any width per spectrum."""
        from onnx import helper

        if name == "probabilities" and self._name(x) in self._scores:
            x = self.op("Softmax", self._linear_form(self._scores[self._name(x)]), axis=-1)
        elif name == "values" and x.pending and x.steps is not None:
            x = self._linear_form(x)
        source = self._name(x)
        self._nodes.append(helper.make_node("Identity", [source], [name]))
        shape = ["n", f"{name}_width"] if shape is None else shape
        self._outputs[name] = helper.make_tensor_value_info(name, FLOAT, shape)

    def constant(self, values: ArrayLike, name: str | None = None) -> Tensor:
        """Floats are stored as float32 and integers as int64."""
        from onnx import numpy_helper

        array = np.asarray(values)
        if array.dtype.kind != "b":
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        key = (name, array.dtype.kind, array.shape, array.tobytes())
        if key not in self._known:
            self._known[key] = name or f"c{len(self._constants)}"
            self._constants.append(numpy_helper.from_array(array, self._known[key]))
        return Tensor(self._known[key])

    def op(self, kind: str, *inputs: Tensor | ArrayLike | None, **attributes: Any) -> Tensor:
        """One ONNX operator (opset 18) with one output. None skips an optional input."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(
        self, kind: str, outputs: int, *inputs: Tensor | ArrayLike | None, **attributes: Any
    ) -> list[Tensor]:
        """An operator with several outputs. `domain="ai.onnx.ml"` reaches the tree operators."""
        from onnx import helper

        names = ["" if value is None else self._name(value) for value in inputs]
        return self._add(helper.make_node(kind, names, [], **attributes), outputs)

    def embed(self, other: onnx.GraphProto, x: Tensor) -> dict[str, Tensor]:
        """The outputs of a graph that this builder once made, for the input `x`. Its constants lose their names."""
        from onnx import NodeProto, numpy_helper

        names = {one.name: self.constant(numpy_helper.to_array(one)).name for one in other.initializer}
        names |= {other.input[0].name: self._name(x), "": ""}
        for node in other.node:
            copy = NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
            copy.input.extend(names[name] for name in node.input)
            results = self._add(copy, len(node.output))
            names |= {name: result.name for name, result in zip(node.output, results, strict=True)}
        return {output.name: Tensor(names[output.name]) for output in other.output}

    def linear_scores(self, outputs: Tensor) -> Affine:
        """Of a linear model: its values, or what its probabilities are the softmax of."""
        step = self._scores.get(outputs.name, outputs).pending
        assert step is not None
        return step

    def _add(self, node: onnx.NodeProto, outputs: int) -> list[Tensor]:
        key = (outputs, node.SerializeToString())
        if key not in self._known:
            self._known[key] = f"{node.op_type}{len(self._nodes)}"
            node.output.extend(f"{self._known[key]}_{index}" for index in range(outputs))
            self._nodes.append(node)
        return [Tensor(f"{self._known[key]}_{index}") for index in range(outputs)]

    def affine(
        self, x: Tensor, matrix: Any = None, *, centre: ArrayLike = 0.0, offset: ArrayLike = 0.0
    ) -> Tensor:
        """(x - centre) @ matrix + offset along the last axis, folded with its linear neighbours.

        `matrix` is (inputs, outputs), dense or sparse, or a vector that scales each column. The first
        step of a run must give the training mean as `centre`: float32 cancels badly without it.
        """
        if matrix is None:
            inputs = outputs = max(np.size(centre), np.size(offset))
        else:
            matrix = matrix.astype(np.float64)
            inputs, outputs = matrix.shape[0], matrix.shape[-1]
        step = Affine(np.full(inputs, centre, np.float64), matrix, np.full(outputs, offset, np.float64))
        return Tensor(x.name, x.pending.then(step) if x.pending else step, x.steps)

    def squared_lengths(self, x: Tensor) -> Tensor:
        """From (n, columns) to (n, 1). onnxruntime takes over twice as long for ReduceSumSquare."""
        return self.op("ReduceSum", self.op("Mul", x, x), [-1])

    def per_spectrum(self, step: str, x: Tensor, result: Tensor) -> Tensor:
        """Mark `result` as the named step (such as snv) applied to `x`, so the sorter can fuse it."""
        plain = x.steps is not None and x.pending is None and result.pending is None
        return replace(result, steps=(*(x.steps or ()), step) if plain else None)

    def softmax(self, scores: Tensor) -> Tensor:
        """Probabilities. If these are the model's and the scores are linear, the weights get fixed names."""
        result = self.op("Softmax", scores, axis=-1)
        if scores.pending and scores.steps is not None:
            self._scores[result.name] = scores
        return result

    def build(self) -> onnx.ModelProto:
        """The model, without nodes that no output needs."""
        from onnx import helper

        outputs = sorted(self._outputs.values(), key=lambda output: output.name, reverse=True)
        needed, nodes = set(self._outputs), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "bandwise", self._inputs, outputs, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain for node in nodes):
            opsets.append(helper.make_opsetid("ai.onnx.ml", ML_OPSET))
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="bandwise")

    def _name(self, value: Tensor | ArrayLike) -> str:
        if not isinstance(value, Tensor):
            return self.constant(value).name
        if value.pending is None:
            return value.name
        step, x = value.pending, Tensor(value.name)
        # What float32 rounds off the centre is put back through the offset.
        centre = step.centre.astype(np.float32)
        offset = step.offset + _times(centre - step.centre, step.matrix)
        if centre.any():
            x = self.op("Sub", x, centre)
        if step.matrix is not None:
            x = self._multiply(x, step)
        return (self.op("Add", x, offset) if offset.any() else x).name

    def _multiply(self, x: Tensor, step: Affine) -> Tensor:
        if step.matrix.ndim == 1:
            return self.op("Mul", x, step.matrix)
        if not isinstance(step.matrix, np.ndarray):
            by_output = step.matrix.tocsc()
            counts = np.diff(by_output.indptr)
            # A filter over many bands is stored as its few taps, not as a square matrix.
            if 32 * counts.max() < step.matrix.shape[0]:
                taps = np.arange(counts.max())
                entries = np.minimum(by_output.indptr[:-1, None] + taps, by_output.nnz - 1)
                gathered = self.op("Gather", x, by_output.indices[entries], axis=-1)
                weighted = self.op("Mul", gathered, by_output.data[entries] * (taps < counts[:, None]))
                return self.op("ReduceSum", weighted, [-1], keepdims=0)
        return self.op("MatMul", x, step.dense())

    def _linear_form(self, scores: Tensor) -> Tensor:
        """The same values, from initialisers with fixed names."""
        assert scores.pending is not None
        step = scores.pending
        centre, weights = step.centre.astype(np.float32), step.dense()
        bias = step.offset + (centre - step.centre) @ weights
        x = self.op("Sub", Tensor(scores.name), self.constant(centre, "linear.centre"))
        x = self.op("MatMul", x, self.constant(weights, "linear.weights"))
        self.linear_steps = scores.steps
        return self.op("Add", x, self.constant(bias, "linear.bias"))
