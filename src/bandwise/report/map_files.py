"""The files that a class map is written to."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bandwise.data import Axis, Cube, InputError
from bandwise.datasets.captures import Source
from bandwise.io.cubes import envi_files, write_envi, write_envi_classification
from bandwise.io.own_files import marked
from bandwise.io.writing import replacing_together
from bandwise.report.maps import indexed_map, legend_picture, map_colours, png
from bandwise.runtime.cube_objects import MappedScene


@dataclass(frozen=True)
class MapFiles:
    """A map (.png or .hdr), with its confidence map and legend picture beside it."""

    map: Path

    @property
    def is_envi(self) -> bool:
        return self.map.suffix.lower() == ".hdr"

    @property
    def confidence(self) -> Path:
        return self.map.with_stem(f"{self.map.stem}-confidence")

    @property
    def legend(self) -> Path:
        return self.map.with_name(f"{self.map.stem}-legend.png")

    def paths(self) -> list[Path]:
        if self.is_envi:
            return [*envi_files(self.map), *envi_files(self.confidence), self.legend]
        return [self.map, self.confidence, self.legend]

    def write(self, mapped: MappedScene, table: pd.DataFrame) -> None:
        found = mapped.map
        pictures = {self.legend: png(legend_picture(found, mapped.objects, table))}
        if not self.is_envi:
            pictures[self.map] = png(indexed_map(found))
            pictures[self.confidence] = png((255 * found.confidence + 0.5).astype(np.uint8))
        with replacing_together(*pictures) as partials:
            for partial, content in zip(partials, pictures.values(), strict=True):
                partial.write_bytes(marked(content))
            if self.is_envi:
                colours, names = map_colours(found), found.names
                write_envi(self.confidence, Cube(found.confidence[:, :, None], Axis.numbered(1)), "bsq")
                listed = [names.get(value, f"unused {value}") for value in range(len(colours))]
                write_envi_classification(self.map, found.labels, listed, colours)


@dataclass(frozen=True)
class OutputPlan:
    """What -o stands for: a map, a table alone, or a folder."""

    output: Path
    several: bool

    def __post_init__(self) -> None:
        if self.ending not in {"", ".png", ".hdr", ".csv"}:
            raise InputError(
                f"{self.output}: for cubes, name a map (.png, or .hdr for ENVI), a table of objects (.csv) "
                "or a folder."
            )

    @property
    def ending(self) -> str:
        return "" if self.output.is_dir() else self.output.suffix.lower()

    @property
    def table(self) -> Path:
        if not self.ending:
            return self.output / "objects.csv"
        return (
            self.output if self.ending == ".csv" else self.output.with_name(f"{self.output.stem}-objects.csv")
        )

    def maps(self, source: Source) -> MapFiles | None:
        if self.ending == ".csv":
            return None
        if not self.ending:
            return MapFiles(self.output / f"{source.file_name}-map.png")
        return MapFiles(
            self.output.with_stem(f"{self.output.stem}-{source.file_name}") if self.several else self.output
        )
