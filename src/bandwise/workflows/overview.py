"""A line and a thumbnail for each file of a folder, or what keeps it from being read."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from bandwise import io
from bandwise.data import Axis, InputError, Spectra, collect_notes, counted, listing
from bandwise.data.labels import in_order
from bandwise.datasets.captures import capture_table, find_sources
from bandwise.datasets.catalogue import Catalogue, Entry, open_capture
from bandwise.datasets.workspace import Workspace
from bandwise.imaging.scene import Scene
from bandwise.imaging.viewing import colour_picture
from bandwise.io.cubes import read_captures
from bandwise.io.cubes.masks import read_mask
from bandwise.io.options import ReadOptions
from bandwise.io.stored import NoSpectraError
from bandwise.report.maps import png
from bandwise.report.palette import class_colours
from bandwise.runtime.model import load
from bandwise.tasks.classes.labels import label_column
from bandwise.workflows.keywords import Chosen
from bandwise.workflows.options import CubeOptions, ReadingOptions

THUMBNAIL = (440, 240)  # twice the size at which it is shown
DRAWN_SPECTRA = 40
MOST_TITLES = 16
ASKED = ("sheet", "layout", "decimal", "signal", "unit")


@dataclass(frozen=True)
class Question:
    option: str  # of `read`
    choices: list[str]  # empty where the answer must be typed


@dataclass(frozen=True)
class Overview:
    lines: tuple[str, ...] = ()
    thumbnail: bytes | None = None  # a PNG
    error: InputError | None = None
    question: Question | None = None  # whose answer would settle the error
    is_data: bool = True  # false for a sheet of labels, notes and the like


def overview(workspace: Workspace, found: Catalogue, entry: Entry) -> Overview:
    try:
        path = workspace.data(entry.name)
        if entry.kind == "capture":
            return _of_scene(open_capture(workspace, found.captures[entry.name]))
        if entry.kind == "model":
            return _of_model(path)
        if entry.kind == "sheet":
            return _of_sheet(path)
        spectra = io.read(path, **workspace.reading(entry.name))
        assert isinstance(spectra, Spectra)
        return _of_spectra(spectra)
    except InputError as error:
        question = question_in(error) if entry.kind == "table" else None
        if question and question.option == "layout" and _has_titles(path):
            return Overview(
                error=InputError("It has no bands, so it is taken for a sheet of labels or notes."),
                is_data=False,
            )
        return Overview(
            error=error, question=question, is_data=bool(question) or not isinstance(error, NoSpectraError)
        )


def _has_titles(path: Path) -> bool:
    """Whether a table has a few columns, each headed by words."""
    with suppress(InputError):
        titles = io.read_sheet(path).columns
        return len(titles) <= MOST_TITLES and all(re.match(r"[^\W\d]", title) for title in titles)
    return False


def question_in(error: InputError) -> Question | None:
    name = next((name for name in error.options if name in ASKED), None)
    if name is None:
        return None
    kind = get_args(get_type_hints(ReadOptions)[name])[0]
    return Question(name, error.choices or list(get_args(kind)))


def _bands(axis: Axis) -> str:
    return str(axis) if axis.unit else counted(len(axis), "band")


def _of_scene(scene: Scene) -> Overview:
    lines, samples = scene.shape
    # The middle of a long recording. Calibration is by column, so only lines can be skipped.
    shown, scale = min(lines, samples), min(1, THUMBNAIL[0] / samples)
    middle = slice((lines - shown) // 2, (lines + shown) // 2, int(1 / scale))
    picture = Image.fromarray(
        colour_picture(replace(scene, cube=replace(scene.cube, values=scene.cube.values[middle])))
    )
    picture = picture.resize((round(samples * scale), max(1, round(shown * scale))))
    size = f"{samples:,} × {lines:,} pixels"
    return Overview(
        (
            f"{size}, {scene.calibration.signal}" if scene.calibration.signal else size,
            _bands(scene.cube.axis),
        ),
        png(picture),
    )


def _of_sheet(path: Path) -> Overview:
    captures = read_captures(path)
    if missing := [capture.file.name for capture in captures if not capture.file.exists()]:
        raise NoSpectraError(f"{path} names files that are not beside it: {listing(missing, 3)}.")
    masks = sum(bool(capture.mask) for capture in captures)
    count = counted(len(captures), "capture") + (f", {counted(masks, 'mask')}" if masks else "")
    return Overview((count, listing(captures[0].meta, 4)))


def _of_model(path: Path) -> Overview:
    model = load(path)
    return Overview((listing(model.head.names, 4), f"{model.info.model}; {_bands(model.axis)}"))


def _of_spectra(spectra: Spectra) -> Overview:
    count = counted(len(spectra), "spectrum", "spectra")
    columns = f"; {listing(spectra.meta.columns, 3)}" if len(spectra.meta.columns) else ""
    return Overview((count + columns, _bands(spectra.axis)), _drawn(spectra))


def _drawn(spectra: Spectra) -> bytes | None:
    values = np.asarray(spectra.values[:: max(1, len(spectra) // DRAWN_SPECTRA)], float)
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values) or len(spectra.axis) < 2:
        return None
    width, height = (2 * side for side in THUMBNAIL)  # drawn large and reduced, for smooth lines
    picture = Image.new("RGBA", (width, height))
    pen = ImageDraw.Draw(picture)
    across = np.linspace(0.04 * width, 0.96 * width, values.shape[1])
    for down in height * (0.9 - 0.8 * (values - values.min()) / (np.ptp(values) or 1)):
        pen.line(list(zip(across, down, strict=True)), class_colours(1)[0] + "b0", 3)
    return png(picture.reduce(2))


MOST_CLASSES = 250
MAIN_FIGURES = ("balanced_accuracy", "rmse", "kept", "caught")


class _AnyData(ReadingOptions, CubeOptions, total=False):
    pass


def answer_columns(data: Path, options: dict[str, Any]) -> tuple[dict[str, list[str]], str | None]:
    """Each column that training could use, with its classes if it could hold any; and the likely label.

    The classes of painted masks stand under the empty name.
    """
    given = Chosen(_AnyData, options).input(data)
    if given.is_cubes:
        sources = find_sources(given)
        meta = capture_table(sources, given.reading.get("labels"))
        table = Spectra(np.empty((len(meta), 0)), Axis(np.empty(0)), meta)
        masks = [read_mask(source.mask).names.values() for source in sources if source.mask]
    else:
        table, masks = given.spectra(), []
    columns = {str(title): in_order(table.column(str(title)))[:MOST_CLASSES] for title in table.meta}
    if masks:
        return columns | {"": in_order(np.array([name for names in masks for name in names]))}, None
    with suppress(InputError), collect_notes():
        return columns, label_column(table, None)
    return columns, None


def model_table(workspace: Workspace, names: list[str]) -> pd.DataFrame:
    """One row for each model that opens, newest first, with the held-out figures that it keeps."""
    rows = []
    for name in sorted(names, key=lambda name: -workspace.inside(name).stat().st_mtime):
        with suppress(InputError):  # its card in the folder says why
            model = load(workspace.data(name))
            figures = dict(model.info.validation or {})
            rows.append(
                {
                    "name": Path(name).stem,
                    "answers": listing(model.classes, 3),
                    "model": model.info.model,
                    "bands": len(model.axis),
                    "held-out score": _main_figures(figures),
                    "samples": int(figures.get("groups", 0)) or "",
                    "file": name,
                }
            )
    return pd.DataFrame(rows)


def _main_figures(figures: dict[str, float]) -> str:
    shown = [
        f"{key.replace('_', ' ')} {value:.3g}"
        for key, value in figures.items()
        if key.startswith(MAIN_FIGURES)
    ]
    return listing(shown, 2) or "not validated"
