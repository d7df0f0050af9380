"""The one writer. Outputs appear whole or not at all, and nothing of the user's is lost.

An output never replaces an input, a raw capture, or a file that the user did not name and bandwise did not write.
"""

import os
import re
import secrets
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Array, Indices, InputError, listing, note
from bandwise.data.blocks import row_blocks
from bandwise.io.formulas import as_text_cell
from bandwise.io.own_files import added_columns, is_own, marked

_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # some spreadsheets also split at semicolons and tabs
_KNOWN_ENDINGS = (
    *(".onnx", ".html", ".png", ".csv", ".xlsx", ".xls", ".toml"),
    *(".hdr", ".img", ".raw", ".bil", ".bip", ".bsq", ".tif", ".tiff", ".mat", ".npy"),
)
# With any other ending, an existing file may be a capture or an instrument's scan, even where the user names it.
_RESULT_ENDINGS = (".onnx", ".html", ".png", ".svg", ".csv", ".json")
_PARTIAL = re.compile(r"\.(?:([0-9a-f]{8})-)?[0-9a-f]{8}\.partial(?:\.\w+)?")
ABANDONED_SECONDS = 3600  # since a partial file last grew
BLOCK_CELLS = 2**18


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path | None] = (), named: bool = True) -> None:
    """Refuse, before any long work, outputs that cannot be written or would replace what they must not.

    The first output is the one that the user named, unless `named` is false. The others are side files.
    This also clears what a killed run left in their folders.
    """
    planned = list(outputs)
    for output, times in Counter(planned).items():
        if times > 1:
            raise InputError(f"{output}: two of the outputs would have this name. Choose another ending.")
    check_not_inputs(planned, inputs)
    for at, output in enumerate(planned):
        with _explained(output):
            _check_replaceable(output, planned, named and at == 0)
            check_writable(output)
    _clear_leftovers(planned)


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """For inputs that are known only once the work has begun, such as the references beside a capture."""
    sources = {_identity(source) for source in inputs if source} - {None}
    for output in outputs:
        if _identity(output) in sources:
            raise InputError(f"{output} is an input and would be replaced. Choose another output name.")


def check_writable(output: Path) -> None:
    with _explained(output):
        if output.is_dir():
            raise InputError(f"{output} is a folder. Give the name of a file to write.")
        nearest = next(folder for folder in output.absolute().parents if folder.exists())
        probe = _partial(nearest / output.name)
        probe.touch()
        probe.unlink(missing_ok=True)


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
    """A temporary path, with the same ending, that becomes `path` if the block succeeds."""
    with replacing_together(path) as (partial,):
        yield partial


@contextmanager
def replacing_together(first: Path, *others: Path) -> Iterator[list[Path]]:
    """Temporary paths for files that belong together, such as a model and its report.

    None is moved into place until all are written. The old `others` go before the new `first` comes, so a
    kill can leave `first` alone, but never beside another run's files.
    """
    partials = {path: _partial(path) for path in (first, *others)}
    set_aside: dict[Path, Path] = {}
    try:
        with _explained(first):
            for path in partials:
                path.parent.mkdir(parents=True, exist_ok=True)
            yield list(partials.values())
            for partial in partials.values():
                with partial.open("rb+") as file:
                    os.fsync(file.fileno())
        try:
            for path in filter(Path.is_file, others):
                with _explained(path):
                    set_aside[path] = path.replace(_partial(path))
            with _explained(first):
                partials[first].replace(first)
        except BaseException:
            for path, old in set_aside.items():
                old.replace(path)
            raise
        for path in others:
            with _explained(path):
                partials[path].replace(path)
    finally:
        for partial in (*partials.values(), *set_aside.values()):
            with suppress(OSError):
                partial.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    write_together({path: content})


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Write a file and its side files, as `replacing_together` does."""
    with replacing_together(*contents) as partials:
        for partial, (path, content) in zip(partials, contents.items(), strict=True):
            with _explained(path):
                partial.write_bytes(marked(content))


def write_csv(path: Path, table: pd.DataFrame, float_format: str = "%.7g") -> None:
    """UTF-8 CSV in which text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with replacing(path) as partial:
        dump_csv(partial, table, float_format)


def keep_added_columns(path: Path, columns: Sequence[str] | pd.Index) -> None:
    """People type their lab's results into a table of objects. One with such columns is moved aside, not replaced."""
    if path.is_file() and (added := added_columns(path, columns)):
        names = (path.with_stem(f"{path.stem}-earlier-{number}") for number in count(1))
        with _explained(path):
            kept = path.replace(next(name for name in names if not name.exists()))
        note(f"The earlier {path.name} also had {listing(added)}, so it is kept as {kept.name}.")


def dump_csv(partial: Path, table: pd.DataFrame, float_format: str = "%.7g") -> None:
    """As `write_csv`, straight into one of the paths that `replacing_together` gives."""
    # One format string for each run of float columns is five times as fast as `DataFrame.to_csv`.
    is_float = [kind.kind == "f" for kind in table.dtypes]
    runs = [(floats, list(run)) for floats, run in groupby(range(len(is_float)), is_float.__getitem__)]
    fields = {at: _fields(table.iloc[:, at]) for at, floats in enumerate(is_float) if not floats}
    header = ",".join(map(_field, table.columns))
    # Without a byte-order mark Excel takes UTF-8 for a Windows code page.
    is_ascii = header.isascii() and all("".join(spellings).isascii() for _, spellings in fields.values())
    with partial.open(
        "w", encoding="ascii" if is_ascii else "utf-8-sig", errors="replace", newline=""
    ) as file:
        file.write(header + "\n")
        for rows in row_blocks(len(table), max(1, len(is_float)), BLOCK_CELLS):
            parts = list[list[str]]()
            for floats, run in runs:
                if floats:
                    numbers = table.iloc[rows, run].to_numpy(float)
                    layout = "\n".join([",".join([float_format] * len(run))] * len(numbers))
                    parts.append((layout % tuple(numbers.ravel().tolist())).replace("nan", "").split("\n"))
                else:
                    for column in run:
                        codes, spellings = fields[column]
                        parts.append(spellings[codes[rows]].tolist())
            file.write("\n".join([*map(",".join, zip(*parts, strict=True)), ""]))


def _fields(column: "pd.Series[Any]") -> tuple[Indices, Array]:
    """Each cell's index among the column's different fields, and those. The last is that of a gap."""
    # Objects may be equal and yet be written differently, as 1 and True are.
    codes, distinct = (np.arange(len(column)), column) if column.dtype == object else pd.factorize(column)
    return codes, np.array([*map(_field, distinct.tolist()), ""], object)


def _field(cell: Any) -> str:
    if not isinstance(cell, str):
        return "" if pd.isna(cell) is True else _field(str(cell))
    cell = as_text_cell(cell)
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def _check_replaceable(output: Path, planned: list[Path], named: bool) -> None:
    if not output.is_file() or not output.stat().st_size:
        return
    if (named and output.suffix.lower() in _RESULT_ENDINGS) or is_own(output, planned):
        return
    if named:
        raise InputError(
            f"{output} exists, and may be a capture or a scan: it is no result of bandwise's. "
            "Choose another output name, or delete it first."
        )
    raise InputError(
        f"{output} would be replaced, and bandwise did not write it. Move it, or choose another output name."
    )


def _identity(path: Path) -> object:
    """The same for every spelling of one file, and None where there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _partial(path: Path) -> Path:
    return path.with_name(f".{_tag(path)}-{secrets.token_hex(4)}.partial{path.suffix}")


def _tag(path: Path) -> str:
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"


def _clear_leftovers(outputs: list[Path]) -> None:
    """The partial files of other outputs may be those of a command that is still running, unless they are old."""
    tags = set(map(_tag, outputs))
    for folder in {output.parent for output in outputs}:
        for path in folder.glob(".*.partial*"):
            with suppress(OSError):
                name = _PARTIAL.fullmatch(path.name)
                if name and (name[1] in tags or time.time() - path.stat().st_mtime > ABANDONED_SECONDS):
                    path.unlink()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror or error}. "
            "Close it if it is open elsewhere, free some space, or choose another folder."
        ) from None
