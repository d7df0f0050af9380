"""ASD FieldSpec and LabSpec files, versions 1 to 8."""

from pathlib import Path

import numpy as np

from bandwise.data import InputError, Signal, note, option
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import moment, provenance
from bandwise.io.stored import Stored

HEADER = 484
RAW, REFLECTANCE, TRANSMITTANCE, ABSOLUTE_REFLECTANCE = 0, 1, 6, 8
_RATIOS: dict[int, Signal] = {
    REFLECTANCE: "reflectance",
    TRANSMITTANCE: "transmittance",
    ABSOLUTE_REFLECTANCE: "reflectance",
}
_RADIOMETRIC = {2: "radiance", 4: "irradiance"}
_NUMBER_TYPES = {0: "f4", 2: "f8"}


def read(path: Path, options: ReadOptions) -> Stored:
    file = Binary(path, "ASD")
    (kind,), (first, step, number_type) = file.fields("B", 186), file.fields("ffB", 191)
    (points,), joins = file.fields("H", 204), file.fields("ff", 444)
    if number_type not in _NUMBER_TYPES:
        raise file.damaged(f"its number type is {number_type}")
    dtype = _NUMBER_TYPES[number_type]
    positions = file.even_axis(first, first + step * (points - 1), points)
    values = file.array(dtype, HEADER, points)
    signal = "counts" if kind == RAW else _RATIOS.get(kind)
    quantity = _RADIOMETRIC.get(kind, "")
    # The first version stores the result. Later ones store counts, and then the white reference.
    if file.content[:3] != b"ASD":
        signal, quantity = "counts", ""
        after = HEADER + points * np.dtype(dtype).itemsize
        has_reference, remark_size = (0, 0) if options.signal == "counts" else file.fields("H16xH", after)
        if options.signal != "counts" and (
            kind in _RATIOS or (has_reference and options.signal == "reflectance")
        ):
            reference = file.array(dtype, after + 20 + remark_size, points)
            if not reference.any():
                raise InputError(
                    f"{path} has no white reference. Read its raw counts with {option('signal', 'counts')}."
                )
            values = values / np.where(reference == 0, np.nan, reference)
            signal = _RATIOS.get(kind, "reflectance")
        elif kind in _RADIOMETRIC and options.signal is None:
            note(f"ASD files of {_RADIOMETRIC[kind]} are read as the counts that they store.")
    # Counts jump by the detectors' gains, which no offset mends.
    is_ratio = signal in _RATIOS.values()
    inside = tuple(join for join in joins if is_ratio and positions[0] < join < positions[-1])
    second, minute, hour, day, month, year = file.fields("6h", 160)  # a C `struct tm`
    meta = provenance(moment(1900 + year, month + 1, day, hour, minute, second), file.fields("H", 400)[0])
    return Stored(values[None], positions, "nm", meta, signal, joins=inside, quantity=quantity)
