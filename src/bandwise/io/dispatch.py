"""Choosing the reader for a path."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from bandwise.data import Axis, InputError, Spectra


def read_sheet(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def is_capture_sheet(path):
    return Path(path).suffix == ".csv" and "file" in pd.read_csv(path, nrows=0).columns[:1] and pd.read_csv(path, nrows=0).shape[1] < 12


def holds_cubes(path):
    if Path(path).suffix == ".csv":
        return is_capture_sheet(path)
    from bandwise.io.cubes import is_cube_file

    return is_capture_sheet(path) or is_cube_file(Path(path))


def join_labels(meta, sheet_path, keys):
    sheet = read_sheet(sheet_path).set_index(list(keys))
    return meta.join(sheet, on=list(keys))


def read(path, *, expect=None, **options):
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    if path.suffix != ".csv":
        from bandwise.io.cubes import read_cube

        return read_cube(path)
    found = {c: re.fullmatch(r"([\d.]+)(nm|cm-1|)", c) for c in pd.read_csv(path, nrows=0).columns}
    bands = [c for c in found if found[c]]
    table = pd.read_csv(path, dtype={c: str for c in found if not found[c]})
    axis, order = Axis.from_stored([float(found[c][1]) for c in bands], found[bands[0]][2])
    places = np.array([f"line {row + 2}" for row in range(len(table))])
    return Spectra(table[bands].to_numpy(float)[:, order], axis, table.drop(columns=bands), path=path, places=places)
