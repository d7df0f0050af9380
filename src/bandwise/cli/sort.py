"""The commands that sort a belt and record its camera."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import bandwise
from bandwise.cli.options import Json, output_option
from bandwise.cli.output import finish, tally
from bandwise.data import InputError, counted

ModelArgument = Annotated[Path | None, typer.Argument(metavar="MODEL", help="A model file (.onnx).")]
Source = Annotated[
    str | None,
    typer.Argument(
        metavar="SOURCE",
        help="A recorded cube, camera: for a GenICam camera, or - for frames on standard input.",
    ),
]
CameraArgument = Annotated[
    str | None,
    typer.Argument(metavar="SOURCE", help="camera: for the first one that is found, or camera:NAME."),
]
Output = Annotated[Path | None, output_option("One JSON line per object. Default: standard output.")]


def sort(
    model: ModelArgument = None,
    source: Source = None,
    output: Output = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Judge each object on a belt as soon as it has passed the camera.

    Example: bandwise sort nuts.onnx belt.hdr --white white.hdr --dark dark.hdr --reject decayed=5%
    """
    from bandwise.workflows.line_options import with_config
    from bandwise.workflows.sort import SortOptions

    output = output or with_config(SortOptions, options).get("output")
    if as_json and output is None:
        raise InputError("--json keeps standard output for the summary. Give -o FILE for the objects.")
    summary = bandwise.sort(model, source, output or sys.stdout, **options).summary()
    found = tally(summary["counts"], ("unknown", summary["unknown_objects"]))
    lines = [
        f"{counted(summary['objects'], 'object')}: {found}. {summary['rejected']:,} rejected.",
        f"{summary['lines']:,} lines at {summary['lines_per_second']:,.0f} a second, {summary['dropped']:,} dropped.",
    ]
    if valves := summary.get("valves"):
        lines.append(
            f"The valves ejected {valves['ejected']:,}, {valves['late_objects']:,} of them as too late."
        )
    if output:
        finish(as_json, summary, [*lines, f"Wrote {output}"], [output])
        return
    print(*lines, sep="\n", file=sys.stderr)
    if summary["output_closed"]:  # or Python would try to write the rest as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def record(
    output: Annotated[Path, output_option("The ENVI header to write (.hdr).")],
    source: CameraArgument = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Save a camera's frames as a reference, or as a capture to train on.

    Example: bandwise record camera: -o white.hdr --lines 100 --exposure 400 --header makers.hdr
    """
    result = bandwise.record(output, source, **options)
    said = f"Recorded {counted(result.lines, 'line')}, with a peak at {result.peak:.0%} of full scale."
    finish(as_json, result.summary(), [said, f"Wrote {output}"], result.files)
