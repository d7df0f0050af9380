"""The Gaussian (RBF) kernel, exp(−gamma × squared distance), in NumPy and in a model file."""

import numpy as np

from bandwise.data import Floats
from bandwise.runtime.graph import DOUBLE, Graph, Tensor


def squared_distances(points: Floats, landmarks: Floats, factor: float = 1.0) -> Floats:
    """`factor` times the (points, landmarks) table of squared distances, from one matrix product."""
    left = np.column_stack([points, np.vecdot(points, points), np.ones(len(points))])
    right = np.column_stack([-2 * landmarks, np.ones(len(landmarks)), np.vecdot(landmarks, landmarks)])
    return left @ (factor * right).T


def gaussian_kernel(points: Floats, landmarks: Floats, gamma: float = 1.0) -> Floats:
    exponents = squared_distances(points, landmarks, -gamma)
    return np.exp(exponents, out=exponents)


def gaussian_kernel_in_graph(
    graph: Graph, points: Tensor, landmarks: Floats, gamma: float = 1.0, double: bool = False
) -> Tensor:
    """From (n, features) to (n, landmarks). With `double` it computes in float64, and its result is so."""
    stored, half = graph.constant(landmarks), graph.constant(np.full((len(landmarks), 1), -0.5))
    if double:
        points, stored, half = (graph.op("Cast", value, to=DOUBLE) for value in (points, stored, half))
    left = graph.op("Concat", points, graph.squared_lengths(points), axis=1)
    right = graph.op("Concat", stored, half, axis=1)
    lengths = graph.op("ReduceSumSquare", stored, [1], keepdims=0)
    return graph.op("Exp", graph.op("Gemm", left, right, lengths, alpha=2.0 * gamma, beta=-gamma, transB=1))
