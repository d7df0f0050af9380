"""A caller's frames in the one form that the kernels are compiled for."""

from typing import Any

import numpy as np

from bandwise.data import Array
from bandwise.runtime.sorting.lanes import BLOCK, WIDTH, kernel, prefetch, transpose_block

_KERNEL_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.int16))
_STRIP = 128  # columns that are turned at once, so that whole cache lines are written


def kernel_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    native = dtype.newbyteorder("=")
    return native if native in _KERNEL_TYPES else np.dtype(np.float32)


def band_rows(frames: Array, room: Array | None = None) -> Array:
    """(lines, samples, bands) as read-only, contiguous (lines, bands, samples): no copy for BIL.

    A copy goes into `room` if that is given, because new memory costs more than the copying.
    """
    lines, samples, bands = frames.shape
    dtype = kernel_type(frames.dtype)
    rows = frames.transpose(0, 2, 1)
    if not (rows.flags.c_contiguous and rows.flags.aligned and rows.dtype == dtype):
        turned = np.empty(rows.shape, dtype) if room is None else room[:lines]
        with np.errstate(over="ignore"):
            if frames.flags.c_contiguous and min(samples, bands) >= BLOCK:
                _transpose(read_only(np.require(frames, dtype, ["C", "A"]).view()), turned)
            else:
                np.copyto(turned, rows, casting="unsafe")
        rows = turned
    if samples < WIDTH:
        rows = np.pad(rows, ((0, 0), (0, 0), (0, WIDTH - samples)))
    return read_only(rows)


def blank_lines(frames: Array, no_data: float | None) -> list[int]:
    """The lines that hold no value at all, as a recorder writes those that it missed."""
    if frames.dtype.kind != "f" and no_data is None:
        return []

    def is_gap(values: Array) -> Array:
        return ~np.isfinite(values) | (values == no_data if no_data is not None else False)

    suspects = np.flatnonzero(is_gap(frames[:, frames.shape[1] // 2, frames.shape[2] // 2]))
    return [line for line in suspects.tolist() if is_gap(frames[line]).all()]


def read_only(view: Array) -> Array:
    """numba would compile everything twice, for arrays that can be written and for those that cannot."""
    view.flags.writeable = False
    return view


@kernel
def _transpose(frames: Array, rows: Array) -> None:
    lines, samples, bands = frames.shape
    for line in range(lines):
        source, target = frames[line], rows[line]
        for strip in range(0, samples, _STRIP):
            for band in range(0, bands, BLOCK):
                for sample in range(strip, min(strip + _STRIP, samples), BLOCK):
                    ahead = band * _STRIP + (sample - strip) * BLOCK  # as far into the next strip
                    prefetch(source, (strip + _STRIP, ahead))
                    prefetch(source, (strip + _STRIP, ahead + BLOCK * BLOCK // 2))
                    transpose_block(source, (min(sample, samples - BLOCK), min(band, bands - BLOCK)), target)
