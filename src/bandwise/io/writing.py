"""Outputs that appear whole or not at all, and never replace an input."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from bandwise.data import InputError

# A spreadsheet runs a cell that starts like this as a formula, unless it is a plain number or sign.
_FORMULA = re.compile(r"(?![+-]+$|[+-][\d.,]+(?:[eE][+-]?\d+)?%?$)(?=[=+\-@\t\r])")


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


def write_csv(path: Path, table: pd.DataFrame, float_format: str | None = "%.7g") -> None:
    """UTF-8 CSV in which text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.rename(columns=as_text_cell)
    for index, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = table.iloc[:, index]
            if any(as_text_cell(cell) != cell for cell in cells.dropna().unique()):
                safe.isetitem(index, cells.map(as_text_cell).to_numpy())
    with replacing(path) as partial:
        safe.to_csv(partial, index=False, float_format=float_format, lineterminator="\n", compression=None)


def as_text_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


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
