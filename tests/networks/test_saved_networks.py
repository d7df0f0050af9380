"""Networks learn, save to ONNX unchanged, and work through the command."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bandwise
from bandwise.cli.app import run
from bandwise.networks import NETWORKS, thorough_rivals
from bandwise.runtime.graph import Graph
from bandwise.runtime.model_file import open_session

pytest.importorskip("torch")

SMALL = ["--set", "width=0.1", "--set", "max_steps=60"]


def arrays(table):
    return table.iloc[:, 2:].to_numpy(np.float32), table["label"].to_numpy()


@pytest.mark.parametrize("name", NETWORKS)
def test_the_default_protocol_learns_from_a_small_table(name, make_table):
    X, y = arrays(make_table(samples=40))
    network = NETWORKS[name](width=0.1, max_steps=100).fit(X[::2], y[::2])
    assert network.score(X[1::2], y[1::2]) > 0.9


def test_the_honey_cnn_finds_a_difference_in_the_last_bands():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 128))
    X[:, -20:] += 2 * y[:, None]
    assert NETWORKS["cnn-bn"](width=0.1, max_steps=150).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.9


@given(
    name=st.sampled_from(sorted(NETWORKS)),
    bands=st.sampled_from([1, 4, 37, 128, 301]),
    settings=st.fixed_dictionaries(
        {
            "protocol": st.sampled_from(["default", "paper"]),
            "activation": st.sampled_from(["relu", "leaky-relu", "elu", "sigmoid", "tanh"]),
            "depth": st.none() | st.integers(1, 9),
            "scaling": st.sampled_from([None, "standard"]),
        }
    ),
    shape=st.fixed_dictionaries(
        {}, optional={"kernel_size": st.integers(1, 6), "dense_layers": st.integers(1, 3)}
    ),
)
def test_the_saved_graph_gives_the_networks_probabilities(run_graph, name, bands, settings, shape):
    X, y = np.random.default_rng(0).normal(3, 1, (24, bands)), np.arange(24) % 3
    shape = shape if name.startswith("cnn") else {}
    network = NETWORKS[name](width=0.05, max_steps=4, precision="float32", **settings, **shape).fit(X, y)
    np.testing.assert_allclose(run_graph(network, X), network.predict_proba(X), atol=2e-5)


@pytest.mark.parametrize("name", ["mlp", "cnn-bn", "cnn-msra"])
def test_probabilities_are_one_dense_layer_after_the_features(name, make_table):
    X, y = arrays(make_table())
    network, graph = NETWORKS[name](width=0.1, max_steps=30).fit(X, y), Graph()
    graph.output("probabilities", network.add_to_graph(graph, graph.input("spectra", ["n", 40])))
    session = open_session(graph.build().SerializeToString(), "the network", threads=1)
    features, probabilities = session.run(["features", "probabilities"], {"spectra": X})
    weights, bias = (values.detach().numpy() for values in network.module_.classifier.parameters())
    odds = np.exp(features @ weights.T + bias)
    np.testing.assert_allclose(probabilities, odds / odds.sum(axis=1, keepdims=True), atol=1e-5)
    np.testing.assert_allclose(probabilities, network.predict_proba(X), atol=1e-4)


def test_rivals_can_share_one_graph(make_table):
    X, y = arrays(make_table())
    graph = Graph()
    x = graph.input("spectra", ["n", 40])
    parts = [rival.set_params(max_steps=2).fit(X, y).add_to_graph(graph, x) for _, rival in thorough_rivals()]
    graph.output("probabilities", graph.op("Mean", *parts))
    session = open_session(graph.build().SerializeToString(), "the network", threads=1)
    assert [output.name for output in session.get_outputs()] == ["probabilities"]


def test_thorough_effort_weighs_networks_and_drops_those_that_do_not_help(make_table, monkeypatch):
    def untrained(**context):
        return [(name, rival.set_params(max_steps=1)) for name, rival in thorough_rivals(**context)]

    monkeypatch.setattr("bandwise.networks.thorough_rivals", untrained)
    result = bandwise.train(make_table(), label="label", effort="thorough", folds=0)
    weights = {candidate.name: candidate.weight for candidate in result.fit.estimator.candidates_}
    assert weights["mlp"] == weights["cnn-msra"] == 0


def test_a_trained_network_reports_says_unknown_and_predicts_without_torch(make_table, tmp_path, capsys):
    table, data, model = make_table(samples=20), tmp_path / "data.csv", tmp_path / "model.onnx"
    table.to_csv(data, index=False)
    options = ["--label", "label", "--model", "cnn-msra", "--folds", "2", "--json", *SMALL]
    assert run(["train", str(data), "-o", str(model), *options]) == 0
    assert json.loads(capsys.readouterr().out)["balanced_accuracy"] > 0.8
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "model.onnx", "model.html"}
    page = model.with_suffix(".html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Network training", "Kernel weights", "Kurtosis"))

    table.iloc[0, 2:] = np.random.default_rng(0).random(40)
    table.to_csv(data, index=False)
    script = "import sys; sys.modules['torch'] = None; from bandwise.cli.app import main; main()"
    subprocess.run(
        [sys.executable, "-c", script, "predict", model, data, "-o", tmp_path / "out.csv"], check=True
    )
    result = pd.read_csv(tmp_path / "out.csv")
    assert result["class"][0] == "unknown"
    assert (result["class"] == result["label"])[1:].mean() > 0.9


def test_a_diverging_run_saves_no_model(make_table, tmp_path, capsys):
    make_table().to_csv(tmp_path / "data.csv", index=False)
    options = ["--label", "label", "--model", "mlp", "--set", "optimiser=sgd", "--set", "learning_rate=1e5"]
    assert run(["train", str(tmp_path / "data.csv"), "-o", str(tmp_path / "model.onnx"), *options]) == 2
    assert "diverged" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == ["data.csv"]


def test_the_help_lists_the_settings(capsys):
    assert run(["train", "--model", "cnn", "--help"]) == 0
    text = capsys.readouterr().out
    names = "depth dense_layers widths activation initialisation batch_norm dropout l2 optimiser schedule"
    assert [name for name in names.split() if name not in text] == []


def test_whitening_lets_a_network_learn_real_chickpeas(real_data):
    table = pd.read_csv(real_data / "tables" / "chickpea.csv")
    X, y, held = table.iloc[:, 3:].to_numpy(), table["label"], table["fold"] == 0
    assert NETWORKS["ann"]().fit(X[~held], y[~held]).score(X[held], y[held]) > 0.9
