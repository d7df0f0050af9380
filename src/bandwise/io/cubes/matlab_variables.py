"""The variables of a MATLAB file, version 5 to 7.3."""

import math
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.data import Array, check_limit, note
from bandwise.io.cubes.scratch import unpacking_space
from bandwise.io.stored import reading_as

_KIND = "a MATLAB file"
# From the MAT-File Format manual: the data types of elements, and the array classes that hold numbers.
_ELEMENT_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_MATRIX, _NUMBER_CLASSES, _COMPLEX = 14, range(6, 16), 0x800


def load_variables(path: Path) -> dict[str, Array]:
    """Arrays of numbers in MATLAB's own shape, and 1-D arrays of text, by name.

    Fields of a struct or object are named 'outer.inner', and mixed cells 'name.0', 'name.1'.
    Uncompressed 3-D arrays are memory-mapped.
    """
    with reading_as(_KIND, path):
        if _is_hdf5(path):
            import h5py

            with h5py.File(path, "r") as file:
                return {name: _hdf5_array(dataset, path) for name, dataset in _datasets(file)}
        from scipy.io import loadmat

        variables, listed = dict(_mapped_cubes(path)), _listed(path)
        wanted = [(name, shape) for name, shape, _ in listed or () if name not in variables]
        check_limit("values in memory", sum(math.prod(shape) for _, shape in wanted), path)
        if listed is None:
            note(f"{path}: its string, table or other objects cannot be read. Save labels with cellstr.")
        with warnings.catch_warnings(
            action="ignore"
        ):  # SciPy calls every object None, and warns of the repeats
            loaded = loadmat(path, variable_names=None if listed is None else [name for name, _ in wanted])
        for name, value in loaded.items():
            if not name.startswith("__") and name not in variables:
                variables.update(_flattened(name, value))
        return variables


def variable_shapes(path: Path) -> list[tuple[int, ...]]:
    """The shapes of the variables, without unpacking them where the format allows."""
    with reading_as(_KIND, path):
        if _is_hdf5(path):
            import h5py

            with h5py.File(path, "r") as file:
                return [dataset.shape[::-1] for _, dataset in _datasets(file)]
        listed = _listed(path)
    if listed is None or any(kind in ("struct", "object", "cell") for _, _, kind in listed):
        return [value.shape for value in load_variables(path).values()]
    return [shape for _, shape, _ in listed]


def _listed(path: Path) -> list[tuple[str, tuple[int, ...], str]] | None:
    """Each variable's name, shape and class. None if one is an object such as a string, on which `whosmat` fails."""
    from scipy.io import whosmat

    try:
        return [entry for entry in whosmat(path) if entry[1] is not None]
    except TypeError:
        return None


def _is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(516)
    return b"\x89HDF" in (start[:4], start[512:])


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if not isinstance(value, np.ndarray) or type(value).__name__ == "MatlabOpaque":
        return
    if value.dtype.names:
        for index, record in enumerate(value.ravel(order="F")):
            for field in value.dtype.names:
                owner = f"{name}.{index}" if value.size > 1 else name
                yield from _flattened(f"{owner}.{field}", record[field])
    elif value.dtype.kind == "O":
        cells = list(value.ravel(order="F"))
        if cells and all(isinstance(c, np.ndarray) and c.dtype.kind == "U" and c.size <= 1 for c in cells):
            yield name, np.array(["".join(cell) for cell in cells])
        else:
            for index, cell in enumerate(cells):
                yield from _flattened(f"{name}.{index}", cell)
    elif value.size:
        yield name, np.asarray(value)


def _mapped_cubes(path: Path) -> Iterator[tuple[str, Array]]:
    """SciPy can only load, so this walks the top-level elements for plain 3-D arrays."""
    raw = np.memmap(path, np.uint8, "r")
    order = {b"IM": "<", b"MI": ">"}.get(raw[126:128].tobytes())

    def element(start: int) -> tuple[int, Array, int]:
        kind, size = struct.unpack_from(f"{order}II", raw.data, start)
        if kind >> 16:  # up to four bytes share the tag
            return kind & 0xFFFF, raw[start + 4 : start + 4 + (kind >> 16)], start + 8
        return kind, raw[start + 8 : start + 8 + size], start + 8 + size + -size % 8

    start = 128
    while order and start + 8 <= len(raw):
        kind, body, _ = element(start)
        if kind == _MATRIX and len(body):
            _, flags, after = element(start + 8)
            bits = int(flags.view(f"{order}u4")[0])
            if bits & 0xFF in _NUMBER_CLASSES and not bits & _COMPLEX:
                _, sizes, after = element(after)
                _, name, after = element(after)
                stored_as, data, _ = element(after)
                shape = sizes.view(f"{order}i4").tolist()
                if len(shape) == 3:
                    values = data.view(order + _ELEMENT_TYPES[stored_as])
                    yield name.tobytes().decode("ascii"), values.reshape(shape, order="F")
        start += 8 + len(body)


def _datasets(file: Any) -> list[tuple[str, Any]]:
    names: list[str] = []
    file.visit(names.append)
    nodes = {name.replace("/", "."): file[name] for name in names if not name.startswith("#")}
    return [(name, node) for name, node in nodes.items() if _has_values(node)]


def _has_values(node: Any) -> bool:
    return hasattr(node, "shape") and {"MATLAB_empty", "MATLAB_object_decode"}.isdisjoint(node.attrs)


def _hdf5_array(dataset: Any, path: Path) -> Array:
    """HDF5 holds MATLAB's arrays with their axes reversed."""
    if dataset.ndim == 3 and dataset.dtype.kind in "iuf":
        offset = dataset.id.get_offset()
        if offset is not None and dataset.id.get_storage_size():
            return np.memmap(path, dataset.dtype, "r", offset, dataset.shape).T
        values = unpacking_space(dataset.shape, dataset.dtype, path)
        dataset.read_direct(values)
        return values.T
    check_limit("values in memory", dataset.size, path)
    values = np.asarray(dataset[()]).T
    if dataset.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in np.atleast_2d(values)])
    if dataset.attrs.get("MATLAB_class") in (b"cell", "cell"):
        return np.array([_cell_text(dataset.file[cell], path) for cell in values.ravel(order="F")])
    return values


def _cell_text(cell: Any, path: Path) -> str:
    if not _has_values(cell) or cell.dtype.kind == "O":
        return ""
    values = _hdf5_array(cell, path)
    return str(values.item()) if values.size == 1 else ""
