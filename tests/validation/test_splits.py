import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data.target import quantile_strata
from bandwise.validation.splits import grouped_folds


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1, max_size=60), st.integers(2, 6))
def test_groups_stay_whole_and_every_class_always_trains(rows, n_folds):
    y, groups = np.array(rows).T
    folds = grouped_folds(y, groups, n_folds)
    tested = [row for _, test in folds for row in test]
    assert len(tested) == len(set(tested))
    for train, test in folds:
        assert len(train) + len(test) == len(y)
        assert not set(groups[train]) & set(groups[test])
        assert set(y[train]) == set(y)


@given(st.lists(st.integers(2, 30), min_size=2, max_size=5), st.integers(0, 9))
def test_classes_are_spread_evenly_and_all_rows_tested(sizes, seed):
    y = np.repeat(np.arange(len(sizes)), sizes)
    counts = np.array(
        [np.bincount(y[test], minlength=len(sizes)) for _, test in grouped_folds(y, None, 5, seed)]
    )
    assert list(counts.sum(axis=0)) == sizes
    assert np.ptp(counts, axis=0).max() <= 1


@pytest.mark.parametrize("decimals", [1, 9])
def test_measurements_are_dealt_by_their_quantiles_and_never_as_they_are(decimals):
    values = np.random.default_rng(0).normal(12, 2, 100).round(decimals)
    with pytest.raises(TypeError, match="quantile_strata"):
        grouped_folds(values, None, 5)
    tests = [test for _, test in grouped_folds(quantile_strata(values), None, 5)]
    assert sorted(np.concatenate(tests)) == list(range(100))
    assert all(abs(values[test].mean() - values.mean()) < 0.6 for test in tests)
