import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

from bandwise.imaging import sampling
from bandwise.imaging.sampling import (
    block_numbers,
    buffer_for,
    circle,
    draw_groups,
    keep_apart,
    places_by_region,
    rectangle,
)

seeds = st.integers(0, 10_000)


def reference(group):
    clusterings = [
        clusterer.fit_predict(group)
        for k in range(2, 6)
        for clusterer in (KMeans(k, random_state=0), AgglomerativeClustering(k))
    ]
    scores = [silhouette_score(group, clusters) for clusters in clusterings]
    best = clusterings[np.argmax(scores)]
    return max(scores), best == np.bincount(best).argmax()


@pytest.mark.parametrize("sizes", [[30], [29, 1], [24, 6], [15, 9, 6], [12, 8, 6, 4], [10, 7, 6, 4, 3]])
def test_cleaning_makes_the_choices_of_scikit_learn(sizes):
    rng = np.random.default_rng(len(sizes))
    centres = rng.normal(size=(4, len(sizes), 32)) * np.array([1, 3, 12, 100])[:, None, None]
    groups = (500 + centres.repeat(sizes, axis=1) + rng.normal(size=(4, 30, 32)))[:, rng.permutation(30)]
    kept = sampling.kept_pixels(groups.astype(np.float32))
    for group, ours in zip(groups, kept, strict=True):
        score, largest = reference(group)
        assert np.array_equal(ours, largest | (score < 0.8))
    assert kept.sum(axis=1)[[0, -1]].tolist() == [30, sizes[0]]


@given(seeds)
def test_each_step_matches_scikit_learn_on_unclear_groups(seed):
    group = np.random.default_rng(seed).normal(size=(14, 3))
    squared = sampling._squared_distances(group[None])
    for k, members in enumerate(sampling._ward(squared), 2):
        ward = AgglomerativeClustering(k).fit_predict(group)
        assert adjusted_rand_score(ward, members[0].argmax(axis=0)) == 1
        score = sampling._silhouette(np.sqrt(squared), members)[0]
        assert score == pytest.approx(silhouette_score(group, ward), abs=1e-4)
        assert score <= sampling._silhouette_bound(squared)[0]
    start = np.array([group[ward == cluster].mean(axis=0) for cluster in range(k)])
    refined = sampling._k_means(squared, members)[0].argmax(axis=0)
    assert adjusted_rand_score(KMeans(k, init=start, tol=0).fit_predict(group), refined) == 1


@pytest.mark.parametrize("size", [1, 2, 3, 5, 30])
def test_identical_pixels_are_all_kept(size):
    means, kept = sampling.cleaned_means(np.full((2, size, 4), 0.3, np.float32))
    assert means == pytest.approx(0.3)
    assert kept.tolist() == [size, size]


def test_noiseless_strays_are_dropped():
    groups = np.full((1, 30, 4), 0.3, np.float32)
    groups[0, :4] = 0.9
    means, kept = sampling.cleaned_means(groups)
    assert (means, kept) == (pytest.approx(0.3), 26)


def test_groups_have_no_repeats_and_stay_in_their_region():
    regions = rectangle((20, 30), 3, 5, 8, 4) + 2 * circle((20, 30), 22, 10, 5)
    first, second = places_by_region(regions, 2)
    assert (len(first), first[0], len(second)) == (32, 5 * 30 + 3, 81)
    groups = draw_groups(first, 25, 30, np.random.default_rng(0))
    assert all(len(set(group)) == 30 and set(group) <= set(first) for group in groups)


@given(seeds, st.sampled_from([1, 5, 7]))
def test_no_test_window_touches_a_training_window(seed, window):
    rng, buffer = np.random.default_rng(seed), buffer_for(window)
    positions, classes = rng.integers(0, 60, (300, 2)), rng.choice(3, 300, p=[0.6, 0.39, 0.01])
    held = block_numbers(positions, buffer) % 3 == 0
    train, test = keep_apart(positions, classes, np.flatnonzero(~held), np.flatnonzero(held), buffer)
    assert np.abs(positions[train, None] - positions[test]).max(axis=2).min() >= max(window, 3)
    assert set(classes[train]) == set(classes[~held])
