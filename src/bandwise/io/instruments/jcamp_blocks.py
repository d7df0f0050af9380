"""The labels of a JCAMP-DX file, block by block. Each page of an ##NTUPLES becomes a block of its own."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping

import numpy as np

from bandwise.io.instruments.jcamp_data import DataError, plain_numbers
from bandwise.io.tables.cells import number
from bandwise.io.tables.evidence import is_even
from bandwise.io.tables.titles import signal_of

Block = Mapping[str, list[str]]  # each label's lines
_Open = ChainMap[str, list[str]]  # a page's own labels stand before those of its block

_TABLES = ("XYDATA", "XYPOINTS", "DATATABLE")


def text_of(block: Block, label: str) -> str:
    return block.get(label, [""])[0]


def number_of(block: Block, label: str, default: float | None = None) -> float:
    text = text_of(block, label)
    value = number(text.split()[0]) if text else default
    if value is None or not abs(value) < 1e100:
        raise DataError(f"##{label} is missing or no number")
    return value


def spectrum_blocks(text: str) -> list[Block]:
    """The blocks and pages that hold a whole curve, under the labels of a plain ##XYDATA or ##XYPOINTS."""
    blocks = list(_blocks(text))
    pages = Counter(id(block.maps[-1]) for block in blocks if len(block.maps) > 1)
    plain = (
        _as_plain(block, pages[id(block.maps[-1])]) if "DATATABLE" in block else block for block in blocks
    )
    return [block for block in plain if "XYDATA" in block or "XYPOINTS" in block]


def _blocks(text: str) -> Iterator[_Open]:
    """Each block as it closes. A linking block holds others."""
    opened: list[_Open] = []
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


def _as_plain(page: _Open, pages: int) -> Block:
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


def _entries(labels: Block, label: str) -> list[str]:
    return [entry.strip() for entry in " ".join(labels.get(label, [])).split(",")]
