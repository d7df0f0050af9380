"""Where a capture's objects are: under a mask, or wherever they stand out from the belt."""

from dataclasses import dataclass

import pandas as pd

from bandwise.data import Array
from bandwise.imaging.belt import asked_belt
from bandwise.imaging.objects import Objects, find_objects
from bandwise.imaging.scene import Survey
from bandwise.io.cubes import Mask
from bandwise.runtime.model import rename_clashes
from bandwise.workflows.cubes.sources import Source
from bandwise.workflows.options import CubeOptions


@dataclass(frozen=True, eq=False)
class Locator:
    options: CubeOptions
    drawn: Array | None = None  # 0 outside the regions that the user gave
    trained_level: float | None = None  # the model's own --background

    @property
    def level(self) -> float | None:
        return self._asked()[0]

    def __call__(self, survey: Survey) -> Objects:
        if self.drawn is not None:
            return Objects.drawn(self.drawn, survey.good)
        return find_objects(survey, *self._asked(), self.options.min_area)

    def _asked(self) -> tuple[float | None, bool | None]:
        return asked_belt(self.options.background, self.options.belt, self.trained_level)

    def coverage(self, objects: Objects) -> float | None:
        """The objects' share of the image, where they were found unaided."""
        return float((objects.regions > 0).mean()) if self.drawn is None and self.level is None else None


def object_table(source: Source, objects: Objects, mask: Mask | None) -> pd.DataFrame:
    """Each object's capture, number, position and area, and its class in the mask."""
    table = objects.table()
    table.insert(0, "capture", source.name)
    if mask is not None:
        table["mask_class"] = [mask.names[value] for value in objects.values_in(mask.labels)]
    return table


def with_sheet_columns(table: pd.DataFrame, source: Source) -> pd.DataFrame:
    """The sheet's cells for this capture, on each of its rows."""
    cells = pd.DataFrame(source.meta, index=table.index)
    return table.join(rename_clashes(cells, list(table.columns)))
