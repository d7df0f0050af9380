import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import bandwise
from bandwise.cli.app import run
from bandwise.datasets.exploration import kennard_stone
from bandwise.simulate import write_captures


def test_scores_and_distances_agree_with_scikit_learn(make_table):
    table = make_table(samples=30)
    found = bandwise.explore(table, preprocess="none", components=3).found
    values = table.iloc[:, 2:].to_numpy()
    pca = PCA(3).fit(values)
    scores = pca.transform(values)
    np.testing.assert_allclose(np.abs(found.scores), np.abs(scores), atol=1e-4)
    np.testing.assert_allclose(found.explained, pca.explained_variance_ratio_, atol=1e-4)
    t2, q = (
        (scores**2 / pca.explained_variance_).sum(1),
        ((values - pca.inverse_transform(scores)) ** 2).sum(1),
    )
    assert np.corrcoef(found.t2, t2)[0, 1] > 0.9999 and np.corrcoef(found.q, q)[0, 1] > 0.9999
    assert not found.is_outlier.any()


def test_outliers_are_named_even_where_they_are_alike(make_table, tmp_path, capsys):
    table = make_table(samples=30)
    table["note"] = "<b>$x$</b>"
    table.iloc[[3, 40, 41, 77], 10:14] += 0.1
    table.iloc[50, 20] = np.nan
    table.to_csv(tmp_path / "t.csv", index=False)
    assert run(["explore", str(tmp_path / "t.csv"), "--colour", "NOTE", "-o", str(tmp_path / "r.html")]) == 0
    printed, page = capsys.readouterr(), (tmp_path / "r.html").read_text(encoding="utf-8")
    assert (
        "(4): line 5, line 42, line 43, line 79." in printed.out
        and "gaps; the first is line 52" in printed.err
    )
    assert "<td>s77</td>" in page and "<b>$x$" not in page


@given(st.integers(0, 99), st.integers(2, 12))
def test_each_pick_is_the_farthest_from_the_earlier_ones(seed, count):
    points = np.random.default_rng(seed).normal(size=(12, 3))
    picked = kennard_stone(points, count)
    assert len(set(picked)) == count
    for at in range(1, count):
        assert picked[at] == cdist(points, points[picked[:at]]).min(axis=1).argmax()


def test_picks_are_different_samples_of_every_kind_and_no_outlier(make_table):
    table = make_table(samples=10, scans=3)
    table.iloc[:3, 10:14] += 0.2
    picked = bandwise.explore(table, group="sample", pick=9).picked
    assert (
        picked["sample"].nunique() == 9
        and set(picked["label"]) == set("abc")
        and "s0" not in set(picked["sample"])
    )
    with pytest.raises(bandwise.InputError, match="only 29 samples"):
        bandwise.explore(table, group="sample", pick=30)


def test_captures_are_explored_by_their_objects(tmp_path):
    captures = write_captures(tmp_path, count=3, lines=64, samples=64, bands=20)
    assert len(bandwise.explore(captures.sheet).table) == sum(map(len, captures.objects.values()))
