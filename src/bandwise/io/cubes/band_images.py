"""A folder of one grey image per band, as filter wheels and LED cameras save a capture."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from bandwise.data import Array, Cube, InputError, check_limit
from bandwise.io.cubes.band_axis import stored_axis
from bandwise.io.cubes.scratch import unpacking_space
from bandwise.io.stored import reading_as

TIFF_ENDINGS = (".tif", ".tiff")
_ENDINGS = (*TIFF_ENDINGS, ".png", ".bmp", ".pgm")
_NO_BAND = re.compile(r"(?i)^\.|mask|label|annot|(?<![a-z])(?:gt|rgb|preview)(?![a-z])")
_NUMBER = re.compile(r"(?i)(\d+(?:\.\d+)?)([ _-]?nm)?")
_MOST_MASK_LEVELS = 32


def band_images(folder: Path) -> dict[Path, float]:
    """The images with the number that tells each apart, rising; none unless they are the bands of one capture.

    A wavelength is returned as it is, and any other numbering as 1, 2, 3 and so on.
    """
    kinds = defaultdict(list)
    for file in folder.iterdir():
        if file.suffix.lower() in _ENDINGS and not _NO_BAND.search(file.name):
            kinds[file.suffix.lower(), len(_NUMBER.findall(file.stem))].append(file)
    files = max((files for (_, numbers), files in kinds.items() if numbers), key=len, default=[])
    if len(files) < 2 or not (numbered := _numbered(files)):
        return {}
    try:
        first = _plane(next(iter(numbered)))
    except InputError:
        return numbered  # reading it says what is wrong
    # Masks are numbered grey images too, but of a few levels.
    is_band = first is not None and len(np.unique(first)) > min(_MOST_MASK_LEVELS, first.size // 8)
    return numbered if is_band or (first is not None and max(numbered.values()) > len(files)) else {}


def _numbered(files: list[Path]) -> dict[Path, float]:
    fields = zip(*(_NUMBER.findall(file.stem) for file in files), strict=True)
    varying = []
    for field in fields:
        numbers = np.array([float(number) for number, _ in field])
        if len(set(numbers)) == len(files):
            spaced = np.ptp(numbers) > 2 * len(files)  # unlike a camera's running number
            optical = all(unit for _, unit in field) or (
                spaced and numbers.min() >= 200 and numbers.max() <= 3000
            )
            varying.append((bool(optical), numbers))
        elif len(set(numbers)) > 1:
            return {}  # several captures, each with its bands
    if not varying:
        return {}
    optical, numbers = max(varying, key=lambda field: field[0])
    order = np.argsort(numbers)
    return {files[index]: float(numbers[index] if optical else rank) for rank, index in enumerate(order, 1)}


def read_band_images(folder: Path, images: dict[Path, float]) -> Cube:
    check_limit("bands", len(images), folder)
    values, first = None, next(iter(images))
    for band, file in enumerate(images):
        plane = _plane(file)
        if plane is not None and values is None:
            values = unpacking_space((len(images), *plane.shape), plane.dtype, folder)
        if plane is None or values is None or (plane.shape, plane.dtype) != (values.shape[1:], values.dtype):
            raise InputError(
                f"{file} is not a grey image of the size and bit depth of {first.name}. "
                "Keep only the bands of one capture in a folder."
            )
        values[band] = plane
    assert values is not None
    positions = list(images.values())
    axis, _ = stored_axis(positions, "nm" if positions[-1] > len(images) else "", folder)
    return Cube(np.moveaxis(values, 0, 2), axis, path=folder, files=tuple(images))


def _plane(file: Path) -> Array | None:
    """None for a colour picture or a stack. Some cameras save grey as three equal colours, or with a palette."""
    with reading_as("an image", file):
        if file.suffix.lower() in TIFF_ENDINGS:
            with tifffile.TiffFile(file) as tiff:
                shape = tiff.series[0].get_shape(squeeze=True)
                if len(shape) != 2 or len(tiff.series) > 1:
                    return None
                check_limit("values in memory", shape[0] * shape[1], file)
                return tiff.asarray().reshape(shape)
        with Image.open(file) as picture:
            if picture.mode not in ("P", "RGB", "RGBA", "LA", "1"):
                return np.asarray(picture)
            colours = np.asarray(picture.convert("RGB"))
    return colours[:, :, 0] if np.all(colours == colours[:, :, :1]) else None
