"""The captures of a job, and how each is opened."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from bandwise import io
from bandwise.data import Cube, InputError, listing, missing_file, note
from bandwise.imaging.calibration import calibrate
from bandwise.io.cubes import read_captures, read_cube
from bandwise.io.cubes.captures import references_beside
from bandwise.io.labels import apply_pattern
from bandwise.io.options import TABLE_OPTIONS, refuse_for_cubes
from bandwise.workflows.inputs import data_name, data_path, is_cubes
from bandwise.workflows.options import CubeOptions


@dataclass(frozen=True, eq=False)
class Source:
    """One capture. It holds paths until it is opened, so that it can be sent to a worker."""

    name: str  # different for each capture of a job
    data: Path | Cube
    mask: Path | None = None
    white: Path | None = None
    dark: Path | None = None
    meta: dict[str, str] = field(default_factory=dict)  # a sheet's other columns
    reading: dict[str, Any] = field(default_factory=dict)  # --unit and --signal
    references_given: bool = False

    @property
    def file(self) -> Path | None:
        return data_path(self.data)

    @property
    def file_name(self) -> str:
        """The name as part of an output's name."""
        return self.name.replace("/", "-")

    def cube(self) -> Cube:
        cube = self.data if isinstance(self.data, Cube) else io.read(self.data, **self.reading)
        if not isinstance(cube, Cube):
            raise InputError(f"{self.data} holds spectra, not an image. List only cubes as captures.")
        return cube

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
            note("There is no dark reference, so dark is taken as zero. Give one with --dark.")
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


def find_sources(data: Any, options: CubeOptions) -> list[Source]:
    """The captures of a cube, a folder or a sheet. Options replace what was found or listed."""
    if isinstance(data, Cube):
        found = [Source(data.path.stem if data.path else "cube", data, None, data.white, data.dark)]
    elif isinstance(data, str | Path) and (is_cubes(data) or not Path(data).is_file()):
        captures = read_captures(data)
        if not (options.white and options.dark) and (torn := next((c for c in captures if c.rivals), None)):
            raise InputError(
                f"{torn.file}: its references could be any of {listing(file.name for file in torn.rivals)}. "
                "Give --white and --dark, or list the captures in a sheet with the columns file, white and dark."
            )
        names = _distinct_names(
            [capture.file for capture in captures], [capture.name for capture in captures]
        )
        found = [
            Source(name, capture.file, capture.mask, capture.white, capture.dark, capture.meta)
            for name, capture in zip(names, captures, strict=True)
        ]
    else:
        name = data if isinstance(data, str | Path) else "The data"
        raise InputError(
            f"{name} holds no cubes. Give a cube, a folder of cubes or a sheet with a file column."
        )
    refuse_for_cubes([name for name in TABLE_OPTIONS if options.reading.get(name)], data_name(data))
    if not options.white and not (isinstance(data, str | Path) and Path(data).is_dir()):
        found = _with_references_beside(found)
    given = {name: path for name in ("mask", "white", "dark") if (path := getattr(options, name))}
    for name, path in given.items():
        if not path.exists():
            raise missing_file(f"--{name}: {path}")
    references = {path.resolve() for path in (options.white, options.dark) if path}
    scenes = [
        source for source in found if not (source.file and source.file.resolve() in references)
    ] or found
    if pattern := options.reading.get("pattern"):
        stems = pd.DataFrame(
            {"capture": [s.name if "/" in pattern else s.name.rpartition("/")[2] for s in scenes]}
        )
        parts = apply_pattern(stems, pattern, ["capture"], data_name(data)).iloc[:, 1:]
        scenes = [
            replace(source, meta=source.meta | {str(column): cell for column, cell in row.items()})
            for source, row in zip(scenes, parts.to_dict("records"), strict=True)
        ]
    reading = {name: options.reading[name] for name in options.reading.keys() & {"unit", "signal"}}
    sources = [
        replace(source, **given, reading=reading, references_given=bool(options.white)) for source in scenes
    ]
    if not options.dark and any(source.dark and not source.white for source in sources):
        note("A dark reference without a white one cannot give reflectance, so it is not applied.")
        sources = [source if source.white else replace(source, dark=None) for source in sources]
    return sources


def job_files(data: Any, sources: list[Source], options: CubeOptions) -> list[Path]:
    """The inputs of a job, as far as they are known before a capture is opened."""
    files = [path for path in (data_path(data), *options.files()) if path]
    return list(dict.fromkeys(files + [path for source in sources for path in source.files()]))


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
