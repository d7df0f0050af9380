"""Thermo OMNIC spectra (.spa) and groups of spectra (.spg)."""

from datetime import datetime, timedelta
from pathlib import Path

from bandwise.data import InputError, Signal
from bandwise.data.axis import StoredUnit
from bandwise.io.combining import combine_blocks
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import provenance
from bandwise.io.stored import Stored, seems_percent

HEADER, VALUES, TITLE = 2, 3, 107  # keys in the directory
_UNITS: dict[int, StoredUnit] = {1: "cm-1", 3: "nm", 4: "um", 32: "cm-1"}
_SIGNALS: dict[int, Signal] = {
    11: "reflectance", 12: "absorbance", 15: "counts", 16: "transmittance", 17: "absorbance", 21: "reflectance",
}  # fmt: skip
_PERCENT = (11, 16)
_QUANTITIES = {20: "Kubelka-Munk", 26: "photoacoustic signal", 31: "Raman intensity"}
_RAMAN_SHIFT = 32
_EPOCH = datetime(1899, 12, 31)  # times are seconds from it, in UTC


def read(path: Path, options: ReadOptions) -> Stored:
    file = Binary(path, "OMNIC")
    (count,) = file.fields("H", 294)
    entries = [file.fields("BxII", 304 + 16 * index) for index in range(count)]
    headers, blocks, titles = (
        [(offset, size) for key, offset, size in entries if key == wanted]
        for wanted in (HEADER, VALUES, TITLE)
    )
    if not headers or len(headers) != len(blocks):
        raise file.damaged(f"it has {len(headers)} headers for {len(blocks)} spectra")
    if sum(size for _, size in blocks) > len(file):
        raise file.damaged("its spectra overlap")
    names = [file.text(offset, 256) for offset, _ in titles] or [file.text(30, 256)]
    seconds = [file.fields("I", offset + 256)[0] for offset, size in titles if size >= 260] or file.fields(
        "I", 296
    )
    spectra = []
    for index, ((header, _), block) in enumerate(zip(headers, blocks, strict=True)):
        meta = {"name": [names[index]]} if len(names) == len(blocks) else {}
        if len(seconds) == len(blocks) and seconds[index]:
            meta |= provenance(_EPOCH + timedelta(seconds=seconds[index]))
        spectra.append(_spectrum(file, header, *block, meta))
    return combine_blocks(spectra, path, options)


def _spectrum(file: Binary, header: int, offset: int, size: int, meta: dict[str, list[str]]) -> Stored:
    points, x_kind, y_kind, first, last = file.fields("IB3xB3xff", header + 4)
    if x_kind not in _UNITS:
        raise InputError(
            f"{file.path} holds an interferogram or another trace. In OMNIC, save it as a spectrum."
        )
    if size != 4 * points:
        raise file.damaged(f"its data is not the {points:,} points that its header gives")
    positions, values = file.even_axis(first, last, points), file.array("f4", offset, points)
    quantity = "Raman intensity" if x_kind == _RAMAN_SHIFT else _QUANTITIES.get(y_kind, "")
    signal = None if quantity else _SIGNALS.get(y_kind)
    percent = y_kind in _PERCENT or seems_percent(values, signal)
    return Stored(values[None], positions, _UNITS[x_kind], meta, signal, percent, quantity=quantity)
