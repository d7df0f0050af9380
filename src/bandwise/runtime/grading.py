"""A grade for each object, from its share of one class."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

from bandwise.data import InputError, option
from bandwise.data.labels import find_class
from bandwise.data.wording import parse_share
from bandwise.runtime.model import Model

GRADES = ("sound", "slight", "moderate", "severe")
USUAL_LIMITS = "0.02,0.1,0.3"


@dataclass(frozen=True)
class Grading:
    positive: str
    limits: tuple[float, ...]  # the shares at which the grades after the first begin

    @classmethod
    def asked(cls, model: Model, grade: str | None, limits: str) -> "Grading | None":
        if grade is None:
            if limits != USUAL_LIMITS:
                raise InputError(
                    f"{option('grade_limits')} needs the class whose share is graded. "
                    f"Name it with {option('grade', 'CLASS')}."
                )
            return None
        if model.info.level == "object":
            raise InputError(
                f"{option('grade')} counts pixels, but {model.name} judges whole objects. "
                "Train on masks, or leave it out."
            )
        return cls(
            find_class(grade, model.classes, f"{option('grade')}: {model.name}"),
            parse_limits(limits),
        )

    def grade(self, share: float) -> str:
        return GRADES[bisect_right(self.limits, share)]


def parse_limits(text: str) -> tuple[float, ...]:
    try:
        limits = tuple(map(parse_share, text.split(",")))
    except ValueError:
        limits = ()
    if len(limits) != len(GRADES) - 1 or not all(
        low < high for low, high in pairwise((0, *limits, 1.000001))
    ):
        raise InputError(
            f"{option('grade_limits', text)}: give three rising shares between 0 and 1, at which slight, moderate and "
            "severe begin, as in 0.02,0.1,0.3."
        )
    return limits
