"""ENVI cubes: a text header beside a flat binary, which is memory-mapped."""

import math
from pathlib import Path

import numpy as np

from bandwise.data import Array, Cube, InputError, listing, note
from bandwise.io.cubes.envi_header import INTERLEAVES, EnviHeader, read_header
from bandwise.io.cubes.errors import reading_as

BINARY_ENDINGS = (
    "",
    ".raw",
    ".img",
    ".dat",
    ".cube",
    ".float",
    ".bil",
    ".bip",
    ".bsq",
    ".bin",
    ".hyspex",
    ".sli",
)


def header_of(path: Path) -> Path | None:
    """The header that goes with `path`, which may be that header or its binary."""
    if path.suffix.lower() == ".hdr":
        return path
    stems = [path.name, path.stem] if path.suffix.lower() in BINARY_ENDINGS else [path.name]
    headers = (path.parent / (stem + ending) for stem in stems for ending in (".hdr", ".HDR"))
    return next((header for header in headers if header.is_file()), None)


def open_envi(path: Path) -> tuple[EnviHeader, Array, Path]:
    """The header, the mapped values as (lines, samples, bands) in stored band order, and the binary."""
    header_path = header_of(path)
    if header_path is None:
        raise InputError(f"{path} has no header. Put {path.stem}.hdr beside it.")
    header = read_header(header_path)
    shape, dtype, offset, axes = header.shape, header.dtype, header.offset, INTERLEAVES[header.interleave]
    needed = offset + math.prod(shape) * dtype.itemsize
    binary = _binary_of(header_path, needed) if path == header_path else path
    with reading_as("an ENVI binary", binary):
        size = binary.stat().st_size
        layout = f"{shape[0]:,} lines × {shape[1]:,} samples × {shape[2]:,} bands of {dtype.name}"
        if size < needed:
            raise InputError(
                f"{binary} is shorter than its header says: {size:,} bytes, but {layout} need {needed:,}. "
                f"Copy it again, or correct {header_path.name}."
            )
        if size - needed >= shape[1] * shape[2] * dtype.itemsize:
            note(
                f"{binary} has {size:,} bytes, but {layout} need only {needed:,}. The rest was not read: "
                f"check the sizes and the data type in {header_path.name}."
            )
        stored = np.memmap(binary, dtype, "r", offset, tuple(shape[axis] for axis in axes))
    return header, stored.transpose(np.argsort(axes)), binary


def read_envi(path: Path) -> Cube:
    header, values, binary = open_envi(path)
    if header.is_library:
        raise InputError(f"{path} is a spectral library, not a cube. Use it where a table is expected.")
    return describe(header, values, (header.path, binary))


def describe(header: EnviHeader, values: Array, files: tuple[Path, ...]) -> Cube:
    """The cube of stored (lines, samples, bands) values, with all that the header says about them."""
    axis, order = header.axis(values.shape[2])
    good = header.good_bands(values.shape[2])
    scale = header.number("reflectance scale factor")
    if scale is not None and not 0 < scale < math.inf:
        raise InputError(
            f"{header.path}: reflectance scale factor is {scale:g}. Make it positive or remove it."
        )
    depth = header.integer("bit depth", default=0) if values.dtype.kind != "f" else 0
    return Cube(
        values[:, :, order],
        axis,
        signal=header.signal,
        scale=scale,
        no_data=header.number("data ignore value"),
        saturation=header.number("ceiling") or (2.0**depth - 1 if 0 < depth <= 32 else None),
        good_bands=None if good is None else good[order],
        path=header.path,
        files=files,
    )


def _binary_of(header: Path, size: int) -> Path:
    found: list[Path] = []
    for ending in BINARY_ENDINGS:
        spellings = (header.with_name(header.stem + spelling) for spelling in (ending, ending.upper()))
        found += [file for file in spellings if file.is_file()][:1]
    if not found:
        raise InputError(
            f"{header}: its binary is missing. Put {header.stem}.raw (or .img, .dat, .cube, .float, "
            "or no ending) beside it."
        )
    found = [file for file in found if header_of(file) == header] or found
    found = [file for file in found if file.stat().st_size == size] or found
    if len(found) > 1:
        names = listing(file.name for file in found)
        raise InputError(f"{header} could describe any of {names}. Give the binary's name, not the header's.")
    return found[0]
