"""The novelty score of every model, and the default model of a genuine product."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from bandwise.classifiers.novelty.detector import MOST_PROTOTYPES, fit_detector
from bandwise.classifiers.novelty.outliers import gross_outliers
from bandwise.classifiers.novelty.scores import independent_count
from bandwise.classifiers.novelty.screen import Screen
from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Array, Floats, Indices
from bandwise.data.blocks import row_blocks
from bandwise.execution.threads import run_jobs
from bandwise.preprocess.parameters import check_parameters
from bandwise.runtime.graph import Graph, Tensor
from bandwise.runtime.reasons import MOST_NOVELTY, UsualLevels
from bandwise.runtime.shift import MOST_ROWS as MOST_COMPARED
from bandwise.runtime.shift import UsualBatch, distances_between
from bandwise.validation.splits import codes

FalseAlarms = Annotated[float, Field(gt=0, le=0.5)]

MOST_ROWS = 2000
QUANTILES = 40
MOST_REFITS = 4
REFIT_ROWS = 600
SCREEN_WIDENING = 2.0  # of its squared limits: beside the detector, the screen is for faulty scans alone


class Detects(Protocol):
    def novelty(self, X: Floats) -> Floats: ...

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor: ...


class Novelty(BaseEstimator):
    """How unlike the training data a spectrum is: about 0.5 for a usual one, and 1 at the limit.

    Mahalanobis distances to the training scans and classes, in several views of the spectrum, are
    joined into one score, whose limit comes from held-out samples. A `Screen` beside it catches faulty
    scans. Gross outliers among the training scans shape neither.

    Parameters
    ----------
    false_alarms : the share of new, good scans that may exceed the limit.
    cheap : use the screen alone, which is quick enough for every pixel of a line camera.
    recipe : transforms to apply first. The screen and the search for outliers see the spectra as given.
    random_state : seeds the folds, and the sample that is taken of a large table.

    Attributes
    ----------
    outliers_ : the training rows that were left out, each with the reason.
    held_out_ : (rows,) each training row's novelty when its sample was held out. NaN where it was not.
    usual_levels_, usual_batch_ : what a model file keeps, to give reasons and to notice a shifted batch.

    Examples
    --------
    >>> unknown = Novelty().fit(X, y, groups=samples).novelty(new) > 1  # doctest: +SKIP
    """

    def __init__(
        self,
        false_alarms: FalseAlarms = 0.03,
        cheap: bool = False,
        recipe: list[Any] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.false_alarms = false_alarms
        self.cheap = cheap
        self.recipe = recipe
        self.random_state = random_state

    # Small products alternate between NumPy's and SciPy's thread pools, which then wait on each other.
    @threadpool_limits.wrap(limits=1)
    def fit(self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """X is (scans, bands). Without `y` all scans are of one class; without `groups` each is a sample."""
        check_parameters(self)
        values, seed = validate_data(self, X, dtype=np.float32), self.random_state
        check_consistent_length(values, y, groups)
        classes = np.zeros(len(values), np.intp) if y is None else codes(y)
        samples = np.arange(len(values)) if groups is None else codes(groups)
        self.outliers_ = {} if self.cheap else gross_outliers(values, classes, samples, seed)
        rows = np.delete(np.arange(len(values)), list(self.outliers_))
        self.screen_ = Screen.fit(values, classes, samples, rows, self.false_alarms, seed)
        self.held_out_ = np.full(len(values), np.nan)
        self.detector_: Detects | None = None

        rows = rows[balanced_rows(classes[rows], MOST_ROWS, seed)]
        values, classes, samples = values[rows], classes[rows], codes(samples[rows])
        if not self.cheap:
            self.steps_, prepared = [clone(step) for step in self.recipe or []], values
            for step in self.steps_:
                prepared = step.fit_transform(prepared)
            self.detector_, self.held_out_[rows] = self._fit_detector(prepared, classes, samples)
        if self.detector_ is not None:
            self.screen_ = replace(self.screen_, shape_limits=SCREEN_WIDENING * self.screen_.shape_limits)
        self.usual_levels_ = UsualLevels.of(values)
        self.usual_batch_ = _usual_batch(values, classes, samples, self.held_out_[rows])
        return self

    def novelty(self, X: ArrayLike) -> Floats:
        """One finite value per spectrum, whatever the spectrum holds."""
        check_is_fitted(self)
        with np.errstate(all="ignore"):
            values = validate_data(self, X, dtype=np.float32, ensure_all_finite=False, reset=False)
            screened = self.screen_.novelty(values)
            if self.detector_ is None:
                return screened
            blocks = row_blocks(len(values), MOST_PROTOTYPES, 2**19)
            found = np.concatenate([self.detector_.novelty(self._prepared(values[rows])) for rows in blocks])
        found = np.where(found < MOST_NOVELTY, found, MOST_NOVELTY)
        return np.where(screened > 1, np.maximum(screened, found), found).astype(np.float32)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        """From (n, bands) to (n,)."""
        op, screened = graph.op, self.screen_.add_to_graph(graph, x)
        if self.detector_ is None:
            return screened
        for step in self.steps_:
            x = step.add_to_graph(graph, x)
        found = self.detector_.add_to_graph(graph, x)
        found = op("Where", op("Less", found, MOST_NOVELTY), found, MOST_NOVELTY)
        return op("Where", op("Greater", screened, 1.0), op("Max", screened, found), found)

    def _fit_detector(self, X: Floats, y: Indices, samples: Indices) -> tuple[Detects | None, Floats]:
        return fit_detector(X, y, samples, self.false_alarms, self.random_state)

    def _prepared(self, X: Floats) -> Floats:
        for step in self.steps_:
            X = step.transform(X)
        return X


class SoleClass(BaseEstimator):
    """What stands in a classifier's place where a `Novelty` is the whole model."""

    def fit(self, X: ArrayLike, y: object = None, groups: object = None) -> Self:
        validate_data(self, X)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        return np.ones((len(validate_data(self, X, reset=False)), 1), np.float32)

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        """In linear form, which the sorter runs fastest."""
        return graph.softmax(graph.affine(x, np.zeros((self.n_features_in_, 1))))


def unseen_catch(novelty: Novelty, X: Floats, y: Indices, groups: Indices) -> Floats:
    """For each of three or more classes, the share that is unknown to a refit without that class.

    Many classes are left out a few at a time, which bounds the cost.
    """
    rows = np.delete(np.arange(len(y)), list(novelty.outliers_))
    rows = rows[balanced_rows(y[rows], REFIT_ROWS, novelty.random_state)]
    X, y, groups = X[rows], y[rows], groups[rows]

    def caught(out: Array) -> Array:
        unknown = clone(novelty).fit(X[~out], y[~out], groups[~out]).novelty(X[out]) > 1
        return np.bincount(y[out], unknown, y.max() + 1)

    jobs = [partial(caught, y % MOST_REFITS == turn) for turn in np.unique(y % MOST_REFITS)]
    return np.sum(list(run_jobs(jobs, side_by_side=True)), axis=0) / np.bincount(y)


def _usual_batch(X: Floats, y: Indices, samples: Indices, held_out: Floats) -> UsualBatch | None:
    tested = np.isfinite(held_out)
    if len(np.unique(samples[tested])) < 2:
        return None
    novelties, counts = [], []
    for index in range(y.max() + 1):
        own = tested & (y == index) if tested[y == index].any() else tested
        steps = min(QUANTILES, int(own.sum()))
        novelties.append(
            np.quantile(held_out[own], (np.arange(steps) + 0.5) / steps, method="hazen").tolist()
        )
        counts.append(independent_count(np.log(held_out[own]), samples[own]))
    rows = np.random.default_rng(0).permutation(len(X))[:MOST_COMPARED]
    others = np.where(samples[rows, None] == samples[rows], np.inf, distances_between(X[rows]))
    return UsualBatch(
        novelties=novelties,
        samples=counts,
        scans_per_sample=tested.sum() / independent_count(np.log(held_out[tested]), samples[tested]),
        least_distance=np.quantile(others.min(axis=1), 0.1, method="lower"),
    )
