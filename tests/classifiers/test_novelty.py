import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from bandwise.classifiers.novelty import Novelty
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
    assert (model.novelty(fresh) > 1).mean() < 0.05
    assert (model.novelty(strangers(fresh)[0 if bands >= 10 else 150 :]) > 1).all()
    assert_allclose(in_graph(model)(fresh), model.novelty(fresh), atol=2e-3)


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
    assert unknown.mean() <= 0.05
    assert pd.Series(unknown).groupby(y).mean().max() < 0.2


def test_strawberry_is_unknown_to_wine_even_at_the_same_level(real_data):
    wine, y, groups, _ = real(real_data, "wine")
    strawberry = real(real_data, "strawberry")[0]
    model = Novelty().fit(wine, y, groups)
    assert (model.novelty(np.vstack([strawberry, strawberry * wine.mean() / strawberry.mean()])) > 1).all()
