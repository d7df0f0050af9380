import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score

from bandwise.io.cubes import read_captures, read_cube, read_mask
from bandwise.simulate import Belt, Camera, nir_axis, spectra_table, tray, write_captures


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
