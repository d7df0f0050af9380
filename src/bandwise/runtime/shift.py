"""Whether a batch as a whole is unlike the training data, though its single spectra may pass."""

import numpy as np
from pydantic import BaseModel

from bandwise.data import Floats

LEAST_SAMPLES = 8
MOST_ROWS = 500
CUBE_MEAN, CUBE_VARIANCE = 1 / 4, 9 / 112  # of a uniform rank's cube
LEAST_MEAN = 0.33  # a large batch would show smaller shifts too, which do no harm
LEAST_DEVIATIONS = 3.09  # chance gives it about once in a thousand batches

SHIFTED = (
    "As a whole, this batch is unlike the training data, so the model's validated score may not hold for it, "
    "even for spectra that are not unknown. The usual causes are another instrument, lot or season, or much "
    "foreign material. Check some of its samples by the reference method; if they disagree, `transfer` "
    "updates the model from them, or moves it to another instrument."
)


class UsualBatch(BaseModel):
    """How novel the training samples were when held out. Classes differ, so each has its own."""

    novelties: list[list[float]]  # evenly spaced quantiles
    samples: list[float]  # how many independent samples lie behind them
    scans_per_sample: float
    least_distance: float  # scans of different training samples were seldom closer

    def is_shifted(self, values: Floats, novelty: Floats, outputs: Floats) -> bool | None:
        """A one-sided rank test within the predicted classes. None where there are too few samples.

        Ranks are cubed, since often only a part of the batch has moved, and that part far.
        """
        whole = np.flatnonzero(np.isfinite(outputs).all(axis=1))
        scans, rows = len(whole), np.random.default_rng(0).permutation(whole)[:MOST_ROWS]
        if scans < LEAST_SAMPLES:
            return None
        # Scans that look like replicates share one vote.
        weights = 1 / np.sum(distances_between(values[rows]) <= self.least_distance, axis=1)
        count = min(weights.sum(), scans / self.scans_per_sample)
        if count < LEAST_SAMPLES:
            return None
        weights /= weights.sum()
        classes = outputs[rows].argmax(axis=1) if len(self.samples) > 1 else np.zeros(len(rows))
        mean, variance = 0.0, CUBE_VARIANCE / count
        for index, (usual, samples) in enumerate(zip(self.novelties, self.samples, strict=True)):
            own = classes == index
            ranks = (np.searchsorted(usual, novelty[rows][own]) + 0.5) / (len(usual) + 1)
            mean += weights[own] @ ranks**3
            variance += CUBE_VARIANCE * weights[own].sum() ** 2 / samples
        return bool(mean > max(LEAST_MEAN, CUBE_MEAN + LEAST_DEVIATIONS * np.sqrt(variance)))


def distances_between(spectra: Floats) -> Floats:
    """Euclidean, from each row to each. Replicates differ most in brightness, so that is taken out."""
    values = spectra.astype(np.float64)
    if values.shape[1] > 2:
        values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-300
    centred = values - np.median(values, axis=0)
    products = centred @ centred.T
    lengths = products.diagonal()
    return np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * products, 0))
