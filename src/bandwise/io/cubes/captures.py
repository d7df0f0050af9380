"""The captures that a cube, a folder or a capture sheet stands for."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from bandwise.data import InputError, find_column, listing, missing_file, natural_order, note, option
from bandwise.io.cubes.envi import header_of, read_header
from bandwise.io.cubes.reading import (
    SPECIM_REFERENCE,
    cube_files_in,
    images_of_bands,
    is_cube_file,
    may_be_scene,
    specim_reference,
    specim_scene,
)
from bandwise.io.tables.sheets import read_sheet

References = dict[tuple[str, str], list[Path]]  # by kind, and the scene that they belong to
_PATH_COLUMNS = ("file", "mask", "white", "dark")
_MARK = r"(?P<kind>white|dark)(?P<ref>[ _-]?ref(?:erence)?)?"
_REFERENCE_NAMES = (rf"{_MARK}(?:[ _-](?P<owner>.+))?", rf"(?P<owner>.+?)[ _-]{_MARK}")


@dataclass(frozen=True)
class Capture:
    """One cube to read, with what goes with it. Nothing has been opened, so it may yet prove unreadable."""

    file: Path
    mask: Path | None = None
    white: Path | None = None
    dark: Path | None = None
    meta: dict[str, str] = field(default_factory=dict)  # a sheet's other columns
    rivals: tuple[Path, ...] = ()  # references that it cannot choose between

    @property
    def name(self) -> str:
        return self.file.name if self.file.is_dir() else self.file.stem


def read_captures(path: Path | str) -> list[Capture]:
    """From a cube, a Specim folder, a folder of either, or a capture sheet."""
    path = Path(path)
    if not path.exists():
        raise missing_file(path)
    if is_cube_file(path):
        return [_capture(path)]
    if not path.is_dir():
        return _from_sheet(path)
    captures = captures_in(path)
    if not captures:
        raise InputError(
            f"{path} holds no captures. Give a folder of ENVI (.hdr), .tif, .mat or .npy cubes, "
            "of Specim capture folders, or of folders with one image per band."
        )
    return captures


def captures_in(folder: Path) -> list[Capture]:
    """The captures in a folder and in the folders directly inside it; empty where it has none."""
    inner, stacks = _subfolders(folder)
    captures = _paired(folder, stacks)
    for path in inner:
        if is_cube_file(path):
            captures.append(_capture(path))
        else:
            within = path / "capture" if (path / "capture").is_dir() else path
            captures += _paired(within, _subfolders(within)[1])
    return captures


def _subfolders(folder: Path) -> tuple[list[Path], list[Path]]:
    """The ordinary ones, and those of one image per band, each of which is like a cube's file."""
    inner = (path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
    stacked = {path: bool(images_of_bands(path)) for path in sorted(inner, key=natural_order)}
    return [path for path in stacked if not stacked[path]], [path for path in stacked if stacked[path]]


def references_beside(scenes: list[Path]) -> list[tuple[Path | None, Path | None]]:
    """The white and dark of cubes that were named singly, where their folder has one pair that fits.

    Such a cube may lie among unrelated files, so a name as bare as `white.hdr` is only pointed out.
    """
    parents = {scene.parent for scene in scenes if scene.parent.is_dir()}
    folders = {folder: _references(cube_files_in(folder)) for folder in parents}
    pairs: list[tuple[Path | None, Path | None]] = []
    for scene in scenes:
        white, dark = (_candidates(folders.get(scene.parent, {}), scene, kind) for kind in ("white", "dark"))
        pairs.append((None, None))
        if len(white) == len(dark) == 1 and all(_may_calibrate(file, scene) for file in white + dark):
            if white[0].stem.casefold() != "white":
                pairs[-1] = white[0], dark[0]
            else:
                options = f"{option('white')} and {option('dark')}"
                note(f"If {white[0]} and {dark[0].name} are the references, give them with {options}.")
    return pairs


def _may_calibrate(reference: Path, scene: Path) -> bool:
    """ENVI files must be of one frame size; others, which are slow to open, of one format."""
    ours, theirs = header_of(scene), header_of(reference)
    if ours is None or theirs is None:
        return reference != scene and reference.suffix == scene.suffix
    try:
        return ours != theirs and read_header(ours).frame_shape == read_header(theirs).frame_shape
    except InputError:
        return False


def _capture(path: Path) -> Capture:
    file = specim_scene(path) if path.is_dir() and not images_of_bands(path) else path
    return Capture(file, white=specim_reference(file, "white"), dark=specim_reference(file, "dark"))


def _paired(folder: Path, stacks: list[Path]) -> list[Capture]:
    return with_references(folder, [file for file in cube_files_in(folder) if may_be_scene(file)] + stacks)


def with_references(folder: Path, files: list[Path]) -> list[Capture]:
    """Each scene among a folder's cubes, with the references that bear its name, or else the shared ones."""
    references = _references(files)
    taken = {file for found in references.values() for file in found}
    scenes = [file for file in files if file not in taken and not SPECIM_REFERENCE.match(file.name)]

    captures = []
    for scene in scenes:
        white, dark = (_candidates(references, scene, kind) for kind in ("white", "dark"))
        rivals = tuple(file for found in (white, dark) if len(found) > 1 for file in found)
        captures.append(Capture(scene, None, _only(white), _only(dark), rivals=rivals))
    if guessed := [file.name for file in files if file in taken and "ref" not in file.stem.lower()]:
        note(f"{folder}: {listing(guessed, 4)} were taken as references, not captures, by their names.")
    return captures


def _only(files: list[Path]) -> Path | None:
    return files[0] if len(files) == 1 else None


def _references(files: list[Path]) -> References:
    stems, references = {file.stem.casefold() for file in files}, References()
    for file in files:
        if role := _reference_role(file, stems):
            references.setdefault(role, []).append(file)
    return references


def _candidates(references: References, scene: Path, kind: str) -> list[Path]:
    return references.get((kind, scene.stem.casefold())) or references.get((kind, ""), [])


def _reference_role(file: Path, stems: set[str]) -> tuple[str, str] | None:
    """White or dark, and the scene that it belongs to ('' for all). 'dark_roast' is no reference."""
    for pattern in _REFERENCE_NAMES:
        if match := re.fullmatch(pattern, file.stem.casefold()):
            owner = match["owner"] or ""
            if owner in stems:
                return match["kind"], owner
            if match["ref"] or not owner:
                return match["kind"], ""
    return None


def paths_in_sheet(sheet: Path) -> list[Path]:
    """The files that a capture sheet names. None is opened."""
    table = read_sheet(sheet)
    columns = [column for column in table.columns if column.strip().casefold() in _PATH_COLUMNS]
    return [_beside(sheet, cell.strip()) for column in columns for cell in table[column] if cell.strip()]


def _from_sheet(sheet: Path) -> list[Capture]:
    table = read_sheet(sheet)
    roles = {column: role for column in table.columns if (role := column.strip().casefold()) in _PATH_COLUMNS}
    find_column(table.columns, "file", sheet)
    captures = []
    for number, row in enumerate(table.to_dict("records"), start=1):
        cells = {str(column): text.strip() for column, text in row.items()}
        paths = {role: _beside(sheet, cells[column]) for column, role in roles.items() if cells[column]}
        if not any(cells.values()):
            continue
        if "file" not in paths:
            raise InputError(f"{sheet}, capture {number}: the file cell is empty. Fill it or remove the row.")
        found = _capture(paths["file"]) if is_cube_file(paths["file"]) else Capture(paths["file"])
        meta = {column: text for column, text in cells.items() if column not in roles}
        white, dark = paths.get("white", found.white), paths.get("dark", found.dark)
        captures.append(Capture(found.file, paths.get("mask"), white, dark, meta))
    if not captures:
        raise InputError(f"{sheet} lists no captures. Add one row per cube, with its path under 'file'.")
    return captures


def _beside(sheet: Path, cell: str) -> Path:
    """Sheets travel between systems, so either slash separates folders."""
    return sheet.parent / cell.strip('"').replace("\\", "/")
