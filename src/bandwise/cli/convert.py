from pathlib import Path
from typing import Annotated, Any

import typer

from bandwise.cli.options import Json, output_option, with_options
from bandwise.cli.output import finish
from bandwise.data import counted


@with_options()
def convert(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table, an instrument's file or a folder.")],
    output: Annotated[Path, output_option("The CSV to write.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write any spectra as one tidy table.

    Each spectrum becomes a row: its labels and other columns first, then one column per band.

    Example: bandwise convert scans --labels labels.xlsx -o table.csv
    """
    from bandwise.workflows.convert import convert

    spectra = convert(data, output, **options)
    summary = {
        "spectra": len(spectra),
        "bands": len(spectra.axis),
        "unit": spectra.axis.unit,
        "signal": spectra.signal,
        "columns": list(spectra.meta.columns),
    }
    count = counted(len(spectra), "spectrum", "spectra")
    finish(as_json, summary, [f"Wrote {output}: {count} of {spectra.axis}."], [output])
