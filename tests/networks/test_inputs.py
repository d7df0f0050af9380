"""Resampling and scaling of a network's input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.networks.inputs import fit_input_map, resampling_matrix


@given(bands=st.integers(1, 400), length=st.integers(1, 400))
def test_resampling_averages_and_drops_no_band(bands, length):
    matrix = resampling_matrix(bands, length).toarray()
    np.testing.assert_allclose(matrix.sum(axis=0), 1)
    assert matrix.min() >= 0
    assert (matrix.sum(axis=1) > 0).all()


@given(bands=st.integers(1, 100), extra=st.integers(0, 200))
def test_resampling_to_more_points_is_linear_interpolation(bands, extra):
    spectrum = np.random.default_rng(0).normal(size=bands)
    wanted = np.interp(np.linspace(0, bands - 1, bands + extra), np.arange(bands), spectrum)
    np.testing.assert_allclose(spectrum @ resampling_matrix(bands, bands + extra), wanted, atol=1e-12)


def correlated_spectra():
    rng = np.random.default_rng(0)
    classes = np.arange(600) % 2
    return (5 + rng.normal(size=(600, 8)).cumsum(axis=1) + classes[:, None]).astype(np.float32), classes


def test_whitening_makes_the_variation_within_classes_round():
    spectra, classes = correlated_spectra()
    inputs = fit_input_map(spectra, classes, 8, "whiten").apply(spectra)
    within = sum(np.cov(inputs[classes == label].T) for label in (0, 1))
    np.testing.assert_allclose(within / within[0, 0], np.eye(8), atol=0.01)
    assert inputs.std() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("scaling", ["whiten", "standard"])
@pytest.mark.parametrize("factor", [1e-6, 3e4])
def test_scaled_inputs_do_not_depend_on_the_unit(scaling, factor):
    spectra, classes = correlated_spectra()
    first, second = (fit_input_map(x, classes, 8, scaling).apply(x) for x in (spectra, factor * spectra))
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_no_scaling_leaves_spectra_as_they_are():
    spectra, classes = correlated_spectra()
    np.testing.assert_array_equal(fit_input_map(spectra, classes, 8, "none").apply(spectra), spectra)


@pytest.mark.parametrize("scaling", ["whiten", "standard"])
@pytest.mark.parametrize("spectra", [np.ones((2, 3)), np.array([[1.0, 2, 0], [1, 3, 0]])])
def test_constant_bands_and_classes_of_one_spectrum_stay_finite(scaling, spectra):
    inputs = fit_input_map(spectra, np.arange(2), 3, scaling).apply(spectra + 0.01)
    assert np.abs(inputs).max() < 1000
