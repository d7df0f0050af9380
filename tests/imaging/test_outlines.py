import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bandwise.imaging import outlines
from bandwise.imaging.outlines import PRESENT, Shaping, Surface, outline_image, patches


@given(st.integers(0, 999), st.floats(0, 1), st.integers(1, 6))
def test_patches_are_scipys_connected_components(seed, share, least):
    rng = np.random.default_rng(seed)
    inside = rng.random((14, 19)) < 0.9
    inside[rng.integers(14)] = False  # as a lost line leaves it
    chosen = inside & (rng.random(inside.shape) < share)
    labels, count = ndimage.label(chosen)
    places = [np.nonzero(labels == label) for label in range(1, count + 1)]
    expected = [[len(down), down.sum(), right.sum()] for down, right in places if len(down) >= least]
    lines, columns = np.nonzero(inside)
    assert patches(lines.copy(), columns.astype(np.int32), chosen[inside], least).tolist() == expected


@numba.njit
def squared_depths(shape, stride):
    return outlines._squared_depths(shape, stride)


@given(st.integers(0, 999), st.integers(1, 200), st.integers(1, 200), st.sampled_from([0, 1e-3, 0.3]))
def test_depths_are_scipys_distance_transform(seed, lines, samples, holes):
    shape = np.pad(np.random.default_rng(seed).random((lines, samples)) >= holes, 1)
    found = squared_depths(shape.astype(np.uint8).ravel(), samples + 2)
    assert np.array_equal(found, np.round(ndimage.distance_transform_edt(shape) ** 2).ravel())


@pytest.mark.parametrize("side", [30, 200])
def test_a_clump_without_a_neck_is_divided_into_even_and_compact_pieces(side):
    shape = (side, 4 * side)
    surface = Surface(
        np.full(shape, PRESENT, np.uint8), *np.ones((2, *shape), np.float32), np.zeros(shape, np.uint8)
    )
    found = outline_image(surface, Shaping(usual_area=float(side**2), largest_area=2.0 * side**2))
    assert found.first_pieces.tolist() == [0, 4]
    assert np.bincount(found.pieces) == pytest.approx(side**2, rel=0.15)
    assert max(np.ptp(found.columns[found.pieces == piece]) for piece in range(4)) < 1.4 * side
