import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_predict

from bandwise.selection import FewBand
from bandwise.selection.few_band import SETTINGS, KernelFeatures, validate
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
    assert validate(X, y, splits, 0)[0] == pytest.approx(2 * np.mean((predicted - targets) ** 2), rel=0.02)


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
