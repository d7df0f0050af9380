"""From stored values to reflectance: (scene - dark) / (white - dark), for each detector element."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bandwise.data import Array, Axis, Cube, Floats, Indices, InputError, Signal, note, option
from bandwise.data.matching import SAME_BAND

# White minus dark must reach this share of the strongest band's, and this multiple of the dark noise.
WEAKEST_SHARE = 0.015
WEAKEST_TO_NOISE = 5.0
DEAD_SHARE = 0.3  # of the response of the same band in the columns around
UNLIT_SHARE = 0.05  # of the response of a well-lit column
WIDEST_REPAIR = 4  # columns in a row
VALUES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Reference:
    """A reference averaged over its lines; each array is (samples, bands)."""

    mean: Floats
    noise: Floats
    peak: Floats

    @classmethod
    def of(cls, reference: Cube, cube: Cube, kind: str) -> Reference:
        _check_fit(reference, cube, kind)
        if cube.given_positions and reference.axis.is_numbered:
            reference = reference.with_positions(cube.given_positions, cube.axis.unit)
        lines, samples, bands = reference.values.shape
        first = np.asarray(reference.values[0], dtype=np.float64)
        total, squares, peak = np.zeros_like(first), np.zeros_like(first), first.copy()
        origin, step = first.astype(np.float32), max(1, VALUES_AT_ONCE // (samples * bands))
        with np.errstate(invalid="ignore"):
            for start in range(0, lines, step):
                raw = reference.values[start : start + step]
                np.maximum(peak, raw.max(axis=0), out=peak)
                change = np.subtract(raw, origin, dtype=np.float32)
                total += change.sum(axis=0)
                squares += np.einsum("lsb,lsb->sb", change, change)
            variance = (squares - total**2 / lines) / max(lines - 1, 1)
            mean, noise = first + total / lines, np.sqrt(variance.clip(0))
        if reference.gains and cube.gains:  # as the cube would have stored it
            (their_gain, their_zero), (gain, zero) = _linear(reference), _linear(cube)
            ratio = np.divide(their_gain, gain, out=np.ones(bands), where=gain != 0)
            mean, noise = (mean - their_zero) * ratio + zero, noise * np.abs(ratio)
        return cls(mean, noise, peak)


@dataclass(frozen=True, eq=False)
class Repairs:
    """Dead detector elements, and the live columns on either side that stand in for each."""

    columns: Indices
    bands: Indices
    left: Indices
    right: Indices
    share: Floats  # the weight of `right`

    def __len__(self) -> int:
        return len(self.columns)

    @classmethod
    def of(cls, dead: Array, live: Array) -> Repairs:
        """Both arguments are (samples, bands). At the edge of the line, the nearest live column is copied."""
        columns, bands = np.nonzero(dead)
        left, right = _live_neighbours(live, columns, bands)
        left, right = np.where(left < 0, right, left), np.where(right == len(live), left, right)
        share = np.where(right > left, (columns - left) / np.maximum(right - left, 1), 0)
        return cls(columns, bands, left, right, share.astype(np.float32))

    def neighbours(self, block: Array) -> tuple[Array, Array]:
        return block[:, self.left, self.bands], block[:, self.right, self.bands]


@dataclass(frozen=True, eq=False)
class Response:
    """The detector's response to white, sorted into what can be used, repaired or neither."""

    gain: Floats  # (samples, bands); 0 where an element is not live
    strength: Floats  # (bands,); 1 is the least that can be calibrated
    unlit: Array  # (samples,) columns that the white reference does not reach
    repairs: Repairs

    @classmethod
    def of(cls, span: Floats, noise: Floats, clipped: Array) -> Response:
        """From white minus dark, the dark noise, and where white is saturated."""
        span = np.nan_to_num(span, nan=0, posinf=0, neginf=0)
        by_column = span.mean(axis=1)
        lit = by_column >= min(UNLIT_SHARE * np.quantile(by_column, 0.9), by_column.max())
        typical = np.median(span[lit], axis=0)
        least = np.maximum(
            WEAKEST_SHARE * typical.max(), WEAKEST_TO_NOISE * np.median(np.nan_to_num(noise), axis=0)
        )
        strength = typical / np.maximum(least, np.finfo(np.float32).tiny)
        live = lit[:, None] & ~clipped & (span > DEAD_SHARE * least) & ~_weaker_than_neighbours(span)
        columns, bands = np.nonzero(~live)
        left, right = _live_neighbours(live, columns, bands)
        beyond_repair = np.zeros_like(live)
        beyond_repair[columns, bands] = (right - left - 1 > WIDEST_REPAIR) | ~live.any(axis=0)[bands]
        # A wide hole costs its band or its columns, whichever loses less of the image.
        holes = beyond_repair & (strength > 1)
        unlit = holes.sum(axis=1) > (strength > 1).sum() / 2
        strength[holes[~unlit].mean(axis=0) > 0.05 if not unlit.all() else slice(None)] = 0
        usable = strength > 1
        unlit |= (holes & usable).any(axis=1)
        gain = np.divide(1, span, out=np.zeros_like(span), where=live & usable)
        return cls(gain, strength, unlit, Repairs.of(~live & usable & ~unlit[:, None], live))


def _weaker_than_neighbours(span: Floats) -> Array:
    """The elements whose response is at most `DEAD_SHARE` of the median of the columns around them."""
    rounded = span.astype(np.float32)
    # Medians are slow, so they are taken only for elements that are weak beside their band's strongest.
    weak = np.asarray(span <= DEAD_SHARE * rounded.max(axis=0))
    padded = np.pad(rounded, ((WIDEST_REPAIR, WIDEST_REPAIR), (0, 0)), mode="reflect")
    around = sliding_window_view(padded, 2 * WIDEST_REPAIR + 1, axis=0)[weak]
    weak[weak.copy()] = span[weak] <= DEAD_SHARE * np.sort(around)[:, WIDEST_REPAIR]
    return weak


def _live_neighbours(live: Array, columns: Indices, bands: Indices) -> tuple[Indices, Indices]:
    """For some dead elements, the nearest live column to the left (-1 for none) and right (`samples` for none)."""
    walled = np.pad(live.T, ((0, 0), (1, 1)), constant_values=True)
    places, starts = np.flatnonzero(walled), bands * walled.shape[1] + 1
    after = np.searchsorted(places, starts + columns)
    return places[after - 1] - starts, places[after] - starts


def _check_fit(reference: Cube, cube: Cube, kind: str) -> None:
    remedy = "Use references taken with the same camera settings, and cropped like the capture."
    theirs, ours = reference.values.shape[1], cube.values.shape[1]
    if theirs != ours:
        raise InputError(
            f"The {kind} reference {reference.name} is {theirs:,} samples wide, "
            f"but {cube.name} is {ours:,}. {remedy}"
        )
    same = len(reference.axis) == len(cube.axis)
    if same and Axis.numbered(len(cube.axis)) not in (reference.axis, cube.axis):
        offsets = np.abs(reference.axis.positions_in(cube.axis.unit) - cube.axis.values)
        same = bool(np.all(offsets <= 5 * SAME_BAND * cube.axis.steps()))
    if not same:
        raise InputError(
            f"The {kind} reference {reference.name} has {reference.axis}, "
            f"but {cube.name} has {cube.axis}. {remedy}"
        )


GOOD, SATURATED, MISSING = 0, 1, 2  # the status of a pixel
FULL_SCALES = 2.0 ** np.array([8, 10, 12, 14, 16]) - 1
# Training asks more of a band than prediction does, so that a lamp may age before a model is refused.
TRAINING_MARGIN = 2.0
HIGHEST_REFLECTANCE = 5.0  # a bright value in a cube that does not say what it holds
PROBE_LINES = 16


@dataclass(frozen=True, eq=False)
class Calibration:
    """Values are (stored - dark) * gain. Both arrays are (samples, bands), laid out like the cube."""

    dark: Floats
    gain: Floats  # 0 for dead elements and unusable bands
    strength: Floats  # (bands,); a band is usable above 1
    unlit: Array  # (samples,) columns that cannot be calibrated
    repairs: Repairs
    signal: Signal | None
    ceiling: float  # no lower count is saturated
    ceiling_is_stated: bool  # otherwise only a pixel that peaks exactly at a full scale is saturated
    no_data: float | None
    has_references: bool = False

    @property
    def usable(self) -> Array:
        return self.strength > 1

    @property
    def trainable(self) -> Array:
        return self.strength > TRAINING_MARGIN

    def apply(self, raw: Array, needed: Array | None = None) -> tuple[Floats, Array]:
        """Finite float32 values for (lines, samples, bands) as stored, and each pixel's status.

        Only the `needed` bands (booleans; by default the usable ones) can spoil a pixel.
        """
        needed = self.usable if needed is None else needed
        lines, samples, bands = raw.shape
        values: Floats
        if self.gain.flags.c_contiguous:
            values = np.empty(raw.shape, np.float32)
        else:
            values = np.empty((lines, bands, samples), np.float32).transpose(0, 2, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            np.copyto(values, raw, casting="unsafe")
            values -= self.dark
            values *= self.gain
        status = np.zeros((lines, samples), np.uint8)
        if np.isfinite(self.ceiling) and not raw.max() < self.ceiling:
            status[self._saturated(raw, needed)] = SATURATED
        gaps = None if raw.dtype.kind != "f" else ~np.isfinite(values)
        if self.no_data is not None:
            gaps = raw == self.no_data if gaps is None else gaps | (raw == self.no_data)
        if gaps is not None and gaps.any():
            values[gaps] = 0
            status[self._spoiling(gaps, needed).any(axis=2)] = MISSING
        status[:, self.unlit] = MISSING
        if len(self.repairs):
            left, right = self.repairs.neighbours(values)
            values[:, self.repairs.columns, self.repairs.bands] = left + self.repairs.share * (right - left)
        return values, status

    def _saturated(self, raw: Array, needed: Array) -> Array:
        high = self._spoiling(raw >= self.ceiling, needed)
        saturated = np.asarray(high.any(axis=2))
        if not self.ceiling_is_stated:
            live = self.gain[np.nonzero(saturated)[1]] > 0
            peaks = np.where(high[saturated] & live, raw[saturated], self.ceiling).max(axis=1)
            saturated[saturated.copy()] = np.isin(peaks, FULL_SCALES)
        return saturated

    def _spoiling(self, flags: Array, needed: Array) -> Array:
        """The flags that count: a dead element takes those of the neighbours that replace it."""
        if len(self.repairs):
            flags[:, self.repairs.columns, self.repairs.bands] = np.logical_or(
                *self.repairs.neighbours(flags)
            )
        if not needed.all():
            flags[:, :, ~needed] = False
        return flags


def calibrate(cube: Cube, white: Cube | None = None, dark: Cube | None = None) -> Calibration:
    """How to calibrate a cube: by its references, else by its scale factor or gains, else not at all."""
    if dark is not None and white is None:
        raise InputError(
            f"{cube.name} has a dark reference but no white one. Give {option('white')} as well."
        )
    probe = probe_spectra(cube)
    calibration = _as_stored(cube, probe)
    if white is not None:
        calibration = _from_references(calibration, cube, white, dark)
    strength = np.where(_holds_data(cube, probe), calibration.strength, 0)
    if not (strength > TRAINING_MARGIN).any():
        if white is not None and not calibration.trainable.any():
            raise InputError(
                f"The white reference {white.name} is saturated, or barely above dark, in every band. "
                "Check that white and dark are not swapped, or take them again."
            )
        raise InputError(f"{cube.name}: every band is marked bad or holds no data. Check its header.")
    band_last = abs(cube.values.strides[2]) <= abs(cube.values.strides[1])
    laid_out = np.ascontiguousarray if band_last else np.asfortranarray
    return replace(
        calibration,
        dark=laid_out(calibration.dark, dtype=np.float32),
        gain=laid_out(calibration.gain * (strength > 1), dtype=np.float32),
        strength=strength,
    )


def _linear(cube: Cube) -> tuple[Floats, Floats]:
    """For each band, the file's own gain and the stored value that stands for zero."""
    bands = len(cube.axis)
    gain, offset = cube.gains or (np.ones(bands), np.zeros(bands))
    return gain, np.divide(-offset, gain, out=np.zeros(bands), where=gain != 0)


def _as_stored(cube: Cube, probe: Floats) -> Calibration:
    shape = cube.values.shape[1:]
    known = probe[np.isfinite(probe)]
    # Some cameras write their converter's range as the scale factor of a raw capture.
    is_range = cube.scale in (FULL_SCALES if cube.scale == cube.saturation else FULL_SCALES[1:-1])
    scale = None if is_range and cube.signal in (None, "counts") else cube.scale
    signal = cube.signal or ("reflectance" if scale else None)
    gain, zero = _linear(cube)
    values = ((probe - zero) * gain)[np.isfinite(probe)] if cube.gains else known
    large = known.size > 0 and np.quantile(values[:: 1 + known.size // 10_000], 0.99) > HIGHEST_REFLECTANCE
    if signal is None and (large or (cube.values.dtype.kind != "f" and not cube.gains)):
        signal = "counts"
    nothing = np.zeros(shape, bool)
    return Calibration(
        dark=np.full(shape, zero),
        gain=np.full(shape, gain / (scale or 1)),
        strength=np.where(gain == 0, 0, np.inf),
        unlit=nothing[:, 0],
        repairs=Repairs.of(nothing, ~nothing),
        signal=signal,
        ceiling=cube.saturation or (_full_scale(known.max(initial=0)) if signal == "counts" else np.inf),
        ceiling_is_stated=bool(cube.saturation),
        no_data=cube.no_data,
    )


def _from_references(plain: Calibration, cube: Cube, white: Cube, dark: Cube | None) -> Calibration:
    bright = Reference.of(white, cube, "white")
    silence = np.zeros_like(plain.dark)
    black = Reference(plain.dark, silence, silence) if dark is None else Reference.of(dark, cube, "dark")
    span = bright.mean - black.mean
    # An element stuck high says nothing about the exposure.
    responding = span > 0.1 * np.median(np.nan_to_num(span))
    stated = cube.saturation or white.saturation
    ceiling = stated or _full_scale(bright.peak[responding].max(initial=0))
    clipped = (bright.peak >= ceiling) & (bright.mean >= ceiling - 2 * bright.noise)
    response = Response.of(span, black.noise, clipped)
    return replace(
        plain,
        dark=np.nan_to_num(black.mean, nan=0, posinf=0, neginf=0),
        gain=response.gain * _exposure_correction(cube, white),
        strength=response.strength,
        unlit=response.unlit,
        repairs=response.repairs,
        signal="reflectance",
        ceiling=ceiling,
        ceiling_is_stated=bool(stated),
        has_references=True,
    )


def _exposure_correction(cube: Cube, white: Cube) -> float:
    """Counts above dark grow with the exposure, and a bright white tile is often given a shorter one."""
    if not cube.exposure or not white.exposure or abs(cube.exposure / white.exposure - 1) <= 0.01:
        return 1.0
    note(
        f"Reflectance is corrected for an exposure of {cube.exposure:g} ms in the capture, "
        f"and {white.exposure:g} ms in the white reference."
    )
    return white.exposure / cube.exposure


def _full_scale(highest: float) -> float:
    """The smallest range of a camera's converter that holds this count."""
    return float(FULL_SCALES[highest <= FULL_SCALES].min(initial=np.inf))


def probe_spectra(cube: Cube) -> Floats:
    """A few spectra from all over the cube, with NaN for no data."""
    lines, samples, bands = cube.values.shape
    # Gathered in the file's order: in BSQ, each band of a spectrum lies on another page.
    raw = np.array(cube.values[:: max(1, lines // PROBE_LINES), :: max(1, samples // 128)], order="K")
    with np.errstate(over="ignore"):
        probe = np.array(raw, dtype=np.float32, order="C")
    if cube.no_data is not None:
        probe[raw == cube.no_data] = np.nan
    return probe.reshape(-1, bands)


def _holds_data(cube: Cube, probe: Floats) -> Array:
    """Bands that are not listed as bad, nor empty in most of the pixels that have data."""
    present = np.isfinite(probe)
    present = present[present.any(axis=1)]
    filled = present.sum(axis=0) >= len(present) / 2
    return filled if cube.good_bands is None else filled & np.asarray(cube.good_bands, dtype=bool)
