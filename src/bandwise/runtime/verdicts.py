"""One verdict for each spectrum or object, and their table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bandwise.data import Array, Floats, Indices

UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Verdicts:
    """A spectrum with a gap, or an object without a usable pixel, has NaN scores and class -1, and is unknown."""

    scores: Floats  # (n, classes): probabilities, or shares of the pixels' votes
    best: Indices
    unknown: Array
    voted: bool = False
    # `Model.judge` adds the rest.
    novelty: Floats | None = None
    reasons: Array | None = None  # empty where a spectrum is not unknown
    shifted: bool | None = None  # the batch as a whole; None where that cannot be told

    @property
    def confidence(self) -> Floats:
        return self.scores[np.arange(len(self.best)), self.best]

    def table(self, classes: list[str]) -> pd.DataFrame:
        names = np.array([*classes, None], dtype=object)[self.best]
        prefix = "share" if self.voted else "p"
        return pd.DataFrame(
            {
                "class": np.where(self.unknown, UNKNOWN, names),
                "is_unknown": self.unknown,
                "best_class": names,
                "confidence": self.confidence,
                **{f"{prefix}_{name}": self.scores[:, index] for index, name in enumerate(classes)},
            }
        )
