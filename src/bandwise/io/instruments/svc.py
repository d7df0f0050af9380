"""Spectra Vista .sig: lines of `key= value`, then wavelength, reference, target and reflectance in percent."""

import re
from pathlib import Path

import numpy as np

from bandwise.data import InputError
from bandwise.io.decoding import decode
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import provenance_in
from bandwise.io.stored import Stored, reading_as


def read(path: Path, options: ReadOptions) -> Stored:
    header, *data = re.split(r"[\r\n]data= *[\r\n]", decode(path.read_bytes(), path), maxsplit=1)
    if not data or not data[0].strip():
        raise InputError(f"{path} ends before its data. Copy it again.")
    with reading_as("an SVC file", path):
        positions, _, target, reflectance = np.loadtxt(data[0].replace(",", ".").splitlines(), ndmin=2).T
    meta = provenance_in(header.splitlines())
    if options.signal == "counts":
        return Stored(target[None], positions, "nm", meta, "counts")
    return Stored(reflectance[None], positions, "nm", meta, "reflectance", percent=True)
