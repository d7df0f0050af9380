"""Cubes saved as plain arrays, by MATLAB or NumPy."""

import re
from pathlib import Path

import numpy as np

from bandwise.data import Array, Axis, Cube, InputError, listing
from bandwise.io.cubes.band_axis import stored_axis, unit_in
from bandwise.io.cubes.errors import reading_as
from bandwise.io.cubes.matlab_variables import load_variables

_AXIS_NAME = re.compile(r"wave|lambda|wvl|^(wl|wn|wv|nm|bands?$|band_?cent|axis)", re.IGNORECASE)


def open_npy(path: Path) -> Array:
    with reading_as("a NumPy array of numbers", path):
        return np.lib.format.open_memmap(path, mode="r")


def read_npy(path: Path) -> Cube:
    values = open_npy(path)
    if values.ndim != 3:
        raise InputError(f"{path} has the shape {values.shape}. Save a cube as (lines, samples, bands).")
    return Cube(values, Axis.numbered(values.shape[2]), path=path, files=(path,))


def is_cube_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] > 1


def read_matlab(path: Path) -> Cube:
    """The file's one cube. A wavelength vector gives the axis, and shows which way the bands run."""
    variables = load_variables(path)
    cubes = {name: value for name, value in variables.items() if is_cube_shape(value.shape)}
    cubes = {name: value for name, value in cubes.items() if value.shape[2] != 3} or cubes  # not its photo
    if len(cubes) != 1:
        held = listing(f"{name} {value.shape}" for name, value in (cubes or variables).items())
        raise InputError(
            f"{path} holds {held or 'no arrays'}. Save exactly one array of lines × samples × bands per file."
        )
    (values,) = cubes.values()
    vectors = {
        name: value.ravel()
        for name, value in variables.items()
        if _AXIS_NAME.search(name.rpartition(".")[2])
        and value.dtype.kind in "iuf"
        and 1 < value.size in value.shape
    }
    if not vectors:
        return Cube(values, Axis.numbered(values.shape[2]), path=path, files=(path,))
    name, positions = max(vectors.items(), key=lambda item: len(item[1]) in values.shape)
    if len(positions) not in values.shape:
        raise InputError(
            f"{path}: '{name}' lists {len(positions):,} wavelengths, but the cube's shape is {values.shape}. "
            "Save one wavelength per band."
        )
    band_axis = next(axis for axis in (2, 0, 1) if values.shape[axis] == len(positions))
    axis, order = stored_axis(positions, unit_in(name.replace("_", " ")), path)
    return Cube(np.moveaxis(values, band_axis, 2)[:, :, order], axis, path=path, files=(path,))
