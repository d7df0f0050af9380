from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_selection import f_regression
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import check_estimator

from bandwise.data import InputError
from bandwise.ridge.gaps import gaps_filled
from bandwise.selection import ANOVA, SELECTORS, Exact, FewBandRegressor
from bandwise.selection.exact import CURVATURE_PENALTY, quadratic_losses
from bandwise.selection.scatter import FAINT

ABLE = [name for name, selector in SELECTORS.items() if "quantities" in selector.tasks]


def problem(seed, bands, columns, rows=40):
    """Correlated bands, and correlated quantities in very different units."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, bands)) @ rng.normal(size=(bands, bands)) + rng.normal(size=(rows, bands))
    y = X @ rng.normal(size=(bands, columns)) + 3 * rng.normal(size=(rows, 1))
    return X.astype(np.float32).astype(float), y * 100.0 ** np.arange(columns)


@given(st.integers(0, 999), st.integers(5, 9), st.integers(1, 4), st.integers(1, 3), st.sampled_from([0, 2]))
def test_the_exact_search_finds_the_most_explained_variance(seed, bands, count, columns, spacing):
    X, y = problem(seed, bands + 2, columns)

    def explained(subset):
        design = np.column_stack([np.ones(len(X)), X[:, subset]])
        return np.mean(1 - np.linalg.lstsq(design, y)[1] / len(y) / y.var(axis=0))

    allowed = [one for one in combinations(range(X.shape[1]), count) if np.all(np.diff(one) >= spacing)]
    found = Exact(count, task="quantities", rerank=False, spacing=spacing).fit(X, y).bands_
    assert tuple(found) in allowed
    slack = 1e-7 if columns == 1 else FAINT / 2  # the second term of −log(1 − x)
    assert explained(found) == pytest.approx(max(map(explained, allowed)), abs=slack)


def test_the_quadratic_loss_is_that_of_refitting_without_each_row():
    X, y = problem(0, 5, 2, rows=25)
    X, y = X - X.mean(axis=0), y - y.mean(axis=0)
    a, b = np.linalg.solve(np.linalg.cholesky(np.cov(X[:, [1, 3]].T, bias=True)), X[:, [1, 3]].T)
    terms = np.column_stack([np.ones(25), a, b, a * a, a * b, b * b])
    penalty, errors = np.diag([0, 0, 0, 1, 1, 1]) * CURVATURE_PENALTY, 0
    for row in range(25):
        rest, values = np.delete(terms, row, axis=0), np.delete(y, row, axis=0)
        errors += (y[row] - terms[row] @ np.linalg.solve(rest.T @ rest + penalty, rest.T @ values)) ** 2
    assert quadratic_losses(X.T, y, np.array([[1, 3]]))[0] == pytest.approx(np.log(errors).mean(), abs=1e-5)


def test_reranking_finds_a_band_that_matters_only_in_a_product():
    X = np.random.default_rng(0).normal(size=(200, 30))
    y = X[:, 4] * (1 + X[:, 20]) + 0.5 * X[:, 11]
    assert list(Exact(2, task="quantities", rerank=False).fit(X, y).bands_) == [4, 11]
    assert list(Exact(2, task="quantities").fit(X, y).bands_) == [4, 20]


@pytest.mark.parametrize("name", ABLE)
def test_each_quantity_gets_its_band_though_no_row_has_both(name):
    X = np.random.default_rng(0).normal(size=(240, 12))
    y = np.column_stack([1000 * X[:, 3], 0.01 * X[:, 8]])
    y[:170, 0] = y[160:, 1] = np.nan
    assert list(SELECTORS[name](2, task="quantities").fit(X, y).bands_) == [3, 8]


def test_thinning_spares_a_scarce_quantity(monkeypatch):
    monkeypatch.setattr(ANOVA, "most_rows", 60)
    X = np.random.default_rng(0).normal(size=(3000, 12))
    y = X[:, [3, 8]].copy()
    y[20:, 1] = np.nan
    assert list(ANOVA(2, task="quantities").fit(X, y).bands_) == [3, 8]


def test_anova_is_the_f_statistic_of_a_regression():
    X, y = problem(0, 8, 1)
    expected = f_regression(X, y[:, 0])[0]
    scores = ANOVA(task="quantities").fit(X, y[:, 0]).scores_
    np.testing.assert_allclose(scores, expected / expected.max(), atol=1e-5)


def test_gaps_are_filled_from_the_spectra_and_values_are_kept():
    X, _ = problem(0, 5, 1, rows=200)
    truth = LinearRegression().fit(X, X[:, :2] + X[:, 3:] + 50).predict(X)
    y = truth.copy()
    y[np.argsort(truth[:, 1])[5:-5:3], 1] = np.nan
    filled = gaps_filled(X, y)
    np.testing.assert_array_equal(filled[~np.isnan(y)], y[~np.isnan(y)])
    np.testing.assert_allclose(filled, truth, atol=1e-3)


@pytest.mark.parametrize(
    ("selector", "y", "message"),
    [
        *(
            (SELECTORS[name](task="quantities"), np.arange(6.0), "cannot choose")
            for name in SELECTORS
            if name not in ABLE
        ),
        (Exact(), np.arange(6) / 2, "task='quantities'"),
        (Exact(task="quantities"), [2, 2, 2, np.nan, 2, 2], "does not vary"),
    ],
)
def test_a_target_that_does_not_suit_is_refused(selector, y, message):
    with pytest.raises(InputError, match=message):
        selector.fit(np.eye(6), y)


def test_the_regressor_learns_a_ratio_of_close_bands_and_saves_it(run_graph):
    rng = np.random.default_rng(0)
    gain, amount = rng.uniform(0.5, 1.5, (2, 400))
    X = gain[:, None] * (1 + np.outer(amount, [0, 0.01, 0.002])) + rng.normal(0, 1e-5, (400, 3))
    y = np.column_stack([100 * amount, gain])
    model = FewBandRegressor().fit(X[:300], np.where(rng.random((300, 2)) < 0.2, np.nan, y[:300]))
    predicted = model.predict(X[300:])
    assert r2_score(y[300:], predicted, multioutput="raw_values").min() > 0.99
    assert LinearRegression().fit(X, y[:, 0]).score(X, y[:, 0]) < 0.95
    np.testing.assert_allclose((run_graph(model, X[300:]) - predicted) / y.std(axis=0), 0, atol=2e-3)


def test_the_regressor_extrapolates_a_linear_quantity_as_least_squares_does():
    X, _ = problem(0, 4, 1, rows=100)
    y = X @ [1, -2, 0, 3] + np.random.default_rng(1).normal(0, 0.01, 100)
    expected = LinearRegression().fit(X, y).predict(5 * X)
    np.testing.assert_allclose(FewBandRegressor().fit(X, y).predict(5 * X), expected, atol=0.2)


def test_the_regressor_is_not_fooled_by_replicates():
    rng, groups = np.random.default_rng(0), np.arange(120) // 4
    X, y = rng.normal(size=(30, 6))[groups] + rng.normal(0, 0.01, (120, 6)), rng.normal(size=30)[groups]
    assert r2_score(y, FewBandRegressor().fit(X, y, groups).held_out_) < 0.3
    assert r2_score(y, FewBandRegressor().fit(X, y).held_out_) > 0.9


@pytest.mark.parametrize(
    "estimator",
    [Exact(1, task="quantities"), SELECTORS["mrmr"](1, task="quantities"), FewBandRegressor()],
    ids=repr,
)
def test_it_passes_the_checks_of_scikit_learn(estimator):
    check_estimator(estimator, on_skip=None)
