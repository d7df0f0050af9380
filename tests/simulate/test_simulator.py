import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict, cross_val_score

from bandwise.io.cubes import read_captures, read_cube, read_mask
from bandwise.simulate import CROWDED, Belt, Camera, nir_axis, spectra_table, tray, write_captures


def reflectance(capture):
    white, dark = capture.white.values.mean(axis=0), capture.dark.values.mean(axis=0)
    return (capture.cube.values - dark) / (white - dark)


def accuracy(table):
    return cross_val_score(LinearDiscriminantAnalysis(), table.values, table.column("label")).mean()


def test_tables_have_replicates_and_classes_that_contrast_sets_apart():
    table = spectra_table(10, 30, ["a", "b"], replicates=3)
    assert (
        table.values.shape == (30, 30)
        and table.meta.groupby("sample")["label"].nunique().tolist() == [1] * 10
    )
    assert np.array_equal(table.values, spectra_table(10, 30, ["a", "b"], replicates=3).values)
    assert accuracy(spectra_table(300, 20)) > 0.98 and accuracy(spectra_table(300, 20, contrast=0)) < 0.45


def test_classes_differ_at_planted_bands_alone():
    axis = nir_axis(41)
    table = spectra_table(2000, axis, 2, planted=[1000, 1500])
    gaps = np.abs(table.values[::2].mean(axis=0) / table.values[1::2].mean(axis=0) - 1)
    assert sorted(axis.values[np.argsort(gaps)[-2:]]) == [1000, 1500] and np.median(gaps) < 0.1 * gaps.max()


@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(12, 40), st.integers(40, 100), st.booleans())
def test_the_truth_is_what_the_counts_show(seed, pitch, lines, bright):
    capture = tray(lines, 90, 8, pitch=pitch, decayed=0.5, foreign=0.2, bright=bright, seed=seed)
    brightness = reflectance(capture).mean(axis=2)
    assert np.array_equal(brightness < 0.8 if bright else brightness > 0.12, capture.mask > 0)
    regions, count = ndimage.label(capture.mask, np.ones((3, 3)))
    assert count == len(capture.objects)
    for one in capture.objects:
        place = np.argwhere(regions == regions[round(one.centre[0]), round(one.centre[1])])
        names = [capture.names[value] for value in capture.mask[tuple(place.T)]]
        assert (*place.min(0), *place.max(0)) == (
            one.first_line,
            one.first_column,
            one.last_line,
            one.last_column,
        )
        assert (
            set(names) - {"decayed"} == {one.label} and names.count("decayed") / one.area == one.decayed_share
        )
        assert place.mean(axis=0) == pytest.approx(one.centre)


def test_the_camera_has_uneven_light_dark_current_and_shot_noise():
    camera = Camera(64, nir_axis(8))
    white, dark = camera.reference(1, 400).values, camera.reference(0, 400).values
    assert white[:, 0].mean() < 0.8 * white[:, 32].mean() and 100 < dark.mean() < 120
    assert white.var(axis=0).mean() == pytest.approx(
        dark.var(axis=0).mean() + 0.03 * (white - dark.mean()).mean(), rel=0.05
    )
    assert tray(glare=1).cube.values.max() == 4095 > tray().cube.values.max()


def test_a_belt_is_endless_and_the_same_on_fewer_bands():
    full = Belt(64, 9, seed=2).capture(320)
    stretches = list(itertools.islice(Belt(64, 9, seed=2).stretches(), 10))
    assert np.array_equal(np.concatenate([stretch.frames for stretch in stretches]), full.cube.values)
    few = Belt(64, [1000, 1400], seed=2).capture(320)
    assert (
        few.objects == full.objects
        and np.abs(reflectance(few) - reflectance(full)[:, :, [1, 5]]).mean() < 0.01
    )


def test_written_captures_are_read_like_a_labs(tmp_path):
    written = write_captures(tmp_path, 4, 32, 64, 6)
    captures = read_captures(written.sheet)
    assert [one.meta["label"] for one in captures] == ["almond", "hazelnut", "shell", "almond"]
    assert [(one.file, one.white) for one in read_captures(written.captures)] == [
        (one.file, one.white) for one in captures
    ]
    assert list(read_mask(captures[1].mask, read_cube(captures[1].file).values.shape).names.values()) == [
        "hazelnut"
    ]
    assert "Simulated" in captures[0].file.read_text()


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(12, 40), st.integers(60, 160), st.floats(0, 1))
def test_the_truth_of_a_crowded_belt_is_what_its_masks_show(seed, pitch, lines, touching):
    defects = {"decayed": 0.3, "blemished": 0.3, "slivers": 0.3, "debris": 0.2, "foreign": 0.1}
    capture = tray(lines, 130, 4, pitch=pitch, touching=touching, overlapping=0.5, seed=seed, **defects)
    assert np.array_equal(capture.owners > 0, capture.mask > 0)
    assert [0, *(one.number for one in capture.objects)] == np.unique(capture.owners).tolist()
    for one in capture.objects:
        own = capture.owners == one.number
        names = [capture.names[value] for value in capture.mask[own]]
        around = capture.owners[ndimage.binary_dilation(own, np.ones((3, 3))) & ~own]
        assert set(one.touches) == set(around) - {0}
        assert (own.sum(), *np.argwhere(own).mean(axis=0)) == pytest.approx((one.area, *one.centre))
        assert names.count("blemish") / one.area == one.blemish_share
        assert names.count("foreign") == (one.area if one.label == "foreign" else one.sliver_area)
        assert one.is_sound == (set(names) <= {"almond", "hazelnut", "shell"})


def test_the_asked_share_of_objects_touch_along_and_across_the_belt():
    objects = tray(640, 320, 2, **CROWDED).objects
    assert np.mean([bool(one.touches) for one in objects]) == pytest.approx(0.4, abs=0.03)
    assert 0.02 < np.mean([one.hidden_share > 0.02 for one in objects]) < 0.12
    steps = [np.subtract(one.centre, objects[other - 1].centre) for one in objects for other in one.touches]
    assert 0.25 < np.mean([abs(down) > abs(across) for down, across in steps]) < 0.75
    assert not any(one.hidden_share for one in tray(320, 320, 2, touching=0.8).objects)


def test_defects_show_in_the_counts_where_the_mask_has_them():
    capture = tray(128, 256, 41, only="almond", blemished=0.5, slivers=0.5, touching=0.5, overlapping=1)
    values = reflectance(capture)
    belt, almond, sliver, blemish = (values[capture.mask == value] for value in (0, 1, 5, 6))
    assert np.allclose(belt.mean(axis=1), 0.04, atol=0.005)
    assert blemish.mean(axis=1).max() < 0.13 < 0.2 < almond.mean(axis=1).min()
    at_1140, at_1000 = 12, 5
    assert (
        (sliver[:, at_1140] / sliver[:, at_1000]).max()
        < 0.5
        < (almond[:, at_1140] / almond[:, at_1000]).min()
    )


def test_a_worn_belt_and_a_fading_lamp():
    worn = reflectance(tray(200, 128, 8, fill=0, level=0.3, texture=0.15)).mean(axis=2)
    assert worn.mean() == pytest.approx(0.3, rel=0.1) and 0.08 < worn.std() / worn.mean() < 0.2
    fading = (
        reflectance(tray(200, 128, [1000, 1300], fill=0, bright=True, drift=-0.2, drift_lines=100)) / 0.92
    )
    assert fading[[0, 50, 100, 199], :, 1].mean(axis=1) == pytest.approx([1, 0.9, 0.8, 0.8], abs=0.005)
    assert fading[150, :, 0].mean() < 0.79


def test_moisture_can_be_read_from_a_table_down_to_the_labs_error():
    table = spectra_table(300, 30, moisture=(8, 16), lab_error=0.5)
    moisture = table.column("moisture").astype(float)
    predicted = cross_val_predict(LinearRegression(), np.log(table.values), moisture)
    assert 0.45 < np.sqrt(np.mean((predicted - moisture) ** 2)) < 0.6 and moisture.std() > 2


def test_the_lab_sheet_gives_the_moisture_of_the_object_at_each_place(tmp_path):
    written = write_captures(tmp_path, 2, 96, 160, [1300, 1450], ["almond"], moisture=(8, 16), foreign=0.1)
    sheet = pd.read_csv(written.lab_sheet).query("capture == 'tray02'")
    assert sheet["moisture"].isna().tolist() == [one.label == "foreign" for one in written.objects["tray02"]]
    white, dark = (read_cube(path).values.mean(axis=0) for path in (written.white, written.dark))
    values = (read_cube(written.captures / "tray02.hdr").values - dark) / (white - dark)
    centres = values[sheet["line"], sheet["column"]]
    assert sheet["moisture"].corr(pd.Series(centres[:, 0] / centres[:, 1], sheet.index)) > 0.95
