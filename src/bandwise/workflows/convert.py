"""Any spectra as one tidy table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bandwise.data import InputError, Spectra
from bandwise.io.tables.table import JOINS_COLUMN, SIGNAL_COLUMN
from bandwise.io.writing import check_ending, check_outputs, write_csv
from bandwise.workflows.inputs import Data, data_name, input_files, is_cubes, read_spectra
from bandwise.workflows.options import Options


def convert(data: Data, output: str | Path, **options: Any) -> Spectra:
    """Write spectra as a CSV with one row each, which `read` turns back into the same spectra."""
    chosen, output = Options.parse(options), Path(output)
    check_outputs([output], input_files(data, chosen))
    check_ending(output, ".csv", "the table")
    if is_cubes(data):
        raise InputError(f"{data_name(data)} holds cubes. Make a table of them with `bandwise extract`.")
    spectra = read_spectra(data, chosen)
    stated = {
        SIGNAL_COLUMN: spectra.signal and spectra.signal + " %" * spectra.percent,
        JOINS_COLUMN: " ".join(f"{join:g}" for join in spectra.joins),
    }
    stated = {name: text for name, text in stated.items() if text}
    meta = spectra.meta.rename(columns={name: f"input_{name}" for name in stated}).assign(**stated)
    write_csv(output, replace(spectra, meta=meta).to_frame(), float_format="%.10g")
    return spectra
