import json

import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise import InputError
from bandwise.cli.app import run


@pytest.fixture(scope="module")
def both(make_mixtures):
    table = make_mixtures(80, scans=2)
    table.loc[:59, "fat"] = np.nan
    return bandwise.train(table, value=["protein", "fat"], model="pls")


def test_the_commands_train_predict_and_evaluate(tmp_path, monkeypatch, capsys, make_mixtures):
    def command(line):
        assert run([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    make_mixtures().to_csv("old.csv", index=False)
    (new := make_mixtures(300, seed=1)).to_csv("new.csv", index=False)
    claimed = command("train old.csv --value protein --folds 3 -o m.onnx")["quantities"]["protein"]
    assert claimed["rmse"] == pytest.approx(0.2, rel=0.3)
    assert "good enough for process control" in (tmp_path / "m.html").read_text(encoding="utf-8")

    summary = command("predict m.onnx new.csv -o out.csv")
    out = pd.read_csv("out.csv")
    ends = ["predicted_protein", "low_protein", "high_protein", "is_unknown", "novelty", "reason"]
    assert list(out.columns[3:]) == ends
    assert summary["quantities"]["protein"]["mean"] == pytest.approx(12, abs=0.3)

    found = command("evaluate m.onnx new.csv -o e.html")["quantities"]["protein"]
    assert found["rmse"] == pytest.approx(
        np.sqrt(np.mean((out["predicted_protein"] - new["protein"]) ** 2)), 1e-3
    )
    assert found["covered"] == pytest.approx(
        new["protein"].between(out["low_protein"], out["high_protein"]).mean()
    )
    assert 0.9 <= found["covered"] < 1


def test_each_column_has_its_own_gaps_and_scores(both):
    protein, fat = both.scores.quantities.values()
    assert (protein.samples, fat.samples, both.grouping.count) == (80, 50, 80)
    assert (protein.rmse, fat.rmse) == pytest.approx((0.2, 0.1), rel=0.3)


def test_a_linear_model_names_its_weights(both, make_mixtures):
    spectra, form = make_mixtures(5).iloc[:, 3:].to_numpy(), both.model.linear_form()
    np.testing.assert_allclose(
        (spectra - form.centre) @ form.weights + form.bias, both.model.run(spectra)[0], 1e-4
    )


@pytest.mark.parametrize("options", [{"model": "pls"}, {"model": "ridge", "bands": 6}])
def test_intervals_need_no_validation(make_mixtures, options):
    result = bandwise.train(make_mixtures(150), value="protein", folds=0, **options)
    new = make_mixtures(1000, seed=1)
    out = result.model.predict(new)
    assert result.summary()["quantities"]["protein"]["rmse"] is None
    assert 0.9 <= new["protein"].between(out["low_protein"], out["high_protein"]).mean() <= 0.99


def test_a_value_outside_the_range_is_flagged_and_keeps_its_number(both, make_mixtures):
    out = both.model.predict(make_mixtures(20, protein=(17, 18), seed=1))
    assert out["is_unknown"].all()
    assert out["reason"].str.endswith("outside the calibrated range").all()
    assert out["predicted_protein"].between(16.5, 18.5).all()


def test_limits_reject_rows_and_so_does_doubt(both, make_mixtures):
    new = make_mixtures(30, seed=1).assign(rejected="by hand")
    new.iloc[1, 10] = np.nan
    result = bandwise.predict(both.model, new, reject=["protein<10", "fat>5"])
    out = result.table
    wanted = out["is_unknown"] | (out["predicted_protein"] < 10) | (out["predicted_fat"] > 5)
    assert out["rejected"].equals(wanted)
    assert {"", "gap", "protein<10", "fat>5"} <= set(out["reason"])
    assert (result.summary()["rejected"], out["input_rejected"][0]) == (wanted.sum(), "by hand")


def test_a_gap_has_no_number(both, make_mixtures):
    new = make_mixtures(3, seed=1)
    new.iloc[1, 10] = np.nan
    row = both.model.predict(new).iloc[1]
    assert (row["is_unknown"], row["reason"], row[["predicted_fat", "low_fat"]].isna().all()) == (
        True,
        "gap",
        True,
    )


def test_values_unrelated_to_the_spectra_are_no_better_than_the_mean(make_mixtures):
    """Scans of a sample share its value and little else says so: split over folds, they would score well."""
    table = make_mixtures(40, scans=3).drop(columns=["sample", "fat"])
    table["protein"] = np.random.default_rng(1).normal(12, 1, 40).round(2).repeat(3)
    result = bandwise.train(table, value="protein", model="forest", settings={"trees": 20})
    assert result.grouping.count == 40
    assert "no better than always giving the mean" in result.report()


def test_evaluate_finds_a_bias_under_other_column_names(both, make_mixtures):
    new = make_mixtures(40, seed=1).rename(columns={"protein": "Kjeldahl"})
    new["Kjeldahl"] -= 0.5
    found = bandwise.evaluate(both.model, new, value="FAT,Kjeldahl").scores.quantities
    assert found["protein"].bias == pytest.approx(0.5, abs=0.1)
    assert [name for name, check in found["protein"].checks.items() if not check.passed] == ["bias"]
    assert found["fat"].rmse < 0.15
    assert list(bandwise.evaluate(both.model, new).scores.quantities) == ["fat"]
    with pytest.raises(InputError, match="the model gives protein, fat"):
        bandwise.evaluate(both.model, new, value="Kjeldahl")


def test_reports_show_residuals_by_batch(both, make_mixtures, tmp_path):
    table = make_mixtures().assign(
        day=["3.2.2024", "28.1.2024", ""] + ["3.2.2024", "28.1.2024", "29.1.2024"] * 19
    )
    bandwise.evaluate(both.model, table, tmp_path / "e.html")
    trained = bandwise.train(table, value="fat", model="ridge")
    assert trained.fit.dataset.conditions[0].texts[:3].tolist() == ["2024-02-03", "2024-01-28", ""]
    for page in (trained.report(), (tmp_path / "e.html").read_text(encoding="utf-8")):
        assert "Residuals of fat by" in page


def test_a_wrong_reference_value_heads_the_suspects(make_mixtures):
    from bandwise.training.insights import Insights

    table = make_mixtures()
    table.loc[17, "protein"] += 2
    first = Insights.of(bandwise.train(table, value="protein", model="pls")).suspects.iloc[0]
    assert (first["sample"], first["why"]) == ("s17", "value may be wrong")


def test_a_lab_sheet_as_typed_gives_the_clean_result(tmp_path, make_mixtures):
    table = make_mixtures(40)
    typed = [f"{value} %".replace(".", ",") for value in table["protein"]]
    typed[3:6] = ["n/a", "", "<0,5"]
    table.drop(columns=["protein", "fat"]).to_csv(tmp_path / "scans.csv", index=False)
    pd.DataFrame({"sample": table["sample"], "N, total": typed})[::-1].to_csv(
        tmp_path / "lab.csv", sep=";", index=False
    )
    options = {"labels": tmp_path / "lab.csv", "value": "N, total", "model": "pls"}
    with pytest.raises(
        InputError, match=r"line 7 \(s5 in .*lab.csv\): '<0,5' in the column 'N, total' is a limit"
    ):
        bandwise.train(tmp_path / "scans.csv", **options)
    found = bandwise.train(tmp_path / "scans.csv", censored="omit", **options).scores.quantities["N, total"]
    clean = bandwise.train(table.drop(index=[3, 4, 5]), value="protein", model="pls").scores.quantities[
        "protein"
    ]
    assert (found.rmse, found.unit) == (pytest.approx(clean.rmse, 1e-4), "%")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"label": "protein"}, "looks continuous.*give value= in place of label="),
        (None, {"value": "protein", "label": "sample"}, "label= is for a model of classes"),
        (None, {"value": "protein", "model": "lda"}, "model of quantities"),
        (None, {"value": "protien"}, "protein"),
        (None, {"value": "sample"}, "'s0' in the column 'sample' is not a number"),
        (lambda table: table.assign(fat=3), {"value": "fat"}, "'fat' is 3 throughout"),
        (lambda table: table.assign(fat=np.nan), {"value": "protein,fat"}, "'fat' for 0 spectra"),
        (lambda table: table.head(4), {"value": "fat"}, "needs 6"),
    ],
)
def test_bad_input_gets_a_message(make_mixtures, change, options, message):
    with pytest.raises(InputError, match=message):
        bandwise.train((change or pd.DataFrame)(make_mixtures(30)), **options)


def test_the_fewest_samples_train(make_mixtures):
    assert (
        bandwise.train(make_mixtures(6), value="protein", folds=2).scores.quantities["protein"].samples == 6
    )


@pytest.mark.parametrize(("samples", "asked", "folds"), [(99, None, 10), (100, None, 5), (99, 5, 5)])
def test_a_small_table_has_more_folds(make_mixtures, samples, asked, folds):
    assert bandwise.train(make_mixtures(samples), value="fat", model="ridge", folds=asked).folds == folds


@pytest.mark.parametrize("folds", [0, 3])
def test_failed_scans_spoil_neither_the_calibration_nor_its_intervals(make_mixtures, folds):
    clean, new = make_mixtures(), make_mixtures(100, seed=1)
    spoilt, bands = clean.copy(), clean.filter(regex="nm$").columns
    spoilt.loc[[3, 15, 40], bands] = np.random.default_rng(0).normal(0.4, 0.05, (3, len(bands)))
    results = [
        bandwise.train(table, value="protein", model="pls", folds=folds)
        for table in (clean.drop([3, 15, 40]), spoilt)
    ]
    expected, found = (result.model.predict(new) for result in results)
    np.testing.assert_allclose(found["predicted_protein"], expected["predicted_protein"], atol=1e-3)
    np.testing.assert_allclose(found["high_protein"], expected["high_protein"], atol=0.15)
    assert [one["sample"] for one in results[1].summary()["outliers"]] == ["s3", "s15", "s40"]
    assert results[1].model.predict(spoilt)["is_unknown"][[3, 15, 40]].all()
    if folds:
        assert results[1].scores.quantities["protein"].samples == 60
        assert any("Without those outliers: protein RMSE 0.2" in text for text in results[1].notes)


@pytest.mark.parametrize("is_real", [True, False])
def test_auto_learns_an_outlier_only_if_it_does_no_harm(make_mixtures, monkeypatch, is_real):
    table = make_mixtures()
    if not is_real:
        table.loc[3, "protein"] += 30
    monkeypatch.setattr("bandwise.training.fit.gross_outliers", lambda *_: {3: "odd"})
    result = bandwise.train(table, value="protein", folds=0)
    assert len(result.fit.estimator.held_out_) == len(table) - (not is_real)
    assert "s3" in [one["sample"] for one in result.summary()["outliers"]]
