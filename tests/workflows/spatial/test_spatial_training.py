import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import bandwise
from bandwise import Axis, Cube, InputError
from bandwise.cli.app import run
from bandwise.datasets import cubes
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.grading import Grading
from bandwise.runtime.tiles import map_lines
from bandwise.tasks.classes.task import Classes
from bandwise.training.export import export
from bandwise.training.fit import fit
from bandwise.training.run import prepare
from bandwise.training.spec import ModelSpec
from bandwise.workflows.keywords import Chosen
from bandwise.workflows.train import TrainOptions

pytest.importorskip("torch")

QUICK = {"model": "resnet2d", "settings": {"max_steps": 20, "width": 0.25}}


def fields(folder, side=60):
    """A simulated scene of two classes in squares, and the path of its mask."""
    line, sample = np.indices((side, side))
    mask = (1 + (line // 10 + sample // 10) % 2).astype(np.uint8)
    spectra = 0.4 + 0.2 * np.sin(np.outer([0, 1, 2], np.linspace(0, 3, 12)))
    values = spectra[mask] + np.random.default_rng(0).normal(0, 0.01, (side, side, 12))
    Image.fromarray(mask).save(folder / "mask.png")
    return Cube(values.astype(np.float32), Axis(np.arange(1000.0, 1120, 10), "nm")), folder / "mask.png"


def prepared(data, **options):
    chosen = Chosen(TrainOptions, {**QUICK, **options})
    return prepare(chosen.input(data), Classes(), chosen.fill(ModelSpec), chosen["wavelengths"])


def test_decay_is_detected_in_new_captures(trained, new_fruit, tmp_path, capsys):
    report = tmp_path / "report.html"
    assert (
        run(
            [
                "evaluate",
                *map(str, [trained, new_fruit.sheet, "-o", report]),
                "--positive",
                "Decayed",
                "--json",
            ]
        )
        == 0
    )
    summary = json.loads(capsys.readouterr().out)
    decayed = sum(one.decayed_share > 0 for objects in new_fruit.objects.values() for one in objects)
    assert (summary["detection"]["regions"], summary["detection"]["images"]) == (decayed, 6)
    assert summary["detection_rate"] >= 0.97
    assert summary["accuracy"] > 0.95
    assert "<h2>Detection</h2>" in report.read_text(encoding="utf-8")


def test_grades_follow_the_true_shares_of_decay(trained, new_fruit):
    table = bandwise.predict(
        trained, new_fruit.captures, grade="decayed", grade_limits=(0.05, 0.9, 0.95)
    ).table
    truth = pd.DataFrame(
        [{"capture": name, **vars(one)} for name, all_ in new_fruit.objects.items() for one in all_]
    )
    assert len(table) == len(truth)
    for row in table.itertuples():
        own = truth[truth["capture"] == row.capture]
        share = own["decayed_share"].iloc[cdist([(row.line, row.column)], own["centre"].tolist()).argmin()]
        assert row.grade == ("slight" if share else "sound")


def test_each_grade_begins_at_its_limit():
    grades = map(Grading("rot", (0.02, 0.1, 0.3)).grade, [0, 0.019, 0.02, 0.1, 0.299, 0.3, 1])
    assert list(grades) == ["sound", "sound", "slight", "moderate", "moderate", "severe", "severe"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grade": "mould"}, "mould"),
        ({"grade": "decayed", "grade_limits": "2,10,30"}, "three rising shares"),
        ({"grade": "decayed", "grade_limits": "0.3,0.1,0.5"}, "three rising shares"),
        ({"grade": "decayed", "grade_limits": "0.1,much"}, "three rising shares"),
        ({"grade_limits": "0.1,0.2,0.3"}, "grade='CLASS'"),
    ],
)
def test_bad_grading_options_are_refused(trained, new_fruit, options, message):
    with pytest.raises(InputError, match=message):
        bandwise.predict(trained, new_fruit.captures, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preprocess": "crop:1020-1100,snv,d1:5"},
        {"preprocess": "absorbance,msc"},
        {"bands": 3, "filter_width": 25},
        {"preprocess": "crop:1020-1100", "wavelengths": "1030,1055,1090", "filter_width": 20},
    ],
)
def test_the_saved_map_is_what_validation_judged_even_beside_bad_pixels(tmp_path, options):
    cube, mask = fields(tmp_path, 30)
    cube.values[[0, 9, 20], [0, 15, 29]] = np.array([[np.nan], [np.inf], [np.nan]])
    dataset, spec = prepared(cube, mask=mask, folds=0, **options)
    rows = np.arange(len(dataset.target.values))
    fitted = fit(dataset, spec, rows)
    model = export(fitted)
    maps = map_lines(model.session, 7, scene_for(model, cube).read, 30, slice(0, 30))
    at = tuple(dataset.rows[["line", "column"]].to_numpy().T)
    assert len(rows) == 30 * 30 - 3
    held = fitted.predict(rows)
    for saved, judged in zip(maps, (held.outputs, held.novelty), strict=True):
        np.testing.assert_allclose(saved[at], judged, atol=2e-3)
    assert (maps[1][[0, 9, 20], [0, 15, 29]] > 1).all()


def test_bad_pixels_are_masked_and_their_neighbours_stay_right(tmp_path):
    cube, mask = fields(tmp_path)
    model = bandwise.train(cube, mask=mask, model="resnet2d", settings={"max_steps": 150}, folds=0).model
    cube.values[15, 15, 3], cube.values[:, 45] = np.inf, np.nan
    [found] = bandwise.predict(model, cube).maps.values()
    bad = ~np.isfinite(cube.values).all(axis=2)
    assert not found.labels[bad].any()
    right = found.labels == np.array(Image.open(mask))
    assert right[12:19, 12:19].sum() == 48
    assert right[:, [44, 46]].mean() > 0.95


@pytest.mark.parametrize("window", [5, 9])
def test_no_test_window_overlaps_a_training_window(tmp_path, window):
    cube, mask = fields(tmp_path)
    dataset, _ = prepared(cube, mask=mask, settings={"window": window})
    positions = dataset.rows[["line", "column"]].to_numpy()
    assert len(dataset.folds(dataset.all_rows, 5, 0)) > 2
    for train, test in dataset.folds(dataset.all_rows, 5, 0):
        assert cdist(positions[train], positions[test], "chebyshev").min() == window
        assert not np.intersect1d(dataset.windows[train].keys, dataset.windows[test].keys).size


def test_training_holds_out_captures_and_reports_the_network(fruit, tmp_path):
    result = bandwise.train(fruit.sheet, tmp_path / "m.onnx", **QUICK)
    assert (result.folds, result.grouping.count, result.model.info.window) == (3, 3, 7)
    assert result.scores.accuracy > 0.8
    assert f"{sum(p.numel() for p in result.fit.estimator.module_.parameters()):,}" in result.report()


def test_large_masks_are_thinned_to_patches_of_every_class(tmp_path, monkeypatch):
    cube, path = fields(tmp_path, 200)
    mask = np.ones((200, 200), np.uint8)
    mask[100:104, 100:104] = 2
    Image.fromarray(mask).save(path)
    monkeypatch.setattr(cubes, "HELD_PIXELS", 8000)
    dataset, _ = prepared(cube, mask=path, folds=0)
    assert 3000 < len(dataset.windows.spectra) <= 8000
    assert np.count_nonzero(dataset.target.values == 1) == 16
    np.testing.assert_array_equal(dataset.windows.spectra[dataset.windows.centres], dataset.values)


def test_a_dataset_can_be_sent_to_a_worker_and_given_a_smaller_window(tmp_path):
    cube, mask = fields(tmp_path, 30)
    dataset, spec = prepared(cube, mask=mask, folds=0, settings={"window": 9})
    smaller = fit(pickle.loads(pickle.dumps(dataset)), spec.with_settings({"window": 7}), np.arange(600))
    assert smaller.predict(np.arange(600, 900)).outputs.shape == (300, 2)


def test_bad_input_gets_a_message(tmp_path, make_table):
    cube, mask = fields(tmp_path, 20)
    Image.new("L", (21, 30), 1).save(tmp_path / "other.png")
    for data, options, message in [
        (cube, {"mask": mask, "settings": {"window": 8}}, "must be odd"),
        (cube, {"mask": mask, "settings": {"window": 21}}, "20 × 20 pixels, too few for a window of 21"),
        (cube, {"mask": tmp_path / "other.png"}, "other.png"),
        (cube, {"mask": mask, "level": "object"}, "classifies pixels"),
        (make_table(), {}, "holds single spectra"),
    ]:
        with pytest.raises(InputError, match=message):
            bandwise.train(data, **{**QUICK, **options})


def test_an_image_smaller_than_the_window_is_mapped(tmp_path):
    cube, mask = fields(tmp_path)
    model = bandwise.train(cube, mask=mask, folds=0, **QUICK).model
    [found] = bandwise.predict(model, replace(cube, values=cube.values[:2, 12:15])).maps.values()
    assert found.labels.tolist() == [[2, 2, 2]] * 2


def test_indian_pines_is_learned_in_a_few_steps(real_data):
    folder = real_data / "cubes" / "indian-pines"
    options = {"model": "resnet2d", "settings": {"max_steps": 400}, "folds": 0}
    model = bandwise.train(folder / "scene.hdr", mask=folder / "random-train.png", **options).model
    assert (
        bandwise.evaluate(model, folder / "scene.hdr", mask=folder / "random-test.png").scores.accuracy > 0.95
    )
