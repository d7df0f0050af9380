from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from bandwise.data import Target
from bandwise.studies.analysis import ClassScorer
from bandwise.studies.plan import held_out_share, subsample


def training(y, groups):
    return SimpleNamespace(target=Target(y, y, list(range(y.max() + 1))), groups=groups)


def finished(rows, called):
    return SimpleNamespace(test=rows), {"predicted": called}


def test_folds_are_pooled_and_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 80, p=[0.5, 0.3, 0.2])
    called = np.where(rng.random(80) < 0.6, y, rng.integers(3, size=80))
    folds = [finished(rows, called[rows]) for rows in np.split(rng.permutation(80), [30])]
    assert ClassScorer(training(y, np.arange(80)), 0, 2).measures(folds) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, called),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, called),
            "macro_f1": metrics.f1_score(y, called, average="macro"),
            "kappa": metrics.cohen_kappa_score(y, called),
            "positive_f1": metrics.f1_score(y == 2, called == 2),
        }
    )


@pytest.mark.parametrize(("scans", "repeats"), [(1, 1), (5, 1), (1, 6)])
def test_a_paired_interval_counts_each_sample_once_however_often_it_is_scanned_or_tested(scans, repeats):
    rng = np.random.default_rng(1)
    y = np.arange(300) % 2
    right = rng.random((2, 300)) < [[0.9], [0.75]]
    gaps = right[0] * 1.0 - right[1]
    margin = 1.96 * gaps.std() / np.sqrt(300)
    one, other = (
        [finished(np.arange(300 * scans), np.repeat(np.where(hit, y, 1 - y), scans))] for hit in right
    )
    scorer = ClassScorer(training(np.repeat(y, scans), np.repeat(np.arange(300), scans)), 0, 0)
    difference, low, high = scorer.difference("accuracy", [(one, other)] * repeats)
    assert difference == pytest.approx(gaps.mean())
    assert (difference - low, high - difference) == pytest.approx((margin, margin), rel=0.15)


@pytest.mark.parametrize(("lost", "clear"), [(0, False), (1, False), (3, False), (8, True)])
def test_a_few_disagreements_prove_nothing_as_in_mcnemars_exact_test(lost, clear):
    y, rows = np.arange(20) % 2, np.arange(20)
    pair = [finished(rows, np.where(rows < lost, 1 - y, y))], [finished(rows, y)]
    _, low, high = ClassScorer(training(y, rows), 0, 0).difference("accuracy", [pair])
    assert low < 0 and (high < 0) == clear == (2 * 0.5**lost < 0.05)


@pytest.mark.parametrize(("captures", "clear"), [(2, False), (12, True)])
def test_a_small_gain_is_clear_once_enough_large_captures_agree(captures, clear):
    rows = np.arange(100 * captures)
    y = rows % 2
    pair = [finished(rows, y)], [finished(rows, np.where(rows % 100 < 4, 1 - y, y))]
    difference, low, high = ClassScorer(training(y, rows // 100), 0, 0).difference("accuracy", [pair])
    assert difference == pytest.approx(0.04) and (low > 0) == clear and low > -0.04 and high < 0.05


@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.floats(0.05, 0.95), st.integers(0, 99))
def test_a_held_out_share_keeps_samples_whole_and_every_class_in_training(samples, share, seed):
    classes = np.repeat(np.arange(len(samples)), samples)
    groups = np.repeat(np.arange(len(classes)), np.random.default_rng(seed).integers(1, 4, len(classes)))
    y = classes[groups]
    train, test = held_out_share(y, groups, share, seed)
    assert sorted([*train, *test]) == list(range(len(y)))
    assert not set(groups[train]) & set(groups[test]) and set(y[train]) == set(y)
    for label, count in enumerate(samples):
        assert abs(len(set(groups[test][y[test] == label])) - share * count) <= 2 + 0.03 * count


def test_a_subsample_keeps_whole_samples_and_the_classes_shares():
    groups = np.repeat(np.arange(1000), 2)
    y = np.repeat([0, 1, 2], [1600, 394, 6])
    rows = subsample(training(y, groups), np.arange(2000), 500, 0)
    assert list(np.bincount(y[rows])) == [400, 98, 4] and set(np.bincount(groups[rows])) == {0, 2}
