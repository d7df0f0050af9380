"""The captures of a job: finding and opening them, joining sheets to them, and doing one task for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, takewhile
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from bandwise import io
from bandwise.data import Cube, InputError, listing, missing_file, note, option, progress
from bandwise.data.axis import Unit, parse_wavelengths
from bandwise.datasets.inputs import Input
from bandwise.datasets.object_sheets import lists_objects
from bandwise.datasets.row_rules import chosen_rows
from bandwise.execution.parallel import Workers
from bandwise.imaging.calibration import calibrate
from bandwise.imaging.scene import Faults
from bandwise.io.cubes import read_captures, read_cube
from bandwise.io.cubes.captures import references_beside
from bandwise.io.labels import apply_pattern
from bandwise.io.options import TABLE_OPTIONS, refuse_for_cubes
from bandwise.runtime.model import rename_clashes

SHORTEST_WAVELENGTH = 180  # nm


@dataclass(frozen=True, eq=False)
class Source:
    """One capture. It holds paths until it is opened, so that it can be sent to a worker."""

    name: str  # different for each capture of a job
    data: Path | Cube
    mask: Path | None = None
    white: Path | None = None
    dark: Path | None = None
    meta: dict[str, str] = field(default_factory=dict)  # a sheet's other columns
    reading: dict[str, Any] = field(default_factory=dict)  # `unit` and `signal`
    references_given: bool = False
    wavelengths: str | None = None  # for a cube that has none

    @property
    def file(self) -> Path | None:
        return self.data.path if isinstance(self.data, Cube) else self.data

    @property
    def file_name(self) -> str:
        """The name as part of an output's name."""
        return self.name.replace("/", "-")

    def cube(self) -> Cube:
        cube = self.stored()
        if self.wavelengths and not cube.axis.is_numbered:
            note(
                f"Cubes that have wavelengths of their own keep them, whatever {option('wavelengths')} says."
            )
        return cube.with_positions(*self.positions()) if self.wavelengths and cube.axis.is_numbered else cube

    def stored(self) -> Cube:
        """The cube before `wavelengths` are given to it. The unit is then theirs, and not the band numbers'."""
        if isinstance(self.data, Cube):
            return self.data
        reading: dict[str, Any] = self.reading | ({"unit": None} if self.wavelengths else {})
        cube = io.read(self.data, **reading)
        if self.wavelengths and "unit" in self.reading and not cube.axis.is_numbered:
            cube = io.read(self.data, **self.reading)
        if not isinstance(cube, Cube):
            raise InputError(f"{self.data} holds spectra, not an image. List only cubes as captures.")
        return cube

    def positions(self) -> tuple[list[float], Unit]:
        """The `wavelengths`. Small whole numbers without a unit are the numbers of bands."""
        unit = self.reading.get("unit")
        positions = parse_wavelengths(self.wavelengths or "", unit or "nm")
        if unit == "um":
            return [round(1000 * position, 9) for position in positions], "nm"
        are_numbers = all(position < SHORTEST_WAVELENGTH and position % 1 == 0 for position in positions)
        return positions, unit or ("" if are_numbers else "nm")

    def open(self) -> tuple[Cube, Cube | None, Cube | None]:
        """The cube, and its white and dark references where it has them."""
        cube = self.cube()
        white, dark = (read_cube(path) if path else None for path in (self.white, self.dark))
        if white is not None and self._is_calibrated(cube, white):
            note(
                "The references hold raw counts, so they are not applied to cubes that are calibrated already."
            )
            return cube, None, None
        if white is not None and dark is None:
            note(f"There is no dark reference, so dark is taken as zero. Give one with {option('dark')}.")
        return cube, white, dark

    def _is_calibrated(self, cube: Cube, white: Cube) -> bool:
        """By the size of its values or, where nobody asked for the references, by its header."""
        told = self.references_given or "signal" in self.reading
        cube = replace(cube, scale=None, signal=None) if told else cube
        return calibrate(cube).signal in (None, "reflectance") and calibrate(white).signal == "counts"

    def files(self, *opened: Cube | None) -> list[Path]:
        """What an output must not replace. Only an opened cube knows the name of its binary."""
        named = [path for path in (self.file, self.mask, self.white, self.dark) if path]
        return named + [path for cube in opened if cube is not None for path in cube.files]


def find_sources(given: Input) -> list[Source]:
    """The captures of a cube, a folder or a sheet. A mask or reference that is given replaces their own."""
    found = [source for part in given.parts for source in _listed(part)]
    if given.more:
        names = _distinct_names(
            [source.file or Path() for source in found], [source.name for source in found]
        )
        found = [replace(source, name=name) for source, name in zip(found, names, strict=True)]
    refuse_for_cubes([name for name in TABLE_OPTIONS if given.reading.get(name)], given.name)
    if not given.white and not (isinstance(given.data, str | Path) and Path(given.data).is_dir()):
        found = _with_references_beside(found)
    files = {name: path for name in ("mask", "white", "dark") if (path := getattr(given, name))}
    for name, path in files.items():
        if not path.exists():
            raise missing_file(f"{option(name)}: {path}")
    references = {path.resolve() for path in (given.white, given.dark) if path}
    scenes = [
        source for source in found if not (source.file and source.file.resolve() in references)
    ] or found
    if pattern := given.reading.get("pattern"):
        scenes = _with_name_parts(scenes, pattern, given.name)
    if given.relabel:
        raise InputError(
            f"{option('relabel')} is for tables. Correct the capture sheet of {given.name} instead."
        )
    if given.where or given.exclude:
        scenes = _chosen(scenes, given)
    reading = {name: given.reading[name] for name in given.reading.keys() & {"unit", "signal"}}
    sources = [
        replace(
            source,
            **files,
            reading=reading,
            references_given=bool(given.white),
            wavelengths=given.wavelengths,
        )
        for source in scenes
    ]
    if not given.dark and any(source.dark and not source.white for source in sources):
        note("A dark reference without a white one cannot give reflectance, so it is not applied.")
        sources = [source if source.white else replace(source, dark=None) for source in sources]
    return sources


def gives_axis(given: Input) -> bool:
    """Whether `given.wavelengths` are those of cubes that have none, and not a choice among their bands."""
    first = find_sources(given)[0]
    axis = first.stored().axis
    return axis.is_numbered and max(first.positions()[0]) > len(axis)


def _listed(given: Input) -> list[Source]:
    data = given.data
    if isinstance(data, Cube):
        return [Source(data.path.stem if data.path else "cube", data, None, data.white, data.dark)]
    if not isinstance(data, str | Path) or (not given.is_cubes and Path(data).is_file()):
        name = data if isinstance(data, str | Path) else "The data"
        raise InputError(
            f"{name} holds no cubes. Give a cube, a folder of cubes or a sheet with a file column."
        )
    captures = read_captures(data)
    for capture in captures:
        if capture.rivals and not (given.white and given.dark):
            raise InputError(
                f"{capture.file}: its references could be any of {listing(file.name for file in capture.rivals)}. "
                f"Give {option('white')} and {option('dark')}, or list the captures in a sheet with the "
                "columns file, white and dark."
            )
    names = _distinct_names([capture.file for capture in captures], [capture.name for capture in captures])
    return [
        Source(name, capture.file, capture.mask, capture.white, capture.dark, capture.meta)
        for name, capture in zip(names, captures, strict=True)
    ]


def _chosen(sources: list[Source], given: Input) -> list[Source]:
    """Rules may name a capture, a column of its sheet, or one of a label sheet that has a row per capture."""
    sheet = given.reading.get("labels")
    by_capture = sheet and not lists_objects(io.read_sheet(sheet))
    table = capture_table(sources, sheet if by_capture else None).assign(
        capture=[source.name for source in sources]
    )
    return list(compress(sources, chosen_rows(table, given.where, given.exclude, given.name)))


def _with_name_parts(sources: list[Source], pattern: str, where: str) -> list[Source]:
    names = [source.name if "/" in pattern else source.name.rpartition("/")[2] for source in sources]
    parts = apply_pattern(pd.DataFrame({"capture": names}), pattern, ["capture"], where).iloc[:, 1:]
    return [
        replace(source, meta=source.meta | {str(column): cell for column, cell in row.items()})
        for source, row in zip(sources, parts.to_dict("records"), strict=True)
    ]


def job_files(given: Input, sources: list[Source]) -> list[Path]:
    """The inputs of a job, as far as they are known before a capture is opened."""
    return list(
        dict.fromkeys([*given.named_files(), *(path for source in sources for path in source.files())])
    )


def _with_references_beside(sources: list[Source]) -> list[Source]:
    lacking = {source: source.file for source in sources if source.file and not source.white}
    pairs = dict(zip(lacking, references_beside(list(lacking.values())), strict=True))
    for index, source in enumerate(sources):
        white, dark = pairs.get(source, (None, None))
        if white and dark:
            note(f"References that lie beside the capture{'s' * (len(sources) > 1)} are used.")
            sources[index] = replace(source, white=white, dark=source.dark or dark)
    return sources


def _distinct_names(files: list[Path], names: list[str]) -> list[str]:
    """Captures that share a name get their folders in front, and then a number."""
    if len({name.casefold() for name in names}) < len(names):
        folders = [file.absolute().parent.parts for file in files]
        shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))))
        names = ["/".join([*folder[shared:], name]) for folder, name in zip(folders, names, strict=True)]
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        key = name.replace("/", "-").casefold()
        seen[key] += 1
        distinct.append(name if seen[key] == 1 else f"{name} ({seen[key]})")
    return distinct


Result = TypeVar("Result")


def for_each_capture(
    task: Callable[[Source], Result],
    sources: Sequence[Source],
    description: str,
    jobs: int,
    cluster: str | None,
) -> tuple[list[Result], list[str]]:
    """The results, and a message for each capture that failed. Where all fail, the job does."""
    # An opened cube stays here: sending it to a worker would copy all of it.
    cluster = None if isinstance(sources[0].data, Cube) else cluster
    results: dict[int, Result] = {}
    failures: dict[int, str] = {}
    with (
        Workers(task, min(jobs, len(sources)), cluster, files=True) as workers,
        progress(description, len(sources)) as advance,
    ):
        for done in workers.run(_perform, sources):
            if done.result is not None:
                results[done.index] = done.result
            elif isinstance(done.error, InputError):
                named = len(sources) == 1 or str(done.item.file) in str(done.error)
                failures[done.index] = str(done.error) if named else f"{done.item.name}: {done.error}"
            elif done.error:
                raise done.error
            advance()
    if not results:
        others = f" None of the other {len(failures) - 1:,} captures could be used either."
        raise InputError(failures[0] + others * (len(failures) > 1))
    return [results[index] for index in sorted(results)], [failures[index] for index in sorted(failures)]


def _perform(task: Callable[[Source], Result], source: Source) -> Result:
    return task(source)


def note_faults(faults: Sequence[Faults]) -> None:
    saturated, dead, unlit = zip(*faults, strict=True)
    if any(saturated):
        among = f" in {sum(map(bool, saturated)):,} of {len(faults):,} captures" * (len(faults) > 1)
        note(f"Saturated pixels masked{among}: {sum(saturated):,}.")
    most = " (the most in one capture)" * (len(set(dead)) > 1)
    if any(dead):
        note(f"Dead detector elements interpolated from neighbouring columns: {max(dead):,}{most}.")
    if any(unlit):
        note(f"Columns masked because the white reference has no signal there: {max(unlit):,}.")


def note_empty(names: Sequence[str]) -> None:
    if names:
        note(
            f"No object stands out from the background in {listing(names)}; {option('background')} or "
            f"{option('mask')} sets one."
        )


def capture_table(sources: list[Source], sheet: Path | None) -> pd.DataFrame:
    """One row per capture: the sheet's columns, and those of a label sheet, joined on the capture's name."""
    table = pd.DataFrame([source.meta for source in sources], index=range(len(sources)), dtype=object)
    if sheet:
        if lists_objects(io.read_sheet(sheet)):
            raise InputError(
                f"{sheet} labels single objects. Make a table with `extract` and this sheet, "
                "check the numbers in its pictures, and use that table here."
            )
        names = [source.name for source in sources]
        keys = pd.DataFrame({"capture": names, "file": names})
        joined = io.join_labels(keys, sheet, ["capture", "file"], only_one=True).drop(columns=list(keys))
        table = table.drop(columns=joined.columns, errors="ignore").join(joined)
    return table


def with_sheet_columns(table: pd.DataFrame, source: Source) -> pd.DataFrame:
    """The sheet's cells for this capture, on each of its rows."""
    cells = pd.DataFrame(source.meta, index=table.index)
    return table.join(rename_clashes(cells, list(table.columns)))
