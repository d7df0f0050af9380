import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.runtime.sorting import lanes
from bandwise.runtime.sorting.detector import band_rows


@numba.njit
def log_and_exp(positive, negative):
    for start in range(0, len(positive), lanes.WIDTH):
        lanes.store(positive, (start,), lanes.log(lanes.load(positive, (start,))))
        lanes.store(negative, (start,), lanes.exp_of_negative(lanes.load(negative, (start,))))


def test_log_and_exp_match_numpy():
    positive, negative = np.geomspace(1e-6, 1e6, 1600, dtype="f4"), -np.geomspace(1e-6, 1e3, 1600, dtype="f4")
    negative[:2] = np.nan, -np.inf
    logs, exps = positive.copy(), negative.copy()
    log_and_exp(logs, exps)
    assert logs == pytest.approx(np.log(positive.astype(float)), rel=1e-6, abs=1e-7)
    assert exps == pytest.approx(np.exp(negative.astype(float).clip(-80)), rel=5e-6, abs=0, nan_ok=True)


@given(
    st.integers(1, 40),
    st.integers(1, 30),
    st.sampled_from(["<u2", ">u2", "f8", "i4"]),
    st.permutations([0, 1, 2]),
)
def test_frames_of_any_layout_become_band_rows(samples, bands, dtype, order):
    values = np.random.default_rng(0).integers(0, 4096, (3, samples, bands)).astype(dtype)
    frames = np.ascontiguousarray(values.transpose(order)).transpose(np.argsort(order))
    rows = band_rows(frames)
    assert rows.flags.c_contiguous and rows.dtype.isnative and frames.flags.writeable
    assert np.array_equal(rows[:, :, :samples], values.transpose(0, 2, 1))
