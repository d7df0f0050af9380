import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import bandwise
from bandwise import InputError
from bandwise.cli.app import run
from bandwise.networks.softmax_layer import SoftmaxLayer
from bandwise.simulate import write_captures

pytest.importorskip("torch")


def features(model, values):
    return model.session.run(["features"], {model.session.get_inputs()[0].name: values})[0].tobytes()


@pytest.fixture(scope="module")
def spectral(make_table):
    options = {"model": "mlp", "preprocess": "snv", "settings": {"max_steps": 60, "width": 0.25}, "folds": 0}
    return bandwise.train(make_table(), label="label", **options).model


def test_a_spectral_network_learns_other_classes_with_the_same_features(spectral, make_table):
    def season(seed):
        table = make_table(("w", "x", "y", "z"), samples=12, scans=2, contrast=0.1, seed=seed)
        return table.assign(**{band: 20 * table[band] for band in table.columns[2:]})

    result = bandwise.finetune(spectral, season(1), label="label", group="sample")
    again = bandwise.finetune(result.model, make_table(seed=3), label="label", folds=0).model
    values = np.random.default_rng(0).uniform(0, 1, (30, 40)).astype(np.float32)
    assert features(spectral, values) == features(result.model, values) == features(again, values)
    onnx.checker.check_model(onnx.load_from_string(again.content), full_check=True)
    assert (result.model.classes, result.grouping.count) == (["w", "x", "y", "z"], 48)
    assert result.scores.accuracy > 0.9

    verdicts = result.model.predict(season(2))
    assert (verdicts["class"] == verdicts["label"]).mean() > 0.85
    assert spectral.predict(season(2))["is_unknown"].all()
    assert result.model.predict(make_table())["is_unknown"].all()


def test_validation_of_random_labels_is_at_chance(spectral, make_table):
    table = make_table(samples=20, scans=3, seed=5)
    table["label"] = np.repeat(np.random.default_rng(0).permutation(["p", "q"] * 30), 3)
    assert bandwise.finetune(spectral, table, label="label", group="sample").scores.accuracy < 0.68


def test_a_spatial_network_learns_other_classes_with_the_same_features(trained, tmp_path, capsys):
    nuts, others = (
        write_captures(tmp_path / str(seed), 4, 64, 128, 24, mixed=True, contrast=3, seed=seed)
        for seed in (1, 2)
    )
    assert run(["finetune", *map(str, [trained, nuts.sheet, "-o", tmp_path / "nuts.onnx"]), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["classes"], summary["groups"]) == (["almond", "hazelnut", "shell"], 4)
    old, new = bandwise.load(trained), bandwise.load(tmp_path / "nuts.onnx")
    tiles = np.random.default_rng(0).uniform(0, 1, (2, 12, 15, 24)).astype(np.float32)
    assert features(old, tiles) == features(new, tiles)
    onnx.checker.check_model(onnx.load_from_string(new.content), full_check=True)
    scores = bandwise.evaluate(new, others.sheet).scores
    assert min(scores.accuracy, summary["accuracy"]) > 0.85
    assert scores.unknown < 0.05
    assert "Frozen features" in (tmp_path / "nuts.html").read_text(encoding="utf-8")


def test_reusing_the_training_data_is_pointed_out(spectral, make_table):
    def flatters(model, table):
        return any(
            "flatter" in note for note in bandwise.finetune(model, table, label="label", folds=0).notes
        )

    old, new = make_table(), make_table(seed=3)
    options = {"model": "ann", "bands": 3, "settings": {"max_steps": 2}, "folds": 0}
    few_bands = bandwise.train(old, label="label", **options).model
    finetuned = bandwise.finetune(spectral, new, label="label", folds=0).model
    for model in (spectral, few_bands, finetuned):
        assert flatters(model, old[::2])
        assert flatters(model, pd.concat([make_table(seed=4), old], ignore_index=True))
        assert not flatters(model, make_table(seed=4))


def test_reusing_one_of_the_training_captures_is_pointed_out(trained, fruit, new_fruit):
    for captures, seen in [(fruit, True), (new_fruit, False)]:
        sheet = captures.sheet.with_name("first.csv")
        pd.read_csv(captures.sheet)[:1].to_csv(sheet, index=False)
        assert any("flatter" in note for note in bandwise.finetune(trained, sheet, folds=0).notes) == seen


def test_what_cannot_be_finetuned_gets_a_message(spectral, trained, make_table):
    table = make_table()
    linear = bandwise.train(table, label="label", model="lda", folds=0).model
    for model, data, options, message in [
        (linear, table, {}, "not a network"),
        (trained, table, {}, "holds single spectra"),
        (spectral, table, {"preprocess": "d1"}, "no option 'preprocess'"),
        (spectral, make_table(bands=20), {}, "1195"),
        (trained, table, {"output": trained}, "input"),
    ]:
        with pytest.raises(InputError, match=message):
            bandwise.finetune(model, data, label="label", **options)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("samples", [1, 10])
def test_the_new_layer_separates_what_a_linear_layer_can(classes, samples, run_graph):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(classes), 100)
    known, new = (np.eye(6)[y] * [1, 50, 1, 9, 0, 0] + rng.normal(7, 0.05, (len(y), 6)) for _ in range(2))
    known[:, 5] = 7
    layer = SoftmaxLayer().fit(known, y, groups=np.arange(len(y)) * samples // 100)
    assert len(layer.candidates_) == (4 if samples > 1 else 0)
    assert (layer.predict(new) == y).all()
    np.testing.assert_allclose(run_graph(layer, new), layer.predict_proba(new), atol=1e-4)


def test_the_new_layer_is_a_balanced_logistic_regression():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(3), [30, 60, 150])
    X = np.eye(5)[y] + rng.normal(size=(len(y), 5))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    untuned = SoftmaxLayer().fit(X, y, groups=y)
    expected = LogisticRegression(class_weight="balanced", tol=1e-8).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(untuned.predict_proba(X), expected, atol=3e-3)


def test_a_few_band_network_keeps_its_filters(make_table):
    options = {"preprocess": "crop:1020-1180", "wavelengths": "1040,1100,1160", "filter_width": 30}
    base = bandwise.train(
        make_table(), label="label", model="ann", settings={"max_steps": 5}, folds=0, **options
    )
    new = bandwise.finetune(base.model, make_table(), label="label", folds=0)
    spectra = bandwise.read(make_table())
    np.testing.assert_allclose(
        new.model.band_map(spectra.axis).apply(spectra.values), base.fit.dataset.values, 1e-5
    )


def test_finetuning_needs_no_torch(trained, new_fruit):
    code = "import sys, bandwise; bandwise.finetune(*sys.argv[1:], folds=0); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, trained, new_fruit.sheet], check=True)
