"""A decision threshold that catches a wanted share of one class."""

import numpy as np

from bandwise.data import Array
from bandwise.data.results import Catch


def threshold_for(probability: Array, is_positive: Array, sensitivity: float) -> float:
    """The threshold, from out-of-fold probabilities, at which new positives are caught at that rate.

    A new positive falls below the k-th lowest of n known ones with chance k / (n + 1), which picks k.
    The threshold then moves halfway down to the next negative, which catches more and costs nothing here.
    It is never above one half: asking for a sensitivity must not lower it.
    """
    positives, negatives = np.sort(probability[is_positive]), probability[~is_positive]
    allowed = int((1 - sensitivity) * (len(positives) + 1) + 1e-9)
    lowest_caught = float(positives[np.clip(allowed - 1, 0, len(positives) - 1)])
    next_negative = float(negatives[negatives < lowest_caught].max(initial=0))
    return min((lowest_caught + next_negative) / 2, 0.5)


def catch(
    truth: Array, decided: Array, probabilities: Array, classes: list[str], positive: str | None
) -> Catch | None:
    """What the decisions caught and cost, beside what the most probable class would have."""
    if positive is None:
        return None
    index = classes.index(positive)
    is_positive = truth == index
    if is_positive.all() or not is_positive.any():
        return None
    rates = [
        float(np.mean(verdicts[rows] == index))
        for verdicts in (decided, probabilities.argmax(axis=1))
        for rows in (is_positive, ~is_positive)
    ]
    return Catch(positive, *rates)
