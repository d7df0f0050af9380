"""What the app's painter saves: masks with their class names, lab values, and the sheets that list them."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from bandwise import io
from bandwise.data import Array, InputError, check_limit, natural_order
from bandwise.data.labels import spelling_key
from bandwise.datasets.catalogue import Catalogue
from bandwise.datasets.workspace import Workspace
from bandwise.io.cubes import Mask, envi_files, read_mask, read_masks, write_envi_classification
from bandwise.io.writing import write_csv
from bandwise.runtime.verdicts import UNKNOWN

LONGEST_NAME = 60
PLACE = ["file", "line", "column"]
Version = tuple[int, ...]  # changes whenever a file does, and is empty where there is none


class NotSavedError(InputError):
    """The change was sound, but could not be written. It is worth trying again."""


class Painted:
    """The labels of the captures that have one number of bands. Another camera's could not train with them.

    Nothing is held in memory, so every tab and every later run sees the same. A class keeps its number for life.
    """

    def __init__(self, workspace: Workspace, found: Catalogue, bands: int) -> None:
        self.workspace, self.found, self.camera = workspace, found, f"{bands}-bands"
        self.sheet = workspace.output(f"painted-{self.camera}.csv")
        self.lab_sheet = workspace.output(f"lab/values-{self.camera}.csv")
        self.lab_captures = workspace.output(f"lab/captures-{self.camera}.csv")
        self.lab_table = workspace.output(f"objects-{self.camera}.csv")

    def mask_path(self, capture: str) -> Path:
        header = self.workspace.output(f"masks/{self.camera}/{capture}.hdr")
        self.workspace.output(str(envi_files(header)[1]))  # refused if it is a link that leads elsewhere
        return header

    def captures(self) -> dict[str, Version]:
        """Those on which something is painted, each with its mask's version."""
        folder = self.workspace.output(f"masks/{self.camera}")
        painted = {}
        for path in sorted(folder.rglob("*.img"), key=natural_order):
            name = path.relative_to(folder).as_posix().removesuffix(".img")
            if (
                name in self.found.captures
                and not path.is_symlink()
                and _has_paint(path, version := _version(path))
            ):
                painted[name] = version
        return painted

    def version(self, capture: str) -> Version:
        return _version(envi_files(self.mask_path(capture))[1])

    def classes(self) -> dict[int, str]:
        names = self.workspace.recall("classes").get(self.camera, {})
        return {int(number): name for number, name in names.items()}

    def _set_classes(self, classes: dict[int, str]) -> None:
        self.workspace.remember("classes", self.workspace.recall("classes") | {self.camera: classes})

    def add_class(self, name: str, wanted: int = 1) -> int:
        """Its number: that of the class of this name if there is one, else the first free one from `wanted`."""
        name = _checked_name(name)
        with self.workspace.lock:
            classes = self.classes()
            if number := _number_of(name, classes):
                return number
            check_limit("classes", len(classes) + 1, "The painted classes")
            number = next(n for n in itertools.chain(range(wanted, 251), range(1, 251)) if n not in classes)
            self._set_classes(classes | {number: name})
            return number

    def rename_class(self, number: int, name: str) -> None:
        """In every mask. Giving it another class's name joins the two."""
        name = _checked_name(name)
        with self.workspace.lock:
            self._replace(number, _number_of(name, self.classes()) or number, name)

    def remove_class(self, number: int) -> None:
        with self.workspace.lock:
            self._replace(number, 0, "")

    def _replace(self, number: int, new: int, name: str) -> None:
        for capture in self.captures():  # a damaged mask stops this before any other is changed
            self.load(capture)
        classes = self.classes()
        after = (
            classes | {number: name} if new == number else {n: t for n, t in classes.items() if n != number}
        )
        for capture in self.captures():
            labels = self.load(capture)
            if (labels == number).any():
                self._write(capture, np.where(labels == number, new, labels), classes | after)
        self._set_classes(after)
        self._list_masks()

    def load(self, capture: str, shape: tuple[int, int] | None = None) -> Array:
        """A class's number for each pixel, or 0. Without `shape`, the capture must have a mask."""
        with self.workspace.lock:
            if shape and not self.version(capture):
                return np.zeros(shape, np.uint8)
            return self._numbered(read_mask(self.mask_path(capture), shape))

    def _numbered(self, mask: Mask) -> Array:
        numbers = np.zeros(max(mask.names, default=0) + 1, np.uint8)
        for value, name in mask.names.items():
            numbers[value] = self.add_class(name, value)
        return numbers[mask.labels]

    def save(self, capture: str, labels: Array) -> None:
        with self.workspace.lock:
            try:
                self._write(capture, labels, self.classes())
                self._list_masks()
            except InputError as error:
                raise NotSavedError(error.marked) from None

    def _write(self, capture: str, labels: Array, classes: dict[int, str]) -> None:
        """The header goes into place before the pixels, so a kill at any moment leaves a whole mask."""
        header, draft = self.mask_path(capture), self.workspace.output(f"masks/.draft-{os.getpid()}.hdr")
        names = ["unlabelled", *(classes.get(n, str(n)) for n in range(1, max(classes, default=0) + 1))]
        write_envi_classification(draft, labels, names)
        header.parent.mkdir(parents=True, exist_ok=True)
        for source, target in zip(envi_files(draft), envi_files(header), strict=True):
            source.replace(target)

    def adopt(self, capture: str) -> None:
        """Start from copies of the masks that the user's sheet gives this capture and its fellows."""
        sheet, captures = self.found.mask_sheets.get(capture), self.found.captures
        with self.workspace.lock:
            names = [
                name
                for name, own in self.found.mask_sheets.items()
                if own == sheet and not self.version(name)
            ]
            if capture in names:
                paths = [self.workspace.data(str(captures[name].mask)) for name in names]
                for name, mask in zip(names, read_masks(paths, [None] * len(paths)), strict=True):
                    self._write(name, self._numbered(mask), self.classes())
                self._list_masks()

    def _list_masks(self) -> None:
        folder = self.workspace.output(f"masks/{self.camera}")
        self._list(self.sheet, {name: {"mask": folder / f"{name}.hdr"} for name in self.captures()})

    def _list(self, sheet: Path, captures: Mapping[str, Mapping[str, Path]]) -> None:
        """Write a capture sheet. It takes the columns of the user's sheets, and keeps any that were added to it."""
        old = io.read_sheet(sheet).to_dict("records") if sheet.exists() else []
        added = {row.get("file"): {str(key): cell for key, cell in row.items() if cell} for row in old}
        rows = []
        for name, more in captures.items():
            capture = self.found.captures[name]
            paths = {"file": capture.file, **more, "white": capture.white, "dark": capture.dark}
            cells = {
                key: Path(os.path.relpath(path, sheet.parent)).as_posix()
                for key, path in paths.items()
                if path
            }
            rows.append({**cells, **capture.meta, **added.get(cells["file"], {}), **cells})
        table = pd.DataFrame(rows).fillna("")
        if not rows:
            sheet.unlink(missing_ok=True)
        elif table.to_dict("records") != old:  # a spreadsheet that has it open may forbid writing
            write_csv(sheet, table)

    def values(self) -> pd.DataFrame:
        """The lab sheet: an object's file and centre, then a column for each quantity. Cells are text."""
        with self.workspace.lock:
            return (
                io.read_sheet(self.lab_sheet)
                if self.lab_sheet.exists()
                else pd.DataFrame(columns=PLACE, dtype="str")
            )

    def set_value(self, capture: str, centre: Iterable[int], quantity: str, value: float | None) -> None:
        """Give the object that has this centre (line, column) a lab value, or take it away."""
        quantity, place = _checked_name(quantity), [capture, *map(str, centre)]
        if quantity.casefold() in (*PLACE, "capture", "object", "area", "signal", "x", "y"):
            raise InputError(f"'{quantity}' is a column that bandwise writes itself. Choose another name.")
        if value is not None and not math.isfinite(value):
            raise InputError("A lab value must be a number.")
        with self.workspace.lock:
            table = self.values().set_index(PLACE).astype(object)
            quantity = next(
                (one for one in table.columns if spelling_key(one) == spelling_key(quantity)), quantity
            )
            table.loc[tuple(place), quantity] = "" if value is None else f"{value:.12g}"
            filled = table.fillna("") != ""
            table = table.loc[filled.any(axis=1), filled.any(axis=0)].reset_index()
            if table.empty:
                self.lab_sheet.unlink(missing_ok=True)
                return
            write_csv(self.lab_sheet, table)
            # Without masks, or `extract` would take the painted strokes for the objects.
            self._list(self.lab_captures, {name: {} for name in table["file"] if name in self.found.captures})


def _version(path: Path) -> Version:
    status = path.stat() if path.exists() else None
    return (status.st_mtime_ns, status.st_ino) if status else ()


@lru_cache(4096)
def _has_paint(binary: Path, version: Version) -> bool:
    return bool(np.fromfile(binary, np.uint8).any())


def _number_of(name: str, classes: dict[int, str]) -> int:
    return next((number for number, known in classes.items() if spelling_key(known) == spelling_key(name)), 0)


def _checked_name(text: str) -> str:
    name = " ".join(text.split())
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable() or set(name) & set(",{}"):
        raise InputError(f"A name needs 1 to {LONGEST_NAME} characters, with no commas or braces.")
    if name.casefold() == UNKNOWN:
        raise InputError(f"'{UNKNOWN}' is a model's verdict on what it has not learned. Choose another name.")
    return name
