"""NumPy's .npy and .npz, read by the rules for MATLAB's matrices."""

import math
import zipfile
from pathlib import Path

import numpy as np

from bandwise.data import Array, check_limit, note
from bandwise.io.instruments.matlab import spectra_among
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored, reading_as


def read(path: Path, options: ReadOptions) -> Stored:
    arrays: dict[str, Array] = {}
    with reading_as("NumPy arrays", path):
        if not zipfile.is_zipfile(path):
            arrays[path.stem] = np.lib.format.open_memmap(path, mode="r")
            check_limit("values in memory", arrays[path.stem].size, path)
        else:
            with np.load(path) as archive:
                check_limit(
                    "values in memory", math.ceil(sum(i.file_size for i in archive.zip.infolist()) / 8), path
                )
                for name in archive.files:
                    try:
                        arrays[name] = np.asarray(archive[name])
                    except ValueError as error:
                        if "allow_pickle" not in str(error):
                            raise
                        note(
                            f"{path}: '{name}' holds Python objects, and is not read. Save it with .astype(str)."
                        )
    # Where nothing shows otherwise, a row is a sample, as in scikit-learn.
    return spectra_among(
        {name: _as_matlab(array) for name, array in arrays.items()}, path, options, rows_by_custom=True
    )


def _as_matlab(array: Array) -> Array:
    return array.astype(str) if array.dtype.kind in "SU" else np.atleast_2d(np.array(array))
