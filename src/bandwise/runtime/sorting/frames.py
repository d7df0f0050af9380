"""A caller's frames in the one form that the kernels are compiled for."""

from typing import Any

import numpy as np

from bandwise.data import Array
from bandwise.runtime.sorting.lanes import BLOCK, WIDTH, kernel, transpose_block

_KERNEL_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.int16))


def kernel_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    native = dtype.newbyteorder("=")
    return native if native in _KERNEL_TYPES else np.dtype(np.float32)


def band_rows(frames: Array) -> Array:
    """(lines, samples, bands) as read-only, contiguous (lines, bands, samples): no copy for BIL."""
    lines, samples, bands = frames.shape
    dtype = kernel_type(frames.dtype)
    rows = frames.transpose(0, 2, 1)
    if not (rows.flags.c_contiguous and rows.flags.aligned and rows.dtype == dtype):
        if frames.flags.c_contiguous and min(samples, bands) >= BLOCK:
            rows = np.empty((lines, bands, samples), dtype)
            _transpose(_read_only(_copy(frames, dtype) if frames.dtype != dtype else frames.view()), rows)
        else:
            rows = _copy(rows, dtype)
    if samples < WIDTH:
        rows = np.pad(rows, ((0, 0), (0, 0), (0, WIDTH - samples)))
    return _read_only(rows)


def _copy(values: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(over="ignore"):
        return np.array(values, dtype, order="C")


def _read_only(view: Array) -> Array:
    """numba would compile everything twice, for arrays that can be written and for those that cannot."""
    view.flags.writeable = False
    return view


@kernel
def _transpose(frames: Array, rows: Array) -> None:
    lines, samples, bands = frames.shape
    for line in range(lines):
        for sample in range(0, samples, BLOCK):
            for band in range(0, bands, BLOCK):
                corner = min(sample, samples - BLOCK), min(band, bands - BLOCK)
                transpose_block(frames[line], corner, rows[line])
