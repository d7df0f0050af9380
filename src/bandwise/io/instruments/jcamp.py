"""JCAMP-DX spectra: one block or several, plain or compressed."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bandwise.data import Floats, InputError, Signal, check_limit, note
from bandwise.io.combining import combine_blocks
from bandwise.io.instruments.jcamp_data import DataError, ordinates, plain_numbers
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored, seems_percent
from bandwise.io.tables.cells import number
from bandwise.io.tables.text import decode
from bandwise.io.tables.titles import names_counter, says_percent, signal_of, unit_of

Block = dict[str, list[str]]  # each label's lines

_LETTERS: dict[str, Signal] = {"A": "absorbance", "T": "transmittance", "R": "reflectance"}


def read(path: Path, options: ReadOptions) -> Stored:
    try:
        blocks = [
            block for block in _blocks(decode(path.read_bytes(), path)) if {"XYDATA", "XYPOINTS"} & set(block)
        ]
        check_limit("values in memory", sum(int(_number(block, "NPOINTS", 0)) for block in blocks), path)
        spectra = [_spectrum(block, path) for block in blocks]
    except DataError as error:
        raise InputError(f"{path} is not a sound JCAMP-DX file: {error}. Copy or export it again.") from None
    if not spectra:
        raise InputError(
            f"{path} holds no ##XYDATA or ##XYPOINTS spectrum, and peak tables and ##NTUPLES are not read. "
            "Export each spectrum as plain JCAMP-DX 4.24, or as CSV."
        )
    return combine_blocks(spectra, path, options)


def _blocks(text: str) -> Iterator[Block]:
    """Each block as it closes. A linking block holds others."""
    open_blocks: list[Block] = []
    lines: list[str] = []
    closed = 0
    for raw in text.splitlines():
        line = raw.partition("$$")[0].strip(" \t\0\x1a")
        if not line.startswith("##"):
            lines += [line] if line else []
            continue
        label, _, value = line[2:].partition("=")
        label, lines = re.sub(r"[\s/_-]", "", label).upper(), [value.strip()]
        if label == "END":
            yield from open_blocks[-1:]
            del open_blocks[-1:]
            closed += 1
            continue
        if not open_blocks or (label == "TITLE" and "TITLE" in open_blocks[-1]):
            open_blocks.append({})
        if label in ("XYDATA", "XYPOINTS") and label in open_blocks[-1]:
            raise DataError("one block holds two tables")
        open_blocks[-1][label] = lines
    # A linking block may lack its own ##END, if all the blocks that it counts are there.
    if any(
        {"XYDATA", "XYPOINTS"} & set(block) or closed < _number(block, "BLOCKS", 0) for block in open_blocks
    ):
        raise DataError("it stops before its ##END")


def _text(block: Block, label: str) -> str:
    return block.get(label, [""])[0]


def _number(block: Block, label: str, default: float | None = None) -> float:
    text = _text(block, label)
    value = number(text.split()[0]) if text else default
    if value is None or not abs(value) < 1e100:
        raise DataError(f"##{label} is missing or no number")
    return value


def _spectrum(block: Block, path: Path) -> Stored:
    form, *lines = block.get("XYDATA") or block["XYPOINTS"]
    x_title, y_title = _text(block, "XUNITS"), _text(block, "YUNITS")
    if "++" in form:
        points = int(_number(block, "NPOINTS"))
        check_limit("bands", points, path)
        positions, values = _even_table(block, lines, points)
    else:
        numbers = plain_numbers(" ".join(lines))
        if not numbers or len(numbers) != 2 * _number(block, "NPOINTS", len(numbers) // 2):
            raise DataError(
                f"it holds {len(numbers) // 2} points, not the {_text(block, 'NPOINTS')} of ##NPOINTS"
            )
        positions, values = np.array(numbers[::2]) * _number(block, "XFACTOR", 1), np.array(numbers[1::2])
    unit = unit_of(x_title, positions)
    optical = unit or not x_title or names_counter(x_title) or "ARBITRARY" in x_title.upper()
    if not optical or re.search("NMR|MASS|INTERFEROGRAM", _text(block, "DATATYPE").upper()):
        raise InputError(
            f"{path} holds no optical spectrum ({_text(block, 'DATATYPE')}, axis in '{x_title}'). "
            "Give spectra over wavelength or wavenumber."
        )
    values = values * _number(block, "YFACTOR", 1)
    _check_first_value(block, values, path)
    signal = signal_of(y_title) or _LETTERS.get(y_title.upper())
    percent = says_percent(y_title) or seems_percent(values, signal)
    return Stored(values[None], positions, unit, {"name": [_text(block, "TITLE")]}, signal, percent)


def _even_table(block: Block, lines: list[str], points: int) -> tuple[Floats, Floats]:
    # A program that follows the computer's locale writes decimal commas throughout, in the header too.
    header = "".join(_text(block, label) for label in ("FIRSTX", "LASTX", "FIRSTY", "YFACTOR"))
    if "," in header and not any("." in line for line in lines):
        lines = [line.replace(",", ".") for line in lines]
    values, anchors = ordinates(lines, points)
    if len(values) != points or points < 2:
        raise DataError(f"it holds {len(values):,} points, not the {points:,} of ##NPOINTS")
    positions = np.linspace(_number(block, "FIRSTX"), _number(block, "LASTX"), points)
    indices, stated = (np.array(column) for column in zip(*anchors, strict=True))
    slip = np.abs(stated * _number(block, "XFACTOR", 1) - positions[indices])
    # Programs round the lines' abscissas, and some count from the next point.
    allowed = 2 * abs(positions[1] - positions[0]) + abs(_number(block, "XFACTOR", 1))
    if np.median(slip) > allowed and np.median(np.abs(stated - positions[indices])) > allowed:
        raise DataError("the positions on its lines are not those from ##FIRSTX to ##LASTX")
    return positions, np.array(values)


def _check_first_value(block: Block, values: Floats, path: Path) -> None:
    stated = number(_text(block, "FIRSTY"))
    allowed = 0.01 * np.abs(np.nan_to_num(values)).max() + abs(_number(block, "YFACTOR", 1))
    if stated is None or not abs(stated - values[0]) > allowed:
        return
    problem = f"its first value is {values[0]:g}, but ##FIRSTY says {stated:g}"
    # Some programs write another point's value there. One outside the data's range shows a wrong scale.
    if stated and not np.nanmin(values) - allowed <= stated <= np.nanmax(values) + allowed:
        raise DataError(problem)
    note(f"{path}: {problem}. The data is taken as it stands.")
