"""One verdict for each object."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bandwise.data import Array, Floats, Indices, Spectra
from bandwise.runtime.model import UNKNOWN, Model


@dataclass(frozen=True, eq=False)
class Verdicts:
    """By object. One without a usable pixel has NaN scores and a best class of -1, and is unknown."""

    scores: Floats  # (objects, classes): probabilities of the mean spectrum, or shares of the pixels' votes
    best: Indices
    unknown: Array
    voted: bool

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


def judge_objects(model: Model, means: Floats, votes: Array | None = None) -> Verdicts:
    """From mean spectra on the model's bands and, for a pixel model, counts of pixels (objects, classes).

    Whether an object is unknown is judged once, on its mean spectrum, in which pixel noise has cancelled.
    """
    probabilities, best, unknown = model.judge(Spectra(means, model.axis))
    return (
        Verdicts(probabilities, best, unknown, voted=False) if votes is None else count_votes(votes, unknown)
    )


def count_votes(votes: Array, unknown: Array) -> Verdicts:
    voters = votes.sum(axis=1)
    with np.errstate(invalid="ignore"):
        shares = votes / voters[:, None]
    return Verdicts(
        shares, np.where(voters > 0, votes.argmax(axis=1), -1), unknown | (voters == 0), voted=True
    )
