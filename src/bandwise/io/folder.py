"""A folder of spectrum files as one table."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bandwise.data import Axis, Floats, InputError, Signal, listing, natural_order, note, progress
from bandwise.data.matching import NEAR_BAND
from bandwise.io.combining import combine
from bandwise.io.formats import read_file
from bandwise.io.options import ReadOptions
from bandwise.io.provenance import PROVENANCE, provenance_in
from bandwise.io.stored import (
    NoSpectraError,
    OtherSignalError,
    Stored,
    UnknownFormatError,
    name_as_text,
    opening,
    seems_percent,
)
from bandwise.io.tables.columns import TITLE_ROWS
from bandwise.io.tables.evidence import MANY_BANDS, is_physical

CLUTTER = re.compile(r"(?i)\..*|~\$.*|__MACOSX|thumbs\.db|desktop\.ini")
_SET = re.compile(
    r"(?i)(?:train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|cal(?:ibration)?)(?:[ _-]?(?:set|data))?"
)
# NIRscan saves a scan's reflectance, absorbance and intensity again under these suffixes.
_EXPORT_SUFFIX = re.compile(r"_[rai]$")
_LARGEST_FILE = 2**21


def files_in(folder: Path) -> list[Path]:
    """Every file in and below a folder, less hidden ones, with scan_2 before scan_10."""
    found, visited = [], set()

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # through a link
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not CLUTTER.fullmatch(name))
        found += [Path(parent, name) for name in names if not CLUTTER.fullmatch(name)]
    return sorted((path for path in found if path.is_file()), key=lambda path: natural_order(path.as_posix()))


def read_folder(
    folder: Path,
    options: ReadOptions,
    expect: Axis | None,
    prefer: Signal | None = None,
    keep_damaged: bool = False,
) -> Stored:
    """With `keep_damaged`, a damaged file gives a row of gaps and its message in `unread`. Otherwise it raises."""
    paths = files_in(folder)
    if sheet := options.labels and options.labels.resolve():
        paths = [path for path in paths if not (path.name == sheet.name and path.samefile(sheet))]
    files = {name_as_text(path.relative_to(folder).as_posix()): path for path in paths}
    parts, errors = _read_each(files, options, expect, prefer)
    for name in _lab_sheets(parts):
        errors[name] = NoSpectraError(f"{files[name]} holds no spectra.")
        del parts[name]
    errors |= _cut_short(parts, files, expect)
    parts = {name: part for name, part in parts.items() if name not in errors}
    damaged = _damaged(folder, errors, {name: files[name] for name in parts}, files, options.signal)
    if damaged and not (keep_damaged and parts):
        (_, first), *others = damaged.items()
        more = f" {listing(name for name, _ in others)} cannot be read either." if others else ""
        raise InputError(first.marked + more)
    if not parts:
        unknown = next(
            (f" {error.marked}" for error in errors.values() if isinstance(error, UnknownFormatError)), ""
        )
        raise InputError(
            f"{folder} holds no spectrum files.{unknown or ' Give the folder that the instrument saved to.'}"
        )
    if copies := _copies(parts, prefer):
        note(
            f"{folder}: {listing(copies)} left out, for repeating a scan that is also saved in another file."
        )
        parts = {name: part for name, part in parts.items() if name not in copies}
    if damaged:
        example = next((part for part in parts.values() if part.kind), next(iter(parts.values())))
        gaps = replace(example, values=np.full((1, len(example.positions)), np.nan), meta={})
        parts = {name: parts.get(name, gaps) for name in files if name in parts or name in damaged}
    labelled = any(column.casefold() == "label" for part in parts.values() for column in part.meta)
    origins = _origins(list(parts), "subfolder" if labelled else "label")
    table = combine([_with_origin(part, origins[name]) for name, part in parts.items()], list(parts), folder)
    return replace(table, unread={name: str(error) for name, error in damaged.items()})


def _read_each(
    files: dict[str, Path], options: ReadOptions, expect: Axis | None, prefer: Signal | None
) -> tuple[dict[str, Stored], dict[str, InputError]]:
    parts: dict[str, Stored] = {}
    errors: dict[str, InputError] = {}
    layout: RepeatedLayout | None = None
    with progress("Reading files", len(files)) as advance:
        for name, path in files.items():
            try:
                with opening(path):
                    repeated = layout.read(path) if layout else None
                    parts[name] = repeated or read_file(path, options, expect, prefer)
                    layout = layout if repeated else RepeatedLayout.of(path, parts[name]) or layout
            except InputError as error:
                errors[name] = error
            advance()
    return parts, errors


def _cut_short(
    parts: dict[str, Stored], files: dict[str, Path], expect: Axis | None
) -> dict[str, InputError]:
    """The few files whose range is so short that it would crop all the others.

    Given a model, these lack some of its range. Otherwise they lack a tenth of the usual range, or
    have the usual axis but for one end.
    """
    if len({part.positions.tobytes() for part in parts.values()}) < 2:
        return {}
    axes = {name: part.axis for name, part in parts.items()}
    counts = Counter(axes.values())
    usual = max(counts, key=lambda axis: (counts[axis], len(axis)))
    positions = {axis: axis.positions_in(usual.unit) for axis in counts}
    lows, highs = np.array([(positions[axis].min(), positions[axis].max()) for axis in axes.values()]).T
    low, high = np.quantile(lows, 0.5, method="lower"), np.quantile(highs, 0.5, method="higher")
    short = np.maximum(lows - low, 0) + np.maximum(high - highs, 0) > 0.1 * (high - low)
    rare = {axis for axis in counts if counts[axis] <= max(1, len(axes) // 10) and len(axis) < len(usual)}
    cut = {axis for axis in rare if axis in (usual[: len(axis)], usual[-len(axis) :])}
    short = (short & (3 * short.sum() <= max(3, len(axes)))) | np.array(
        [axis in cut for axis in axes.values()]
    )
    if expect is not None:
        wanted, margin = expect.positions_in(usual.unit), NEAR_BAND * np.median(usual.steps())
        covers = (lows <= wanted.min() + margin) & (highs >= wanted.max() - margin)
        short = ~covers if covers.any() else short
    whole = next((axis for axis, is_short in zip(axes.values(), short, strict=True) if not is_short), usual)
    return {
        name: InputError(
            f"{files[name]} has {axis}, where other files have {whole}. "
            "Copy it again if it was cut short, or move it elsewhere."
        )
        for (name, axis), is_short in zip(axes.items(), short, strict=True)
        if is_short
    }


def _damaged(
    folder: Path,
    errors: dict[str, InputError],
    read: dict[str, Path],
    files: dict[str, Path],
    signal: Signal | None,
) -> dict[str, InputError]:
    """Of the files that gave no spectra, those that should have. Notes name the others."""
    examples = {path.suffix.lower(): path for path in read.values()}
    exports = {_stem(name) for name in read if not Path(name).suffix[1:].isdigit()}
    damaged, foreign, other_signal, exported = {}, [], [], []
    for name, error in errors.items():
        example = examples.get(files[name].suffix.lower())
        if isinstance(error, OtherSignalError):
            other_signal.append(name)
        elif not exports.isdisjoint((_stem(name), name.casefold())):
            exported.append(name)
        elif isinstance(error, NoSpectraError) and not (example and _is_remnant(files[name], example)):
            foreign.append(name)
        else:
            damaged[name] = error
    if foreign:
        note(f"{folder}: no spectra were found in {listing(foreign)}.")
    if other_signal:
        note(f"{folder}: {listing(other_signal)} left out, for holding no {signal}.")
    if exported:
        note(f"{folder}: {listing(exported)} cannot be read, so the file of the same name is used alone.")
    return {name: damaged[name] for name in files if name in damaged}


def _stem(name: str) -> str:
    return name.casefold().removesuffix(Path(name).suffix.casefold())


def _is_remnant(path: Path, example: Path) -> bool:
    """Whether a file is empty, or only the start of one like the example: a copy that failed, and no note."""
    with path.open("rb") as own, example.open("rb") as other:
        start, usual = own.read(256).rstrip(b"\0"), other.read(256)
    return usual.startswith(start) or usual.splitlines()[0] == start.splitlines()[0]


def _lab_sheets(parts: dict[str, Stored]) -> list[str]:
    """Tables whose `bands` are only column names such as rep1 or K232, among files of real spectra."""
    long = (name for name, part in parts.items() if len(part.positions) >= MANY_BANDS)
    optical = {name for name in long if is_physical(parts[name].positions)}
    if 2 * len(optical) <= len(parts):
        return []
    unitless = {name: part for name, part in parts.items() if not (part.unit or part.signal)}
    doubtful = (
        name for name, part in unitless.items() if part.meta or name.lower().endswith((".npy", ".npz"))
    )
    return [name for name in doubtful if name not in optical]


def _origins(names: list[str], label: str) -> dict[str, dict[str, str]]:
    """Each file's name, its label from the first level of subfolders that differ, and any folder below that."""
    folders = [name.split("/")[:-1] for name in names]
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071 - of lists of names, not of characters
    if all(len(parts) == shared for parts in folders):
        shared = max(0, shared - 1)
    sets = all(len(parts) > shared + 1 and _SET.fullmatch(parts[shared]) for parts in folders)
    shared += sets
    depth = max(map(len, folders)) - shared
    origins = {}
    for name, parts in zip(names, folders, strict=True):
        origins[name] = {"file": name}
        if sets:
            origins[name]["set"] = parts[shared - 1]
        if depth:
            origins[name][label] = "".join(parts[shared : shared + 1])
        if depth > 1:
            origins[name]["folder"] = "/".join(parts[shared:])
    if depth and label == "label" and (loose := [name for name in names if not origins[name]["label"]]):
        note(f"No subfolder gives a label to {listing(loose)}.")
    return origins


def _with_origin(part: Stored, origin: dict[str, str]) -> Stored:
    meta: dict[str, Sequence[str]] = {column: [text] * len(part.values) for column, text in origin.items()}
    for name, cells in part.meta.items():
        meta[f"input_{name}" if name.casefold() in origin else name] = cells
    return replace(part, meta=meta)


def _copies(parts: dict[str, Stored], prefer: Signal | None) -> dict[str, None]:
    """Files that differ from another only in their ending or export suffix, and hold the same scan."""
    groups = defaultdict(list)
    for name in parts:
        groups[_EXPORT_SUFFIX.sub("", _stem(name))].append(name)
    # A table that `convert` saved in the folder lists the other files.
    copies = dict.fromkeys(
        name for name, part in parts.items() if parts.keys() & set(part.meta.get("file", ())) - {name}
    )
    for names in (names for names in groups.values() if len(names) > 1):
        # The model's own signal stays. Then the fullest record: a result before counts, the plain name.
        signals = {name: parts[name].signal for name in names}
        names.sort(
            key=lambda n: (
                not prefer or signals[n] != prefer,
                signals[n] in (None, "counts"),
                len(Path(n).stem),
            )
        )
        kept: list[str] = []
        for name in names:
            intensity = Path(name).stem.endswith("_i") and parts[name].signal in (None, "counts")
            twins = [
                other for other in kept[:8] if _may_be_twins(name, other, signals[name] == signals[other])
            ]
            # Counts cannot be compared with a result, so there the names must do.
            beside_result = intensity and any(signals[other] not in (None, "counts") for other in twins)
            unwanted = (
                prefer and signals[name] not in (None, prefer) and any(signals[o] == prefer for o in twins)
            )
            if beside_result or unwanted or any(_same_scan(parts[name], parts[other]) for other in twins):
                copies[name] = None
            else:
                kept.append(name)
    return copies


def _may_be_twins(name: str, other: str, same_signal: bool) -> bool:
    """Scans x.0 and x.1, or x_a and x_r of one signal, are replicates however alike they are."""
    first, second = Path(name), Path(other)
    if first.stem == second.stem:
        return not (first.suffix[1:] + second.suffix[1:]).isdigit()
    return not same_signal or len(first.stem) != len(second.stem)


def _same_scan(first: Stored, second: Stored) -> bool:
    same_size = first.values.shape == second.values.shape
    if not (same_size and np.allclose(first.positions, second.positions, rtol=1e-4)):
        return False
    convert = first.signal != second.signal and None not in (first.signal, second.signal)
    one, other = (_fraction(part) if convert else part.values for part in (first, second))
    return bool(np.allclose(one, other, rtol=2e-4, atol=6e-5, equal_nan=True))


def _fraction(part: Stored) -> Floats:
    return 10.0**-part.values if part.signal == "absorbance" else part.values / (100 if part.percent else 1)


@dataclass(frozen=True, eq=False)
class RepeatedLayout:
    """Where the one spectrum of a text file stands. A folder's files are mostly alike, so it is tried on the next."""

    example: Stored
    line_count: int
    titles: list[bytes]  # the lines above the numbers that may name the axis, the signal or the sample
    separator: str | None
    positions: Floats
    width: int
    column: int
    order: slice

    @classmethod
    def of(cls, path: Path, stored: Stored) -> RepeatedLayout | None:
        """A layout that gives exactly what the general reader gave, if there is one."""
        if len(stored.values) > 1 or not stored.places:
            return None
        lines, bands = _lines(path), len(stored.positions)
        separator = next((mark for mark in "\t;," if lines and ord(mark) in lines[-1]), None)
        table = _numbers(lines[-bands:], separator) if len(lines) >= bands > 3 else None
        if table is None:
            return None
        order = slice(None, None, 1 if table[0, 0] < table[-1, 0] else -1)
        columns = np.flatnonzero((table[order] == stored.values.T).all(axis=0))
        if len(columns) != 1 or not np.array_equal(table[order, 0], stored.positions):
            return None
        titles, column = _titles(lines[:-bands]), int(columns[0])
        return cls(stored, len(lines), titles, separator, table[:, 0], table.shape[1], column, order)

    def read(self, path: Path) -> Stored | None:
        """None unless the file has the same length, titles and positions."""
        lines, bands = _lines(path), len(self.positions)
        if len(lines) != self.line_count or _titles(lines[:-bands]) != self.titles:
            return None
        table = _numbers(lines[-bands:], self.separator)
        if table is None or table.shape[1] != self.width or not np.array_equal(table[:, 0], self.positions):
            return None
        values, signal = table[None, self.order, self.column], self.example.signal
        if seems_percent(values, signal) != seems_percent(self.example.values, signal):
            return None
        if not self.example.meta.keys() & set(PROVENANCE):
            return replace(self.example, values=values)
        try:
            found = provenance_in(line.decode("utf-8-sig") for line in lines[:-bands])
        except UnicodeDecodeError:
            return None
        alike = found.keys() == self.example.meta.keys() & set(PROVENANCE)
        return replace(self.example, values=values, meta={**self.example.meta, **found}) if alike else None


def _titles(head: list[bytes]) -> list[bytes]:
    declarations = [line for line in head if b"unit" in line.lower()]
    return declarations + [line for line in head if line.strip(b",;\t ")][-TITLE_ROWS:]


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().rstrip().splitlines() if path.stat().st_size < _LARGEST_FILE else []


def _numbers(lines: list[bytes], separator: str | None) -> Floats | None:
    if separator != "," and b"," in lines[-1]:
        if any(b"." in line for line in lines):
            return None
        lines = [line.replace(b",", b".") for line in lines]
    try:
        table = np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2, encoding="ascii")
    except ValueError:
        return None
    return table if len(table) == len(lines) else None
