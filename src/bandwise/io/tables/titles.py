"""What the words of a header say: a band's position, the axis unit, the signal."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bandwise.data import Floats, Signal
from bandwise.data.axis import StoredUnit
from bandwise.io.tables.cells import number
from bandwise.io.tables.evidence import HIGHEST_POSITION

_LIGHT_CM_PER_S = 29_979_245_800
_UNITS: dict[StoredUnit, re.Pattern[str]] = {
    "cm-1": re.compile(
        r"(?<![a-z])(?:cm?[ _.^]*[({]?[-−–][ ]?1[)}]?|cm[ _.]*1|1 ?/ ?cm|per cm)(?![\d.]\d|\d)"
    ),
    "nm": re.compile(r"(?<![a-z])(?:nm|nanomet(?:er|re)s?)(?![a-z])"),
    "um": re.compile(r"(?<![a-z])(?:[uμ]m|microns?|micromet(?:er|re)s?)(?![a-z])"),
}
# A lone digit may stand in the words before a position, as in d1_1450, F1_415nm or log(1/R) 1450.
_BAND = re.compile(
    r"(?P<prefix>\D*?|\D+\d[^\d.,]+(?=\d{3,4}(?!\d)))(?P<number>\d+(?:[.,]\d+)*(?:e[+-]?\d+)?)(?P<suffix>\D*)"
)
_NUMBERED_BAND = re.compile(r"^(?:band|b|channel|ch)[ _]?\d{1,3}(?: ?[(\[:] ?|[_ ]+(?=[\d.,]+ ))(?=\d)")
_WAVELENGTH = re.compile(
    r"wave ?_?leng|wellenl|longueur|longitud de onda|lunghezza|comprimento|golflengte|波长|波長"
    r"|^(?:wvl|wl|wave|lambda|λ)\b"
)
_WAVENUMBER = re.compile(r"wave ?_?num|wellenzahl|nombre d.onde|n[uú]mero d.? ?onda|raman ?shift|波数|^wn\b")
_COUNTER = re.compile(r"(?:band|channel|pixel|variable|point)s?\b")
_ABOUT_BANDS = re.compile(r"(?:fwhm|band ?width)(?: ?[(\[].*)?|(?:energy ?)?[(\[]?ev[)\]]")
_SUMMARY = re.compile(
    r"(?i)(?:grand )?(?:totals?|sum|summe|mean|average|mittelwert|moyenne|st\.? ?dev|std|sd|min|max|median):?"
)
_SAMPLES = re.compile(r"(?i)\s*(?:label|class|name|id|file|group|variety|sample[ _]?(?:id|name)?)s?\s*")
_SIGNALS: dict[Signal, str] = {
    "absorbance": r"abs(?:orb\w*|orption)?|log ?(?:10)? ?\(? ?1 ?/ ?[rt]\)?|extinktion|吸光度",
    "reflectance": r"r[eé]fl(?:e[ckx]\w*)?|r(?= ?\(?%)|(?<=%)r",
    "transmittance": r"trans(?:mi\w*)?|t(?= ?\(?%)|(?<=%)t",
    "counts": r"(?:raw )?counts?|sample signal",
}
_QUANTITIES = {
    "Raman intensity": re.compile(r"raman"),
    "Kubelka-Munk": re.compile(r"kubelka|^k[ -]?m(?: units)?$|^f\(r\)$"),
}
# Each of the other units that an axis may have, as a multiple of one of ours.
_OTHER_UNITS: dict[str, tuple[float, StoredUnit]] = {
    r"[aå]ngstr[oö]e?ms?|å": (0.1, "nm"),
    r"millimet(?:er|re)s?|mm": (1e6, "nm"),
    r"centimet(?:er|re)s?|cm": (1e7, "nm"),
    r"met(?:er|re)s?|m": (1e9, "nm"),
    r"mhz": (1e6 / _LIGHT_CM_PER_S, "cm-1"),
    r"ghz": (1e9 / _LIGHT_CM_PER_S, "cm-1"),
    r"thz": (1e12 / _LIGHT_CM_PER_S, "cm-1"),
}
SIGNAL_LETTERS: dict[str, Signal] = {"A": "absorbance", "T": "transmittance", "R": "reflectance"}
_LONGEST_TITLE = 80
LONGEST_GRATING_NM = 3000


class Position(NamedTuple):
    value: float
    unit: StoredUnit
    words: str  # whatever else the cell says, as in band740


def _folded(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell[: _LONGEST_TITLE + 1]).strip().casefold()


def _band_number(text: str, decimal: str | None) -> float | None:
    """Positions may be typed with the other decimal mark than the values: no band lies at 900,125."""
    value = number(text, decimal)
    return number(text) if value and value >= HIGHEST_POSITION else value


def position(cell: str, decimal: str | None = None) -> Position | None:
    """The band that a header such as 1450, 1450.5nm, 899.3cm-1, X1450 or band740 names."""
    if (value := _band_number(cell, decimal)) is not None:
        return Position(value, "", "")
    text = _folded(cell)
    if not text or len(text) > _LONGEST_TITLE:
        return None
    unit: StoredUnit = ""
    for name, pattern in _UNITS.items():
        text, found = pattern.subn(" ", text)
        if found:
            unit = name
            break
    text = _NUMBERED_BAND.sub("", text)
    # Programs that allow no point in a name write x1450_5.
    match = _BAND.fullmatch(re.sub(r"^(x?\d{3,})_(\d+)\b", r"\1.\2", text))
    if not match or (value := _band_number(match["number"], decimal)) is None:
        return None
    return Position(value, unit, " ".join(re.findall(r"[^\W_]+|%", f"{match['prefix']} {match['suffix']}")))


@lru_cache(maxsize=256)
def names_axis(title: str) -> bool:
    text = _folded(title)
    if text in ("x", "x-axis", "x axis") or _WAVELENGTH.search(text) or _WAVENUMBER.search(text):
        return True
    return any(len(pattern.sub("", text).strip("()[] ")) <= 1 < len(text) for pattern in _UNITS.values())


def names_counter(title: str) -> bool:
    return _COUNTER.match(_folded(title)) is not None


def names_samples(title: str) -> bool:
    return _SAMPLES.fullmatch(title) is not None


def names_summary(title: str) -> bool:
    return _SUMMARY.fullmatch(title.strip()) is not None


def describes_bands(title: str) -> bool:
    """Whether a row or column with this title gives the bands' widths or energies, and not a spectrum."""
    return _ABOUT_BANDS.fullmatch(_folded(title)) is not None


def unit_symbol(title: str) -> StoredUnit:
    text = _folded(title)
    return next((unit for unit, pattern in _UNITS.items() if pattern.search(text)), "")


def converted(title: str, positions: Floats) -> tuple[Floats, StoredUnit] | None:
    """Positions in nm or cm⁻¹, if the title is, or ends in brackets with, another unit such as Å or GHz."""
    text = _folded(title)
    for words, (factor, unit) in _OTHER_UNITS.items():
        if re.fullmatch(rf"(?:.*[(\[] ?)?(?:{words}) ?[)\]]?", text):
            return np.round(positions * factor, 9), unit
    return None


def unit_of(title: str, positions: Floats) -> StoredUnit:
    """The unit that a title gives or implies; none where it contradicts itself."""
    text = _folded(title)
    length, count = _WAVELENGTH.search(text), _WAVENUMBER.search(text)
    if unit := unit_symbol(title):
        return "" if (length if unit == "cm-1" else count) else unit
    if count:
        return "" if length or positions.max() < 100 else "cm-1"
    # Infrared wavenumbers are often called wavelengths, so the word alone is believed only in these ranges.
    if length and positions.min() >= 150 and positions.max() <= LONGEST_GRATING_NM:
        return "nm"
    return "um" if length and positions.min() >= 0.15 and positions.max() <= 3 and positions[0] % 1 else ""


@lru_cache(maxsize=256)
def signal_of(title: str) -> Signal | None:
    """The signal that a whole title such as 'Absorbance (AU)' or '%T' names."""
    text = re.sub(r"^% ", "%", _folded(title))
    title_form = r"(?:%|percent )?(?:{})[. _]*(?:[(\[].*[)\]]|%|/? ?a\.?u\.?|units)?"
    found = (signal for signal, words in _SIGNALS.items() if re.fullmatch(title_form.format(words), text))
    return next(found, None)


def quantity_of(*titles: str) -> str:
    """What the values are, if a title shows that they are none of the signals."""
    texts = list(map(_folded, titles))
    return next((name for name, words in _QUANTITIES.items() if any(map(words.search, texts))), "")


def says_percent(title: str) -> bool:
    return signal_of(title) in ("reflectance", "transmittance") and bool(re.search("%|(?i:percent)", title))
