"""What a folder holds: its captures, tables, capture sheets and models."""

import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from bandwise import io
from bandwise.data import InputError, Spectra, listing, natural_order
from bandwise.datasets.captures import Source
from bandwise.datasets.workspace import OWN_FOLDER, Workspace
from bandwise.imaging.scene import Scene
from bandwise.io.cubes import Capture, read_captures
from bandwise.io.cubes.captures import with_references
from bandwise.io.cubes.envi import header_of, read_header
from bandwise.io.cubes.reading import CUBE_ENDINGS, images_of_bands, may_be_scene
from bandwise.io.folder import CLUTTER
from bandwise.io.formats import TABLE_ENDINGS

Kind = Literal["capture", "table", "sheet", "model", "outside"]
MOST_FILES = 20_000
PAINTERS_FOLDERS = ("masks", "lab")  # in the app's own, and of no use by themselves
LEAST_SCANS = 3  # files of one spectrum each that make their folder a table
LARGEST_SCAN = 2**21  # bytes
_NO_DATA = re.compile(
    r"(?i)\.(png|jpe?g|bmp|gif|svg|html?|pdf|docx?|pptx?|md|py|ipynb|jsonl?|xml|xsl|toml|ya?ml|log|sqlite|zip|exe|)"
)


@dataclass(frozen=True)
class Entry:
    name: str  # its path from the root
    kind: Kind  # a table may be a folder of scans, or prove unreadable; `outside` is a link that leaves

    @property
    def is_own(self) -> bool:
        return self.name.startswith(f"{OWN_FOLDER}/")


@dataclass
class Catalogue:
    entries: list[Entry] = field(default_factory=list)
    captures: dict[str, Capture] = field(default_factory=dict)  # with what the user's sheets say of each
    mask_sheets: dict[str, str] = field(default_factory=dict)  # the sheet that gave a capture its mask
    is_cut_short: bool = False  # the folder has more than MOST_FILES files

    def names(self, *kinds: Kind) -> list[str]:
        return [entry.name for entry in self.entries if entry.kind in kinds]


def catalogue(workspace: Workspace) -> Catalogue:
    """Only headers and the starts of files are read, and each once for as long as it is unchanged."""
    found, waiting, count = Catalogue(), [workspace.root], 0
    scans: set[Path] = set()
    seen = {workspace.root / OWN_FOLDER / name for name in PAINTERS_FOLDERS}
    while waiting and not found.is_cut_short:
        folder = waiting.pop(0)
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        with suppress(OSError):  # a folder that may not be read
            paths = [path for path in sorted(folder.iterdir(), key=natural_order) if _is_visible(path)]
            outside = [path for path in paths if not workspace.holds(path)]
            found.entries += [Entry(workspace.name_of(path), "outside") for path in outside]
            paths = [path for path in paths if path not in outside]
            stacks = [path for path in paths if path.is_dir() and _is_stack(workspace, path)]
            waiting += [path for path in paths if path.is_dir() and path not in stacks]
            if _add_files(workspace, found, folder, [path for path in paths if path.is_file()], stacks):
                scans.add(folder)
            count += len(paths)
            found.is_cut_short = count > MOST_FILES
    found.entries += [Entry(workspace.name_of(folder), "table") for folder in _joined(scans, workspace)]
    found.entries.sort(key=lambda entry: natural_order(entry.name))
    for entry in found.entries:
        if entry.kind == "sheet" and not entry.is_own:
            _apply_sheet(workspace, entry.name, found)
    return found


def _is_visible(path: Path) -> bool:
    """A name that is not valid Unicode could not be shown or asked for."""
    return not CLUTTER.fullmatch(path.name) and not re.search("[\ud800-\udfff]", path.name)


def _is_stack(workspace: Workspace, folder: Path) -> bool:
    with suppress(OSError, InputError):
        return OWN_FOLDER not in workspace.name_of(folder) and bool(images_of_bands(workspace.data(folder)))
    return False


def _add_files(
    workspace: Workspace, found: Catalogue, folder: Path, files: list[Path], stacks: list[Path]
) -> bool:
    """Enter one folder's files. True where most are single scans, which are left for the folder to stand for."""
    cubes = [file for file in files if file.suffix.lower() in CUBE_ENDINGS and _known(_is_scene, file)]
    if not workspace.name_of(folder).startswith(OWN_FOLDER):  # its cubes are maps
        for capture in with_references(folder, cubes + stacks):
            found.captures[workspace.name_of(capture.file)] = capture
            found.entries.append(Entry(workspace.name_of(capture.file), "capture"))
    found.entries += [
        Entry(workspace.name_of(file), "model") for file in files if file.suffix.lower() == ".onnx"
    ]
    others = [file for file in files if file not in cubes and _may_be_table(workspace, file)]
    endings = Counter(map(_ending, others))
    scan_endings = {
        ending
        for ending, count in endings.items()
        if count >= LEAST_SCANS and _are_scans([file for file in others if _ending(file) == ending])
    }
    for file in others:
        if _ending(file) not in scan_endings:
            is_sheet = file.suffix.lower() in TABLE_ENDINGS and _known(_lists_captures, file)
            found.entries.append(Entry(workspace.name_of(file), "sheet" if is_sheet else "table"))
    return bool(scan_endings)


def _may_be_table(workspace: Workspace, file: Path) -> bool:
    ending = file.suffix.lower()
    if ending in (".onnx", ".tif", ".tiff") or _NO_DATA.fullmatch(ending) or file.name == "SIMULATED.txt":
        return False
    if ending not in TABLE_ENDINGS and (header := header_of(file)):
        return file == header and _known(_is_library, header)
    return True


def _ending(file: Path) -> str:
    """OPUS numbers its files' endings."""
    return ".0" if file.suffix[1:].isdigit() else file.suffix.lower()


def _are_scans(files: list[Path]) -> bool:
    tried = (files[0], files[len(files) // 2], files[-1])
    return sum(_known(_is_scan, file) for file in tried) >= 2


def _joined(scans: set[Path], workspace: Workspace) -> list[Path]:
    """A folder with a subfolder of scans for each class is one table."""
    for parent, count in Counter(folder.parent for folder in scans if folder != workspace.root).items():
        if count > 1:
            scans = {folder for folder in scans if folder.parent != parent} | {parent}
    return list(scans)


def _known(question: Callable[[Path], bool], file: Path) -> bool:
    status = file.stat()
    return _answer(question, file, status.st_mtime_ns, status.st_size)


@lru_cache(2 * MOST_FILES)
def _answer(question: Callable[[Path], bool], file: Path, changed: int, size: int) -> bool:
    try:
        return question(file)
    except InputError:
        return False


def _is_scene(file: Path) -> bool:
    return may_be_scene(file) and not _known(_is_library, file)


def _is_library(file: Path) -> bool:
    return file.suffix.lower() == ".hdr" and read_header(file).is_library


def _is_scan(file: Path) -> bool:
    if file.stat().st_size > LARGEST_SCAN or file.suffix.lower() == ".hdr":
        return False
    return isinstance(spectra := io.read(file), Spectra) and len(spectra) == 1


def _lists_captures(file: Path) -> bool:
    return io.is_capture_sheet(file)


def _apply_sheet(workspace: Workspace, name: str, found: Catalogue) -> None:
    """The first sheet that gives a capture its mask or references counts."""
    with suppress(InputError):  # the sheet's own card says why
        for row in read_captures(workspace.data(name)):
            key = Path(os.path.relpath(row.file, workspace.root)).as_posix()
            if (capture := found.captures.get(key)) and not capture.mask:
                found.mask_sheets |= {key: name} if row.mask else {}
                found.captures[key] = replace(
                    capture,
                    mask=row.mask,
                    white=row.white or capture.white,
                    dark=row.dark or capture.dark,
                    meta=row.meta | capture.meta,
                    rivals=() if row.white and row.dark else capture.rivals,
                )


def open_capture(workspace: Workspace, capture: Capture) -> Scene:
    """The capture, calibrated as the commands would calibrate it."""
    if capture.rivals:
        raise InputError(
            f"{capture.file}: its references could be any of {listing(file.name for file in capture.rivals)}. "
            "List it in a capture sheet with the columns file, white and dark."
        )
    white, dark = (path and workspace.data(path) for path in (capture.white, capture.dark))
    return Scene.of(*Source(capture.name, workspace.data(capture.file), None, white, white and dark).open())
