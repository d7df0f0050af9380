"""A compiled parser for the plain rows of a table so large that it repays loading numba."""

import numpy as np
from numba import njit

from bandwise.data import Array, Floats
from bandwise.execution.compiling import compiled

_POWERS = np.array([float(10**power) for power in range(23)])  # all that a double holds exactly
_MINUS, _PLUS, _ZERO, _NINE, _LOWER_E = b"-+09e"


def parse_rows(
    lines: list[str], separator: str, decimal: str, first: int, width: int, values: Floats
) -> Array:
    """Fill `values` from the cells from `first` on, in rows of `width` cells. Gives which rows were filled."""
    done = np.zeros(len(lines), dtype=bool)
    text = np.frombuffer(separator.join([*lines, ""]).encode("ascii", "replace"), np.uint8)
    ends = np.cumsum([len(line) + 1 for line in lines])
    _parse(text, ends, ord(separator), ord(decimal), first, width, values, done)
    return done


@compiled(error_model="numpy")
def _parse(
    text: Array, ends: Array, separator: int, decimal: int, first: int, width: int, values: Array, done: Array
) -> None:
    """Every cell of `text` ends with the separator, which bounds each inner loop.

    The digit loops are written out: handing `text` to a helper costs more than they do.
    """
    one, ten = np.uint64(1), np.uint64(10)  # unsigned indices spare a test for negative ones
    for row in range(len(ends)):
        at, end = np.uint64(ends[row - 1] if row else 0), np.uint64(ends[row])
        column = 0
        while at < end:
            if not first <= column < first + values.shape[1]:
                while text[at] != separator:
                    at += one
            elif text[at] == separator:
                values[row, column - first] = np.nan
            else:
                negative = text[at] == _MINUS
                at += np.uint64(negative)
                start, whole, exponent = at, np.uint64(0), np.int64(0)
                while _ZERO <= text[at] <= _NINE:
                    whole = whole * ten + np.uint64(text[at] - _ZERO)
                    at += one
                digits = np.int64(at - start)
                if not digits:
                    break
                if text[at] == decimal:
                    start = at = at + one
                    if digits == 1 and not whole:  # leading zeros cannot overflow
                        while text[at] == _ZERO:
                            at += one
                        digits = -np.int64(at - start)
                    while _ZERO <= text[at] <= _NINE:
                        whole = whole * ten + np.uint64(text[at] - _ZERO)
                        at += one
                    exponent = -np.int64(at - start)
                    digits -= exponent
                if text[at] | 32 == _LOWER_E:
                    sign = text[at + one]
                    start = at = at + one + np.uint64(sign == _MINUS) + np.uint64(sign == _PLUS)
                    power = 0
                    while _ZERO <= text[at] <= _NINE:
                        power = power * 10 + (text[at] - _ZERO)
                        at += one
                    if at == start or at - start > 3:
                        break
                    exponent += -power if sign == _MINUS else power
                if text[at] != separator or digits > (15 if exponent > 0 else 19) or abs(exponent) > 22:
                    break
                scale = _POWERS[abs(exponent)]
                value = float(whole) * scale if exponent > 0 else _divided(whole, scale)
                values[row, column - first] = -value if negative else value
            at += one
            column += 1
        done[row] = at == end and column == width


@njit(error_model="numpy")
def _divided(whole: np.uint64, power: float) -> float:
    """Exact below 2⁵³ (Clinger, 1990). Above, the remainder corrects the quotient (Dekker, 1971)."""
    if whole < np.uint64(2**53):
        return float(np.int64(whole)) / power
    low = whole & np.uint64(2047)
    high = float(whole - low)
    quotient = high / power
    (a, b), (c, d) = _halves(quotient), _halves(power)
    product = quotient * power
    lost = ((a * c - product) + a * d + b * c) + b * d
    return quotient + ((high - product) - lost + float(low)) / power


@njit()
def _halves(value: float) -> tuple[float, float]:
    scaled = value * (2.0**27 + 1)
    upper = scaled - (scaled - value)
    return upper, value - upper
