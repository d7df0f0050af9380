import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import Axis, BandMap, Cube, InputError
from bandwise.imaging import scene as scene_module
from bandwise.imaging.scene import Scene

LAYOUTS = [(0, 1, 2), (0, 2, 1), (2, 0, 1), (2, 1, 0)]


def cube(values, dtype=np.uint16, first=900, **fields):
    values = np.asarray(values).astype(dtype)
    return Cube(values, Axis(first + 10.0 * np.arange(values.shape[2]), "nm"), **fields)


def flat(level, lines=3, samples=12, bands=5):
    return np.full((lines, samples, bands), float(level))


def read(scene):
    return scene.read(slice(None))


def test_worked_example_with_references_of_any_length():
    white = flat(110, lines=2) + np.array([-4, 4])[:, None, None]
    scene = Scene.of(cube(flat(60)), cube(white), cube(flat(10, lines=7)))
    assert read(scene) == pytest.approx(0.5)
    assert scene.calibration.signal == "reflectance"


def test_counts_under_dark_go_negative_and_do_not_wrap():
    assert read(Scene.of(cube(flat(5)), cube(flat(110)), cube(flat(10)))) == pytest.approx(-0.05)


@given(st.sampled_from(LAYOUTS), st.sampled_from(["<u2", ">i2", "<f4", ">f8"]), st.integers(1, 40))
def test_every_layout_gives_the_formula(layout, dtype, lines):
    rng = np.random.default_rng(lines)
    raw, white, dark = (
        rng.integers(*span, (n, 9, 6)) for span, n in [((0, 900), lines), ((800, 999), 4), ((5, 15), 2)]
    )
    stored = np.ascontiguousarray(raw.transpose(layout), dtype).transpose(np.argsort(layout))
    expected = (raw - dark.mean(0)) / (white.mean(0) - dark.mean(0))
    regions, places = rng.integers(0, 3, (lines, 9)), rng.integers(0, lines * 9, 20)
    regions[0, :2] = 1, 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scene_module, "CACHED_VALUES", 100)
        patch.setenv("OMP_NUM_THREADS", "2")
        scene = Scene.of(Cube(stored, cube(raw).axis), cube(white), cube(dark))
        assert read(scene) == pytest.approx(expected, abs=1e-6)
        assert scene.survey().brightness == pytest.approx(expected.mean(axis=2), abs=1e-6)
        assert scene.pixels(places) == pytest.approx(expected.reshape(-1, 6)[places], abs=1e-6)
        means = np.array([expected[regions == number].mean(axis=0) for number in (1, 2)])
        assert scene.means(regions, 2) == pytest.approx(means, abs=1e-6)


@pytest.mark.parametrize(
    ("white", "message"),
    [
        (cube(flat(110, samples=14)), "14 samples wide.*is 12"),
        (cube(flat(110, bands=6)), "6 bands.*5 bands"),
        (cube(flat(110), first=950), "950 to 990 nm.*900 to 940 nm"),
        (cube(flat(10)), "barely above dark"),
        (cube(flat(3)), "not swapped"),
        (cube(flat(np.nan), np.float32), "barely above dark"),
        (cube(flat(4095)), "saturated"),
        (None, "no white"),
    ],
)
def test_unfit_references_are_refused(white, message):
    with pytest.raises(InputError, match=message):
        Scene.of(cube(flat(60)), white, cube(flat(10)))


@pytest.mark.parametrize("stuck", [10, 0, 4095])
def test_dead_elements_are_interpolated_and_counted(stuck):
    truth = flat(0) + np.linspace(0.2, 0.75, 12)[:, None]
    raw, white, dark = 10 + 1000 * truth, flat(1010), flat(10)
    for values in (raw, white, dark):
        values[:, 4:6, 2] = values[:, 9] = values[:, 0, 1] = stuck
    scene = Scene.of(cube(raw.round()), cube(white), cube(dark))
    truth[:, 0, 1] = truth[:, 1, 1]
    assert read(scene) == pytest.approx(truth, abs=1e-3)
    assert scene.faults(scene.survey().saturated) == (0, 8, 0)


@pytest.mark.parametrize(
    ("peak", "fields", "masked"),
    [(4095, {}, 1), (65535, {}, 1), (4500, {}, 0), (3900, {"saturation": 3800}, 1)],
)
def test_saturated_pixels_are_masked_and_counted(peak, fields, masked):
    raw = flat(1500)
    raw[1, 2, 3] = peak
    scene = Scene.of(cube(raw, **fields), cube(flat(3000)), cube(flat(10)))
    assert np.isnan(read(scene)).any(axis=2).sum() == np.isnan(read(scene)[1, 2]).all() == masked
    assert scene.survey().saturated == masked
    others = scene.on(scene.axis[:3], BandMap.picking(np.arange(3)))
    assert np.isfinite(read(others)).all()


def test_weak_and_clipped_bands_leave_the_axis_and_are_refused_to_a_model():
    white = flat(3000)
    white[..., 0], white[:, 2:10, 3] = 12, 4095
    scene = Scene.of(cube(flat(11)), cube(white), cube(flat(10)))
    assert scene.axis.values.tolist() == [910, 920, 940]
    with pytest.raises(InputError, match=r"unusable here.*900, 930 nm"):
        scene.on(scene.cube.axis, BandMap.picking(np.arange(5)))


def test_a_band_too_weak_to_train_on_can_still_be_predicted_from():
    white = flat(1010)
    white[..., 0] = 32
    scene = Scene.of(cube(flat(21)), cube(white), cube(flat(10)))
    assert len(scene.axis) == 4
    assert read(scene.on(scene.cube.axis, BandMap.picking(np.arange(5))))[..., 0] == pytest.approx(0.5)


def test_columns_beyond_the_white_tile_are_masked_not_inflated():
    white = flat(1010, samples=40)
    white[:, :8] = 12
    values = read(Scene.of(cube(flat(510, samples=40)), cube(white), cube(flat(10, samples=40))))
    assert np.isnan(values[:, :8]).all()
    assert values[:, 8:] == pytest.approx(0.5)


def test_scale_no_data_and_bad_bands():
    raw = flat(2500)
    raw[0, 0, 1], raw[..., 4], raw[1, 1, 0] = -9999, -9999, -9999
    scene = Scene.of(cube(raw, np.int16, scale=10000, no_data=-9999, good_bands=np.arange(5) > 0))
    values = read(scene).reshape(-1, 3)
    assert scene.axis.values.tolist() == [910, 920, 930]
    assert np.isnan(values[0]).all()
    assert values[1:] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("level", "dtype", "signal"), [(60, "u1", "counts"), (900, "f4", "counts"), (0.5, "f4", None)]
)
def test_what_a_cube_without_references_holds(level, dtype, signal):
    assert Scene.of(cube(flat(level), dtype)).calibration.signal == signal


def test_a_converters_range_is_no_reflectance_scale():
    assert Scene.of(cube(flat(900), scale=4095)).calibration.signal == "counts"
    assert Scene.of(cube(flat(900), scale=65535)).calibration.signal == "reflectance"
    assert read(Scene.of(cube(flat(60), scale=4095), cube(flat(110)), cube(flat(10)))) == pytest.approx(0.5)


def test_a_tiny_cube_and_a_bad_pixel():
    raw = flat(60, 1, 2, 2)
    raw[0, 1, 0] = np.inf
    values = read(Scene.of(cube(raw, "f4"), cube(flat(110, 1, 2, 2)), cube(flat(10, 1, 2, 2))))
    assert values[0, 0] == pytest.approx(0.5)
    assert np.isnan(values[0, 1]).all()
