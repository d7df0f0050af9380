from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bandwise.data import Axis, collect_notes
from bandwise.selection import Exact, exact, scatter
from bandwise.selection.base import class_starts, standardised
from bandwise.selection.class_shapes import DEGREES, FLOOR, POOLED_ROWS, shape_losses
from bandwise.selection.constraints import Space
from bandwise.selection.scatter import Scatter


def wilks(X, y):
    """log(det total / det within), with every class counting equally."""
    members = [X[y == label].astype(float) for label in np.unique(y)]
    between = np.atleast_2d(np.cov([rows.mean(axis=0) for rows in members], rowvar=False, bias=True))
    within = np.mean([np.cov(rows, rowvar=False, bias=True) for rows in members], axis=0)
    return np.log(np.linalg.det(within + between) / np.linalg.det(np.atleast_2d(within)))


def random_problem(seed, bands, classes, rows=40):
    rng = np.random.default_rng(seed)
    y = np.sort(np.append(np.arange(2 * classes) % classes, rng.integers(classes, size=rows)))
    X = rng.normal(size=(len(y), bands)) @ rng.normal(size=(bands, bands)) + rng.normal(size=(len(y), bands))
    return (X + rng.normal(size=(classes, bands))[y]).astype(np.float32), y


def planted(bands, columns, contrast=1.5, rows=300, seed=0):
    rng = np.random.default_rng(seed)
    y, X = np.arange(rows) % 2, rng.normal(size=(rows, bands))
    X[:, columns] += contrast * y[:, None]
    return X, y


@given(
    st.integers(0, 999),
    st.integers(4, 11),
    st.integers(2, 5),
    st.integers(1, 4),
    st.sampled_from([0, 0, 2.5]),
)
def test_the_linear_search_equals_brute_force(seed, bands, classes, count, spacing):
    X, y = random_problem(seed, bands, classes)
    positions = np.random.default_rng(seed).permutation(2 * bands)[:bands]  # uneven, and stepping back
    allowed = [
        list(subset)
        for subset in combinations(range(bands), count)
        if np.all(np.diff(np.sort(positions[list(subset)])) >= spacing)
    ]
    assume(allowed)
    found = Exact(count, rerank=False, axis=Axis(positions), spacing=spacing).fit(X, y).bands_
    assert list(found) == max(allowed, key=lambda subset: wilks(X[:, subset], y))


@given(st.integers(0, 999), st.integers(0, 6))
def test_a_joined_band_is_scored_as_the_whole_subset_is(seed, size):
    X, y = random_problem(seed, 9, 3)
    expected = [wilks(X[:, [*range(size), band]], y) for band in range(size, 9)]
    found, subsets = Scatter.of(X, y), np.array([[*range(size), band] for band in range(size, 9)])
    np.testing.assert_allclose(found.scores_with(np.arange(size))[size:], expected, rtol=1e-5)
    np.testing.assert_allclose(found.scores(subsets), expected, rtol=1e-5)


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([40, 1000]))
def test_the_shape_loss_is_that_of_its_densities(seed, count, spectra):
    X, y = random_problem(seed, 7, 3, spectra)
    X = standardised(X)
    members = [X[y == label, :count].astype(float) for label in range(3)]
    scatters = [(rows - rows.mean(axis=0)).T @ (rows - rows.mean(axis=0)) for rows in members]
    densities, pooled = [], sum(scatters) / (len(y) - 3)
    ridges = np.random.default_rng(seed).random(7)
    for rows, own in zip(members, scatters, strict=True):
        spread = (own + POOLED_ROWS * pooled) / (len(rows) - 1 + POOLED_ROWS)
        spread += np.diag(ridges[:count] * pooled.diagonal())
        offset = X[:, :count] - rows.mean(axis=0)
        distance = np.sum(offset @ np.linalg.inv(spread) * offset, axis=1)
        densities.append((1 + distance / DEGREES) ** -8 / np.sqrt(np.linalg.det(spread)))
    losses = -np.log(np.choose(y, densities) / sum(densities) + FLOOR)
    found = shape_losses(np.ascontiguousarray(X.T), class_starts(y), ridges, np.arange(count)[None])
    assert found[0] == pytest.approx(np.mean([losses[y == label].mean() for label in range(3)]), abs=1e-4)


@given(st.integers(0, 999), st.integers(1, 5))
def test_a_shape_loss_does_not_depend_on_the_subsets_before_it(seed, count):
    X, y = random_problem(seed, 7, 3, rows=500)
    bands, starts, ridges = np.ascontiguousarray(standardised(X).T), class_starts(y), np.arange(7) / 7
    subsets = np.array(list(combinations(range(7), count)))  # neighbours share none, some or all but one
    alone = [shape_losses(bands, starts, ridges, subset[None])[0] for subset in subsets]
    np.testing.assert_allclose(shape_losses(bands, starts, ridges, subsets), alone, atol=1e-6)


@pytest.mark.parametrize("bands", [1, 3, 15])
def test_a_bands_noise_is_what_regressing_it_on_its_neighbours_leaves(bands):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, bands)).cumsum(axis=1) + 3 * y[:, None]
    within, expected = X - np.array([X[::2].mean(axis=0), X[1::2].mean(axis=0)])[y], []
    for band, values in enumerate(within.T):
        beside = within[:, np.argsort(abs(np.arange(bands) - band))[1 : scatter.NOISE_WINDOW]]
        expected.append(np.var(values - beside @ np.linalg.lstsq(beside, values)[0]) / np.var(values))
    np.testing.assert_allclose(Scatter.of(X, y).noise_shares(), expected, rtol=1e-5)


@pytest.mark.parametrize("contrast", [1.2, 3, 30])
def test_planted_bands_are_found_however_plain_they_are(contrast):
    with collect_notes() as notes:
        assert list(Exact(4).fit(*planted(80, [3, 20, 21, 77], contrast)).bands_) == [3, 20, 21, 77]
    assert not notes


def test_a_band_that_only_helps_as_a_reference_is_found():
    X, y = planted(50, [10], 3)
    X[:, [10, 33]] += 20 * np.random.default_rng(1).normal(size=(len(y), 1))
    assert list(Exact(2).fit(X, y).bands_) == [10, 33]


def test_reranking_finds_classes_that_differ_only_in_spread():
    X, y = planted(30, [4], 1)
    X[y == 1, 17] *= 8
    assert 17 not in Exact(2, rerank=False).fit(X, y).bands_
    assert list(Exact(2).fit(X, y).bands_) == [4, 17]


def test_reranking_serves_the_classes_that_overlap():
    rng = np.random.default_rng(0)
    y, X = np.repeat(np.arange(3), 100), rng.normal(size=(300, 3))
    X[y == 0, :2] += 10
    X[y == 1, 2] += 1.5
    X[:, 1] -= 1.6 * (X[:, 0] - 10 * (y == 0))  # together, these two part class 0 further still
    assert list(Exact(2, rerank=False).fit(X, y).bands_) == [0, 1]
    assert 2 in Exact(2).fit(X, y).bands_


def test_with_few_samples_the_margin_guards_against_shapes_that_fit_by_chance(monkeypatch):
    def planted_bands_found():
        problems = (planted(60, [7, 30], 2.5, rows=24, seed=seed) for seed in range(30))
        return sum(np.isin(Exact(2).fit(*problem).bands_, [7, 30]).sum() for problem in problems)

    monkeypatch.setattr(Scatter, "noise_shares", lambda _: np.zeros(60))  # the other guard
    guarded = planted_bands_found()
    monkeypatch.setattr(exact, "MARGIN_SAMPLES", 0)
    assert guarded > planted_bands_found()


@pytest.mark.parametrize("count", [1, 2, 3, 4, 6])
def test_classes_without_any_spread_of_their_own_still_get_their_bands(count):
    y = np.arange(12) % 3
    X = np.random.default_rng(0).normal(size=(3, 20))[y]
    assert len(set(Exact(count).fit(X, y).bands_)) == count


def test_more_than_four_bands_come_from_a_search_that_says_it_is_not_exhaustive():
    columns = [1, 9, 10, 25, 31, 40, 58]
    with collect_notes() as notes:
        assert list(Exact(7).fit(*planted(60, columns)).bands_) == columns
    assert "not exhaustive" in notes[0]


@given(st.integers(0, 999), st.integers(1, 8))
def test_adding_one_band_at_a_time_equals_rescoring_each_step(seed, count):
    (X, y), expected = random_problem(seed, 9, 3), []
    for _ in range(count):
        expected.append(max(set(range(9)) - set(expected), key=lambda b: wilks(X[:, [*expected, b]], y)))
    assert list(Scatter.of(X, y).forward_selection(Space(np.arange(9.0)), count)) == sorted(expected)


def test_hundreds_of_bands_can_be_chosen_from_few_spectra():
    sets = Exact().choose(*planted(900, [5, 600], 3, rows=40), None, [500, 900])
    assert len(set(sets[500])) == 500 and {5, 600} < set(sets[500]) and list(sets[900]) == list(range(900))


def test_a_long_spectrum_is_thinned_and_swaps_find_the_bands_between(monkeypatch):
    monkeypatch.setattr(scatter, "COARSE_BANDS", 40)
    with collect_notes() as notes:
        assert list(Exact(4).fit(*planted(700, [5, 6, 333, 690])).bands_) == [5, 6, 333, 690]
    assert "not exhaustive" in notes[0]


def test_one_run_for_several_counts_equals_a_run_for_each():
    X, y = random_problem(0, 25, 3, rows=80)
    for count, bands in Exact().choose(X, y, None, [1, 3, 5, 8]).items():
        assert list(bands) == list(Exact(count).fit(X, y).bands_)


def test_bands_that_are_sums_of_others_do_not_pass_for_information():
    X, y = planted(12, [2, 5, 8, 11], 2)
    X = np.column_stack([X, 3 * X[:, 0] + 1, X[:, 0] + X[:, 1], X[:, 0] - X[:, 3]])
    assert list(Exact(4, rerank=False).fit(X, y).bands_) == [2, 5, 8, 11]
