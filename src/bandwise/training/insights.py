"""What the training report shows beyond the scores."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from bandwise.classifiers.novelty import DDSIMCA, unseen_catch
from bandwise.data import Floats, Indices, match_axis
from bandwise.data.authentication import AcceptancePlot
from bandwise.data.results import ScorePlot
from bandwise.datasets.dataset import Dataset
from bandwise.runtime.model import Model
from bandwise.tasks.base import HeldOut
from bandwise.training.fit import Fit
from bandwise.training.run import Trained

PLOTTED_SPECTRA = 1500
PROBED_SPECTRA = 120
REGIONS = 32
CURVE_BANDS = 16  # with fewer, a spectrum is separate readings and not a curve
MOST_SUSPECT_PIXELS = 100


@dataclass(frozen=True, eq=False)
class Insights:
    stratum_spectra: tuple[Floats, Floats]
    score_plot: ScorePlot | None
    importance: Floats | None
    suspects: pd.DataFrame | None
    unseen_catch: Floats | None  # for each class
    acceptance: AcceptancePlot | None

    @classmethod
    def of(cls, trained: Trained) -> "Insights":
        dataset, held = trained.fit.dataset, trained.held_out
        importance = None if trained.fit.spec.is_one_class else band_importance(trained.model, dataset)
        return cls(
            stratum_spectra(dataset),
            score_plot(dataset),
            importance,
            suspects(dataset, held) if held else None,
            _unseen_catch(trained.fit) if held else None,
            _acceptance(trained.fit),
        )


def stratum_spectra(dataset: Dataset) -> tuple[Floats, Floats]:
    """Each stratum's mean spectrum and standard deviation."""
    strata = dataset.target.strata
    members = [dataset.values[strata == stratum] for stratum in range(strata.max() + 1)]
    return np.array([rows.mean(axis=0) for rows in members]), np.array([rows.std(axis=0) for rows in members])


@threadpool_limits.wrap(limits=1)  # NumPy's and SciPy's thread pools would wait on each other
def score_plot(dataset: Dataset) -> ScorePlot | None:
    """The first two principal components. They never see the labels, so they cannot flatter."""
    rows = _spread_over_strata(dataset.target.strata, PLOTTED_SPECTRA)
    values = dataset.values[rows].astype(np.float64)
    normalised = values.shape[1] >= CURVE_BANDS
    if normalised:
        values -= values.mean(axis=1, keepdims=True)
        values /= np.maximum(values.std(axis=1, keepdims=True), 1e-30)
    if min(values.shape) < 2 or not values.std(axis=0).any():
        return None
    values -= values.mean(axis=0)
    scores, sizes, _ = randomized_svd(values, 2, random_state=0)
    return ScorePlot(scores * sizes, dataset.target.strata[rows], sizes**2 / np.sum(values**2), normalised)


def band_importance(model: Model, dataset: Dataset) -> Floats | None:
    """Per band of the model: how far its outputs move when the detail there is wiped out.

    A region's deviation from the mean spectrum is replaced by the straight line between its ends, which
    leaves no step for a derivative to catch. With few bands, each in turn is set to its mean.
    """
    if model.info.window > 1:
        return None
    bands = match_axis(dataset.axis, model.axis, np.array(model.info.band_steps), model.info.band_width)
    values = bands.apply(dataset.values[_spread_over_strata(dataset.target.strata, PROBED_SPECTRA)])
    deviation, count = values - values.mean(axis=0), values.shape[1]
    before = model.run(values)[0]
    edges = np.linspace(0, count, (count if count < CURVE_BANDS else min(REGIONS, count // 3)) + 1).astype(
        int
    )
    importance = np.zeros(count)
    for start, stop in pairwise(edges):
        detail = deviation[:, start:stop]
        if count >= CURVE_BANDS:
            left, right = deviation[:, max(start - 1, 0)], deviation[:, min(stop, count - 1)]
            detail = detail - np.linspace(left, right, stop - start + 2, axis=1)[:, 1:-1]
        wiped = values.copy()
        wiped[:, start:stop] -= detail
        importance[start:stop] = model.head.change(before, model.run(wiped)[0]).mean()
    return importance


def suspects(dataset: Dataset, held: HeldOut) -> pd.DataFrame:
    """Held-out spectra that were judged wrong or were unlike the rest; worst first."""
    doubt, shown = dataset.task.doubtful(dataset.target, held)
    unlike = (held.novelty > 1) & np.isin(held.rows, dataset.learned(held.rows))
    severity = doubt + np.where(unlike, 1 - 1 / np.maximum(held.novelty, 1), 0)
    worst = np.argsort(-severity, kind="stable")[: np.count_nonzero(severity)]
    worst = worst[:MOST_SUSPECT_PIXELS] if dataset.level == "pixel" else worst
    shown["why"] = np.where(
        unlike, "unlike the other spectra", shown.get("why", f"{dataset.task.answer} may be wrong")
    )
    return pd.concat([dataset.rows.iloc[held.rows].reset_index(drop=True), shown], axis=1).iloc[worst]


def _unseen_catch(fit: Fit) -> Floats | None:
    dataset, classes = fit.dataset, fit.dataset.target.classes
    if fit.novelty is None or classes is None or len(fit.head.names) < 3:
        return None
    return unseen_catch(fit.novelty, fit.on_bands(dataset.values), classes, dataset.groups)


def _acceptance(fit: Fit) -> AcceptancePlot | None:
    if not isinstance(fit.novelty, DDSIMCA):
        return None
    strata, area = fit.dataset.target.strata, fit.novelty.area_
    rows = _spread_over_strata(strata, PLOTTED_SPECTRA)
    distances = fit.novelty.distances(fit.dataset.values[rows])
    return AcceptancePlot(distances, strata[rows], area.degrees, area.limit, len(area.variances))


def _spread_over_strata(y: Indices, most: int) -> Indices:
    """At most `most` rows, with small strata kept whole."""
    shuffled = np.random.default_rng(0).permutation(len(y))
    rank_in_stratum = pd.Series(y[shuffled]).groupby(y[shuffled]).cumcount().to_numpy()
    return np.sort(shuffled[np.argsort(rank_in_stratum, kind="stable")[:most]])
