"""ENVI spectral libraries (.sli with its header)."""

from pathlib import Path

import numpy as np

from bandwise.data import InputError, check_limit
from bandwise.io.cubes.envi import open_envi
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored, seems_percent

_DELETED = -1e30  # USGS libraries mark a deleted channel with -1.23e34


def read(path: Path, options: ReadOptions) -> Stored:
    header, stored, _ = open_envi(path)
    if stored.shape[2] != 1:
        raise InputError(
            f"{header.path}: a spectral library has bands = 1, not {stored.shape[2]}. Correct it."
        )
    check_limit("values in memory", stored.size, path)
    axis, order = header.axis(stored.shape[1])
    values = np.array(stored[:, order, 0], dtype=np.float64)
    ignored = header.number("data ignore value")
    values[values < _DELETED] = np.nan
    if ignored is not None:
        values[np.isclose(values, ignored, rtol=1e-7, atol=0)] = np.nan
    if gains := header.gains(stored.shape[1]):
        values = values * gains[0][order] + gains[1][order]
    scale = header.scale
    percent = scale == 100 or (scale is None and seems_percent(values, header.signal))
    # Spectra have no scale factor but percent, so values on another scale are not called reflectance.
    signal = header.signal if percent or scale in (None, 1) else None
    names = header.texts("spectra names")
    meta = {"name": names} if len(names) == len(values) else {}
    return Stored(values, axis.values, axis.unit, meta, signal, percent)
