"""A job's data, with what the user said about reading it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from bandwise import io
from bandwise.data import Array, Axis, Cube, InputError, Signal, Spectra, listing, option
from bandwise.datasets.row_rules import PLACE, chosen_rows, lists_among, relabelled
from bandwise.io.combining import combine
from bandwise.io.stored import Stored
from bandwise.runtime.metadata import RowEdits

Data = str | Path | Spectra | Cube | pd.DataFrame

FOR_CUBES = ("mask", "white", "dark", "background", "belt", "min_area", "level", "wavelengths")


@dataclass(frozen=True, eq=False)
class Input:
    data: Data
    reading: dict[str, Any] = field(default_factory=dict)  # keywords of `read`
    group: str | None = None
    exact_labels: bool = False
    mask: Path | None = None
    white: Path | None = None
    dark: Path | None = None
    background: float | None = None
    belt: Literal["dark", "bright"] | None = None
    min_area: int | None = None
    white_strip: str | None = None
    level: Literal["pixel", "object"] | None = None
    where: Sequence[str] = ()  # rules that choose rows or captures
    exclude: Sequence[str] = ()
    relabel: Path | None = None  # a list of rows with new cells
    edits: RowEdits | None = None  # those of a model's training, to be made again
    more: Sequence[Data] = ()  # further data, to be read alike and joined to the first
    wavelengths: str | None = None  # for cubes that have none
    genuine: str | None = None  # the class of captures that have neither masks nor labels

    def __post_init__(self) -> None:
        if not isinstance(self.data, Data):
            raise InputError(
                f"The data must be a path, Spectra, a Cube or a DataFrame, not {type(self.data).__name__}. "
                "For arrays, give "
                "bandwise.Spectra(values, bandwise.Axis(positions, 'nm'), pandas.DataFrame({'label': labels}))."
            )

    @property
    def path(self) -> Path | None:
        if isinstance(self.data, pd.DataFrame):
            return None
        return Path(self.data) if isinstance(self.data, str | Path) else self.data.path

    @property
    def name(self) -> str:
        return str(self.path or "the data")

    @property
    def parts(self) -> list["Input"]:
        return [replace(self, data=data, more=()) for data in (self.data, *self.more)]

    @property
    def is_cubes(self) -> bool:
        kinds = {
            io.holds_cubes(Path(data)) if isinstance(data, str | Path) else isinstance(data, Cube)
            for data in (self.data, *self.more)
        }
        if len(kinds) > 1:
            raise InputError(
                "Some of the inputs hold cubes and some spectra. Make a table of the cubes with `extract`."
            )
        return True in kinds

    def named_files(self) -> list[Path]:
        named = [
            *(part.path for part in self.parts),
            self.mask,
            self.white,
            self.dark,
            self.relabel,
            self.reading.get("labels"),
        ]
        return [*filter(None, named), *lists_among([*self.where, *self.exclude])]

    def files(self) -> list[Path]:
        """What an output must not replace: the data, a folder's contents, and the files named beside it."""
        folders = [part.path for part in self.parts if part.path and part.path.is_dir()]
        return [*self.named_files(), *(file for folder in folders for file in folder.rglob("*"))]

    def spectra(
        self, expect: Axis | None = None, prefer: Signal | None = None, keep_damaged: bool = False
    ) -> Spectra:
        """Of data that is not cubes. The arguments are those of `read`."""
        spectra = self.as_read(expect, prefer, keep_damaged)
        if not self.has_rules:
            return spectra
        spectra, kept = self.by_rules(spectra)
        spectra = spectra[kept]
        left = set(map(spectra.place, range(len(spectra))))
        return replace(spectra, unread={place: why for place, why in spectra.unread.items() if place in left})

    def as_read(
        self, expect: Axis | None = None, prefer: Signal | None = None, keep_damaged: bool = False
    ) -> Spectra:
        """Before any row is relabelled or left out."""
        for name in FOR_CUBES:
            if getattr(self, name) is not None:
                raise InputError(f"{option(name)} is for cubes, but {self.name} holds spectra. Leave it out.")
        tables = [part._read(expect, prefer, keep_damaged) for part in self.parts]
        return _joined(tables) if self.more else tables[0]

    @property
    def has_rules(self) -> bool:
        return bool(self.where or self.exclude or self.relabel)

    def by_rules(self, spectra: Spectra) -> tuple[Spectra, Array]:
        """The table relabelled, and which of its rows are kept."""
        spectra = spectra.with_places()
        columns = spectra.meta if PLACE in spectra.meta else spectra.meta.assign(**{PLACE: spectra.places})
        if self.relabel:
            columns = relabelled(columns, self.relabel, spectra.name)
            spectra = replace(spectra, meta=columns[spectra.meta.columns])
        if self.where or self.exclude:
            return spectra, chosen_rows(columns, self.where, self.exclude, spectra.name)
        return spectra, np.ones(len(spectra), bool)

    def _read(self, expect: Axis | None, prefer: Signal | None, keep_damaged: bool) -> Spectra:
        if isinstance(self.data, Spectra):
            if self.reading:
                raise InputError(
                    f"{', '.join(self.reading)} says how to read a file. Give it to bandwise.read instead."
                )
            return self.data
        assert not isinstance(self.data, Cube)
        spectra = io.read(self.data, expect=expect, prefer=prefer, keep_damaged=keep_damaged, **self.reading)
        assert isinstance(spectra, Spectra)
        return spectra


def _joined(tables: list[Spectra]) -> Spectra:
    """On the range that all share, with a column `input` that names each row's table."""
    names = [str(table.path or f"table {number}") for number, table in enumerate(tables, 1)]
    if len(set(names)) < len(names):
        raise InputError(f"{max(names, key=names.count)} is given twice. Name each input once.")
    signal = next((table.signal for table in tables if table.signal), None)
    parts = []
    for name, given in zip(names, tables, strict=True):
        table = given.converted_to(signal).with_places()
        meta = {"input": [name] * len(table)} | {
            str(title): list(table.column(str(title))) for title in table.meta
        }
        places = [table.place(row) for row in range(len(table))]
        axis = table.axis
        parts.append(
            Stored(
                table.values, axis.values, axis.unit, meta, table.signal, table.percent, table.joins, places
            )
        )
    return combine(parts, names, listing(names, 3)).to_spectra(tables[0].path)
