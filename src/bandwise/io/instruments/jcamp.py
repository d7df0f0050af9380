"""JCAMP-DX spectra: one block, several or a series of pages; plain or compressed."""

import math
import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from bandwise.data import Floats, InputError, check_limit, listing, note
from bandwise.io.combining import combine_blocks
from bandwise.io.decoding import decode
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import provenance
from bandwise.io.stored import Stored, seems_percent
from bandwise.io.tables.cells import number
from bandwise.io.tables.channels import channel_of
from bandwise.io.tables.evidence import is_even
from bandwise.io.tables.titles import (
    SIGNAL_LETTERS,
    names_counter,
    quantity_of,
    says_percent,
    signal_of,
    unit_of,
)

JcampLabels = Mapping[str, list[str]]  # each label's lines
_NestedLabels = ChainMap[str, list[str]]  # a page's own labels stand before those of its block
_TABLES = ("XYDATA", "XYPOINTS", "DATATABLE")
# A letter stands for a sign and a first digit: of a value, of a difference, or of a repeat count.
_VALUE = {letter: str(digit) for digit, letter in enumerate("@ABCDEFGHI")}
_DIFFERENCE = {letter: str(digit) for digit, letter in enumerate("%JKLMNOPQR")}
_REPEAT = {letter: str(digit) for digit, letter in enumerate("STUVWXYZs", 1)}
_DIGITS = r"(?:\d+\.?\d*|\.\d+)"
_PLAIN_TOKEN = re.compile(rf"[+-]?{_DIGITS}(?:[Ee][+-]?\d+)?|[^\s,;]")
_PACKED_TOKEN = re.compile(rf"[+-]?{_DIGITS}|[@%A-Za-s]\d*\.?\d*|[^\s,;]")
_PACKED = re.compile(r"[@%A-DF-Za-df-s]")


def read(path: Path, options: ReadOptions) -> Stored:
    try:
        blocks = spectrum_blocks(decode(path.read_bytes(), path))
        blocks = [block for block in blocks if _is_optical(block)] or blocks
        blocks = _without_references(blocks)
        check_limit("values in memory", sum(int(number_of(block, "NPOINTS", 0)) for block in blocks), path)
        spectra = [_spectrum(block, path) for block in blocks]
    except DataError as error:
        raise InputError(f"{path} is not a sound JCAMP-DX file: {error}. Copy or export it again.") from None
    if not spectra:
        raise InputError(
            f"{path} holds no whole spectrum, and peak tables are not read. "
            "Export each spectrum as plain JCAMP-DX 4.24, or as CSV."
        )
    _check_variables(blocks, spectra, path)
    return combine_blocks(spectra, path, options)


def _without_references(blocks: list[JcampLabels]) -> list[JcampLabels]:
    """Ocean's programs add the dark, reference and raw spectra of a scan as further blocks."""
    titles = (
        text_of(block, "SAMPLEDESCRIPTION") or text_of(block, "TITLE").rpartition(":")[2] for block in blocks
    )
    parts = [channel_of(title) for title in titles]
    if "result" not in parts and "dark" not in parts:
        return blocks  # a reference alone may be a reference material
    dropped = ("dark", "reference", "sample") if "result" in parts else ("dark", "reference")
    return [block for block, part in zip(blocks, parts, strict=True) if part not in dropped] or blocks


def _date(block: JcampLabels) -> str:
    """The standard's ##DATE is YY/MM/DD, but not every program keeps to it."""
    day = text_of(block, "LONGDATE") or text_of(block, "DATE")
    if short := re.fullmatch(r"(\d\d)/ ?(0?\d|1[0-2])/ ?([0-2]?\d|3[01])", day):
        day = f"{19 if int(short[1]) > 70 else 20}{short[1]}/{short[2]}/{short[3]}"
    return day if ":" in day or not day else f"{day} {text_of(block, 'TIME')}"


def _check_variables(blocks: list[JcampLabels], spectra: list[Stored], path: Path) -> None:
    """Pages of different variables may be a spectrum and its deviation, or a real and an imaginary part."""
    pairs = zip(blocks, spectra, strict=True)
    signals = {text_of(block, "YSYMBOL"): spectrum.signal for block, spectrum in pairs if "YSYMBOL" in block}
    if len(signals) > max(1, len(set(signals.values()) - {None})):
        raise InputError(
            f"{path} has pages of several variables ({listing(signals)}), and does not say which are spectra. "
            "Export each spectrum as plain JCAMP-DX 4.24, or as CSV."
        )


def _is_optical(block: JcampLabels) -> bool:
    kind = text_of(block, "DATATYPE") + text_of(block, "NTUPLES")
    return not re.search("NMR|MASS|INTERFEROGRAM", kind.upper())


def _spectrum(block: JcampLabels, path: Path) -> Stored:
    form, *lines = block.get("XYDATA") or block["XYPOINTS"]
    x_title, y_title = text_of(block, "XUNITS"), text_of(block, "YUNITS")
    if "++" in form:
        points = int(number_of(block, "NPOINTS"))
        check_limit("bands", points, path)
        positions, values = _even_table(block, lines, points)
    else:
        numbers = plain_numbers(" ".join(lines))
        if not numbers or len(numbers) != 2 * number_of(block, "NPOINTS", len(numbers) // 2):
            raise DataError(
                f"it holds {len(numbers) // 2} points, not the {text_of(block, 'NPOINTS')} of ##NPOINTS"
            )
        positions, values = np.array(numbers[::2]) * number_of(block, "XFACTOR", 1), np.array(numbers[1::2])
    unit = unit_of(x_title, positions)
    optical = unit or not x_title or names_counter(x_title) or "ARBITRARY" in x_title.upper()
    if not optical or not _is_optical(block):
        raise InputError(
            f"{path} holds no optical spectrum ({text_of(block, 'DATATYPE')}, axis in '{x_title}'). "
            "Give spectra over wavelength or wavenumber."
        )
    if (pages := number_of(block, "PAGESHELD", 0)) < (stated := number_of(block, "PAGESSTATED", 0)):
        raise DataError(f"it holds {pages:g} of the {stated:g} pages that ##VAR_DIM counts")
    if not (factor := number_of(block, "YFACTOR", 1)):
        raise DataError("the factor on its values is 0")
    values = values * factor
    _check_first_value(block, values, path)
    signal = signal_of(y_title) or SIGNAL_LETTERS.get(y_title.upper())
    percent = says_percent(y_title) or seems_percent(values, signal)
    meta = {"name": [text_of(block, "TITLE")]}
    if "PAGE" in block:
        meta["page"] = [text_of(block, "PAGE")]
    meta |= provenance(_date(block), text_of(block, "SPECTROMETERDATASYSTEM"), text_of(block, "OPERATOR"))
    quantity = quantity_of(y_title, x_title, text_of(block, "DATATYPE"))
    return Stored(
        values[None], positions, unit, meta, None if quantity else signal, percent, quantity=quantity
    )


def _even_table(block: JcampLabels, lines: list[str], points: int) -> tuple[Floats, Floats]:
    # A program that follows the computer's locale writes decimal commas throughout, in the header too.
    header = "".join(text_of(block, label) for label in ("FIRSTX", "LASTX", "FIRSTY", "YFACTOR"))
    if "," in header and not any("." in line for line in lines):
        lines = [line.replace(",", ".") for line in lines]
    values, anchors = ordinates(lines, points)
    if len(values) != points or points < 2:
        raise DataError(f"it holds {len(values):,} points, not the {points:,} of ##NPOINTS")
    positions = np.linspace(number_of(block, "FIRSTX"), number_of(block, "LASTX"), points)
    indices, stated = (np.array(column) for column in zip(*anchors, strict=True))
    slip = np.abs(stated * number_of(block, "XFACTOR", 1) - positions[indices])
    # Programs round the lines' abscissas, and some count from the next point.
    allowed = 2 * abs(positions[1] - positions[0]) + abs(number_of(block, "XFACTOR", 1))
    if np.median(slip) > allowed and np.median(np.abs(stated - positions[indices])) > allowed:
        raise DataError("the positions on its lines are not those from ##FIRSTX to ##LASTX")
    return positions, np.array(values)


def _check_first_value(block: JcampLabels, values: Floats, path: Path) -> None:
    stated = number(text_of(block, "FIRSTY"))
    allowed = 0.01 * np.abs(np.nan_to_num(values)).max() + abs(number_of(block, "YFACTOR", 1))
    if stated is None or not abs(stated - values[0]) > allowed:
        return
    problem = f"its first value is {values[0]:g}, but ##FIRSTY says {stated:g}"
    # Some programs write another point's value there. One outside the data's range shows a wrong scale.
    if stated and not np.nanmin(values) - allowed <= stated <= np.nanmax(values) + allowed:
        raise DataError(problem)
    note(f"{path}: {problem}. The data is taken as it stands.")


def text_of(block: JcampLabels, label: str) -> str:
    return block.get(label, [""])[0]


def number_of(block: JcampLabels, label: str, default: float | None = None) -> float:
    text = text_of(block, label)
    value = number(text.split()[0]) if text else default
    if value is None or not abs(value) < 1e100:
        raise DataError(f"##{label} is missing or no number")
    return value


def spectrum_blocks(text: str) -> list[JcampLabels]:
    """The blocks and pages that hold a whole curve, under the labels of a plain ##XYDATA or ##XYPOINTS."""
    blocks = list(_blocks(text))
    pages = Counter(id(block.maps[-1]) for block in blocks if len(block.maps) > 1)
    plain = (
        _as_plain(block, pages[id(block.maps[-1])]) if "DATATABLE" in block else block for block in blocks
    )
    return [block for block in plain if "XYDATA" in block or "XYPOINTS" in block]


def _blocks(text: str) -> Iterator[_NestedLabels]:
    """Each block as it closes. A linking block holds others."""
    opened: list[_NestedLabels] = []
    lines: list[str] = []
    closed = 0
    for raw in text.splitlines():
        line = raw.partition("$$")[0].strip(" \t\0\x1a")
        if not line.startswith("##"):
            lines += [line] if line else []
            continue
        label, _, value = line[2:].partition("=")
        label, lines = re.sub(r"[\s/_-]", "", label).upper(), [value.strip()]
        on_page = bool(opened) and len(opened[-1].maps) > 1
        if on_page and label in ("PAGE", "ENDNTUPLES", "END"):
            yield opened.pop()
        if label == "END":
            yield from opened[-1:]
            del opened[-1:]
            closed += 1
            continue
        if not opened or (label == "TITLE" and "TITLE" in opened[-1] and not on_page):
            opened.append(ChainMap())
        elif label == "PAGE" and "NTUPLES" in opened[-1]:
            opened.append(opened[-1].new_child())
        if label in _TABLES and label in opened[-1]:
            raise DataError("one block holds two tables")
        opened[-1][label] = lines
    # A linking block may lack its own ##END, if all the blocks that it counts are there.
    for block in opened:
        if any(label in block for label in (*_TABLES, "NTUPLES")) or closed < number_of(block, "BLOCKS", 0):
            raise DataError("it stops before its ##END")


def _as_plain(page: _NestedLabels, pages: int) -> JcampLabels:
    """A table such as (X++(Y..Y)) names two of the variables, whose attributes stand in lists above it."""
    heading, *lines = page["DATATABLE"]
    form, _, kind = re.sub(r"\s", "", heading).upper().partition("),")
    if kind == "CONTOUR" or "ASSIGN" in kind or (kind == "PEAKS" and not _is_curve(form, lines)):
        return {}
    symbols = [symbol.upper() for symbol in _entries(page, "SYMBOL")]
    either = "|".join(map(re.escape, symbols))
    even = re.fullmatch(rf"\(({either})\+\+\(({either})\.\.\2\)\)?", form)
    table = even or re.fullmatch(rf"\(({either})({either})\.\.\1\2\)?", form)
    if not table:
        raise DataError(f"##DATA TABLE {heading[:40]} names no two of its variables as x and y")
    x, y = map(symbols.index, table.groups())

    def stated(label: str, variable: int, scopes: int = 2) -> str:
        lists = [_entries(labels, label) for labels in page.maps[:scopes]]
        if any(any(entries[len(symbols) :]) for entries in lists):
            raise DataError(f"##{label} has more entries than ##SYMBOL")
        return next((entry for entries in lists for entry in entries[variable : variable + 1] if entry), "")

    counter = text_of(page, "PAGE").partition("=")[0].strip().upper()
    y_titles = stated("UNITS", y), stated("VARNAME", y)
    plain = {
        "NPOINTS": text_of(page.maps[0], "NPOINTS") or stated("VARDIM", x),
        "XUNITS": stated("UNITS", x) or stated("VARNAME", x),
        "YUNITS": next(filter(signal_of, y_titles), y_titles[0]),
        "FIRSTX": stated("FIRST", x),
        "LASTX": stated("LAST", x),
        "FIRSTY": stated("FIRST", y, scopes=2 if pages == 1 else 1),  # the block's holds for one page
        "XFACTOR": stated("FACTOR", x),
        "YFACTOR": stated("FACTOR", y),
        "YSYMBOL": symbols[y],
        "PAGESHELD": str(pages),
        "PAGESSTATED": stated("VARDIM", symbols.index(counter)) if counter in symbols else "",
    }
    labels = {label: [text] for label, text in plain.items() if text}
    return page.new_child(labels | {"XYDATA" if even else "XYPOINTS": [form, *lines]})


def _is_curve(form: str, lines: list[str]) -> bool:
    """Some programs call every list of pairs PEAKS, but no peaks lie at many even steps."""
    positions = plain_numbers(" ".join(lines))[::2] if form == "(XY..XY" else []
    return len(positions) >= 16 and is_even(np.array(positions), 0.02)


def _entries(labels: JcampLabels, label: str) -> list[str]:
    return [entry.strip() for entry in " ".join(labels.get(label, [])).split(",")]


_VALUE |= {letter: str(-digit) for digit, letter in enumerate("abcdefghi", 1)}
_DIFFERENCE |= {letter: str(-digit) for digit, letter in enumerate("jklmnopqr", 1)}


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
    """The values of an (X++(Y..Y)) table, and each line's abscissa with the index of its point.

    The compression is that of McDonald and Wilks, Applied Spectroscopy 42, 151 (1988), section 5.
    """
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
