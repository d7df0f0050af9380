import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import Axis, InputError, match_axis

MODEL = Axis(np.arange(1000.0, 1101, 5), "nm")


@given(st.lists(st.integers(0, 20), min_size=1, max_size=8, unique=True))
def test_selected_bands_are_picked_by_position(chosen):
    chosen = sorted(chosen)
    values = np.random.default_rng(0).random((3, 21), dtype=np.float32)
    bands = match_axis(MODEL, MODEL[chosen], MODEL.steps()[chosen])
    assert not bands.interpolated
    np.testing.assert_array_equal(bands.apply(values), values[:, chosen])


@given(st.floats(0.5, 5), st.floats(0.1, 4))
def test_a_finer_or_shifted_axis_is_interpolated_like_numpy(step, shift):
    axis = Axis(np.arange(990 + shift, 1110, step), "nm")
    values = np.sin(axis.values / 30)
    expected = np.interp(MODEL.values, axis.values, values)
    np.testing.assert_allclose(match_axis(axis, MODEL).apply(values[None])[0], expected, atol=4e-3)


def test_wavenumbers_land_on_their_wavelengths():
    axis = Axis(1e7 / MODEL.values[::-1], "cm-1")
    np.testing.assert_array_equal(
        match_axis(axis, MODEL).apply(np.arange(21.0)[None])[0], np.arange(21)[::-1]
    )


@pytest.mark.parametrize(
    ("positions", "cause"),
    [
        (np.arange(1020.0, 1200, 5), "does not reach 1000"),
        (np.arange(900.0, 1200, 20), "too coarse"),
        (np.r_[1000:1030:5, 1070:1101:5], "too coarse at 1030"),
    ],
)
def test_an_axis_that_lacks_bands_is_refused_naming_both(positions, cause):
    axis = Axis(positions, "nm")
    with pytest.raises(InputError, match=cause) as refusal:
        match_axis(axis, MODEL)
    assert str(axis) in str(refusal.value) and str(MODEL) in str(refusal.value)


def test_filters_average_a_full_spectrum_and_pass_their_own_bands():
    wanted, steps = MODEL[[2, 10]], np.array([5.0, 5.0])
    values = np.arange(21.0)[None] ** 2
    averaged = match_axis(MODEL, wanted, steps, width=10).apply(values)
    np.testing.assert_allclose(averaged[0], [(1 + 4 + 9) / 3, (81 + 100 + 121) / 3], rtol=1e-6)
    np.testing.assert_array_equal(match_axis(wanted, wanted, steps, width=10).apply(averaged), averaged)


def test_a_gap_outside_the_wanted_bands_spoils_nothing():
    values = np.ones((1, 21))
    values[0, 3] = np.nan
    assert np.isfinite(match_axis(MODEL, Axis([1010, 1052], "nm"), np.array([5.0, 5.0])).apply(values)).all()


def test_overlapping_detectors_keep_their_order():
    axis = Axis([1000, 1010, 1020, 1015, 1020, 1030], "nm")
    assert match_axis(axis, axis).is_identity(6)


def test_a_filter_must_be_covered_as_it_was_in_training():
    wanted, steps, span = MODEL[[1, 18]], np.array([5.0, 5.0]), (1000, 1100)
    wider = Axis(np.arange(900.0, 1201, 5), "nm")
    means = match_axis(wider, wanted, steps, 40, span=span).apply(wider.values[None])
    np.testing.assert_allclose(means[0], [(1000 + 1025) / 2, (1070 + 1100) / 2], rtol=1e-6)
    with pytest.raises(InputError, match="does not reach the whole filter at 1090"):
        match_axis(MODEL[:19], wanted, steps, 40, span=span)


@given(st.floats(700, 900), st.floats(1.2, 1.8), st.integers(0, 1), st.booleans())
def test_rounded_headers_still_name_the_same_bands(start, step, decimals, chosen):
    exact = Axis(start + (3 + step / 10**decimals) * np.arange(40), "cm-1")
    rounded = Axis(exact.values.round(decimals), "cm-1")
    wanted = np.array([3, 17, 30]) if chosen else np.arange(40)
    assert (
        match_axis(rounded, exact[wanted], exact.steps()[wanted]).columns.tolist() == wanted[:, None].tolist()
    )
    assert match_axis(exact, rounded).is_identity(40)


def test_an_even_axis_of_whole_numbers_is_shifted_and_not_rounded():
    assert match_axis(MODEL, Axis(MODEL.values + 0.4, "nm")).interpolated


def test_an_axis_refuses_a_unit_that_it_would_mistake():
    with pytest.raises(InputError, match="not 'um'"):
        Axis([1.0, 1.1], "um")
