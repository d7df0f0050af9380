"""Sorting a recorded cube or a stream of raw frames."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import FileIO, RawIOBase
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO, Unpack

import numpy as np
from pydantic import Field

from bandwise.data import Cube, InputError, collect_notes, note, option
from bandwise.datasets.captures import find_sources
from bandwise.datasets.inputs import Input
from bandwise.imaging.belt import find_belt
from bandwise.io.cubes import read_cube
from bandwise.io.writing import check_not_another_kind, check_not_inputs
from bandwise.line.layout import StatedLayout, frame_layout
from bandwise.line.object_log import StopRequests, check_log, write_objects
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
from bandwise.workflows.options import BeltOptions, Commas, JudgingOptions

BUFFER_BYTES, PIPE_BYTES = 2**27, 2**25
SURVEYED_PIXELS = 2**20  # at the start of a recording, to find the belt's level in


class SortOptions(BeltOptions, JudgingOptions, total=False):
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
        str | Sequence[float] | None, Commas, "For standard input: the frames' bands, such as 970,1210,1450."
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
    model: Model | str | Path,
    source: Cube | str | Path | RawIOBase,
    output: str | Path | TextIO | None = None,
    **options: Unpack[SortOptions],
) -> SortResult:
    """Judge each object on a belt as soon as it has passed the camera.

    Example:
        >>> bandwise.sort("nuts.onnx", "belt.hdr", white="white.hdr", reject={"decayed": 0.05}).objects

    Args:
        model: A `Model`, or its file.
        source: A recorded cube, "-" for raw frames on standard input, or an unbuffered stream of them.
        output: A file or text stream for one JSON line per object. Without it, the result keeps the objects.
    """
    chosen, model = Chosen(SortOptions, options), load(model)
    with collect_notes() as notes, ExitStack() as stack:
        if str(source) == "-":
            source = _standard_input()
        elif isinstance(source, str | Path):
            source = read_cube(source)
        white, dark = _references(source, chosen)
        if isinstance(output, str | Path):
            output = Path(output)
            files = (file for cube in (source, white, dark) if isinstance(cube, Cube) for file in cube.files)
            check_not_inputs(
                [output], [model.path, chosen["header"], chosen["white"], chosen["dark"], *files]
            )
            check_not_another_kind(output, ".jsonl", "the stream of objects")
            if (
                isinstance(source, FileIO)
                and output.is_file()
                and os.path.samestat(os.fstat(source.fileno()), output.stat())
            ):
                raise InputError(f"{output} is where the frames come from. Choose another output name.")
            check_log(output)
        if isinstance(source, Cube):
            chosen.fill(StatedLayout).refuse(source.name, ("header", "encoder"))
            if chosen["buffer"] and not chosen["rate"]:
                raise InputError(
                    f"A recording waits for the sorter, so {option('buffer')} needs {option('rate')} as well."
                )
            like = source
            chosen.update(_belt_in(model, source, white, dark, chosen))
        else:
            like, form = frame_layout(model, white, chosen.fill(StatedLayout))
        names = "background", "belt", "min_area", "max_lines", *JudgingOptions.__annotations__
        shared = {name: chosen[name] for name in names}
        sorter = Sorter(model, white, dark, like=like, **shared)
        stopped = stack.enter_context(StopRequests())
        if isinstance(source, Cube):
            batches = _played(source, chosen, stopped)
        else:
            buffer = _buffer(chosen, form.record.itemsize)
            batches = streamed(source, form, buffer, bool(chosen["rate"]), stopped)
        objects, closed = [], False
        if output is None:
            objects = [dict(record) for records in sorter.run(batches) for record in records]
        else:
            closed = not write_objects(sorter.run(batches), output, stopped)
        figures = {**sorter.summary(), "interrupted": stopped(), "output_closed": closed}
        _warn(figures, like.values.shape[1])
        return SortResult({**figures, "notes": list(notes)}, objects)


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


def _buffer(chosen: Chosen, frame_bytes: int) -> int:
    usual = min(chosen["rate"], BUFFER_BYTES / frame_bytes) if chosen["rate"] else PIPE_BYTES / frame_bytes
    return chosen["buffer"] or max(int(usual), 2)
