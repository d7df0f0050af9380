import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_t
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict

from bandwise.selection import FewBand
from bandwise.selection.class_shapes import DEGREES, POOLED_ROWS
from bandwise.selection.few_band import (
    REDUNDANT,
    SETTINGS,
    ClassDensities,
    KernelFeatures,
    distinct,
    held_out,
    squared_error,
)
from bandwise.validation.splits import grouped_folds


def rings(rows, seed):
    """Classes that no plane parts, under a brightness that dwarfs them."""
    rng = np.random.default_rng(seed)
    y, angle = np.arange(rows) % 2, rng.uniform(0, 2 * np.pi, rows)
    radius = 1 + 2 * y + rng.normal(0, 0.2, rows)
    detail = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), np.zeros(rows)])
    return (0.5 + 0.001 * detail + rng.normal(0, 0.1, (rows, 1))).astype(np.float32), y


def test_it_learns_curved_boundaries_and_saves(run_graph):
    model, (X, y) = FewBand().fit(*rings(600, 0)), rings(300, 1)
    assert model.score(X, y) > 0.97
    np.testing.assert_allclose(run_graph(model, X), model.predict_proba(X), atol=1e-3)
    assert sum(candidate.weight for candidate in model.candidates_) == 1


def test_its_validation_equals_refitting_kernel_ridge_on_each_fold():
    X, y = rings(80, 0)
    splits, (gamma, ridge) = grouped_folds(y, np.arange(80) // 4, 5), SETTINGS[0]
    white, targets = KernelFeatures.of(X, y, gamma, 0).whiten(X), np.eye(2)[y] - 0.5
    predicted = cross_val_predict(KernelRidge(ridge, kernel="rbf", gamma=1), white, targets, cv=splits)
    assert squared_error(*held_out(X, y, splits, 0)) == pytest.approx(
        2 * np.mean((predicted - targets) ** 2), rel=0.02
    )


@given(st.integers(0, 999), st.integers(1, 4))
def test_the_centres_kept_span_the_dropped_ones_and_hold_no_copy(seed, bands):
    centres = np.tile(np.random.default_rng(seed).normal(size=(50, bands)), (2, 1))
    kept = distinct(centres)
    cross = rbf_kernel(kept, centres, gamma=1)
    explained = np.sum(cross * np.linalg.solve(rbf_kernel(kept, gamma=1), cross), axis=0)
    assert explained.min() > 1 - 1.01 * REDUNDANT and len(np.unique(kept, axis=0)) == len(kept)


@given(st.integers(0, 999), st.integers(1, 6))
def test_the_class_densities_are_scipys(seed, bands):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(3), [1, 5, 30]))
    points, new = rng.normal(size=(36, bands)) @ rng.normal(size=(bands, bands)), rng.normal(size=(9, bands))
    expected = []
    for own in (points[y == label] for label in range(3)):
        scatter = len(own) * np.cov(own.T, bias=True) if len(own) > 1 else 0
        shape = (scatter + POOLED_ROWS * 0.5 * np.eye(bands)) / (len(own) - 1 + POOLED_ROWS)
        expected.append(multivariate_t(own.mean(axis=0), shape, df=DEGREES).logpdf(new))
    assert np.ptp(ClassDensities.of(points, y, 0.5)(new) - np.transpose(expected)) < 1e-4


def test_rows_that_no_fold_tests_still_train():
    X, y = rings(80, 0)
    scores, truth = held_out(X, y, [(np.arange(70), np.arange(70, 80))], 0)
    assert list(scores.argmax(axis=1)) == list(truth) == list(y[70:])


def test_tight_classes_survive_a_drift_far_beyond_their_own_spread(run_graph):
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    X = (y[:, None] + rng.normal(0, 1e-3, (90, 2))).astype(np.float32)
    model = FewBand().fit(X, y)
    for drift in ([0.2, 0.2], [0.05, -0.05]):
        drifted = X + np.float32(drift)
        assert list(run_graph(model, drifted).argmax(axis=1)) == list(y)


def test_one_spectrum_per_class_is_enough():
    X = np.array([[0, 1], [1, 0], [2, 2]], np.float32)
    assert list(FewBand().fit(X, ["a", "b", "c"]).predict(X + 0.01)) == ["a", "b", "c"]
