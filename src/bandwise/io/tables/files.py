"""Delimited text and workbooks as grids of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bandwise.data import InputError, check_limit, find_column, unknown_name
from bandwise.data.limits import LIMITS
from bandwise.io.decoding import decode, is_wide, unknown_format
from bandwise.io.stored import NoSpectraError
from bandwise.io.tables.cells import number
from bandwise.io.tables.grid import INNER_SEPARATOR, Grid

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATORS = "\t;,| "  # of two that fit alike, the earlier is the less likely to occur inside cells
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\ufffd]")
_ONE_CELL = re.compile(r'"(?:[^"]|"")*+"[,;]*')
_HEAD_BYTES = 2**18
# Once a buffer this large is freed, glibc keeps the parser's smaller ones and does not map each anew.
_BUFFER_BYTES = 2**23
_SPARE_LINES = 1000  # for headers and remarks
_SAMPLE_LINES = 12
_SAMPLE_CHARACTERS = 400


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def text_grid(path: Path, whole: bool = True, of_numbers: bool = True) -> Grid:
    """The file's rows, or only its first ones."""
    where = str(path)
    lines = _lines(path, whole)
    if len(lines) > LIMITS["rows"] + _SPARE_LINES:
        raise InputError(
            f"{where} is past the limit of {LIMITS['rows']:,} rows. Split it into smaller files."
        )
    if of_numbers and len(lines) > 2 and all(_ONE_CELL.fullmatch(line) for line in lines if line):
        # A spreadsheet that expected another separator saves each line as one quoted cell.
        lines = [line.rstrip(",;")[1:-1].replace('""', '"') for line in lines]
    if declared := re.fullmatch(r'"?sep=(.)"?\W*', lines[0][:100]):
        separator, lines[0] = declared[1], ""
    else:
        separator = _separator(lines, of_numbers)
    if separator == " ":
        separator, lines = "\t", ["\t".join(_words(line)) for line in lines]
    if not any('"' in line for line in lines):
        return Grid.of_lines(lines, range(1, len(lines) + 1), separator, where)
    numbers, records = zip(*_unquoted(lines, separator, where), strict=True)
    return Grid.of_lines(list(records), numbers, separator, where)


def _lines(path: Path, whole: bool) -> list[str]:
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
        _refuse_too_many_values(text, path.stat().st_size / len(head), path)
        if not is_wide(head):
            # Line by line, a large file is held once and not three times.
            with path.open(encoding="utf-8-sig", buffering=_BUFFER_BYTES) as file, suppress(UnicodeError):
                return [line.rstrip("\n") for line in islice(file, LIMITS["rows"] + _SPARE_LINES + 1)]
        text = decode(path.read_bytes(), path)
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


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


def _separator(lines: list[str], of_numbers: bool) -> str:
    """The character that sets the most numbers apart, and then the one that gives rows of one width."""
    step = max(1, len(lines) // _SAMPLE_LINES)
    sample = [line for line in lines[::step] if line.strip("\t;, ")] or [line for line in lines if line][:9]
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


def _unquoted(lines: list[str], separator: str, where: str) -> Iterator[tuple[int, str]]:
    """Each record with its first line's number. Only the part up to the last quote needs the CSV parser."""
    numbered = enumerate(lines, 1)
    for line_number, line in numbered:
        head, quote, tail = line.rpartition('"')
        if not quote:
            yield line_number, line
            continue
        closed = head.count('"') % 2 == 1
        source = [head + quote] if closed else chain([line + "\n"], (more + "\n" for _, more in numbered))
        try:
            cells = next(csv.reader(source, delimiter=separator, skipinitialspace=True, strict=not closed))
        except csv.Error:
            prose = 5 * sum(map(str.isdigit, start := "".join(lines[:50])[:50_000])) < len(start)
            raise (NoSpectraError if prose else InputError)(
                f"{where}, line {line_number}: a quotation mark is never closed. Close it or remove it."
            ) from None
        record = separator.join(cell.replace(separator, INNER_SEPARATOR) for cell in cells)
        yield line_number, record + tail * closed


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
