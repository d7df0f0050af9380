"""TIFF cubes: one image with many samples, or one page per band."""

import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from bandwise.data import Array, Cube, Floats, InputError, check_limit, note
from bandwise.io.cubes.band_axis import axis_from_names, unit_in
from bandwise.io.cubes.scratch import unpacking_space
from bandwise.io.stored import reading_as

_KIND = "a TIFF image"


def has_bands(path: Path) -> bool:
    with reading_as(_KIND, path), tifffile.TiffFile(path) as file:
        return len(file.pages) > 1 or len(file.series[0].get_shape(squeeze=True)) > 2


def read_tiff(path: Path) -> Cube:
    with reading_as(_KIND, path), tifffile.TiffFile(path) as file:
        values = _values(file, path)
        tags = file.pages.first.tags
        xml = ElementTree.fromstring(tags.valueof("GDAL_METADATA", "<none/>"))
        items = _gdal_items(xml)
        labels = (file.imagej_metadata or {}).get("Labels", [])
        names = items.get("wavelength") or items.get("description") or labels
        unit = unit_in(" ".join(items.get("wavelength_units", [])))
        axis, order = axis_from_names(names, values.shape[2], unit, path)
        gains, offsets = (
            _per_band(xml, key, values.shape[2], usual)[order] for key, usual in (("scale", 1), ("offset", 0))
        )
        no_data = float(tags.valueof("GDAL_NODATA", "nan"))
    uniform = gains.min() == gains.max() > 0 and not offsets.any()
    scale = 1 / float(gains[0]) if uniform and gains[0] != 1 else None
    ignored = None if math.isnan(no_data) else no_data
    return Cube(
        values[:, :, order],
        axis,
        scale=scale,
        gains=None if uniform else (gains, offsets),
        no_data=ignored,
        path=path,
        files=(path,),
    )


def _values(file: Any, path: Path) -> Array:
    first = file.series[0]
    # A stack written page by page comes as one series per band.
    planes = [one for one in file.series if one.shape == first.shape and one.dtype == first.dtype]
    axes, shape = first.get_axes(squeeze=True), first.get_shape(squeeze=True)
    if len(shape) == 2 and len(planes) > 1:
        axes, shape = "I" + axes, (len(planes), *shape)
    elif len(shape) == 3:
        planes = [first]
    else:
        raise InputError(
            f"{path} holds an image of shape {shape}, not a cube. Save all bands of one capture in one file."
        )
    band_axis = next((index for index, name in enumerate(axes) if name not in "YX"), 2)
    if first.kind == "shaped" and axes == "QYX" and len(planes) == 1:
        band_axis = _band_axis_of_array(shape, path)
    check_limit("bands", shape[band_axis], path)
    check_limit("pixels", math.prod(shape) // shape[band_axis], path)
    for page in (page for plane in planes for page in plane.pages if page is not None):
        ends = np.add(page.dataoffsets, page.databytecounts)
        if not len(ends) or ends.max() > file.filehandle.size:
            raise InputError(f"{path} is shorter than its own directory says. Copy it again.")
    if len(planes) == 1 and first.dataoffset is not None:
        dtype = first.dtype.newbyteorder(file.byteorder)
        stored: Array = np.memmap(path, dtype, "r", first.dataoffset, shape)
    else:
        stored = unpacking_space(shape, first.dtype, path)
        for plane, part in zip(planes, stored.reshape(len(planes), *first.shape), strict=True):
            plane.asarray(out=part)
    return np.moveaxis(stored, band_axis, 2)


def _band_axis_of_array(shape: tuple[int, ...], path: Path) -> int:
    """tifffile writes a plain array as pages whichever axis holds the bands, so the shape has to tell."""
    last = shape[1] != shape[2] and (shape[0] == shape[1] or shape[2] < min(shape[:2]))
    note(
        f"{path} does not say which axis of {shape} holds the bands, so the {'last' if last else 'first'} was taken. "
        "If that is wrong, save the cube as a .npy of (lines, samples, bands)."
    )
    return 2 if last else 0


def _per_band(xml: ElementTree.Element, name: str, bands: int, usual: float) -> Floats:
    """GDAL leaves out the scale or offset of a band that has the usual one."""
    numbers = np.full(bands, float(usual))
    for item in xml.iter("Item"):
        if item.get("name", "").lower() == name and "sample" in item.attrib:
            numbers[int(item.attrib["sample"])] = float(item.text or usual)
    return numbers


def _gdal_items(xml: ElementTree.Element) -> dict[str, list[str]]:
    """GDAL's metadata by lower-case name, in band order."""
    items: dict[str, list[str]] = {}
    elements = xml.iter("Item")
    for item in sorted(elements, key=lambda item: int(item.get("sample", -1))):
        if "sample" in item.attrib or item.get("name") == "wavelength_units":
            items.setdefault(item.get("name", "").lower(), []).append(item.text or "")
    return items
