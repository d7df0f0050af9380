"""A grade for each object, from its share of one class."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from bandwise.data import InputError
from bandwise.runtime.model import Model
from bandwise.runtime.verdicts import UNKNOWN
from bandwise.workflows.labels import find_class
from bandwise.workflows.options import PredictOptions, parse_share

GRADES = ("sound", "slight", "moderate", "severe")


@dataclass(frozen=True)
class Grading:
    positive: str
    limits: tuple[float, ...]  # the shares at which the grades after the first begin

    @classmethod
    def asked(cls, model: Model, options: PredictOptions) -> "Grading | None":
        if options.grade is None:
            if "grade_limits" in options.model_fields_set:
                raise InputError(
                    "--grade-limits needs the class whose share is graded. Name it with --grade CLASS."
                )
            return None
        if model.info.level == "object":
            raise InputError(
                f"--grade counts pixels, but {model.name} judges whole objects. Train on masks, or leave it out."
            )
        return cls(
            find_class(options.grade, model.classes, f"--grade: {model.name}"),
            parse_limits(options.grade_limits),
        )

    def added_to(self, table: pd.DataFrame) -> pd.DataFrame:
        """An object table with a `grade` column. An unknown object is not graded."""
        grades = np.array(GRADES)[np.searchsorted(self.limits, table[f"share_{self.positive}"], side="right")]
        return table.assign(grade=np.where(table["is_unknown"], UNKNOWN, grades))


def parse_limits(text: str) -> tuple[float, ...]:
    try:
        limits = tuple(map(parse_share, text.split(",")))
    except ValueError:
        limits = ()
    if len(limits) != len(GRADES) - 1 or not all(
        low < high for low, high in pairwise((0, *limits, 1.000001))
    ):
        raise InputError(
            f"--grade-limits {text}: give three rising shares between 0 and 1, at which slight, moderate and "
            "severe begin, as in 0.02,0.1,0.3."
        )
    return limits
