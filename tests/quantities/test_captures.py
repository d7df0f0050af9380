import io
import json
from copy import copy

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bandwise
from bandwise import InputError
from bandwise.runtime import cube_map
from bandwise.runtime.heads import QuantityHead
from bandwise.simulate import write_captures

TRAYS = {"bands": 40, "classes": ["almond"], "moisture": (8, 16)}


@pytest.fixture(scope="module")
def trays(tmp_path_factory):
    return write_captures(tmp_path_factory.mktemp("trays"), count=6, foreign=0.1, **TRAYS)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return write_captures(tmp_path_factory.mktemp("new"), count=1, lines=192, foreign=0.15, seed=1, **TRAYS)


@pytest.fixture(scope="module")
def model(trays):
    options = {"value": "moisture", "model": "ridge", "preprocess": "snv", "folds": 3}
    result = bandwise.train(trays.captures, labels=trays.lab_sheet, **options)
    assert result.grouping.count == 6
    assert result.scores.quantities["moisture"].rmse < 0.4
    return result.model


def true_moisture(objects, captures):
    truth = captures.objects["tray01"]
    distances = np.abs(objects[["line", "column"]].to_numpy()[:, None] - [one.centre for one in truth]).sum(
        axis=2
    )
    return np.array([truth[at].moisture for at in distances.argmin(axis=1)], float)


def test_objects_get_their_values_and_limits_reject(model, new):
    objects = bandwise.predict(model, new.captures, reject=["moisture>14%", "moisture<9"]).table
    truth, values = true_moisture(objects, new), objects["predicted_moisture"]
    foreign, known = np.isnan(truth), ~objects["is_unknown"]
    assert foreign.any()
    assert objects["rejected"][foreign].all()
    assert known[~foreign].mean() > 0.8
    assert np.abs(values - truth)[known].max() < 0.8
    wanted = np.select([values > 14, values < 9], ["moisture>14%", "moisture<9"], "")[known]
    assert objects["reason"][known].tolist() == wanted.tolist()
    assert len(set(wanted)) == 3


def test_sort_agrees_with_predict(model, new):
    objects, log = bandwise.predict(model, new.captures, reject="moisture>12").table, io.StringIO()
    bandwise.sort(model, new.captures / "tray01.hdr", log, reject="moisture>12")
    records = pd.DataFrame(map(json.loads, log.getvalue().splitlines()))
    columns = ["predicted_moisture", "low_moisture", "high_moisture", "rejected", "reason"]
    ours, theirs = (table[columns].sort_values(columns[0], ignore_index=True) for table in (records, objects))
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, atol=0.02)


def test_a_wet_nut_does_not_hide_in_a_clump(model, tmp_path):
    crowded = write_captures(tmp_path, count=1, lines=384, touching=0.9, overlapping=0.5, seed=3, **TRAYS)
    sorter = bandwise.Sorter(model, crowded.white, crowded.dark, reject="moisture>13")
    cube = bandwise.read(crowded.captures / "tray01.hdr")
    passed = np.zeros(cube.values.shape[:2], bool)
    for record in [*sorter.push(np.asarray(cube.values)), *sorter.flush()]:
        passed[record.mask()] = not record["rejected"]
    truth = crowded.objects["tray01"]
    wet, dry = (
        [passed[round(one.centre[0]), round(one.centre[1])] for one in truth if low < one.moisture < high]
        for low, high in ((14, 16), (8, 12))
    )
    assert len(wet) > 5
    assert not any(wet)
    assert np.mean(dry) > 0.5


def test_an_object_outside_the_calibrated_range_is_unknown(model, new):
    narrow, one = copy(model), model.info.quantities[0].model_copy(update={"high": 12.0})
    narrow.head = QuantityHead([one])
    known = ~bandwise.predict(model, new.captures).table["is_unknown"]
    objects = bandwise.predict(narrow, new.captures).table[known]
    beyond = objects["low_moisture"] > 12
    assert 0 < beyond.mean() < 1
    assert objects["reason"].tolist() == np.where(beyond, "outside the calibrated range", "").tolist()
    assert objects["rejected"].equals(beyond)


def test_the_map_holds_each_pixels_value(model, new, tmp_path, monkeypatch):
    for name in ("map.hdr", "map.png", "map.hdr"):  # its own files may be replaced
        objects = bandwise.predict(model, new.captures, tmp_path / name).table.query("not is_unknown")
    values = np.asarray(bandwise.read(tmp_path / "map.hdr").values)[..., 0]
    line, column = objects[["line", "column"]].round().astype(int).to_numpy().T
    assert np.nanmedian(np.abs(values[line, column] - objects["predicted_moisture"])) < 0.6
    assert 0.5 < np.isnan(values).mean() < 0.95
    (one,) = model.info.quantities
    levels = np.nan_to_num(1 + 254 * np.clip((values - one.low) / (one.high - one.low), 0, 1))
    with Image.open(tmp_path / "map.png") as picture:
        np.testing.assert_allclose(np.asarray(picture), levels, atol=0.51)

    monkeypatch.setattr(cube_map, "FUSED_FROM", 0)
    monkeypatch.setattr(cube_map, "_score_spectra", None)
    fused = bandwise.predict(model, new.captures).maps["tray01"].values[..., 0]
    np.testing.assert_allclose(fused, values, atol=0.01)


def test_evaluate_joins_the_lab_sheet(model, new):
    result = bandwise.evaluate(model, new.captures, labels=new.lab_sheet)
    found = result.scores.quantities["moisture"]
    assert sorted(found.measured) == sorted(pd.read_csv(new.lab_sheet)["moisture"].dropna())
    assert found.rmse < 0.5
    assert found.samples == len(found.rows)


def test_a_captures_value_holds_for_all_its_objects(trays, tmp_path):
    cells = {"capture": list(trays.objects), "ash": ["1,5", "2", "", "3", "4", "5"], "salt": range(6)}
    pd.DataFrame(cells).to_csv(tmp_path / "lab.csv", index=False)
    dataset = bandwise.train(
        trays.sheet, labels=tmp_path / "lab.csv", value="ash,salt", model="ridge", folds=0
    ).fit.dataset
    by_capture = pd.DataFrame(dataset.target.values).groupby(dataset.rows["capture"]).mean()
    np.testing.assert_array_equal(by_capture, np.column_stack([[1.5, 2, np.nan, 3, 4, 5], range(6)]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reject": "moisture=14"}, "write a limit with > or <"),
        ({"reject": "moisture>=14"}, "write a limit with > or <"),
        ({"reject": "moisture>wet"}, "write a limit with > or <"),
        ({"reject": "fat>3"}, "no quantity 'fat'"),
        ({"grade": "moisture"}, "needs classes"),
    ],
)
def test_a_bad_rule_is_refused(model, new, options, message):
    with pytest.raises(InputError, match=message):
        bandwise.predict(model, new.captures, **options)


def test_captures_without_results_are_refused(trays):
    with pytest.raises(InputError, match="Give the lab's results"):
        bandwise.train(trays.captures, value="moisture")
