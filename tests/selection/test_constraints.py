from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import Axis, InputError, collect_notes
from bandwise.selection import ANOVA, SELECTORS, Exact
from bandwise.selection.constraints import Space
from bandwise.simulate import spectra_table
from bandwise.training.settings import build

AXIS = Axis(1000 + 10 * np.arange(16), "nm")


def make(name, bands, **named):
    return build(SELECTORS[name], {}, bands=bands, epochs=1, networks=2, search_at=7, stop_at=7, **named)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    y, X = np.arange(45) % 3, rng.normal(size=(45, 16))
    X[:, 6:9] += 2 * y[:, None]
    return X, y


@pytest.mark.parametrize("name", SELECTORS)
@pytest.mark.parametrize("count", [3, 5])
def test_range_and_spacing_hold_even_where_one_set_alone_fits(name, count, data):
    selector = make(name, count, axis=AXIS, search_range=(1010, 1130), spacing=30).fit(*data)
    positions = AXIS.values[selector.bands_]
    assert len(positions) == count and np.diff(positions).min() >= 30
    assert positions[0] >= 1010 and positions[-1] <= 1130
    np.testing.assert_array_equal(selector.transform(data[0]), data[0][:, selector.bands_])


@pytest.mark.parametrize("name", SELECTORS)
def test_constant_and_repeated_bands_are_never_chosen(name, data):
    X, y = data
    X = np.column_stack([np.ones(len(X)), X[:, 7], X[:, 7], X[:, 0], X[:, 7], y])
    assert list(make(name, 3).fit(X, y).bands_) == [1, 3, 5]
    with pytest.raises(InputError, match="all but 3 are constant or repeat"):
        make(name, 4).fit(X, y)


@pytest.mark.parametrize("name", SELECTORS)
def test_tiny_classes_and_more_bands_than_spectra_give_a_set(name, data):
    assert len(set(make(name, 6).fit(data[0][:4], ["a", "a", "b", "c"]).bands_)) == 6


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"bands": 0}, "from 1 to 16"),
        ({"bands": 17}, "from 1 to 16"),
        ({"search_range": (400, 700)}, "No band lies from 400 to 700"),
        ({"search_range": (1000, 1020)}, "too few to choose 4"),
        ({"spacing": 60}, "do not fit .* 3 would"),
        ({"filter_width": 500}, "No filter of width 500 fits"),
    ],
)
def test_impossible_requests_are_refused(named, message, data):
    with pytest.raises(InputError, match=message):
        Exact(axis=AXIS, **named).fit(*data)


def test_one_class_is_refused(data):
    with pytest.raises(InputError, match="only one class"):
        Exact().fit(data[0], np.zeros(45))


@given(st.sets(st.integers(0, 25), min_size=1, max_size=9), st.integers(0, 9), st.randoms())
def test_a_ranking_yields_the_most_bands_that_the_spacing_allows(positions, spacing, random):
    space = Space(np.array(sorted(positions), float), spacing)
    subsets = [subset for size in range(10) for subset in combinations(space.positions, size)]
    most = max(len(subset) for subset in subsets if np.all(np.diff(subset) >= spacing))
    taken = space.take(np.array(random.sample(range(len(space)), len(space))), most)
    assert space.room() == most == len(set(taken))
    assert np.all(np.diff(space.positions[taken]) >= spacing)


def test_noisy_ends_are_left_out_unless_a_range_is_given():
    spectra = spectra_table(60, 120)
    X, y = spectra.values.copy(), spectra.column("label")
    assert len(ANOVA().fit(X, y).searched_) == 120
    noisy = [*range(6), *range(116, 120)]
    X[:, noisy] += np.random.default_rng(0).normal(0, 0.1, (60, 10))
    with collect_notes() as notes:
        searched = set(ANOVA().fit(X, y).searched_)
    assert not searched & set(noisy) and len(searched) >= 106 and "Noisy bands" in notes[0]
    assert len(ANOVA(search_range=(1, 120)).fit(X, y).searched_) == 120
    X[:, 0] += y == y[0]
    sets = ANOVA().choose(X, y, None, [2, 120])
    assert 0 not in sets[2] and len(sets[120]) == 120
    assert not set(ANOVA(filter_width=5).fit(X, y).searched_) & {*range(8), *range(114, 120)}


@pytest.mark.parametrize("name", SELECTORS)
def test_filters_do_not_overlap_unless_a_spacing_allows_it(name, data):
    assert np.diff(make(name, 3, axis=AXIS, filter_width=30).fit(*data).bands_).min() >= 3
    assert len(make(name, 9, axis=AXIS, filter_width=30, spacing=10).fit(*data).bands_) == 9


def test_filters_average_the_bands_under_them_and_stay_on_the_axis(data, run_graph):
    X, y = data
    selector = ANOVA(2, axis=AXIS, filter_width=40).fit(X, y)
    expected = np.column_stack([X[:, band - 2 : band + 3].mean(axis=1) for band in range(2, 14)])
    assert list(selector.searched_) == list(range(2, 14))
    np.testing.assert_allclose(selector.scores_, ANOVA().fit(expected, y).scores_, rtol=1e-4)
    for found in (selector.transform(X), run_graph(selector, X.astype(np.float32))):
        np.testing.assert_allclose(found, expected[:, selector.bands_ - 2], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("anova", {"bands": 2.0}),
        ("exact", {"spacing": -1}),
        ("exact", {"rerank": "no"}),
        ("mlpw-sr", {"epochs": 0}),
    ],
)
def test_a_bad_parameter_is_refused_by_name(name, parameter):
    with pytest.raises(InputError, match=f"{next(iter(parameter))}="):
        SELECTORS[name](**parameter).fit(np.eye(6), [0, 1] * 3)
