"""What every regressor promises, on simulated mixtures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge as ReferenceRidge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.utils.estimator_checks import check_estimator

from bandwise.data import InputError
from bandwise.regressors import PLS, REGRESSORS, Auto, LocalPLS, Ridge, linear
from bandwise.regressors.search import band_weights
from bandwise.runtime.graph import Graph

QUICK = {
    "forest": {"trees": 12},
    "svr": {"cost": 10.0, "gamma": 0.05},
    "lwpls": {"components": 6, "width": 1.5},
}


def make(name):
    return REGRESSORS[name](**QUICK.get(name, {}))


def mixtures(rows, bands=50, seed=0, noise=0.002):
    """Spectra of six overlapping peaks, and the amounts of those."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.linspace(0, 1, bands) - np.linspace(0.1, 0.9, 6)[:, None]) / 0.1) ** 2))
    amounts = rng.normal(size=(rows, 6))
    return (0.5 + 0.03 * amounts @ peaks + rng.normal(0, noise, (rows, bands))).astype(np.float32), amounts


def rmse(predicted, true):
    return np.sqrt(np.nanmean((predicted - true) ** 2, axis=0))


def last_tensor(model):
    graph = Graph()
    return model.add_to_graph(graph, graph.input("spectra", ["n", model.n_features_in_]))


@pytest.mark.parametrize("name", REGRESSORS)
def test_it_passes_the_checks_of_scikit_learn(name):
    model = Auto(kernels=0) if name == "auto" else make(name)
    check_estimator(model.set_params(trees=3) if name == "forest" else model, on_skip=None)


@pytest.mark.parametrize("name", REGRESSORS)
def test_columns_with_gaps_are_learned_validated_and_saved(name, run_graph):
    (X, amounts), (new, truth) = mixtures(90), mixtures(200, seed=1)
    units, levels = np.array([1e-3, 500]), np.array([0.02, 1e4])
    Y, truth = amounts[:, [1, 4]] * units + levels, truth[:, [1, 4]] * units + levels
    Y[:20, 0] = Y[70:, 1] = np.nan
    model = make(name).fit(X, Y)
    errors = rmse(model.predict(new), truth)
    assert (errors < (0.5 if name == "forest" else 0.2) * units).all()
    assert np.array_equal(np.isnan(model.held_out_), np.isnan(Y))
    assert rmse(model.held_out_, Y) / errors == pytest.approx([1.15, 1.15], abs=0.45)
    assert_allclose(run_graph(model, new) / units, model.predict(new) / units, atol=1e-3)
    for column in (0, 1):
        assert sum(one.weight for one in model.candidates_ if one.column == column) == pytest.approx(1)
    alone = make(name).fit(X[20:], Y[20:, 0]).predict(new)
    assert_allclose(alone, model.predict(new)[:, 0], atol=0.02 * units[0])


@pytest.mark.parametrize("name", REGRESSORS)
def test_held_out_predictions_never_see_another_scan_of_their_sample(name):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(24), 3)
    X = (rng.normal(size=(24, 40))[groups] + rng.normal(0, 0.05, (72, 40))).astype(np.float32)
    y = rng.normal(size=24)[groups]  # the spectra say nothing of it
    assert rmse(make(name).fit(X, y, groups).held_out_[:, 0], y) > 0.8 * y.std()
    assert rmse(make(name).fit(X, y).held_out_[:, 0], y) < 0.75 * y.std()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", REGRESSORS)
@pytest.mark.parametrize("case", ["constant value", "equal spectra", "three rows", "one band", "one group"])
def test_degenerate_tables_give_finite_models(name, case, run_graph):
    X, amounts = mixtures(3 if case == "three rows" else 12)
    X = {"equal spectra": np.ones_like(X), "one band": X[:, :1]}.get(case, X)
    y = np.full(len(X), 7.0) if case == "constant value" else amounts[:, 0]
    model = make(name).fit(X, y, np.zeros(len(X)) if case == "one group" else None)
    predicted = model.predict(X)
    assert np.abs(predicted - y.mean()).max() <= 2 * np.ptp(y) + 1e-6
    assert_allclose(run_graph(model, X)[:, 0], predicted, atol=2e-3)
    assert np.isnan(model.held_out_).all() == (case == "one group") == (not model.candidates_)


def test_a_column_with_too_few_values_and_a_wrong_setting_are_refused():
    X, Y = mixtures(10)
    Y[2:, 1] = np.nan
    with pytest.raises(InputError, match="Quantity 2 has a value for 2 samples"):
        PLS().fit(X, Y)
    with pytest.raises(InputError, match=r"components=3\.0"):
        PLS(components=3.0).fit(X, Y[:, 0])


@pytest.mark.parametrize(("rows", "unit"), [(30, 1), (80, 1e-6), (80, 1e4)])
def test_pls_has_the_coefficients_and_vip_of_scikit_learn(rows, unit):
    X, amounts = mixtures(rows)
    model = PLS(components=4).fit(X * unit, amounts[:, 2])
    reference = PLSRegression(4, scale=False).fit(X.astype(float), amounts[:, 2])
    assert_allclose(model.coef_ * unit, reference.coef_, atol=1e-4)
    explained = (reference.x_scores_**2).sum(axis=0) * reference.y_loadings_[0] ** 2
    assert_allclose(model.vip_[0] ** 2, 50 * reference.x_weights_**2 @ explained / explained.sum(), atol=1e-4)
    assert last_tensor(model).pending is not None


def test_ridge_equals_scikit_learn_whether_or_not_rows_pass_in_blocks(monkeypatch):
    (X, amounts), groups = mixtures(60), np.arange(60) // 3
    y, values = amounts[:, 0], X.astype(float)
    reference = ReferenceRidge(0.1 * values.var(axis=0).sum()).fit(values, y)
    model = Ridge(penalty=0.1).fit(X, y, groups)
    assert_allclose(model.predict(X), reference.predict(values), atol=1e-6)
    expected = cross_val_predict(reference, values, y, groups=groups, cv=LeaveOneGroupOut())
    assert_allclose(model.held_out_[:, 0], expected, atol=1e-6)
    monkeypatch.setattr(linear, "MOST_DECOMPOSED_ROWS", 50)
    model = Ridge(penalty=0.1).fit(X, y, groups)
    assert_allclose(model.predict(X), reference.predict(values), atol=1e-3)
    assert np.isfinite(model.held_out_).sum() <= 50


def test_local_pls_is_global_when_wide_and_follows_a_curve_when_tuned():
    (X, amounts), (new, truth) = mixtures(200), mixtures(100, seed=1)
    y, truth = np.exp(0.7 * amounts[:, 2]), np.exp(0.7 * truth[:, 2])
    expected = PLSRegression(3, scale=False).fit(X, y).predict(new)
    assert_allclose(LocalPLS(components=3, width=1e6).fit(X, y).predict(new), expected, atol=1e-3)
    assert rmse(LocalPLS().fit(X, y).predict(new), truth) < 0.6 * rmse(PLS().fit(X, y).predict(new), truth)


@pytest.mark.parametrize("rows", [40, 150])
def test_band_weights_find_the_bands_that_matter(rows):
    X = np.random.default_rng(0).normal(size=(rows, 100))
    weights = band_weights(X, X[:, 60:63].sum(axis=1), penalty=10.0)
    assert weights[60:63].min() > 5 * np.median(weights)


def test_learned_band_weights_do_not_flatter_the_held_out_error():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 200)), rng.normal(size=50)
    weighted = [one.rmse for one in Auto(kernels=0).fit(X, y).candidates_ if "weighted" in one.name]
    assert len(weighted) == 6
    assert np.median(weighted) > 0.95 * y.std()


def curved(amounts):
    return amounts[:, 1] + 0.5 * amounts[:, 3] ** 2


@pytest.mark.parametrize("limits", [{}, {"search_rows": 80, "landmarks": 120}])
def test_auto_follows_a_curve_on_all_rows_or_landmarks(limits, run_graph):
    (X, amounts), (new, truth) = mixtures(300), mixtures(200, seed=1)
    model = Auto(**limits).fit(X, curved(amounts))
    assert rmse(model.predict(new), curved(truth)) < 0.15  # no plane does better than 0.7
    assert np.isfinite(model.held_out_).all()
    assert_allclose(run_graph(model, new)[:, 0], model.predict(new), atol=1e-3)


def test_a_kernel_keeps_only_the_landmarks_that_its_quantity_needs():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(-1, 1, (900, 6)), rng.normal(0, 0.05, 900)
    kept = [
        max(len(part.weights) for part in Auto(False, kernels=1, search_rows=500).fit(X, y + noise).parts_)
        for y in (X[:, 0] ** 2, np.sin(2 * X[:, :3]).prod(axis=1) + np.cos(2 * X[:, 3:]).prod(axis=1))
    ]
    assert kept[0] <= 250 < kept[1]


def test_one_mistyped_value_hardly_harms_auto():
    (X, amounts), (new, truth) = mixtures(120), mixtures(200, seed=1)
    y = 12 + amounts[:, 1]
    y[5] *= 10
    errors = [rmse(model.fit(X, y).predict(new), 12 + truth[:, 1]) for model in (Auto(), PLS())]
    assert errors[0] < 0.15
    assert errors[1] > 0.5


def test_rare_high_values_that_are_real_are_not_pulled_in():
    (X, amounts), (new, truth) = mixtures(240), mixtures(1000, seed=1)
    predicted, truth = Auto().fit(X, np.exp(amounts[:, 2])).predict(new), np.exp(truth[:, 2])
    high = (truth > 4) & (truth < 10)
    assert predicted[high].mean() == pytest.approx(truth[high].mean(), rel=0.05)


@pytest.mark.parametrize("name", ["auto", "pls", "ridge"])
def test_a_quantity_that_is_mostly_zero_is_still_found(name):
    X, _ = mixtures(200)
    y = (np.arange(200) % 25 == 0).astype(float)
    X[:, 20:23] += 0.006 * y[:, None]
    found = make(name).fit(X, y).held_out_[:, 0]
    assert found[y > 0].mean() > 4 * found[y == 0].mean() > 0


def test_one_faulty_training_scan_hardly_harms_auto():
    (X, amounts), (new, truth) = mixtures(120), mixtures(200, seed=1)
    clean = rmse(Auto().fit(X, amounts[:, 1]).predict(new), truth[:, 1])
    X[7] = np.random.default_rng(0).uniform(0, 5, 50)
    assert rmse(Auto().fit(X, amounts[:, 1]).predict(new), truth[:, 1]) < 1.5 * clean


def test_auto_keeps_to_one_matrix_or_a_budget():
    X, amounts = mixtures(100)
    Y = np.column_stack([curved(amounts), amounts[:, 0]])
    Y[:30, 1] = np.nan
    tensor = last_tensor(Auto(linear_only=True).fit(X, Y))
    assert tensor.pending.matrix.shape == (50, 2)
    assert tensor.steps in [(), ("snv",)]
    model = Auto(max_cost=10_000).fit(X, Y[:, 0])
    assert model.cost_ <= 10_000 < Auto().fit(X, Y[:, 0]).cost_
    assert any(one.weight and "kernel" in one.name for one in model.candidates_)
    assert Auto(max_cost=1).fit(X, Y[:, 0]).cost_ == 50
