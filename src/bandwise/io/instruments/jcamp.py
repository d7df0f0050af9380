"""JCAMP-DX spectra: one block, several or a series of pages; plain or compressed."""

import re
from pathlib import Path

import numpy as np

from bandwise.data import Floats, InputError, check_limit, listing, note
from bandwise.io.combining import combine_blocks
from bandwise.io.decoding import decode
from bandwise.io.instruments.jcamp_blocks import Block, number_of, spectrum_blocks, text_of
from bandwise.io.instruments.jcamp_data import DataError, ordinates, plain_numbers
from bandwise.io.options import ReadOptions
from bandwise.io.stored import Stored, seems_percent
from bandwise.io.tables.cells import number
from bandwise.io.tables.titles import SIGNAL_LETTERS, names_counter, says_percent, signal_of, unit_of


def read(path: Path, options: ReadOptions) -> Stored:
    try:
        blocks = spectrum_blocks(decode(path.read_bytes(), path))
        blocks = [block for block in blocks if _is_optical(block)] or blocks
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


def _check_variables(blocks: list[Block], spectra: list[Stored], path: Path) -> None:
    """Pages of different variables may be a spectrum and its deviation, or a real and an imaginary part."""
    signals = {
        text_of(block, "YSYMBOL"): spectrum.signal
        for block, spectrum in zip(blocks, spectra, strict=True)
        if "YSYMBOL" in block
    }
    if len(signals) > max(1, len(set(signals.values()) - {None})):
        raise InputError(
            f"{path} has pages of several variables ({listing(signals)}), and does not say which are spectra. "
            "Export each spectrum as plain JCAMP-DX 4.24, or as CSV."
        )


def _is_optical(block: Block) -> bool:
    return not re.search(
        "NMR|MASS|INTERFEROGRAM", (text_of(block, "DATATYPE") + text_of(block, "NTUPLES")).upper()
    )


def _spectrum(block: Block, path: Path) -> Stored:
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
    meta = {"name": [text_of(block, "TITLE")]} | (
        {"page": [text_of(block, "PAGE")]} if "PAGE" in block else {}
    )
    return Stored(values[None], positions, unit, meta, signal, percent)


def _even_table(block: Block, lines: list[str], points: int) -> tuple[Floats, Floats]:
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


def _check_first_value(block: Block, values: Floats, path: Path) -> None:
    stated = number(text_of(block, "FIRSTY"))
    allowed = 0.01 * np.abs(np.nan_to_num(values)).max() + abs(number_of(block, "YFACTOR", 1))
    if stated is None or not abs(stated - values[0]) > allowed:
        return
    problem = f"its first value is {values[0]:g}, but ##FIRSTY says {stated:g}"
    # Some programs write another point's value there. One outside the data's range shows a wrong scale.
    if stated and not np.nanmin(values) - allowed <= stated <= np.nanmax(values) + allowed:
        raise DataError(problem)
    note(f"{path}: {problem}. The data is taken as it stands.")
