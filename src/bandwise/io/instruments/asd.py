"""ASD FieldSpec and LabSpec files, versions 1 to 8."""

from pathlib import Path

import numpy as np

from bandwise.data import InputError, Signal, option
from bandwise.io.instruments.binary import Binary
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored

HEADER = 484
RAW, REFLECTANCE, TRANSMITTANCE, ABSOLUTE_REFLECTANCE = 0, 1, 6, 8
_RATIOS: dict[int, Signal] = {
    REFLECTANCE: "reflectance",
    TRANSMITTANCE: "transmittance",
    ABSOLUTE_REFLECTANCE: "reflectance",
}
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
    # The first version stores the result. Later ones store counts, and then the white reference.
    if file.content[:3] != b"ASD" and options.signal != "counts":
        after = HEADER + points * np.dtype(dtype).itemsize
        has_reference, remark_size = file.fields("H16xH", after)
        if kind in _RATIOS or (kind == RAW and has_reference and options.signal == "reflectance"):
            reference = file.array(dtype, after + 20 + remark_size, points)
            if not reference.any():
                raise InputError(
                    f"{path} has no white reference. Read its raw counts with {option('signal', 'counts')}."
                )
            values = values / np.where(reference == 0, np.nan, reference)
            signal = _RATIOS.get(kind, "reflectance")
    elif file.content[:3] != b"ASD":
        signal = "counts"
    inside = tuple(join for join in joins if positions[0] < join < positions[-1])
    # Counts jump by the detectors' gains, which no offset mends.
    return Stored(values[None], positions, "nm", signal=signal, joins=() if signal == "counts" else inside)
