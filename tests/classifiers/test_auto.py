import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bandwise
from bandwise.classifiers import LDA, Auto
from bandwise.classifiers.base import Classifier
from bandwise.runtime.graph import Graph


def arrays(table):
    return (
        table.iloc[:, 2:].to_numpy(np.float32).copy(),
        table["label"].to_numpy(),
        table["sample"].to_numpy(),
    )


def rings(rows, seed):
    """Two classes that no straight line parts."""
    rng = np.random.default_rng(seed)
    y, angle = rng.integers(2, size=rows), rng.uniform(0, 2 * np.pi, rows)
    radius = 1 + y + rng.normal(0, 0.12, rows)
    return np.column_stack([5 + radius * np.cos(angle), 5 + radius * np.sin(angle)]).astype(np.float32), y


def accuracy(model, X, y):
    return balanced_accuracy_score(y, model.predict(X))


def saved(model):
    graph = Graph()
    graph.output(
        "probabilities", model.add_to_graph(graph, graph.input("spectra", ["n", model.n_features_in_]))
    )
    return graph


@pytest.mark.parametrize("bands", [8, 16, 40, 300, 2500])
def test_learns_and_saves_spectra_of_any_length(make_table, run_graph, bands):
    model = Auto().fit(*arrays(make_table(bands=bands, samples=15, scans=2)))
    X, y, _ = arrays(make_table(bands=bands, samples=30, seed=1))
    assert accuracy(model, X, y) > 0.9
    np.testing.assert_allclose(run_graph(model, X), model.predict_proba(X), atol=1e-3)
    assert sum(candidate.weight for candidate in model.candidates_) == pytest.approx(1)
    assert len({candidate.name for candidate in model.candidates_}) == len(model.candidates_)


def test_groups_keep_replicates_from_vouching_for_each_other():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 3)
    X = 5 + rng.normal(size=(60, 100))[groups] + rng.normal(0, 0.01, (180, 100))
    y = (np.arange(60) % 2)[groups]
    for settings in ({}, {"search_rows": 120}):
        grouped, leaky = (Auto(**settings).fit(X, y, given).candidates_[0] for given in (groups, None))
        assert grouped.balanced_accuracy < 0.75
        assert leaky.balanced_accuracy > 0.95


def test_probabilities_come_close_to_the_true_ones():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4400)
    X = rng.normal(size=(4400, 4)) + np.outer(2 * y - 1, [0.8, 0, 0, 0])
    truth = 1 / (1 + np.exp(-1.6 * X[400:, 0]))
    found = Auto().fit(X[:400], y[:400]).predict_proba(X[400:])[:, 1]
    assert log_loss(y[400:], found) < log_loss(y[400:], truth) + 0.03


@pytest.mark.parametrize("search_rows", [1000, 150])
def test_a_rare_class_counts_as_much_as_a_common_one(search_rows):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 0, 1], [570, 30, 1000, 1000])
    X = rng.normal(size=(len(y), 3)) + 2 * y[:, None] * [1, 0, 0]
    predicted = Auto(search_rows=search_rows, landmarks=100).fit(X[:600], y[:600]).predict(X[600:])
    # The best rule finds 0.84 of each class; one that follows the class sizes finds 0.32 of the rare one.
    assert (predicted[:1000] == 0).mean() > 0.72
    assert (predicted[1000:] == 1).mean() > 0.72


def test_ordered_classes_are_not_masked():
    rng = np.random.default_rng(0)
    y = np.tile(np.arange(5), 60)
    X = rng.normal(size=(300, 6)) + 8 * y[:, None] * [1, 0, 0, 0, 0, 0]
    assert accuracy(Auto(linear_only=True).fit(X[:150], y[:150]), X[150:], y[150:]) > 0.97


@pytest.mark.parametrize("settings", [{}, {"search_rows": 100, "landmarks": 60}])
def test_curved_boundaries(settings, run_graph):
    model, (X, y) = Auto(**settings).fit(*rings(300, 0)), rings(300, 1)
    assert accuracy(model, X, y) > 0.97
    np.testing.assert_allclose(run_graph(model, X), model.predict_proba(X), atol=1e-3)


def chessboard(rows, seed):
    X = np.random.default_rng(seed).uniform(0, 4, (rows, 2))
    return X.astype(np.float32), X.astype(int).sum(axis=1) % 2


@pytest.mark.parametrize("settings", [{}, {"search_rows": 300, "landmarks": 150}])
def test_many_small_regions(settings, run_graph):
    model, (X, y) = Auto(**settings).fit(*chessboard(600, 0)), chessboard(1000, 1)
    assert accuracy(model, X, y) > 0.88
    np.testing.assert_allclose(run_graph(model, X), model.predict_proba(X), atol=1e-3)


def test_kernels_keep_only_the_spectra_near_a_boundary(run_graph):
    (X, y), (new, truth) = rings(600, 0), rings(500, 1)
    model = Auto().fit(X, y)
    assert 0 < max(len(part.weights) for part in model.mixture_.parts if not part.linear) < 300
    assert accuracy(model, new, truth) > 0.99
    np.testing.assert_allclose(run_graph(model, new), model.predict_proba(new), atol=1e-3)


def test_a_narrow_range_is_found_in_a_noisy_spectrum():
    rng = np.random.default_rng(0)
    y, X = np.arange(120) % 2, rng.normal(10, 1, (120, 400))
    X[:, 110:190] += 0.25 * y[:, None] * rng.choice([-1, 1], 80)
    assert "bands 101-200" in Auto(kernels=0).fit(X, y).recipe_


def test_neighbouring_narrow_peaks_are_told_apart_on_a_large_table():
    rng = np.random.default_rng(0)
    y, X = np.arange(700) % 2, rng.normal(10, 0.01, (700, 512))
    X[np.arange(700), 100 + y] += 0.1  # the two bands would be averaged into one
    assert accuracy(Auto(preprocess=False).fit(X[:500], y[:500]), X[500:], y[500:]) > 0.99


def test_no_kernel_is_fitted_where_many_rows_leave_no_doubt():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    X = rng.normal(size=(2000, 3)) + 30 * y[:, None]
    model = Auto(search_rows=100).fit(X, y)
    assert all(candidate.name.endswith("linear") for candidate in model.candidates_)
    assert accuracy(model, X, y) == 1


@pytest.mark.parametrize("search_rows", [1000, 100])
@pytest.mark.parametrize("kernels", [1, 2])
def test_the_number_of_kernels_is_capped(kernels, search_rows):
    model = Auto(kernels=kernels, search_rows=search_rows).fit(*rings(200, 0))
    assert 1 <= sum(node.op_type == "Exp" for node in saved(model).build().graph.node) <= kernels


def test_kernel_matrices_are_freed_without_the_garbage_collector():
    X, y = rings(600, 0)
    gc.disable()
    tracemalloc.start()
    try:
        Auto().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert peak < 6 * 8 * len(X) ** 2


def test_rows_beyond_the_search_are_learned_from():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    X = rng.normal(size=(5000, 150)) + 0.17 * y[:, None]
    model = Auto(preprocess=False, kernels=0, search_rows=60).fit(X[:3000], y[:3000])
    reference = LinearDiscriminantAnalysis().fit(X[:3000], y[:3000])
    assert accuracy(model, X[3000:], y[3000:]) > accuracy(reference, X[3000:], y[3000:]) - 0.02


@pytest.mark.parametrize("search_rows", [1000, 30])
@pytest.mark.parametrize("scans", [1, 4])
def test_a_class_with_one_sample_can_be_predicted(make_table, scans, search_rows):
    table = make_table(samples=20, scans=scans, contrast=0.15)
    kept = (table["label"] != "c") | (table["sample"] == "s40")
    model = Auto(search_rows=search_rows).fit(*arrays(table[kept]))
    X, y, _ = arrays(make_table(samples=20, contrast=0.15, seed=1))
    assert accuracy(model, X, y) > 0.9


def test_all_rows_in_one_group(make_table):
    X, y, _ = arrays(make_table())
    assert accuracy(Auto().fit(X, y, np.zeros(len(y))), *arrays(make_table(seed=1))[:2]) > 0.9


def test_flat_spectra_and_constant_bands_do_no_harm(make_table, run_graph):
    (X, y, _), (new, truth, _) = (arrays(make_table(samples=20, seed=seed)) for seed in (0, 1))
    X[:, :5], new[:, :5], X[0] = 0, 0, 0
    model = Auto().fit(X, y)
    assert accuracy(model, new, truth) > 0.9
    new[0], new[1] = 0, -3
    np.testing.assert_allclose(run_graph(model, new), model.predict_proba(new), atol=1e-3)


def test_one_faulty_scan_does_not_spoil_a_linear_model(make_table):
    X, y, _ = arrays(make_table(samples=30, contrast=0.02))
    X[40] = np.random.default_rng(1).normal(0.5, 0.3, X.shape[1])
    new, truth, _ = arrays(make_table(samples=30, contrast=0.02, seed=1))
    assert log_loss(truth, Auto(preprocess=False, kernels=0).fit(X, y).predict_proba(new)) < 0.15


def test_spikes_do_no_harm(make_table):
    rng = np.random.default_rng(0)
    (X, y, _), (new, truth, _) = (
        arrays(make_table(samples=30, bands=120, contrast=0.03, seed=seed)) for seed in (0, 1)
    )
    for values in (X, new):
        values[np.arange(90), rng.integers(120, size=90)] += rng.uniform(1, 3, 90)
    assert accuracy(Auto().fit(X, y), new, truth) > 0.93


def test_a_curved_boundary_that_snv_would_blur():
    rng = np.random.default_rng(1)
    amounts = rng.uniform(-1, 1, (2700, 4))
    peaks = np.exp(-(((np.linspace(0, 1, 100) - np.linspace(0.2, 0.8, 4)[:, None]) / 0.08) ** 2))
    X = 1 + 0.1 * amounts @ peaks + rng.normal(0, 0.001, (2700, 100))
    y = np.digitize(np.sin(3 * amounts[:, 0]) + 2 * amounts[:, 1] * amounts[:, 2], [-0.5, 0.5])
    assert accuracy(Auto().fit(X[:700], y[:700]), X[700:], y[700:]) > 0.83


def test_classes_made_of_clusters(make_table, run_graph):
    (X, y, _), (new, truth, _) = (
        arrays(make_table(classes=list("abcdefgh"), samples=35, bands=60, seed=seed)) for seed in (0, 1)
    )
    model = Auto().fit(X, np.isin(y, list("aceg")))
    assert accuracy(model, new, np.isin(truth, list("aceg"))) > 0.97
    np.testing.assert_allclose(run_graph(model, new), model.predict_proba(new), atol=1e-3)


@given(
    sizes=st.lists(st.integers(1, 8), min_size=2, max_size=5),
    bands=st.sampled_from([1, 2, 3, 5, 16, 17, 48, 50]),
    scans=st.integers(1, 3),
    levels=st.sampled_from([1, 2, 1000]),
    unit=st.sampled_from([1e-6, 1.0, -1.0, 6e4]),
    search_rows=st.sampled_from([20, 1000]),
)
def test_any_table_gives_probabilities_that_the_saved_model_repeats(
    run_graph, sizes, bands, scans, levels, unit, search_rows
):
    y = np.repeat(np.arange(len(sizes)), sizes)
    values = unit * np.random.default_rng(0).integers(levels, size=(len(y), bands)) / levels
    groups = np.repeat(np.arange(len(y)), scans)
    model = Auto(search_rows=search_rows).fit(values[groups], y[groups], groups)
    probabilities = model.predict_proba(values)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
    np.testing.assert_allclose(run_graph(model, values), probabilities, atol=1e-3)


@pytest.mark.parametrize("step", [4, 6, 10, 14])
def test_a_few_bands_are_saved_without_their_rounding_noise(make_table, run_graph, step):
    X, y, groups = arrays(make_table(samples=20, scans=2))
    model = Auto().fit(X[:, ::step], y, groups)
    np.testing.assert_allclose(run_graph(model, X[:, ::step]), model.predict_proba(X[:, ::step]), atol=1e-3)


def test_the_unit_of_the_values_does_not_matter(make_table):
    X, y, _ = arrays(make_table(contrast=0.01))
    new = arrays(make_table(contrast=0.01, seed=1))[0]
    fractions, counts = (Auto().fit(X * unit, y).predict_proba(new * unit) for unit in (1, 4096))
    np.testing.assert_allclose(fractions, counts, atol=1e-3)


def test_own_preprocessing_is_left_alone(make_table):
    names = [candidate.name for candidate in Auto(preprocess=False).fit(*arrays(make_table())).candidates_]
    assert {name.split(":")[0] for name in names} == {"raw", "raw, scaled"}


@pytest.mark.parametrize("search_rows", [1000, 20])
def test_linear_only_saves_one_linear_form(make_table, run_graph, search_rows):
    X, y, groups = arrays(make_table(bands=60))
    model = Auto(linear_only=True, search_rows=search_rows).fit(X, y, groups)
    assert saved(model).linear_steps in {(), ("snv",)}
    np.testing.assert_allclose(run_graph(model, X), model.predict_proba(X), atol=1e-3)
    assert {candidate.name.split(":")[0].split(",")[0] for candidate in model.candidates_} == {"raw", "snv"}
    assert accuracy(model, *arrays(make_table(bands=60, seed=1))[:2]) > 0.9


def multiply_adds(model):
    """What the matrix products of the saved model cost."""
    graph = saved(model).build().graph
    sizes = {constant.name: np.prod(constant.dims) for constant in graph.initializer}
    return sum(sizes[node.input[1]] for node in graph.node if node.op_type == "MatMul")


@pytest.mark.parametrize("search_rows", [1000, 100])
def test_the_cost_cap_holds_in_the_saved_model(search_rows):
    X, y = rings(200, 0)
    free = Auto(search_rows=search_rows).fit(X, y)
    for cap in (free.cost_ // 3, 800, 20):
        model = Auto(max_cost=cap, search_rows=search_rows).fit(X, y)
        assert multiply_adds(model) <= model.cost_ <= cap
        assert (accuracy(model, *rings(200, 1)) > 0.95) == (cap > 20)
    assert Auto(max_cost=1, search_rows=search_rows).fit(X, y).cost_ < 20


class Guess(Classifier):
    """A rival that ignores the spectra, and fails if it is asked about a group it was fitted on."""

    def _fit(self, X, y, groups):
        self.seen_ = set(X[:, 0])

    def _probabilities(self, X):
        assert not self.seen_ & set(X[:, 0])
        return np.full((len(X), len(self.classes_)), 1 / len(self.classes_))


def test_a_useless_rival_stays_out_and_is_tested_on_other_groups(make_table):
    X, y, groups = arrays(make_table(scans=3))
    X[:, 0] = X[::3, 0].repeat(3)
    model = Auto(rivals=[("guess", Guess())]).fit(X, y, groups)
    assert [candidate.weight for candidate in model.candidates_ if candidate.name == "guess"] == [0]
    np.testing.assert_array_equal(model.predict_proba(X), Auto().fit(X, y, groups).predict_proba(X))


def test_a_better_rival_joins_and_is_saved(run_graph):
    rivals = [("lda", LDA()), ("kernels", Auto(preprocess=False))]
    model, (X, y) = Auto(kernels=0, rivals=rivals).fit(*rings(150, 0)), rings(200, 1)
    assert model.candidates_[0].name == "kernels"
    assert sum(candidate.weight for candidate in model.candidates_) == pytest.approx(1)
    assert accuracy(model, X, y) > 0.97
    np.testing.assert_allclose(run_graph(model, X), model.predict_proba(X), atol=1e-3)


# peers.json scores a grouped SVM search over all folds, so one fold gets some slack.
@pytest.mark.parametrize("name", ["chickpea", "coffee", "ethanol", "grapes", "olive-oil"])
def test_real_tables(real_data, run_graph, name):
    table = pd.read_csv(real_data / "tables" / f"{name}.csv", dtype={"label": str})
    peers = pd.read_json(real_data / "tables" / "peers.json")["tables"]
    held = table.pop("fold") == 0
    model, (X, y, _) = Auto().fit(*arrays(table[~held])), arrays(table[held])
    assert accuracy(model, X, y) > peers["svm"][name] - 0.05
    np.testing.assert_allclose(run_graph(model, X), model.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("rows", [400, 2200])
def test_real_pixels(real_data, run_graph, rows):
    """Five kinds of maize and soybean field, beside the best of nine SVMs on the test pixels themselves."""
    folder = real_data / "cubes" / "indian-pines"
    labels = np.asarray(Image.open(folder / "labels.png"))
    kept = np.isin(labels, [2, 3, 10, 11, 12])
    order = np.random.default_rng(0).permutation(kept.sum())
    X, y = (
        np.asarray(bandwise.read(folder / "scene.hdr").values, np.float32)[kept][order],
        labels[kept][order],
    )
    training, (new, truth) = (X[:rows], y[:rows]), (X[-1000:], y[-1000:])
    svms = (
        SVC(C=C, gamma=gamma, class_weight="balanced")
        for C in (10, 100, 1000)
        for gamma in (3e-4, 2e-3, 1e-2)
    )
    peer = max(accuracy(make_pipeline(StandardScaler(), svm).fit(*training), new, truth) for svm in svms)
    model = Auto().fit(*training)
    assert accuracy(model, new, truth) > peer + 0.03
    np.testing.assert_allclose(run_graph(model, new), model.predict_proba(new), atol=1e-3)
