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


def test_a_class_of_one_sample_trains_in_every_fold_and_is_not_scored():
    X, y, _ = problem(2, 3)
    splits = grouped_folds(y, np.where(y == 1, -1, np.arange(len(y))), 5)
    svm, recalls = SVC(C=COST, gamma=1 / X.shape[1], class_weight="balanced"), np.full(len(y), np.nan)
    for train, test in splits:
        recalls[test] = svm.fit(X[train], y[train]).predict(X[test]) == y[test]
    expected = np.mean([recalls[y == label].mean() for label in (0, 2)])
    assert Fitness(X, y, splits).of(np.arange(X.shape[1])) == pytest.approx(expected)


def test_shared_kernels_and_giving_up_early_change_no_result():
    X, y, splits = problem(1, 3)
    fitness = Fitness(X, y, splits)
    expected = [reference_fitness(X[:, [0, 1, band]], y, splits) for band in range(2, 7)]
    np.testing.assert_allclose(fitness.with_each(np.arange(2), np.arange(2, 7)), expected)
    best = max(combinations(range(7), 4), key=lambda subset: reference_fitness(X[:, subset], y, splits))
    assert tuple(fitness.best_subset(np.array(list(combinations(range(7), 4))))) == best


def test_of_equally_fit_subsets_the_one_with_the_higher_ranks_wins():
    X, y, splits = problem(1, 2)
    X[:, [2, 5, 6]] += 100 * y[:, None]
    found = Fitness(standardised(X), y, splits).best_subset(np.array([[0], [6], [5], [2]]))
    assert list(found) == [6]


@pytest.mark.parametrize("seed", range(8))
def test_swaps_end_where_scoring_every_neighbour_in_full_ends(seed):
    fitness = Fitness(*problem(seed, 3, rows=30, bands=9))
    subsets, ends = list(combinations(range(9), 3)), []
    scores = {subset: round(fitness.of(np.array(subset)), 7) for subset in subsets}
    for start in subsets[0], subsets[-1]:
        best = start
        while (step := max((s for s in subsets if len({*s, *best}) <= 4), key=scores.get)) != best:
            best = step
        ends.append(best)
    found = fitness.best_by_swaps(np.array(subsets), np.array([0, len(subsets) - 1]))
    assert tuple(found) == max(ends, key=scores.get)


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


def test_the_batched_networks_learn_as_separate_plain_ones_do():
    rng = np.random.default_rng(0)
    selection = weighing.initial_selection(3, 6, rng)
    assert np.abs(selection).max() <= 0.5 and np.ptp(np.abs(selection).sum(axis=0)) < 1e-12
    model = weighing.Networks(selection, 3, rng, 1e-3, torch.device("cpu"), torch.float32)
    assert max(layer.abs().max() for layer in model.layers) <= 0.5
    assert all(0.2 < bias.abs().max() <= 0.5 for bias in model.biases)
    start = [part.clone() for part in (*model.layers, *model.biases)]
    batches, y = torch.tensor(rng.normal(size=(6, 3, 12, 6)), dtype=torch.float32), torch.arange(12) % 3
    for x in batches:
        model.step(x, torch.eye(3)[y])
    for network in range(3):
        own = [part[network].clone().requires_grad_() for part in start]
        optimiser = torch.optim.Adam([{"params": own[:4], "weight_decay": weighing.L2}, {"params": own[4:]}])
        for x in batches[:, network]:
            values = x * own[0]
            for weights, bias in zip(own[1:4], own[4:], strict=True):
                values = torch.nn.functional.leaky_relu(values) @ weights + bias
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(values, y).backward()
            optimiser.step()
        for found, expected in zip((*model.layers, *model.biases), own, strict=True):
            torch.testing.assert_close(found[network], expected.detach(), atol=1e-4, rtol=0)


def test_a_set_does_not_depend_on_the_other_counts_asked_for():
    X, y, _ = problem(0, 2, bands=17)
    settings = {"networks": 2, "epochs": 1, "search_at": 6, "stop_at": 8}
    for count, bands in MLPWSR(**settings).choose(X, y, None, [3, 5, 7, 15]).items():
        assert len(bands) == count and list(bands) == list(MLPWSR(count, **settings).fit(X, y).bands_)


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
    monkeypatch.setattr(
        weighing, "band_weights", lambda X, *_, **__: (np.arange(X.shape[1], 0, -1.0)[None], 1)
    )
    monkeypatch.setattr(mlpw_sr, "rank_bands", lambda w, update: updates.append(update) or np.arange(w.size))
    plain = MLPWSR(10, refinement=False, rank_update=False).fit(X, y)
    assert [step.bands for step in plain.history_] == [40, 32, 25, 20, 16, 12, 10] and not any(updates)
    assert MLPWSR(10).fit(X, y).history_[1].bands > 32 and updates[-1]


def test_data_that_cannot_be_validated_is_refused():
    with pytest.raises(InputError, match="second sample"):
        MLPWSR(1).fit(np.eye(4), [0, 0, 1, 1], groups=[0, 0, 1, 1])


def test_the_search_keeps_the_rate_with_the_best_validation_accuracy(monkeypatch):
    X, y, _ = problem(0, 2, bands=12)
    rates = []

    def trained(X, y, split, rate, **_):
        rates.append(rate)
        return np.ones((1, X.shape[1])), -abs(rate - 0.01)

    monkeypatch.setattr(weighing, "band_weights", trained)
    assert MLPWSR(10, learning_rate="search").fit(X, y).learning_rate_ == 0.01
    assert sorted(rates[:4]) == [1e-4, 1e-3, 1e-2, 1e-1] and set(rates[4:]) == {0.01}


def test_with_many_classes_swaps_still_find_the_planted_bands():
    rng = np.random.default_rng(0)
    y, X, planted = np.arange(120) % 12, rng.normal(size=(120, 11)), [1, 4, 5, 9]
    X[:, planted] += 2 * rng.normal(size=(12, 4))[y]
    selector = MLPWSR(stop_at=11).fit(X, y)
    assert list(selector.bands_) == planted and "does not score every set" in selector.caveats_[4]
