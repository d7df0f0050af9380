"""Authentication from genuine samples alone."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

import bandwise
from bandwise.classifiers.novelty import DDSIMCA
from bandwise.cli.app import run
from bandwise.preprocess import SNV
from bandwise.simulate import Belt, write_captures


@pytest.fixture(scope="module")
def table(make_table):
    return make_table(samples=25, scans=2)


@pytest.fixture(scope="module")
def trained(table):
    return bandwise.train(table, genuine="B", group="sample", folds=3)


def test_the_genuine_class_is_kept_and_the_rest_is_unknown(trained, make_table):
    fresh = make_table(samples=200, seed=1)
    found = trained.model.predict(fresh)
    assert list(found.columns) == ["label", "sample", "class", "is_unknown", "novelty", "reason"]
    assert set(found["class"][fresh["label"] != "b"]) == {"unknown"}
    assert 0.85 < np.mean(found["class"][fresh["label"] == "b"] == "b") < 1
    summary = trained.summary()
    assert (summary["genuine"], summary["caught"], summary["auc"], summary["false_alarms"]) == (
        "b",
        1,
        1,
        0.05,
    )
    assert [own["spectra"] for own in summary["per_class"].values()] == [50, 50, 50]
    assert "of the others caught" in trained.report()


@pytest.mark.parametrize(
    ("columns", "options", "note"),
    [([], {}, "'b' is the only class"), (["label"], {"genuine": "b"}, "has no labels")],
)
def test_other_rows_change_nothing(trained, table, columns, options, note):
    alone = bandwise.train(
        table[table["label"] == "b"].drop(columns=columns), group="sample", folds=3, **options
    )
    values = table.iloc[:, 2:].to_numpy()
    np.testing.assert_allclose(alone.model.run(values)[1], trained.model.run(values)[1], rtol=1e-3)
    assert (alone.scores.kept, alone.scores.caught) == (trained.scores.kept, None)
    assert any(note in text for text in alone.notes)
    assert "nothing is known of what it would catch" in alone.report()


def test_the_column_that_holds_the_class_is_found(table):
    named = table.rename(columns={"label": "herb"}).assign(day=["x", "y"] * 75)
    assert bandwise.train(named, genuine="c", folds=0).model.info.label == "herb"


def test_a_single_foreign_sample_is_measured(table):
    result = bandwise.train(table.iloc[:52], genuine="a", group="sample", folds=2)
    assert result.scores.per_class.loc["b"].tolist() == [2, 1, 0]


def test_evaluate_counts_what_predict_says(trained, make_table, tmp_path):
    fresh = make_table(classes=("x", "b", "y"), samples=40, seed=1)
    fresh.loc[70:79, "label"] = "look-alike"
    found, foreign = trained.model.predict(fresh), fresh["label"] != "b"
    scores = bandwise.evaluate(trained.model, fresh, tmp_path / "page.html").scores
    assert scores.kept == pytest.approx(1 - found["is_unknown"][~foreign].mean())
    assert scores.caught == pytest.approx(found["is_unknown"][foreign].mean())
    wins = mannwhitneyu(found["novelty"][foreign], found["novelty"][~foreign]).statistic
    assert scores.auc == pytest.approx(wins / (90 * 30))
    assert "most often: &#39;look-alike" in (tmp_path / "page.html").read_text(encoding="utf-8")
    only_foreign = bandwise.evaluate(trained.model, fresh.iloc[:40]).summary()
    assert (only_foreign["kept"], only_foreign["caught"]) == (None, 1)


def test_dd_simca_by_name(table, tmp_path, capsys):
    data, path = tmp_path / "herbs.csv", tmp_path / "m.onnx"
    table.to_csv(data, index=False)
    options = ["--genuine", "a", "--model", "dd-simca", "--set", "components=3", "--preprocess", "snv"]
    assert run(["train", str(data), *options, "--folds", "2", "-o", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["caught"] == 1
    assert "Acceptance plot" in path.with_suffix(".html").read_text(encoding="utf-8")
    values = table.iloc[:50, 2:].to_numpy()
    expected = DDSIMCA(3).fit(SNV().fit_transform(values)).novelty(SNV().fit_transform(values))
    np.testing.assert_allclose(bandwise.load(path).run(values)[1], expected, rtol=1e-2)


def test_outliers_are_named_by_their_own_rows(table):
    spoilt = table.copy()
    spoilt.iloc[61, 2:] = 0.5
    outliers = bandwise.train(spoilt, genuine="b", folds=0).summary()["outliers"]
    assert [(row["sample"], row["why"]) for row in outliers] == [("s30", "flat")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genuine": "d"}, "no class 'd'"),
        ({"model": "dd-simca"}, "Name the one to learn with genuine="),
        ({"genuine": "a", "model": "svm"}, "dd-simca"),
        ({"genuine": "a", "bands": 4}, "wavelengths="),
        ({"genuine": "a", "positive": "b"}, "positive= is for a model of classes"),
        ({"genuine": "a", "value": "sample"}, "is for a model of"),
        ({"genuine": "a", "group": "label"}, "needs two separate samples"),
    ],
)
def test_what_cannot_work_is_refused(table, options, message):
    with pytest.raises(bandwise.InputError, match=message):
        bandwise.train(table, **options)


def test_a_misspelt_class_does_not_make_every_row_genuine(table):
    with pytest.raises(bandwise.InputError, match="no class 'bee'"):
        bandwise.train(table.rename(columns={"label": "herb"}).drop(columns="sample"), genuine="bee")


def test_oregano(real_data):
    herbs = pd.read_csv(real_data / "genuine" / "oregano.csv")
    model = bandwise.train(herbs[herbs["fold"] < 0], label="label", group="sample", folds=0).model
    scores = bandwise.evaluate(model, herbs[herbs["fold"] == 0], group="sample").scores
    assert scores.kept == 1
    assert scores.caught > 0.85


@pytest.mark.parametrize("level", ["object", "pixel"])
def test_captures_of_one_product_reject_the_rest(level, tmp_path):
    trays = write_captures(tmp_path / "good", 6, bands=16, classes=["almond"])
    sheet = pd.read_csv(trays.sheet).drop(columns=["label", "mask"] if level == "object" else "label")
    sheet.to_csv(trays.sheet, index=False)
    options = {"genuine": "almond"} if level == "object" else {}
    result = bandwise.train(trays.sheet, folds=2, **options)
    model = result.model
    assert (model.info.task, model.info.level, model.info.false_alarms) == ("genuine", level, 0.01)
    assert result.scores.kept > 0.9

    belt = Belt(128, 16, ["almond", "hazelnut", "shell"], foreign=0.2, seed=5).capture(320)
    sorter = bandwise.Sorter(model, belt.white, belt.dark)
    records = sorter.push(belt.cube.values) + sorter.flush()
    found = pd.DataFrame(
        [
            (belt.objects[belt.owners[tuple(np.round(one["centre"]).astype(int))] - 1].label, one["class"])
            for one in records
        ],
        columns=["truth", "class"],
    )
    passed = (found["class"] == "almond").groupby(found["truth"]).mean()
    assert passed["almond"] > 0.85
    assert passed["shell"] == passed["foreign"] == 0

    mixed = write_captures(tmp_path / "mixed", 2, bands=16, mixed=True, seed=2)
    assert set(bandwise.predict(model, mixed.sheet).table["class"]) == {"almond", "unknown"}
    accepted = bandwise.evaluate(model, mixed.sheet).scores.per_class["accepted"]
    assert accepted["almond"] > 0.8
    assert accepted["shell"] < 0.1
