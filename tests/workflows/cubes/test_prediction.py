import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import spectral
from PIL import Image

import bandwise
from bandwise.cli.app import run
from bandwise.data import Cube, InputError
from bandwise.io.cubes import read_cube, read_mask, write_envi
from bandwise.runtime import cube_map
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_kernel import FusedPixels
from bandwise.runtime.cube_map import classify_pixels, map_values
from bandwise.simulate import spectra_table, tray, write_captures


def references(captures):
    return {"white": captures.white, "dark": captures.dark}


@pytest.mark.parametrize(
    ("options", "folds"),
    [
        ({"preprocess": "snv,d1"}, True),
        ({"preprocess": "crop:1000-1600,d1"}, True),
        ({"wavelengths": "1000,1200,1450,1600"}, False),
        ({"preprocess": "snv", "model": "pls-da", "positive": "shell", "sensitivity": 0.7}, True),
        ({"preprocess": "minmax"}, True),
        ({"preprocess": "snv", "model": "forest"}, False),
    ],
)
def test_a_map_equals_predicting_each_pixel_as_a_table(mixed_trays, options, folds, monkeypatch):
    model = bandwise.train(mixed_trays.sheet, **{"model": "lda", "folds": 0, **options}).model
    made = tray(40, 64, 32, glare=1, foreign=0.5, contrast=3)
    white, dark = made.white.values.mean(axis=0), made.dark.values.mean(axis=0)
    table = bandwise.Spectra(((made.cube.values - dark) / (white - dark)).reshape(-1, 32), made.cube.axis)
    expected = model.predict(table)
    assert (FusedPixels.of(model, scene_for(model, made.cube, made.white, made.dark)) is not None) == folds
    bil, bip = made.cube.values, np.ascontiguousarray(made.cube.values)
    for values, fused_from in ((bil, np.inf), (bil, 0), (bip, 0)):
        monkeypatch.setattr(cube_map, "FUSED_FROM", fused_from)
        found = classify_pixels(
            model, scene_for(model, replace(made.cube, values=values), made.white, made.dark)
        )
        good = found.survey.good.ravel()
        assert 0.9 < good.mean() < 1
        assert (
            np.array(model.classes)[found.best.ravel()[good]].tolist()
            == expected["best_class"][good].tolist()
        )
        assert found.confidence.ravel()[good] == pytest.approx(
            expected["confidence"][good].to_numpy(), abs=2e-3
        )
        assert np.array_equal(found.unknown.ravel()[good], expected["is_unknown"][good])


@pytest.mark.parametrize("noise", [1e-2, 1e-4])
@pytest.mark.parametrize("classes", [2, 7])
def test_the_fused_pass_tells_novel_pixels_right_at_the_limit(noise, classes):
    """With little noise, the residual is far under the rounding of a spectrum's sum of squares."""
    table, rng = spectra_table(300, 120, classes, noise=noise), np.random.default_rng(0)
    trained = bandwise.train(table, label="label", model="lda", preprocess="snv", folds=0)
    model = trained.model
    known = {name: values.astype(np.float64) for name, values in model.constants("novelty.").items()}
    basis = known["basis"]
    shapes = table.values @ basis @ basis.T
    rest = rng.normal(size=shapes.shape) @ (np.eye(120) - basis @ basis.T)
    contrast = np.linalg.norm(shapes - shapes.mean(axis=1, keepdims=True), axis=1)
    shares = rng.choice([0.2, 0.99, 1.01, 2], 300) * known["shape_limits"][1]  # of the squared contrast
    lengths = np.sqrt(shares / (1 - shares)) * contrast
    spectra = np.float32(shapes + rest * (lengths / np.linalg.norm(rest, axis=1))[:, None])
    probabilities, novelty = model.run(spectra)[0], trained.fit.novelty.screen_.novelty(spectra)
    assert 0.3 < np.mean(novelty > 1) < 0.7
    cube = bandwise.Cube(spectra.reshape(6, 50, 120), model.axis, signal=model.info.signal)
    found = cube_map.PixelScores(*FusedPixels.of(model, scene_for(model, cube))(slice(0, 6)))
    assert np.array_equal(found.novelty.ravel() > 1, novelty > 1)
    assert np.array_equal(found.best.ravel(), probabilities.argmax(axis=1))


def test_the_map_of_a_table_model_does_not_depend_on_the_size_of_the_cube(monkeypatch):
    table, rng = spectra_table(300, 120, 3), np.random.default_rng(0)
    trained = bandwise.train(table, label="label", model="lda", preprocess="snv", folds=0)
    spectra = np.float32(table.values + rng.normal(size=(300, 120)) * np.geomspace(1e-4, 0.1, 300)[:, None])
    unknown = trained.model.run(spectra)[1] > 1
    assert unknown.sum() > (trained.fit.novelty.screen_.novelty(spectra) > 1).sum()
    cube = bandwise.Cube(spectra.reshape(6, 50, 120), trained.model.axis, signal=trained.model.info.signal)
    monkeypatch.setattr(cube_map, "FUSED_FROM", 0)
    found = classify_pixels(trained.model, scene_for(trained.model, cube))
    assert np.array_equal(found.unknown.ravel(), unknown)


@pytest.mark.parametrize(("samples", "classes"), [(1, 2), (15, 40), (17, 40)])
def test_the_fused_pass_scores_one_narrow_line_in_many_classes(samples, classes):
    """Forty classes take several passes after the first, and the last of them is not full."""
    table = spectra_table(8 * classes, 33, classes, noise=0.01)
    model = bandwise.train(table, label="label", model="lda", preprocess="snv", folds=0).model
    spectra = np.float32(table.values[-samples:] + table.values[:samples]) / 2
    scene = scene_for(model, Cube(spectra[None], model.axis, signal=model.info.signal))
    found = cube_map.PixelScores(*FusedPixels.of(model, scene)(slice(0, 1)))
    probabilities = model.run(spectra)[0]
    assert found.probabilities[0] == pytest.approx(probabilities, abs=2e-3)
    assert found.confidence[0] == pytest.approx(probabilities.max(axis=1), abs=2e-3)
    assert np.array_equal(found.best[0], probabilities.argmax(axis=1))


@pytest.mark.parametrize("samples", [9, 37])
def test_the_fused_pass_masks_and_repairs_like_the_plain_one(pixel_model, samples, monkeypatch):
    made = tray(40, 64, 32, glare=1, foreign=0.5, contrast=3)
    cube, white, dark = (
        replace(part, values=np.array(part.values[:, :samples]))
        for part in (made.cube, made.white, made.dark)
    )
    white.values[:, 2] = white.values[:, 5, 7] = white.values[:, 6, 0] = white.values[:, 20:27] = 0
    cube.values[3, 4, 9], cube.values[8, 1, 0], cube.values[9, 7, 3] = 1, 1, 4095
    scene = scene_for(pixel_model, replace(cube, no_data=1), white, dark)
    plain = classify_pixels(pixel_model, scene)
    monkeypatch.setattr(cube_map, "FUSED_FROM", 0)
    fused, good = classify_pixels(pixel_model, scene), plain.survey.good
    assert set(plain.survey.status.flat) == {0, 1, 2}
    assert np.array_equal(fused.survey.status, plain.survey.status)
    assert fused.survey.brightness == pytest.approx(plain.survey.brightness, abs=1e-5, nan_ok=True)
    assert fused.confidence[good] == pytest.approx(plain.confidence[good], abs=2e-3)
    assert np.array_equal(fused.unknown[good], plain.unknown[good])


@pytest.mark.parametrize("kind", ["pixel_model", "object_model"])
def test_each_object_gets_its_verdict(kind, request, tmp_path):
    captures = write_captures(
        tmp_path, 1, 128, 128, 32, mixed=True, foreign=0.25, glare=0.3, contrast=3, seed=5
    )
    result = bandwise.predict(request.getfixturevalue(kind), captures.captures)
    truth, found = (
        [o.label.replace("foreign", "unknown") for o in captures.objects["tray01"]],
        result.maps["tray01"],
    )
    assert "unknown" in truth
    assert result.table["class"].tolist() == truth
    mask = read_mask(tmp_path / "masks/tray01.hdr")
    named = pd.Series(mask.labels.ravel()).map({0: "background", **mask.names}).replace("foreign", "unknown")
    assert (pd.Series(found.labels.ravel()).map(found.names) == named).mean() > 0.96


def test_shares_measure_the_decayed_part(tmp_path):
    captures = write_captures(tmp_path, 3, 96, 128, 32, ["berry"], mixed=True, decayed=0.6)
    model = bandwise.train(captures.sheet, model="lda", preprocess="snv", folds=0).model
    table = bandwise.predict(model, captures.captures).table
    truth = np.array([o.decayed_share for objects in captures.objects.values() for o in objects])
    assert (table["share_berry"] + table["share_decayed"]).to_numpy() == pytest.approx(1)
    assert table["share_decayed"].to_numpy() == pytest.approx(truth, abs=0.04)
    assert (table["share_decayed"][truth == 0] < 0.01).all()


def test_png_and_envi_maps_hold_the_same(pixel_model, mixed_trays, tmp_path):
    scene = mixed_trays.captures / "tray01.hdr"
    found = bandwise.predict(pixel_model, scene, **references(mixed_trays)).maps["tray01"]
    written = bandwise.predict(pixel_model, scene, tmp_path / "a.png", **references(mixed_trays)).written
    assert [path.name for path in written] == ["a.png", "a-confidence.png", "a-legend.png", "a-objects.csv"]
    assert sorted(tmp_path.iterdir()) == sorted(written)
    assert np.array_equal(Image.open(tmp_path / "a.png"), found.labels)
    assert np.array(Image.open(tmp_path / "a-confidence.png")) / 255 == pytest.approx(
        found.confidence, abs=0.002
    )
    bandwise.predict(pixel_model, scene, tmp_path / "b.hdr", **references(mixed_trays))
    classes, confidence = (
        spectral.open_image(str(tmp_path / name)) for name in ("b.hdr", "b-confidence.hdr")
    )
    assert classes.metadata["class names"] == ["background", "almond", "hazelnut", "shell", "unknown"]
    assert np.array_equal(classes.read_band(0), found.labels)
    assert np.array_equal(confidence.read_band(0), found.confidence)


def test_a_map_keeps_the_numbers_of_its_mask():
    assert map_values(["2", "7", "10"], {}).tolist() == [2, 7, 10, 11]
    assert map_values(["1", "255"], {}).tolist() == [1, 255, 2]
    assert map_values(["0", "250", "500"], {}).tolist() == [1, 2, 3, 4]
    assert map_values(["a", "b"], {"a": 1, "b": 1}).tolist() == [1, 2, 3]


def test_raw_counts_and_weak_bands_are_refused(pixel_model, trays, tmp_path):
    scene, white = replace(read_cube(trays.captures / "tray01.hdr"), path=None), read_cube(trays.white)
    with pytest.raises(InputError, match=r"raw counts.*white= and dark="):
        bandwise.predict(pixel_model, scene, tmp_path / "m.png")
    assert not list(tmp_path.iterdir())
    values = np.array(white.values)
    values[..., 0] = read_cube(trays.dark).values[0, :, 0] + 2
    write_envi(tmp_path / "weak.hdr", Cube(values, white.axis))
    weak = {"white": tmp_path / "weak.hdr", "dark": trays.dark}
    with pytest.raises(InputError, match=r"unusable here.*900 nm"):
        bandwise.predict(pixel_model, scene, **weak)
    model = bandwise.train(trays.sheet, model="lda", folds=0, **weak).model
    assert model.axis == white.axis[1:]
    assert len(bandwise.predict(model, scene, **weak).table) == len(trays.objects["tray01"])


def test_a_bad_capture_fails_alone_and_no_input_is_replaced(object_model, mixed_trays, tmp_path, capsys):
    folder, model = shutil.copytree(mixed_trays.captures, tmp_path / "in"), tmp_path / "m.onnx"
    object_model.save(model)
    (folder / "tray02.img").unlink()
    assert run(["predict", str(model), str(folder), "-o", str(tmp_path / "out")]) == 1
    assert "tray02" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "out/objects.csv")["capture"].unique().tolist() == [
        "tray01",
        "tray03",
        "tray04",
    ]
    assert len(list((tmp_path / "out").glob("*-map.png"))) == 3
    (folder / "tray01.hdr").rename(folder / "tray01.img.hdr")
    for name in ("tray01.img.hdr", "tray01.hdr", "white_reference.hdr"):
        with pytest.raises(InputError, match=r"would be replaced"):
            bandwise.predict(
                model, folder / "tray01.img.hdr", folder / name, white=folder / "white_reference.hdr"
            )


@pytest.mark.parametrize("kind", ["pixel_model", "object_model"])
def test_an_empty_belt_has_no_verdicts(kind, request, trays, tmp_path):
    empty = tray(40, 128, 32, fill=0).cube
    result = bandwise.predict(request.getfixturevalue(kind), empty, tmp_path / "m.png", **references(trays))
    assert result.summary()["rows"] == 0
    assert "class" in pd.read_csv(tmp_path / "m-objects.csv").columns


def test_a_background_level_hides_the_belt_and_a_mask_gives_the_objects(pixel_model, mixed_trays):
    scene, mask = mixed_trays.captures / "tray01.hdr", mixed_trays.sheet.parent / "masks/tray01.hdr"
    found = bandwise.predict(pixel_model, scene, background=2, **references(mixed_trays)).maps["tray01"]
    assert not found.labels.any()
    table = bandwise.predict(pixel_model, scene, mask=mask, **references(mixed_trays)).table
    assert sorted(table["area"]) == sorted(o.area for o in mixed_trays.objects["tray01"])
    assert table["best_class"].tolist() == table["mask_class"].tolist()
