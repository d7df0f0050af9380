"""From reference values as labs type them to numbers. Whatever is in doubt is refused, by its cell."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bandwise.data import Array, Floats, Indices, InputError, note, option
from bandwise.io.tables.cells import decimal_mark, is_doubtful, is_gap, number

Censored = Literal["omit", "half", "zero"]

_NUMBER = r"[-+−]?[.,]?\d(?:[\d.,' \u00a0\u202f’]*\d)?[.,]?(?:[eE][-+]?\d+)?"
_VALUE = re.compile(
    rf"(?P<side>[<>]=?|[≤≥])?\s*(?P<number>{_NUMBER})(?:\s*%?\s*(?:±|\+/?-)\s*{_NUMBER})?\s*(?P<unit>\D.{{0,19}})?"
)
_UNIT = re.compile(
    r"(?i)(?:[%‰]|°? ?b(?:ri)?x|pp[mbt]|[mµμunk]?(?:g|mol|l|j|cal|eq)|cfu|iu|n)(?: ?/ ?[\w µμ]+| \(?\w+/?\w*\)?)?"
)
_UNDETECTED = re.compile(
    r"(?i)n[./ ]*[dnq]\.?|neg(?:ative|\.)?|tr(?:aces?|\.)?|bdl|blq|(?:not |non-?|un)detect\w*"
    r"|(?:[<≤]|below)? ?(?:l?lo[dq]|m?dl|[bn]g)\b.*"
)
_LIMIT_IN_UNIT = re.compile(r"(?i)[<>≤≥]|\b(?:l?lo[dq]|mdl|bdl|max|n\.?d)\b|. min\b")
_IN_TITLE = re.compile(r"[(\[]([^()\[\]]{1,12})[)\]]\s*$|(%)")
_NO_VALUE_CODE = re.compile(r"-?9{3,}|-99")
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type
_LONGEST_CELL = 80

TRIMMED = 0.02  # the share of the distinct values, at each end, that may be wild
WILD_GAP = 8  # between a wild value and the next, in ranges of the rest
WILD_RATIO = 2  # the same for logarithms, since a toxin's true values are very skewed
OTHER_SCALE = 20


@dataclass(frozen=True, eq=False)
class LabColumn:
    """A column's text, whose index says where each cell stands. `where` names the file."""

    cells: pd.Series
    where: str

    def refuse(self, bad: Array, fault: str, advice: str) -> None:
        """Name the first of the cells that are `bad`, if any is."""
        if bad.any():
            row, more = int(bad.argmax()), f" ({bad.sum():,} cells are so)" if bad.sum() > 1 else ""
            raise InputError(
                f"{self.where}, {self.cells.index[row]}: '{self.cells.iloc[row][:_LONGEST_CELL]}' "
                f"in the column '{self.cells.name}' {fault}{more}. {advice}"
            )

    def read(self, censored: Censored | None = None, decimal: str | None = None) -> tuple[Floats, str]:
        """The values, with NaN for gaps, and their unit if the cells or the title give one."""
        places, distinct = _distinct(self.cells)
        found = [_VALUE.fullmatch(cell) if len(cell) <= _LONGEST_CELL else None for cell in distinct]
        texts = [match["number"] if match else "" for match in found]
        units = np.array([(match and match["unit"]) or "" for match in found], object)[places]
        sides = np.array([((match and match["side"]) or " ")[0] for match in found])[places]
        gaps = _flags(map(is_gap, distinct))[places]
        undetected = _flags(map(_UNDETECTED.fullmatch, distinct))[places]
        mark = decimal or decimal_mark(texts)
        values = np.array([number(text, decimal) for text in texts], float)[places]
        self.refuse(
            ~(np.isfinite(values) | gaps | undetected),
            "is not a number",
            "Write one number in each cell, or leave it empty.",
        )
        if decimal is None:
            self._check_marks(values, _flags(is_doubtful(t) and t[-4] != mark for t in texts)[places])
        below, above = np.isin(sides, ["<", "≤"]) | undetected, np.isin(sides, [">", "≥"])
        unit = self._unit(np.where(below | above, np.nan, values), units)
        return self._settled(values, below, above, censored), unit

    def _check_marks(self, values: Floats, doubtful: Array) -> None:
        """1,234 is one and a bit, unless the column's other values leave room for over a thousand."""
        if (np.abs(values[~doubtful]) >= 100).any():
            self.refuse(
                doubtful,
                "could have a decimal mark, or one that groups thousands",
                "Say which is the decimal mark, "
                f"with {option('decimal', 'point')} or {option('decimal', 'comma')}.",
            )

    def _unit(self, values: Floats, units: Array) -> str:
        written, bare = units != "", np.isfinite(values) & (units == "")
        if not written.any():
            titled = _IN_TITLE.search(str(self.cells.name))
            return (titled[1] or titled[2]).strip() if titled else ""
        keys = np.array(
            [unit.replace(" ", "").replace("μ", "u").replace("µ", "u").casefold() for unit in units]
        )
        usual = keys == pd.Series(keys[written]).mode().iloc[0]
        unit = str(units[usual][0])
        if bare.any() and not _UNIT.fullmatch(unit):
            self.refuse(usual, "is not a plain number", "Write the number alone, or leave the cell empty.")
        self.refuse(
            np.isfinite(values) & _flags(map(_LIMIT_IN_UNIT.search, units)),
            "looks like a limit, not a measurement",
            "Write it as in <0.5 or >100, or leave the cell empty.",
        )
        self.refuse(written & ~usual, f"is not in {unit}, as others are", "Write all values in one unit.")
        if bare.any():  # a spreadsheet holds 0.123 where it shows 12.3%
            sizes = [
                np.median(np.abs(values[own & (np.abs(values) > 0)]).tolist() or [0])
                for own in (written, bare)
            ]
            if min(sizes) > 0 and max(sizes) > OTHER_SCALE * min(sizes):
                fewer = min(written, bare, key=np.count_nonzero)
                self.refuse(fewer, "is on another scale than the rest", "Write all values in one unit.")
        return unit

    def _settled(self, values: Floats, below: Array, above: Array, censored: Censored | None) -> Floats:
        beyond = below | above
        if not beyond.any():
            return values
        omit, half, zero = (option("censored", way) for way in ("omit", "half", "zero"))
        if censored is None:
            self.refuse(
                beyond,
                "is a limit or a failure to detect, not a measurement",
                f"Leave such values out with {omit}, "
                f"or count those under a limit as half of it with {half}, or as 0 with {zero}.",
            )
        counted = f"Values in '{self.cells.name}' that are only a limit ({beyond.sum():,}) "
        if censored == "omit":
            note(counted + "are left out.")
            return np.where(beyond, np.nan, values)
        if censored == "half":
            advice = f"Write it as in <0.5, or give {zero} or {omit}."
            self.refuse(below & np.isnan(values), "gives no limit to halve", advice)
        taken = "0" if censored == "zero" else "half of it"
        note(
            counted
            + f"count as {taken} if under it"
            + (", and as the limit if over it." if above.any() else ".")
        )
        return np.where(below, 0 if censored == "zero" else values / 2, values)

    def check_not_wild(self, values: Floats) -> None:
        """One value such as -999, or 123 for 12.3, would decide a least-squares fit by itself."""
        distinct = np.unique(values[np.isfinite(values)])
        ends = max(1, int(TRIMMED * len(distinct)))
        if len(distinct) < 8 * ends:
            return
        wild = np.zeros(len(values), bool)
        for sign in (1, -1):
            ordered = np.sort(sign * distinct)
            for last, value in zip(ordered[-ends - 1 : -1], ordered[-ends:], strict=True):
                if _is_wild(ordered[ends], last, value, sign):
                    wild |= sign * values >= value
        rest = values[~wild]
        self.refuse(
            wild,
            f"lies far from the rest, which run from {np.nanmin(rest):.4g} to {np.nanmax(rest):.4g}",
            "Correct it, or empty the cell.",
        )


def gives_no_value(cells: pd.Series, censored: Censored | None) -> Array:
    places, distinct = _distinct(cells)
    omitted = censored == "omit"
    return _flags(is_gap(cell) or (omitted and _is_censored(cell)) for cell in distinct)[places]


def _distinct(cells: pd.Series) -> tuple[Indices, list[str]]:
    places, distinct = pd.factorize(cells)
    return places, [cell.translate(_FROM_FULL_WIDTH) for cell in distinct]


def _is_censored(cell: str) -> bool:
    return cell.startswith(("<", ">", "≤", "≥")) or _UNDETECTED.fullmatch(cell) is not None


def _is_wild(first: float, last: float, value: float, sign: int) -> bool:
    """Whether `value` lies too far above the others, which run from `first` to `last`. All are times `sign`."""
    if _NO_VALUE_CODE.fullmatch(f"{sign * value:.12g}"):
        return value - last > last - first
    if sign > 0 and first > 0 and np.log(value / last) <= WILD_RATIO * np.log(last / first):
        return False
    return value - last > WILD_GAP * (last - first)


def _flags(truths: Iterable[object]) -> Array:
    return np.array([bool(truth) for truth in truths], bool)
