"""A job's data, with what the user said about reading it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from bandwise import io
from bandwise.data import Axis, Cube, InputError, Signal, Spectra, option

Data = str | Path | Spectra | Cube | pd.DataFrame

FOR_CUBES = ("mask", "white", "dark", "background", "belt", "min_area", "level")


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
    level: Literal["pixel", "object"] | None = None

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
    def is_cubes(self) -> bool:
        return (
            io.holds_cubes(Path(self.data))
            if isinstance(self.data, str | Path)
            else isinstance(self.data, Cube)
        )

    def files(self) -> list[Path]:
        """What an output must not replace: the data, a folder's contents, and the files named beside it."""
        named = [self.path, self.mask, self.white, self.dark, self.reading.get("labels")]
        inside = self.path.rglob("*") if self.path and self.path.is_dir() else ()
        never_read = (
            ".onnx",
            ".html",
            ".sqlite",
        )  # so that a model can be trained into its data's folder again
        return [*filter(None, named), *(path for path in inside if path.suffix.lower() not in never_read)]

    def spectra(
        self, expect: Axis | None = None, prefer: Signal | None = None, keep_damaged: bool = False
    ) -> Spectra:
        """Of data that is not cubes. The arguments are those of `read`."""
        for name in FOR_CUBES:
            if getattr(self, name) is not None:
                raise InputError(f"{option(name)} is for cubes, but {self.name} holds spectra. Leave it out.")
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
