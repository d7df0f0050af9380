import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bandwise.imaging.augmentation import Augmentation, mirrored

sides = st.integers(1, 24)


@given(sides, st.integers(0, 60))
def test_borders_are_mirrored_as_numpy_does(size, rim):
    assert (
        mirrored(np.arange(-rim, size + rim), size).tolist()
        == np.pad(np.arange(size), rim, "reflect").tolist()
    )


@given(sides, sides, st.integers(0, 1000))
def test_a_mask_moves_with_its_image_and_stays_integer(lines, samples, seed):
    rng = np.random.default_rng(seed)
    mask = rng.choice([0, 3, 200], (lines, samples)).astype(np.uint8)
    image, moved = Augmentation(zoom=2).apply(mask[..., None] * np.array([1.0, 2.0]), mask, rng)
    assert (moved.dtype, moved.shape) == (np.uint8, mask.shape)
    np.testing.assert_array_equal(image, moved[..., None] * np.array([1.0, 2.0]))


def bar_after(augmentation, count=60):
    """The angle and length of a bar, and the side that its flag is on, in random copies."""
    mask = np.zeros((101, 101), np.uint8)
    mask[49:52, 50:80], mask[38:44, 74:80] = 1, 2
    rng, found = np.random.default_rng(0), []
    for _ in range(count):
        moved = augmentation.apply(mask[..., None], mask, rng)[1]
        bar, flag = (np.array(ndimage.center_of_mass(moved == value)) - 50 for value in (1, 2))
        found.append(
            (np.degrees(np.arctan2(*bar)), np.hypot(*bar) / 14.5, bar[0] * flag[1] > bar[1] * flag[0])
        )
    return np.array(found).T


def test_rotation_turns_within_its_range_and_does_nothing_else():
    angle, length, side = bar_after(Augmentation(rotation=40, zoom=1, mirror=False))
    assert -42 < angle.min() < -30
    assert 30 < angle.max() < 42
    assert length == pytest.approx(1, abs=0.06)
    assert side.all()


def test_zoom_scales_both_ways():
    angle, length, _ = bar_after(Augmentation(rotation=0, zoom=1.5, mirror=False))
    assert (length.min(), length.max()) == pytest.approx((1 / 1.5, 1.5), rel=0.07)
    assert not angle.any()


def test_about_half_of_the_copies_are_mirrored():
    assert bar_after(Augmentation(rotation=0, zoom=1))[2].mean() == pytest.approx(0.5, abs=0.2)


def test_noise_has_its_strength_and_leaves_the_original_alone():
    image, mask = np.ones((40, 40, 8), np.float32), np.ones((40, 40), int)
    noisy, moved = Augmentation(noise=0.2).apply(image, mask, np.random.default_rng(0))
    assert (noisy.mean(), noisy.std()) == pytest.approx((1, 0.2), abs=0.01)
    assert (image == 1).all()
    assert (moved == 1).all()
