"""Writing ENVI cubes and classification images, whole or not at all."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import Array, Cube
from bandwise.io.cubes.envi_header import DATA_TYPES, INTERLEAVES
from bandwise.io.writing import replacing

_BLOCK_VALUES = 2**22
_UNIT_NAMES = {"nm": "Nanometers", "cm-1": "Wavenumber", "": "Unknown"}


def envi_files(header: Path) -> tuple[Path, Path]:
    """The header and the binary that the writers make, for `check_outputs`."""
    return header, header.with_suffix(".img")


def write_envi(header: Path, cube: Cube, interleave: str = "bil", description: str | None = None) -> None:
    """Write a cube in its own number type, a block at a time."""
    fields = {
        "description": description and _braced([description]),
        "file type": "ENVI Standard",
        "reflectance scale factor": cube.scale,
        "data ignore value": cube.no_data,
        "ceiling": cube.saturation,
        "z plot titles": cube.signal and _braced(["Band position", cube.signal]),
        "wavelength units": _UNIT_NAMES[cube.axis.unit],
        "wavelength": _braced(cube.axis.values.tolist()),
        "bbl": None if cube.good_bands is None else _braced(cube.good_bands.astype(int).tolist()),
    }
    _write(header, cube.values, interleave, fields)


def write_envi_classification(
    header: Path, labels: Array, names: Sequence[str], colours: ArrayLike | None = None
) -> None:
    """Write a class map. `names` and `colours` (red, green, blue; 0 to 255) start with those of value 0."""
    fields = {
        "file type": "ENVI Classification",
        "classes": len(names),
        "class names": _braced(names),
        "class lookup": None if colours is None else _braced(np.asarray(colours, int).ravel().tolist()),
    }
    _write(header, labels.astype(np.min_scalar_type(len(names) - 1), copy=False)[:, :, None], "bsq", fields)


def _write(header: Path, values: Array, interleave: str, fields: Mapping[str, object]) -> None:
    codes = {np.dtype("<" + name): code for code, name in DATA_TYPES.items()}
    dtype = values.dtype.newbyteorder("<")
    dtype = dtype if dtype in codes else np.dtype("<f4")
    layout = {
        "samples": values.shape[1],
        "lines": values.shape[0],
        "bands": values.shape[2],
        "header offset": 0,
        "data type": codes[dtype],
        "interleave": interleave,
        "byte order": 0,
    }
    text = "".join(f"{key} = {value}\n" for key, value in {**layout, **fields}.items() if value is not None)
    stored = values.transpose(INTERLEAVES[interleave])
    step = max(1, _BLOCK_VALUES // stored[0].size)
    with replacing(header) as partial_header, replacing(envi_files(header)[1]) as partial_binary:
        partial_header.write_text("ENVI\n" + text, encoding="utf-8", newline="\n")
        with partial_binary.open("wb") as file:
            for start in range(0, len(stored), step):
                file.write(np.ascontiguousarray(stored[start : start + step], dtype).data)


def _braced(items: Sequence[object]) -> str:
    """ENVI has no escapes, so commas, braces and line breaks inside an item become look-alikes."""
    safe = (re.sub(r"\s", " ", str(item)).translate(str.maketrans(",{}", ";()")) for item in items)
    return "{" + ", ".join(safe) + "}"
