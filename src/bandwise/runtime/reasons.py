"""Why a spectrum is `unknown`, in a few fixed words that a spreadsheet can filter."""

import numpy as np
from pydantic import BaseModel

from bandwise.data import Array, Floats
from bandwise.data.blocks import row_blocks

MOST_NOVELTY = 1e6  # also that of a spectrum with a gap

GAP = "gap"
TOO_WEAK = "values too small"
TOO_STRONG = "values too large"
FLAT = "flat"
NOISY = "noisy"
UNLIKE = "unlike the training data"
BEYOND_RANGE = "outside the calibrated range"


class UsualLevels(BaseModel):
    """The ends of the training spectra's `levels`, widened. They explain a verdict and never make one."""

    least_size: float
    most_size: float
    least_contrast: float
    most_noise: float

    @classmethod
    def of(cls, X: Floats) -> "UsualLevels":
        low, high = np.quantile(levels(X), [0.01, 0.99], axis=0)
        return cls(
            least_size=low[0] / 2, most_size=high[0] * 2, least_contrast=low[1] / 3, most_noise=high[2] * 3
        )


def levels(X: Floats) -> Floats:
    """Three root mean squares per spectrum: of its values, of those less their mean, and of second differences."""
    found = np.zeros((len(X), 3))
    for rows in row_blocks(*X.shape):
        values = X[rows].astype(np.float64)
        for column, part in enumerate(
            [values, values - values.mean(axis=1, keepdims=True), np.diff(values, 2)]
        ):
            found[rows, column] = np.sqrt(np.vecdot(part, part) / max(part.shape[1], 1))
    return found


def reasons(values: Floats, unknown: Array, usual: UsualLevels | None) -> Array:
    """A text for each spectrum, empty where it is not unknown."""
    found = np.full(len(values), "", dtype=object)
    values = values[unknown]
    causes = {GAP: ~np.isfinite(values).all(axis=1)}
    if usual is not None:
        with np.errstate(invalid="ignore"):
            size, contrast, noise = levels(values).T
        causes |= {TOO_STRONG: size > usual.most_size, TOO_WEAK: size < usual.least_size}
        causes |= {FLAT: contrast < usual.least_contrast, NOISY: noise > usual.most_noise}
    found[unknown] = np.select(list(causes.values()), list(causes), UNLIKE)
    return found
