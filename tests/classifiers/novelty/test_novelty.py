import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import check_estimator

from bandwise.classifiers.novelty import DDSIMCA, Novelty, distances
from bandwise.preprocess import SNV
from bandwise.runtime.graph import Graph

pytestmark = pytest.mark.filterwarnings("error")


def in_graph(model):
    graph = Graph()
    graph.output(
        "novelty", model.add_to_graph(graph, graph.input("spectra", ["n", model.n_features_in_])), ["n"]
    )
    session = onnxruntime.InferenceSession(graph.build().SerializeToString())
    return lambda X: session.run(None, {"spectra": X.astype(np.float32)})[0]


def strangers(X):
    noise = np.random.default_rng(0).normal(size=(50, X.shape[1]))
    flat = np.linspace(0, X.max(), 50)[:, None] * np.ones(X.shape[1])
    return np.vstack([noise, X.mean() + X.std() * noise, flat, X[:50] * 100, X[:50] / 100])


@pytest.fixture(scope="module")
def spectra(make_table):
    def make(**options):
        table = make_table(**options)
        return table.iloc[:, 2:].to_numpy(np.float32, copy=True), table["label"].to_numpy(), table["sample"]

    return make


@pytest.mark.parametrize("bands", [1, 2, 4, 10, 11, 200])
@pytest.mark.parametrize("samples", [5, 60])
def test_new_samples_are_known_and_strangers_are_not(bands, samples, spectra):
    model = Novelty().fit(*spectra(samples=samples, scans=3, bands=bands))
    fresh = spectra(samples=200, bands=bands, seed=1)[0]
    assert (model.novelty(fresh) > 1).mean() < (0.05 if samples > 5 else 0.15)
    assert (model.novelty(strangers(fresh)[0 if bands >= 10 else 150 :]) > 1).all()
    assert_allclose(in_graph(model)(fresh), model.novelty(fresh), atol=5e-3)


@pytest.fixture(scope="module", params=[1, 4, 40])
def both_forms(request, spectra):
    X, y, groups = spectra(bands=request.param)
    model = Novelty().fit(X, y, groups)
    return X[0], (model.novelty, in_graph(model))


@given(st.data())
def test_any_values_give_a_finite_novelty(both_forms, data):
    good, forms = both_forms
    batch = np.vstack([data.draw(arrays(np.float32, (4, len(good)))), good, good, good, good])
    batch[[-4, -3, -2], -1] = np.nan, np.inf, -np.inf
    for form in forms:
        novelty = form(batch)
        assert novelty.shape == (8,)
        assert np.isfinite(novelty).all()
        assert (novelty[~np.isfinite(batch).all(axis=1)] > 1000).all()
        assert novelty[-1] < 1


def test_a_brighter_lamp_is_known_but_a_new_peak_is_not(spectra):
    X, y, groups = spectra(samples=40)
    model = Novelty().fit(X, y, groups)
    assert (model.novelty(X * 1.25) > 1).mean() < 0.05
    assert (model.novelty(X + 0.05 * (np.arange(40) == 12)) > 1).all()


def test_a_rare_and_noisy_class_is_known(spectra):
    def with_rare(count, seed):
        X = spectra(samples=400, seed=seed)[0]
        X[:count] = X[:count, ::-1] + np.random.default_rng(seed).normal(0, 0.01, (count, 40))
        return X

    model = Novelty().fit(with_rare(8, 0), np.arange(1200) < 8)
    assert (model.novelty(with_rare(200, 1)[:200]) > 1).mean() < 0.25


def test_failed_scans_in_training_do_not_let_others_in(spectra):
    X, y, groups = spectra(samples=30)
    clean = X.copy()
    X[[0, 1, 40]] = 0.5
    X[[2, 41, 70]] = np.random.default_rng(1).normal(0.5, 0.1, (3, 40))
    assert (Novelty().fit(X, y, groups).novelty(strangers(clean)) > 1).all()


def test_a_dark_class_does_not_let_bright_noise_in(spectra):
    X = spectra(samples=100)[0]
    dark = np.random.default_rng(0).normal(0.02, 5e-4, X.shape)
    model = Novelty().fit(np.vstack([X, dark[:200]]), np.arange(500) < 300)
    assert (model.novelty(dark[200:]) > 1).mean() < 0.05
    assert (model.novelty(strangers(X)[:100]) > 1).all()


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_the_smallest_training_sets_know_themselves(rows, spectra):
    X = spectra()[0][:rows]
    assert (Novelty().fit(X, np.arange(rows)).novelty(X) <= 1).all()


@pytest.mark.parametrize("estimator", [Novelty(), Novelty(cheap=True), DDSIMCA()], ids=repr)
def test_it_is_a_scikit_learn_estimator(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("seed", range(4))
def test_held_out_distances_are_those_of_a_refit(seed):
    rng = np.random.default_rng(seed)
    classes, bands = 1 + seed, 30 if seed % 2 else 6
    y = np.arange(24) % classes
    X = rng.normal(size=(24, bands)) + rng.normal(size=(classes, bands))[y]
    rows, rest = np.arange(5), np.arange(5, 24)
    prototypes = distances.Prototypes(np.argsort(y, kind="stable"), np.bincount(y))
    space, held = distances.fit_space(distances.View("none", (0, bands)), X, y, prototypes, [rows], 0.01)

    def scatter(X, y):
        means = np.array([X[y == index].mean(axis=0) for index in range(classes)])
        return means, (X - means[y]).T @ (X - means[y]) / 24

    ridge = np.linalg.inv(space.whitening @ space.whitening.T) - scatter(X, y)[1]
    means, covariance = scatter(X[rest], y[rest])
    inverse = np.linalg.inv(covariance + ridge)
    squares = cdist(X[rows], X[rest], "mahalanobis", VI=inverse) ** 2
    assert_allclose(held.nearest.T, [squares[:, y[rest] == c].min(axis=1) for c in range(classes)], rtol=1e-6)
    if classes > 1:
        directions = inverse @ (means[1:] - means[0]).T
        inverse = directions @ np.linalg.inv((means[1:] - means[0]) @ directions) @ directions.T
    expected = cdist(X[rows], means, "mahalanobis", VI=inverse) ** 2
    assert_allclose(held.central, np.maximum(expected, space.least_square), rtol=1e-6)


@pytest.mark.parametrize("classes", ["a", "abc"])
@pytest.mark.parametrize("false_alarms", [0.01, 0.05, 0.2])
def test_false_alarms_are_as_asked_on_new_samples(classes, false_alarms, spectra):
    """Each sample has three scans, which would vouch for each other if they were held out singly."""
    fresh = spectra(classes=list(classes), samples=300, seed=99)[0]
    shares = [
        np.mean(
            Novelty(false_alarms)
            .fit(*spectra(classes=list(classes), samples=40, scans=3, seed=seed))
            .novelty(fresh)
            > 1
        )
        for seed in range(6)
    ]
    assert 0.25 * false_alarms < np.mean(shares) < 1.3 * false_alarms + 0.005  # six small fits are noisy


def test_a_class_between_two_known_ones_is_unknown(spectra):
    X, y, groups = spectra(classes=("a", "b"), samples=60, contrast=0.01, bands=100)
    fresh = spectra(classes=("a", "b"), samples=60, contrast=0.01, bands=100, seed=1)[0]
    between = fresh[:60] + (X[60:].mean(axis=0) - X[:60].mean(axis=0)) / 2
    assert (Novelty().fit(X, y, groups).novelty(between) > 1).mean() > 0.9
    assert (Novelty(cheap=True).fit(X, y, groups).novelty(between) > 1).mean() < 0.1


@pytest.mark.parametrize("classes", ["a", "abc"])
@pytest.mark.parametrize("bands", [60, 700])
@pytest.mark.parametrize("recipe", [None, [SNV()]])
def test_the_graph_agrees_on_both_sides_of_the_limit(classes, bands, recipe, spectra):
    X, y, groups = spectra(classes=list(classes), samples=20, bands=bands)
    new = spectra(classes=list("abcde"), bands=bands, seed=1)[0]
    for model in [Novelty(recipe=recipe).fit(X, y, groups), DDSIMCA(recipe=recipe).fit(X)]:
        assert 0 < np.mean(model.novelty(new) > 1) < 1
        assert_allclose(in_graph(model)(new), model.novelty(new), rtol=5e-3, atol=5e-3)


def test_failed_scans_are_named_and_set_no_limit(spectra):
    X, y, groups = spectra(samples=40, bands=100)
    clean, other = X.copy(), spectra(classes=list("vwxyz"), bands=100, contrast=0.2, seed=1)[0][:10]
    X[3], X[50], X[51] = 0.5, X[50] * 100, X[51] / 100
    X[90] += np.random.default_rng(0).normal(0, 0.03, 100)
    X[100:104] = other[:4]
    model = Novelty().fit(X, y, groups)
    expected = {3: "flat", 50: "values too large", 51: "values too small", 90: "noisy"}
    assert model.outliers_ == expected | dict.fromkeys(range(100, 104), "unlike its class")
    assert (model.novelty(other) > 1).all()
    good = np.delete(np.arange(120), list(model.outliers_))
    without = Novelty().fit(clean[good], y[good], groups[good])
    assert without.outliers_ == {}
    assert_allclose(model.novelty(clean), without.novelty(clean), rtol=1e-4)


def test_a_second_kind_within_a_class_is_no_outlier(spectra):
    X, _, groups = spectra(classes=("a", "b"), samples=100, contrast=0.3)
    model = Novelty().fit(X[:115], None, groups[:115])
    assert model.outliers_ == {}
    assert (model.novelty(X[115:]) > 1).mean() < 0.3


def test_dd_simca_follows_its_paper(spectra):
    X, new = spectra(classes=["a"], samples=50)[0].astype(float), spectra(seed=1)[0].astype(float)
    pca = PCA(4).fit(X)

    def both(rows):
        scores = pca.transform(rows)
        residuals = rows - pca.inverse_transform(scores)
        return np.array([np.sum((scores / pca.singular_values_) ** 2, axis=1), np.sum(residuals**2, axis=1)])

    means, degrees = (
        both(X).mean(axis=1),
        np.round(2 * both(X).mean(axis=1) ** 2 / both(X).var(axis=1, ddof=1)),
    )
    expected = (degrees / means) @ both(new) / stats.chi2.ppf(0.95, degrees.sum())
    assert_allclose(DDSIMCA(components=4).fit(X).novelty(new), expected, rtol=1e-3)


def real(folder, name):
    table = pd.read_csv(folder / "tables" / f"{name}.csv", dtype={"label": str})
    return table.iloc[:, 3:].to_numpy(np.float32), *table[["label", "sample", "fold"]].to_numpy().T


@pytest.mark.parametrize("name", ["chickpea", "coffee", "grapes", "mango", "olive-oil", "wine"])
def test_real_tables(name, real_data):
    X, y, groups, fold = real(real_data, name)
    unknown = np.zeros(len(X), dtype=bool)
    for held in (fold == number for number in range(3)):
        model = Novelty().fit(X[~held], y[~held], groups[~held])
        unknown[held] = in_graph(model)(X[held]) > 1
        assert (in_graph(model)(strangers(X)) > 1).all()
    failed = list(Novelty().fit(X, y, groups).outliers_)
    assert len(failed) < 0.04 * len(X)
    assert np.delete(unknown, failed).mean() <= 0.05
    assert pd.Series(unknown).groupby(y).mean().max() < 0.2


def test_strawberry_is_unknown_to_wine_even_at_the_same_level(real_data):
    wine, y, groups, _ = real(real_data, "wine")
    strawberry = real(real_data, "strawberry")[0]
    model = Novelty().fit(wine, y, groups)
    assert (model.novelty(np.vstack([strawberry, strawberry * wine.mean() / strawberry.mean()])) > 1).all()
