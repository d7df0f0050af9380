import numpy as np
import onnx
import onnxruntime
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from bandwise.runtime.graph import Graph


def run(graph, X):
    model = graph.build()
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"spectra": X})[0]


@given(st.lists(st.sampled_from(["shift", "scale", "dense", "sparse"]), min_size=1, max_size=4))
def test_a_run_of_linear_steps_folds_to_the_same_values(kinds):
    rng, bands = np.random.default_rng(0), 100
    X = rng.normal(size=(5, bands)).astype(np.float32)
    graph, expected = Graph(), X.astype(float)
    x = graph.input("spectra", ["n", bands])
    for kind in kinds:
        centre, offset = rng.normal(size=(2, bands))
        matrix = {
            "shift": None,
            "scale": rng.normal(size=bands),
            "dense": rng.normal(size=(bands, bands)) / 10,
            "sparse": sparse.diags_array([1.0, -2.0], offsets=[0, 1], shape=(bands, bands)).tocsr(),
        }[kind]
        x = graph.affine(x, matrix, centre=centre, offset=offset)
        dense = np.eye(bands) if matrix is None else np.diag(matrix) if matrix.ndim == 1 else matrix
        expected = (expected - centre) @ dense + offset
    graph.output("probabilities", x)
    np.testing.assert_allclose(run(graph, X), expected, atol=2e-4)
    assert sum(node.op_type == "MatMul" for node in graph.build().graph.node) <= 1


def test_only_a_linear_model_gets_the_sorters_named_weights():
    def build(tagged):
        graph = Graph()
        x = graph.input("spectra", ["n", 3])
        absolute = graph.op("Abs", x)
        x = graph.per_spectrum("abs", x, absolute) if tagged else absolute
        graph.output("probabilities", graph.softmax(graph.affine(x, np.ones((3, 2)), centre=1.0)))
        return graph.linear_steps, {tensor.name for tensor in graph.build().graph.initializer}

    assert build(tagged=True) == (("abs",), {"linear.centre", "linear.weights", "linear.bias"})
    steps, names = build(tagged=False)
    assert steps is None and not any(name.startswith("linear.") for name in names)
