"""The layout of raw frames: from an ENVI header or options, else as the white reference is stored."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bandwise.data import Axis, Cube, InputError, option
from bandwise.data.axis import parse_wavelengths
from bandwise.io.cubes.envi import describe, read_header
from bandwise.runtime.model import Model
from bandwise.runtime.sorting.sources import FrameFormat, describe_frames, is_mean_of_counts

_IN_HEADER = ("samples", "bands", "wavelengths", "dtype", "interleave")


@dataclass(frozen=True)
class StatedLayout:
    """What the user said of a stream's frames."""

    header: Path | None = None
    samples: int | None = None
    bands: int | None = None
    wavelengths: str | None = None
    dtype: str | None = None
    interleave: str | None = None
    encoder: bool = False

    def refuse(self, source: object, others: tuple[str, ...] = ()) -> None:
        if given := [option(name) for name in (*_IN_HEADER, *others) if getattr(self, name)]:
            raise InputError(f"{source} describes its own frames. Leave out {', '.join(given)}.")


def frame_layout(model: Model, white: Cube | None, stated: StatedLayout) -> tuple[Cube, FrameFormat]:
    """A cube of no lines that is like the frames, and how to unpack them."""
    like, form = (
        _from_header(model, stated.header, stated) if stated.header else _from_parts(model, white, stated)
    )
    return like, replace(form, encoder=stated.encoder)


def _from_header(model: Model, path: Path, stated: StatedLayout) -> tuple[Cube, FrameFormat]:
    header = read_header(path)
    samples, bands = header.frame_shape
    if header.interleave == "bsq" and header.fields.get("lines") != "1" and bands > 1:
        raise InputError(f"{path}: a BSQ cube does not come line by line. Give its path as the source.")
    like = describe(header, np.zeros((0, samples, bands), header.dtype), (path,))
    descending = header.axis(bands)[1].step == -1
    if like.axis.is_numbered and stated.wavelengths:
        replace(stated, wavelengths=None).refuse(path)
        axis, descending, positions = _stated_axis(stated.wavelengths, model)
        if len(axis) != bands:
            raise InputError(f"{path} has {bands:,} bands, but {option('wavelengths')} gives {len(axis):,}.")
        like = replace(like, axis=axis, given_positions=positions)
    else:
        stated.refuse(path)
    return like, FrameFormat(
        samples, bands, header.dtype, header.interleave != "bip", descending, header.offset
    )


def _from_parts(model: Model, white: Cube | None, stated: StatedLayout) -> tuple[Cube, FrameFormat]:
    axis, descending = None, white is not None and white.values.strides[2] < 0
    positions: tuple[float, ...] = ()
    if stated.wavelengths:
        axis, descending, positions = _stated_axis(stated.wavelengths, model)
    if white is None and stated.dtype is None:
        raise InputError(
            "The frames' layout is not known. "
            f"Give {option('header')}, {option('white')}, or {option('samples')} and {option('dtype')}."
        )
    if white is not None and stated.dtype is None and is_mean_of_counts(white.values):
        raise InputError(
            f"{white.name} is one line of floats, which does not tell the frames' number type. "
            f"Give {option('dtype')}, such as uint16, or {option('header')}."
        )
    like = replace(
        describe_frames(model, white, stated.samples, axis, stated.dtype), given_positions=positions
    )
    _, samples, bands = like.values.shape
    if stated.bands not in (None, bands):
        raise InputError(
            f"{option('bands')} is {stated.bands}, but the frames were taken to have {like.axis}. "
            f"Say where their bands lie, with {option('header')} or {option('wavelengths')}."
        )
    by_pixel = white is not None and abs(white.values.strides[2]) < abs(white.values.strides[1])
    band_rows = stated.interleave == "bil" if stated.interleave else not by_pixel
    return like, FrameFormat(samples, bands, like.values.dtype, band_rows, descending)


def _stated_axis(wavelengths: str, model: Model) -> tuple[Axis, bool, tuple[float, ...]]:
    """The frames' axis, whether they are reversed to give it, and if so their positions as they come."""
    positions = parse_wavelengths(wavelengths, model.axis.unit)
    axis, order = Axis.from_stored(positions, model.axis.unit)
    if order.step == -1 and np.any(np.diff(positions) >= 0):  # in no order, as a filter wheel's may be
        return Axis(np.array(positions), model.axis.unit), False, ()
    return axis, order.step == -1, tuple(positions) if order.step == -1 else ()
