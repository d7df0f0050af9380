"""The closed forms, against scikit-learn fitted again and again."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.signal import medfilt2d
from scipy.stats import zscore
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.preprocessing import KernelCenterer, normalize
from sklearn.svm import SVC

from bandwise.classifiers.auto import ensemble, margins
from bandwise.classifiers.auto.ensemble import Member, representatives
from bandwise.classifiers.auto.scoring import RidgeModel, Truth, log_softmax
from bandwise.classifiers.auto.search import Refit
from bandwise.ridge.kernels import Shape, Similarities
from bandwise.ridge.parts import Part
from bandwise.ridge.paths import SINGLE_PRECISION_PENALTY, Decomposition, group_blocks, kernel_ridge
from bandwise.ridge.views import STEPS

PENALTIES = np.array([0.01, 5.0])


@given(
    sizes=st.lists(st.integers(1, 4), min_size=4, max_size=8),
    columns=st.sampled_from([2, 40]),
    kernel=st.booleans(),
)
def test_leaving_groups_out_equals_fitting_without_them(sizes, columns, kernel):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X, Y = rng.normal(size=(len(groups), columns)), np.eye(3)[rng.integers(3, size=len(groups))]
    centred = X - X.mean(axis=0)
    decomposition = Decomposition.of_kernel(X @ X.T) if kernel else Decomposition.of_columns(centred)
    path = decomposition.path(PENALTIES, Y.T, group_blocks(groups))
    for place, penalty in enumerate(PENALTIES):
        weights, held_out = path.weights(place), path.held_out[place]
        expected = cross_val_predict(Ridge(penalty), X, Y, groups=groups, cv=LeaveOneGroupOut())
        np.testing.assert_allclose(held_out.T, expected, atol=1e-6)
        slopes = X.T @ weights if kernel else weights
        np.testing.assert_allclose(slopes, Ridge(penalty).fit(X, Y).coef_.T, atol=1e-6)


@given(sizes=st.lists(st.integers(1, 30), min_size=4, max_size=9), penalty=st.sampled_from([1e-4, 0.3]))
def test_one_penalty_gives_what_the_whole_path_does(sizes, penalty):
    rng = np.random.default_rng(0)
    blocks = group_blocks(groups := rng.permutation(np.repeat(np.arange(len(sizes)) - 1, sizes)))
    kernel, Y = rbf_kernel(rng.normal(size=(len(groups), 6))), np.eye(3)[rng.integers(3, size=len(groups))]
    expected = Decomposition.of_kernel(kernel).path(np.array([penalty]), Y.T, blocks)
    path, degrees = kernel_ridge(kernel, penalty, Y.T, blocks)
    values = np.linalg.eigvalsh(KernelCenterer().fit_transform(kernel))
    tolerance = 1e-4 if penalty > SINGLE_PRECISION_PENALTY * values.sum() else 1e-6
    for name in ("intercepts", "explained", "held_out", "means"):
        np.testing.assert_allclose(getattr(path, name), getattr(expected, name), atol=tolerance, err_msg=name)
    np.testing.assert_allclose(path.weights(0), expected.weights(0), atol=tolerance)
    assert degrees == pytest.approx((values / (values + penalty)).sum(), abs=1e-4)


@given(seed=st.integers(0, 100), penalty=st.sampled_from([0.02, 0.1]))
def test_support_vectors_give_the_svm_with_squared_hinge_loss(seed, penalty):
    rng = np.random.default_rng(seed)
    y = np.arange(150) % 2
    kernel = rbf_kernel(rng.normal(size=(150, 3)) + 2 * y[:, None], gamma=0.1)
    truth = Truth.of(y, np.arange(150), 2)
    rows, weights, intercepts = margins.support_vectors(kernel, penalty, truth)
    leads = (kernel[:, rows] @ weights + intercepts) @ [-1, 1] * (2 * y - 1)
    assert len(rows) < 75
    assert np.delete(leads, rows).min() >= margins.LEAST_LEAD - 1e-9
    with patch.multiple(margins, DROPPING_STEPS=15, MOST_STEPS=16):  # until it has settled
        rows, weights, intercepts = margins.support_vectors(kernel, penalty, truth)
    # Its dual is that of an SVM without slack, whose kernel has the penalty on its diagonal.
    svm = SVC(C=1e9, kernel="precomputed", tol=1e-6).fit(kernel + penalty * np.eye(150), y)
    found = (kernel[:, rows] @ weights + intercepts) @ [-1, 1]
    np.testing.assert_allclose(found, svm.decision_function(kernel), atol=1e-2)


@pytest.mark.parametrize(
    ("name", "pieces"),
    [
        ("slope snv", lambda X: [X[:, 3:] - X[:, :-3]]),
        ("median snv", lambda X: [medfilt2d(X, (1, 3))[:, 1:-1]]),
        ("local snv", lambda X: np.split(X, 6, axis=1)),
    ],
)
def test_steps_and_their_saved_forms(run_graph, name, pieces):
    X = np.random.default_rng(0).normal(size=(9, 60)).astype(np.float32)
    expected = np.hstack([zscore(piece, axis=1) for piece in pieces(X)])
    X[0], expected[0] = 2, 0  # a flat spectrum stays flat
    step = STEPS[name]().fit(X)
    np.testing.assert_allclose(step.transform(X), expected, atol=1e-5)
    np.testing.assert_allclose(run_graph(step, X), expected, atol=1e-5)


def test_sums_by_fold_equal_fits_without_the_fold(monkeypatch):
    monkeypatch.setattr("bandwise.ridge.paths.BLOCK_VALUES", 50)
    monkeypatch.setattr("bandwise.ridge.paths.TILE", 2)
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 3)
    X, y = rng.normal(3, 1, (120, 5)), rng.choice(3, 40, p=[0.6, 0.2, 0.2])[groups]
    refit = Refit(X, y, groups, seed=0).folded
    assert (refit.fold.reshape(40, 3) == refit.fold[::3, None]).all()
    path = refit.paths(lambda rows: rows, np.eye(5))(PENALTIES)
    for penalty, held_out in zip(PENALTIES, path.held_out, strict=True):
        expected = cross_val_predict(
            Ridge(penalty), X, np.eye(3)[y], groups=refit.fold, cv=LeaveOneGroupOut()
        )
        np.testing.assert_allclose(held_out.T, expected, atol=1e-6)


@pytest.mark.parametrize("angular", [False, True])
def test_kernels_are_gaussian(angular):
    points = np.random.default_rng(0).normal(size=(20, 6))
    _, kernel = Similarities.to_landmarks(None, np.eye(6), Shape(angular, 0.3), points)
    np.testing.assert_allclose(
        kernel, rbf_kernel(normalize(points) if angular else points, gamma=0.3), atol=1e-5
    )


@given(signal=st.floats(0.5, 8), scale=st.sampled_from([0.5, 1, 5, 300]), classes=st.integers(2, 6))
def test_the_temperature_minimises_the_smoothed_loss(signal, scale, classes):
    labels = np.arange(200) % classes
    truth = Truth.of(labels, np.arange(200), classes)
    scores = (
        scale * signal * (np.random.default_rng(0).normal(size=(classes, 200)) + signal * truth.indicators)
    )

    def loss(factor):
        return -(log_softmax(factor * scores) * truth.smoothed).sum(axis=0) @ truth.row_weights

    best = minimize_scalar(lambda power: loss(np.exp(power)), bounds=(-15, 5))
    assert loss(1 / truth.temperatures(scores[None])[0]) < best.fun + 2e-3


@pytest.mark.parametrize(("shared", "expected"), [(0, 1000), (0.5, 1000 / 3), (1, 200)])
def test_effective_rows_follow_the_design_effect(shared, expected):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    points = shared**0.5 * rng.normal(size=(200, 20))[groups] + (1 - shared) ** 0.5 * rng.normal(
        size=(1000, 20)
    )
    assert Truth.of(groups % 2, groups, 2).effective_rows(points) == pytest.approx(expected, rel=0.1)


def kernel_member(name, held_out, share):
    part = Part(Similarities(None, None, None, None, None), None, None)
    return Member(part, {RidgeModel(name, "raw", part, 1.0, None, held_out, 0.0, 0.0): 1.0}, held_out, share)


@given(copies=st.lists(st.integers(1, 4), min_size=1, max_size=4), most=st.integers(1, 6))
def test_one_of_several_copies_takes_the_share_of_them_all(copies, most):
    truth = Truth.of(np.arange(300) % 3, np.arange(300), 3)
    opinions = log_softmax(np.random.default_rng(0).normal(size=(len(copies), 3, 300)))
    members = [kernel_member(kind, opinions[kind], 1.0) for kind in np.repeat(range(len(copies)), copies)]
    with patch.object(ensemble, "CLOSE_ENOUGH", 0.01):  # so that even the lightest kind is needed
        kept = representatives(members, truth, most)
    shares = {next(iter(member.models)).name: member.share for member in kept}
    assert len(shares) == len(kept) == min(most, len(copies))
    assert sum(shares.values()) == pytest.approx(1)
    if most >= len(copies):
        assert shares == pytest.approx(dict(enumerate(np.divide(copies, sum(copies)))), abs=0.01)
