import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.imaging.augmentation import Augmentation
from bandwise.networks.batches import UNLABELLED
from bandwise.networks.spatial import ArrayImage, Windows
from bandwise.networks.spatial.windows import WindowBatches


def numbered(shapes):
    """Images in which every pixel has its own value, from 1."""
    starts = np.cumsum([1, *map(np.prod, shapes)])
    return [
        start + np.arange(np.prod(shape)).reshape(*shape, 1)
        for start, shape in zip(starts, shapes, strict=False)
    ]


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=3),
    st.sampled_from([5, 9]),
    st.sampled_from([2, 40, 3000]),
)
def test_tiles_give_each_chosen_pixel_its_own_window(shapes, side, count):
    images, rng = numbered(shapes), np.random.default_rng(0)
    image = rng.integers(len(images), size=count)
    places = rng.integers(np.prod(shapes, axis=1)[image])
    chosen = rng.permutation(count)[: count // 2]
    windows = Windows.around(list(map(ArrayImage, images)), image, places, side)[chosen]

    def every_window(values):
        view = np.lib.stride_tricks.sliding_window_view(values[..., 0], (side, side), (-2, -1))
        return view.reshape(*view.shape[:-2], -1)

    padded = [every_window(np.pad(one, [(side // 2,) * 2] * 2 + [(0, 0)], "reflect")) for one in images]
    expected = [padded[image[at]].reshape(-1, side * side)[places[at]] for at in chosen]
    np.testing.assert_array_equal(windows.results(lambda rows: every_window(windows.spectra[rows])), expected)
    assert sorted(windows.spectra.ravel()) == np.unique(expected).tolist()


def batch(classes, size, balance=0.0):
    places = np.flatnonzero(classes >= 0)
    windows = Windows.around([ArrayImage(*numbered([classes.shape]))], places * 0, places, 5)
    windows = Windows(**{**vars(windows), "spectra": np.pad(windows.spectra, ((0, 1), (0, 0)))})
    source = WindowBatches((windows, classes.flat[places]), None, Augmentation(zoom=2), balance, 0.0)
    return next(source.batches(size, np.random.default_rng(0)))


def test_augmented_windows_keep_their_centres_and_see_no_pixel_outside_the_training_windows():
    classes = np.full((30, 30), UNLABELLED)
    classes[:10, :10] = np.random.default_rng(0).integers(-1, 3, (10, 10))
    inputs, targets = batch(classes, 500)
    places = inputs[..., 0].astype(int) - 1
    np.testing.assert_array_equal(targets.ravel(), classes.ravel()[places[:, 2, 2]])
    assert np.max(np.divmod(places[places >= 0], 30)) == 11


@pytest.mark.parametrize(("balance", "share"), [(0.0, 0.1), (0.5, 0.25), (1.0, 0.5)])
def test_balance_sets_how_often_a_rare_class_is_drawn(balance, share):
    classes = (np.arange(400).reshape(20, 20) < 40).astype(int)
    assert batch(classes, 2000, balance)[1].mean() == pytest.approx(share, abs=0.03)


def test_windows_of_different_images_never_count_as_overlapping():
    images, places = numbered([(6, 6), (6, 6)]), np.tile(np.arange(36), 2)
    windows = Windows.around(list(map(ArrayImage, images)), np.repeat([0, 1], 36), places, 5)
    train, test = windows.set_aside(places % 2, np.repeat([0, 1], 36), 0)
    assert (len(train), len(test)) == (36, 36)
