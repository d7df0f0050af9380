"""Taking up a new model or new references when their files change, while sorting goes on."""

import contextvars
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from bandwise.data import Cube, InputError, note
from bandwise.io.cubes import read_cube
from bandwise.io.cubes.envi import BINARY_ENDINGS
from bandwise.runtime.sorting import Sorter

LOOK_SECONDS = 0.5
Stamp = tuple[object, ...]


class Reloader:
    """For a `with` block. `paths()` gives the files by their role: model, white and dark.

    A file is read once it has stopped changing. If it is refused, the old one stays, and `refused` names its role.
    """

    def __init__(self, sorter: Sorter, paths: Callable[[], Mapping[str, Path]]) -> None:
        self._sorter, self._paths = sorter, paths
        self._in_use = self._seen = {role: _stamp(path) for role, path in paths().items()}
        self.refused: set[str] = set()
        self.replaced = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._watch,), name="bandwise-reloader", daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def look(self) -> None:
        try:
            paths = self._paths()
        except InputError as error:
            self._refuse("settings", error)
            return
        self.refused -= {"settings"}
        before, self._seen = self._seen, {role: _stamp(path) for role, path in paths.items()}
        if self._seen != before:  # still being copied
            return
        changed = {role: path for role, path in paths.items() if self._seen[role] != self._in_use.get(role)}
        self._in_use = self._seen
        if "model" in changed:
            self._replace("model", lambda: self._sorter.set_model(paths["model"]))
        if changed.keys() - {"model"}:  # both, since one may have been refused only for want of the other
            references = {role: path for role, path in paths.items() if role != "model"}
            self._replace("references", lambda: self._set_references(references))

    def _watch(self) -> None:
        while not self._stop.wait(LOOK_SECONDS):
            self.look()

    def _set_references(self, paths: Mapping[str, Path]) -> None:
        self._sorter.set_references(**{role: in_memory(read_cube(path)) for role, path in paths.items()})

    def _replace(self, role: str, load: Callable[[], None]) -> None:
        try:
            load()
        except Exception as error:  # whatever is wrong with a file, the line must go on
            self._refuse(role, error)
        else:
            self.refused -= {role}
            self.replaced += 1
            note(f"Change {self.replaced}: sorting goes on with the new {role}.")

    def _refuse(self, role: str, error: Exception) -> None:
        self.refused |= {role}
        note(f"Sorting goes on with the old {role}. {getattr(error, 'marked', error)}")


def in_memory(cube: Cube) -> Cube:
    """A mapped file cannot be replaced on Windows, and elsewhere would change under the sorter."""
    return replace(cube, values=np.array(cube.values, order="K"))


def _stamp(path: Path) -> Stamp:
    """Changes when the file does, or the binary that belongs to it as a header."""
    stamp: list[object] = [path]
    endings = BINARY_ENDINGS if path.suffix.lower() == ".hdr" else ()
    for file in (path, *map(path.with_suffix, endings)):
        with suppress(OSError):
            status = file.stat()
            stamp += [status.st_ino, status.st_size, status.st_mtime_ns]
    return tuple(stamp)
