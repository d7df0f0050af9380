"""Room for a cube that has to be unpacked before it can be mapped."""

import math
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data import Array, InputError

LARGEST_IN_MEMORY = 2**28  # bytes


def unpacking_space(shape: tuple[int, ...], dtype: np.dtype[Any], source: Path) -> Array:
    """An empty array: in memory if it is small, else mapped onto a temporary file that goes with it."""
    size = math.prod(shape) * dtype.itemsize
    if size <= LARGEST_IN_MEMORY:
        return np.empty(shape, dtype)
    folder = tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free:
        raise InputError(
            f"{source} unpacks to {size / 1e9:,.1f} GB, which is more than {folder} has free. "
            "Free some space, or save the cube uncompressed."
        )
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)
