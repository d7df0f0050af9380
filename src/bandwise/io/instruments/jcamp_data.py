"""JCAMP-DX's compressed ordinates (McDonald and Wilks, Applied Spectroscopy 42, 151, 1988, section 5)."""

import math
import re

# A letter stands for a sign and a first digit: of a value, of a difference, or of a repeat count.
_VALUE = {letter: str(digit) for digit, letter in enumerate("@ABCDEFGHI")}
_VALUE |= {letter: str(-digit) for digit, letter in enumerate("abcdefghi", 1)}
_DIFFERENCE = {letter: str(digit) for digit, letter in enumerate("%JKLMNOPQR")}
_DIFFERENCE |= {letter: str(-digit) for digit, letter in enumerate("jklmnopqr", 1)}
_REPEAT = {letter: str(digit) for digit, letter in enumerate("STUVWXYZs", 1)}
_DIGITS = r"(?:\d+\.?\d*|\.\d+)"
_PLAIN_TOKEN = re.compile(rf"[+-]?{_DIGITS}(?:[Ee][+-]?\d+)?|[^\s,;]")
_PACKED_TOKEN = re.compile(rf"[+-]?{_DIGITS}|[@%A-Za-s]\d*\.?\d*|[^\s,;]")
_PACKED = re.compile(r"[@%A-DF-Za-df-s]")


class DataError(ValueError):
    """The data contradicts the format or the file's own checks."""


def plain_numbers(text: str) -> list[float]:
    return [math.nan if token == "?" else _number(token) for token in _PLAIN_TOKEN.findall(text)]


def _number(token: str) -> float:
    try:
        return float(token)
    except ValueError:
        raise DataError(f"'{token[:20]}' is no number") from None


def ordinates(lines: list[str], points: int) -> tuple[list[float], list[tuple[int, float]]]:
    """The values of an (X++(Y..Y)) table, and each line's abscissa with the index of its point."""
    # E and e are exponents in a plain table, and the digit 5 in a packed one.
    tokens = _PACKED_TOKEN if any(map(_PACKED.search, lines)) else _PLAIN_TOKEN
    values: list[float] = []
    anchors = []
    checked = False  # a line that ends on a difference has its last value repeated on the next
    for index, line in enumerate(lines):
        abscissa, *rest = tokens.findall(line) or [""]
        row, ends_on_difference = _line(rest, points + 1 - len(values))
        if not row:
            continue
        if checked:
            # Some programs close the table with a zero in place of the check value.
            closing = index == len(lines) - 1 and row == [0] and len(values) == points
            if not closing and not math.isclose(row[0], values[-1], rel_tol=1e-9, abs_tol=1e-9):
                raise DataError(f"the check value of the line that starts with {abscissa} is wrong")
        anchors.append((len(values) - checked, _number(abscissa)))
        values += row[checked:]
        checked = ends_on_difference
    return values, anchors


def _line(tokens: list[str], room: int) -> tuple[list[float], bool]:
    row: list[float] = []
    difference = None
    for token in tokens:
        letter, digits = token[0], token[1:]
        if letter in _DIFFERENCE or letter in _REPEAT:
            if not row:
                raise DataError(f"a line starts with the relative value {token[:20]}")
            repeats = 1.0
            if letter in _DIFFERENCE:
                difference = _number(_DIFFERENCE[letter] + digits)
            else:
                repeats = _number(_REPEAT[letter] + digits) - 1
            if len(row) + repeats > room:
                raise DataError("it holds more points than ##NPOINTS says")
            for _ in range(int(repeats)):
                row.append(row[-1] + (difference or 0))
        else:
            difference = None
            row.append(math.nan if token == "?" else _number(_VALUE.get(letter, letter) + digits))
    return row, difference is not None
