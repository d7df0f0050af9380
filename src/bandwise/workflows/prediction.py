"""What `predict` gives, whether the data is a table or cubes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False)
class Prediction:
    table: pd.DataFrame  # one row per spectrum, or per object of the cubes
    written: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # one message per capture that could not be done
    maps: dict[str, Any] = field(default_factory=dict)  # by capture, where no output was named
    graded: bool = False

    def summary(self) -> dict[str, Any]:
        unknown = self.table["is_unknown"].astype(bool)
        return {
            "rows": len(self.table),
            "counts": self.table["class"][~unknown].value_counts().to_dict(),
            "unknown": float(unknown.mean()) if len(unknown) else 0.0,
            **({"grades": self.table["grade"].value_counts().to_dict()} if self.graded else {}),
            "written": [str(path) for path in self.written],
            "failures": self.failures,
        }
