"""What all classifiers share: labels, input checks and prediction from probabilities."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from bandwise.data import Array, Floats, Indices, InputError
from bandwise.data.blocks import row_blocks
from bandwise.preprocess.parameters import check_parameters
from bandwise.runtime.graph import Graph, Tensor
from bandwise.validation.splits import codes

PREDICTED_VALUES = 2**19  # per block


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier that tunes itself, and lists what it compared in `candidates_`.

    Its settings are described in its signature. `_fit` gets finite float32 spectra, with classes and
    groups numbered from 0.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from X (spectra, bands) and labels y (spectra,). Tuning never splits one of the `groups`."""
        check_parameters(self)
        values, labels = validate_data(self, X, y, dtype=np.float32)
        check_consistent_length(labels, groups)
        if labels.dtype.kind == "f":
            check_classification_targets(labels)  # refuses measurements
        self.classes_, classes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"There is only one class, '{self.classes_[0]}'. Give spectra of two or more.")
        self._fit(values, classes, np.arange(len(classes)) if groups is None else codes(groups))
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """From (spectra, bands) to (spectra, classes), in the order of `classes_`."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float32, reset=False)
        blocks = row_blocks(len(values), self._row_width(), PREDICTED_VALUES)
        return np.concatenate([self._probabilities(values[rows]) for rows in blocks])

    def predict(self, X: ArrayLike) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _fit(self, X: Floats, y: Indices, groups: Indices) -> None:
        raise NotImplementedError

    def _probabilities(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _row_width(self) -> int:
        """About how many numbers a spectrum takes up while it is predicted."""
        return int(self.n_features_in_)


class LinearClassifier(Classifier):
    """softmax((X − centre_) @ weights_ + bias_), which a model file keeps in its linear form."""

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return graph.softmax(graph.affine(x, self.weights_, centre=self.centre_, offset=self.bias_))

    def _keep(self, centre: Floats, weights: Floats, bias: Floats) -> None:
        # What all classes share does not change the probabilities, and would only cost precision.
        self.centre_ = centre
        self.weights_ = (weights - weights.mean(axis=1, keepdims=True)).astype(np.float32)
        self.bias_ = bias - bias.mean()

    def _probabilities(self, X: Floats) -> Floats:
        return softmax((X - self.centre_) @ self.weights_ + self.bias_, axis=1)
