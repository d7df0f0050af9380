"""From stored values to reflectance: (scene - dark) / (white - dark), for each detector element."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bandwise.data import Array, Cube, Floats, InputError, Signal
from bandwise.imaging.references import Reference, Repairs, Response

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
    """How to calibrate a cube: by its references, else by its scale factor, else not at all."""
    if dark is not None and white is None:
        raise InputError(f"{cube.name} has a dark reference but no white one. Give --white as well.")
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


def _as_stored(cube: Cube, probe: Floats) -> Calibration:
    shape = cube.values.shape[1:]
    known = probe[np.isfinite(probe)]
    # Some cameras write their converter's range as the scale factor of a raw capture.
    is_range = cube.scale in (FULL_SCALES if cube.scale == cube.saturation else FULL_SCALES[1:-1])
    scale = None if is_range and cube.signal in (None, "counts") else cube.scale
    signal = cube.signal or ("reflectance" if scale else None)
    large = known.size > 0 and np.quantile(known[:: 1 + known.size // 10_000], 0.99) > HIGHEST_REFLECTANCE
    if signal is None and (cube.values.dtype.kind != "f" or large):
        signal = "counts"
    nothing = np.zeros(shape, bool)
    return Calibration(
        dark=np.zeros(shape),
        gain=np.full(shape, 1 / (scale or 1)),
        strength=np.full(shape[1], np.inf),
        unlit=nothing[:, 0],
        repairs=Repairs.of(nothing, ~nothing),
        signal=signal,
        ceiling=cube.saturation or (_full_scale(known.max(initial=0)) if signal == "counts" else np.inf),
        ceiling_is_stated=bool(cube.saturation),
        no_data=cube.no_data,
    )


def _from_references(plain: Calibration, cube: Cube, white: Cube, dark: Cube | None) -> Calibration:
    bright = Reference.of(white, cube, "white")
    black = (
        Reference(plain.dark, plain.dark, plain.dark) if dark is None else Reference.of(dark, cube, "dark")
    )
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
        gain=response.gain,
        strength=response.strength,
        unlit=response.unlit,
        repairs=response.repairs,
        signal="reflectance",
        ceiling=ceiling,
        ceiling_is_stated=bool(stated),
    )


def _full_scale(highest: float) -> float:
    """The smallest range of a camera's converter that holds this count."""
    return float(FULL_SCALES[highest <= FULL_SCALES].min(initial=np.inf))


def probe_spectra(cube: Cube) -> Floats:
    """A few spectra from all over the cube, with NaN for no data."""
    lines, samples, bands = cube.values.shape
    raw = cube.values[:: max(1, lines // PROBE_LINES), :: max(1, samples // 128)]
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
