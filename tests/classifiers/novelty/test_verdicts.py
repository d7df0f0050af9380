"""Novelty as users meet it: in `train`, `predict` and `evaluate`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise.runtime.shift import SHIFTED


@pytest.fixture(scope="module")
def model(make_table):
    return bandwise.train(make_table(samples=30, scans=2), model="lda", group="sample", folds=0).model


def drifted(table, size):
    table = table.copy()
    table.iloc[:, 2:] += np.random.default_rng(0).normal(0, size, (len(table), 40))
    return table


def test_each_unknown_row_has_its_reason(model, make_table):
    table = make_table(seed=1).iloc[:7].copy()
    values = table.iloc[:, 2:].to_numpy(copy=True)
    values[1, 5], values[2], values[3], values[4] = np.nan, values[2] * 100, values[3] / 100, 0.5
    values[5] += np.random.default_rng(0).normal(0, 0.05, 40)
    values[6] = values[6, ::-1]
    table.iloc[:, 2:] = values
    found = bandwise.predict(model, table).table
    assert list(found.columns[-3:]) == ["p_c", "novelty", "reason"]
    expected = [
        "",
        "gap",
        "values too large",
        "values too small",
        "flat",
        "noisy",
        "unlike the training data",
    ]
    assert found["reason"].tolist() == expected
    assert (found["novelty"] > 1).tolist() == found["is_unknown"].tolist() == [False] + [True] * 6


def test_false_alarms_set_the_limit(model, make_table):
    strict = bandwise.train(
        make_table(samples=30, scans=2), model="lda", group="sample", folds=0, false_alarms=0.3
    )
    fresh = make_table(samples=200, seed=1)
    assert model.predict(fresh)["is_unknown"].mean() < 0.05
    assert 0.1 < strict.model.predict(fresh)["is_unknown"].mean() < 0.4
    with pytest.raises(bandwise.InputError, match=r"false_alarms=5.*0\.05 for 5%"):
        bandwise.train(fresh, false_alarms=5)


def test_outliers_are_all_listed_and_stay_in_the_score(make_table):
    table = make_table(samples=120)
    failed = list(range(0, 360, 20))
    table.iloc[failed, 2:] = np.random.default_rng(0).uniform(0.3, 0.7, (18, 1)) * np.ones(40)
    result = bandwise.train(table, model="lda", folds=2)
    listed = [(row["sample"], row["why"]) for row in result.summary()["outliers"]]
    assert listed == [(f"s{row}", "flat") for row in failed]
    assert result.scores.per_class["spectra"].sum() == 360
    assert any("18 of 360" in text for text in result.notes)
    section = result.report().split("Gross outliers (18)")[1].split("Suspect samples")[0]
    assert all(f">s{row}<" in section for row in failed)


def test_the_report_estimates_the_catch_of_each_class(make_table):
    table = make_table(samples=30)
    twin = make_table(samples=30, seed=1).iloc[:30].assign(label="twin of a")
    page = bandwise.train(pd.concat([table, twin]), model="lda", group="none", folds=2).report()
    rows = page.split("class left out")[1].split("</table>")[0].split("<tr>")[1:]
    caught = [float(row.split("%")[0].rpartition(">")[2]) for row in rows]
    assert max(caught[0], caught[3]) < 20
    assert caught[1:3] == [100, 100]


def test_a_batch_is_shifted_though_most_of_its_scans_pass(model, make_table):
    batch = drifted(make_table(samples=20, seed=1), 5e-4)
    result, scored = bandwise.predict(model, batch), bandwise.evaluate(model, batch)
    assert result.summary()["unknown"] < 0.4
    assert result.summary()["shifted"] is scored.summary()["shifted"] is True
    assert SHIFTED in scored.notes


@pytest.mark.parametrize("seed", range(1, 6))
def test_fresh_batches_are_not_shifted(model, make_table, seed):
    batch = make_table(samples=30, scans=1 + seed % 3, seed=seed)
    assert bandwise.predict(model, batch).shifted is False
    assert bandwise.predict(model, batch[batch["label"] == "b"]).shifted is False


def test_too_few_samples_tell_nothing(model, make_table):
    assert bandwise.predict(model, drifted(make_table(samples=2), 0.01)).shifted is None
    assert bandwise.predict(model, make_table(classes=["z"], samples=1, scans=50)).shifted is None


def test_an_old_model_gives_novelty_but_no_test_of_the_batch():
    paths = sorted(Path(__file__).parents[2].glob("stored/format-1/*.onnx"))
    old = next(model for model in map(bandwise.load, paths) if model.info.window == 1)
    noise = np.random.default_rng(0).normal(size=(30, len(old.axis)))
    result = bandwise.predict(old, bandwise.Spectra(noise, old.axis))
    assert result.summary()["shifted"] is None
    assert set(result.table["reason"]) == {"unlike the training data"}
    assert (result.table["novelty"] > 1).all()
