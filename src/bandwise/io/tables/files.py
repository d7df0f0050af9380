"""Delimited text and workbooks as grids of cells."""

import re
from codecs import BOM_UTF8
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bandwise.data import Array, InputError, check_limit, find_column, unknown_name
from bandwise.data.blocks import line_blocks
from bandwise.data.limits import LIMITS
from bandwise.data.threads import in_threads
from bandwise.io.decoding import decode, is_wide, unknown_format
from bandwise.io.stored import NoSpectraError
from bandwise.io.tables.cells import number
from bandwise.io.tables.grid import Grid
from bandwise.io.tables.lines import INNER_SEPARATOR, Lines, is_among
from bandwise.io.tables.quotes import resolve_quotes
from bandwise.io.texts import Texts

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATORS = "\t;,| "  # of two that fit alike, the earlier is the less likely to occur inside cells
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\ufffd]")
_ONE_CELL = re.compile(r'"(?:[^"]|"")*+"[,;]*')
_HEAD_BYTES = 2**18
_PART_BYTES = 2**23
_SPARE_LINES = 1000  # for headers and remarks
_SAMPLE_LINES = 12
_SAMPLE_CHARACTERS = 400


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def text_grid(path: Path, whole: bool = True, of_numbers: bool = True) -> Grid:
    """The file's rows, or only its first ones."""
    lines = _lines(path, whole)
    _check_line_count(len(lines), path)
    if of_numbers and len(lines) > 2 and all(_ONE_CELL.fullmatch(line) for line in lines if line):
        # A spreadsheet that expected another separator saves each line as one quoted cell.
        lines = Lines.of(line.rstrip(",;")[1:-1].replace('""', '"') for line in lines)
    if declared := re.fullmatch(r'"?sep=(.)"?\W*', lines[0][:100]):
        separator, lines = declared[1], Lines(lines.content[lines.starts[1] - 1 :])
    else:
        separator = _separator(lines, of_numbers)
    if separator == " ":
        separator, lines = (
            "\t",
            lines.rewritten(_plain_words, lambda index: ("\t".join(_words(lines[index])), 1)),
        )
    elif not separator.isascii():  # a grid's separator is one byte
        tabbed = (line.replace("\t", INNER_SEPARATOR).replace(separator, "\t") for line in lines)
        separator, lines = "\t", Lines.of(tabbed)
    return Grid.of_lines(resolve_quotes(lines, separator, str(path)), separator, str(path))


def _lines(path: Path, whole: bool) -> Lines:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    longer = len(head) == _HEAD_BYTES
    if longer:
        cut = max(head.rfind(b"\n"), head.rfind(b"\r"), 0) or len(head)
        head = head[: cut - (cut % 2 if is_wide(head) else 0)]
    text = decode(head, path)
    if len(_CONTROL.findall(text[:2000])) > max(2, len(text[:2000]) // 20):
        raise unknown_format(path)
    if longer and whole:
        times_as_long = path.stat().st_size / len(head)
        _refuse_too_many_values(text, times_as_long, path)
        if not is_wide(head):
            _refuse_too_many_lines(text, times_as_long, path)
            with suppress(pa.ArrowInvalid):
                return _utf8_lines(path, len(BOM_UTF8) * head.startswith(BOM_UTF8))
        text = decode(path.read_bytes(), path)
    return Lines.joined([text.encode(), b"\n"])


def _utf8_lines(path: Path, start: int) -> Lines:
    """A large file is held once, and never decoded."""
    size = path.stat().st_size - start
    content = np.empty(size + 1, np.uint8)
    content[-1] = ord("\n")

    def load(part: slice) -> None:
        with path.open("rb") as file:
            file.seek(start + part.start)
            if file.readinto(content[part].data) < part.stop - part.start:
                raise InputError(f"{path} changed while it was read. Try again once it is saved.")

    in_threads(load, line_blocks(0, size, _PART_BYTES))
    lines = Lines(content[:size] if content[size - 1] == ord("\n") else content)
    if not lines.is_ascii:
        Texts.cut(content, np.array([0, size])).array.validate(full=True)
    return lines


def _check_line_count(count: int, path: Path) -> None:
    if count > LIMITS["rows"] + _SPARE_LINES:
        raise InputError(f"{path} is past the limit of {LIMITS['rows']:,} rows. Split it into smaller files.")


def _refuse_too_many_lines(start: str, times_as_long: float, path: Path) -> None:
    """Count them where the start of a file suggests too many, so that such a file is never loaded."""
    if max(map(start.count, "\r\n")) * times_as_long > LIMITS["rows"]:
        with path.open(encoding="latin-1") as file:  # takes any byte, and any kind of line break
            _check_line_count(sum(1 for _ in islice(file, LIMITS["rows"] + _SPARE_LINES + 1)), path)


def _refuse_too_many_values(start: str, times_as_long: float, path: Path) -> None:
    """Judge by the start of a file, so that one far past the limit is never loaded."""
    limit = LIMITS["values in memory"]
    if len(start) * times_as_long < 2 * limit:
        return
    last_lines = start[len(start) // 2 :]  # the header's cells may be much shorter than the values
    digits = r"[\d.,]" if re.search(r"[;\t |]", last_lines) else r"[\d.]"
    values = 2 * len(re.findall(rf"{digits}+(?:[eE][+-]?\d+)?", last_lines)) * times_as_long
    if values > 1.5 * limit:
        raise InputError(
            f"{path} holds about {values:,.0f} values, which is past the limit of {limit:,}. "
            "Split it into smaller files."
        )


def _words(line: str) -> list[str]:
    line = line.removeprefix("#")  # NumPy and gnuplot write the header as a comment
    if line.startswith('"') and line.count('"') == 1:  # StellarNet's comment
        return [line.lstrip('" ')]
    if '"' in line or "(" in line:  # a quoted name, or a title with its unit, is one word
        return re.findall(r'"[^"]*"|\S+(?: [(\[]\S{1,20}[)\]])?', line)
    return line.split()


def _plain_words(block: Array) -> Array | None:
    """These lines with a tab between words, if they hold nothing that `_words` treats apart."""
    blank, ends = is_among(block, " \t\r"), block == ord("\n")
    if np.any(is_among(block, '"(#') | (block > ord("~")) | ((block < ord(" ")) & ~blank & ~ends)):
        return None
    # Of a run of blanks, the one before a word is kept, unless that word is the first of its line.
    words = block[~blank | np.roll(~blank & ~ends, -1)]
    blank = is_among(words, " \t")
    np.putmask(words, blank, ord("\t"))
    return words[~(blank & np.roll(words == ord("\n"), 1))]


def _separator(lines: Lines, of_numbers: bool) -> str:
    """The character that sets the most numbers apart, and then the one that gives rows of one width."""
    step = max(1, len(lines) // _SAMPLE_LINES)
    spaced = (lines[index] for index in range(0, len(lines), step))
    sample = [line for line in spaced if line.strip("\t;, ")] or list(islice(filter(None, lines), 9))
    sample = [re.sub(r'"[^"]*"', _masked, line[:20_000]) if '"' in line else line for line in sample]

    def fit(separator: str) -> tuple[float, float]:
        split = [_words(line) if separator == " " else line.split(separator) for line in short]
        count = sum(number(cell) is not None for cells in split for cell in cells if len(cells) > 1)
        if separator == " " and 2 * count < sum(map(len, split)):
            return (-1, -1)
        widths = Counter(line.count(separator) for line in sample if separator in line)
        steadiness = len(split) if separator == " " else max(widths.values())
        return (count, steadiness) if of_numbers else (steadiness, 0)

    short = [line if len(line) < 2 * _SAMPLE_CHARACTERS else _ends(line) for line in sample]
    present = [separator for separator in SEPARATORS if any(separator in line for line in sample)]
    if not of_numbers or any(2 * sum(mark in line for line in sample) > len(sample) for mark in "\t;"):
        present = [separator for separator in present if separator != " "]
    if len(present) > 1 or present == [" "]:
        best = max(present, key=fit)
        return best if fit(best)[0] >= 0 else ","
    return present[0] if present else ","


def _ends(line: str) -> str:
    middle = len(line) // 2
    return line[:_SAMPLE_CHARACTERS] + line[middle : middle + _SAMPLE_CHARACTERS]


def _masked(quoted: re.Match[str]) -> str:
    return "x" if number(quoted[0][1:-1]) is None else "0"


def workbook_grids(path: Path, wanted: str | None = None) -> dict[str, Grid]:
    """The wanted worksheet, or every one that is not empty."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            if wanted is not None:
                names = [_sheet_name(names, wanted, path)]
            merges = path.suffix.lower() in (".xlsx", ".xlsm", ".xls")  # the others do not give theirs
            sheets = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
            grids = {sheet.name: _grid(sheet, f"{path}, sheet '{sheet.name}'", merges) for sheet in sheets}
    except CalamineError as error:
        if path.suffix.lower() not in WORKBOOK_ENDINGS:  # many formats share a workbook's containers
            raise unknown_format(path) from None
        raise NoSpectraError(
            f"{path} cannot be opened as a workbook ({error}). Save it again as .xlsx or CSV, without a password."
        ) from None
    return {name: grid for name, grid in grids.items() if len(grid)}


def _sheet_name(names: list[str], wanted: str, path: Path) -> str:
    try:
        return find_column(names, wanted, path)
    except InputError:
        raise unknown_name("sheet", wanted, names, path) from None


def _grid(sheet: Any, where: str, merges: bool) -> Grid:
    last_row, last_column = sheet.end or (0, 0)
    check_limit("values in memory", last_row * last_column, where)
    rows = sheet.to_python(skip_empty_area=False)
    # A merged cell, such as one label over several spectra, holds its value only in its first corner.
    for (top, left), (bottom, right) in (merges and sheet.merged_cell_ranges) or ():
        if top <= last_row and left <= last_column and (left or left == right):
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return Grid.of_cells((map(_text, row) for row in rows), where)


def _text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
