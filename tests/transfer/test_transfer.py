"""Whole transfers between simulated instruments."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise.cli.app import run
from bandwise.data import InputError
from bandwise.runtime.sorting.linear import fused_form
from bandwise.training.transfer.methods import METHODS, usable_methods

STORED = sorted((Path(__file__).parents[1] / "stored").glob("format-1/*.onnx"))


def rmse(model, table):
    return np.sqrt(np.mean((model.predict(table)["predicted_fat"] - table["fat"]) ** 2))


def accuracy(model, table):
    return np.mean(model.predict(table)["best_class"] == table["label"])


def unknown(model, table):
    return model.predict(table)["is_unknown"].mean()


def bands(table):
    return table.filter(regex="nm$")


def with_values(table, values, headers=None):
    spectra = pd.DataFrame(np.asarray(values), table.index, headers or list(bands(table)))
    return pd.concat([table.drop(columns=list(bands(table))), spectra], axis=1)


def with_foreign_peak(table):
    return with_values(table, bands(table) + 0.05 * np.exp(-(((np.arange(40) - 30) / 1.5) ** 2)))


@pytest.fixture(scope="module")
def moved(fat):
    return fat.transfer(training=fat.training)


def test_a_calibration_is_about_as_good_as_on_its_own_instrument(fat, moved):
    own = rmse(fat.model, fat.test_old)
    assert rmse(fat.model, fat.test) > 4 * own and moved.unknown_before == 1
    assert rmse(moved.model, fat.test) < 1.3 * own
    verdicts = moved.model.predict(fat.test)
    assert fat.test["fat"].between(verdicts["low_fat"], verdicts["high_fat"]).mean() >= 0.9
    assert verdicts["is_unknown"].mean() < 0.15
    assert unknown(moved.model, with_foreign_peak(fat.test)) > 0.9
    assert 0.7 < moved.model.info.quantities[0].rmse / rmse(moved.model, fat.test) < 2.5
    assert list(moved.methods()["method"]) == list(METHODS)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("lab", ["kinds", "linear_kinds"])
def test_each_method_saves_what_was_validated(method, lab, request):
    lab = request.getfixturevalue(lab)
    result = lab.transfer(method=method, training=lab.training)
    material, blend = result.material, result.comparison.blend
    values = bands(lab.test).to_numpy(np.float32)
    expected = material.link.outputs(blend.scores(material.inputs(values)))
    np.testing.assert_allclose(result.model.run(values)[0], expected, atol=5e-3)
    assert result.model.info.ancestry[0].methods == {method: 1}
    assert result.model.info.linear_steps == lab.model.info.linear_steps
    assert accuracy(result.model, lab.test) > 0.7 or method in ("none", "epo")


@pytest.mark.parametrize("trained", [False, True])
def test_classes_from_five_unlabelled_standards(kinds, trained):
    old, new = (table[::4].drop(columns="label") for table in (kinds.old, kinds.new))
    result = kinds.transfer(old=old, new=new, training=kinds.training if trained else None)
    assert len(old) == 5 and result.scores is None and result.summary()["against"] == "old instrument"
    assert accuracy(result.model, kinds.test) > 0.9 > accuracy(kinds.model, kinds.test)
    assert unknown(result.model, kinds.test) < 0.25
    assert unknown(result.model, with_values(kinds.test, 100 * bands(kinds.test))) == 1


@pytest.mark.parametrize("trained", [False, True])
def test_a_genuine_model_keeps_the_product_and_catches_the_rest(genuine, trained):
    model = genuine.transfer(training=genuine.training if trained else None).model
    assert unknown(genuine.model, genuine.test) == 1
    assert unknown(model, genuine.test) < 0.2
    assert unknown(model, with_foreign_peak(genuine.test)) > 0.9
    assert set(model.predict(genuine.test)["class"]) <= {"a", "unknown"}


def test_the_claim_does_not_come_from_the_choice(fat):
    """New spectra of pure noise: some method fits any few standards by chance, but none predicts."""
    claims = []
    for seed in range(4):
        noise = np.random.default_rng(seed).normal(0.5, 0.02, bands(fat.new).shape)
        result = fat.transfer(new=with_values(fat.new, noise), seed=seed)
        claims.append(result.scores.quantities["fat"].rmse)
    assert np.mean(claims) > fat.new["fat"].std(ddof=0)


def test_a_held_out_standard_is_also_held_out_of_the_training_data(fat, second_instrument):
    old = fat.training[::3]
    material = fat.transfer(
        old=old, new=second_instrument(old), training=fat.training, method="offset"
    ).material
    left = material.training_rows(np.arange(2, len(old)))
    assert set(range(len(fat.training))) - set(left) == {0, 3}


def test_pairs_are_not_pooled_with_fifty_times_as_many_rows(moved):
    material = moved.material
    large = replace(material.training, values=np.tile(material.training.values, (50, 1)))
    assert set(METHODS) - set(usable_methods(replace(material, training=large), "auto")) == {"pool"}
    assert "pool" in usable_methods(replace(material, training=large), "pool")


def test_the_same_instrument_loses_nothing(fat):
    model = fat.transfer(new=fat.old).model
    assert rmse(model, fat.test_old) < 1.05 * rmse(fat.model, fat.test_old)


@pytest.mark.parametrize("lab", ["fat", "linear_kinds"])
@pytest.mark.parametrize("change", ["wavenumbers", "coarser", "absorbance", "percent"])
def test_other_axes_and_signals(lab, change, request):
    def measured(table):
        values, positions = bands(table).to_numpy(), 1000 + 5 * np.arange(40)
        if change == "wavenumbers":
            return with_values(table, values, [f"{1e7 / position:.2f}cm-1" for position in positions])
        if change == "coarser":
            return with_values(table, values[:, 1::2], [f"{position}nm" for position in positions[1::2]])
        return with_values(table, -np.log10(values) if change == "absorbance" else 100 * values)

    lab = request.getfixturevalue(lab)
    result, test = lab.transfer(new=measured(lab.new)), measured(lab.test)
    assert result.model.axis == bandwise.read(test).axis
    assert (change == "absorbance") == any("converts it" in text for text in result.notes)
    assert unknown(result.model, test) < 0.2
    if "fat" in test:
        assert rmse(result.model, test) < 2 * rmse(lab.model, lab.test_old)
    else:
        assert accuracy(result.model, test) > 0.9


@pytest.mark.parametrize("count", [4, 8])
def test_a_linear_model_stays_fused_on_a_camera_with_a_few_wide_bands(linear_kinds, count):
    def camera(table):
        centres = (1000 + 5 * np.arange(40)).reshape(count, -1).mean(axis=1)
        values = bands(table).to_numpy().reshape(len(table), count, -1).mean(axis=2)
        return with_values(table, values, [f"{centre}nm" for centre in centres])

    lab = linear_kinds
    model = lab.transfer(new=camera(lab.new), training=lab.training).model
    assert fused_form(model) is not None and model.constants("novelty.")["basis"].shape[0] == count
    assert accuracy(model, camera(lab.test)) > 0.9 and unknown(model, camera(lab.test)) < 0.15


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_models_of_format_1(path):
    model = bandwise.load(path)
    with np.load(path.with_suffix(".npz")) as recorded:
        values = recorded["values"]
        axis = model.axis if model.info.window > 1 else bandwise.Axis(recorded["axis"], "nm")
    changed = 1.1 * values + 0.05
    old, new = (bandwise.Spectra(own.reshape(-1, len(axis))[:300], axis) for own in (values, changed))
    moved = bandwise.transfer(model, old=old, new=new).model
    assert moved.info.ancestry[0].sha256 == model.sha256 and moved.info.decision == model.info.decision
    assert moved.info.linear_steps == model.info.linear_steps
    if model.info.window > 1:
        before, after = (
            one.session.run(["probabilities"], {"tile": own[None].astype(np.float32)})[0]
            for one, own in ((model, values), (moved, changed))
        )
        assert np.mean(before.argmax(axis=-1) == after.argmax(axis=-1)) > 0.98
    else:
        assert list(moved.predict(new)["best_class"]) == list(model.predict(old)["best_class"])


@pytest.mark.parametrize("trained", [False, True])
def test_labelled_samples_alone_update_a_model(fat, kinds, trained):
    model = fat.transfer(old=None, training=fat.training if trained else None).model
    assert rmse(model, fat.test) < 0.4 * rmse(fat.model, fat.test) and unknown(model, fat.test) < 0.2
    model = kinds.transfer(old=None, training=kinds.training if trained else None).model
    assert accuracy(model, kinds.test) > 0.85 and unknown(model, kinds.test) < 0.2


def test_an_update_does_not_forget_a_class_that_the_new_samples_lack(kinds):
    result = kinds.transfer(old=None, new=kinds.old[kinds.old["label"] != "c"])
    assert any("No new sample is labelled c" in text for text in result.notes)
    assert accuracy(result.model, kinds.test_old) == accuracy(kinds.model, kinds.test_old)


def test_unlabelled_spectra_lose_a_baseline_and_keep_a_real_difference(fat):
    rich = fat.test_old[fat.test_old["fat"] > 15]
    drifted = with_values(rich, bands(rich) + np.linspace(0.02, 0.1, 40))
    result = fat.transfer(old=None, new=drifted.drop(columns="fat"), training=fat.training)
    assert not result.summary()["validated"] and "not validated" in result.report()
    assert rmse(result.model, drifted) < 1.3 * rmse(fat.model, rich) < rmse(fat.model, drifted)
    assert unknown(result.model, drifted) < 0.3


def test_unlabelled_spectra_are_not_corrected_where_that_could_hide_something(fat, genuine):
    adulterated = with_foreign_peak(fat.test_old).drop(columns="fat")
    with pytest.raises(InputError, match="No correction was found"):
        fat.transfer(old=None, new=adulterated, training=fat.training)
    with pytest.raises(InputError, match="could hide a fraud"):
        genuine.transfer(old=None, new=genuine.test.drop(columns="label"), training=genuine.training)
    with pytest.raises(InputError, match="With training=, a cautious correction"):
        fat.transfer(old=None, new=adulterated)


def test_a_failed_scan_does_not_spoil_an_update(fat):
    values = bands(fat.new).to_numpy(copy=True)
    values[4] = np.random.default_rng(0).normal(0.5, 0.05, values.shape[1])
    result = fat.transfer(old=None, new=with_values(fat.new, values))
    without = fat.transfer(old=None, new=fat.new.drop(fat.new.index[4]))
    assert rmse(result.model, fat.test) == pytest.approx(rmse(without.model, fat.test), rel=0.1)
    assert any("look like failed scans" in text for text in result.notes)


def test_training_data_with_rows_that_the_model_never_saw_is_noted(fat, moved):
    result = fat.transfer(training=pd.concat([fat.training, fat.test_old[:3]]), method="offset")
    noted = [any("not exactly what the model" in text for text in one.notes) for one in (moved, result)]
    assert noted == [False, True]


@pytest.fixture(scope="module")
def edited(fat, tmp_path_factory):
    """A table with faults, the same without them, and a model for which rules made one of the other."""
    copies = pd.concat([fat.training[:1].assign(fat=99.0), fat.training[1:2]])
    table = pd.concat([copies, fat.training, fat.test_old[:3]], ignore_index=True).round({"fat": 3})
    table.insert(0, "scan", [f"scan {row}" for row in table.index])
    table.insert(0, "use", [*["no"] * 2, *["yes"] * len(fat.training), *["no"] * 3])
    fixes = tmp_path_factory.mktemp("edits") / "fixes.csv"
    fixes.write_text(f"scan,new_fat,new_scan\nscan 5,{table['fat'][5]},Miller's farm\n")
    cleaned = table[table["use"] == "yes"].copy()
    table.loc[5, "fat"] = 77.0
    model = bandwise.train(table, value="fat", model="pls", folds=0, exclude="use=no", relabel=fixes).model
    return table, cleaned, model


def learned_from(fat, model, training):
    result = bandwise.transfer(model, old=fat.old, new=fat.new, training=training, method="offset")
    return sorted(result.material.training.target.values[:, 0]), " ".join(result.notes)


def test_rows_are_left_out_and_relabelled_as_in_the_models_training(fat, edited):
    table, cleaned, model = edited
    saved_again = table.assign(fat=table["fat"].map("{:.4f}".format))
    for training in (table, table[::-1], saved_again):
        values, notes = learned_from(fat, model, training)
        assert values == pytest.approx(sorted(cleaned["fat"]))
        assert "has 5 rows left out and 1 relabelled" in notes
    values, notes = learned_from(fat, model, cleaned)
    assert values == pytest.approx(sorted(cleaned["fat"])) and "none of which was found" in notes
    with pytest.raises(InputError, match="left out every row"):
        learned_from(fat, model, table[-3:])


def test_rows_and_answers_that_are_newer_than_the_model_are_kept(fat, edited):
    table, cleaned, model = edited
    added = pd.concat([fat.training[:1], fat.test_old[3:5]])
    later, expected = (pd.concat([rows, added], ignore_index=True) for rows in (table, cleaned))
    later.loc[later["scan"] == "scan 5", "fat"] = expected.loc[expected["scan"] == "scan 5", "fat"] = 12.0
    later.loc[len(table) - 1, "fat"] = 13.0  # its spectrum was left out, and stays so
    assert learned_from(fat, model, later)[0] == pytest.approx(sorted(expected["fat"]))


def test_a_model_file_holds_no_relabelled_name(fat, edited, tmp_path):
    assert b"Miller" not in edited[2].content
    table = edited[1].assign(label="pure")
    (tmp_path / "fixes.csv").write_text("scan,new_label\nscan 5,Miller's blend\n")
    model = bandwise.train(
        table, genuine="pure", label="label", folds=0, relabel=tmp_path / "fixes.csv"
    ).model
    assert b"Miller" not in model.content
    dataset = bandwise.transfer(model, old=fat.old, new=fat.new, training=table).material.training
    assert len(dataset.learned(dataset.all_rows)) == len(table) - 1


def test_swapped_instruments_are_refused(fat):
    with pytest.raises(InputError, match="the two look swapped"):
        fat.transfer(old=fat.new, new=fat.old)


def test_the_rule_for_censored_values_holds_for_the_training_data_too(fat):
    training = fat.training.astype({"fat": object})
    training.iloc[0, 0] = "<5"
    result = fat.transfer(training=training, censored="omit", method="offset")
    assert len(result.material.training) == len(training) - 1


def test_a_model_can_be_moved_twice(fat, moved):
    back = bandwise.transfer(moved.model, old=fat.new, new=fat.old).model
    assert [one.sha256 for one in back.info.ancestry] == [fat.model.sha256, moved.model.sha256]
    assert rmse(back, fat.test_old) < 1.5 * rmse(fat.model, fat.test_old)


def test_wrong_requests_are_refused(fat, kinds):
    with pytest.raises(InputError, match=r"method='?pool'? needs the training data"):
        fat.transfer(method="pool")
    with pytest.raises(InputError, match="wiener"):
        fat.transfer(method="weiner")
    with pytest.raises(InputError, match="has a, b, but the model has a, b, c"):
        kinds.transfer(training=kinds.training[kinds.training["label"] != "c"])
    with pytest.raises(InputError, match=r"calls 100% of .* unknown"):
        fat.transfer(training=fat.test)


def test_the_command(fat, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fat.model.save("lab.onnx")
    for name in ("old", "new", "test"):
        getattr(fat, name).to_csv(f"{name}.csv", index=False)
    assert run(["predict", "lab.onnx", "test.csv", "-o", "before.csv"]) == 0
    assert capsys.readouterr().err.count("`transfer`") == 2
    words = ["transfer", "lab.onnx", "--old", "old.csv", "--new", "new.csv", "-o"]
    assert run([*words, "plant.onnx", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["after"]["RMSE of fat"] < summary["before"]["RMSE of fat"] / 3
    assert summary["quantities"]["fat"]["rmse"] >= summary["after"]["RMSE of fat"] * 0.999
    assert any("--training" in text for text in summary["advice"])
    assert "Methods compared" in Path("plant.html").read_text("utf-8")
    assert run(["info", "plant.onnx"]) == 0 and "lab.onnx" in capsys.readouterr().out
    assert run([*words, "lab.onnx"]) == 2 and bandwise.load("lab.onnx").sha256 == fat.model.sha256
