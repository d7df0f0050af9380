"""What the user can say about a file that is ambiguous. Each is also an option of every command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args, get_type_hints

from bandwise.data import InputError, Signal, option, unknown_name

LayoutOption = Annotated[
    Literal["rows", "columns"] | None, "Whether each spectrum of a table is a row or a column."
]
SheetOption = Annotated[
    str | None, "Which part to read: a worksheet, a variable, or the number of a stacked table."
]
DecimalOption = Annotated[Literal["point", "comma"] | None, "The decimal mark of a text file."]
UnitOption = Annotated[Literal["nm", "um", "cm-1"] | None, "The unit of the band positions."]
SignalOption = Annotated[Signal | None, "What the values are, or which of a file's signals to read."]
LabelsOption = Annotated[Path | str | None, "A sheet of labels, joined on the name of each file or spectrum."]
PatternOption = Annotated[
    str | None, "Make columns from the parts of each name, as in 'Wine_{sample}_{label}_*'."
]
TABLE_OPTIONS = ("layout", "sheet", "decimal")


@dataclass(frozen=True)
class ReadOptions:
    layout: LayoutOption = None
    sheet: SheetOption = None
    decimal: DecimalOption = None
    unit: UnitOption = None
    signal: SignalOption = None
    labels: Annotated[Path | None, get_args(LabelsOption)[1]] = None
    pattern: PatternOption = None

    def __post_init__(self) -> None:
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
