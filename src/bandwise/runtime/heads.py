"""A task's half in the runtime: it turns a graph's outputs into verdicts and columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from bandwise.data import Array, Floats, Indices
from bandwise.runtime.metadata import Decision, ModelInfo
from bandwise.runtime.verdicts import Verdicts


class Head(Protocol):
    output: ClassVar[str]  # the graph's output that it reads, (n, len(names))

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

    def columns(self, verdicts: Verdicts) -> pd.DataFrame: ...

    def summary(self, table: pd.DataFrame) -> dict[str, Any]:
        """What a table of those columns holds, for JSON. Unknown rows do not count."""

    def tally(self, table: pd.DataFrame) -> list[str]:
        """The same in a few words, for the terminal."""


@dataclass(frozen=True)
class ClassHead:
    output: ClassVar[str] = "probabilities"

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

    def columns(self, verdicts: Verdicts) -> pd.DataFrame:
        return verdicts.table(self.names)

    def summary(self, table: pd.DataFrame) -> dict[str, Any]:
        return {"counts": table["class"][~table["is_unknown"].astype(bool)].value_counts().to_dict()}

    def tally(self, table: pd.DataFrame) -> list[str]:
        return [f"{name} ({count:,})" for name, count in self.summary(table)["counts"].items()]


HEADS: dict[str, type[Head]] = {"classes": ClassHead}
