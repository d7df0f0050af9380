"""A look at spectra before any training: principal components, outliers, and the samples that span them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from bandwise.data import Array, Axis, Floats, Indices, InputError, Spectra, counted, note, option
from bandwise.data.blocks import row_blocks
from bandwise.preprocess import recipe_steps

CURVE_BANDS = 16  # with fewer, SNV would take away too much
EXPLAINED = 0.99
MOST_COMPONENTS = 10
MOST_FITTED = 5000  # rows; the rest are only projected
SIGNIFICANCE = 0.01  # the chance that a clean table has any outlier at all
REFITS = 3


@dataclass(frozen=True, eq=False)
class Exploration:
    """Arrays have one entry for each of `spectra`, which are the whole ones among those given."""

    spectra: Spectra
    rows: Indices  # of each in the table that was given
    recipe: str
    axis: Axis  # after the recipe
    scores: Floats  # (n, components)
    loadings: Floats  # (components, bands)
    explained: Floats  # share of the variance, per component
    t2: Floats  # Hotelling's T² and the residual Q, each as a share of its outlier limit
    q: Floats

    @property
    def is_outlier(self) -> Array:
        return (self.t2 > 1) | (self.q > 1)

    def table(self) -> pd.DataFrame:
        """Each spectrum's place, other columns, scores and distances."""
        places = [self.spectra.place(row) for row in range(len(self.spectra))]
        why = np.select(
            [(self.t2 > 1) & (self.q > 1), self.q > 1, self.t2 > 1],
            ["extreme, odd shape", "odd shape", "extreme"],
            "",
        )
        found = {f"PC{number}": scores for number, scores in enumerate(self.scores.T, 1)}
        found |= {"T2": self.t2, "Q": self.q, "outlier": why}
        others = self.spectra.meta.drop(columns=["place", *found], errors="ignore")
        return pd.concat([pd.DataFrame({"place": places}), others, pd.DataFrame(found)], axis=1)


# Small products alternate between NumPy's and SciPy's thread pools, which then wait on each other.
@threadpool_limits.wrap(limits=1)
def explore_spectra(
    spectra: Spectra, recipe: str | None = None, components: int | None = None
) -> Exploration:
    """PCA, fitted again without its outliers so that they cannot hide inside its components."""
    whole = np.asarray(np.isfinite(spectra.values).all(axis=1))
    if not whole.all():
        first = spectra.place(int(whole.argmin()))
        note(
            f"Left out {counted(int((~whole).sum()), 'spectrum', 'spectra')} with gaps; the first is {first}."
        )
    spectra = spectra.with_places()[whole]
    if len(spectra) < 3:
        raise InputError(f"{spectra.name} has under 3 whole spectra. Draw them with `info` instead.")
    recipe = recipe or ("snv" if len(spectra.axis) >= CURVE_BANDS else "none")
    values, axis = spectra.measured(), spectra.axis
    for _, step in recipe_steps(recipe, axis):
        values, axis = step.fit_transform(values), step.output_axis(axis)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    clean = _roughly_clean(values)
    for _ in range(REFITS):
        scores, loadings, explained, t2, q = _components(values, clean, components)
        before, clean = clean, (t2 <= 1) & (q <= 1)
        if np.array_equal(before, clean):
            break
    return Exploration(spectra, np.flatnonzero(whole), recipe, axis, scores, loadings, explained, t2, q)


def kennard_stone(points: Floats, count: int) -> Indices:
    """Rows that span the points (Kennard and Stone, 1969): each is the farthest from those before it.

    The first is the farthest from the centre, which needs no table of all distances.
    """
    picked = [int(np.square(points - points.mean(axis=0)).sum(axis=1).argmax())]
    nearest = np.full(len(points), np.inf)
    while len(picked) < count:
        nearest = np.minimum(nearest, np.square(points - points[picked[-1]]).sum(axis=1))
        nearest[picked] = -1
        picked.append(int(nearest.argmax()))
    return np.array(picked)


def pick_samples(found: Exploration, groups: Indices, count: int) -> Indices:
    """A row of each of `count` samples that span the data. Outliers are never picked."""
    rows = np.flatnonzero(~found.is_outlier)
    _, firsts, members = np.unique(groups[rows], return_index=True, return_inverse=True)
    if count > len(firsts):
        raise InputError(
            f"{option('pick', count)}: there are only {len(firsts):,} samples that are no outliers."
        )
    means = pd.DataFrame(found.scores[rows]).groupby(members).mean().to_numpy()
    return rows[firsts[kennard_stone(means / (means.std(axis=0) + 1e-30), count)]]


def _roughly_clean(values: Floats) -> Array:
    """The rows to start from: near the median spectrum, and not among the few that make a component alone."""
    centre = np.median(values[:: len(values) // MOST_FITTED + 1], axis=0)
    distances = np.hstack(
        [np.linalg.norm(values[rows] - centre, axis=1) for rows in row_blocks(*values.shape)]
    )
    near = distances <= 3 * np.quantile(distances, 0.75)
    scores = _components(values, near, None)[0]
    deviations = np.abs(scores - np.median(scores, axis=0))
    return near & (deviations <= 3 * np.quantile(deviations, 0.9, axis=0)).all(axis=1)


def _components(
    values: Floats, clean: Array, count: int | None
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    fitted = values[np.flatnonzero(clean)[:: clean.sum() // MOST_FITTED + 1]].astype(np.float64)
    centre = fitted.mean(axis=0)
    fitted -= centre
    room = max(1, min(len(fitted) - 1, fitted.shape[1]))
    _, sizes, loadings = randomized_svd(fitted, min(max(count or MOST_COMPONENTS, 2), room), random_state=0)
    explained = sizes**2 / (np.square(fitted).sum() or 1)
    enough = min(int(np.searchsorted(explained.cumsum(), EXPLAINED)) + 1, len(fitted) // 4)
    kept = min(count or max(enough, 2), len(sizes))
    scores, q = np.empty((len(values), kept)), np.empty(len(values))
    for rows in row_blocks(*values.shape):
        residuals = values[rows] - centre
        scores[rows] = residuals @ loadings[:kept].T
        residuals -= scores[rows] @ loadings[:kept]
        q[rows] = np.vecdot(residuals, residuals)
    t2 = np.square(scores / (sizes[:kept] + 1e-30)).sum(axis=1)
    rounding = 1e-10 * float(np.square(centre).sum()) + 1e-30
    return (
        scores,
        loadings[:kept],
        explained[:kept],
        t2 / max(_limit(t2[clean]), 1e-30),
        q / max(_limit(q[clean]), rounding),
    )


def _limit(distances: Floats) -> float:
    """From a scaled χ² of the same mean and variance, as Pomerantsev and Rodionova (2014) set it."""
    mean, variance = distances.mean(), distances.var()
    if not variance:
        return float(mean)
    degrees_of_freedom = max(2 * mean**2 / variance, 1)
    chance = 1 - (1 - SIGNIFICANCE / 2) ** (1 / len(distances))  # shared between T² and Q
    return float(mean * stats.chi2.isf(chance, degrees_of_freedom) / degrees_of_freedom)
