"""What all regressors share: input checks, columns with gaps, and choosing by held-out error."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from bandwise.classifiers.base import PREDICTED_VALUES
from bandwise.classifiers.tuning import FOLDS, balanced_rows
from bandwise.data import Floats, Indices, InputError, counted
from bandwise.data.blocks import row_blocks
from bandwise.preprocess.parameters import check_parameters
from bandwise.runtime.graph import Graph, Tensor
from bandwise.validation.splits import Split, codes, grouped_folds

LEAST_VALUES = 3
LEAST_GROUPS = 3  # with fewer, a held-out group is predicted from one other at most
MOST_RESIDUAL = 3  # in 90th percentiles of their sizes, which is five standard deviations of normal ones


@dataclass(frozen=True)
class Compared:
    """One setting or ensemble member that a regressor compared on its training data."""

    name: str
    rmse: float  # held out, in the column's unit
    weight: float  # its share of the fitted model; 0 where it was not used
    column: int


class Regressor(RegressorMixin, BaseEstimator):
    """Its settings are described in its signature.

    `_fit` gets finite float32 spectra, (spectra, columns) values with NaN gaps, and groups numbered from 0.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from X (spectra, bands) and y (spectra,) or (spectra, columns), in which NaN is a gap.

        Tuning never splits one of the `groups`.
        """
        check_parameters(self)
        with_gaps = {"dtype": np.float64, "ensure_2d": False, "ensure_all_finite": "allow-nan"}
        spectra, values = validate_data(self, X, y, validate_separately=({"dtype": np.float32}, with_gaps))
        check_consistent_length(spectra, values, groups)
        self.value_shape_, values = values.shape[1:], values.reshape(len(values), -1)
        for column, count in enumerate(np.isfinite(values).sum(axis=0)):
            if count < LEAST_VALUES:
                raise InputError(
                    f"Quantity {column + 1} has a value for {counted(count, 'sample')}. "
                    f"Give at least {LEAST_VALUES}."
                )
        self._fit(spectra, values, np.arange(len(values)) if groups is None else codes(groups))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """From (spectra, bands) to (spectra,) or (spectra, columns), as y was."""
        check_is_fitted(self)
        spectra = validate_data(self, X, dtype=np.float32, reset=False)
        blocks = row_blocks(len(spectra), self._row_width(), PREDICTED_VALUES)
        values = np.concatenate([self._predict(spectra[rows]) for rows in blocks], dtype=np.float64)
        return values.reshape(len(spectra), *self.value_shape_)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        """From (n, bands) to (n, columns)."""
        raise NotImplementedError

    def _fit(self, X: Floats, Y: Floats, groups: Indices) -> None:
        raise NotImplementedError

    def _predict(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _row_width(self) -> int:
        """About how many numbers a spectrum takes up while it is predicted."""
        return int(self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Column:
    """The rows that have one quantity, with its values `y` scaled to a mean of 0 and a variance of 1."""

    def __init__(self, X: Floats, Y: Floats, number: int, groups: Indices, seed: int | None) -> None:
        self.number, self.present = number, np.flatnonzero(np.isfinite(Y[:, number]))
        self.seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
        values = Y[self.present, number]
        self.X = X if len(values) == len(X) else X[self.present]
        self.mean, self.scale = float(values.mean()), float(values.std()) or 1.0
        self.y = (values - self.mean) / self.scale
        # Too few groups leave only rows to tune on, and no honest held-out prediction.
        self.validated = len(np.unique(groups[self.present])) >= LEAST_GROUPS
        self.groups = codes(groups[self.present]) if self.validated else np.arange(len(values))
        self.held_out = np.full(len(values), np.nan)
        self.compared: list[Compared] = []

    def sample(self, most: int) -> Indices:
        """About `most` random rows, in order. Large groups are thinned first."""
        if len(self.y) <= most:
            return np.arange(len(self.y))
        rows = balanced_rows(self.groups, most, self.seed)
        chosen = np.random.default_rng(self.seed).choice(rows, min(most, len(rows)), replace=False)
        return np.sort(chosen)

    def folds(self, rows: Indices, count: int = FOLDS) -> list[Split]:
        """Grouped splits that test each of `rows` once, as places among them."""
        return grouped_folds(np.zeros(len(rows), np.intp), self.groups[rows], count, self.seed)

    def record(self, name: str, residuals: Floats, weight: float) -> None:
        self.compared.append(Compared(name, self.scale * rms(residuals), weight, self.number))

    def choose(self, rows: Indices, held_out: Mapping[str, Floats]) -> int:
        """The place of the setting that predicted `rows` best (the first of equals). All are recorded."""
        residuals = np.array(list(held_out.values())) - self.y[rows]
        best = int(np.argmin((tamed(residuals, self.y[rows]) ** 2).mean(axis=1)))
        for place, name in enumerate(held_out):
            self.record(name, residuals[place], float(place == best))
        self.held_out[rows] = self.y[rows] + residuals[best]
        return best


class ColumnRegressor(Regressor):
    """A regressor that learns each quantity on its own.

    Attributes:
        held_out_: (spectra, columns) predictions of the training rows, each made without its group.
            NaN marks a gap, a row past the number that tuning takes, or a column of under three groups.
        candidates_: What was compared for each column.
    """

    random_state: int | None

    def _fit(self, X: Floats, Y: Floats, groups: Indices) -> None:
        columns = [Column(X, Y, number, groups, self.random_state) for number in range(Y.shape[1])]
        self.means_, self.scales_ = np.array([(column.mean, column.scale) for column in columns]).T
        self._fit_columns(columns)
        self.held_out_, self.candidates_ = np.full(Y.shape, np.nan), list[Compared]()
        for column in columns:
            if column.validated:
                self.held_out_[column.present, column.number] = column.mean + column.scale * column.held_out
                self.candidates_ += column.compared

    def _fit_columns(self, columns: list[Column]) -> None:
        self.models_ = [self._fit_column(column) for column in columns]

    def _fit_column(self, column: Column) -> Any:
        """A model of `column.y`: a function from spectra to (n, 1), which has `add_to_graph`."""
        raise NotImplementedError

    def _predict(self, X: Floats) -> Floats:
        return np.hstack([model(X) for model in self.models_]) * self.scales_ + self.means_

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        scaled = graph.op("Concat", *(model.add_to_graph(graph, x) for model in self.models_), axis=1)
        return graph.affine(scaled, self.scales_, offset=self.means_)


def rms(residuals: Floats) -> float:
    return float(np.sqrt(np.mean(residuals**2)))


def large_residual(residuals: Floats) -> Floats:
    """The 90th percentile of each row's sizes, as a column."""
    place = int(0.9 * residuals.shape[-1])
    return np.partition(np.abs(residuals), place, axis=-1)[..., place, None]


def tamed(residuals: Floats, y: Floats) -> Floats:
    """Each row of residuals of centred values y, cut so that one faulty scan cannot decide between models.

    None is cut below the error of guessing the mean, so missing a rare high value costs in full.
    """
    limit = np.maximum(MOST_RESIDUAL * large_residual(residuals), np.abs(y))
    return np.clip(residuals, -limit, limit)
