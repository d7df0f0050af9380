"""What all transforms share: float32 input, cache-sized blocks, and rows that never affect each other."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bandwise.data import Axis, Floats
from bandwise.data.blocks import row_blocks
from bandwise.preprocess.parameters import check_parameters
from bandwise.runtime.graph import Graph, Tensor

TILE_COLUMNS = 32


def finite_mean(X: Floats) -> Floats:
    """The mean of the spectra that have no gap, or zeros where there are none."""
    mean = X.mean(axis=0)
    if np.isfinite(mean).all():
        return mean
    whole = X[np.isfinite(X).all(axis=1)]
    return (whole.sum(axis=0, dtype=np.float64) / max(len(whole), 1)).astype(np.float32)


class Transform(TransformerMixin, BaseEstimator):
    """A step on each spectrum. A gap in one spectrum gives gaps in that spectrum's result alone.

    It takes (spectra, bands) and gives float32 (spectra, `n_features_out_`).

    Example:
        >>> SNV().fit(spectra).transform(new_spectra)
    """

    least_bands = 1

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        check_parameters(self)
        with np.errstate(all="ignore"):
            values = validate_data(self, X, dtype=np.float32, ensure_all_finite=False)
            self.n_features_out_ = values.shape[1]
            self._fit(values)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        with np.errstate(all="ignore"):
            values = validate_data(self, X, dtype=np.float32, ensure_all_finite=False, reset=False)
            result = np.empty((len(values), self.n_features_out_), np.float32)
            for rows in row_blocks(*values.shape):
                self._apply(np.ascontiguousarray(values[rows]), result[rows])
        return result

    def output_axis(self, axis: Axis) -> Axis:
        """Where the resulting bands lie. Raises InputError if the step cannot work on this axis."""
        return axis

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _fit(self, X: Floats) -> None:
        """Learn what the step needs, if anything."""

    def _apply(self, X: Floats, out: Floats) -> None:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class BandFilter(Transform):
    """A step in which each result is a weighted sum of a few bands, so that it folds into later weights."""

    def matrix(self, bands: int) -> Any:
        """The weights, as a sparse (bands, results) array."""
        raise NotImplementedError

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.affine(x, self.matrix_, centre=self.mean_, offset=self.mean_ @ self.matrix_)

    def _fit(self, X: Floats) -> None:
        self.matrix_ = self.matrix(X.shape[1]).tocsc()
        self.n_features_out_ = self.matrix_.shape[1]
        self.mean_ = finite_mean(X)
        self.offset_ = (self.mean_ @ self.matrix_).astype(np.float32)
        # Small dense products along the diagonal are far quicker than a sparse product or a convolution.
        self.tiles_ = []
        starts, entries = self.matrix_.indptr, self.matrix_.indices
        for first in range(0, self.n_features_out_, TILE_COLUMNS):
            stop = min(first + TILE_COLUMNS, self.n_features_out_)
            own = slice(starts[first], starts[stop])
            bands = slice(entries[own].min(), entries[own].max() + 1)
            columns = np.repeat(np.arange(stop - first), np.diff(starts[first : stop + 1]))
            tile = np.zeros((bands.stop - bands.start, stop - first), np.float32)
            tile[entries[own] - bands.start, columns] = self.matrix_.data[own]
            self.tiles_.append((bands, slice(first, stop), tile))

    def _apply(self, X: Floats, out: Floats) -> None:
        centred = X - self.mean_
        for bands, results, tile in self.tiles_:
            np.matmul(centred[:, bands], tile, out=out[:, results])
        out += self.offset_
