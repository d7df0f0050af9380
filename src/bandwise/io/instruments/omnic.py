"""Thermo OMNIC spectra (.spa) and groups of spectra (.spg)."""

from pathlib import Path

import numpy as np

from bandwise.data import InputError, Signal
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored, StoredUnit, seems_percent

HEADER, VALUES, TITLE = 2, 3, 107  # keys in the directory
_UNITS: dict[int, StoredUnit] = {1: "cm-1", 3: "nm", 4: "um", 32: "cm-1"}
_SIGNALS: dict[int, Signal] = {
    11: "reflectance", 12: "absorbance", 15: "counts", 16: "transmittance", 17: "absorbance", 21: "reflectance",
}  # fmt: skip
_PERCENT = (11, 16)


def read(path: Path, options: ReadOptions) -> Stored:
    file = Binary(path, "OMNIC")
    (count,) = file.fields("H", 294)
    entries = [file.fields("HII", 304 + 16 * index) for index in range(count)]
    headers, blocks, titles = (
        [(offset, size) for key, offset, size in entries if key == wanted]
        for wanted in (HEADER, VALUES, TITLE)
    )
    if not headers or len(headers) != len(blocks):
        raise file.damaged(f"it has {len(headers)} headers for {len(blocks)} spectra")
    described = {file.fields("IB3xB3xff", offset + 4) for offset, _ in headers}
    if len(described) > 1:
        raise InputError(
            f"{path} groups spectra with different axes or signals. In OMNIC, save each as a .spa file in one folder."
        )
    points, x_kind, y_kind, first, last = described.pop()
    if x_kind not in _UNITS:
        raise InputError(f"{path} holds an interferogram or another trace. In OMNIC, save it as a spectrum.")
    if any(size != 4 * points for _, size in blocks) or 4 * points * len(blocks) > len(file):
        raise file.damaged(f"its data is not the {points:,} points that its header gives")
    positions = file.even_axis(first, last, points)
    values = np.array([file.array("f4", offset, points) for offset, _ in blocks])
    names = [file.text(offset, 256) for offset, _ in titles] or [file.text(30, 256)]
    signal = _SIGNALS.get(y_kind)
    meta = {"name": names} if len(names) == len(values) else {}
    return Stored(
        values, positions, _UNITS[x_kind], meta, signal, y_kind in _PERCENT or seems_percent(values, signal)
    )
