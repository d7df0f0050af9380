import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sklearn.pipeline import Pipeline

from bandwise.data import Axis, InputError
from bandwise.preprocess import STEPS, leading_crop, recipe_steps

AXIS = Axis(1000 + 10.0 * np.arange(60), "nm")


def test_names_are_unique_and_spelling_is_forgiving():
    assert [name for name, _ in recipe_steps(" SNV, d1:5 ,snv,", AXIS)] == ["snv", "d1", "snv-3"]
    assert recipe_steps("none", AXIS) == []


def test_each_step_sees_the_axis_that_the_last_one_left():
    result = Pipeline(recipe_steps("bin:2,crop:1100-1200", AXIS)).fit_transform(AXIS.values[None])
    assert result.tolist() == [[1105, 1125, 1145, 1165, 1185]]


@pytest.mark.parametrize(("bands", "window"), [(3, 3), (19, 7), (45, 15), (200, 15)])
def test_the_default_window_shrinks_for_short_spectra(bands, window):
    values = np.random.default_rng(0).normal(size=(2, bands))
    result = recipe_steps("d1", Axis.numbered(bands))[0][1].fit_transform(values)
    np.testing.assert_allclose(result, signal.savgol_filter(values, window, 2, deriv=1), atol=1e-5)


@pytest.mark.parametrize(
    ("recipe", "bands", "rest"),
    [
        ("crop:1100-1200,snv,d1", range(10, 21), "snv,d1"),
        ("crop:1200-1100", range(10, 21), "none"),
        ("crop:1100-,crop:-1150,msc", range(10, 16), "msc"),
        ("crop:8000-10000cm-1", range(26), "none"),
        ("crop:-8000cm-1", range(25, 60), "none"),
        ("snv,crop:1100-1200", range(60), "snv,crop:1100-1200"),
        ("none", range(60), "none"),
    ],
)
def test_leading_crop(recipe, bands, rest):
    kept, left = leading_crop(recipe, AXIS)
    assert (kept.tolist(), left) == (list(bands), rest)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("svn", "Did you mean 'snv'"),
        ("snv:3", "wrong number of arguments"),
        ("bin", "bin:WIDTH"),
        ("bin:0", "from 1 to"),
        ("d1:wide", "not a whole number"),
        ("d1:14", "odd number"),
        ("d2:9:1", "order must be at least 2"),
        ("d1:61", "longer than the spectrum, which has 60"),
        ("bin:10,d1:7", "which has 6"),
        ("crop:400-700", "1000 to 1590 nm"),
        ("crop:1100", "not a range"),
        ("crop:1000-1005,snv", "at least 3 bands"),
        ("detrend:59", "leaves nothing"),
        ("resample:999999", "from 2 to"),
    ],
)
def test_bad_recipes_say_what_is_wrong(recipe, message):
    with pytest.raises(InputError, match=message):
        recipe_steps(recipe, AXIS)


ARGUMENTS = st.sampled_from(["", "", "", ":0", ":3", ":7:1", ":30", ":1100-1130", ":-1"])


@given(st.lists(st.tuples(st.sampled_from(list(STEPS)), ARGUMENTS).map("".join), min_size=1, max_size=3))
def test_a_recipe_that_is_accepted_gives_finite_values(words):
    steps = [("nothing", "passthrough")]
    with contextlib.suppress(InputError):
        steps += recipe_steps(",".join(words), AXIS)
    assert np.isfinite(Pipeline(steps).fit_transform(np.random.default_rng(0).normal(size=(3, 60)))).all()
