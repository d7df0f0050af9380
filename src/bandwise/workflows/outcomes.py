"""What `evaluate` scores, whether the data is a table or cubes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from bandwise.data import Array, Grouping
from bandwise.runtime.verdicts import Verdicts

if TYPE_CHECKING:
    from bandwise.validation.detection import DetectionCurve


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The model's verdicts beside the truth, one entry per labelled spectrum, pixel or object."""

    labels: Array | pd.Categorical  # as written; `evaluate` applies the model's merges
    verdicts: Verdicts
    grouping: Grouping
    detection: "DetectionCurve | None" = None
