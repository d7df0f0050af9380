"""Bytes to text, for tables, headers and study files."""

import re
from contextlib import suppress

from bandwise.data import InputError
from bandwise.io.stored import NoSpectraError

LATIN_CODE_PAGES = ["cp1252", "cp1250", "cp1254"]
CODE_PAGES = [*LATIN_CODE_PAGES, "cp1251", "cp1253", "cp932", "gb18030", "cp949", "cp950"]


def decode(content: bytes, where: object) -> str:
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
        raise not_text(where)
    return content.decode(found["encoding"], "replace")


def is_wide(content: bytes) -> bool:
    return content[:64].count(0) > min(len(content), 64) // 4 or content[:2] in (b"\xff\xfe", b"\xfe\xff")


def not_text(where: object) -> InputError:
    return NoSpectraError(
        f"{where} is neither text nor a format that bandwise reads. "
        "Export it from its own software as CSV, JCAMP-DX or SPC."
    )
