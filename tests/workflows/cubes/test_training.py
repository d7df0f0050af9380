import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bandwise
from bandwise.data import Axis, Cube, InputError
from bandwise.datasets import cubes
from bandwise.io.cubes import write_envi, write_envi_classification
from bandwise.simulate import write_captures
from bandwise.tasks.classes.task import Classes
from bandwise.training.fit import CALIBRATION_FOLDS
from bandwise.workflows.keywords import Chosen
from bandwise.workflows.train import TrainOptions

AXIS = Axis(np.linspace(1000, 1500, 12), "nm")
SPECTRA = 0.5 + 0.2 * np.sin(np.arange(3)[:, None] * 2 + np.linspace(0, 5, 12))


def painted(labels, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.01, (*np.shape(labels), 12))
    return Cube((SPECTRA[labels] + noise).astype(np.float32), AXIS)


def saved(folder, labels):
    Image.fromarray(np.asarray(labels, np.uint8)).save(folder / "mask.png")
    return folder / "mask.png"


def stripes():
    return np.tile(np.arange(48) // 4 % 3, (48, 1))


def training_set(data, **options):
    return cubes.cube_dataset(Chosen(TrainOptions, options).input(data), Classes(options.get("label")), 0)


def test_masks_give_pixels_and_whole_captures_are_held_out(mixed_trays):
    result = bandwise.train(mixed_trays.sheet, model="lda", preprocess="snv,d1")
    captures, info = result.fit.dataset.rows["capture"], result.model.info
    assert pd.crosstab(captures, result.grouping.ids).astype(bool).to_numpy().sum() == captures.nunique() == 4
    assert (info.level, info.signal, info.classes) == (
        "pixel",
        "reflectance",
        ["almond", "hazelnut", "shell"],
    )
    assert result.scores.balanced_accuracy > 0.95
    assert any("Saturated pixels masked" in text for text in result.notes)


def test_large_classes_are_thinned_evenly(trays, monkeypatch):
    monkeypatch.setattr(cubes, "PIXELS_PER_CLASS", (30, 30))
    assert training_set(trays.sheet).rows["capture"].value_counts().tolist() == [10] * 9


@pytest.mark.parametrize("level", [None, "pixel"])
def test_a_label_for_each_capture(trays, level):
    found = training_set(trays.captures, labels=trays.labels, level=level)
    assert (found.level, found.grouping.count, found.target.column) == (level or "object", 9, "label")
    assert (len(found.target.values) == sum(map(len, trays.objects.values()))) == (level is None)
    labels = {name: objects[0].label for name, objects in trays.objects.items()}
    assert found.rows["capture"].map(labels).tolist() == [
        found.target.names[index] for index in found.target.values
    ]


def test_a_group_column_joins_captures_and_a_repeated_cube_is_one(trays):
    sheet, path = pd.read_csv(trays.sheet), trays.sheet.with_name("grouped.csv")
    sheet.assign(day=np.arange(9) // 3).to_csv(path, index=False)
    assert training_set(path, group="Day").grouping.count == 3
    pd.concat([sheet, sheet]).to_csv(path, index=False)
    assert training_set(path).grouping.count == 9


def test_one_capture_is_validated_in_buffered_blocks(tmp_path):
    cube = painted(stripes())
    found = training_set(cube, mask=saved(tmp_path, stripes()))
    positions = found.rows[["line", "column"]].to_numpy()
    assert np.array_equal(found.values, cube.values[tuple(positions.T)])
    assert np.array_equal(found.target.values + 1, stripes()[tuple(positions.T)])
    splits = found.folds(found.all_rows, 5, 0)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(found.target.values)))
    for train, test in splits:
        assert np.abs(positions[train, None] - positions[test]).max(axis=2).min() == 3


def test_the_folds_that_set_a_threshold_in_one_capture_are_buffered_too(tmp_path, fits):
    options = {"model": "lda", "folds": 2, "positive": "1", "sensitivity": 0.9}
    result = bandwise.train(painted(stripes()), mask=saved(tmp_path, stripes()), **options)
    places = result.fit.dataset.rows[["line", "column"]].to_numpy()
    gaps = [np.abs(places[train, None] - places[test]).max(axis=2).min() for _, train, test in fits]
    assert gaps == [3] * (2 + 2 * CALIBRATION_FOLDS)


def test_evaluating_on_a_training_capture_is_pointed_out(tmp_path):
    cube, mask = painted(stripes()), saved(tmp_path, stripes())
    model = bandwise.train(cube, mask=mask, model="lda", bands=3, folds=0).model
    write_envi(tmp_path / "copy.hdr", cube, "bsq")
    assert "was trained on copy" in " ".join(bandwise.evaluate(model, tmp_path / "copy.hdr", mask=mask).notes)
    assert bandwise.evaluate(model, painted(stripes(), seed=1), mask=mask).notes == []


def test_counting_detections_changes_no_score(pixel_model, mixed_trays):
    plain, counting = (
        bandwise.evaluate(pixel_model, mixed_trays.sheet, positive=one) for one in (None, "shell")
    )
    assert counting.scores.summary().items() >= plain.scores.summary().items()
    shells = [
        found for objects in mixed_trays.objects.values() for found in objects if found.label == "shell"
    ]
    assert (plain.detection, counting.detection.regions) == (None, len(shells))


def test_unlabelled_pixels_count_nowhere(tmp_path):
    model = bandwise.train(painted(stripes()), mask=saved(tmp_path, stripes()), model="lda", folds=0).model
    scores = bandwise.evaluate(model, painted([[1, 2, 1, 2]]), mask=saved(tmp_path, [[0, 1, 1, 2]])).scores
    assert scores.accuracy == pytest.approx(2 / 3)
    assert scores.confusion.to_numpy().tolist() == [[1, 1], [0, 1]]


def test_a_model_of_ready_calibrated_cubes_refuses_counts(tmp_path):
    cube = painted(stripes())
    model = bandwise.train(cube, mask=saved(tmp_path, stripes()), model="lda", folds=0).model
    with pytest.raises(InputError, match="raw counts"):
        bandwise.predict(model, Cube((cube.values * 3000).astype(np.uint16), AXIS))


def test_evaluation_by_pixel_and_by_object(pixel_model, object_model, mixed_trays, trays):
    objects = [found for objects in mixed_trays.objects.values() for found in objects]
    by_pixel, by_object = (
        bandwise.evaluate(model, mixed_trays.sheet) for model in (pixel_model, object_model)
    )
    assert by_pixel.summary()["spectra"] == pytest.approx(sum(found.area for found in objects), rel=0.02)
    assert by_object.summary()["spectra"] == len(objects)
    assert min(by_pixel.scores.accuracy, by_object.scores.accuracy) > 0.95
    voted = bandwise.evaluate(pixel_model, trays.captures, labels=trays.labels)
    assert (voted.summary()["spectra"], voted.scores.accuracy) == (sum(map(len, trays.objects.values())), 1)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (None, "has no labels"),
        (np.zeros((48, 48)), "no pixel is labelled"),
        (np.ones((48, 48)), "only one class"),
        (np.ones((48, 40)), "48 lines × 40 samples"),
        (np.pad([[7]], ((0, 47), (0, 47)), constant_values=1), "nothing is left of the classes 7"),
    ],
)
def test_unusable_truth_is_refused(tmp_path, mask, message):
    cube = painted(stripes())
    cube.values[0, 0] = np.nan
    with pytest.raises(InputError, match=message):
        training_set(cube, mask=None if mask is None else saved(tmp_path, mask))


def test_salami_by_day(real_data):
    result = bandwise.train(real_data / "cubes/salami/captures.csv", group="day", model="lda")
    assert result.grouping.count == 5
    assert result.scores.balanced_accuracy > 0.95


def test_indian_pines_trains_and_maps(real_data):
    folder = real_data / "cubes/indian-pines"
    model = bandwise.train(folder / "scene.hdr", mask=folder / "random-train.png", model="lda", folds=0).model
    result = bandwise.predict(model, folder / "scene.hdr")
    labels = result.maps["scene"].labels
    assert result.table.empty  # fields are not objects on a belt
    truth = np.array(Image.open(folder / "random-test.png"))
    scores = bandwise.evaluate(model, folder / "scene.hdr", mask=folder / "random-test.png").scores
    assert np.mean((labels == truth)[truth > 0]) == pytest.approx(scores.accuracy, abs=scores.unknown + 1e-9)
    assert scores.accuracy > 0.65


def test_a_map_has_the_values_of_a_named_mask(tmp_path):
    labels, cube = np.array([0, 1, 3], np.uint8)[stripes()], painted(stripes())
    names = ["none", "sound", "unused", "decayed"]
    write_envi_classification(tmp_path / "mask.hdr", labels, names, np.zeros((4, 3), np.uint8))
    model = bandwise.train(cube, mask=tmp_path / "mask.hdr", model="lda", folds=0).model
    found = bandwise.predict(model, cube).maps["cube"]
    assert (found.labels == labels)[labels > 0].mean() > 0.95
    assert bandwise.evaluate(model, cube, mask=saved(tmp_path, labels)).scores.accuracy == 1


def test_a_map_has_the_colours_of_its_mask(tmp_path):
    colours, cube = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]])[stripes()], painted(stripes())
    model = bandwise.train(cube, mask=saved(tmp_path, colours), model="lda", folds=0).model
    bandwise.predict(model, cube, tmp_path / "map.png")
    assert (np.array(Image.open(tmp_path / "map.png").convert("RGB")) == colours).all(axis=2)[
        stripes() > 0
    ].mean() > 0.95


def test_a_capture_that_is_left_out_needs_no_group(tmp_path):
    saved(tmp_path, stripes())
    for seed, name in enumerate("abc"):
        write_envi(tmp_path / f"{name}.hdr", painted(stripes(), seed))
    (tmp_path / "s.csv").write_text("file,mask,lot\na.hdr,mask.png,1\nb.hdr,,\nc.hdr,mask.png,2\n")
    assert training_set(tmp_path / "s.csv", group="lot").grouping.count == 2


@pytest.mark.parametrize(
    ("names", "column", "groups"),
    [
        ("a b c d e f", "sample_id", 3),
        ("j1_rep1 j1_rep2 j2_rep1 j2_rep2 j3_rep1 j3_rep2", "lamp", 3),
        ("tray_1 tray_2 tray_3 tray_4 tray_5 tray_6", "lamp", 6),
    ],
)
def test_captures_of_one_sample_stay_together_unasked(names, column, groups, tmp_path):
    saved(tmp_path, stripes())
    rows = [f"file,mask,{column}"]
    for index, name in enumerate(names.split()):
        write_envi(tmp_path / f"{name}.hdr", painted(stripes(), index))
        rows.append(f"{name}.hdr,mask.png,{index // 2}")
    (tmp_path / "s.csv").write_text("\n".join(rows))
    assert training_set(tmp_path / "s.csv").grouping.count == groups


def test_places_in_a_tray_are_neither_samples_nor_labels():
    number = np.tile(np.arange(6), 5)
    places = {"capture": np.repeat(list("vwxyz"), 6), "object": number + 1, "line": number // 3}
    meta = pd.DataFrame({**places, "toxin": np.array(["low", "high"])[number % 2]}).astype(str)
    result = bandwise.train(bandwise.Spectra(painted([number % 2]).values[0], AXIS, meta), model="lda")
    assert (result.grouping.count, result.model.info.label) == (5, "toxin")


def test_a_copy_of_a_capture_is_held_out_with_it(tmp_path):
    for name, seed in {"monday": 0, "tuesday": 1, "spare": 0}.items():
        write_envi(tmp_path / f"{name}.hdr", painted(stripes(), seed))
    found = training_set(tmp_path, mask=saved(tmp_path, stripes()))
    groups = dict(zip(found.rows["capture"], found.grouping.ids, strict=True))
    assert groups["monday"] == groups["spare"] != groups["tuesday"]
    assert "a copy" in found.grouping.reason


def test_a_capture_counts_once_in_an_interval_however_many_classes_it_has(pixel_model, mixed_trays):
    result = bandwise.evaluate(pixel_model, mixed_trays.sheet)
    assert result.summary()["groups"] == 4
    assert result.scores.intervals["balanced_accuracy"][0] <= 0.025 ** (1 / 4)


def test_painted_blemishes_are_graded_with_their_fruit(tmp_path):
    trays = write_captures(tmp_path, 2, 96, 128, 32, ["nut"], mixed=True, decayed=0.5, contrast=3)
    model = bandwise.train(trays.sheet, model="lda", preprocess="snv", folds=0).model
    plain, by_sheet = (
        bandwise.predict(model, data, grade="decayed").table for data in (trays.captures, trays.sheet)
    )
    assert by_sheet["grade"].tolist() == plain["grade"].tolist() and plain["grade"].nunique() > 1
    options = {"mask": tmp_path / "masks/tray01.hdr", "grade": "decayed", "grade_limits": "2%,10%,30%"}
    masked = bandwise.predict(model, trays.captures / "tray01.hdr", **options)
    assert len(masked.table) == len(trays.objects["tray01"])
