"""The windows around some pixels of some images. Each pixel is held once, however many windows it is in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.ndimage import maximum_filter

from bandwise.data import Array, Floats, Indices
from bandwise.imaging.augmentation import Augmentation, Grid, mirrored
from bandwise.imaging.sampling import block_numbers, buffer_for, keep_apart
from bandwise.networks.batches import UNLABELLED, Batch, fingerprint, set_aside

ABSENT = -1  # the row of a pixel that is not held
LOOKUP_PIXELS = 2**18
BATCH_PIXELS = 4096
CELL_SIZES = (1, 4, 8, 16)
DRAWN_BATCHES = 16  # located at once, which spreads the cost


class Image(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    def pixels(self, places: Indices) -> Floats:
        """The spectra at places (line * samples + sample), with NaN for bad pixels."""


@dataclass(frozen=True, eq=False)
class ArrayImage:
    values: Array  # (lines, samples, bands)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def pixels(self, places: Indices) -> Floats:
        return self.values[np.unravel_index(places, self.shape)].astype(np.float32)


@dataclass(frozen=True, eq=False)
class Tiles:
    rows: Indices  # (tiles, lines, samples), into the spectra held
    members: Indices  # the windows that these tiles cover
    places: tuple[Indices, ...]  # of each member in the tiles' results


@dataclass(frozen=True, eq=False)
class Windows:
    """A pixel's key is its place in all the images laid end to end."""

    side: int
    shapes: Indices  # (images, 2)
    keys: Indices  # of the pixels held, ascending
    spectra: Floats  # one row for each key
    centres: Indices  # the row of each window's centre

    @classmethod
    def around(cls, images: Sequence[Image], image: Indices, places: Indices, side: int) -> Windows:
        """The window of each place, which lies in `images[image]`."""
        shapes = np.array([one.shape for one in images])
        starts, keys, spectra = _starts(shapes), [], []
        for number in np.unique(image):
            marked = np.zeros(shapes[number], bool)
            marked.flat[places[image == number]] = True
            held = np.flatnonzero(maximum_filter(marked, side))
            keys.append(starts[number] + held)
            spectra.append(images[number].pixels(held))
        joined = np.concatenate(keys)
        centres = np.searchsorted(joined, starts[image] + places)
        return cls(side, shapes, joined, np.concatenate(spectra), centres)

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, chosen: Indices) -> Windows:
        """Some of the windows, with no pixel that lies outside all of them."""
        part = replace(self, centres=self.centres[chosen])
        seen = np.zeros(len(self.keys), bool)
        offsets = np.arange(self.side) - self.side // 2
        step = max(1, LOOKUP_PIXELS // self.side**2)
        for start in range(0, len(part), step):
            image, centres = part.locate(slice(start, start + step))
            lines, samples = centres.T[:, :, None, None]
            seen[self.rows(image, (lines + offsets[:, None], samples + offsets))] = True
        if seen.all():
            return part
        new_rows = seen.cumsum() - 1
        return replace(part, keys=self.keys[seen], spectra=self.spectra[seen], centres=new_rows[part.centres])

    def set_aside(self, classes: Indices, groups: Array | None, seed: int) -> tuple[Indices, Indices]:
        """Windows to train on, and whole groups (or else blocks) that overlap none of them, for early stopping."""
        (image, centres), buffer = self.locate(slice(None)), buffer_for(self.side)
        split = set_aside(classes, block_numbers(centres, buffer) if groups is None else groups, seed)
        return keep_apart(np.column_stack([image * self.side, centres]), classes, *split, buffer)

    def locate(self, chosen: Indices | slice) -> tuple[Indices, Indices]:
        """The image of some windows, and their centres' (line, sample)."""
        keys, starts = self.keys[self.centres[chosen]], _starts(self.shapes)
        image = np.searchsorted(starts, keys, side="right") - 1
        return image, np.column_stack(np.divmod(keys - starts[image], self.shapes[image, 1]))

    def rows(self, image: Indices, grid: Grid) -> Indices:
        """The rows of `spectra` under grids (n, lines, samples), each in its own image, with mirrored borders."""
        height, width = self.shapes[image].T[:, :, None, None]
        places = mirrored(grid[0], height) * width + mirrored(grid[1], width)
        keys = _starts(self.shapes)[image, None, None] + places
        rows = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[rows] == keys, rows, ABSENT)

    def tiles(self) -> Iterator[Tiles]:
        """Batches of square tiles that cover every window, of the size that repeats the fewest pixels."""
        image, centres = self.locate(slice(None))
        rim = self.side - 1

        def cells(size: int) -> tuple[Indices, Indices]:
            numbers = _starts(self.shapes)[image] + centres[:, 0] // size * self.shapes[image, 1]
            return np.unique(numbers + centres[:, 1] // size, return_index=True, return_inverse=True)[1:]

        size = min(CELL_SIZES, key=lambda size: len(cells(size)[0]) * (size + rim) ** 2)
        first, cell = cells(size)
        order, offsets = np.argsort(cell, kind="stable"), np.arange(size + rim) - rim // 2
        step = max(1, BATCH_PIXELS // (size + rim) ** 2)
        starts = np.arange(0, len(first), step)
        batches = np.split(order, np.searchsorted(cell[order], starts[1:]))
        for start, members in zip(starts, batches, strict=True):
            leaders = first[start : start + step]
            top, left = (centres[leaders] // size * size).T[:, :, None, None]
            rows = self.rows(image[leaders], (top + offsets[:, None], left + offsets))
            yield Tiles(rows, members, (cell[members] - start, *(centres[members] % size).T))

    def results(self, dense_pass: Callable[[Indices], Floats]) -> Floats:
        """A row for each window, from a function of `Tiles.rows` that gives (tiles, lines, samples, width)."""
        results = np.empty((0, 0), np.float32)
        for tiles in self.tiles():
            images = dense_pass(tiles.rows)
            results = results if len(results) else np.empty((len(self), images.shape[3]), np.float32)
            results[tiles.members] = images[tiles.places]
        return results


def _starts(shapes: Indices) -> Indices:
    sizes = shapes.prod(axis=1)
    return sizes.cumsum() - sizes


Labelled = tuple[Windows, Indices]  # with the class of each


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
