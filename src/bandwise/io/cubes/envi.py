"""ENVI cubes, read and written: a text header, as programs really write it, beside a memory-mapped binary."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import Array, Axis, Cube, Floats, InputError, Signal, check_limit, listing, note
from bandwise.io.cubes.band_axis import axis_from_names, stored_axis, unit_in
from bandwise.io.decoding import decode
from bandwise.io.stored import reading_as
from bandwise.io.tables.titles import converted
from bandwise.io.writing import replacing_together

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
# The axes of (lines, samples, bands), from the slowest in the file to the fastest.
INTERLEAVES = {"bil": (0, 2, 1), "bip": (0, 1, 2), "bsq": (2, 0, 1)}
_ESRI = re.compile(r"^[ \t]*(NROWS|NCOLS)\s+\d", re.IGNORECASE | re.MULTILINE)
BINARY_ENDINGS = ("", *".raw .img .dat .cube .float .bil .bip .bsq .bin .hyspex .sli".split())  # noqa: SIM905
_BLOCK_VALUES = 2**22
_UNIT_NAMES = {"nm": "Nanometers", "cm-1": "Wavenumber", "": "Unknown"}


@dataclass(frozen=True, eq=False)
class EnviHeader:
    """A header's fields, by lower-case key and without their braces. Empty fields are left out."""

    path: Path
    fields: dict[str, str]

    @property
    def is_library(self) -> bool:
        return "spectral library" in self.fields.get("file type", "").lower()

    @property
    def shape(self) -> tuple[int, int, int]:
        """(lines, samples, bands). A spectral library has its spectra in lines and its bands in samples."""
        lines, (samples, bands) = self.integer("lines", least=1), self.frame_shape
        check_limit("pixels", lines * samples, self.path)
        return lines, samples, bands

    @property
    def frame_shape(self) -> tuple[int, int]:
        samples, bands = self.integer("samples", least=1), self.integer("bands", least=1)
        check_limit("pixels", samples, self.path)
        check_limit("bands", bands, self.path)
        return samples, bands

    @property
    def dtype(self) -> np.dtype[Any]:
        code, order = self.integer("data type"), self.integer("byte order", default=0)
        if code not in DATA_TYPES:
            kind = "holds complex numbers" if code in (6, 9) else "is not an ENVI number type"
            raise InputError(f"{self.path}: data type {code} {kind}. Export the cube as integers or floats.")
        if order > 1:
            raise InputError(f"{self.path}: byte order is {order}. Set it to 0 (Intel) or 1 (big-endian).")
        return np.dtype("<>"[order] + DATA_TYPES[code])

    @property
    def interleave(self) -> str:
        name = self.fields.get("interleave", "bsq" if self.frame_shape[1] == 1 else "").lower()
        if name not in INTERLEAVES:
            found = f"interleave is '{name[:20]}'" if name else "'interleave' is missing"
            raise InputError(f"{self.path}: {found}. Set it to bil, bip or bsq.")
        return name

    @property
    def offset(self) -> int:
        """The bytes before the first value. Refuses a layout in which values do not follow each other."""
        for key in ("major frame offsets", "minor frame offsets"):
            if self.numbers(key).any():
                raise InputError(
                    f"{self.path}: {key} are {{{self.fields[key]}}}, and padded frames cannot be read. "
                    "Export the cube again without frame offsets."
                )
        if self.integer("file compression", default=0):
            raise InputError(
                f"{self.path}: the binary is compressed. Unzip it, and remove the line 'file compression'."
            )
        return self.integer("header offset", default=0)

    @property
    def signal(self) -> Signal | None:
        if self.numbers("data reflectance gain values").any():
            return "reflectance"
        title = self.fields.get("z plot titles", "").lower()
        return next((signal for signal in get_args(Signal) if signal in title), None)

    @property
    def scale(self) -> float | None:
        """The stored value of a reflectance of 1, unless gains for each band say that."""
        scale = self.number("reflectance scale factor")
        if scale is not None and not 0 < scale < math.inf:
            raise InputError(
                f"{self.path}: reflectance scale factor is {scale:g}. Make it positive or remove it."
            )
        return None if self.numbers("data reflectance gain values").any() else scale

    def gains(self, bands: int) -> tuple[Floats, Floats] | None:
        """Each band's gain and offset, in the file's order. Any way to reflectance goes before the plain gains."""
        kind = "data reflectance" if self.numbers("data reflectance gain values").any() else "data"
        gains, offsets = (self.numbers(f"{kind} {part} values") for part in ("gain", "offset"))
        gains = gains if gains.any() else np.ones(1)  # zeros throughout are a placeholder
        offsets = offsets if len(offsets) else np.zeros(1)
        if self.scale not in (None, 1) or (np.all(gains == 1) and not offsets.any()):
            return None
        if {len(gains), len(offsets)} - {1, bands} or not np.isfinite([*gains, *offsets]).all():
            raise InputError(
                f"{self.path}: the {kind} gain and offset values need {bands:,} numbers each. Correct them."
            )
        return np.resize(gains, bands), np.resize(offsets, bands)

    def integer(self, key: str, default: int | None = None, least: int = 0) -> int:
        text = self.fields.get(key)
        if text is None:
            if default is None:
                raise InputError(f"{self.path}: '{key}' is missing. Add it, or export the cube again.")
            return default
        match = re.fullmatch(r"\+?([0-9]{1,30})(?:\.0*)?", text)
        if not match or int(match[1]) < least:
            raise InputError(f"{self.path}: {key} is '{text[:30]}'. Make it a whole number, {least} or more.")
        return int(match[1])

    def number(self, key: str) -> float | None:
        values = self.numbers(key, 1)
        return float(values[0]) if len(values) else None

    def texts(self, key: str) -> list[str]:
        text = self.fields.get(key, "").removesuffix(",")
        return [" ".join(item.split()) for item in text.split(",")] if text else []

    def numbers(self, key: str, count: int | None = None) -> Floats:
        """A list of numbers, empty if absent. The expected `count` tells decimal commas from separators."""
        text = self.fields.get(key, "").strip(",; \t\n")
        items = re.split(r"[,;\s]+", text) if text else []
        spaced = [item for word in text.replace(";", " ").split() if (item := word.strip(","))]
        if count and len(items) != count and all(re.fullmatch(r"-?\d+(,\d+)?", item) for item in spaced):
            items = [item.replace(",", ".") for item in spaced]
        for index, item in enumerate(items, start=1):
            try:
                float(item)
            except ValueError:
                raise InputError(
                    f"{self.path}: entry {index} of '{key}' is '{item[:30]}'. Make it a number."
                ) from None
        if count and items and len(items) != count:
            raise InputError(
                f"{self.path}: '{key}' lists {len(items):,} values, but {count:,} "
                f"{'is' if count == 1 else 'bands are'} expected. Correct the header."
            )
        return np.array(items, dtype=np.float64)

    def axis(self, bands: int) -> tuple[Axis, slice]:
        """The axis, and the slice that puts the stored bands in its order."""
        units, titles = (self.fields.get(key, "") for key in ("wavelength units", "z plot titles"))
        unit = unit_in(units) or unit_in(titles)
        positions = self.numbers("wavelength" if "wavelength" in self.fields else "wavelengths", bands)
        if len(positions) and (other := converted(units, positions)):
            return stored_axis(*other, self.path)
        if len(positions):
            return stored_axis(positions, unit, self.path)
        return axis_from_names(self.texts("band names"), bands, unit, self.path)

    def good_bands(self, bands: int) -> Array | None:
        """The bad-band list in the file's order, as booleans; None where every band is good."""
        good = self.numbers("bbl", bands) != 0
        return None if good.all() else good


def read_header(path: Path) -> EnviHeader:
    with reading_as("an ENVI header", path):
        check_limit("header bytes", path.stat().st_size, path)
        text = decode(path.read_bytes(), path)
    fields = _parse(text, path)
    if "samples" not in fields and _ESRI.search(text):
        raise InputError(f"{path} is an ESRI header, not an ENVI header. Export the cube in ENVI format.")
    if "samples" not in fields and not text.lstrip().upper().startswith("ENVI"):
        raise InputError(f"{path} is not an ENVI header, which starts with 'ENVI'. Export the cube as ENVI.")
    return EnviHeader(path, fields)


def _parse(text: str, path: Path) -> dict[str, str]:
    fields: dict[str, str] = {}
    lines = ((n, line) for n, line in enumerate(text.splitlines(), 1) if not line.lstrip().startswith(";"))
    for number, line in lines:
        key, equals, value = line.partition("=")
        key, value = " ".join(key.lower().split()), value.strip()
        if not equals and key.startswith("{") and fields:  # a list that opens on the line after its key
            key, value = next(reversed(fields)), line.strip()
        elif not equals:
            continue
        if value.startswith("{"):
            parts = [value[1:]]
            while "}" not in parts[-1]:
                following = next(lines, None)
                if following is None:
                    raise InputError(
                        f"{path}, line {number}: the list '{key}' has no closing brace. "
                        "The header is cut short: copy it again."
                    )
                parts.append(following[1])
            value = "\n".join(parts).rpartition("}")[0]
        else:
            value = value.partition(";")[0]
        value = value.strip()
        if key in ("samples", "lines", "bands", "data type") and fields.get(key, value) != value:
            raise InputError(f"{path}, line {number}: '{key}' is given twice, differently. Remove one.")
        fields[key] = value
    return {key: value for key, value in fields.items() if value}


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
    gains = header.gains(values.shape[2])
    depth = header.integer("bit depth", default=0) if values.dtype.kind != "f" else 0
    return Cube(
        values[:, :, order],
        axis,
        signal=header.signal,
        scale=header.scale,
        gains=gains and (gains[0][order], gains[1][order]),
        no_data=header.number("data ignore value"),
        saturation=header.number("ceiling") or (2.0**depth - 1 if 0 < depth <= 32 else None),
        good_bands=None if good is None else good[order],
        path=header.path,
        files=files,
        exposure=_exposure(header),
    )


def _exposure(header: EnviHeader) -> float | None:
    """Specim's headers give the integration time as `tint`. It is no standard key, so it may hold anything."""
    try:
        milliseconds = header.number("tint")
    except InputError:
        return None
    return milliseconds if milliseconds and 0 < milliseconds < np.inf else None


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


def envi_files(header: Path) -> tuple[Path, Path]:
    """The header and the binary that the writers make, for `check_outputs`."""
    return header, header.with_suffix(".img")


def write_envi(
    header: Path,
    cube: Cube,
    interleave: str = "bil",
    description: str | None = None,
    band_names: Sequence[str] = (),
) -> None:
    """Write a cube in its own number type, a block at a time."""
    fields = {
        "description": description and _braced([description]),
        "file type": "ENVI Standard",
        "reflectance scale factor": cube.scale,
        "data gain values": cube.gains and _braced(cube.gains[0].tolist()),
        "data offset values": cube.gains and _braced(cube.gains[1].tolist()),
        "data ignore value": cube.no_data,
        "ceiling": cube.saturation,
        "z plot titles": cube.signal and _braced(["Band position", cube.signal]),
        "wavelength units": _UNIT_NAMES[cube.axis.unit],
        "wavelength": _braced(cube.axis.values.tolist()),
        "band names": _braced(band_names) if band_names else None,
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
    with replacing_together(*envi_files(header)) as (partial_header, partial_binary):
        partial_header.write_text("ENVI\n" + text, encoding="utf-8", newline="\n")
        with partial_binary.open("wb") as file:
            for start in range(0, len(stored), step):
                file.write(np.ascontiguousarray(stored[start : start + step], dtype).data)


def _braced(items: Sequence[object]) -> str:
    """ENVI has no escapes, so commas, braces and line breaks inside an item become look-alikes."""
    safe = (re.sub(r"\s", " ", str(item)).translate(str.maketrans(",{}", ";()")) for item in items)
    return "{" + ", ".join(safe) + "}"
