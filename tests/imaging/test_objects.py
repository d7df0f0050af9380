import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bandwise.data import Axis, Cube
from bandwise.imaging.calibration import SATURATED
from bandwise.imaging.objects import Objects, find_objects
from bandwise.imaging.scene import Scene, Survey
from bandwise.simulate import tray

LINE, COLUMN = np.mgrid[:90, :120]


def disc(line, column, radius):
    return np.hypot(LINE - line, COLUMN - column) <= radius


def picture(*patches, belt=0.05, noise=0.003):
    image = np.full(LINE.shape, float(belt))
    for patch, level in patches:
        image[patch] = level
    return (image + np.random.default_rng(0).normal(0, noise, image.shape)).astype(np.float32)


def objects_in(image, status=None, **options):
    status = np.zeros(image.shape, np.uint8) if status is None else status
    return find_objects(Survey(image, status), **options)


@pytest.mark.parametrize("bright", [False, True])
def test_simulated_objects_are_found_where_they_are(bright):
    made = tray(128, 160, 16, bright=bright, decayed=0.5, glare=0.5, foreign=0.2)
    survey = Scene.of(made.cube, made.white, made.dark).survey()
    table = find_objects(survey).table()
    assert table[["line", "column"]].to_numpy() == pytest.approx(
        np.array([o.centre for o in made.objects]), abs=0.7
    )
    assert table["area"].to_numpy() == pytest.approx([o.area for o in made.objects], rel=0.15)


@pytest.mark.parametrize(("belt", "noise"), [(0.05, 0.003), (0.05, 0), (0, 0)])
def test_a_dark_object_among_bright_ones_is_kept(belt, noise):
    image = picture(
        (disc(25, 25, 15), 0.8), (disc(25, 70, 15), 0.8), (disc(65, 50, 8), 0.2), belt=belt, noise=noise
    )
    assert objects_in(image).table()["area"].tolist() == [disc(25, 25, r).sum() for r in (15, 15, 8)]


def test_one_small_object_on_a_noisy_belt_and_none_on_an_empty_one():
    assert objects_in(picture((disc(40, 40, 3), 0.3), noise=0.02)).count == 1
    assert objects_in(picture(noise=0.02)).count == objects_in(picture(noise=0)).count == 0
    assert objects_in(picture(belt=np.nan)).count == 0


@given(st.integers(7, 20), st.integers(7, 20), st.floats(0, 3.14))
def test_two_touching_discs_are_split(first, second, angle):
    reach = first + second - 1.5
    line, column = 25 + reach * np.sin(angle), 60 + reach * np.cos(angle)
    table = objects_in(picture((disc(25, 60, first) | disc(line, column, second), 0.6))).table()
    assert sorted(table["area"]) == pytest.approx(np.pi * np.sort([first, second]) ** 2, rel=0.12)


@given(st.integers(4, 14), st.floats(1, 3), st.floats(0, 3.14), st.booleans())
def test_an_ellipse_or_a_bar_is_never_split(half_width, stretch, angle, bar):
    along = ((LINE - 45) * np.cos(angle) + (COLUMN - 60) * np.sin(angle)) / (half_width * stretch)
    across = ((COLUMN - 60) * np.cos(angle) - (LINE - 45) * np.sin(angle)) / half_width
    shape = np.maximum(abs(along), abs(across)) < 1 if bar else np.hypot(along, across) < 1
    assert objects_in(picture((shape, 0.6))).count == 1


def test_the_gap_between_three_nuts_stays_belt_but_a_dark_spot_does_not():
    nuts = disc(30, 40, 16) | disc(30, 71, 16) | disc(57, 55, 16)
    found = objects_in(picture((nuts, 0.6), (disc(30, 40, 5), 0.22)))
    assert found.count == 3
    assert np.array_equal(found.regions > 0, nuts)


def test_rims_glare_and_saturated_pixels_stay_out_of_the_core():
    image = ndimage.uniform_filter(picture((disc(45, 60, 20), 0.5)), 3)
    image[disc(40, 55, 3)] = 0.9
    status = np.where(disc(50, 65, 2), SATURATED, 0).astype(np.uint8)
    found = objects_in(image, status)
    core = found.cores() > 0
    assert image[core] == pytest.approx(0.5, abs=0.01)
    assert not status[core].any()
    assert core.sum() > 0.6 * found.table()["area"][0]


def test_numbers_run_in_reading_order_and_crumbs_are_left_out():
    centres = [(24, 20), (18, 60), (22, 100), (66, 20), (60, 60)]
    image = picture(*((disc(*centre, 14), 0.6) for centre in centres), (disc(80, 100, 1.5), 0.6))
    assert objects_in(image).table()[["line", "column"]].to_numpy().tolist() == list(map(list, centres))
    assert objects_in(image, min_area=5).count == 6
    assert objects_in(image, min_area=5000).count == 0


def test_a_belt_so_crowded_that_objects_cover_most_of_the_border():
    centres = [(line, column) for line in (0, 30, 60, 89) for column in (0, 30, 60, 90, 119)]
    image = picture(*((disc(*centre, 12), 0.4 + 0.02 * index) for index, centre in enumerate(centres)))
    assert objects_in(image).count == 20


def test_a_bright_belt_under_uneven_light():
    nuts, light = disc(30, 30, 12) | disc(60, 80, 15), 1 - 0.45 * ((COLUMN - 60) / 60) ** 2
    values = np.where(nuts[..., None], np.linspace(0.4, 0.7, 10), 0.9) * light[..., None]
    values += np.random.default_rng(0).normal(0, 0.005, values.shape)
    assert np.array_equal(find_objects(Scene.of(Cube(values, Axis.numbered(10))).survey()).regions > 0, nuts)


def test_the_lit_middle_of_a_long_scan_is_no_object():
    light = 1 - 0.5 * ((COLUMN - 60) / 60) ** 2
    assert objects_in(np.tile(picture((disc(45, 60, 12), 0.7), belt=0.15) * light, (8, 1))).count == 8


def test_a_tiny_image_has_tiny_objects():
    assert objects_in(np.pad(np.full((2, 2), 0.5), 1), level=0.1).table()["area"].tolist() == [4]


def test_a_given_level_is_taken_as_it_is():
    image = picture((disc(25, 25, 10), 0.3), (disc(25, 70, 10), 0.6))
    assert objects_in(image, level=0.4).count == 1


def test_objects_as_bright_as_the_belt_are_found_by_their_spectrum_and_shadows_are_not():
    ramp, meat = np.linspace(-0.15, 0.15, 10), disc(30, 30, 12) | disc(60, 80, 15)
    values = np.where(meat[..., None], 0.4 + ramp, 0.4 - ramp) * np.where(disc(20, 90, 10), 0.8, 1)[..., None]
    values += np.random.default_rng(0).normal(0, 0.005, values.shape)
    found = find_objects(Scene.of(Cube(values, Axis.numbered(10))).survey())
    assert np.array_equal(found.regions > 0, meat)


def test_drawn_regions_are_taken_whole():
    labels = (2 * disc(20, 20, 9) + 2 * disc(60, 20, 9) + 5 * disc(60, 80, 9)).astype(np.uint8)
    found = Objects.drawn(labels, np.ones(labels.shape, bool))
    assert found.values_in(labels).tolist() == [2, 2, 5]
    assert np.array_equal(found.cores() > 0, labels > 0)
