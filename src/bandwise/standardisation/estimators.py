"""Standardisations. Each is an affine map from the new instrument's bands to the old one's."""

from typing import Annotated, Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bandwise.data import Axis, Floats, InputError
from bandwise.preprocess import Bin
from bandwise.preprocess.parameters import check_parameters
from bandwise.runtime.graph import Graph, Tensor
from bandwise.standardisation.maps import LinearMap, resampling, response, scale_between

MOST_COLUMNS = 256  # the Wiener filter averages more bands in runs
ROUNDING = 1e-12  # of a variance
TAPER_LENGTH = 0.15  # as a share of the bands


class Standardisation(TransformerMixin, BaseEstimator):
    """`fit` takes the same samples on both instruments: X (n, new bands), and y (n, old bands).

    `transform` then gives what the old instrument would have measured. Without `new_axis` and `old_axis`,
    the bands of both are taken to cover the same range evenly.

    Attributes:
        map_: The fitted `LinearMap`.

    Example:
        >>> as_old = Piecewise().fit(standards_new, standards_old).transform(new_spectra)
    """

    new_axis: Axis | None
    old_axis: Axis | None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        new, old = self._checked(X, y)
        centre, offset = new.mean(axis=0), old.mean(axis=0)
        new, old = new - centre, old - offset
        old_positions, new_positions = band_positions(self.old_axis, self.new_axis, old, new)
        onto = resampling(new_positions, old_positions)
        onto = onto * scale_between(new @ onto, old)
        local, factors = self._correction(new @ onto, old)
        self.map_ = LinearMap(
            centre,
            offset,
            None if local is None else onto @ local,
            None if factors is None else (onto @ factors[0], factors[1]),
        )
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.map_(validate_data(self, X, dtype=np.float64, reset=False))

    def add_to_graph(self, graph: Graph, x: Tensor) -> Tensor:
        return self.map_.add_to_graph(graph, x)

    def _checked(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        check_parameters(self)
        new, old = validate_data(self, X, y, dtype=np.float64, multi_output=True, ensure_min_samples=2)
        return new, np.asarray(old, np.float64).reshape(len(new), -1)

    def _correction(self, new: Floats, old: Floats) -> tuple[Any, tuple[Floats, Floats] | None]:
        """The sparse part and the factors of the map between centred standards, both on the old bands."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def band_positions(
    old_axis: Axis | None, new_axis: Axis | None, old: Floats, new: Floats
) -> tuple[Floats, Floats]:
    """Of the old and the new bands, on one scale."""
    for axis, values in ((old_axis, old), (new_axis, new)):
        if axis is not None and len(axis) != values.shape[1]:
            raise InputError(f"Spectra of {values.shape[1]} bands do not fit an axis of {axis}.")
    if old_axis is None or new_axis is None:
        return np.linspace(0, 1, old.shape[1]), np.linspace(0, 1, new.shape[1])
    return old_axis.values, new_axis.positions_in(old_axis.unit)


class Offset(Standardisation):
    """Adds the mean difference of the standards, band by band."""

    def __init__(self, new_axis: Axis | None = None, old_axis: Axis | None = None) -> None:
        self.new_axis = new_axis
        self.old_axis = old_axis

    def _correction(self, new: Floats, old: Floats) -> tuple[Any, None]:
        return sparse.eye_array(old.shape[1]), None


class Direct(Standardisation):
    """Direct standardisation (Wang, Veltkamp and Kowalski, 1991): each old band from all the new ones.

    Args:
        penalty: Of the ridge regression, as a share of the standards' variance.
        keep_rest: Pass on what the standards do not span, which the published method drops.
    """

    def __init__(
        self,
        penalty: NonNegativeFloat = 1e-4,
        keep_rest: bool = False,
        new_axis: Axis | None = None,
        old_axis: Axis | None = None,
    ) -> None:
        self.penalty = penalty
        self.keep_rest = keep_rest
        self.new_axis = new_axis
        self.old_axis = old_axis

    def _correction(self, new: Floats, old: Floats) -> tuple[Any, tuple[Floats, Floats]]:
        rows, values, columns = _components(new)
        inverse = columns.T * values / (values**2 + self.penalty * np.sum(values**2))
        if self.keep_rest:
            return sparse.eye_array(old.shape[1]), (inverse, rows.T @ (old - new))
        return None, (inverse, rows.T @ old)


class Piecewise(Standardisation):
    """Piecewise direct standardisation (Wang, Veltkamp and Kowalski, 1991): each band from its neighbours.

    Args:
        reach: The neighbours on each side.
        penalty: Pulls each regression towards changing nothing; a share of its window's variance.
    """

    def __init__(
        self,
        reach: NonNegativeInt = 3,
        penalty: NonNegativeFloat = 1e-2,
        new_axis: Axis | None = None,
        old_axis: Axis | None = None,
    ) -> None:
        self.reach = reach
        self.penalty = penalty
        self.new_axis = new_axis
        self.old_axis = old_axis

    def _correction(self, new: Floats, old: Floats) -> tuple[Any, None]:
        bands, size = old.shape[1], 2 * self.reach + 1
        windows = sliding_window_view(np.pad(new.T, ((self.reach,) * 2, (0, 0))), size, axis=0)
        products = windows.mT @ windows
        ridge = (self.penalty + ROUNDING) * np.trace(products, axis1=1, axis2=2) + 1e-30
        taps = np.linalg.solve(
            products + ridge[:, None, None] * np.eye(size), windows.mT @ (old - new).T[..., None]
        )[..., 0]
        columns = np.repeat(np.arange(bands), size)
        rows = (columns + np.tile(np.arange(size) - self.reach, bands)).clip(
            0, bands - 1
        )  # padding has no weight
        return sparse.eye_array(bands) + sparse.csc_array(
            (taps.ravel(), (rows, columns)), (bands, bands)
        ), None


class SpectralSpace(Standardisation):
    """Spectral space transformation (Du and others, 2011), on `components` that both instruments share."""

    def __init__(
        self, components: PositiveInt = 4, new_axis: Axis | None = None, old_axis: Axis | None = None
    ) -> None:
        self.components = components
        self.new_axis = new_axis
        self.old_axis = old_axis

    def _correction(self, new: Floats, old: Floats) -> tuple[Any, tuple[Floats, Floats]]:
        on_old, on_new = np.hsplit(_components(np.hstack([old, new]))[2][: self.components], 2)
        return sparse.eye_array(old.shape[1]), (np.linalg.pinv(on_new), on_old - on_new)


class Orthogonal(Standardisation):
    """Removes the `components` in which the instruments differ most (EPO; Roger, Chauchard and Bellon-Maurel, 2003)."""

    def __init__(
        self, components: PositiveInt = 2, new_axis: Axis | None = None, old_axis: Axis | None = None
    ) -> None:
        self.components = components
        self.new_axis = new_axis
        self.old_axis = old_axis

    def _correction(self, new: Floats, old: Floats) -> tuple[Any, tuple[Floats, Floats]]:
        directions = _components(new - old)[2][: self.components]
        return sparse.eye_array(old.shape[1]), (directions.T, -directions)


class Wiener(Standardisation):
    """The most likely old spectrum, given how the product varies and how the instruments disagree.

    It is the least-squares filter (Wiener, 1949) for a signal like the training spectra, under noise like
    the standards' differences. In front of a linear model it equals a refit that learns to ignore them.

    Args:
        trusted: The share of the differences' components that is taken as measured. A few standards
            show the others only by chance, so those stand for noise of their size and smoothness.
        smooth_noise: How much smooth noise is added.
        white_noise: How much white noise is added.
    """

    def __init__(
        self,
        trusted: Annotated[float, Field(ge=0, lt=1)] = 0.4,
        smooth_noise: NonNegativeFloat = 1.0,
        white_noise: PositiveFloat = 0.3,
        new_axis: Axis | None = None,
        old_axis: Axis | None = None,
    ) -> None:
        self.trusted = trusted
        self.smooth_noise = smooth_noise
        self.white_noise = white_noise
        self.new_axis = new_axis
        self.old_axis = old_axis

    def fit(
        self, X: ArrayLike, y: ArrayLike, training: Floats | None = None, simulated: Floats | None = None
    ) -> Self:
        """`training` holds further spectra of the old instrument.

        `simulated` is what the new one is expected to measure of y's rows and then of those, without its
        noise. By default that is their `response`.
        """
        new, old = self._checked(X, y)
        count, spectra = len(new), old if training is None else np.vstack([old, training])
        if simulated is None:
            simulated = response(old, new, band_positions(self.old_axis, self.new_axis, old, new))(spectra)
        binning = Bin(-(-new.shape[1] // MOST_COLUMNS)).matrix(new.shape[1])
        differences = new - simulated[:count]
        mean_difference = differences.mean(axis=0)
        noise = self._noise((differences - mean_difference) @ binning)

        # The measured standards count as much as all the training spectra.
        weights = np.full(len(spectra), 1 / max(len(spectra) - count, 1))
        weights[:count] = 1 / count
        weights /= weights.sum()
        inputs = np.vstack([new, simulated[count:] + mean_difference])
        centre, offset = weights @ inputs, weights @ spectra
        inputs = (inputs - centre) @ binning
        weighted = inputs.T * weights
        covariance = weighted @ inputs + noise / 2
        covariance += (ROUNDING * np.trace(covariance) + 1e-30) * np.eye(len(noise))
        if len(spectra) < len(noise):
            factors = binning @ np.linalg.solve(covariance, weighted), spectra - offset
        else:
            factors = binning.toarray(), np.linalg.solve(covariance, weighted @ (spectra - offset))
        self.map_ = LinearMap(centre, offset, factors=factors)
        return self

    def _noise(self, differences: Floats) -> Floats:
        """Their covariance, with that of the lesser components tapered (Fan, Liao and Mincheva, 2013)."""
        count, bands = differences.shape
        trusted = min(int(self.trusted * count), bands // 2, count - 2)
        _, values, directions = _components(differences)
        lesser = directions[trusted:] * values[trusted:, None]
        rest = lesser.T @ lesser / (count - 1 - trusted)
        distances = np.subtract.outer(np.arange(bands), np.arange(bands)) / (TAPER_LENGTH * bands)
        taper = self.smooth_noise * np.exp(-(distances**2) / 2) + self.white_noise * np.eye(bands)
        return differences.T @ differences / (count - 1) + rest * taper


def _components(centred: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular value decomposition, without the components that are rounding."""
    rows, values, columns = np.linalg.svd(centred, full_matrices=False)
    kept = values**2 > ROUNDING * values[0] ** 2
    if not kept.any():  # nothing varies: one empty direction keeps every formula valid
        return rows[:, :1], np.ones(1), 0 * columns[:1]
    return rows[:, kept], values[kept], columns[kept]
