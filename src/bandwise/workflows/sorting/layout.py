"""The layout of raw frames: from an ENVI header or options, else as the white reference is stored."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwise.data import Axis, Cube, InputError
from bandwise.io.cubes.envi import describe, read_header
from bandwise.runtime.model import Model
from bandwise.runtime.sorting.sources import FrameFormat, describe_frames, is_mean_of_counts
from bandwise.workflows.options import flag, parse_wavelengths
from bandwise.workflows.sorting.options import SortOptions

_IN_HEADER = ("samples", "bands", "wavelengths", "dtype", "interleave")


def refuse_layout_options(options: SortOptions, source: object, others: tuple[str, ...] = ()) -> None:
    if given := [flag(name) for name in (*_IN_HEADER, *others) if getattr(options, name)]:
        raise InputError(f"{source} describes its own frames. Leave out {', '.join(given)}.")


def frame_layout(model: Model, white: Cube | None, options: SortOptions) -> tuple[Cube, FrameFormat]:
    """A cube of no lines that is like the frames, and how to unpack them."""
    like, form = (
        _from_header(options.header, options) if options.header else _from_options(model, white, options)
    )
    return like, replace(form, encoder=options.encoder)


def _from_header(path: Path, options: SortOptions) -> tuple[Cube, FrameFormat]:
    refuse_layout_options(options, path)
    header = read_header(path)
    samples, bands = header.frame_shape
    if header.interleave == "bsq" and header.fields.get("lines") != "1" and bands > 1:
        raise InputError(f"{path}: a BSQ cube does not come line by line. Give its path as the source.")
    like = describe(header, np.zeros((0, samples, bands), header.dtype), (path,))
    descending = header.axis(bands)[1].step == -1
    return like, FrameFormat(
        samples, bands, header.dtype, header.interleave != "bip", descending, header.offset
    )


def _from_options(model: Model, white: Cube | None, options: SortOptions) -> tuple[Cube, FrameFormat]:
    axis, descending = None, white is not None and white.values.strides[2] < 0
    if options.wavelengths:
        axis, order = Axis.from_stored(
            parse_wavelengths(options.wavelengths, model.axis.unit), model.axis.unit
        )
        descending = order.step == -1
    if white is None and options.dtype is None:
        raise InputError("The frames' layout is not known. Give --header, --white, or --samples and --dtype.")
    if white is not None and options.dtype is None and is_mean_of_counts(white.values):
        raise InputError(
            f"{white.name} is one line of floats, which does not tell the frames' number type. "
            "Give --dtype, such as uint16, or --header."
        )
    like = describe_frames(model, white, options.samples, axis, options.dtype)
    _, samples, bands = like.values.shape
    if options.bands not in (None, bands):
        raise InputError(
            f"--bands is {options.bands}, but the frames were taken to have {like.axis}. "
            "Say where their bands lie, with --header or --wavelengths."
        )
    by_pixel = white is not None and abs(white.values.strides[2]) < abs(white.values.strides[1])
    band_rows = options.interleave == "bil" if options.interleave else not by_pixel
    return like, FrameFormat(samples, bands, like.values.dtype, band_rows, descending)
