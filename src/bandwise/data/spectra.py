"""A table of spectra."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

import numpy as np

from bandwise.data.arrays import Array, Floats
from bandwise.data.axis import Axis
from bandwise.data.errors import InputError, unknown_name

if TYPE_CHECKING:
    import pandas as pd

Signal = Literal["absorbance", "reflectance", "transmittance", "counts"]
T = TypeVar("T")


class _OnFirstUse(Generic[T]):
    """A field that may be given as a function that makes it. Importing pandas takes longer than most reading."""

    def __init__(self, default: Callable[[], T] | T) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, spectra: Spectra, value: Callable[[], T] | T) -> None:
        vars(spectra)[self.name] = value

    def __get__(self, spectra: Spectra | None, owner: type) -> T:
        if spectra is None:  # as a dataclass asks for the default
            return self.default  # type: ignore[return-value]
        if callable(value := vars(spectra)[self.name]):
            value = vars(spectra)[self.name] = value()
        return value


def _no_columns() -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame()


def _row_for_each(given: Callable[[], pd.DataFrame] | pd.DataFrame, count: int, where: str) -> pd.DataFrame:
    meta = given() if callable(given) else given
    if len(meta.columns) and len(meta) != count:
        raise InputError(f"{where}: {count} spectra, but {len(meta)} rows of other columns.")
    return meta.reset_index(drop=True).reindex(range(count))


@dataclass(frozen=True, eq=False)
class Spectra:
    """Spectra in rows, as stored, with the table's other columns as text in `meta`."""

    values: Floats  # (n, bands); a gap is NaN
    axis: Axis
    meta: _OnFirstUse[pd.DataFrame] = _OnFirstUse(_no_columns)
    signal: Signal | None = None
    percent: bool = False
    joins: tuple[float, ...] = ()  # last position of each detector but the final one
    path: Path | None = None
    places: _OnFirstUse[Array | None] = _OnFirstUse(None)  # where each stands in its file, as "line 7"
    unread: dict[str, str] = field(default_factory=dict)  # by place: why a folder's file is a row of gaps

    def __post_init__(self) -> None:
        values = np.asarray(self.values)
        if values.dtype.kind not in "fiu" or not isinstance(self.axis, Axis):
            raise InputError(
                "Spectra takes an array of numbers, then an Axis such as Axis([970, 1200], 'nm')."
            )
        if values.ndim != 2 or values.shape[1] != len(self.axis):
            raise InputError(
                f"{self.name}: values of shape {values.shape} do not fit {len(self.axis)} bands."
            )
        object.__setattr__(self, "values", values)
        meta = partial(_row_for_each, given := vars(self)["meta"], len(values), self.name)
        object.__setattr__(self, "meta", meta if callable(given) else meta())

    @classmethod
    def without_bands(cls, meta: pd.DataFrame, path: Path | None) -> Spectra:
        """A sheet's columns alone."""
        return cls(np.empty((len(meta), 0)), Axis(np.empty(0)), meta, path=path)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Array | list[int]) -> Spectra:
        rows = np.arange(len(self))[rows]
        places = None if self.places is None else self.places[rows]
        return replace(self, values=self.values[rows], meta=self.meta.iloc[rows], places=places)

    def __repr__(self) -> str:
        return f"Spectra({len(self):,} spectra, {self.axis}, columns {list(self.meta.columns)})"

    @property
    def name(self) -> str:
        return str(self.path) if self.path else "The table"

    def place(self, row: int) -> str:
        return f"spectrum {row + 1}" if self.places is None else str(self.places[row])

    def with_places(self) -> Spectra:
        """With each row's place written down, so that it outlasts a choice of rows."""
        return replace(self, places=np.array([self.place(row) for row in range(len(self))], dtype=object))

    def column(self, name: str) -> Array:
        """A column as text without surrounding spaces; an empty cell is ''."""
        cells = self.meta[find_column(self.meta.columns, name, self.name)]
        return cells.astype("str").fillna("").str.strip().to_numpy(dtype=object)

    def measured(self) -> Floats:
        """The values as models take them: float32, percent as a fraction, detector steps removed."""
        with np.errstate(over="ignore"):
            values = np.array(
                self.values, dtype=np.float32, order="C", copy=self.percent or bool(self.joins) or None
            )
        if self.percent:
            values /= 100
        for join in self.joins:
            after = int(np.searchsorted(self.axis.values, join, side="right"))
            if 2 <= after < len(self.axis):
                expected = 2 * values[:, after - 1] - values[:, after - 2]
                values[:, after:] += (expected - values[:, after])[:, None]
        return values

    def converted_to(self, signal: Signal | None) -> Spectra:
        """Reflectance as absorbance, log10(1/R), or the reverse. Any other pair stays as it is."""
        if {self.signal, signal} != {"absorbance", "reflectance"}:
            return self
        with np.errstate(all="ignore"):
            values = -np.log10(self.measured()) if signal == "absorbance" else 10 ** -self.measured()
        return replace(self, values=values, signal=signal, percent=False, joins=())

    def to_frame(self) -> pd.DataFrame:
        """The other columns, then one column per band."""
        import pandas as pd

        return pd.concat([self.meta, pd.DataFrame(self.values, columns=self.axis.headers())], axis=1)


def find_column(columns: Iterable[str], name: str, where: object) -> str:
    """The column of that name, whatever its letter case or surrounding spaces."""
    known = list(columns)
    if name in known:
        return name
    alike = [column for column in known if str(column).strip().casefold() == name.strip().casefold()]
    if len(alike) != 1:
        raise unknown_name("column", name, map(str, known), where)
    return alike[0]
