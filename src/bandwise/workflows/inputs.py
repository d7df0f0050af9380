"""What a job's DATA argument stands for."""

from pathlib import Path
from typing import Any

import pandas as pd

from bandwise import io
from bandwise.data import Axis, Cube, InputError, Spectra
from bandwise.workflows.options import CubeOptions, Options, flag

Data = str | Path | Spectra | Cube | pd.DataFrame


def check_data(data: object) -> None:
    if not isinstance(data, Data):
        raise InputError(
            f"The data must be a path, Spectra, a Cube or a DataFrame, not {type(data).__name__}. For arrays, give "
            "bandwise.Spectra(values, bandwise.Axis(positions, 'nm'), pandas.DataFrame({'label': labels}))."
        )


def is_cubes(data: Data) -> bool:
    check_data(data)
    return io.holds_cubes(Path(data)) if isinstance(data, str | Path) else isinstance(data, Cube)


def read_spectra(data: Any, options: Options, expect: Axis | None = None) -> Spectra:
    """The spectra of data that `is_cubes` has turned down."""
    for name in [*(CubeOptions.model_fields.keys() - Options.model_fields.keys()), "level"]:
        if getattr(options, name, None) is not None:
            raise InputError(f"{flag(name)} is for cubes, but {data_name(data)} holds spectra. Leave it out.")
    if isinstance(data, Spectra) and options.reading:
        raise InputError(
            f"{', '.join(options.reading)} says how to read a file. Give it to bandwise.read instead."
        )
    spectra = data if isinstance(data, Spectra) else io.read(data, expect=expect, **options.reading)
    assert isinstance(spectra, Spectra)
    return spectra


def data_path(data: Data) -> Path | None:
    check_data(data)
    if isinstance(data, pd.DataFrame):
        return None
    return Path(data) if isinstance(data, str | Path) else data.path


def data_name(data: Data) -> str:
    return str(data_path(data) or "the data")


def input_files(data: Data, options: Options) -> list[Path]:
    """The files that an output must not replace: the data, a folder's contents and files in options."""
    path = data_path(data)
    files = [] if path is None else [path, *(path.rglob("*") if path.is_dir() else ())]
    return files + options.files()
