"""Outputs that appear whole or not at all, and never replace an input."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from bandwise.data import InputError

# A spreadsheet runs a cell that starts like this as a formula, unless it is a sign or a quantity such as -20C.
_FORMULA = re.compile(r"(?![+-]+$|[+-][\d.,]+(?:[eE][+-]?\d+)?[\w %°]*$)(?=[=+\-@\t\r])")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # some spreadsheets also split at semicolons and tabs
_KNOWN_ENDINGS = (
    *(".onnx", ".html", ".png", ".csv", ".xlsx", ".xls", ".toml"),
    *(".hdr", ".img", ".raw", ".bil", ".bip", ".bsq", ".tif", ".tiff", ".mat", ".npy"),
)
BLOCK_CELLS = 2**18


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any long work, outputs that cannot be written or would replace an input."""
    sources = [source for source in inputs if source and source.exists()]
    planned = list(outputs)
    for output in planned:
        if planned.count(output) > 1:
            raise InputError(f"{output}: two of the outputs would have this name. Choose another ending.")
        try:
            if output.is_dir():
                raise InputError(f"{output} is a folder. Give the name of a file to write.")
            if output.exists() and any(output.samefile(source) for source in sources):
                raise InputError(f"{output} is an input and would be replaced. Choose another output name.")
            nearest = next(folder for folder in output.absolute().parents if folder.exists())
            probe = _partial(nearest / output.name)
            probe.touch()
            probe.unlink()
        except OSError as error:
            raise _unwritable(output, error) from None


def check_ending(path: Path, ending: str, what: str) -> None:
    """An output of another ending is most likely a slip that would overwrite another kind of file."""
    if path.suffix.lower() != ending:
        raise InputError(f"{path}: {what} is written as {ending[1:].upper()}. End the name in {ending}.")


def check_not_another_kind(path: Path, ending: str, what: str) -> None:
    """For an output that may have any name but that of a model, a report or data."""
    if path.suffix.lower() in _KNOWN_ENDINGS:
        check_ending(path, ending, what)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path, with the same ending, that becomes `path` if the block succeeds.

    Nest these for files that belong together: none is moved into place until all are written.
    """
    partial = _partial(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_csv(path: Path, table: pd.DataFrame, float_format: str = "%.7g") -> None:
    """UTF-8 CSV in which text that a spreadsheet would run as a formula gets a leading apostrophe."""
    # One format string for each run of float columns is five times as fast as `DataFrame.to_csv`.
    is_float = [kind.kind == "f" for kind in table.dtypes]
    runs = [(floats, list(run)) for floats, run in groupby(range(len(is_float)), is_float.__getitem__)]
    block = max(1, BLOCK_CELLS // max(1, len(is_float)))
    texts = [table.columns, *(table.iloc[:, at].unique() for at, floats in enumerate(is_float) if not floats)]
    # Without a byte-order mark Excel takes UTF-8 for a Windows code page.
    encoding = "ascii" if all(str(cell).isascii() for cells in texts for cell in cells) else "utf-8-sig"
    with (
        replacing(path) as partial,
        partial.open("w", encoding=encoding, errors="replace", newline="") as file,
    ):
        file.write(",".join(map(_field, table.columns)) + "\n")
        for start in range(0, len(table), block):
            rows, parts = table.iloc[start : start + block], list[Iterable[str]]()
            for floats, run in runs:
                if floats:
                    layout = ",".join([float_format] * len(run))
                    numbers = rows.iloc[:, run].to_numpy(float).tolist()
                    parts.append([(layout % tuple(row)).replace("nan", "") for row in numbers])
                else:
                    parts += [map(_field, rows.iloc[:, column].tolist()) for column in run]
            file.writelines(",".join(row) + "\n" for row in zip(*parts, strict=True))


def _field(cell: Any) -> str:
    if not isinstance(cell, str):
        return "" if pd.isna(cell) is True else _field(str(cell))
    cell = as_text_cell(cell)
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def as_text_cell(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text_cell(cell: str) -> str:
    """Undo `as_text_cell`, for readers."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def _partial(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(4)}.partial{path.suffix}")


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(
        f"{path} cannot be written: {error.strerror or error}. "
        "Close it if it is open elsewhere, free some space, or choose another folder."
    )
