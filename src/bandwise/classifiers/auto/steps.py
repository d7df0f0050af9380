"""The steps that are not linear, and so cannot be folded into a model's weights."""

from itertools import pairwise

import numpy as np

from bandwise.data import Floats
from bandwise.preprocess import SNV, Transform
from bandwise.runtime.graph import Graph, Tensor

LOG_MARGIN = 0.01  # of the span of values
SLOPE_LAG = 3
PIECES = 6


class Logarithm(Transform):
    """The logarithm, after a shift that lifts the lowest training value clear of zero if it is not."""

    def _fit(self, X: Floats) -> None:
        lowest, highest = float(X.min()), float(X.max())
        margin = LOG_MARGIN * (highest - lowest) or 1.0
        self.shift_ = max(margin - lowest, 0.0)
        self.floor_ = margin / 2
        self.unit_ = 1 / (float(X.mean()) + self.shift_)  # float32 is most exact near log(1)

    def _apply(self, X: Floats, out: Floats) -> None:
        np.log(np.maximum(X + self.shift_, self.floor_) * self.unit_, out=out)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        lifted = graph.op("Max", graph.op("Add", x, self.shift_), self.floor_)
        return graph.op("Log", graph.op("Mul", lifted, self.unit_))


class SlopeSNV(SNV):
    """SNV of the slopes, so that a tilted baseline has no say in a spectrum's scale."""

    def _fit(self, X: Floats) -> None:
        self.n_features_out_ = X.shape[1] - SLOPE_LAG

    def _apply(self, X: Floats, out: Floats) -> None:
        super()._apply(X[:, SLOPE_LAG:] - X[:, :-SLOPE_LAG], out)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        earlier, later = (_bands(graph, x, first, first + self.n_features_out_) for first in (0, SLOPE_LAG))
        return super().add_to_graph(graph, graph.op("Sub", later, earlier))


class MedianSNV(SNV):
    """SNV of the running median of three bands, which a spike or a dead band does not move."""

    def _fit(self, X: Floats) -> None:
        self.n_features_out_ = X.shape[1] - 2

    def _apply(self, X: Floats, out: Floats) -> None:
        a, b, c = X[:, :-2], X[:, 1:-1], X[:, 2:]
        super()._apply(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)), out)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        a, b, c = (_bands(graph, x, first, first + self.n_features_out_) for first in range(3))
        median = graph.op("Max", graph.op("Min", a, b), graph.op("Min", graph.op("Max", a, b), c))
        return super().add_to_graph(graph, median)


class LocalSNV(SNV):
    """SNV of each sixth of the spectrum, for scatter that varies along it (Bi et al., 2016)."""

    def _fit(self, X: Floats) -> None:
        self.pieces_ = list(pairwise(X.shape[1] * edge // PIECES for edge in range(PIECES + 1)))

    def _apply(self, X: Floats, out: Floats) -> None:
        for first, stop in self.pieces_:
            super()._apply(X[:, first:stop], out[:, first:stop])

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        pieces = [SNV().add_to_graph(graph, _bands(graph, x, *piece)) for piece in self.pieces_]
        return graph.op("Concat", *pieces, axis=-1)


def _bands(graph: Graph, x: Tensor, first: int, stop: int) -> Tensor:
    return graph.op("Slice", x, [first], [stop], [-1])


STEPS: dict[str, type[Transform]] = {
    "snv": SNV,
    "log": Logarithm,
    "slope snv": SlopeSNV,
    "median snv": MedianSNV,
    "local snv": LocalSNV,
}
