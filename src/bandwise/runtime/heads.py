"""A task's half in the runtime: it turns a graph's outputs into verdicts and columns."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from bandwise.data import Array, Floats, Indices
from bandwise.runtime.metadata import Decision, ModelInfo, Quantity
from bandwise.runtime.reasons import BEYOND_RANGE
from bandwise.runtime.verdicts import UNKNOWN, Verdicts

SIDES = {"predicted": 0, "low": -1, "high": 1}  # of a quantity's interval


class Head(Protocol):
    output: ClassVar[str]  # the graph's output that it reads, (n, len(names))
    votes: ClassVar[bool]  # whether an object's pixels vote for one of `names`, or only its mean is judged

    @property
    def names(self) -> list[str]: ...

    @classmethod
    def stored_in(cls, info: ModelInfo) -> Self: ...

    def fields(self) -> dict[str, Any]:
        """What `stored_in` reads, as fields of `ModelInfo`."""

    def decide(self, outputs: Floats) -> Array:
        """The answer for each spectrum, whose outputs lie along the last axis."""

    def verdicts(self, outputs: Floats, novelty: Floats) -> Verdicts:
        """A spectrum that could not be judged has NaN outputs."""

    def change(self, before: Floats, after: Floats) -> Floats:
        """How far apart two outputs for each spectrum are, where 1 is as far as can be."""

    def columns(self, verdicts: Verdicts) -> pd.DataFrame: ...

    def summary(self, table: pd.DataFrame) -> dict[str, Any]:
        """What a table of those columns holds, for JSON. Unknown rows do not count."""

    def tally(self, table: pd.DataFrame) -> list[str]:
        """The same in a few words, for the terminal."""

    def object_fields(self, scores: list[float], best: int, unknown: bool) -> dict[str, Any]:
        """An object's verdict as `sort` writes it. `scores` is empty where it could not be measured."""

    def doubt(self, scores: list[float]) -> str:
        """Why an object's scores cannot be vouched for, if that is so."""


@dataclass(frozen=True)
class ClassHead:
    output: ClassVar[str] = "probabilities"
    votes: ClassVar[bool] = True

    names: list[str]
    decision: Decision | None = None

    @classmethod
    def stored_in(cls, info: ModelInfo) -> Self:
        return cls(info.classes, info.decision)

    def fields(self) -> dict[str, Any]:
        return {"classes": self.names, "decision": self.decision}

    def decide(self, outputs: Floats) -> Indices:
        """The most probable class, unless a threshold decides the positive one."""
        if self.decision is None:
            return outputs.argmax(axis=-1)
        positive = self.names.index(self.decision.positive)
        ranked = outputs.copy()
        ranked[..., positive] = np.where(outputs[..., positive] >= self.decision.threshold, 2, -1)
        return ranked.argmax(axis=-1)

    def verdicts(self, outputs: Floats, novelty: Floats) -> Verdicts:
        judged = np.isfinite(outputs).all(axis=1)
        return Verdicts(outputs, np.where(judged, self.decide(outputs), -1), ~(judged & (novelty <= 1)))

    def change(self, before: Floats, after: Floats) -> Floats:
        return np.abs(after - before).sum(axis=1) / 2

    def columns(self, verdicts: Verdicts) -> pd.DataFrame:
        return verdicts.table(self.names)

    def summary(self, table: pd.DataFrame) -> dict[str, Any]:
        return {"counts": table["class"][~table["is_unknown"].astype(bool)].value_counts().to_dict()}

    def tally(self, table: pd.DataFrame) -> list[str]:
        return [f"{name} ({count:,})" for name, count in self.summary(table)["counts"].items()]

    def object_fields(self, scores: list[float], best: int, unknown: bool) -> dict[str, Any]:
        rounded = [(1e4 * score + 0.5) // 1 / 1e4 for score in scores]  # several times as fast as `round`
        return {
            "class": UNKNOWN if unknown else self.names[best],
            "is_unknown": unknown,
            "best_class": self.names[best] if scores else None,
            "confidence": rounded[best] if scores else None,
            "shares": dict(zip(self.names, rounded, strict=False)),
        }

    def doubt(self, scores: list[float]) -> str:
        return ""


@dataclass(frozen=True)
class GenuineHead(ClassHead):
    """Its one class has a probability of 1 for anything: novelty alone decides."""

    def columns(self, verdicts: Verdicts) -> pd.DataFrame:
        return super().columns(verdicts)[["class", "is_unknown"]]


@dataclass(frozen=True)
class QuantityHead:
    """Its verdicts' scores are the values."""

    output: ClassVar[str] = "values"
    votes: ClassVar[bool] = False

    quantities: list[Quantity]

    @property
    def names(self) -> list[str]:
        return [one.name for one in self.quantities]

    @classmethod
    def stored_in(cls, info: ModelInfo) -> Self:
        return cls(info.quantities)

    def fields(self) -> dict[str, Any]:
        return {"quantities": self.quantities}

    def decide(self, outputs: Floats) -> Indices:
        """There are no classes to choose from."""
        return np.zeros(outputs.shape[:-1], np.intp)

    def beyond_range(self, outputs: Floats) -> Array:
        """Where some quantity's whole interval lies outside its training values."""
        lowest = [one.low - one.margins[0] for one in self.quantities]
        highest = [one.high + one.margins[1] for one in self.quantities]
        return np.asarray(((outputs < lowest) | (outputs > highest)).any(axis=-1))

    def verdicts(self, outputs: Floats, novelty: Floats) -> Verdicts:
        judged = np.isfinite(outputs).all(axis=1)
        beyond = self.beyond_range(outputs)
        unknown, why = beyond | ~(judged & (novelty <= 1)), np.where(beyond, BEYOND_RANGE, "").astype(object)
        return Verdicts(outputs, np.where(judged, 0, -1), unknown, reasons=why)

    def change(self, before: Floats, after: Floats) -> Floats:
        return np.mean(np.abs(after - before) / [one.high - one.low for one in self.quantities], axis=1)

    def columns(self, verdicts: Verdicts) -> pd.DataFrame:
        columns = {
            f"{column}_{one.name}": values + side * one.margin(values)
            for one, values in zip(self.quantities, verdicts.scores.T, strict=True)
            for column, side in SIDES.items()
        }
        return pd.DataFrame({**columns, "is_unknown": verdicts.unknown})

    def summary(self, table: pd.DataFrame) -> dict[str, Any]:
        known = table[~table["is_unknown"].astype(bool)]
        return {
            "quantities": {
                name: {
                    figure: float(known[f"predicted_{name}"].agg(figure)) if len(known) else None
                    for figure in ("mean", "min", "max")
                }
                for name in self.names
            }
        }

    def tally(self, table: pd.DataFrame) -> list[str]:
        return [
            f"{name} {found['min']:.4g} to {found['max']:.4g} (mean {found['mean']:.4g})"
            for name, found in self.summary(table)["quantities"].items()
            if found["mean"] is not None
        ]

    def object_fields(self, scores: list[float], best: int, unknown: bool) -> dict[str, Any]:
        fields = {}
        for one, value in zip_longest(self.quantities, scores):
            for column, side in SIDES.items():
                number = None if value is None else float(f"{value + side * one.margin(value):.6g}")
                fields[f"{column}_{one.name}"] = number
        return {**fields, "is_unknown": unknown}

    def doubt(self, scores: list[float]) -> str:
        return BEYOND_RANGE if scores and self.beyond_range(np.array(scores)) else ""


HEADS: dict[str, type[Head]] = {"classes": ClassHead, "quantities": QuantityHead, "genuine": GenuineHead}
