"""What the trainer asks of its data, and batches of spectra from a table in memory."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bandwise.data import Array, Floats, Indices, note
from bandwise.networks.inputs import explained, target_profiles
from bandwise.validation.splits import Split, grouped_folds

# Inputs, and either class numbers (n, ...) or, for training only, float32 class shares (n, classes, ...).
# Under the squared error: standardised float32 quantities (n, k), with NaN for gaps.
Batch = tuple[Array, Array]
UNLABELLED = -1  # a class number that counts for nothing
VALIDATION_FOLDS = 10
EVALUATION_ROWS = 256


class BatchSource(Protocol):
    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Training batches without end. All chance comes from `rng`."""

    def validation_batches(self) -> Iterator[Batch]:
        """The part of the training data that is set aside for early stopping; it may be empty."""

    def fingerprint(self) -> str:
        """Differs wherever the data or the way of drawing it differs."""


def pass_steps(rows: int, size: int) -> int:
    """Batches in one pass over the data. A last batch of one, which BatchNorm cannot take, joins another."""
    return max(1, (rows + size - 2) // size)


def draw_rows(classes: Indices, size: int, rng: np.random.Generator, *, balance: bool) -> Iterator[Indices]:
    """The rows of each batch, without end: shuffled passes, or draws in which every class is as likely."""
    steps = pass_steps(len(classes), size)
    chances = 1 / np.bincount(classes)[classes]
    while True:
        if balance:
            yield from rng.choice(len(classes), (steps, size), p=chances / chances.sum())
        else:
            yield from np.split(rng.permutation(len(classes)), np.arange(1, steps) * size)


def set_aside(classes: Indices, groups: Array | None, seed: int) -> Split:
    """(training rows, validation rows): about a tenth, of whole groups, for early stopping."""
    folds = grouped_folds(classes, groups, VALIDATION_FOLDS, seed)
    if not folds:
        note("There are too few samples to set some aside for early stopping, so every epoch is run.")
        return np.arange(len(classes)), np.arange(0)
    return max(folds, key=lambda fold: len(np.unique(classes[fold[1]])))


def fingerprint(*parts: object) -> str:
    """A digest of arrays, by content, and of anything else, by its repr."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class SpectrumBatches:
    inputs: Floats
    y: Array  # class numbers (n,), or standardised quantities (n, k) with estimates in their gaps
    split: Split  # training rows, validation rows
    balance: bool = False
    augmentation: float = 0.0
    gaps: Array | None = None  # a mask of those estimates, from which nothing is learned

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Each spectrum gains a random multiple of the part of another that its class or quantities do not explain."""
        training = self.split[0]
        strata = self.y[training] if self.y.ndim == 1 else np.zeros(len(training), int)
        for drawn in draw_rows(strata, size, rng, balance=self.balance):
            inputs, targets = self._batch(training[drawn])
            if self.augmentation:
                others = rng.choice(training, len(drawn))
                multiples = self.augmentation * rng.standard_normal((len(drawn), 1), dtype=np.float32)
                inputs += multiples * (self.inputs[others] - explained(self._profiles, self.y[others]))
            yield inputs, targets

    def validation_batches(self) -> Iterator[Batch]:
        for start in range(0, len(self.split[1]), EVALUATION_ROWS):
            yield self._batch(self.split[1][start : start + EVALUATION_ROWS])

    def fingerprint(self) -> str:
        return fingerprint(self.inputs, self.y, *self.split, self.balance, self.augmentation, self.gaps)

    def _batch(self, rows: Indices) -> Batch:
        targets = self.y[rows] if self.gaps is None else np.where(self.gaps[rows], np.nan, self.y[rows])
        return self.inputs[rows], targets

    @cached_property
    def _profiles(self) -> Floats:
        return target_profiles(self.inputs[self.split[0]], self.y[self.split[0]]).astype(np.float32)
