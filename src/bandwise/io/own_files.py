"""Telling the files that bandwise wrote from the user's, by their content alone."""

import csv
import json
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

# A table is ours if it has all the columns of one of these. Every CSV side file needs an entry.
_OBJECT_COLUMNS = {"capture", "object", "line", "column", "area"}
_TABLES = (
    _OBJECT_COLUMNS,
    {"is_unknown", "best_class", "confidence"},  # verdicts
    {"is_unknown", "novelty", "reason"},
    {"experiment", "variant", "split", "repeat", "fold", "key"},  # a study's runs
    {"experiment", "variant", "split", "measure", "repeats"},  # and its summary
)
_RESULT_COLUMN = re.compile(
    r"(?:p|share|predicted|low|high)_.*|(?:best_|mask_)?class|confidence|grade|.*_mm2?|"
)
_PAGE_END = re.compile(rb"<footer>Made with bandwise [^\n]*</footer>\s*</body>\s*</html>\s*\Z")
# Maps are written in this order, and have no wavelengths. A capture never matches, even one that we wrote.
_MAP_HEADER = re.compile(
    rb"ENVI\nsamples = \d+\nlines = \d+\nbands = \d+\nheader offset = 0\ndata type = \d+\n"
    rb"interleave = bsq\nbyte order = 0\n(?:description = \{Map by bandwise"
    rb"|file type = ENVI Classification\nclasses = \d+\nclass names = .*\nclass lookup = .*\n\Z"
    rb"|file type = ENVI Standard\nwavelength units = Unknown\nwavelength = \{[01]\.0\}\n\Z)"
)
MAP_DESCRIPTION = "Map by bandwise"  # for `write_envi`, where the values are results and not spectra
MODEL_HASH = "SHA-256 of the model file:"  # as a report introduces it
_PNG_START, _PNG_HEADER_BYTES = b"\x89PNG\r\n\x1a\n", 33
_PNG_MARK = b"tEXtSoftware\0bandwise"
_SVG_MARK = b"<!-- Made with bandwise -->\n"
_HEAD_BYTES = 2**24


def is_own(path: Path, planned: Iterable[Path] = ()) -> bool:
    """Whether bandwise wrote this file. `planned` are the outputs of the same command."""
    ending = path.suffix.lower()
    if ending == ".html":
        return bool(_PAGE_END.search(_tail(path)))
    if ending == ".hdr":
        return bool(_MAP_HEADER.match(_head(path)))
    if ending == ".img":
        return any(header.is_file() and is_own(header) for header in map(path.with_suffix, (".hdr", ".HDR")))
    if ending == ".png":
        return _PNG_MARK in _head(path, 64) or _is_unmarked_picture(path, planned)
    if ending == ".svg":  # release 0.1.0 left them unmarked, but listed them
        listed = path.name in recorded_figures(path.parent.parent / "record.json")
        return _tail(path).endswith(_SVG_MARK) or (listed and b"Matplotlib" in _head(path, 2048))
    if ending == ".json":
        return b'"versions_of_runs":' in _head(path)  # a study's record
    if re.match(rb"\x08.\x12\x08bandwise", _head(path, 12), re.DOTALL):  # a model's producer
        return True
    columns = set(next(_rows(path), []))
    return any(columns >= wanted for wanted in _TABLES)


def added_columns(path: Path, columns: Iterable[str]) -> list[str]:
    """The columns of a table that a new one lacks, other than those that another model or rule would fill."""
    return [
        name
        for name in next(_rows(path), [])
        if name not in set(columns) and not _RESULT_COLUMN.fullmatch(name)
    ]


def marked(content: bytes) -> bytes:
    """A PNG or SVG picture with a note of its maker. Any other content is unchanged."""
    if content.endswith(b"</svg>\n"):
        return content + _SVG_MARK
    if not content.startswith(_PNG_START) or _PNG_MARK in content[:64]:
        return content
    chunk = struct.pack(">I", len(_PNG_MARK) - 4) + _PNG_MARK + struct.pack(">I", zlib.crc32(_PNG_MARK))
    return content[:_PNG_HEADER_BYTES] + chunk + content[_PNG_HEADER_BYTES:]


def describes_another_model(report: Path, sha256: str) -> bool:
    with suppress(OSError):
        named = re.search(MODEL_HASH.encode() + rb" ([0-9a-f]{64})", _tail(report, 2**16))
        return named is not None and named[1].decode() != sha256
    return False


def recorded_figures(record: Path) -> list[str]:
    """The names of the figures that a study's record lists."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return list(map(str, json.loads(record.read_bytes())["figures"]))
    return []


def _is_unmarked_picture(path: Path, planned: Iterable[Path]) -> bool:
    """Release 0.1.0 left pictures unmarked, and wrote a table of objects after them."""
    if _head(path, 41)[37:] not in (b"IDAT", b"PLTE"):  # other programs put their own chunks first
        return False
    for table in (one for one in planned if one.suffix.lower() == ".csv" and one.is_file()):
        rows = _rows(table)
        if set(next(rows, [])) >= _OBJECT_COLUMNS and path.stat().st_mtime <= table.stat().st_mtime:
            stems = {table.stem.removesuffix("-objects"), *(Path(row[0]).name for row in rows if row)}
            return any(f"{stem}-" in f"{path.stem}-" for stem in stems)
    return False


def _rows(path: Path) -> Iterator[list[str]]:
    """The first rows of a CSV file; none if it is not one."""
    with suppress(csv.Error):
        yield from csv.reader(_head(path).decode("utf-8-sig", "replace").splitlines())


def _head(path: Path, size: int = _HEAD_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _tail(path: Path, size: int = 1024) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - size, 0))
        return file.read()
