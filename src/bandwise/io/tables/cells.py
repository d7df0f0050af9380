"""What one cell of a table means: a number, a gap or text."""

import math
import re
import unicodedata
from collections.abc import Iterable

from bandwise.io.formulas import from_text_cell
from bandwise.io.texts import Texts

_GAPS = {"", "na", "n/a", "n.a.", "nan", "-nan", "+nan", "null", "none", "<na>", "-", "--", ".", "?"}
_SPREADSHEET_ERROR = re.compile(r"#[\w/]+[!?]|#N/?[AVD]")
_PLAIN = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<group>[.,' \u00a0\u202f’])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?"
)
_DOUBTFUL = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 is one and a bit, or over a thousand
_LONGEST_NUMBER = 64
_PADDING = " \t\0\u00a0\ufeff"


def number(cell: str, decimal: str | None = None) -> float | None:
    """The cell's number, or None. `decimal` matters only where a mark could also group thousands."""
    cell = cell.strip().replace("−", "-")
    if len(cell) > _LONGEST_NUMBER:
        return None
    if _PLAIN.fullmatch(cell):
        if decimal and decimal not in cell and (doubtful := _DOUBTFUL.fullmatch(cell)):
            return float(cell.replace(doubtful[1], ""))
        return float(cell.replace(",", "."))
    if grouped := _GROUPED.fullmatch(cell):
        return float(cell.replace(grouped["group"], "").replace(",", "."))
    return None


def is_gap(cell: str) -> bool:
    cell = cell.strip()
    return cell.casefold() in _GAPS or _SPREADSHEET_ERROR.fullmatch(cell) is not None


def measurement(cell: str, decimal: str | None = None) -> float | None:
    """A band's value: NaN for a gap, None for text."""
    if (value := number(cell, decimal)) is not None:
        return value
    if cell.rstrip().endswith("%") and (value := number(cell.rstrip()[:-1])) is not None:
        return value / 100  # what a spreadsheet holds where it shows a percentage
    if cell.strip().casefold() in ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"):
        return float(cell)
    return math.nan if is_gap(cell) else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of these numbers use, not counting those in which it could group thousands."""
    marks = [
        "," if cell.rfind(",") > cell.rfind(".") else "."
        for cell in map(str.strip, cells)
        if ("," in cell or "." in cell) and not is_doubtful(cell) and _has_decimals(cell)
    ]
    return max(".,", key=marks.count) if marks else None


def is_doubtful(cell: str) -> bool:
    return _DOUBTFUL.fullmatch(cell.strip()) is not None


def _has_decimals(cell: str) -> bool:
    return number(cell) is not None and cell.count(max(".,", key=cell.rfind)) == 1


def as_text(cell: str) -> str:
    """A label or name as written, less padding, in one Unicode form so that equal words are equal."""
    return from_text_cell(unicodedata.normalize("NFC", cell).strip(_PADDING))


def as_texts(cells: Texts) -> Texts:
    """`as_text` of each. Most columns need no more than stripping."""
    whole = cells.content.tobytes().decode()
    return (
        cells.map(as_text)
        if "'" in whole or not unicodedata.is_normalized("NFC", whole)
        else cells.strip(_PADDING)
    )


def filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
