from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

from bandwise.data import InputError
from bandwise.selection import MLPWSR, mlpw_sr
from bandwise.selection.base import standardised
from bandwise.selection.fitness import COST, Fitness
from bandwise.selection.mlpw_sr import rank_bands, taken_back
from bandwise.selection.space import Space
from bandwise.validation.splits import grouped_folds

torch = pytest.importorskip("torch")
weighing = pytest.importorskip("bandwise.selection.weighing")


def problem(seed, classes, rows=90, bands=7):
    rng = np.random.default_rng(seed)
    y = np.sort(np.append(np.arange(5 * classes) % classes, rng.integers(classes, size=rows)))
    X = standardised(rng.normal(size=(len(y), bands)) + 0.7 * rng.normal(size=(classes, bands))[y])
    return X, y, grouped_folds(y, None, 5, seed)


def reference_fitness(X, y, splits):
    svm = SVC(C=COST, gamma=1 / X.shape[1], class_weight="balanced")
    return balanced_accuracy_score(y, cross_val_predict(svm, X, y, cv=splits))


@given(st.integers(0, 999), st.integers(2, 4), st.integers(1, 7))
def test_fitness_equals_scikit_learns_svm(seed, classes, bands):
    X, y, splits = problem(seed, classes)
    one_spectrum = 1 / (classes * np.bincount(y).min())  # a margin within the solvers' tolerance of 0
    expected = reference_fitness(X[:, :bands], y, splits)
    assert Fitness(X, y, splits).of(np.arange(bands)) == pytest.approx(expected, abs=1.01 * one_spectrum)


def test_shared_kernels_and_giving_up_early_change_no_result():
    X, y, splits = problem(1, 3)
    fitness = Fitness(X, y, splits)
    expected = [reference_fitness(X[:, [0, 1, band]], y, splits) for band in range(2, 7)]
    np.testing.assert_allclose(fitness.with_each(np.arange(2), np.arange(2, 7)), expected)
    best = max(combinations(range(7), 4), key=lambda subset: reference_fitness(X[:, subset], y, splits))
    assert tuple(fitness.best_subset(np.arange(7), 4, Space(np.arange(7.0)))) == best


def test_close_neighbours_swap_where_the_lower_holds_its_rank_more_steadily():
    # Band 0 leads on weight by under 5% and is first in one network; band 1 is second in two.
    weights = np.array([[1.0, 0.7, 0.0], [0.85, -0.95, 1.0], [0.9, 1.0, 0.1], [-0.85, 0.9, 1.0]])
    assert list(rank_bands(weights, update=False)) == [0, 1, 2]
    assert list(rank_bands(weights, update=True)) == [1, 0, 2]
    weights[0, 1] = 0.3
    assert list(rank_bands(weights, update=True)) == [0, 1, 2]


def test_a_band_returns_if_both_fit_and_informative():
    fitness, gain = np.array([0.90, 0.91, 0.94, 0.94]), np.array([1.0, 1.0, 0.04, 0.06])
    assert list(taken_back(fitness, gain)) == [False, False, False, True]
    assert not taken_back(np.full(4, 0.9), gain).any()


def test_the_batched_networks_are_separate_plain_ones():
    rng = np.random.default_rng(0)
    selection = weighing.initial_selection(3, 6, rng)
    assert np.abs(selection).max() <= 0.5 and np.ptp(np.abs(selection).sum(axis=0)) < 1e-12
    module, x = weighing.Networks(selection, 2, rng), torch.randn(3, 5, 6)
    for network, (plain, scores) in enumerate(zip(x, module(x).unbind(2), strict=True)):
        values = plain * module.selection[network]
        for weights in module.weights:
            values = torch.nn.functional.leaky_relu(values) @ weights[network]
        torch.testing.assert_close(scores, values, atol=1e-4, rtol=1e-4)


def test_planted_bands_are_found_and_one_run_gives_both_sets():
    rng = np.random.default_rng(0)
    y, X, planted = np.arange(300) % 2, rng.normal(size=(300, 40)), [3, 11, 12, 37]
    X[:, planted] += 1.4 * y[:, None]
    selector = MLPWSR(networks=4, epochs=10, search_at=12)
    sets = selector.choose(X, y, None, [4, 10])
    assert list(sets[4]) == planted and len(sets[10]) == 10 and set(planted) < set(sets[10])
    left = [step.bands for step in selector.history_]
    assert left[0] == 40 and 12 in left and left[-1] == 10 and np.diff(left).max() < 0
    assert list(selector.history_[-1].columns) == list(sets[10])
    assert selector.history_[-1].accuracy > 0.8


def test_each_switch_reaches_its_step(monkeypatch):
    X, y, _ = problem(0, 2, bands=40)
    updates = []
    monkeypatch.setattr(weighing, "band_weights", lambda X, *_: np.arange(X.shape[1], 0, -1.0)[None])
    monkeypatch.setattr(mlpw_sr, "rank_bands", lambda w, update: updates.append(update) or np.arange(w.size))
    plain = MLPWSR(10, refinement=False, rank_update=False).fit(X, y)
    assert [step.bands for step in plain.history_] == [40, 32, 25, 20, 16, 12, 10] and not any(updates)
    assert MLPWSR(10).fit(X, y).history_[1].bands > 32 and updates[-1]


def test_data_that_cannot_be_validated_is_refused():
    with pytest.raises(InputError, match="second sample"):
        MLPWSR(1).fit(np.eye(4), [0, 0, 1, 1], groups=[0, 0, 1, 1])
