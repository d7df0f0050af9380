"""The windows around some pixels of some images. Each pixel is held once, however many windows it is in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.ndimage import maximum_filter

from bandwise.data import Array, Floats, Indices
from bandwise.imaging.augmentation import Grid, mirrored

ABSENT = -1  # the row of a pixel that is not held
LOOKUP_WINDOWS = 4096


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
        return cls(
            side, shapes, joined, np.concatenate(spectra), np.searchsorted(joined, starts[image] + places)
        )

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, chosen: Indices) -> Windows:
        """Some of the windows, with no pixel that lies outside all of them."""
        part = replace(self, centres=self.centres[chosen])
        seen = np.zeros(len(self.keys), bool)
        for start in range(0, len(part), LOOKUP_WINDOWS):
            seen[part.upright(slice(start, start + LOOKUP_WINDOWS), self.side)] = True
        if seen.all():
            return part
        return replace(
            part, keys=self.keys[seen], spectra=self.spectra[seen], centres=seen.cumsum()[part.centres] - 1
        )

    def locate(self, chosen: Indices | slice) -> tuple[Indices, Indices]:
        """The image of some windows, and their centres' (line, sample)."""
        keys, starts = self.keys[self.centres[chosen]], _starts(self.shapes)
        image = np.searchsorted(starts, keys, side="right") - 1
        return image, np.column_stack(np.divmod(keys - starts[image], self.shapes[image, 1]))

    def rows(self, image: Indices, grid: Grid) -> Indices:
        """The rows of `spectra` under grids (n, lines, samples), each in its own image, with mirrored borders."""
        height, width = self.shapes[image].T[:, :, None, None]
        keys = (
            _starts(self.shapes)[image, None, None]
            + mirrored(grid[0], height) * width
            + mirrored(grid[1], width)
        )
        rows = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[rows] == keys, rows, ABSENT)

    def upright(self, chosen: Indices | slice, side: int) -> Indices:
        """The rows under the squares around some windows' centres."""
        image, centres = self.locate(chosen)
        lines, samples = centres.T[:, :, None, None]
        offsets = np.arange(side) - side // 2
        return self.rows(image, (lines + offsets[:, None], samples + offsets))


def _starts(shapes: Indices) -> Indices:
    sizes = shapes.prod(axis=1)
    return sizes.cumsum() - sizes
