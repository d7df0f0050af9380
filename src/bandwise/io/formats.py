"""Which reader a file of spectra needs. Its first bytes say more than its ending."""

import re
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from bandwise.data import Axis, InputError, Signal
from bandwise.io.options import ReadOptions
from bandwise.io.stored import NoSpectraError, Stored
from bandwise.io.tables.files import WORKBOOK_ENDINGS, is_workbook
from bandwise.io.tables.table import read_table

FRAME_ENDINGS = (".parquet", ".rds", ".rda", ".rdata")
TABLE_ENDINGS = {".csv", ".tsv", ".txt", ".dpt", ".prn", ".asc", *WORKBOOK_ENDINGS, *FRAME_ENDINGS}
_SIGNATURES = {
    "opus": re.compile(rb"\x0a\x0a\xfe\xfe"),
    "omnic": re.compile(rb"Spectral Data File"),
    "asd": re.compile(rb"(?:ASD|as[d2-9]).{0,480}\0", re.S),
    "micronir": re.compile(rb"\x04MNIR"),
    "matlab": re.compile(rb"MATLAB \d\.\d MAT-file"),
    "perkinelmer": re.compile(rb"PEPE2D"),
    "svc": re.compile(rb"(?:\xef\xbb\xbf)?/\*\*\* Spectra Vista SIG"),
    "numpy_arrays": re.compile(rb"\x93NUMPY"),
}
_BY_ENDING = {
    ".spc": ("spc", re.compile(rb".[KLM].*\0", re.S)),
    ".nir": ("foss", re.compile(rb"[\x01\x02]\0")),
    ".cal": ("foss", re.compile(rb"[\x01\x02]\0")),
    ".npz": ("numpy_arrays", re.compile(rb"PK")),
    ".mat": ("matlab", re.compile(rb".*\0", re.S)),
}
_JCAMP_LABEL = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?[ \t]*## ?(?:TITLE|JCAMP.?DX|XYDATA)\s*=")
_JCAMP_TABLE = re.compile(rb"(?i)## ?(?:JCAMP|XYDATA|XYPOINTS|END)")
_KNOWN_BUT_UNREAD = {b"NIRCAL Project": "a BUCHI NIRCal project", b"Spectral Exte File": "an OMNIC series"}


def read_file(path: Path, options: ReadOptions, expect: Axis | None, prefer: Signal | None = None) -> Stored:
    """Settled spectra. Of several signals in one file, the user's; or else `prefer`; or else the usual one."""
    if prefer is None or options.signal:
        return _read(path, options, expect)
    try:
        usual = _read(path, options, expect)
    except InputError as error:
        if "signal" not in error.options:
            raise
        return _read(path, replace(options, signal=prefer), expect)
    if usual.signal not in (None, prefer):
        with suppress(InputError):
            return _read(path, replace(options, signal=prefer), expect)
    return usual


def _read(path: Path, options: ReadOptions, expect: Axis | None) -> Stored:
    if path.suffix.lower() in FRAME_ENDINGS:
        from bandwise.io.tables.data_frames import read_frame_file

        return read_frame_file(path, options, expect)
    reader = _instrument_format(path)
    if reader is None:
        return read_table(path, options, expect).settled(path, options)
    stored: Stored = import_module(f"bandwise.io.instruments.{reader}").read(path, options)
    return stored.settled(path, options)


def _instrument_format(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(2048)
    ending = path.suffix.lower()
    for name, signature in _SIGNATURES.items():
        if signature.match(start):
            return name
    # Shimadzu's text exports borrow the labels of JCAMP-DX, but hold two plain columns.
    if _JCAMP_LABEL.search(start) and (ending not in TABLE_ENDINGS or _JCAMP_TABLE.search(path.read_bytes())):
        return "jcamp"
    if ending == ".spc" and is_workbook(path):  # the same container as .xls
        raise InputError(f"{path} is a Shimadzu file, not a GRAMS one. Export it as text or JCAMP-DX.")
    for signature_bytes, kind in _KNOWN_BUT_UNREAD.items():
        if start.startswith(signature_bytes):
            raise InputError(f"{path} is {kind}, which bandwise does not read. Export it as JCAMP-DX or CSV.")
    if ending in _BY_ENDING and _BY_ENDING[ending][1].match(start):
        return _BY_ENDING[ending][0]
    if ending in TABLE_ENDINGS:
        return None
    from bandwise.io.cubes.envi import header_of, read_header

    if (header := header_of(path)) is None:
        return None
    if not read_header(header).is_library:
        raise NoSpectraError(f"{path} is a cube, not a file of spectra. Turn it into a table with `extract`.")
    return "envi_library"
