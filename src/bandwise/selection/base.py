"""What all selectors share: the camera's constraints, input checks and keeping the chosen columns."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from bandwise.classifiers.tuning import balanced_rows
from bandwise.data import Array, Axis, Floats, Indices, InputError, note
from bandwise.preprocess.parameters import check_parameters
from bandwise.runtime.graph import Graph, Tensor
from bandwise.selection.constraints import FilterAverage, Space, bands_in_range, distinct_bands, quiet_range
from bandwise.validation.splits import codes

Task = Literal["classes", "quantities"]
Choices = dict[int, Indices]  # the columns for each count of bands

MOST_VALUES = 2**24


@dataclass(eq=False, repr=False)
class BandSelector(SelectorMixin, BaseEstimator):
    """Keeps a few columns of spectra `X` (n, all bands), chosen for telling `y`.

    Parameters
    ----------
    bands : How many are kept.
    task : "classes", for labels `y` (n,); or "quantities", for numbers (n,) or (n, k) with NaN for gaps.
        The class attribute `tasks` lists those that a method can do.
    axis : The bands' positions, in whose unit the next three are. Without it, bands are numbered from 1.
    search_range : The two ends of the range searched. Without it, noisy ends are left out.
    spacing : The least distance between two bands; by default `filter_width`.
    filter_width : Each band is the mean under a filter this wide.

    >>> Exact(4, axis=spectra.axis, spacing=30).fit(X, y, groups).transform(X)  # (n, 4)
    """

    tasks: ClassVar[tuple[Task, ...]] = ("classes", "quantities")
    most_rows: ClassVar[int] = 20_000

    bands: int = 4
    _: KW_ONLY
    task: Task = "classes"
    axis: Axis | None = None
    search_range: Sequence[float] | None = None
    spacing: Annotated[float, Field(ge=0)] = 0.0
    filter_width: Annotated[float, Field(ge=0)] = 0.0
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Sets `bands_`: the chosen columns, rising."""
        self.bands_ = self.choose(X, y, groups, [self.bands])[self.bands]
        for caveat in self.caveats_.values():
            note(caveat)
        return self

    def choose(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, counts: Iterable[int]) -> Choices:
        """The rising columns for each of several band counts, as a run for that count alone gives them.

        Sets `caveats_`: by count, where a search fell short of what the method promises.
        """
        check_parameters(self)
        self.caveats_: dict[int, str] = {}
        if self.task not in self.tasks:
            raise InputError(
                f"{type(self).__name__} cannot choose bands for {self.task}. Use the method exact."
            )
        values, target, strata = self._classes(X, y) if self.task == "classes" else self._quantities(X, y)
        check_consistent_length(values, target, groups)
        sizes, most_rows = sorted(set(counts)), min(self.most_rows, MOST_VALUES // values.shape[1])
        rows = np.flatnonzero(strata >= 0)
        rows = rows[balanced_rows(strata[rows], most_rows, self.random_state)]
        rows = rows[
            np.argsort(strata[rows], kind="stable")
        ]  # class by class, so that searches work on slices
        values, target = values[rows], target[rows]
        low, high = quiet_range(values, strata[rows], self._axis_of(values))
        self.filters_ = FilterAverage(self.filter_width, self.axis).fit(values) if self.filter_width else None
        values = self.filtered(values)
        members = np.arange(len(rows)) if groups is None else codes(np.asarray(groups)[rows])
        usable, space = self._usable(values, sizes)
        half = self.filter_width / 2
        quiet = np.flatnonzero((space.positions - half > low) & (space.positions + half < high))
        # Noisy ends are searched only for counts that the rest cannot supply.
        room = space[quiet].room() if len(quiet) < len(usable) and not self.search_range else 0
        if sizes[0] <= room:
            note("Noisy bands at an end of the spectrum were not searched. A given range is searched whole.")
        chosen: Choices = {}
        small, large = [n for n in sizes if n <= room], [n for n in sizes if n > room]
        for kept, wanted in ((np.arange(len(usable)), large), (quiet, small)):
            if wanted:
                self.searched_ = usable[kept]
                found = self._choose(values[:, self.searched_], target, members, space[kept], wanted)
                chosen |= {count: np.sort(self.searched_[found[count]]) for count in wanted}
        return chosen

    def room(self, X: Floats) -> int:
        """The most bands that could be chosen from these spectra."""
        return self._usable(X, [1])[1].room()

    def filtered(self, X: Any) -> Any:
        """Every band as its filter would measure it."""
        check_is_fitted(self, "filters_")
        return self.filters_.transform(X) if self.filters_ else X

    def transform(self, X: ArrayLike) -> Any:
        return super().transform(self.filtered(X))

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        x = self.filters_.add_to_graph(graph, x) if self.filters_ else x
        return graph.op("Gather", x, self.bands_, axis=-1)

    def _choose(self, X: Floats, y: Array, groups: Indices, space: Space, counts: list[int]) -> Choices:
        """X holds the bands of `space` alone, each of which varies.

        `y` is class numbers (n,), with the rows class by class, or quantities (n, k) with NaN for gaps.
        """
        raise NotImplementedError

    def _classes(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Indices, Indices]:
        """The spectra, the target, and the strata by which large data is thinned."""
        values, labels = validate_data(self, X, y, dtype=np.float32)
        if labels.dtype.kind == "f" and np.any(labels % 1):
            raise InputError("y holds measurements, not classes. Give the selector task='quantities'.")
        classes = codes(labels)
        if not classes.any():
            raise InputError(f"There is only one class, '{labels[0]}'. Choosing bands needs two or more.")
        return values, classes, classes

    def _quantities(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats, Indices]:
        """A row's stratum is its scarcest quantity, so that thinning spares those; or −1 if it has none."""
        of_y = {"dtype": np.float64, "ensure_2d": False, "ensure_all_finite": "allow-nan"}
        values, target = validate_data(self, X, y, validate_separately=({"dtype": np.float32}, of_y))
        target = target.reshape(len(target), -1)
        known = ~np.isnan(target)
        for column, rows in enumerate(known.T):
            if len(np.unique(target[rows, column])) < 2:
                raise InputError(
                    f"Quantity {column + 1} does not vary over its {rows.sum()} sample(s), so no band can tell it."
                )
        scarcest = np.where(known, known.sum(axis=0), np.inf).argmin(axis=1)
        return values, target, np.where(known.any(axis=1), scarcest, -1)

    def _axis_of(self, X: Floats) -> Axis:
        axis = self.axis or Axis.numbered(X.shape[1])
        if len(axis) != X.shape[1]:
            raise InputError(f"The selector's axis has {len(axis)} bands, but the spectra have {X.shape[1]}.")
        return axis

    def _usable(self, X: Floats, counts: list[int]) -> tuple[Indices, Space]:
        axis = self._axis_of(X)
        for count in counts:
            if not 1 <= count <= len(axis):
                raise InputError(
                    f"{count} bands cannot be chosen from {axis}. Ask for a number from 1 to {len(axis)}."
                )
        most = counts[-1]
        bands = bands_in_range(axis, self.search_range, self.filter_width)
        if len(bands) < most:
            raise InputError(
                f"The range searched holds {axis[bands]}, too few to choose {most}. "
                "Ask for fewer bands, a wider range or narrower filters."
            )
        bands = bands[distinct_bands(X[:, bands])]
        if len(bands) < most:
            raise InputError(
                f"{most} bands cannot be chosen: all but {len(bands)} are constant or repeat another band "
                f"in the {len(X):,} spectra being fitted. Ask for fewer bands, or check the data."
            )
        space = Space(axis.values[bands], self.spacing or self.filter_width)
        if (room := space.room()) < most:
            raise InputError(
                f"{most} bands at least {space.spacing:g} apart do not fit in {axis[bands]}: {room} would. "
                "Ask for fewer bands, a smaller spacing or narrower filters."
            )
        return bands, space

    def _get_support_mask(self) -> Array:
        check_is_fitted(self, "bands_")
        return np.isin(np.arange(self.n_features_in_), self.bands_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = self.task == "quantities"
        return tags


def standardised(X: Floats) -> Floats:
    centred = X - X.mean(axis=0, dtype=np.float64)
    return (centred / centred.std(axis=0)).astype(np.float32)


def class_starts(y: Indices) -> Indices:
    """Where each class begins in rows that come class by class, and where the last one ends."""
    return np.append(0, np.bincount(y).cumsum())
