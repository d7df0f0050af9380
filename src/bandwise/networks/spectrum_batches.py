"""Batches of spectra from a table in memory, with augmentation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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
    noise: float = 0.0  # as a share of the inputs' spread

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        training = self.split[0]
        noise = self.noise and self.noise * self._spread()
        for drawn in draw_rows(self.classes[training], size, rng, balance=self.balance):
            inputs = self.inputs[training[drawn]]
            if noise:
                inputs += noise * rng.standard_normal(inputs.shape, dtype=np.float32)
            yield inputs, self.classes[training[drawn]]

    def validation_batches(self) -> Iterator[Batch]:
        for start in range(0, len(self.split[1]), EVALUATION_ROWS):
            rows = self.split[1][start : start + EVALUATION_ROWS]
            yield self.inputs[rows], self.classes[rows]

    def fingerprint(self) -> str:
        return fingerprint(self.inputs, self.classes, *self.split, self.balance, self.noise)

    def _spread(self) -> float:
        sample = self.split[0][:: len(self.split[0]) // 2000 + 1]
        return float(np.sqrt(self.inputs[sample].var(axis=0, dtype=np.float64).mean()))
