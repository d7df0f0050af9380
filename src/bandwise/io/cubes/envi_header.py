"""ENVI headers, as cameras and programs really write them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from bandwise.data import Array, Axis, Floats, InputError, Signal, check_limit
from bandwise.io.cubes.band_axis import axis_from_names, stored_axis, unit_in
from bandwise.io.cubes.errors import reading_as
from bandwise.io.decoding import decode

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
# The axes of (lines, samples, bands), from the slowest in the file to the fastest.
INTERLEAVES = {"bil": (0, 2, 1), "bip": (0, 1, 2), "bsq": (2, 0, 1)}
_ESRI = re.compile(r"^[ \t]*(NROWS|NCOLS)\s+\d", re.IGNORECASE | re.MULTILINE)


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
        title = self.fields.get("z plot titles", "").lower()
        return next((signal for signal in get_args(Signal) if signal in title), None)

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
        unit = unit_in(self.fields.get("wavelength units", "")) or unit_in(
            self.fields.get("z plot titles", "")
        )
        positions = self.numbers("wavelength" if "wavelength" in self.fields else "wavelengths", bands)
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
