"""Which bands are far enough apart to be used together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bandwise.data import Array, Floats, Indices

ROUNDING = 1e-6  # of a spacing: positions come from rounded text


@dataclass(frozen=True, eq=False)
class Space:
    """Rising positions, of which any two chosen ones must be `spacing` apart."""

    positions: Floats
    spacing: float = 0.0

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, bands: Indices) -> "Space":
        return Space(self.positions[bands], self.spacing)

    @cached_property
    def below(self) -> Indices:
        """For each band, how many of the first bands lie far enough below it."""
        reach = self.positions - self.spacing * (1 - ROUNDING)
        return np.minimum(np.searchsorted(self.positions, reach, side="right"), np.arange(len(self)))

    def free(self, chosen: ArrayLike) -> Array:
        """A mask of the bands that can join the chosen ones."""
        taken = np.asarray(chosen, dtype=np.intp)[:, None]
        bands = np.arange(len(self))
        return np.all((bands < self.below[taken]) | (taken < self.below), axis=0)

    def allows(self, subsets: Indices) -> Array:
        """A mask of the rows, each of rising bands, that keep the spacing."""
        return np.all(subsets[:, :-1] < self.below[subsets[:, 1:]], axis=1)

    def room(self, chosen: ArrayLike = ()) -> int:
        """The most bands that can join the chosen ones."""
        if not self.spacing:
            return len(self) - np.size(chosen)
        count, limit = 0, len(self)
        for band in np.flatnonzero(self.free(chosen))[::-1]:
            if band < limit:
                count, limit = count + 1, self.below[band]
        return count

    def first_fitting(self, order: Indices, chosen: list[int], count: int) -> int:
        """The first band of a ranking that can join the chosen ones and leave room for `count` in all."""
        free = order[self.free(chosen)[order] if self.spacing else ~np.isin(order, chosen)]
        return next(int(band) for band in free if len(chosen) + 1 + self.room([*chosen, band]) >= count)

    def take(self, order: Indices, count: int) -> Indices:
        """The first `count` bands of a ranking of all bands that keep the spacing, rising."""
        if not self.spacing:
            return np.sort(order[:count])
        chosen: list[int] = []
        while len(chosen) < count:
            chosen.append(self.first_fitting(order, chosen, count))
        return np.sort(chosen)
