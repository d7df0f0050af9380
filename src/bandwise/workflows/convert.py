"""Any spectra as one tidy table."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from bandwise.data import InputError, Spectra
from bandwise.datasets.inputs import Data
from bandwise.io.tables.table import JOINS_COLUMN, SIGNAL_COLUMN
from bandwise.io.writing import check_ending, check_outputs, write_csv
from bandwise.workflows.keywords import Chosen, spelled_out
from bandwise.workflows.options import ReadingOptions


@spelled_out
def convert(data: Data, output: str | Path, **options: Unpack[ReadingOptions]) -> Spectra:
    """Write spectra as a CSV with one row each, which `read` turns back into the same spectra.

    Example:
        >>> bandwise.convert("scans", "table.csv", labels="labels.xlsx")

    Args:
        data: A table, an instrument's file or a folder of them.
        output: The CSV to write.
    """
    given, output = Chosen(ReadingOptions, options).input(data), Path(output)
    check_outputs([output], given.files())
    check_ending(output, ".csv", "the table")
    if given.is_cubes:
        raise InputError(f"{given.name} holds cubes. Make a table of them with `bandwise extract`.")
    spectra = given.spectra()
    stated = {
        SIGNAL_COLUMN: spectra.signal and spectra.signal + " %" * spectra.percent,
        JOINS_COLUMN: " ".join(f"{join:g}" for join in spectra.joins),
    }
    stated = {name: text for name, text in stated.items() if text}
    meta = spectra.meta.rename(columns={name: f"input_{name}" for name in stated}).assign(**stated)
    write_csv(output, replace(spectra, meta=meta).to_frame(), float_format="%.10g")
    return spectra
