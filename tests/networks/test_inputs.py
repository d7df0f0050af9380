"""Resampling and scaling of a network's input."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from bandwise.data import InputError
from bandwise.networks.batches import SpectrumBatches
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


def correlated_spectra(rows=600, bands=8, contrast=1.0):
    rng, classes = np.random.default_rng(0), np.arange(rows) % 2
    spectra = (
        5 + rng.normal(size=(rows, bands)).cumsum(axis=1) + contrast * classes[:, None] * np.eye(bands)[3]
    )
    return spectra.astype(np.float32), classes


def fitted(spectra, classes, scaling="whiten"):
    return fit_input_map(spectra, classes, np.arange(len(classes)), spectra.shape[1], scaling)


def within_classes(values, classes):
    return sum(np.cov(values[classes == label].T.astype(float)) for label in (0, 1))


def test_whitening_takes_the_variation_within_classes_to_its_fourth_root():
    spectra, classes = correlated_spectra(contrast=30)
    inputs = fitted(spectra, classes).apply(spectra)
    got, wanted = (
        within_classes(inputs, classes),
        linalg.fractional_matrix_power(within_classes(spectra, classes), 0.25),
    )
    np.testing.assert_allclose(got / got[0, 0], wanted / wanted[0, 0], atol=1e-3)
    assert inputs.std() == pytest.approx(1, abs=1e-4)


def test_a_faint_class_difference_is_stretched_to_its_share_of_the_input():
    spectra, classes = correlated_spectra(bands=60, contrast=0.5)
    inputs = fitted(spectra, classes).apply(spectra)
    difference = inputs[classes == 1].mean(axis=0) - inputs[classes == 0].mean(axis=0)
    along = inputs @ difference / np.linalg.norm(difference)
    assert np.square(along).sum() / np.square(inputs).sum() == pytest.approx(0.4, abs=1e-3)


def test_new_spectra_are_not_blown_up_where_bands_outnumber_samples():
    spectra, classes = correlated_spectra(rows=80, bands=250)
    assert fitted(spectra[:40], classes[:40]).apply(spectra[40:]).std() < 1.5


@pytest.mark.parametrize("scaling", ["whiten", "standard"])
@pytest.mark.parametrize("factor", [1e-6, 3e4])
def test_scaled_inputs_do_not_depend_on_the_unit(scaling, factor):
    spectra, classes = correlated_spectra()
    first, second = (fitted(x, classes, scaling).apply(x) for x in (spectra, factor * spectra))
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_too_many_points_to_whiten_are_refused():
    with pytest.raises(InputError, match="length=4096"):
        fitted(*correlated_spectra(rows=4, bands=4097))


def test_no_scaling_leaves_spectra_as_they_are():
    spectra, classes = correlated_spectra()
    np.testing.assert_array_equal(fitted(spectra, classes, "none").apply(spectra), spectra)


@pytest.mark.parametrize("scaling", ["whiten", "standard"])
@pytest.mark.parametrize(
    "spectra",
    [[[1, 1, 1]] * 2, [[1, 2, 0], [1, 3, 0]], [[1], [2], [4], [3]], [[0, 1], [0, 1], [1, 0], [1, 0]]],
)
def test_constant_bands_lone_spectra_and_equal_class_means_stay_finite(scaling, spectra):
    spectra = np.array(spectra, dtype=float)
    inputs = fitted(spectra, np.arange(len(spectra)) % 2, scaling).apply(spectra + 0.01)
    assert np.abs(inputs).max() < 1000


def test_augmentation_keeps_class_means_and_widens_only_the_variation_that_the_data_has():
    spectra, classes = correlated_spectra(contrast=30)
    source = SpectrumBatches(spectra, classes, (np.arange(600), np.arange(0)), augmentation=0.7)
    batches = islice(source.batches(600, np.random.default_rng(0)), 50)
    inputs, labels = map(np.concatenate, zip(*batches, strict=True))
    np.testing.assert_allclose(
        inputs[labels == 1].mean(axis=0), spectra[classes == 1].mean(axis=0), atol=0.06
    )
    np.testing.assert_allclose(
        within_classes(inputs, labels), 1.49 * within_classes(spectra, classes), rtol=0.06
    )
