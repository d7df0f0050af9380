"""The folder that the app works in. Every path that the app reads or writes passes through here."""

import json
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from bandwise import io
from bandwise.data import InputError, missing_file
from bandwise.io.cubes.captures import paths_in_sheet
from bandwise.io.formats import TABLE_ENDINGS
from bandwise.io.writing import replacing, write_bytes

OWN_FOLDER = "bandwise-app"
LARGEST_UPLOAD = 16 * 2**30
SPARE_DISK = 2**29  # an upload leaves this free, so that strokes and models can still be saved
# What Windows refuses in a name, or takes for a drive, a stream or a device; and hidden files.
_UNSAFE_NAME = re.compile(r'(?is).*[<>:"\\|?*\x00-\x1f].*|\..*|.*[. ]|(con|prn|aux|nul|com\d|lpt\d)(\..*)?')


class OutsideError(InputError):
    """A path, or a link on the way to it, leaves the folder."""


class Workspace:
    """The user's files, which are never changed, and `bandwise-app/`, which holds all that the app makes.

    A file's *name* is its path from the root, with forward slashes.
    """

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).resolve()
        if not self.root.exists():
            raise missing_file(root)
        if not self.root.is_dir():
            raise InputError(f"{root} is a file. Give the folder that holds it.")
        self.lock = threading.RLock()  # around any change to a file that two tabs might both change
        self._promised: dict[str, set[str]] = {}

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def inside(self, name: str | Path) -> Path:
        """The full path, refused unless it lies in the folder once its links are followed."""
        path = Path(os.path.normpath(self.root / name))
        if "\0" in str(name) or not path.is_relative_to(self.root) or not self.holds(path):
            raise OutsideError(
                f"{self.plain(str(name))} leads outside the app's folder. Copy it into the folder, "
                "or start the app on a folder that holds both."
            )
        return path

    def data(self, name: str | Path) -> Path:
        """A path to hand to a reader or a job: all else that they would open with it lies inside, too."""
        path = self.inside(name)
        if not path.exists():
            raise missing_file(self.name_of(path))
        self._check_companions([path])
        if path.is_file() and path.suffix.lower() in TABLE_ENDINGS and io.is_capture_sheet(path):
            listed = paths_in_sheet(path)
            for file in listed:
                if not self.holds(file):
                    raise OutsideError(
                        f"{self.name_of(path)} lists {file.name}, which is outside the app's folder. "
                        "Copy it into the folder, or start the app on a folder that holds both."
                    )
            self._check_companions([file.resolve() for file in listed] + listed)
        return path

    def _check_companions(self, paths: list[Path]) -> None:
        """Readers open a folder's contents, and beside a file its header, its binary and its references."""
        for folder in {path.parent for path in paths if path != self.root and path.parent.is_dir()}:
            stems = tuple(path.name.partition(".")[0] for path in paths if path.parent == folder)
            for entry in os.scandir(folder):
                if entry.is_symlink() and (
                    entry.name.startswith(stems) or re.search("(?i)white|dark", entry.name)
                ):
                    self._check_link(Path(entry.path))
        waiting, seen = [path for path in paths if path.is_dir()], set()
        while waiting:
            if (folder := waiting.pop().resolve()) not in seen:
                seen.add(folder)
                for entry in os.scandir(folder):
                    if entry.is_symlink() or entry.is_dir():  # a junction of Windows counts as a folder
                        self._check_link(Path(entry.path))
                    if entry.is_dir():
                        waiting.append(Path(entry.path))

    def _check_link(self, link: Path) -> None:
        if not self.holds(link):
            self.inside(link)

    def name_of(self, path: Path) -> str:
        return Path(os.path.normpath(path)).relative_to(self.root).as_posix()

    def plain(self, text: str) -> str:
        """A message or command with its paths given from the root."""
        return text.replace(f"{self.root}{os.sep}", "").replace(f" {self.root}", " .")

    def output(self, name: str) -> Path:
        """A place in the app's own folder, such as 'models/oils.onnx'. It need not exist yet."""
        own = self.root / OWN_FOLDER
        path = self.inside(own / name)
        if not Path(os.path.realpath(path)).is_relative_to(own):
            raise OutsideError(f"{name} leads out of {OWN_FOLDER}, the only folder that the app writes to.")
        return path

    def new_output(self, folder: str, stem: str, ending: str = "") -> Path:
        """As `output`, under a name that is safe on every system and shared by no file of any ending."""
        stem = re.sub(r"[^\w\- ]+", "-", stem).strip("- ")[:80] or "result"
        stem += "-" * bool(_UNSAFE_NAME.fullmatch(stem))
        with self.lock:
            promised = self._promised.setdefault(folder, set())  # to jobs that have not written yet
            taken = promised | {path.stem.casefold() for path in self.output(folder).glob("*")}
            numbered = (stem if number == 1 else f"{stem}-{number}" for number in range(1, len(taken) + 2))
            name = next(name for name in numbered if name.casefold() not in taken)
            promised.add(name.casefold())
        return self.output(f"{folder}/{name}{ending}")

    def recall(self, key: str) -> dict[str, Any]:
        """One part of `settings.json`: what the user told the app that no other file holds."""
        return self._settings().get(key, {})

    def remember(self, key: str, value: dict[str, Any]) -> None:
        with self.lock:
            text = json.dumps(self._settings() | {key: value}, indent=1)
            write_bytes(self.output("settings.json"), text.encode())

    def _settings(self) -> dict[str, dict[str, Any]]:
        path = self.output("settings.json")
        with self.lock:
            try:
                settings = json.loads(path.read_bytes()) if path.exists() else {}
            except ValueError:
                settings = None
        if not isinstance(settings, dict) or not all(isinstance(part, dict) for part in settings.values()):
            raise InputError(f"{self.name_of(path)} is damaged. Delete it: no mask or model is lost by that.")
        return settings

    def reading(self, name: str) -> dict[str, Any]:
        """The user's answers about an ambiguous file, as keywords of `read` and of every job."""
        return self.recall("reading").get(name, {})

    def answer(self, name: str, reading: dict[str, Any]) -> None:
        with self.lock:
            self.remember("reading", self.recall("reading") | {name: reading})

    @contextmanager
    def receiving(self, name: str, size: int) -> Iterator[Path]:
        """A temporary path that becomes the new file `name`, of `size` bytes, if the block succeeds."""
        parts = PurePosixPath(name).parts
        if not parts or any(map(_UNSAFE_NAME.fullmatch, parts)) or parts[0].casefold() == OWN_FOLDER:
            raise InputError(f"'{name}' cannot be the name of a file here. Rename it, and add it again.")
        path = self.inside(name)
        if size > LARGEST_UPLOAD:
            raise InputError(
                f"{name} is past the limit of {LARGEST_UPLOAD // 2**30} GB for a dropped file. "
                "Copy it into the folder yourself."
            )
        if size > shutil.disk_usage(self.root).free - SPARE_DISK:
            raise InputError(f"The disk has no room for {name}. Free some space, and add it again.")
        self._check_new(path)
        with replacing(path) as partial:
            yield partial
            if partial.stat().st_size != size:
                raise InputError(f"{name} did not arrive whole. Add it again.")
            self._check_new(path)

    def _check_new(self, path: Path) -> None:
        if os.path.lexists(path):
            raise InputError(f"{self.name_of(path)} is in the folder already, and was left as it is.")
