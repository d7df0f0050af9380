"""Which reader a file of spectra needs. Its first bytes say more than its ending."""

import re
from importlib import import_module
from pathlib import Path

from bandwise.data import Axis, InputError
from bandwise.io.options import ReadOptions
from bandwise.io.stored import NoSpectraError, Stored
from bandwise.io.tables.table import read_table

TABLE_ENDINGS = {".csv", ".tsv", ".txt", ".dpt", ".prn", ".asc", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_SIGNATURES = {
    "opus": re.compile(rb"\x0a\x0a\xfe\xfe"),
    "omnic": re.compile(rb"Spectral Data File"),
    "asd": re.compile(rb"(?:ASD|as[d2-9]).*\0", re.S),
    "micronir": re.compile(rb"\x04MNIR"),
    "matlab": re.compile(rb"MATLAB \d\.\d MAT-file"),
    "jcamp": re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\$\$[^\n]*\s+)*## ?(?:TITLE|JCAMP.?DX)\s*=", re.I),
}
_BY_ENDING = {
    ".spc": ("spc", re.compile(rb".[KLM].*\0", re.S)),
    ".nir": ("foss", re.compile(rb"[\x01\x02]\0")),
    ".cal": ("foss", re.compile(rb"[\x01\x02]\0")),
    ".mat": ("matlab", re.compile(rb".*\0", re.S)),
}
_KNOWN_BUT_UNREAD = {b"NIRCAL Project": "a BUCHI NIRCal project", b"Spectral Exte File": "an OMNIC series"}


def read_file(path: Path, options: ReadOptions, expect: Axis | None) -> Stored:
    reader = _instrument_format(path)
    if reader is None:
        return read_table(path, options, expect).settled(path, options)
    stored: Stored = import_module(f"bandwise.io.instruments.{reader}").read(path, options)
    return stored.settled(path, options)


def _instrument_format(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(512)
    ending = path.suffix.lower()
    for name, signature in _SIGNATURES.items():
        if signature.match(start):
            return name
    for signature_bytes, kind in _KNOWN_BUT_UNREAD.items():
        if start.startswith(signature_bytes):
            raise InputError(f"{path} is {kind}, which bandwise does not read. Export it as JCAMP-DX or CSV.")
    if ending in _BY_ENDING and _BY_ENDING[ending][1].match(start):
        return _BY_ENDING[ending][0]
    if ending in TABLE_ENDINGS:
        return None
    from bandwise.io.cubes.envi import header_of
    from bandwise.io.cubes.envi_header import read_header

    if (header := header_of(path)) is None:
        return None
    if not read_header(header).is_library:
        raise NoSpectraError(f"{path} is a cube, not a file of spectra. Turn it into a table with `extract`.")
    return "envi_library"
