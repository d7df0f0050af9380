"""Sorting a recorded cube or a stream of raw frames."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import FileIO, RawIOBase
from pathlib import Path
from typing import Any, TextIO

from bandwise.data import Cube, InputError, collect_notes, note
from bandwise.imaging.belt import asked_belt, find_belt
from bandwise.io.cubes import read_cube
from bandwise.io.writing import check_not_another_kind, check_outputs
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.model import Model, load
from bandwise.runtime.sorting import SortedObject, Sorter
from bandwise.runtime.sorting.sources import Batch, note_found, played, streamed
from bandwise.workflows.cubes.sources import find_sources
from bandwise.workflows.options import CubeOptions
from bandwise.workflows.sorting.layout import frame_layout, refuse_layout_options
from bandwise.workflows.sorting.options import SortOptions
from bandwise.workflows.sorting.output import write_objects
from bandwise.workflows.sorting.stopping import StopRequests

BUFFER_BYTES, PIPE_BYTES = 2**27, 2**25
SURVEYED_PIXELS = 2**20  # at the start of a recording, to find the belt's level in


@dataclass(frozen=True, eq=False)
class SortResult:
    figures: dict[str, Any]
    objects: list[SortedObject]  # kept only where no output was given

    def summary(self) -> dict[str, Any]:
        """The object that `sort --json` prints."""
        return self.figures


def sort(
    model: Model | str | Path,
    source: Cube | str | Path | RawIOBase,
    output: str | Path | TextIO | None = None,
    **options: Any,
) -> SortResult:
    """Sort a cube, or raw frames from standard input ("-") or an unbuffered stream, to JSON lines.

    `options` are the command's, such as `white="white.hdr"` or `reject={"decayed": 0.05}`.
    """
    chosen, model = SortOptions.parse(options), load(model)
    with collect_notes() as notes, ExitStack() as stack:
        if str(source) == "-":
            source = _standard_input()
        elif isinstance(source, str | Path):
            source = read_cube(source)
        white, dark = _references(source, chosen)
        if isinstance(output, str | Path):
            output = Path(output)
            files = (file for cube in (source, white, dark) if isinstance(cube, Cube) for file in cube.files)
            check_outputs([output], [model.path, chosen.header, chosen.white, chosen.dark, *files])
            check_not_another_kind(output, ".jsonl", "the stream of objects")
            if (
                isinstance(source, FileIO)
                and output.is_file()
                and os.path.samestat(os.fstat(source.fileno()), output.stat())
            ):
                raise InputError(f"{output} is where the frames come from. Choose another output name.")
        if isinstance(source, Cube):
            refuse_layout_options(chosen, source.name, ("header", "encoder"))
            if chosen.buffer and not chosen.rate:
                raise InputError("A recording waits for the sorter, so --buffer needs --rate as well.")
            like, chosen = source, _with_belt(model, source, white, dark, chosen)
        else:
            like, form = frame_layout(model, white, chosen)
        shared = chosen.model_dump(include={"background", "belt", "min_area", "max_lines", "reject"})
        sorter = Sorter(model, white, dark, like=like, **shared)
        stopped = stack.enter_context(StopRequests())
        if isinstance(source, Cube):
            batches = _played(source, chosen, stopped)
        else:
            buffer = _buffer(chosen, form.record.itemsize)
            batches = streamed(source, form, buffer, bool(chosen.rate), stopped)
        objects, closed = [], False
        if output is None:
            objects = [record for records in sorter.run(batches) for record in records]
        else:
            closed = not write_objects(sorter.run(batches), output, stopped)
        figures = {**sorter.summary(), "interrupted": stopped(), "output_closed": closed}
        _warn(figures, like.values.shape[1])
        return SortResult({**figures, "notes": list(notes)}, objects)


def _warn(figures: dict[str, Any], samples: int) -> None:
    if figures["dropped"]:
        note(
            f"{figures['dropped']:,} lines were dropped, and {figures['objects_with_lost_lines']:,} objects "
            "that lost lines were reported as unknown; others may have passed unseen. Read the output "
            "faster, lower the rate, or train with --line-rate or --bands."
        )
    if figures["widest_object"] == samples:
        note("An object was as wide as the line. If that was the belt, change --background or --belt.")
    elif figures["unknown_objects"] - figures["objects_with_lost_lines"] > max(figures["objects"] / 2, 4):
        note(
            "Most objects are unlike the training data. If they are the same product, check the references and, "
            "for raw frames, --interleave, --dtype and the order of --wavelengths."
        )
    elif figures["lines"] and not figures["objects"]:
        note("No object was found. If there were some, check --background, --belt and --min-area.")


def _standard_input() -> RawIOBase:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError(
            "No frames come on standard input. Pipe them in, or give a cube's path as the source."
        )
    return FileIO(sys.stdin.fileno(), closefd=False)


def _references(source: object, options: SortOptions) -> tuple[Cube | None, Cube | None]:
    white, dark = options.white, options.dark
    if isinstance(source, Cube):
        return find_sources(source, CubeOptions(white=white, dark=dark))[0].open()[1:]
    return read_cube(white) if white else None, read_cube(dark) if dark else None


def _with_belt(
    model: Model, cube: Cube, white: Cube | None, dark: Cube | None, options: SortOptions
) -> SortOptions:
    """A recording can be looked at first, so its belt is found as `predict` finds it, unless it starts empty."""
    level, bright = asked_belt(options.background, options.belt, model.info.background)
    if level is not None:
        return options
    start = replace(cube, values=cube.values[: SURVEYED_PIXELS // cube.values.shape[1] + 1])
    belt = find_belt(scene_for(model, start, white, dark).survey().brightness, bright)
    if belt is None:
        return options
    note_found(belt, "the cube")
    return options.model_copy(update={"background": belt.level, "belt": "bright" if belt.bright else "dark"})


def _played(cube: Cube, options: SortOptions, stopped: Callable[[], bool]) -> Iterator[Batch]:
    if options.rate is None:
        return played(cube.values, stopped)
    return played(cube.values, stopped, options.rate, _buffer(options, cube.values[0].nbytes))


def _buffer(options: SortOptions, frame_bytes: int) -> int:
    usual = min(options.rate, BUFFER_BYTES / frame_bytes) if options.rate else PIPE_BYTES / frame_bytes
    return options.buffer or max(int(usual), 2)
