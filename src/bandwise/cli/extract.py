from pathlib import Path
from typing import Annotated, Any

import typer

from bandwise.cli.options import Json, output_option, with_options
from bandwise.cli.output import finish
from bandwise.workflows.cubes.extract_options import ExtractOptions

Captures = Annotated[
    Path, typer.Argument(metavar="CAPTURES", help="A cube, a folder of captures or a capture sheet.")
]
Output = Annotated[Path, output_option("The table to write (.csv). Numbered pictures go beside it.")]


@with_options(ExtractOptions)
def extract(captures: Captures, output: Output, as_json: Json = False, **options: Any) -> None:
    """Turn captures into a table with one spectrum per object.

    Example: bandwise extract trays --labels lab.csv -o nuts.csv
    """
    from bandwise.workflows.extract import extract

    result = extract(captures, output, **options)
    summary = result.summary()
    counts = ", ".join(f"{name}: {summary[name]:,}" for name in ("captures", "objects", "rows"))
    picture = result.written[1]
    lines = [
        f"{counts.capitalize()}. {result.spectra.axis}.",
        f"Table: {output}",
        f"Check the objects in {picture if picture.parent == output.parent else picture.parent}",
    ]
    finish(as_json, summary, lines, result.written, result.failures)
