"""What a few bands cost beside the full spectrum, with the bands chosen afresh in every fold."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bandwise.data import Indices, InputError, note, option
from bandwise.datasets.dataset import Dataset
from bandwise.execution.threads import run_jobs
from bandwise.selection import BandSelector
from bandwise.selection.results import BandSet
from bandwise.training.fit import Fit, fit, fits_side_by_side
from bandwise.training.run import held_out_scores
from bandwise.training.spec import ModelSpec
from bandwise.validation.splits import Split

CURVE_COUNTS = (1, 2, 3, 4, 6, 10)
FINE_AXIS = 50  # bands


def band_curve(dataset: Dataset, spec: ModelSpec, asked: list[int], splits: list[Split]) -> list[BandSet]:
    """One method's sets at the counts asked for, and at further ones that show the trend."""
    if spec.kind.windows:
        raise InputError(
            f"{spec.model} is a spatial network, which this job cannot use. Choose a spectral model."
        )
    counts, plain = set(asked), spec.without_selection()
    if splits and not spec.preprocess:  # a recipe may need more bands than the curve's smallest count
        # Half the room, since a fold may have fewer usable bands than the whole set.
        most = max(*asked, spec.selector(dataset.axis).room(dataset.values) // 2)
        counts |= {count for count in CURVE_COUNTS if count <= most}

    def choose(rows: Indices) -> tuple[BandSelector, dict[int, Indices]]:
        selector = spec.selector(dataset.axis)
        return selector, selector.choose(
            dataset.values[rows], dataset.target.values[rows], dataset.groups[rows], counts
        )

    # One search gives every count, so the bands are chosen for all folds before any is fitted.
    jobs = [partial(choose, rows) for rows in (dataset.all_rows, *(train for train, _ in splits))]
    (selector, final), *folds = run_jobs(jobs, f"Choosing by {spec.method}", fits_side_by_side(dataset, spec))
    chosen = {train.tobytes(): sets for (train, _), (_, sets) in zip(splits, folds, strict=True)}
    filtered = selector.filtered(dataset.values)
    for count in sorted(selector.caveats_.keys() & asked):
        note(selector.caveats_[count])

    def learn(count: int, rows: Indices, _: Path | None) -> Fit:
        bands = chosen[rows.tobytes()][count]
        return fit(
            replace(dataset, values=filtered[:, bands], axis=dataset.axis[bands]), plain, rows, novelty=False
        )

    return [
        BandSet(
            spec.method,
            dataset.axis,
            final[count],
            [sets[count] for _, sets in folds],
            held_out_scores(dataset, plain, splits, f"Validating {count} bands", partial(learn, count)),
            selector.caveats_.get(count),
        )
        for count in sorted(counts)
    ]


def note_neighbours(sets: list[BandSet], spec: ModelSpec) -> None:
    """Only a spectrometer tells neighbouring bands apart; a few-band instrument's are far apart anyway."""
    if spec.spacing or spec.filter_width or len(sets[0].axis) < FINE_AXIS:
        return
    if close := [found for found in sets if np.any(np.diff(found.columns) == 1)]:
        note(
            f"The set of {close[0].count} holds neighbouring bands. If the camera's filters are too wide to "
            f"tell those apart, give {option('filter_width')}."
        )
