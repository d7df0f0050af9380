"""Smoothing, derivatives and baseline removal. They count in bands, not in axis units."""

from typing import Any

import numpy as np
from numpy.polynomial import legendre
from pydantic import NonNegativeInt

from bandwise.data import Axis, Floats, InputError
from bandwise.data.smoothing import savitzky_golay, usual_window
from bandwise.preprocess.base import BandFilter, Transform, finite_mean
from bandwise.runtime.graph import Graph, Tensor

MOST_FOLDED_BANDS = 1024  # past this, a bands × bands matrix costs more than folding it saves


class SavitzkyGolay(BandFilter):
    """A local polynomial's value or derivative (Savitzky and Golay, 1964).

    The ends use the first and last whole window's polynomial. The default window is 15 bands, or
    a third of a shorter spectrum.

    Example:
        >>> SavitzkyGolay(derivative=1, window=21, order=2).fit_transform(spectra)
    """

    def __init__(
        self, derivative: NonNegativeInt = 0, window: int | None = None, order: NonNegativeInt = 2
    ) -> None:
        self.derivative = derivative
        self.window = window
        self.order = order

    def output_axis(self, axis: Axis) -> Axis:
        self._window(len(axis))
        return axis

    def matrix(self, bands: int) -> Any:
        return savitzky_golay(bands, self.derivative, self._window(bands), self.order)

    def _window(self, bands: int) -> int:
        least = max(3, (self.order + 1) | 1)
        window = max(least, usual_window(bands)) if self.window is None else self.window
        if self.order < self.derivative:
            raise InputError(f"the polynomial's order must be at least {self.derivative}, not {self.order}")
        if window % 2 == 0 or window < least:
            raise InputError(f"the window must be an odd number of bands, at least {least}, not {window}")
        if window > bands:
            raise InputError(f"a window of {window} bands is longer than the spectrum, which has {bands}")
        return window


class Detrend(Transform):
    """Subtract each spectrum's least-squares polynomial (Barnes, Dhanoa and Lister, 1989)."""

    def __init__(self, order: NonNegativeInt = 2) -> None:
        self.order = order

    def output_axis(self, axis: Axis) -> Axis:
        if self.order + 2 > len(axis):
            raise InputError(f"a polynomial of order {self.order} leaves nothing of {len(axis)} bands")
        return axis

    def _fit(self, X: Floats) -> None:
        self.trends_ = np.linalg.qr(legendre.legvander(np.linspace(-1, 1, X.shape[1]), self.order))[0]
        self.mean_ = finite_mean(X)
        self.offset_ = self.mean_ - self.trends_ @ (self.mean_ @ self.trends_)

    def _apply(self, X: Floats, out: Floats) -> None:
        trends = self.trends_.astype(np.float32)
        np.subtract(X, self.mean_, out=out)
        out -= (out @ trends) @ trends.T
        out += self.offset_.astype(np.float32)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        if self.n_features_in_ <= MOST_FOLDED_BANDS:
            matrix = np.eye(self.n_features_in_) - self.trends_ @ self.trends_.T
            return graph.affine(x, matrix, centre=self.mean_, offset=self.offset_)
        centred = graph.affine(x, centre=self.mean_)
        trend = graph.op("MatMul", graph.affine(centred, self.trends_), self.trends_.T)
        return graph.affine(graph.op("Sub", centred, trend), offset=self.offset_)
