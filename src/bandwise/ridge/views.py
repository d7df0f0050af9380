"""The views of the spectra that are compared: a base, then a derivative, a range of bands and a scale.

A base is the spectrum after at most one step that is not linear. The rest folds into a model's weights.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from bandwise.data import Floats
from bandwise.preprocess import EMSC, SNV, Bin, SavitzkyGolay, Transform
from bandwise.runtime.graph import Graph, Tensor

LOG_MARGIN = 0.01  # of the span of values
SLOPE_LAG = 3
PIECES = 6
STEP_COST = 3  # multiply-adds per band that SNV or a logarithm is counted as
LEAST_SPECTRUM_BANDS = 16  # fewer are chosen bands or filters: neighbours say nothing of each other
LEAST_DENSE_BANDS = 48  # with fewer, a peak may be one band wide, as a spike is
MOST_VALUES = 100_000  # of a view's rows × columns; past it, bands are averaged in runs
LEAST_COLUMNS, MOST_COLUMNS = 256, 2048
NOISE_FLOOR = 0.05  # of the median spread, so that scaling never blows up a nearly constant band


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
    "emsc": EMSC,
}


FLOAT32_STEP = float(np.finfo(np.float32).eps)


@dataclass(frozen=True, eq=False)
class Base:
    """The spectra as they come, or after one step that is not linear, less their training mean."""

    name: str
    step: Transform | None
    centre: Floats
    squared_sizes: Floats  # per band, of the numbers that float32 rounds

    def __call__(self, X: Floats) -> Floats:
        return (X if self.step is None else self.step.transform(X)) - self.centre


@dataclass(frozen=True, eq=False)
class Projection:
    """Weighted sums of a base's bands: a filter (sparse) or principal components (dense)."""

    base: Base
    matrix: Any

    @property
    def cost(self) -> int:
        """Multiply-adds per spectrum."""
        bands, results = self.matrix.shape
        return bands * (results + (0 if self.base.step is None else STEP_COST))

    @cached_property
    def errors(self) -> Floats:
        """The typical float32 error of each column."""
        return FLOAT32_STEP * np.sqrt(self.base.squared_sizes @ self.matrix**2)

    def rounding(self, weights: Floats) -> Floats:
        """The typical float32 error of each output, for these weights on the columns."""
        return np.sqrt(self.errors**2 @ weights**2)

    def __call__(self, X: Floats) -> Floats:
        return self.base(X) @ self.matrix

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        if self.base.step is not None:
            x = self.base.step.add_to_graph(graph, x)
        return graph.affine(x, self.matrix, centre=self.base.centre)


@dataclass(frozen=True)
class View:
    base: str
    derivative: int = 0
    window: int = 1
    scaled: bool = False
    bands: tuple[int, int] | None = None
    kernels: bool = False  # whether kernel models are tried on it, beside the linear one
    fine: bool = False  # whether it keeps its resolution on many rows

    def __str__(self) -> str:
        words = [self.base]
        if self.window > 1:
            words.append(f"{f'd{self.derivative}' if self.derivative else 'smooth'}:{self.window}")
        if self.bands:
            words.append(f"bands {self.bands[0] + 1}-{self.bands[1]}")
        return ", ".join(words + ["scaled"] * self.scaled + ["fine"] * self.fine)

    def run(self, rows: int, bands: int) -> int:
        """How many neighbouring bands are averaged into one column, for so many rows."""
        first, stop = self.bands or (0, bands)
        most = MOST_COLUMNS if self.fine else min(max(MOST_VALUES // rows, LEAST_COLUMNS), MOST_COLUMNS)
        return max(self.window // 6, -(-(stop - first) // most))

    def apply(self, centred: Floats) -> tuple[Any, Floats]:
        """The view's sparse matrix and its columns, for training spectra of its base."""
        matrix = _filter(centred.shape[1], self.derivative, self.window, self.bands, self.run(*centred.shape))
        columns = centred @ matrix
        if not self.scaled:
            return matrix, columns
        spread = np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))
        varying = spread > 1e-9 * spread.max()
        floor = NOISE_FLOOR * np.median(spread[varying]) if varying.any() else 1.0
        scale = varying / (spread + floor)
        return matrix @ sparse.diags_array(scale), columns * scale


@lru_cache(maxsize=64)
def _filter(bands: int, derivative: int, window: int, kept: tuple[int, int] | None, run: int) -> Any:
    matrix = sparse.eye_array(bands, format="csc")
    if window > 1:
        matrix = SavitzkyGolay(derivative, window).matrix(bands)
    if kept:
        matrix = matrix[:, slice(*kept)]
    return (matrix @ Bin(run).matrix(matrix.shape[1])).tocsc()


def fit_base(name: str, X: Floats, sample: Floats) -> tuple[Base, Floats]:
    """The base for training spectra X, centred on a sample of them, and that sample in it."""
    step = STEPS[name]().fit(X) if name in STEPS else None
    values = np.asfortranarray(sample if step is None else step.transform(sample), dtype=np.float64)
    centre = values.mean(axis=0)
    # Raw values arrive exact and are centred first. A step rounds them at their full size.
    squared_sizes = values.var(axis=0) + (0 if step is None else centre**2)
    return Base(name, step, centre, squared_sizes), values - centre


def views_for(bands: int, preprocess: bool) -> list[View]:
    if not preprocess:
        return [View("raw", kernels=True), View("raw", scaled=True, kernels=True)]
    if bands < LEAST_SPECTRUM_BANDS:
        bases = ["raw", "log", "snv"] if bands >= SNV.least_bands else ["raw", "log"]
        return [View(base, scaled=True, kernels=True) for base in bases]
    narrow, middle = min(7, bands // 6 | 1), min(13, bands // 4 | 1)
    views = [
        View("raw"),
        View("raw", scaled=True, kernels=True),
        View("raw", 1, narrow, kernels=True),
        View("raw", 2, middle, scaled=True),
        View("snv", kernels=bands < LEAST_DENSE_BANDS),
        View("snv", scaled=True),
        View("snv", 1, narrow, scaled=True, kernels=True),
        View("snv", 2, middle, scaled=True, kernels=True),
        View("log", 1, narrow, scaled=True, kernels=True),
    ]
    if bands < LEAST_DENSE_BANDS:
        views += [View("raw", 1, narrow, scaled=True), View("snv", 1, narrow), View("log", scaled=True)]
    else:
        smooth = max(middle, bands // 15 | 1)  # for noisy spectra, such as single pixels
        views += [
            View("raw", 0, smooth, scaled=True, kernels=True),
            View("snv", 0, smooth, scaled=True, kernels=True),
            View("slope snv", kernels=True),
            View("median snv", scaled=True, kernels=True),
            View("local snv", scaled=True, kernels=True),
            *(View("snv", scaled=True, bands=kept, kernels=True) for kept in overlapping_ranges(bands, 2)),
        ]
    if (wide := bands // 20 | 1) > middle:
        views += [View("raw", 1, wide, scaled=True), View("snv", 2, wide, scaled=True)]
    return views


def overlapping_ranges(bands: int, parts: int) -> list[tuple[int, int]]:
    """Ranges of one part's width, each overlapping the next by half."""
    edges = [bands * step // (2 * parts) for step in range(2 * parts + 1)]
    return list(zip(edges, edges[2:], strict=False))
