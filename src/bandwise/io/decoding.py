"""Bytes to text, for tables, headers and study files."""

import re
from contextlib import suppress
from pathlib import Path

from bandwise.data import InputError
from bandwise.io.stored import UnknownFormatError

LATIN_CODE_PAGES = ["cp1252", "cp1250", "cp1254"]
CODE_PAGES = [*LATIN_CODE_PAGES, "cp1251", "cp1253", "cp932", "gb18030", "cp949", "cp950"]
_UNREAD_FORMATS = {
    ".jws": "a JASCO Spectra Manager file",
    ".procspec": "an Ocean Optics SpectraSuite file",
    ".spc": "a Shimadzu or other maker's .spc, not a GRAMS one",
    ".wdf": "a Renishaw WiRE file",
    ".fsm": "a PerkinElmer Spotlight image",
    ".unsb": "an Unscrambler project",
    ".opju": "an Origin project",
    ".numbers": "an Apple Numbers document",
    ".docx": "a Word document",
    ".zip": "a zip archive",
    ".7z": "a 7-Zip archive",
    ".gz": "a gzip archive",
}


def decode(content: bytes, path: Path) -> str:
    """UTF-8, or else the Unicode form or Windows code page that chardet finds."""
    wide = is_wide(content)
    if not wide:
        with suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig")
    import chardet

    # A few accents would drown among the numbers, and a lone one is no Asian character.
    lines = (line.translate(None, b"0123456789.,;\t") for line in content.splitlines() if not line.isascii())
    words = b" ".join(dict.fromkeys(lines))
    pages = CODE_PAGES if re.search(rb"[\x80-\xff]{2}", words) else LATIN_CODE_PAGES
    guesses = chardet.detect_all(content if wide else words, True, include_encodings=None if wide else pages)
    # On a few words the scores are close, and the Western page is by far the most used.
    found = max(
        guesses,
        key=lambda guess: guess["confidence"] * (3 if (guess["encoding"] or "").endswith("1252") else 1),
    )
    if not found["encoding"]:
        raise unknown_format(path)
    return content.decode(found["encoding"], "replace")


def is_wide(content: bytes) -> bool:
    return content[:64].count(0) > min(len(content), 64) // 4 or content[:2] in (b"\xff\xfe", b"\xfe\xff")


def unknown_format(path: Path) -> InputError:
    kind = _UNREAD_FORMATS.get(path.suffix.lower())
    what = (
        f"{kind}, which bandwise does not read" if kind else "neither text nor a format that bandwise reads"
    )
    remedy = (
        "Unpack it, and give the folder"
        if "archive" in what
        else "Export it from its own software as CSV, JCAMP-DX or SPC"
    )
    return UnknownFormatError(f"{path} is {what}. {remedy}.")
