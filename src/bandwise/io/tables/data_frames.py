"""Files that hold a data frame: Parquet, and R's .rds and .RData."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bandwise.data import Axis, InputError, check_limit, listing, option, unknown_name
from bandwise.io.options import ReadOptions
from bandwise.io.stored import NoSpectraError, Stored, reading_as
from bandwise.io.tables.frame import read_frame


def read_frame_file(path: Path, options: ReadOptions, expect: Axis | None) -> Stored:
    if path.suffix.lower() == ".parquet":
        return read_frame(_parquet_frame(path), options, expect, str(path))
    return read_frame(_r_frame(path, options.sheet), replace(options, sheet=None), expect, str(path))


def _parquet_frame(path: Path) -> pd.DataFrame:
    from pyarrow.parquet import read_metadata

    with reading_as("a Parquet file", path):
        size = read_metadata(path)
        check_limit("rows", size.num_rows, path)
        check_limit("values in memory", size.num_rows * size.num_columns, path)
        return pd.read_parquet(path)


def _r_frame(path: Path, wanted: str | None) -> pd.DataFrame:
    """The file's one data frame or matrix, or the wanted one."""
    import rdata

    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "data.frame": _data_frame, "Date": _dates}
    with (
        reading_as("an R data file", path),
        warnings.catch_warnings(action="ignore"),
    ):  # of classes such as AsIs
        parsed = rdata.parser.parse_file(path, extension=path.suffix.lower())
        frames = dict(_frames(path.stem, rdata.conversion.convert(parsed, classes)))
    if wanted is not None:
        if wanted not in frames:
            raise unknown_name("data frame", wanted, frames, path)
        return frames[wanted]
    if not frames:
        raise NoSpectraError(
            f"{path} holds no data frame or matrix. In R, save one with saveRDS or write.csv."
        )
    largest = max(frame.size for frame in frames.values())
    rivals = [name for name, frame in frames.items() if 4 * frame.size >= largest]
    if len(rivals) > 1:
        raise InputError(
            f"{path} holds several tables: {listing(rivals)}. Choose one with {option('sheet')}.", rivals
        )
    return frames[rivals[0]]


def _frames(name: str, value: Any) -> Iterator[tuple[str, pd.DataFrame]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _frames(str(key), item)
    elif getattr(value, "ndim", 0) == 2:
        yield name, value if isinstance(value, pd.DataFrame) else _matrix(value)


def _data_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    """Chemometrics packages keep all the bands in one column that is a matrix, which rdata cannot convert."""
    parts, largest = [], max(columns, key=lambda name: np.size(columns[name]), default=None)
    for name, cells in columns.items():
        if getattr(cells, "ndim", 1) == 2:
            part = (cells if isinstance(cells, pd.DataFrame) else _matrix(cells)).reset_index(drop=True)
            parts.append(part if name == largest else part.add_prefix(f"{name}."))
        else:
            plain = cells if isinstance(cells, pd.Categorical) else np.ma.asarray(cells).tolist()
            parts.append(pd.Series(plain, name=str(name)).convert_dtypes().to_frame())
    frame, names = pd.concat(parts, axis=1), np.asarray(attributes["row.names"])
    return frame.set_axis(names) if names.dtype.kind in "UO" else frame


def _dates(days: Any, attributes: Mapping[str, Any]) -> Any:
    return pd.to_datetime(np.ma.filled(days.astype(float), np.nan), unit="D").strftime("%Y-%m-%d").to_numpy()


def _matrix(matrix: Any) -> pd.DataFrame:
    """rdata gives one with dimnames as an xarray. Without them, the columns are numbered as R prints them."""
    if hasattr(matrix, "to_pandas"):
        frame: pd.DataFrame = matrix.to_pandas().rename_axis(index=None, columns=None)
    else:
        frame = pd.DataFrame(matrix)
    numbered = isinstance(frame.columns, pd.RangeIndex)
    return (
        frame.set_axis([f"V{column + 1}" for column in range(frame.shape[1])], axis=1) if numbered else frame
    )
