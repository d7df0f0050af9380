"""What the user can say about a file that is ambiguous. Each field is also an option of every command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args, get_type_hints

from bandwise.data import InputError, Signal, option, unknown_name

TABLE_OPTIONS = ("layout", "sheet", "decimal")

Layout = Literal["rows", "columns"]
DecimalMark = Literal["point", "comma"]
BandUnit = Literal["nm", "um", "cm-1"]


@dataclass(frozen=True)
class ReadOptions:
    layout: Annotated[Layout | None, "Whether each spectrum of a table is a row or a column."] = None
    sheet: Annotated[
        str | None, "Which part to read: a worksheet, a MATLAB variable, or the number of a stacked table."
    ] = None
    decimal: Annotated[DecimalMark | None, "The decimal mark of a text file."] = None
    unit: Annotated[BandUnit | None, "The unit of the band positions."] = None
    signal: Annotated[Signal | None, "What the values are, or which of a file's signals to read."] = None
    labels: Annotated[Path | None, "A sheet of labels, joined on the name of each file or spectrum."] = None
    pattern: Annotated[
        str | None, "Make columns from the parts of each name, as in 'Wine_{sample}_{label}_*'."
    ] = None

    def __post_init__(self) -> None:
        if self.labels is not None:
            object.__setattr__(self, "labels", Path(self.labels))
        for name in ("layout", "decimal", "unit", "signal"):
            if (value := getattr(self, name)) is not None:
                choices = get_args(get_args(get_type_hints(ReadOptions)[name])[0])
                if value not in choices:
                    raise unknown_name(name, str(value), choices)


def refuse_for_cubes(given: list[str], where: object) -> None:
    if given:
        raise InputError(
            f"{option(given[0])} is for files of spectra, but {where} holds images. Leave it out."
        )
