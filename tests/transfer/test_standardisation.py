"""The estimators, against chemotools and closed forms."""

import numpy as np
import pytest
from chemotools import adaptation
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import check_estimator

from bandwise.standardisation import STANDARDISATIONS, Direct, Orthogonal, Piecewise, SpectralSpace, Wiener
from bandwise.standardisation.maps import LinearMap, resampling, response


@pytest.fixture(scope="module")
def pair():
    """Centred standards on two instruments, since chemotools does not centre, and further new spectra."""
    rng = np.random.default_rng(0)
    old = rng.normal(size=(26, 30)).cumsum(axis=1)
    new = 1.1 * np.roll(old, 1, axis=1) + rng.normal(0, 0.1, old.shape)
    return old[:20] - old[:20].mean(axis=0), new[:20] - new[:20].mean(axis=0), new[20:]


@pytest.mark.parametrize(
    ("ours", "theirs", "bands"),
    [
        (Direct(penalty=0), adaptation.DirectStandardization(), slice(None)),
        (SpectralSpace(3), adaptation.SpectralSpaceTransform(n_components=3), slice(None)),
        # Its PLS is least squares where it has a component for each band, as in the windows at the ends.
        (
            Piecewise(1, penalty=0),
            adaptation.PiecewiseDirectStandardization(1, n_components=2, scale=False),
            [0, -1],
        ),
    ],
)
def test_it_agrees_with_chemotools(ours, theirs, bands, pair):
    old, new, others = pair
    expected = theirs.fit(new, X_source=old).transform(others)
    np.testing.assert_allclose(ours.fit(new, old).transform(others)[:, bands], expected[:, bands], atol=1e-6)


def test_piecewise_is_a_regression_on_each_window(pair):
    old, new, others = pair
    found = Piecewise(reach=3, penalty=0).fit(new + 5, old - 1).transform(others)
    for band in range(30):
        window = slice(max(band - 3, 0), band + 4)
        expected = LinearRegression().fit(new[:, window] + 5, old[:, band] - 1).predict(others[:, window])
        np.testing.assert_allclose(found[:, band], expected, atol=1e-6)


def test_orthogonal_projection_is_blind_to_the_differences(pair):
    old, _, others = pair
    direction = np.sin(np.arange(30))
    fitted = Orthogonal(1).fit(old + 0.1 * np.arange(20)[:, None] * direction, old)
    np.testing.assert_allclose(fitted.transform(others + 7 * direction), fitted.transform(others), atol=1e-9)


def test_the_wiener_filter_nears_the_best_that_the_true_covariances_allow():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(6, 40)), rng.normal(size=(2, 40))

    def samples(count):
        old = rng.normal(size=(count, 6)) @ signal
        return old, old + 1 + 0.3 * rng.normal(size=(count, 2)) @ noise + rng.normal(0, 0.2, old.shape)

    (old, new), (training, _), (truth, others) = samples(15), samples(300), samples(500)
    covariance = signal.T @ signal
    best = (others - 1) @ np.linalg.solve(covariance + 0.09 * noise.T @ noise + 0.04 * np.eye(40), covariance)
    found = Wiener().fit(new, old, training).transform(others)
    assert np.std(found - truth) < 2 * np.std(best - truth) < 0.5 * np.std(others - 1 - truth)


@pytest.mark.parametrize("name", STANDARDISATIONS)
def test_it_passes_the_checks_of_scikit_learn(name):
    check_estimator(STANDARDISATIONS[name](), on_skip=None)


@pytest.mark.parametrize("name", STANDARDISATIONS)
@pytest.mark.parametrize("bands", [(12, 300), (300, 300), (300, 7)])
def test_its_graph_gives_the_same(name, bands, run_graph):
    rng = np.random.default_rng(0)
    new, old = (rng.normal(size=(9, count)).cumsum(axis=1) for count in bands)
    fitted, others = STANDARDISATIONS[name]().fit(new, old), new[:4] + rng.normal(size=(4, bands[0]))
    np.testing.assert_allclose(run_graph(fitted, others), fitted.transform(others), atol=2e-3)


def test_the_mean_of_maps_is_the_mean_of_their_results(pair):
    old, new, others = pair
    maps = [
        builder().fit(new[start:], old[start:]).map_
        for start, builder in enumerate(STANDARDISATIONS.values())
    ]
    shares = np.random.default_rng(0).dirichlet(np.ones(len(maps)))
    mean = LinearMap.mean_of(maps, shares)
    np.testing.assert_allclose(
        mean(others), np.tensordot(shares, [one(others) for one in maps], 1), atol=1e-8
    )
    np.testing.assert_allclose(others @ mean.before(old.T), mean.times(others) @ old.T, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_resampling_interpolates_fine_bands_and_averages_wide_ones(seed):
    rng = np.random.default_rng(seed)
    given, values = rng.permutation(np.arange(100.0)), rng.normal(size=100)
    ordered, fine = values[np.argsort(given)], np.linspace(-3, 104, 150)
    np.testing.assert_allclose(values @ resampling(given, fine), np.interp(fine, np.arange(100), ordered))
    wide = np.arange(100.0).reshape(5, -1).mean(axis=1)
    np.testing.assert_allclose(values @ resampling(given, wide), ordered.reshape(5, -1).mean(axis=1))


def test_a_response_finds_a_gain_and_a_shift():
    rng, place = np.random.default_rng(0), np.arange(80.0)
    heights, centres = rng.normal(size=(30, 12)), np.linspace(10, 70, 12)[:, None]
    old, new = (
        gain * heights @ np.exp(-(((place + shift - centres) / 5) ** 2))
        for gain, shift in ((1, 0), (1.2, 0.7))
    )
    found = response(old[:5], new[:5], (place, place))(old[5:])
    assert np.std(found - new[5:]) < 0.05 * np.std(old - new)
