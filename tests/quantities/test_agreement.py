import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import r2_score, root_mean_squared_error

from bandwise.report.quantity_verdict import how_good
from bandwise.validation.agreement import agreement, iso_checks, margins
from bandwise.validation.splits import grouped_folds


def scored(measured, predicted, groups=None):
    rows = np.arange(len(measured))
    return agreement(rows, measured, predicted, rows if groups is None else groups)


def drawn(count, seed=0, error=0.5):
    rng = np.random.default_rng(seed)
    predicted = rng.normal(12, 2, count)
    return predicted + rng.normal(0, error, count), predicted


def test_figures_match_their_references():
    measured, predicted = drawn(50)
    predicted = 0.9 * predicted + 1.5
    found, residuals = scored(measured, predicted), predicted - measured
    assert found.rmse == pytest.approx(root_mean_squared_error(measured, predicted))
    assert found.r2 == pytest.approx(r2_score(measured, predicted))
    assert found.bias == pytest.approx(residuals.mean())
    assert found.sep == pytest.approx(residuals.std(ddof=1))
    assert found.slope == pytest.approx(stats.linregress(predicted, measured).slope)
    assert found.rpd == pytest.approx(measured.std(ddof=1) / residuals.std(ddof=1))


def test_intervals_hold_the_true_figures():
    true = {"rmse": 0.5, "r2": 1 - 0.25 / 4.25, "bias": 0, "sep": 0.5, "slope": 1, "rpd": 4.25**0.5 / 0.5}
    found = [scored(*drawn(25, seed)).intervals for seed in range(150)]
    for name, value in true.items():
        assert 0.9 <= np.mean([one[name][0] <= value <= one[name][1] for one in found]) < 1, name


def test_repeated_scans_do_not_narrow_an_interval():
    measured, predicted = drawn(30)
    once = scored(measured, predicted)
    often = scored(measured.repeat(10), predicted.repeat(10), np.arange(30).repeat(10))
    assert often.intervals["rmse"] == pytest.approx(once.intervals["rmse"])


def test_one_sample_has_an_error_and_no_other_figure():
    found = scored(np.array([5.0]), np.array([5.5]))
    assert (found.summary()["rmse"], found.summary()["r2"], found.summary()["sep"]) == (0.5, None, None)
    assert "too few different values" in how_good("fat", found)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda p: p, "good enough for quality control"),
        (lambda p: p + 1.2, "can tell high values from low ones"),
        (lambda p: p[::-1], "no better than always giving the mean"),
    ],
)
def test_the_verdict_counts_bias_and_chance(change, words):
    measured, predicted = drawn(200)
    assert words in how_good("fat", scored(measured, change(predicted)))


@pytest.mark.parametrize("seed", range(20))
def test_iso_checks_are_the_usual_t_tests(seed):
    measured, predicted = drawn(25, seed)
    predicted = 12.2 + 1.1 * (predicted - 12)
    checks, line = iso_checks(scored(measured, predicted), 0.5, 100), stats.linregress(predicted, measured)
    assert checks["bias"].passed == (stats.ttest_rel(predicted, measured).pvalue >= 0.05)
    assert checks["slope"].high == pytest.approx(1 + stats.t.ppf(0.975, 23) * line.stderr)
    assert checks["sep"].high == pytest.approx(0.5 * stats.f.ppf(0.95, 24, 100) ** 0.5)


@pytest.mark.parametrize("count", [8, 30, 400])
def test_margins_cover_new_values(count):
    reaches = [margins(*drawn(count, seed), count, (6, 18)) for seed in range(100)]
    assert 0.94 <= np.mean(2 * stats.norm.cdf(np.array(reaches) / 0.5) - 1) <= 0.985


def test_margins_grow_with_the_errors():
    rng = np.random.default_rng(0)
    predicted = rng.uniform(10, 50, 2000)
    found = margins(predicted * rng.normal(1, 0.1, 2000), predicted, 2000, (10, 50))
    assert found == pytest.approx((1.96, 9.8), rel=0.15)


def test_a_lot_that_alone_holds_the_highest_values_is_tested_too():
    strata, lots = np.repeat([0, 1, 1, 2], 5), np.repeat([0, 1, 2, 3], 5)
    tested = np.concatenate([test for _, test in grouped_folds(strata, lots, 4, keep_strata=False)])
    assert sorted(tested) == list(range(20))
