import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import Pipeline

from bandwise.classifiers import GASVM, LDA, PLSDA, SVM, Forest
from bandwise.data import Axis, InputError
from bandwise.preprocess import recipe_steps
from bandwise.runtime.graph import Graph

QUICK = {
    "lda": LDA,
    "pls-da": PLSDA,
    "svm": SVM,
    "ga-svm": lambda: GASVM(components=10, population=6, generations=2),
    "forest": lambda: Forest(trees=30),
}
TUNED = ["lda", "pls-da", "svm", "ga-svm"]
each = pytest.mark.parametrize("name", QUICK)
pytestmark = pytest.mark.filterwarnings("error")


def arrays(table):
    return table.iloc[:, 2:].to_numpy(np.float32), table["label"].to_numpy(), table["sample"].to_numpy()


def blobs(counts, bands, gap, seed=0):
    y = np.repeat(np.arange(len(counts)), counts)
    return (np.random.default_rng(seed).normal(size=(len(y), bands)) + gap * y[:, None]).astype(np.float32), y


@each
@pytest.mark.parametrize("bands", [40, 300])
@pytest.mark.parametrize("scale", [1e-4, 3e4])
def test_learns_raw_spectra_in_any_unit_and_saves_the_same_model(name, bands, scale, make_table, run_graph):
    X, y, groups = arrays(make_table(samples=15, scans=2, bands=bands, contrast=0.08))
    fresh, truth, _ = arrays(make_table(samples=20, bands=bands, contrast=0.08, seed=1))
    model = QUICK[name]().fit(X * scale, y, groups)
    probabilities = model.predict_proba(fresh * scale)
    assert (model.predict(fresh * scale) == truth).mean() > 0.9
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert_allclose(run_graph(model, fresh * scale), probabilities, atol=1e-3)


@each
def test_a_rare_class_is_found(name):
    model = QUICK[name]().fit(*blobs([300, 20], 3, 1.3))
    X, y = blobs([500, 500], 3, 1.3, seed=1)
    # The best possible is 0.87.
    assert balanced_accuracy_score(y, model.predict(X)) > (0.68 if name == "forest" else 0.8)


@each
@pytest.mark.parametrize(
    ("counts", "bands"), [([15, 15, 15], 1), ([10, 10, 1], 20), ([1, 1], 20), ([2, 1], 1)]
)
def test_one_band_and_classes_of_one_sample(name, counts, bands, run_graph):
    X, y = blobs(counts, bands, 12)
    model = QUICK[name]().fit(X, y)
    assert (model.predict(X) == y).all()
    assert_allclose(run_graph(model, X), model.predict_proba(X), atol=1e-3)


@each
def test_spectra_that_never_vary_give_even_odds(name):
    X, y = np.full((20, 6), 0.3), np.arange(20) % 2
    assert_allclose(QUICK[name]().fit(X, y).predict_proba(X), 0.5, atol=0.1)


@each
def test_bad_training_data_is_refused(name):
    X, y = blobs([5, 5], 3, 1)
    with pytest.raises(InputError, match="only one class"):
        QUICK[name]().fit(X, ["a"] * 10)
    with pytest.raises(ValueError, match="continuous"):
        QUICK[name]().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="NaN"):
        QUICK[name]().fit(X * np.nan, y)


@pytest.mark.parametrize("name", TUNED)
def test_tuning_keeps_replicates_together(name):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 3)
    X, y = rng.normal(size=(40, 60))[groups] + rng.normal(0, 0.01, (120, 60)), groups % 2

    def claimed(groups):
        return max(candidate.balanced_accuracy for candidate in QUICK[name]().fit(X, y, groups).candidates_)

    assert claimed(groups) < 0.8
    assert claimed(None) > 0.9


@pytest.mark.parametrize("name", TUNED)
def test_confidence_is_about_the_accuracy(name):
    model = QUICK[name]().fit(*blobs([100, 100, 100], 4, 0.8))
    X, y = blobs([600, 600, 600], 4, 0.8, seed=1)
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(
        (model.predict(X) == y).mean(), abs=0.07
    )


@pytest.mark.parametrize("name", ["lda", "pls-da"])
def test_one_faulty_scan_does_not_flatten_the_probabilities(name):
    (X, y), (new, truth) = (blobs([100, 100], 20, 1.5, seed) for seed in (0, 1))
    X[0] = np.random.default_rng(2).normal(60, 300, 20)
    assert QUICK[name]().fit(X, y).predict_proba(new)[np.arange(200), truth].mean() > 0.85


@pytest.mark.parametrize("name", ["lda", "pls-da"])
def test_linear_models_fold_with_their_recipe(name, make_table):
    X, y, _ = arrays(make_table())
    graph = Graph()
    x = graph.input("spectra", ["n", 40])
    for _, step in (
        Pipeline([*recipe_steps("snv,d1", Axis.numbered(40)), (name, QUICK[name]())]).fit(X, y).steps
    ):
        x = step.add_to_graph(graph, x)
    graph.output("probabilities", x)
    assert graph.linear_steps == ("snv",)


@pytest.mark.parametrize(
    "table",
    ["cantaloupe", "chickpea", "coffee", "ethanol", "grapes", "mango", "olive-oil", "strawberry", "wine"],
)
def test_saved_models_match_on_real_tables(table, real_data, run_graph):
    frame = pd.read_csv(real_data / "tables" / f"{table}.csv", dtype={"label": str})
    X, y, groups = arrays(frame.drop(columns="fold"))
    train = np.random.default_rng(0).permutation(len(X))[:200]
    for name, build in QUICK.items():
        model = build().fit(X[train], y[train], groups[train])
        assert np.abs(run_graph(model, X) - model.predict_proba(X)).max() < 1e-3, name
