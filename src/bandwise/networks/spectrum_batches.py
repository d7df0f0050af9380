"""Batches of spectra from a table in memory, with augmentation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise.classifiers.components import class_means
from bandwise.data import Floats, Indices
from bandwise.networks.batches import Batch, draw_rows, fingerprint
from bandwise.validation.splits import Split

EVALUATION_ROWS = 256


@dataclass(frozen=True, eq=False)
class SpectrumBatches:
    inputs: Floats
    classes: Indices
    split: Split  # training rows, validation rows
    balance: bool = False
    augmentation: float = 0.0

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Each spectrum gains a random multiple of how another one differs from its class's mean."""
        training = self.split[0]
        for drawn in draw_rows(self.classes[training], size, rng, balance=self.balance):
            rows = training[drawn]
            inputs = self.inputs[rows]
            if self.augmentation:
                others = rng.choice(training, len(rows))
                multiples = self.augmentation * rng.standard_normal((len(rows), 1), dtype=np.float32)
                inputs += multiples * (self.inputs[others] - self._means[self.classes[others]])
            yield inputs, self.classes[rows]

    def validation_batches(self) -> Iterator[Batch]:
        for start in range(0, len(self.split[1]), EVALUATION_ROWS):
            rows = self.split[1][start : start + EVALUATION_ROWS]
            yield self.inputs[rows], self.classes[rows]

    def fingerprint(self) -> str:
        return fingerprint(self.inputs, self.classes, *self.split, self.balance, self.augmentation)

    @cached_property
    def _means(self) -> Floats:
        return class_means(self.inputs[self.split[0]], self.classes[self.split[0]]).astype(np.float32)
