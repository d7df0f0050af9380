"""The files that a map is written to."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from PIL.Image import Image, fromarray

from bandwise.data import Axis, Cube, InputError
from bandwise.datasets.captures import Source
from bandwise.imaging.objects import Objects
from bandwise.io.cubes import envi_files, write_envi, write_envi_classification
from bandwise.io.own_files import MAP_DESCRIPTION, marked
from bandwise.io.writing import replacing_together
from bandwise.report.maps import (
    indexed_map,
    legend_picture,
    map_colours,
    png,
    value_legend_picture,
    value_picture,
)
from bandwise.runtime.cube_map import ClassMap, ValueMap


@dataclass(frozen=True)
class MapFiles:
    """A map (.png or .hdr), with its legend picture beside it, and for classes a confidence map."""

    map: Path
    of_classes: bool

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
        maps = [self.map, self.confidence] if self.of_classes else [self.map]
        return [*(chain.from_iterable(map(envi_files, maps)) if self.is_envi else maps), self.legend]

    def write(self, found: ClassMap | ValueMap, objects: Objects, table: pd.DataFrame) -> None:
        pictures = self._pictures(found, objects, table)
        with replacing_together(*pictures) as partials:
            for partial, picture in zip(partials, pictures.values(), strict=True):
                partial.write_bytes(marked(png(picture)))
            if self.is_envi:
                self._write_envi(found)

    def _pictures(
        self, found: ClassMap | ValueMap, objects: Objects, table: pd.DataFrame
    ) -> dict[Path, Image]:
        if isinstance(found, ValueMap):
            legend = {self.legend: value_legend_picture(found, objects, table)}
            return legend if self.is_envi else legend | {self.map: value_picture(found)}
        legend = {self.legend: legend_picture(found, objects, table)}
        if self.is_envi:
            return legend
        confidence = fromarray((255 * found.confidence + 0.5).astype(np.uint8))
        return legend | {self.map: indexed_map(found), self.confidence: confidence}

    def _write_envi(self, found: ClassMap | ValueMap) -> None:
        if isinstance(found, ValueMap):
            names = [one.name for one in found.quantities]
            write_envi(self.map, Cube(found.values, Axis.numbered(len(names))), "bsq", MAP_DESCRIPTION, names)
            return
        write_envi(self.confidence, Cube(found.confidence[:, :, None], Axis.numbered(1)), "bsq")
        colours = map_colours(found)
        listed = [found.names.get(value, f"unused {value}") for value in range(len(colours))]
        write_envi_classification(self.map, found.labels, listed, colours)


@dataclass(frozen=True)
class OutputPlan:
    """What -o stands for: a map, a table alone, or a folder."""

    output: Path
    several: bool
    of_classes: bool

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
            return MapFiles(self.output / f"{source.file_name}-map.png", self.of_classes)
        own = self.output.with_stem(f"{self.output.stem}-{source.file_name}")
        return MapFiles(own if self.several else self.output, self.of_classes)
