import dataclasses
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from bandwise.cli.options import Json, ModelArgument, output_option, with_options
from bandwise.cli.output import finish
from bandwise.data import InputError, listing
from bandwise.io.options import ReadOptions
from bandwise.workflows.sorting.options import SortOptions

Source = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A recorded cube, or - for raw frames on standard input.")
]
Output = Annotated[Path | None, output_option("One JSON line per object. Default: standard output.")]
_FOR_TABLES = tuple(
    field.name for field in dataclasses.fields(ReadOptions) if field.name not in SortOptions.model_fields
)


@with_options(SortOptions, without=_FOR_TABLES)
def sort(
    model: ModelArgument, source: Source, output: Output = None, as_json: Json = False, **options: Any
) -> None:
    """Judge each object on a belt as soon as it has passed the camera.

    Example: bandwise sort nuts.onnx belt.hdr --white white.hdr --dark dark.hdr --reject decayed=5%
    """
    if as_json and output is None:
        raise InputError("--json keeps standard output for the summary. Give -o FILE for the objects.")
    from bandwise.workflows.sort import sort

    summary = sort(model, source, output or sys.stdout, **options).summary()
    counts = [f"{name} ({count:,})" for name, count in summary["counts"].items()]
    counts.append(f"unknown ({summary['unknown_objects']:,})")
    lines = [
        f"{summary['objects']:,} objects: {listing(counts, 30)}.",
        f"{summary['lines']:,} lines at {summary['lines_per_second']:,.0f} a second, {summary['dropped']:,} dropped.",
    ]
    if output:
        finish(as_json, summary, [*lines, f"Wrote {output}"])
        return
    print(*lines, sep="\n", file=sys.stderr)
    if summary["output_closed"]:  # or Python would try to write the rest as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
