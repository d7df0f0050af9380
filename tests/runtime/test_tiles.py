from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bandwise.runtime import tiles


class Correlation:
    """Stands for a network: every pixel of a window has its own weight."""

    def __init__(self, window):
        self.weights, self.largest = np.random.default_rng(0).normal(size=(window, window)), 0

    def run(self, names, inputs):
        self.largest = max(self.largest, inputs["tile"][0, ..., 0].size)
        windows = np.lib.stride_tricks.sliding_window_view(inputs["tile"], self.weights.shape, (1, 2))
        result = (windows * self.weights).sum(axis=(4, 5))
        return [result, result[..., 0]]

    def expected(self, image):
        return ndimage.correlate(image, self.weights[..., None], mode="mirror")


images = st.tuples(st.integers(1, 30), st.integers(1, 30), st.just(2)).map(
    lambda shape: np.random.default_rng(1).normal(size=shape).astype(np.float32)
)
windows = st.sampled_from([5, 7, 11])


@given(images, windows, st.integers(2, 12), st.integers(1, 20))
def test_blocks_and_tiles_have_no_seams(image, window, side, block):
    network, height = Correlation(window), len(image)
    with mock.patch.object(tiles, "TILE_SIDE", side):
        parts = [
            tiles.map_lines(network, window, image.__getitem__, height, slice(top, min(top + block, height)))
            for top in range(0, height, block)
        ]
    wide, narrow = map(np.concatenate, zip(*parts, strict=True))
    np.testing.assert_allclose(wide, network.expected(image), atol=1e-4)
    np.testing.assert_array_equal(narrow, wide[..., 0])


@given(images, windows, st.lists(st.integers(0, 30), max_size=12))
def test_a_rolling_pass_equals_the_whole_image(image, window, cuts):
    network = Correlation(window)
    rolling = tiles.RollingPass(network, window)
    for _ in range(2):
        parts = [*map(rolling.push, np.split(image, sorted(cuts))), rolling.flush()]
        result = np.concatenate([part[0] for part in parts if part])
        np.testing.assert_allclose(result, network.expected(image), atol=1e-4)


def test_tiles_do_not_grow_with_the_image():
    network = Correlation(5)
    tiles.dense_pass(network, 5, np.zeros((150, 400, 1), np.float32))
    assert network.largest < 2 * tiles.TILE_SIDE**2
