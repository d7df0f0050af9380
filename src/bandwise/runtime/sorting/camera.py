"""What frames will look like, known before the first one arrives."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bandwise.data import Array, Axis, Cube, InputError, check_limit
from bandwise.imaging.calibration import HIGHEST_REFLECTANCE
from bandwise.io.cubes import read_cube
from bandwise.runtime.model import Model

Reference = Cube | Array | str | Path


def opened(reference: Reference | None) -> Cube | Array | None:
    return read_cube(reference) if isinstance(reference, str | Path) else reference


def as_cube(reference: Reference | None, axis: Axis) -> Cube | None:
    """An array is one frame (samples, bands) or several, on the frames' own axis."""
    reference = opened(reference)
    if reference is None or isinstance(reference, Cube):
        return reference
    values = np.array(reference, ndmin=3)
    if values.ndim != 3 or values.shape[2] != len(axis) or not values.size:
        raise InputError(
            f"A reference has the shape {np.shape(reference)}, but frames have {len(axis)} bands. "
            "Give (samples, bands) or (lines, samples, bands)."
        )
    return Cube(values, axis)


def describe_frames(
    model: Model,
    white: Cube | Array | None,
    samples: int | None = None,
    wavelengths: Axis | ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Cube:
    """A cube of no lines. What is not given is the white reference's, or else the model's."""
    like = white if isinstance(white, Cube) else Cube(np.zeros((0, 0, 0)), model.axis)
    stored = white.values if isinstance(white, Cube) else None if white is None else np.array(white, ndmin=3)
    if samples is None and stored is None:
        raise InputError("The width of a line is not known. Give --samples, --header or --white.")
    width = stored.shape[1] if samples is None and stored is not None else samples or 0
    check_limit("values in memory", 64 * width * len(like.axis), "The frames")
    axis = like.axis
    if wavelengths is not None:
        axis = wavelengths if isinstance(wavelengths, Axis) else Axis(np.array(wavelengths), model.axis.unit)
    if dtype is None and stored is not None:
        dtype = np.uint16 if is_mean_of_counts(stored) else stored.dtype
    elif dtype is None:
        dtype = np.uint16 if model.info.signal == "counts" else np.float32
    values = np.zeros((0, width, len(axis)), dtype)
    good = like.good_bands if axis is like.axis else None
    return replace(Cube(values, axis), saturation=like.saturation, good_bands=good, path=Path("The stream"))


def check_frames(frames: Array, like: Cube) -> None:
    shape = like.values.shape[1:]
    if frames.ndim not in (2, 3) or frames.shape[-2:] != shape or frames.dtype.kind not in "iuf":
        turned = " Pass frame.T, which copies nothing." if frames.shape[:-3:-1] == shape else ""
        raise InputError(
            f"Frames of {frames.dtype} in the shape {frames.shape} were pushed, but the sorter takes numbers "
            f"in {shape[0]} samples × {shape[1]} bands.{turned}"
        )


def is_mean_of_counts(white: Array) -> bool:
    """Whether a reference may have been averaged from integer frames, so that its type is not the camera's."""
    return white.dtype.kind == "f" and len(white) == 1 and bool((white > HIGHEST_REFLECTANCE).any())
