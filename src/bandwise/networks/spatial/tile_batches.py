"""Training batches of small tiles, cut and augmented as they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise.data import Indices
from bandwise.imaging.augmentation import Augmentation
from bandwise.networks.batches import UNLABELLED, Batch, fingerprint
from bandwise.networks.spatial.windows import ABSENT, Windows

Labelled = tuple[Windows, Indices]

DRAWN_BATCHES = 16  # at once, which spreads the cost of a draw


@dataclass(frozen=True, eq=False)
class TileBatches:
    """A tile holds the windows of `tile` × `tile` pixels, which share the work on what they have in common.

    The windows' spectra are the network's inputs, and end with a row of zeros for pixels that are absent.
    """

    training: Labelled
    validation: Labelled | None
    tile: int
    augmentation: Augmentation
    balance: float  # 0 draws every pixel equally often, and 1 every class
    lost_share: float  # of pixels that are blanked, so that the network copes with bad ones

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        windows, rim = self.training[0], self.training[0].side // 2
        while True:
            image, centres = windows.locate(self._ladder.searchsorted(rng.random(DRAWN_BATCHES * size)))
            rows = windows.rows(image, self.augmentation.grids(centres, (self.tile + 2 * rim,) * 2, rng))
            targets = self._labels[rows[:, rim:-rim, rim:-rim]]
            rows[rng.random(rows.shape) < self.lost_share] = ABSENT
            for start in range(0, len(rows), size):
                batch = slice(start, start + size)
                yield self.augmentation.noisy(windows.spectra[rows[batch]], rng), targets[batch]

    def validation_batches(self) -> Iterator[Batch]:
        if self.validation is None:
            return
        windows, classes = self.validation
        for tiles in windows.tiles():
            targets = np.full(tiles.rows[:, windows.side - 1 :, windows.side - 1 :].shape, UNLABELLED)
            targets[tiles.places] = classes[tiles.members]
            yield windows.spectra[tiles.rows], targets

    def fingerprint(self) -> str:
        parts = [self.training, *([self.validation] if self.validation else [])]
        arrays = [array for windows, classes in parts for array in (*vars(windows).values(), classes)]
        return fingerprint(*arrays, self.tile, self.augmentation, self.balance, self.lost_share)

    @cached_property
    def _labels(self) -> Indices:
        windows, classes = self.training
        labels = np.full(len(windows.spectra), UNLABELLED)
        labels[windows.centres] = classes
        return labels

    @cached_property
    def _ladder(self) -> Indices:
        """The windows' chances of being drawn, summed."""
        classes = self.training[1]
        ladder = np.cumsum(np.bincount(classes)[classes] ** -self.balance)
        return ladder / ladder[-1]
