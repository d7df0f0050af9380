import json

import numpy as np
import pandas as pd
import pytest

import bandwise
from bandwise.cli.app import run
from bandwise.data import Axis, Cube, InputError, Spectra
from bandwise.selection import SELECTORS
from bandwise.simulate import spectra_table

NAMED = {"label": "label", "group": "sample"}


@pytest.fixture(scope="module")
def spectra():
    return spectra_table(60, 41, 3, replicates=2, planted=[1100, 1400])


@pytest.mark.parametrize("width", [0, 60])
def test_a_band_file_a_full_spectrum_and_a_cube_give_one_result(width, spectra):
    result = bandwise.train(spectra, bands=4, filter_width=width, folds=2, **NAMED)
    model, positions = result.model, spectra.axis.values
    assert len(model.axis) == 4 and result.scores.balanced_accuracy > 0.6
    under = [np.abs(positions - position) <= width / 2 for position in model.axis.values]
    camera = np.column_stack([spectra.values[:, bands].mean(axis=1) for bands in under])
    full = model.predict(spectra).filter(like="p_").to_numpy()
    np.testing.assert_allclose(model.predict(Spectra(camera, model.axis)).filter(like="p_"), full, atol=1e-3)
    np.testing.assert_allclose(result.fit.predict(np.arange(len(spectra))).outputs, full, atol=1e-3)
    spoilt = np.where(np.any(under, axis=0), spectra.values, np.nan)
    np.testing.assert_array_equal(model.predict(Spectra(spoilt, spectra.axis)).filter(like="p_"), full)
    (image,) = bandwise.predict(model, Cube(spectra.values.reshape(12, 10, -1), spectra.axis)).maps.values()
    np.testing.assert_allclose(image.confidence.ravel(), full.max(axis=1), atol=1e-3)


def test_simulated_absorption_bands_are_found(spectra):
    (found,) = bandwise.select(spectra, bands=4, folds=0, **NAMED).sets
    assert {1100, 1400} < set(found.bands.values)


def test_with_random_labels_the_claimed_score_is_at_chance():
    claimed = []
    for seed in range(4):
        noise = spectra_table(40, 60, 2, replicates=2, contrast=0, seed=seed)
        claimed.append(bandwise.train(noise, bands=4, **NAMED).scores.balanced_accuracy)
    assert np.mean(claimed) == pytest.approx(0.5, abs=0.1)


def test_select_claims_what_train_does(spectra):
    options = {
        "bands": 3,
        "folds": 3,
        "spacing": 100,
        "filter_width": 40,
        "search_range": "1000-1600",
        **NAMED,
    }
    (found,), trained = (
        bandwise.select(spectra, model="lda", **options).sets,
        bandwise.train(spectra, model="lda", **options),
    )
    assert found.bands == trained.model.axis
    assert found.scores.balanced_accuracy == trained.scores.balanced_accuracy
    assert (
        np.diff(found.bands.values).min() >= 100
        and 1000 <= found.bands.values[0] < found.bands.values[-1] <= 1600
    )


def test_the_command_writes_bands_a_report_and_json(spectra, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["select", "nuts.csv", "--label", "label"]
    spectra.to_frame().replace("class 1", "<b>$x$").to_csv("nuts.csv", index=False)
    assert run([*command, "--bands", "5,2", "--folds", "2", "--model", "lda", "--json"]) == 0
    summary, table = json.loads(capsys.readouterr().out), pd.read_csv("nuts-bands.csv")
    assert list(table["bands"]) == [2] * 2 + [5] * 5
    assert list(table["position"]) == [band for found in summary["sets"] for band in found["bands"]]
    assert table["share_of_folds"].between(0, 1).all() and summary["full_spectrum"]["accuracy"] > 0.5
    page = (tmp_path / "nuts-bands.html").read_text(encoding="utf-8")
    assert "Accuracy against band count" in page and "<b>$x$" not in page
    assert run([*command, "-o", "nuts.csv"]) == 2
    assert "is an input" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["bands.onnx", "bands.html", "bands", "."])
def test_an_output_that_is_no_csv_is_refused_before_the_data_is_read(name, spectra, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"End the name in \.csv"):
        bandwise.select(spectra, name, label="no such column")
    with pytest.raises(InputError, match=r"End the name in \.csv"):
        bandwise.select(spectra, bands=1, folds=0, **NAMED).save(name)
    assert not list(tmp_path.iterdir())


def test_all_methods_are_set_side_by_side(make_table):
    pytest.importorskip("torch")
    result = bandwise.select(make_table(bands=6), bands=2, method="all", folds=2, model="lda", **NAMED)
    assert [found.method for found in result.sets] == list(SELECTORS)
    assert "Methods side by side" in result.report()


def test_notes_say_what_a_camera_cannot_do():
    rng = np.random.default_rng(0)
    y, X = np.arange(60) % 2, rng.normal(size=(60, 60))
    X[:, 20:23] += 3 * y[:, None]
    data = Spectra(X, Axis(1000 + 2 * np.arange(60), "nm"), pd.DataFrame({"label": y}))
    notes = " ".join(bandwise.select(data, bands=3, folds=0, method="anova", preprocess="snv").notes)
    assert "neighbouring bands" in notes and "snv is computed from the chosen bands alone" in notes
    assert not bandwise.select(data, bands=3, folds=0, method="anova", filter_width=6).notes


def test_only_counts_that_were_asked_for_are_noted_as_not_exhaustive(make_table):
    four, five = (
        bandwise.select(make_table(bands=14), bands=k, folds=2, model="lda", **NAMED) for k in (4, 5)
    )
    assert "not exhaustive" not in " ".join(four.notes) and "not exhaustive" in four.report()
    assert "not exhaustive" in " ".join(five.notes)


def test_a_selector_takes_its_settings(spectra):
    options = {"bands": 2, "folds": 0, **NAMED}
    with pytest.raises(InputError, match="The method anova: there is no setting 'rerank'"):
        bandwise.train(spectra, method="anova", settings=["select.rerank=false"], **options)
    model = bandwise.train(spectra, settings=["select.rerank=false"], **options).model
    expected = SELECTORS["exact"](2, rerank=False).fit(spectra.values, spectra.column("label")).bands_
    assert model.axis == spectra.axis[expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": 0}, "1 or more"),
        ({"bands": "4,x"}, "whole numbers"),
        ({"bands": [4, 42]}, "from 1 to 41"),
        ({"method": "anva"}, "Did you mean 'anova'"),
        ({"search_range": "wide"}, "search_range='wide'"),
        ({"positive": "class 1"}, "no option 'positive'"),
    ],
)
def test_bad_options_get_one_plain_message(options, message, spectra):
    with pytest.raises(InputError, match=message):
        bandwise.select(spectra, **options, **NAMED)
