import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from bandwise.validation.metrics import score


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=40))
def test_measures_match_scikit_learn(pairs):
    truth, predicted = np.array([(0, 0), (1, 1), (2, 2), *pairs]).T
    scores = score(truth, predicted, "abc")
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(truth, predicted))
    np.testing.assert_allclose(
        scores.per_class["precision"], metrics.precision_score(truth, predicted, average=None)
    )
    assert scores.per_class["specificity"]["a"] == pytest.approx(
        metrics.recall_score(truth != 0, predicted != 0)
    )


def test_intervals_count_samples_and_not_scans():
    truth = np.arange(100) % 2
    predicted = np.where(np.arange(100) < 20, 1 - truth, truth)
    groups = np.repeat(np.arange(100), 9)
    scanned = score(truth[groups], predicted[groups], "ab", groups).intervals["accuracy"]
    assert scanned == pytest.approx(np.array(stats.binom.interval(0.95, 100, 0.8)) / 100, abs=0.015)
    assert np.ptp(score(truth[groups], predicted[groups], "ab").intervals["accuracy"]) < np.ptp(scanned) / 2


@pytest.mark.parametrize("errors", [0, 1])
def test_few_errors_in_few_samples_is_not_certainty(errors):
    truth = np.arange(12) % 2
    low, _ = score(truth, np.where(np.arange(12) < errors, 1, truth), "ab").intervals["balanced_accuracy"]
    assert low == pytest.approx(stats.binomtest(12 - errors, 12).proportion_ci().low)


def test_a_class_that_was_never_tested_is_in_no_average():
    scores = score(np.array([0, 0, 1, 1]), np.array([0, 2, 1, 1]), "abc")
    assert scores.balanced_accuracy == 0.75
    assert scores.summary()["per_class"]["c"]["sensitivity"] is None
