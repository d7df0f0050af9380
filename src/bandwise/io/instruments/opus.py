"""Bruker OPUS: a directory of blocks, in which each spectrum has a block of parameters."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bandwise.data import Floats, InputError, Signal, note
from bandwise.data.axis import StoredUnit
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import provenance
from bandwise.io.stored import Stored

SINGLE_BEAM = 1
# What a data block holds.
_RESULTS: dict[int, Signal] = {
    4: "absorbance", 15: "absorbance", 16: "absorbance", 19: "absorbance",
    5: "transmittance", 18: "transmittance", 12: "reflectance",
}  # fmt: skip
_QUANTITIES = {6: "Kubelka-Munk", 10: "Raman intensity", 11: "emission", 17: "photoacoustic signal"}
_UNITS: dict[str, StoredUnit] = {"WN": "cm-1", "MI": "um", "NM": "nm"}
DATA, DATA_PARAMETERS, INSTRUMENT_PARAMETERS, SAMPLE_PARAMETERS = 0, 1, 2, 10
PLAIN, SERIES, COMPACT = 0, 2, 4
REFERENCE = 2


class DirectoryEntry(NamedTuple):
    """Where one block lies. `code` is a set of bit fields."""

    code: int
    words: int
    offset: int

    def bits(self, start: int, count: int) -> int:
        return self.code >> start & (1 << count) - 1

    @property
    def role(self) -> int:
        return self.bits(4, 6)

    @property
    def content(self) -> int:
        return self.bits(10, 5)  # the next two bits count the detector channels

    @property
    def form(self) -> int:
        return self.bits(19, 3)

    @property
    def is_spectrum(self) -> bool:
        plain = self.role == DATA and self.form in (PLAIN, SERIES, COMPACT) and not self.bits(22, 8)
        is_sample = self.bits(2, 2) != REFERENCE
        return plain and is_sample and self.content in (*_RESULTS, *_QUANTITIES, SINGLE_BEAM)

    @property
    def signal(self) -> Signal | None:
        derivative = self.bits(17, 2)
        return None if derivative or self.content in _QUANTITIES else _RESULTS.get(self.content, "counts")


def read(path: Path, options: ReadOptions) -> Stored:
    file = Binary(path, "OPUS")
    directory, _, count = file.fields("III", 12)
    file.require(directory, 12 * count)
    blocks = [DirectoryEntry(*file.fields("III", directory + 12 * index)) for index in range(count)]
    blocks = [block for block in blocks if block.offset]
    for block in blocks:
        file.require(block.offset, 4 * block.words)
    spectra = [block for block in blocks if block.is_spectrum]
    if not spectra:
        raise InputError(
            f"{path} holds no sample spectrum, only a reference or interferograms. Give a sample's file."
        )
    # Corrections such as for water vapour add a block, so the last result is the one that OPUS shows.
    chosen = max(spectra, key=lambda b: (_preference(b, options.signal), b.offset))
    if chosen.content == SINGLE_BEAM and options.signal != "counts":
        note("OPUS files without a result spectrum are read as their single-beam counts.")
    values, parameters = _spectra(file, chosen, blocks)
    unit = parameters.get("DXU", "WN")
    if unit not in _UNITS:
        raise InputError(
            f"{path} has its axis in '{unit}'. In OPUS, convert it to wavenumbers or nanometres."
        )
    positions = file.even_axis(parameters["FXV"], parameters["LXV"], parameters["NPT"])
    origin: dict[str, Any] = {}
    for block in reversed(blocks):
        if block.role in (INSTRUMENT_PARAMETERS, SAMPLE_PARAMETERS) and block.bits(2, 2) != REFERENCE:
            origin |= _parameters(file, block)
    meta = {"name": [str(origin["SNM"])] * len(values)} if origin.get("SNM") else {}
    day = re.sub(
        r"^(\d\d)/(\d\d)/(\d{4})$", r"\3/\2/\1", str(parameters.get("DAT", ""))
    )  # newer versions: day first
    instrument = " ".join(str(origin[key]) for key in ("INS", "SRN") if key in origin)
    meta |= provenance(
        day and f"{day} {parameters.get('TIM', '')}", instrument, origin.get("CNM"), len(values)
    )
    quantity = "a derivative" if chosen.bits(17, 2) else _QUANTITIES.get(chosen.content, "")
    return Stored(values, positions, _UNITS[unit], meta, chosen.signal, quantity=quantity)


def _preference(block: DirectoryEntry, wanted: Signal | None) -> tuple[bool, ...]:
    result, derivative = block.content != SINGLE_BEAM, bool(block.bits(17, 2))
    return (bool(wanted) and block.signal == wanted, result, not derivative, block.signal == "absorbance")


def _spectra(
    file: Binary, block: DirectoryEntry, blocks: list[DirectoryEntry]
) -> tuple[Floats, dict[str, Any]]:
    """The block's values, with the parameters whose point count and extremes they bear out."""
    fitting = []
    twins = [other for other in blocks if other.code == block.code | DATA_PARAMETERS << 4]
    for twin in sorted(twins, key=lambda other: -other.offset)[:16]:
        parameters = _parameters(file, twin)
        numeric = all(isinstance(parameters.get(key), float) for key in ("FXV", "LXV", "CSF"))
        points = parameters.get("NPT")
        if not numeric or not isinstance(points, int) or not 0 < points <= block.words:
            continue
        dtype = "i4" if parameters.get("DPF") == 2 else "f4"
        if block.form == SERIES:
            return _series(file, block, dtype, points) * parameters["CSF"], parameters
        start = block.offset + (4 * (block.words - points) if block.form == COMPACT else 0)
        values = file.array(dtype, start, points) * parameters["CSF"]
        stated = [parameters.get("MNY"), parameters.get("MXY")]
        known = all(isinstance(limit, float) for limit in stated)
        if known and np.allclose([values.min(), values.max()], np.array(stated), rtol=1e-4):
            return values[None], parameters
        fitting.append((values[None], parameters))
    # Not every OPUS function brings the extremes up to date, so they only choose among several.
    if len(fitting) != 1:
        raise file.damaged("its spectrum has no parameters that fit it")
    return fitting[0]


def _series(file: Binary, block: DirectoryEntry, dtype: str, points: int) -> Floats:
    _, count, start, data_size, info_size = file.fields("5I", block.offset)
    stride = data_size + info_size
    # A series that was stopped early, or stores only some runs, holds fewer spectra than it counts.
    count = min(count, (4 * block.words - start + info_size) // max(stride, 1))
    if count < 1 or data_size < 4 * points:
        raise file.damaged("its series of spectra is incomplete")
    offsets = range(block.offset + start, block.offset + start + count * stride, stride)
    return np.array([file.array(dtype, offset, points) for offset in offsets])


def _parameters(file: Binary, block: DirectoryEntry) -> dict[str, Any]:
    found: dict[str, Any] = {}
    offset = block.offset
    while offset + 8 <= block.offset + 4 * block.words and (name := file.text(offset, 3)) != "END":
        kind, words = file.fields("HH", offset + 4)
        found[name] = file.fields("id"[kind], offset + 8)[0] if kind < 2 else file.text(offset + 8, 2 * words)
        offset += 8 + 2 * words
    return found
