"""The command that sorts a belt."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import bandwise
from bandwise.cli.options import Json, ModelArgument, output_option
from bandwise.cli.output import finish, tally
from bandwise.data import InputError, counted

Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A recorded cube, or - for raw frames on standard input.")
]
Output = Annotated[Path | None, output_option("One JSON line per object. Default: standard output.")]


def sort(
    model: ModelArgument, source: Source, output: Output = None, as_json: Json = False, **options: Any
) -> None:
    """Judge each object on a belt as soon as it has passed the camera.

    Example: bandwise sort nuts.onnx belt.hdr --white white.hdr --dark dark.hdr --reject decayed=5%
    """
    if as_json and output is None:
        raise InputError("--json keeps standard output for the summary. Give -o FILE for the objects.")
    summary = bandwise.sort(model, source, output or sys.stdout, **options).summary()
    found = tally(summary["counts"], ("unknown", summary["unknown_objects"]))
    lines = [
        f"{counted(summary['objects'], 'object')}: {found}. {summary['rejected']:,} rejected.",
        f"{summary['lines']:,} lines at {summary['lines_per_second']:,.0f} a second, {summary['dropped']:,} dropped.",
    ]
    if output:
        finish(as_json, summary, [*lines, f"Wrote {output}"], [output])
        return
    print(*lines, sep="\n", file=sys.stderr)
    if summary["output_closed"]:  # or Python would try to write the rest as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
