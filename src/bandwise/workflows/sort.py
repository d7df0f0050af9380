"""Sorting a recorded cube, a camera's frames or a stream of raw frames."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from io import FileIO, RawIOBase
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO, Unpack

import numpy as np
from pydantic import Field

from bandwise.data import Cube, InputError, collect_notes, note, option
from bandwise.data.axis import parse_wavelengths
from bandwise.datasets.captures import find_sources
from bandwise.datasets.inputs import Input
from bandwise.imaging.belt import find_belt
from bandwise.io.cubes import read_cube
from bandwise.io.writing import check_not_another_kind, check_not_inputs
from bandwise.line import Line
from bandwise.line.camera import Camera, camera_named
from bandwise.line.connections import Connections
from bandwise.line.layout import StatedLayout, frame_layout
from bandwise.line.object_log import StopRequests, check_log, write_objects
from bandwise.line.reloading import in_memory
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.model import Model, load
from bandwise.runtime.sorting import Sorter
from bandwise.runtime.sorting.reading import (
    BeltChoice,
    Optics,
    Reader,
    UnseenBeltError,
    light_and_blind_notes,
)
from bandwise.runtime.sorting.sources import Batch, played, streamed
from bandwise.workflows.keywords import Chosen, spelled_out
from bandwise.workflows.line_options import (
    ARGUMENTS,
    CameraOptions,
    ConnectionOptions,
    camera_settings,
    with_config,
)
from bandwise.workflows.options import BeltOptions, Commas, JudgingOptions

Frames = Cube | Camera | RawIOBase

BUFFER_BYTES, PIPE_BYTES = 2**27, 2**25
SURVEYED_PIXELS = 2**20  # at the start of a recording, to find the belt's level in


class SortOptions(BeltOptions, JudgingOptions, CameraOptions, ConnectionOptions, total=False):
    min_area: Annotated[int, Field(9, ge=1, le=2**60), "The fewest pixels of an object."]
    max_lines: Annotated[int, Field(2000, ge=1, le=10**7), "A longer object is reported in pieces."]
    rate: Annotated[
        float | None, Field(gt=0), "The camera's lines a second. Lines not sorted in time are then dropped."
    ]
    buffer: Annotated[
        int | None, Field(ge=1), "The most lines that may wait. Default: a second's worth, up to 128 MB."
    ]
    header: Annotated[Path | str | None, "For standard input: an ENVI header that describes the frames."]
    samples: Annotated[int | None, Field(ge=1), "For standard input: pixels in a line."]
    bands: Annotated[int | None, Field(ge=1), "For standard input: bands in a frame, as a check."]
    wavelengths: Annotated[
        str | Sequence[float] | None,
        Commas,
        "For frames or a cube without wavelengths: each band's, such as 970,1210,1450.",
    ]
    dtype: Annotated[
        Literal["uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"] | None,
        "For standard input: the number type, little-endian.",
    ]
    interleave: Annotated[
        Literal["bil", "bip"] | None, "For standard input: a frame goes band by band (bil) or pixel by pixel."
    ]
    encoder: Annotated[bool, Field(False), "For standard input: each frame follows an 8-byte encoder count."]


@dataclass(frozen=True, eq=False)
class SortResult:
    figures: dict[str, Any]
    objects: list[dict[str, Any]]  # kept only where no output was given

    def summary(self) -> dict[str, Any]:
        """The object that the command prints as JSON."""
        return self.figures


@spelled_out
def sort(
    model: Model | str | Path | None = None,
    source: Cube | str | Path | RawIOBase | None = None,
    output: str | Path | TextIO | None = None,
    started: Callable[[Line], object] | None = None,
    **options: Unpack[SortOptions],
) -> SortResult:
    """Judge each object on a belt as soon as it has passed the camera, and eject the rejected ones.

    Example:
        >>> bandwise.sort("nuts.onnx", "belt.hdr", white="white.hdr", reject={"decayed": 0.05}).objects

    Args:
        model: A `Model`, or its file. It can come from `config`, as can the source and the output.
        source: A recorded cube, "camera:" or "camera:NAME" for a GenICam camera, "-" for raw frames on standard
            input, or an unbuffered stream of them.
        output: A file or text stream for one JSON line per object. Without it, the result keeps the objects.
        started: Gets the `Line` before its first frame, to read its state from another thread or to watch it.
    """
    asked = {**options, "model": model, "source": source, "output": output}
    given = with_config(SortOptions, asked)
    model, source, output = (given.pop(name, None) for name in ARGUMENTS)
    if model is None or source is None:
        raise InputError(
            f"Give a model and a source of frames, or a {option('config')} file that names them."
        )
    # In a file they are ignored, so that the line's own settings can be tried on a recording.
    unused = [name for name in ("exposure", "pixel_format", "feature") if options.get(name)]
    if unused and camera_named(source) is None:
        raise InputError(f"{option(unused[0])} is for a camera. Leave it out, or give camera: as the source.")
    send = given.pop("eject") if callable(given.get("eject")) else None
    chosen, model = Chosen(SortOptions, given), load(model)
    connections = chosen.fill(Connections, eject=send or chosen["eject"])
    with collect_notes() as notes:
        frames = _opened(source, chosen)
        if isinstance(frames, Cube) and frames.axis.is_numbered and chosen["wavelengths"]:
            frames = frames.with_positions(
                parse_wavelengths(chosen["wavelengths"], model.axis.unit), model.axis.unit
            )
            chosen["wavelengths"] = None
        white, dark = _references(frames, chosen)
        if isinstance(output, str | Path):
            output = Path(output)
            _check_output(output, [model.path, chosen["header"], chosen["config"]], frames, white, dark)
        like, batches = _feed(model, frames, white, dark, chosen)
        files = partial(_reloaded_files, asked, {"white": white and white.path, "dark": dark and dark.path})
        if connections.reload:
            white, dark = white and in_memory(white), dark and in_memory(dark)
        names = "background", "belt", "min_area", "max_lines", *JudgingOptions.__annotations__
        sorter = Sorter(model, white, dark, like=like, **{name: chosen[name] for name in names})
        rate = frames.rate if isinstance(frames, Camera) else chosen["rate"]
        objects, closed = [], False
        with (
            StopRequests() as stopped,
            connections.made(sorter, rate, files) as line,
            closing(batches(stopped)) as coming,
        ):
            if started:
                started(line)
            if output is None:
                objects = [dict(record) for records in line.run(coming) for record in records]
            else:
                closed = not write_objects(line.run(coming), output, stopped, line.log_has_failed)
        figures = {**line.summary(), "interrupted": stopped(), "output_closed": closed}
        _warn(figures, like.values.shape[1])
        return SortResult({**figures, "notes": list(notes)}, objects)


def _opened(source: Cube | str | Path | RawIOBase, chosen: Chosen) -> Frames:
    if (name := camera_named(source)) is not None:
        if chosen["encoder"]:
            raise InputError(f"Leave out {option('encoder')}: let the encoder trigger the camera instead.")
        return Camera(camera_settings(name, chosen))
    if isinstance(source, str | Path):
        return _standard_input() if str(source) == "-" else read_cube(source)
    return source


def _check_output(output: Path, named: list[Path | None], frames: Frames, *references: Cube | None) -> None:
    cubes = [cube for cube in (frames, *references) if isinstance(cube, Cube)]
    check_not_inputs([output], [*named, *(file for cube in cubes for file in cube.files)])
    check_not_another_kind(output, ".jsonl", "the stream of objects")
    if (
        isinstance(frames, FileIO)
        and output.is_file()
        and os.path.samestat(os.fstat(frames.fileno()), output.stat())
    ):
        raise InputError(f"{output} is where the frames come from. Choose another output name.")
    check_log(output)


def _feed(
    model: Model, frames: Frames, white: Cube | None, dark: Cube | None, chosen: Chosen
) -> tuple[Cube, Callable[[Callable[[], bool]], Any]]:
    """A cube that is like the frames, and a function that generates their batches until it is told to stop."""
    if isinstance(frames, Cube):
        chosen.fill(StatedLayout).refuse(frames.name, ("header", "encoder"))
        if chosen["buffer"] and not chosen["rate"]:
            raise InputError(
                f"A recording waits for the sorter, so {option('buffer')} needs {option('rate')} as well."
            )
        chosen.update(_belt_in(model, frames, white, dark, chosen))
        return frames, partial(_played, frames, chosen)
    like, form = frame_layout(model, white, chosen.fill(StatedLayout))
    if isinstance(frames, Camera):
        frames.check(form)
        like = replace(like, exposure=None)  # a header tells of an earlier recording's, not of the camera's
        return like, partial(
            frames.batches, form, _buffer(chosen | {"rate": frames.rate}, form.record.itemsize)
        )
    return like, partial(streamed, frames, form, _buffer(chosen, form.record.itemsize), bool(chosen["rate"]))


def _reloaded_files(asked: dict[str, Any], first: dict[str, Any]) -> dict[str, Path]:
    """The model and the references, as the settings name them now."""
    given = with_config(SortOptions, asked)
    named = {role: given.get(role, first.get(role)) for role in ("model", "white", "dark")}
    named["model"] = getattr(named["model"], "path", named["model"])
    return {role: Path(path) for role, path in named.items() if path}


def _warn(figures: dict[str, Any], samples: int) -> None:
    for text in light_and_blind_notes(figures["light"], figures["blind_columns"]):
        note(text)
    if figures["dropped"]:
        note(
            f"{figures['dropped']:,} lines were dropped, and {figures['objects_with_lost_lines']:,} objects "
            "that lost lines were reported as unknown; others may have passed unseen. Read the output "
            f"faster, lower the rate, or train with {option('line_rate')} or {option('bands')}."
        )
    if figures["widest_object"] == samples:
        note(
            "An object was as wide as the line. "
            f"If that was the belt, change {option('background')} or {option('belt')}."
        )
    elif figures["unknown_objects"] - figures["objects_with_lost_lines"] > max(figures["objects"] / 2, 4):
        note(
            "Most objects are unlike the training data. If they are the same product, check the references and, "
            f"for raw frames, {option('interleave')}, {option('dtype')} and the order of {option('wavelengths')}."
        )
    elif figures["lines"] and not figures["objects"]:
        note(
            f"No object was found. If there were some, check {option('background')}, {option('belt')} and "
            f"{option('min_area')}."
        )


def _standard_input() -> RawIOBase:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError(
            "No frames come on standard input. Pipe them in, or give a cube's path as the source."
        )
    return FileIO(sys.stdin.fileno(), closefd=False)


def _references(source: object, chosen: Chosen) -> tuple[Cube | None, Cube | None]:
    white, dark = chosen["white"], chosen["dark"]
    if isinstance(source, Cube):
        return find_sources(Input(source, white=white, dark=dark))[0].open()[1:]
    return read_cube(white) if white else None, read_cube(dark) if dark else None


def _belt_in(
    model: Model, cube: Cube, white: Cube | None, dark: Cube | None, chosen: Chosen
) -> dict[str, Any]:
    """Where a recording's first line does not show the belt, its level is found as `predict` finds it."""
    choice = BeltChoice.of(model, chosen["background"], chosen["belt"], chosen["white_strip"])
    if choice.level is not None or (model.info.appearance and model.info.appearance.belt):
        return {}
    start = replace(cube, values=cube.values[: SURVEYED_PIXELS // cube.values.shape[1] + 1])
    scene = scene_for(model, start, white, dark)
    try:
        Reader(model, Optics.of(model, scene), choice, scores=False).start(np.asarray(cube.values[0]).T)
    except UnseenBeltError:
        if belt := find_belt(scene.survey().brightness, choice.bright):
            side, level = "bright" if belt.bright else "dark", float(f"{belt.level:.3g}")
            options = f"{option('belt', side)} {option('background', level)}"
            note(f"The belt was found in the cube. To have the same level in every run, give {options}.")
            return {"background": belt.level, "belt": side}
    return {}


def _played(cube: Cube, chosen: Chosen, stopped: Callable[[], bool]) -> Iterator[Batch]:
    if chosen["rate"] is None:
        return played(cube.values, stopped)
    return played(cube.values, stopped, chosen["rate"], _buffer(chosen, cube.values[0].nbytes))


def _buffer(chosen: Mapping[str, Any], frame_bytes: int) -> int:
    usual = min(chosen["rate"], BUFFER_BYTES / frame_bytes) if chosen["rate"] else PIPE_BYTES / frame_bytes
    return chosen["buffer"] or max(int(usual), 2)
