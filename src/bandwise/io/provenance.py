"""When, on what and by whom a scan was taken, from its file's own header."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

PROVENANCE = ("date", "instrument", "operator")
_KEYS = {
    "date": r"(?:(?:data|host|scan|measurement|acquisition) )?date(?:[ /-]?time)?|timestamp|acquired",
    "time": r"(?:(?:measurement|acquisition) )?time",
    "serial": r"(?:(?:device|instrument|spectrometer) )?serial(?: ?(?:number|no\.?))?|device id",
    "instrument": r"spectrometers?|instrument",
    "operator": r"user(?: ?name)?|operator|analyst",
}
_ANY_KEY = "|".join(f"(?P<{name}>{words})" for name, words in _KEYS.items())
_LINE = re.compile(rf"(?i)[\W_]{{0,4}}(?:{_ANY_KEY}) *(?P<mark>[:=]?[\t;,]|[:=])(?P<value>.{{0,200}})")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?(?:\.\d+)?(?: ?(?P<half>[ap])m)?"
_DATES = (
    re.compile(rf"(?i)(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?:[ T@]+{_CLOCK})?"),
    re.compile(
        rf"(?i)\w+ (?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?) {_CLOCK}(?: \S+)? (?P<year>\d{{4}})"
    ),
)


def provenance(
    date: object = "", instrument: object = "", operator: object = "", count: int = 1
) -> dict[str, list[str]]:
    """Columns for `count` spectra, of those that are known."""
    texts = (_iso(str(date or "").strip()), str(instrument or "").strip(), str(operator or "").strip())
    return {name: [text] * count for name, text in zip(PROVENANCE, texts, strict=True) if text}


def provenance_in(preamble: Iterable[str]) -> dict[str, list[str]]:
    """From lines such as 'Date: ...', 'Serial Number:,B07R011' or 'time= ...' above one spectrum."""
    found: dict[str, str] = {}
    for line in filter(None, map(_LINE.match, preamble)):
        value = line["value"].strip()
        if (separator := line["mark"][-1]) not in ":=":
            value = line["value"].partition(separator)[0]
        elif len(halves := value.split(",")) == 2 and _shape(halves[0]) == _shape(halves[1]):
            value = halves[1]  # field instruments give the reference's, then the target's
        found.setdefault(next(name for name in _KEYS if line[name]), value.strip(' "'))
    time = found.get("time", "") if ":" in found.get("time", "") else ""  # not an integration time
    date = found.get("date", "")
    date = date if ":" in date else f"{date} {time}" if date or re.search(r"\d{4}", time) else ""
    return provenance(date, found.get("serial") or found.get("instrument"), found.get("operator"))


def moment(*fields: int) -> datetime | None:
    """From year, month, day and so on; None where a header's fields were never filled."""
    with suppress(ValueError, OverflowError):
        return datetime(*fields) if fields[0] > 1970 else None  # type: ignore[arg-type]
    return None


def _shape(text: str) -> str:
    return re.sub(r"\w+", "0", text.strip())


def _iso(text: str) -> str:
    """As 2024-08-14 10:43:11 where the text leaves no doubt. 08/06/2015 stays as it is written."""
    for date in filter(None, (form.match(text) for form in _DATES)):
        month = int(date["month"]) if date["month"].isdigit() else _MONTHS.index(date["month"].lower()) + 1
        hour, minute, second = (int(date[part] or 0) for part in ("hour", "minute", "second"))
        hour = hour % 12 + 12 * (date["half"] in "pP") if date["half"] else hour
        if when := moment(int(date["year"]), month, int(date["day"]), hour, minute, second):
            return str(when if date["hour"] else when.date())
    return text
