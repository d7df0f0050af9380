import pytest

import bandwise
from bandwise import InputError
from bandwise.regressors import REGRESSORS
from bandwise.simulate.tables import spectra_table


def test_select_scores_bands_by_their_error(make_mixtures, tmp_path):
    result = bandwise.select(
        make_mixtures(), tmp_path / "b.csv", value="fat", bands=1, model="ridge", folds=2
    )
    assert result.table()["position"].tolist() == [1200]  # the peak of fat
    assert result.summary()["sets"][0]["rmse"] == pytest.approx(result.table()["rmse"][0], 1e-3)
    assert result.sets[0].scores.main.value < 0.15
    assert "Held-out RMSE" in (tmp_path / "b.html").read_text(encoding="utf-8")


def test_select_compares_the_methods_that_suit_quantities(make_mixtures):
    result = bandwise.select(make_mixtures(), value="protein,fat", method="all", bands=2, folds=0)
    methods = {found.method for found in result.sets}
    assert "exact" in methods
    assert "relieff" not in methods
    assert result.summary()["full_spectrum"] == {"mean_r2": None}


def test_a_few_band_model_needs_those_bands_alone(make_mixtures):
    result, new = (
        bandwise.train(make_mixtures(), value="protein,fat", bands=3, folds=2),
        make_mixtures(seed=1),
    )
    out = result.model.predict(new[[f"{band:g}nm" for band in result.model.axis.values]])
    assert (out["predicted_protein"] - new["protein"]).abs().mean() < 0.3


@pytest.mark.parametrize("model", REGRESSORS)
def test_tune_has_a_space_for_every_regressor(make_mixtures, model):
    result = bandwise.tune(make_mixtures(30), value="protein", model=model, trials=2, folds=0, search_folds=2)
    assert result.trials()["state"].tolist() == ["complete", "complete"]


def test_tune_lowers_the_error(make_mixtures):
    table, space = make_mixtures(), {"components": [1, 2, 5]}
    result = bandwise.tune(table, value="protein", model="pls", space=space, trials=4)
    errors = result.trials().dropna(subset="components").set_index("components")["rmse"]
    assert errors[5] < 0.3 < errors[1]
    assert "share of the values" in result.report()


def test_a_network_learns_a_quantity_and_then_another(make_mixtures):
    pytest.importorskip("torch")
    settings = {"max_steps": 60, "width": 0.1, "depth": 2}
    first = bandwise.train(make_mixtures(), value="protein", model="cnn", settings=settings, folds=2)
    assert first.scores.quantities["protein"].r2 > 0.5
    assert "Calibration for" in first.report()
    second = bandwise.finetune(first.model, make_mixtures(seed=1), value="fat")
    assert second.scores.quantities["fat"].r2 > 0.5
    assert "predicted_fat" in second.model.predict(make_mixtures(3))


def test_thorough_is_refused(make_mixtures):
    with pytest.raises(InputError, match="not for quantities"):
        bandwise.train(make_mixtures(), value="fat", effort="thorough")


@pytest.fixture
def study_file(tmp_path):
    text = (
        'models = "pls"\nbaseline = "ridge"\nrepeats = 1\nsplits = "grouped-folds"\ndetails = "confusion"\n'
    )
    (path := tmp_path / "study.toml").write_text(text + "settings = { components = [1, 5] }")
    return path


def test_a_study_ranks_by_the_least_error_and_resumes(make_mixtures, study_file, tmp_path):
    table = make_mixtures()
    result = bandwise.study(study_file, table, tmp_path / "out", value="protein")
    errors = result.table.query("measure == 'rmse'").set_index("variant")
    alone = bandwise.train(
        table, value="protein", model="pls", folds=5, settings={"components": 1}
    ).scores.main.value
    assert errors["mean"]["pls, components 1"] == pytest.approx(alone, 1e-4)
    assert errors["difference"]["pls, components 1"] == pytest.approx(alone - errors["mean"]["ridge"], 1e-3)
    assert errors["difference_low"]["pls, components 1"] > 0
    assert "pls, components 5 has RMSE 0." in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert bandwise.study(study_file, table, tmp_path / "out", value="protein").new_runs == 0


def test_a_study_of_several_quantities_has_their_mean_r2(make_mixtures, study_file):
    table = make_mixtures()
    table.loc[:19, "fat"] = None
    found = bandwise.study(study_file, table, value="protein,fat").table.set_index("variant")
    alone = bandwise.train(table, value="protein,fat", model="ridge", folds=5).scores.main.value
    assert (set(found["measure"]), found["mean"]["ridge"]) == ({"r2"}, pytest.approx(alone, 1e-4))


def test_values_in_another_unit_are_not_scored():
    table = spectra_table(40, 20, moisture=(8, 16)).to_frame().drop(columns="label")
    percent, milligrams = (table.assign(moisture=table["moisture"] + unit) for unit in (" %", " mg/kg"))
    model = bandwise.train(percent, value="moisture", model="pls", folds=0).model
    with pytest.raises(bandwise.InputError, match="is in mg/kg, but the model gives %"):
        bandwise.evaluate(model, milligrams)
