"""What the user asks of each object: rules that reject it, the classes to accept, and a grade."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from bandwise.data import InputError, option
from bandwise.data.labels import find_class
from bandwise.data.wording import parse_share
from bandwise.runtime.grading import USUAL_LIMITS, Grading
from bandwise.runtime.model import Model
from bandwise.runtime.verdicts import UNKNOWN

Rules = Mapping[str, float | str] | Sequence[str] | str
_RULE = re.compile(r"(.+)([=<>])([^=<>]+)", re.DOTALL)


@dataclass(frozen=True)
class Rule:
    """It holds where a class has a `share` of the pixels, or a connected `area`, or a score passes a limit."""

    text: str
    name: str
    test: Literal["share", "area", ">", "<"]
    limit: float

    @classmethod
    def parse(cls, text: str, model: Model) -> Rule:
        where = option("reject", text)
        parts = _RULE.fullmatch(text)
        name, sign, value = (part.strip() for part in parts.groups()) if parts else ("", "", "")
        test: Literal["share", "area", ">", "<"] = ">" if sign == ">" else "<" if sign == "<" else "share"
        if sign == "=" and value.lower().endswith("px"):
            test, value = "area", value[:-2]
        try:
            # A quantity's 14% is 14 of its own unit.
            limit = parse_share(value if model.head.votes or sign == "=" else value.removesuffix("%"))
        except ValueError:
            limit = None
        if not model.head.votes and (limit is None or (sign == "=" and name.casefold() != UNKNOWN)):
            raise InputError(f"{where}: write a limit with > or <, as in {model.classes[0]}>12.5.")
        if limit is None:
            raise InputError(
                f"{where}: write the rule as CLASS=SHARE, such as decayed=5%, or with an area, such as plastic=50px."
            )
        if sign != "=" or name.casefold() != UNKNOWN:
            name = find_class(
                name,
                model.classes,
                f"{option('reject')}: {model.name}",
                "class" if model.head.votes else "quantity",
            )
        rule = cls(text, UNKNOWN if name.casefold() == UNKNOWN else name, test, limit)
        rule._check(model, where)
        return rule

    def is_passed_by(self, score: float) -> bool:
        return score > self.limit if self.test == ">" else score < self.limit

    def _check(self, model: Model, where: str) -> None:
        if self.test == "share" and not 0 < self.limit <= 1:
            raise InputError(
                f"{where}: give a share such as {self.name}=5% or {self.name}=0.05, or an area in px."
            )
        if self.test == "area" and not self.limit >= 1:
            raise InputError(f"{where}: give an area of one pixel or more, such as {self.name}=50px.")
        if self.test in "<>":
            if not abs(self.limit) < (1 if model.head.votes else float("inf")):
                raise InputError(
                    f"{where} can never change a verdict. Give a limit within the range of the scores."
                )
        elif self.name == UNKNOWN:
            if not model.info.appearance and model.info.level != "pixel":
                raise InputError(
                    f"{where}: {model.name} does not know what good pixels look like. Train on captures."
                )
        elif model.info.level == "object" or not model.head.votes:
            raise InputError(
                f"{where} counts an object's pixels, but {model.name} judges whole objects. "
                f"Train on cubes with masks, or set a limit on its score, as in {self.name}>0.2."
            )


@dataclass(frozen=True)
class Criteria:
    rules: tuple[Rule, ...] = ()
    accepted: frozenset[str] | None = None
    grading: Grading | None = None
    pixel_size: tuple[float, float] | None = None  # millimetres across the belt, and along it

    @classmethod
    def asked(
        cls,
        model: Model,
        reject: Rules | None = None,
        accept: Sequence[str] | str | None = None,
        grade: str | None = None,
        grade_limits: Sequence[float] | str = USUAL_LIMITS,
        pixel_size: Sequence[float] | float | str | None = None,
    ) -> Criteria:
        """From the options of the same names."""
        if isinstance(reject, Mapping):
            reject = [f"{name}={limit}" for name, limit in reject.items()]
        rules = tuple(Rule.parse(text, model) for text in _listed(reject))
        names = [
            part
            for name in _listed(accept)
            for part in ([name] if name in model.classes else name.split(","))
        ]
        if (names or grade) and not model.head.votes:
            raise InputError(
                f"{option('accept' if names else 'grade')} needs classes, and {model.name} has none. "
                f"Use {option('reject')}."
            )
        where = f"{option('accept')}: {model.name}"
        accepted = frozenset(find_class(name.strip(), model.classes, where) for name in names)
        limits = grade_limits if isinstance(grade_limits, str) else ",".join(map(str, grade_limits))
        return cls(rules, accepted or None, Grading.asked(model, grade, limits), _pixel_size(pixel_size))


def _listed(given: Sequence[str] | str | None) -> list[str]:
    return [given] if isinstance(given, str) else [*map(str, given or ())]


def _pixel_size(given: Sequence[float] | float | str | None) -> tuple[float, float] | None:
    if given is None:
        return None
    parts = given.split(",") if isinstance(given, str) else given if isinstance(given, Sequence) else [given]
    try:
        sizes = [float(part) for part in parts]
    except ValueError:
        sizes = []
    if len(sizes) not in (1, 2) or not all(0 < size < 1e6 for size in sizes):
        raise InputError(
            f"{option('pixel_size', given)}: give a pixel's size in millimetres, such as 0.4, or its sizes "
            "across the belt and along it, such as 0.4,0.6."
        )
    return sizes[0], sizes[-1]
