import numpy as np
import pytest
from chemotools.baseline import PolynomialCorrection
from chemotools.scale import MinMaxScaler
from chemotools.scatter import (
    ExtendedMultiplicativeScatterCorrection,
    MultiplicativeScatterCorrection,
    StandardNormalVariate,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal
from sklearn.pipeline import Pipeline

from bandwise.data import Axis
from bandwise.preprocess import STEPS, Resample, SavitzkyGolay, recipe_steps
from bandwise.runtime.graph import Graph

BANDS = 70
AXIS = Axis(1000 + 5.0 * np.arange(BANDS), "nm")


def centred(X):
    return X - X.mean(axis=1, keepdims=True)


REFERENCES = {
    "snv": StandardNormalVariate().fit_transform,
    "minmax": MinMaxScaler().fit_transform,
    "msc": MultiplicativeScatterCorrection().fit_transform,
    "emsc": ExtendedMultiplicativeScatterCorrection(order=2).fit_transform,
    "detrend": PolynomialCorrection(order=2).fit_transform,
    "detrend:1": signal.detrend,
    "power": lambda X: centred(np.sqrt(X)),
    "pareto": lambda X: centred(X) / np.sqrt(X.std(axis=1, keepdims=True)),
    "absorbance": lambda X: np.log10(1 / X),
    "smooth": lambda X: signal.savgol_filter(X, 15, 2),
    "d1": lambda X: signal.savgol_filter(X, 15, 2, deriv=1),
    "d2:21:3": lambda X: signal.savgol_filter(X, 21, 3, deriv=2),
    "crop:1010-1050": lambda X: X[:, 2:11],
    "bin:4": lambda X: np.stack([X[:, i : i + 4].mean(axis=1) for i in range(0, BANDS, 4)], axis=1),
    "resample:33": lambda X: np.array([np.interp(np.linspace(1000, 1345, 33), AXIS.values, x) for x in X]),
}


@pytest.fixture(scope="module")
def X(make_table):
    return make_table(bands=BANDS).iloc[:, 2:].to_numpy(np.float32)


def fitted(recipe, X, axis=AXIS):
    return Pipeline(recipe_steps(recipe, axis)).fit(X)


def test_every_step_has_a_reference():
    assert {recipe.split(":")[0] for recipe in REFERENCES} == set(STEPS)


@pytest.mark.parametrize("recipe", REFERENCES)
def test_step_matches_its_reference_in_numpy_and_in_the_graph(recipe, X, run_graph):
    steps, before = fitted(recipe, X), X.copy()
    expected, result = REFERENCES[recipe](X.astype(np.float64)), steps.transform(X)
    assert result.dtype == np.float32
    assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())
    assert_allclose(run_graph(steps, X), expected, atol=1e-5 * np.abs(expected).max())
    assert np.array_equal(X, before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("recipe", [*REFERENCES, "msc,d1,snv"])
def test_bad_spectra_spoil_only_themselves(recipe, X, run_graph):
    batch = X.copy()
    batch[0], batch[1], batch[2, 5], batch[3, 6] = 0.37, 0, np.nan, np.inf
    steps = fitted(recipe, batch)
    for run in (steps.transform, lambda values: run_graph(steps, values)):
        result = run(batch)
        assert np.isfinite(np.delete(result, [2, 3], axis=0)).all()
        assert_allclose(result[4:], run(X[4:]), atol=1e-4)


@pytest.mark.parametrize("recipe", ["snv", "minmax", "power", "pareto"])
def test_a_flat_spectrum_normalises_to_zeros(recipe, X, run_graph):
    flat = np.full((3, BANDS), [[0.1], [0], [12345.6]], np.float32)
    assert not fitted(recipe, X).transform(flat).any()
    assert not run_graph(fitted(recipe, X), flat).any()


def test_roots_keep_their_sign_and_absorbance_stays_finite(run_graph):
    values, axis = np.array([[-4.0, 0, 1, 25]]), Axis.numbered(4)
    for recipe, expected in (("power", [-3, -1, 0, 4]), ("absorbance", [6, 6, 0, -np.log10(25)])):
        steps = fitted(recipe, values, axis)
        assert_allclose(steps.transform(values), [expected], atol=1e-5)
        assert_allclose(run_graph(steps, values), [expected], atol=1e-5)


@given(st.integers(0, 2), st.integers(2, 12), st.integers(2, 4), st.integers(0, 80))
def test_any_savitzky_golay_filter_matches_scipy(derivative, half, order, extra):
    window = 2 * half + 1
    values = np.random.default_rng(extra).normal(size=(4, window + extra))
    result = SavitzkyGolay(derivative, window, order).fit_transform(values)
    assert_allclose(result, signal.savgol_filter(values, window, order, deriv=derivative), atol=1e-5)


def test_long_spectra_in_many_blocks(run_graph):
    values = np.random.default_rng(0).normal(size=(150, 1500)).cumsum(axis=1)
    steps = fitted("smooth,detrend:1,d1", values, Axis.numbered(1500))
    expected = signal.savgol_filter(signal.detrend(signal.savgol_filter(values, 15, 2)), 15, 2, deriv=1)
    assert_allclose(steps.transform(values), expected, atol=1e-4)
    assert_allclose(run_graph(steps, values), expected, atol=1e-4)


def test_resampling_follows_positions_where_detectors_overlap():
    axis = Axis(np.array([1.0, 2, 4, 3.5, 5, 9]))
    assert_allclose(Resample(5, axis).fit_transform(2 * axis.values[None]), [[2, 6, 10, 14, 18]], atol=1e-5)


def test_linear_steps_after_snv_fold_into_one_matrix(X):
    graph = Graph()
    x = graph.input("spectra", ["n", BANDS])
    for _, step in fitted("snv,d1,detrend,crop:1100-,bin:2", X).steps:
        x = step.add_to_graph(graph, x)
    graph.output("probabilities", graph.softmax(x))
    assert graph.linear_steps == ("snv",)
    assert [node.op_type for node in graph.build().graph.node].count("MatMul") == 1
