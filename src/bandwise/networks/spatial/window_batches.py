"""Training batches of windows, cut and augmented as they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bandwise.data import Indices
from bandwise.imaging.augmentation import Augmentation
from bandwise.networks.batches import UNLABELLED, Batch, fingerprint
from bandwise.networks.spatial.windows import ABSENT, Windows

Labelled = tuple[Windows, Indices]

DRAWN_BATCHES = 16  # located at once, which spreads the cost


@dataclass(frozen=True, eq=False)
class WindowBatches:
    """The windows' spectra are the network's inputs, and end with a row of zeros for pixels that are absent."""

    training: Labelled
    validation: Labelled | None
    augmentation: Augmentation
    balance: float  # 0 draws every pixel equally often, and 1 every class
    lost_share: float  # of pixels that are blanked, so that the network copes with bad ones

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        windows, classes = self.training
        chances = np.bincount(classes)[classes] ** -self.balance
        while True:
            drawn = rng.choice(len(classes), DRAWN_BATCHES * size, p=chances / chances.sum())
            image, centres = windows.locate(drawn)
            rows = windows.rows(image, self.augmentation.grids(centres, (windows.side,) * 2, rng))
            rows[rng.random(rows.shape) < self.lost_share] = ABSENT
            for start in range(0, len(rows), size):
                inputs = self.augmentation.noisy(windows.spectra[rows[start : start + size]], rng)
                yield inputs, classes[drawn[start : start + size], None, None]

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
        return fingerprint(*arrays, self.augmentation, self.balance, self.lost_share)
