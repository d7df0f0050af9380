"""Steps that put each spectrum on a common scale. A flat spectrum stays flat and finite."""

import numpy as np
from pydantic import NonNegativeInt

from bandwise.data import Axis, Floats, InputError
from bandwise.preprocess.base import Transform, finite_mean
from bandwise.preprocess.filters import Detrend
from bandwise.runtime.graph import Graph, Tensor

TINY = 1e-20  # stands in for the zero spread of a flat spectrum
LEAST_REFLECTANCE = 1e-6
LEAST_SLOPE = 1e-6


def centre_rows(X: Floats, out: Floats) -> None:
    """Subtract each spectrum's mean. Its first band goes first, so that a flat one gives exact zeros."""
    np.subtract(X, X[:, :1], out=out)
    out -= (out @ np.full(X.shape[1], 1 / X.shape[1], np.float32))[:, None]


def centre_rows_in_graph(graph: Graph, x: Tensor) -> Tensor:
    shifted = graph.op("Sub", x, graph.op("Gather", x, [0], axis=-1))
    return graph.op("Sub", shifted, graph.op("ReduceMean", shifted, [-1]))


def _spread(centred: Floats) -> Floats:
    return np.maximum(np.sqrt(np.vecdot(centred, centred) / centred.shape[1]), TINY)[:, None]


def _spread_in_graph(graph: Graph, centred: Tensor) -> Tensor:
    variance = graph.op("ReduceMean", graph.op("Mul", centred, centred), [-1])
    return graph.op("Max", graph.op("Sqrt", variance), TINY)


class SNV(Transform):
    """Standard normal variate, (S − mean) / sd (Barnes, Dhanoa and Lister, 1989)."""

    least_bands = 3

    def _apply(self, X: Floats, out: Floats) -> None:
        centre_rows(X, out)
        out /= _spread(out)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        centred = centre_rows_in_graph(graph, x)
        return graph.per_spectrum("snv", x, graph.op("Div", centred, _spread_in_graph(graph, centred)))


class Pareto(Transform):
    """(S − mean) / √sd of each spectrum, as Zhang and Abdulla use it on honey."""

    least_bands = 2

    def _apply(self, X: Floats, out: Floats) -> None:
        centre_rows(X, out)
        out /= np.sqrt(_spread(out))

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        centred = centre_rows_in_graph(graph, x)
        root = graph.op("Sqrt", _spread_in_graph(graph, centred))
        return graph.per_spectrum("pareto", x, graph.op("Div", centred, root))


class CentringPower(Transform):
    """√S − mean(√S). The root of a negative value keeps its sign: calibrated spectra dip below zero."""

    least_bands = 2

    def _apply(self, X: Floats, out: Floats) -> None:
        centre_rows(np.copysign(np.sqrt(np.abs(X)), X), out)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        root = graph.op("Mul", graph.op("Sqrt", graph.op("Abs", x)), graph.op("Sign", x))
        return graph.per_spectrum("power", x, centre_rows_in_graph(graph, root))


class MinMax(Transform):
    """(S − min) / (max − min) of each spectrum."""

    least_bands = 3

    def _apply(self, X: Floats, out: Floats) -> None:
        rows = np.arange(len(X))  # numpy finds the place of a row's extreme faster than its value
        np.subtract(X, X[rows, X.argmin(axis=1), None], out=out)
        out /= np.maximum(out[rows, out.argmax(axis=1), None], TINY)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        lifted = graph.op("Sub", x, graph.op("ReduceMin", x, [-1]))
        span = graph.op("Max", graph.op("ReduceMax", lifted, [-1]), TINY)
        return graph.per_spectrum("minmax", x, graph.op("Div", lifted, span))


class MSC(Transform):
    """Multiplicative scatter correction towards the training mean (Geladi, MacDougall and Martens, 1985)."""

    least_bands = 3

    def _fit(self, X: Floats) -> None:
        self.reference_ = finite_mean(X)
        self.level_ = float(self.reference_.mean(dtype=np.float64))
        shape = self.reference_.astype(np.float64) - self.level_
        self.slope_weights_ = (shape / max(float(shape @ shape), TINY**2))[:, None].astype(np.float32)

    def _apply(self, X: Floats, out: Floats) -> None:
        centre_rows(X, out)
        slope = out @ self.slope_weights_
        out *= slope / (slope * slope + LEAST_SLOPE**2)
        out += self.level_

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        centred = centre_rows_in_graph(graph, x)
        slope = graph.op("MatMul", centred, self.slope_weights_)
        inverse = graph.op("Div", slope, graph.op("Add", graph.op("Mul", slope, slope), LEAST_SLOPE**2))
        return graph.op("Add", graph.op("Mul", centred, inverse), self.level_)


class EMSC(MSC):
    """Extended MSC (Martens and Stark, 1991), which also removes a polynomial baseline of this `order`.

    Example:
        >>> EMSC(order=2).fit(spectra).transform(new_spectra)
    """

    def __init__(self, order: NonNegativeInt = 2) -> None:
        self.order = order

    def output_axis(self, axis: Axis) -> Axis:
        if self.order + 3 > len(axis):
            raise InputError(f"a baseline of order {self.order} leaves nothing of {len(axis)} bands")
        return axis

    def _fit(self, X: Floats) -> None:
        # MSC of what the polynomials leave is the same least-squares fit. The mean's own baseline returns.
        self.detrend_ = Detrend(self.order).fit(X)
        super()._fit(self.detrend_.transform(X))
        self.baseline_ = self.detrend_.mean_ - self.reference_

    def _apply(self, X: Floats, out: Floats) -> None:
        self.detrend_._apply(X, out)
        super()._apply(out.copy(), out)
        out += self.baseline_

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.op(
            "Add", super().add_to_graph(graph, self.detrend_.add_to_graph(graph, x)), self.baseline_
        )


class Absorbance(Transform):
    """log10(1 / R) of reflectance or transmittance. Values at or under zero count as one in a million."""

    def _apply(self, X: Floats, out: Floats) -> None:
        np.log(np.maximum(X, LEAST_REFLECTANCE, out=out), out=out)
        out *= np.float32(-1 / np.log(10))

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        logarithm = graph.op("Log", graph.op("Max", x, LEAST_REFLECTANCE))
        return graph.per_spectrum("absorbance", x, graph.op("Mul", logarithm, -1 / np.log(10)))


class Reflectance(Transform):
    """10 to the power of −A, which undoes `Absorbance`."""

    def _apply(self, X: Floats, out: Floats) -> None:
        np.exp(X * np.float32(-np.log(10)), out=out)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.op("Exp", graph.op("Mul", x, -np.log(10)))
