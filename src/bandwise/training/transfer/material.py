"""What a transfer works with: the old model, the standards, and the training data if there is any."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from bandwise.data import Array, Floats, Indices, InputError, listing, note, option
from bandwise.data.labels import spelling_key
from bandwise.datasets.dataset import Dataset, fingerprint
from bandwise.datasets.inputs import Input
from bandwise.datasets.loading import load_dataset
from bandwise.datasets.standards import Standards
from bandwise.preprocess import STEPS, Absorbance, CentringPower, Transform
from bandwise.runtime.model import BATCH_ROWS, LinearForm, Model
from bandwise.standardisation.maps import LinearMap, resampling, response, scale_between
from bandwise.tasks.base import Task
from bandwise.training.frozen import on_bands
from bandwise.training.transfer.links import LINKS, Link

LEAST_SCALED_BANDS = 5  # SNV and its like would leave too little of fewer
NEAREST_SHARE = 0.2  # of the training rows, whose answers are most like a new sample's
MOST_UNKNOWN = 0.5  # of the data that the model is said to have been trained on


@dataclass(frozen=True, eq=False)
class Material:
    """A linear model is moved as the linear function that it is of its per-spectrum steps, so it stays one.

    `inputs` and `old_inputs` apply those steps. Any other model takes spectra as they are.
    """

    model: Model
    standards: Standards
    training: Dataset | None  # on the model's bands
    seed: int

    @property
    def link(self) -> Link:
        return LINKS[self.model.head.output]

    @property
    def has_outputs(self) -> bool:
        """False where they are the same for any spectrum, so that the model is its novelty alone."""
        return self.link.is_identity or len(self.model.head.names) > 1

    @cached_property
    def linear(self) -> LinearForm | None:
        return self.model.linear_form()

    @cached_property
    def steps(self) -> list[Transform]:
        """For the new instrument's spectra, once they are in the model's signal."""
        steps = self._steps(len(self.standards.axis))
        if len(self.standards.axis) >= LEAST_SCALED_BANDS:
            return steps
        return [step for step in steps if isinstance(step, Absorbance | CentringPower)]

    def inputs(self, new: Floats) -> Floats:
        return _after(self.steps, new)

    def old_inputs(self, old: Floats) -> Floats:
        return _after(self._steps(len(self.model.axis)), old)

    def scores(self, old_inputs: Floats) -> Floats:
        if form := self.linear:
            return (old_inputs - form.centre) @ form.weights + form.bias
        return self.link.scores(run(self.model, old_inputs)[0])

    @cached_property
    def old_outputs(self) -> Floats | None:
        """What the model says of the standards on its own instrument."""
        return None if self.standards.old is None else run(self.model, self.standards.old)[0]

    @cached_property
    def reference(self) -> Floats:
        """The outputs to aim at: the standards' answers, or else what the old instrument gives."""
        expected = self.standards.expected
        return (
            expected if self.old_outputs is None else np.where(np.isnan(expected), self.old_outputs, expected)
        )

    @cached_property
    def twins(self) -> Indices:
        """For each standard, the training group that is the same sample by its spectrum or its name, or -1."""
        standards, training = self.standards, self.training
        if training is None:
            return np.full(len(standards), -1)
        named = {
            spelling_key(str(name)): group
            for _, cells in training.rows.iloc[:, 1:].items()
            if cells.nunique() >= training.grouping.count
            for name, group in zip(cells, training.groups, strict=True)
        }
        twins = np.array([named.get(spelling_key(str(name)), -1) for name in standards.names])
        if standards.old is not None:
            distances = cdist(standards.old, training.values)
            same = distances.min(axis=1) <= 1e-5 * np.linalg.norm(standards.old, axis=1)
            twins[same] = training.groups[distances.argmin(axis=1)[same]]
        return twins

    def training_rows(self, rows: Indices) -> Indices:
        """Those that a fit to these standards may learn from: no held-out standard is among them."""
        assert self.training is not None
        held_out = np.setdiff1d(self.twins, self.twins[rows])
        left = np.flatnonzero(~np.isin(self.training.groups, held_out))
        return self.training.learned(left)

    def alike_in_training(self, rows: Indices) -> list[Indices]:
        """For each of these standards, the training rows whose answers are most like its own."""
        assert self.training is not None
        own = self.training_rows(rows)
        values = self.training.target.values[own].reshape(len(own), -1)
        answers = self.link.answers(self.reference[rows]).reshape(len(rows), -1)
        found = []
        for answer in answers:
            gaps = np.abs(values - answer) / (np.nanstd(values, axis=0) + 1e-30)
            distances = np.ma.masked_invalid(gaps).mean(axis=1).filled(np.inf)
            limit = np.quantile(distances, NEAREST_SHARE * self.link.is_identity, method="lower")
            found.append(own[distances <= limit])
        return found

    def counterparts(self, rows: Indices) -> Floats:
        """The standards' old spectra. Unpaired ones get the mean of training spectra with like answers."""
        if self.standards.old is not None:
            return self.standards.old[rows]
        assert self.training is not None
        return np.array([self.training.values[alike].mean(axis=0) for alike in self.alike_in_training(rows)])

    def response(self, rows: Indices, *, shaped: bool = True) -> LinearMap:
        """From old spectra to new ones, in the model's signal, as these standards show it."""
        old, new = self.counterparts(rows).astype(np.float64), self.standards.new[rows].astype(np.float64)
        positions = self.model.axis.values, self.standards.positions.values
        if self.standards.old is None:
            return matching_means(old, new, positions)
        return response(old, new, positions, shaped=shaped)

    def interpolation(self, centre: Floats | None = None) -> LinearMap:
        """Doing nothing, but for taking new spectra to the old bands. `centre` only keeps float32 exact."""
        centre = self.standards.new.mean(axis=0, dtype=np.float64) if centre is None else centre
        onto = resampling(self.standards.positions.values, self.model.axis.values)
        return LinearMap(centre, centre @ onto, onto)

    def _steps(self, bands: int) -> list[Transform]:
        return [STEPS[name].build().fit(np.ones((1, bands))) for name in self.model.info.linear_steps or ()]


def matching_means(given: Floats, wanted: Floats, positions: tuple[Floats, Floats]) -> LinearMap:
    """The map between two tables of unpaired spectra that makes their means agree."""
    onto, centre, offset = resampling(*positions), given.mean(axis=0), wanted.mean(axis=0)
    return LinearMap(centre, offset, onto * scale_between((centre @ onto)[:, None], offset[:, None]))


def run(model: Model, spectra: Floats) -> tuple[Floats, Floats]:
    """Outputs and novelty. A spatial network sees each spectrum as a patch of even material."""
    if (side := model.info.window) == 1:
        return model.run(spectra)
    parts = []
    for batch in np.split(spectra.astype(np.float32), range(BATCH_ROWS, len(spectra), BATCH_ROWS)):
        tile = np.tile(batch[:, None, None], (1, side, side, 1))
        parts.append(model.session.run([model.head.output, "novelty"], {"tile": tile}))
    outputs, novelty = (np.concatenate(part)[:, 0, 0] for part in zip(*parts, strict=True))
    return outputs, novelty


def training_set(model: Model, given: Input, task: Task, seed: int) -> Dataset:
    """Refuses data that the model cannot have been trained on."""
    if given.is_cubes and model.info.level != "spectrum":
        given = replace(given, level=model.info.level)
    given = replace(given, edits=model.info.row_edits)
    dataset = load_dataset(given, task, seed, lambda whole: on_bands(whole, model))
    names = dataset.target.names[: 1 if dataset.target.first_only else None]
    advice = f"Give {option('training')} the data that it was trained on, or leave that out."
    if names != model.head.names:
        raise InputError(
            f"{dataset.name} has {listing(names)}, but the model has {listing(model.head.names)}. {advice}"
        )
    rows = dataset.learned(dataset.all_rows)
    unknown: Array = run(model, dataset.values[rows[:: len(rows) // 500 + 1]])[1] > 1
    if unknown.mean() > MOST_UNKNOWN:
        raise InputError(f"The model calls {unknown.mean():.0%} of {dataset.name} unknown. {advice}")
    if unknown.mean() > MOST_UNKNOWN / 2:
        note(
            f"The model calls {unknown.mean():.0%} of {dataset.name} unknown, but the new one will know those too."
        )
    info = model.info
    is_comparable = info.level == "spectrum" and info.source_axis is None and not info.ancestry
    has_other_captures = not info.ancestry and not set(dataset.captures) <= set(info.training_sketch)
    if has_other_captures or (is_comparable and fingerprint(dataset.values) != info.data_sha256):
        note(
            f"{dataset.name} is not exactly what the model was trained on. The new model learns from the "
            "rest too, so first remove anything that it should not know."
        )
    return dataset


def _after(steps: list[Transform], spectra: Floats) -> Floats:
    for step in steps:
        spectra = step.transform(spectra)
    return spectra.astype(np.float64)
