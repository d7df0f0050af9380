"""A folder of spectrum files as one table."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwise.data import Axis, Floats, InputError, listing, natural_order, note, progress
from bandwise.io.combining import combine
from bandwise.io.formats import read_file
from bandwise.io.options import ReadOptions
from bandwise.io.stored import NoSpectraError, OtherSignalError, Stored
from bandwise.io.tables.evidence import is_physical
from bandwise.io.tables.series import Layout

_CLUTTER = re.compile(r"(?i)\..*|~\$.*|__MACOSX|thumbs\.db|desktop\.ini")
_SET = re.compile(
    r"(?i)(?:train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|cal(?:ibration)?)(?:[ _-]?(?:set|data))?"
)
# NIRscan saves a scan's reflectance, absorbance and intensity again under these suffixes.
_EXPORT_SUFFIX = re.compile(r"_[rai]$")


def files_in(folder: Path) -> list[Path]:
    """Every file in and below a folder, less hidden ones, with scan_2 before scan_10."""
    found, visited = [], set()

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = (
            [] if real in visited else sorted(name for name in folders if not _CLUTTER.fullmatch(name))
        )
        found += [
            Path(parent, name) for name in names if real not in visited and not _CLUTTER.fullmatch(name)
        ]
        visited.add(real)
    return sorted((path for path in found if path.is_file()), key=lambda path: natural_order(path.as_posix()))


def read_folder(folder: Path, options: ReadOptions, expect: Axis | None) -> Stored:
    sheet = options.labels.resolve() if options.labels else None
    paths = [
        path for path in files_in(folder) if not (sheet and path.name == sheet.name and path.samefile(sheet))
    ]
    parts: dict[str, Stored] = {}
    foreign, other_signal = [], []
    layout: Layout | None = None
    with progress("Reading files", len(paths)) as advance:
        for path in paths:
            name = unicodedata.normalize("NFC", path.relative_to(folder).as_posix())
            try:
                repeated = layout.read(path) if layout else None
                parts[name] = repeated or read_file(path, options, expect)
                layout = layout if repeated else Layout.of(path, parts[name]) or layout
            except NoSpectraError:
                foreign.append(name)
            except OtherSignalError:
                other_signal.append(name)
            advance()
    for name in _lab_sheets(parts):
        foreign.append(name)
        del parts[name]
    if foreign:
        note(f"{folder}: no spectra were found in {listing(foreign)}.")
    if other_signal:
        note(f"{folder}: {listing(other_signal)} left out, for holding no {options.signal}.")
    if not parts:
        raise InputError(f"{folder} holds no spectrum files. Give the folder that the instrument saved to.")
    if copies := _copies(parts):
        note(
            f"{folder}: {listing(copies)} left out, for repeating a scan that is also saved in another file."
        )
        parts = {name: part for name, part in parts.items() if name not in copies}
    labelled = any(column.casefold() == "label" for part in parts.values() for column in part.meta)
    origins = _origins(list(parts), "subfolder" if labelled else "label")
    return combine([_with_origin(part, origins[name]) for name, part in parts.items()], list(parts), folder)


def _lab_sheets(parts: dict[str, Stored]) -> list[str]:
    """Tables whose `bands` are only column names such as rep1 or K232, among files of real spectra."""
    optical = [
        name for name, part in parts.items() if len(part.positions) >= 16 and is_physical(part.positions)
    ]
    if 2 * len(optical) <= len(parts):
        return []
    doubtful = parts.keys() - set(optical)
    return [
        name
        for name, part in parts.items()
        if name in doubtful and part.meta and not (part.unit or part.signal)
    ]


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
    meta = {column: [text] * len(part.values) for column, text in origin.items()}
    meta |= {
        f"input_{name}" if name.casefold() in origin else name: cells for name, cells in part.meta.items()
    }
    return replace(part, meta=meta)


def _copies(parts: dict[str, Stored]) -> dict[str, None]:
    """Files that differ from another only in their ending or export suffix, and hold the same scan."""
    groups = defaultdict(list)
    for name in parts:
        groups[_EXPORT_SUFFIX.sub("", os.path.splitext(name)[0].casefold())].append(name)  # noqa: PTH122
    # A table that `convert` saved in the folder lists the other files.
    copies = dict.fromkeys(
        name for name, part in parts.items() if parts.keys() & set(part.meta.get("file", ())) - {name}
    )
    for names in (names for names in groups.values() if len(names) > 1):
        # The fullest record stays: a result before counts, a known signal, the plain name.
        names.sort(key=lambda n: (parts[n].signal in (None, "counts"), len(Path(n).stem)))
        kept: list[str] = []
        for name in names:
            intensity = Path(name).stem.endswith("_i") and parts[name].signal in (None, "counts")
            if any(
                _same_scan(parts[name], parts[other])
                or (intensity and parts[other].signal not in (None, "counts"))
                for other in kept[:8]
                if _may_be_twins(name, other, parts[name].signal == parts[other].signal)
            ):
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
    if first.values.shape != second.values.shape or not np.allclose(
        first.positions, second.positions, rtol=1e-4
    ):
        return False
    convert = first.signal != second.signal and None not in (first.signal, second.signal)
    one, other = (_fraction(part) if convert else part.values for part in (first, second))
    return bool(np.allclose(one, other, rtol=2e-4, atol=6e-5, equal_nan=True))


def _fraction(part: Stored) -> Floats:
    return 10.0**-part.values if part.signal == "absorbance" else part.values / (100 if part.percent else 1)
