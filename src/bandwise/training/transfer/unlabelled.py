"""A cautious correction from new spectra that have neither answers nor counterparts on the old instrument.

A batch may differ from the training data because the instrument does, or because its samples do. Only shapes
that instruments cause are removed, and only as many as leave the known differences between samples alone.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Floats, Indices, InputError, option
from bandwise.ridge.views import LEAST_SPECTRUM_BANDS
from bandwise.standardisation.maps import LinearMap, resampling
from bandwise.training.transfer.material import Material, run

SHAPES = (
    "an offset",
    "a gain",
    "a tilt",
    "a shift of the bands",
    "a curved baseline",
    "a change of resolution",
)
MOST_ROWS = 1000
SHRINKAGE = 1e-5  # of the covariance's trace
MOST_CHANGE = 0.02  # in probability, or as a share of a quantity's range
LEAST_GAIN = 0.9  # the median novelty must fall to this share
MOST_UNKNOWN = (
    0.2  # with more left, the shapes do not explain the difference, and removing them may add error
)
REMEDY = (
    f"Measure five or more of the same samples on both instruments and give them as {option('old')} and "
    f"{option('new')}, or give the new samples their reference values or labels."
)


@dataclass(frozen=True, eq=False)
class Correction:
    shift: Floats  # on the old bands, to subtract from the new spectra
    shapes: tuple[str, ...]
    change: float  # the most that it did to the outputs of a training batch that really differs

    def response(self, material: Material) -> LinearMap:
        """From old spectra to new ones."""
        onto = resampling(material.model.axis.values, material.standards.positions.values)
        return LinearMap(-self.shift, np.zeros(onto.shape[1]), onto)


def cautious_correction(material: Material) -> Correction:
    model, training, standards = material.model, material.training, material.standards
    lacks = f"{standards.where} has no answers, and no spectra of the old instrument were given."
    if not material.has_outputs:
        raise InputError(
            f"{lacks} Nothing shows that they are genuine, so a correction could hide a fraud. {REMEDY}"
        )
    if training is None:
        raise InputError(
            f"{lacks} {REMEDY} With {option('training')}, a cautious correction may be possible."
        )
    if min(len(model.axis), len(standards.axis)) < LEAST_SPECTRUM_BANDS:
        raise InputError(f"{lacks} On so few bands, an instrument's effect looks like a sample's. {REMEDY}")
    rows = balanced_rows(training.target.strata, MOST_ROWS, material.seed)
    old, strata = training.values[rows].astype(np.float64), training.target.strata[rows]
    new = standards.new @ resampling(standards.positions.values, model.axis.values)
    before = np.median(run(model, new)[1])
    if before <= 1 and not (
        model.info.usual_batch and model.info.usual_batch.is_shifted(new, *run(model, new)[::-1])
    ):
        raise InputError(
            f"{lacks} They look like the training data, so there is nothing to correct. Keep the model."
        )
    for count in range(len(SHAPES), 0, -1):
        shift = _instrument_part(old, new.mean(axis=0), count)
        change = max(_harm(material, old, strata == stratum, count) for stratum in np.unique(strata))
        after = run(model, new - shift)[1]
        explains = np.median(after) <= LEAST_GAIN * before and np.mean(after > 1) <= MOST_UNKNOWN
        if explains and change <= MOST_CHANGE:
            return Correction(shift, SHAPES[:count], change)
    raise InputError(
        f"{lacks} No correction was found that explains the difference and cannot remove a real one. {REMEDY}"
    )


def _harm(material: Material, old: Floats, batch: Indices, count: int) -> float:
    """What the correction does to one class, or one range of values, that is taken for a new batch."""
    spectra, others = old[batch], old[~batch]
    if len(others) < 2:
        return np.inf
    shift = _instrument_part(others, spectra.mean(axis=0), count)
    before, after = (run(material.model, values)[0] for values in (spectra, spectra - shift))
    return float(material.model.head.change(before, after).mean())


def _instrument_part(old: Floats, new_mean: Floats, count: int) -> Floats:
    """The first shapes, fitted by generalised least squares: where samples vary, a difference counts for little."""
    mean = old.mean(axis=0)
    place, slope = np.linspace(-1, 1, len(mean)), np.gradient(gaussian_filter1d(mean, 1, mode="nearest"))
    shapes = np.array([np.ones(len(mean)), mean, place, slope, place**2, np.gradient(slope)][:count])
    _, values, directions = np.linalg.svd(old - mean, full_matrices=False)
    damping = 1 - (1 + values**2 / (SHRINKAGE * np.sum(values**2))) ** -0.5
    both = np.vstack([shapes, new_mean - mean])
    both -= (both @ directions.T * damping) @ directions
    return np.linalg.lstsq(both[:-1].T, both[-1])[0] @ shapes
