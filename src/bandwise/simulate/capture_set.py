"""A small set of simulated raw captures on disk, as a lab would have them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import InputError
from bandwise.io.cubes import write_envi, write_envi_classification
from bandwise.io.writing import write_csv
from bandwise.simulate.belt import Belt, TrueObject
from bandwise.simulate.materials import CLASSES, lab_values

DESCRIPTION = "Simulated by bandwise; not measured data"


@dataclass(frozen=True)
class CaptureSet:
    captures: Path  # the folder of raw cubes and their two references
    sheet: Path  # file, mask, white, dark, and label where a tray holds one class
    labels: Path | None  # capture and label, for `extract --labels`, where a tray holds one class
    white: Path
    dark: Path
    objects: dict[str, list[TrueObject]]  # by capture
    lab_sheet: Path | None = None  # capture, object, line, column and moisture, where the objects have one


def write_captures(
    folder: Path | str,
    count: int = 12,
    lines: int = 96,
    samples: int = 128,
    bands: int = 112,
    classes: Sequence[str] = CLASSES,
    *,
    mixed: bool = False,
    lab_error: float = 0.2,
    seed: int = 0,
    **belt: Any,
) -> CaptureSet:
    """Write trays that each hold one class, or all of them if `mixed`. The other arguments are `Belt`'s.

    With `moisture`, `lab.csv` gives each object's, as measured with a standard error of `lab_error`.
    """
    folder = Path(folder)
    captures = folder / "captures"
    white, dark = captures / "white_reference.hdr", captures / "dark_reference.hdr"
    _check_folder(folder, white)
    rows, objects = [], {}
    for index in range(count):
        name, label = f"tray{index + 1:02}", None if mixed else classes[index % len(classes)]
        tray = Belt(samples, bands, classes, only=label, seed=(seed << 20) + index, **belt).capture(lines)
        paths = {"file": captures / f"{name}.hdr", "mask": folder / "masks" / f"{name}.hdr"}
        write_envi(paths["file"], tray.cube, description=DESCRIPTION)
        write_envi_classification(paths["mask"], tray.mask, ["belt", *tray.names.values()])
        if index == 0:
            write_envi(white, tray.white, description=DESCRIPTION)
            write_envi(dark, tray.dark, description=DESCRIPTION)
        paths |= {"white": white, "dark": dark}
        row = {column: path.relative_to(folder).as_posix() for column, path in paths.items()}
        rows.append(row if label is None else {**row, "label": label})
        objects[name] = tray.objects
    sheet, labels = folder / "captures.csv", None if mixed else folder / "labels.csv"
    write_csv(sheet, pd.DataFrame(rows))
    if labels:
        write_csv(labels, pd.DataFrame({"capture": list(objects), "label": [row["label"] for row in rows]}))
    lab_sheet = folder / "lab.csv" if belt.get("moisture") else None
    if lab_sheet:
        write_csv(lab_sheet, _lab_results(objects, lab_error, np.random.default_rng(seed)))
    return CaptureSet(captures, sheet, labels, white, dark, objects, lab_sheet)


def _lab_results(
    objects: dict[str, list[TrueObject]], error: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Foreign bodies are listed with no value."""
    rows = [
        (capture, one.number, round(one.centre[0]), round(one.centre[1]), one.moisture)
        for capture, found in objects.items()
        for one in found
    ]
    sheet = pd.DataFrame(rows, columns=["capture", "object", "line", "column", "moisture"])
    return sheet.assign(moisture=lab_values(sheet["moisture"].to_numpy(float), error, rng))


def _check_folder(folder: Path, white: Path) -> None:
    """Only an earlier simulated set may be replaced, never measured captures or a user's sheets."""
    headers = list(white.parent.glob("*.hdr"))
    taken = [path for path in headers if DESCRIPTION.encode() not in path.read_bytes()]
    if not headers:
        taken = [
            *folder.glob("captures/*"),
            *folder.glob("masks/*"),
            *folder.glob("captures.csv"),
            *folder.glob("labels.csv"),
            *folder.glob("lab.csv"),
        ]
    if taken:
        raise InputError(f"{taken[0]} was not simulated, and might be replaced. Name a new or empty folder.")
