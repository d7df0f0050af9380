"""What the training report shows beyond the scores."""

from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from bandwise.data import Floats, Indices, match_axis
from bandwise.data.results import ScorePlot
from bandwise.runtime.model import Model
from bandwise.workflows.fitting.training_set import TrainingSet
from bandwise.workflows.fitting.validating import HeldOut

PLOTTED_SPECTRA = 1500
PROBED_SPECTRA = 120
REGIONS = 32
FEW_BANDS = 16
MOST_SUSPECTS = 15
CONFIDENT = 0.7


def class_spectra(training: TrainingSet) -> tuple[Floats, Floats]:
    """Each class's mean spectrum and standard deviation."""
    members = [training.values[training.y == index] for index in range(len(training.classes))]
    return np.array([rows.mean(axis=0) for rows in members]), np.array([rows.std(axis=0) for rows in members])


def score_plot(training: TrainingSet) -> ScorePlot | None:
    """The first two principal components. They never see the labels, so they cannot flatter."""
    rows = _spread_over_classes(training.y, PLOTTED_SPECTRA)
    values = training.values[rows].astype(np.float64)
    normalised = values.shape[1] >= FEW_BANDS
    if normalised:
        values -= values.mean(axis=1, keepdims=True)
        values /= np.maximum(values.std(axis=1, keepdims=True), 1e-30)
    if min(values.shape) < 2 or not values.std(axis=0).any():
        return None
    pca = PCA(2, svd_solver="randomized", random_state=0)
    scores = pca.fit_transform(values)
    return ScorePlot(scores, training.y[rows], pca.explained_variance_ratio_, normalised)


def band_importance(model: Model, training: TrainingSet) -> Floats | None:
    """Per band of the model: how far its probabilities move when the detail there is wiped out.

    A region's deviation from the mean spectrum is replaced by the straight line between its ends, which
    leaves no step for a derivative to catch. With few bands, each in turn is set to its mean.
    """
    if model.info.window > 1:
        return None
    bands = match_axis(training.axis, model.axis, np.array(model.info.band_steps), model.info.band_width)
    values = bands.apply(training.values[_spread_over_classes(training.y, PROBED_SPECTRA)])
    deviation, count = values - values.mean(axis=0), values.shape[1]
    before = model.run(values)[0]
    edges = np.linspace(0, count, (count if count < FEW_BANDS else min(REGIONS, count // 3)) + 1).astype(int)
    importance = np.zeros(count)
    for start, stop in pairwise(edges):
        detail = deviation[:, start:stop]
        if count >= FEW_BANDS:
            left, right = deviation[:, max(start - 1, 0)], deviation[:, min(stop, count - 1)]
            detail = detail - np.linspace(left, right, stop - start + 2, axis=1)[:, 1:-1]
        wiped = values.copy()
        wiped[:, start:stop] -= detail
        importance[start:stop] = np.abs(model.run(wiped)[0] - before).sum(axis=1).mean() / 2
    return importance


def suspects(training: TrainingSet, held: HeldOut) -> pd.DataFrame:
    """Held-out spectra that were confidently given another class, or were unlike the rest; worst first."""
    classes, truth = np.array(training.classes, dtype=object), training.y[held.rows]
    best, confidence = held.probabilities.argmax(axis=1), held.probabilities.max(axis=1)
    mislabelled, odd = (best != truth) & (confidence >= CONFIDENT), held.novelty > 1
    severity = np.where(mislabelled, confidence, 0) + np.where(odd, 1 - 1 / np.maximum(held.novelty, 1), 0)
    worst = np.argsort(-severity, kind="stable")[: min(MOST_SUSPECTS, int((mislabelled | odd).sum()))]
    findings = {
        "labelled": classes[truth[worst]],
        "looks like": classes[best[worst]],
        "confidence": confidence[worst],
        "why": np.where(odd[worst], "unlike the other spectra", "label may be wrong"),
    }
    return pd.concat(
        [training.rows.iloc[held.rows[worst]].reset_index(drop=True), pd.DataFrame(findings)], axis=1
    )


def _spread_over_classes(y: Indices, most: int) -> Indices:
    """At most `most` rows, with small classes kept whole."""
    shuffled = np.random.default_rng(0).permutation(len(y))
    rank_in_class = pd.Series(y[shuffled]).groupby(y[shuffled]).cumcount().to_numpy()
    return np.sort(shuffled[np.argsort(rank_in_class, kind="stable")[:most]])
