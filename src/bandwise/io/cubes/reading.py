"""Which reader a cube needs, and the references that a Specim camera saves beside it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwise.data import (
    Array,
    Axis,
    Cube,
    InputError,
    check_limit,
    listing,
    missing_file,
    natural_order,
)
from bandwise.io.cubes.band_axis import stored_axis, unit_in
from bandwise.io.cubes.band_images import TIFF_ENDINGS, band_images, read_band_images
from bandwise.io.cubes.envi import BINARY_ENDINGS, header_of, read_envi, read_header
from bandwise.io.cubes.matlab_variables import load_variables, variable_shapes
from bandwise.io.stored import reading_as

CUBE_ENDINGS = (".hdr", *TIFF_ENDINGS, ".mat", ".npy")
SPECIM_REFERENCE = re.compile(r"(WHITE|DARK|WHITEDARK)REF_", re.IGNORECASE)
_AXIS_NAME = re.compile(r"wave|lambda|wvl|^(wl|wn|wv|nm|bands?$|band_?cent|axis)", re.IGNORECASE)


def is_cube_file(path: Path) -> bool:
    """Whether `read_cube` is the reader for this path. A damaged cube counts, so that it gets its message."""
    if path.is_dir():
        return len(_specim_scenes(path)) == 1 or bool(images_of_bands(path))
    ending = path.suffix.lower()
    try:
        if ending == ".mat":
            return any(map(is_cube_shape, variable_shapes(path)))
        if ending == ".npy":
            return open_npy(path).ndim > 2
        if ending in TIFF_ENDINGS:
            return True
        header = header_of(path)
        return header is not None and not read_header(header).is_library
    except InputError:
        return True


def read_cube(path: Path | str) -> Cube:
    """An ENVI, TIFF, MATLAB or NumPy cube, a Specim folder or a folder of band images, as stored."""
    path = Path(path)
    if path.is_dir() and (images := images_of_bands(path)):
        cube = read_band_images(path, images)
    else:
        path = specim_scene(path) if path.is_dir() else path
        cube = _read_file(path)
    lines, samples, bands = cube.values.shape
    if cube.values.dtype.kind not in "iuf" or not cube.values.size:
        raise InputError(
            f"{path} holds {cube.values.size:,} values of type {cube.values.dtype}. "
            "Save a cube of integers or floats."
        )
    check_limit("bands", bands, path)
    check_limit("pixels", lines * samples, path)
    scene = cube.path or path
    white, dark = specim_reference(scene, "white"), specim_reference(scene, "dark")
    return replace(cube, white=white, dark=dark)


def cube_files_in(folder: Path) -> list[Path]:
    """One path per file or pair of files that may be a cube, in natural order (tray2 before tray10)."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in CUBE_ENDINGS and file.is_file())
    return sorted((file for file in files if not file.name.startswith(".")), key=natural_order)


def may_be_scene(file: Path) -> bool:
    """Masks and class maps are not; a damaged file is, so that it gets reported."""
    try:
        if file.suffix.lower() in TIFF_ENDINGS:
            from bandwise.io.cubes.tiff import has_bands

            return has_bands(file)
        if file.suffix.lower() == ".hdr":
            return read_header(file).frame_shape[1] > 1
    except InputError:
        return True
    return is_cube_file(file)


def images_of_bands(folder: Path) -> dict[Path, float]:
    """A folder's band images, unless it holds other captures, whose masks or previews they would be."""
    images = {} if re.search(r"(?i)mask|label|annot", folder.name) else band_images(folder)
    others = (file for file in cube_files_in(folder) if file not in images)
    return images if images and not any(map(may_be_scene, others)) and not _specim_scenes(folder) else {}


def specim_scene(folder: Path) -> Path:
    scenes = _specim_scenes(folder)
    if len(scenes) != 1:
        found = f"the captures {listing(scene.name for scene in scenes)}" if scenes else "no Specim capture"
        raise InputError(f"{folder} holds {found}. Give the path of one cube.")
    return scenes[0]


def specim_reference(scene: Path, kind: str) -> Path | None:
    """WHITEREF_name or DARKREF_name beside a scene; in a `capture` folder, the only one of any name."""
    if scene.is_dir() or SPECIM_REFERENCE.match(scene.name):
        return None
    own = scene.with_name(f"{kind.upper()}REF_{scene.name}")
    if own.is_file():
        return own
    if scene.absolute().parent.name.lower() != "capture" or len(_specim_scenes(scene.parent)) != 1:
        return None
    found = [file for file in cube_files_in(scene.parent) if file.name.lower().startswith(f"{kind}ref_")]
    return found[0] if len(found) == 1 else None


def _specim_scenes(folder: Path) -> list[Path]:
    inner = folder / "capture"
    files = cube_files_in(inner if inner.is_dir() else folder)
    scenes = [file for file in files if not SPECIM_REFERENCE.match(file.name)]
    return scenes if inner.is_dir() or len(scenes) < len(files) else []


def _read_file(path: Path) -> Cube:
    ending = path.suffix.lower()
    if not path.exists():
        raise missing_file(path)
    if ending in TIFF_ENDINGS:
        from bandwise.io.cubes.tiff import read_tiff

        return read_tiff(path)
    if ending == ".mat":
        return read_matlab(path)
    if ending == ".npy":
        return read_npy(path)
    if ending in BINARY_ENDINGS or header_of(path):
        return read_envi(path)
    raise InputError(f"{path} is not a cube. Give an ENVI header (.hdr), or a .tif, .mat or .npy file.")


def open_npy(path: Path) -> Array:
    with reading_as("a NumPy array of numbers", path):
        return np.lib.format.open_memmap(path, mode="r")


def read_npy(path: Path) -> Cube:
    values = open_npy(path)
    if values.ndim != 3:
        raise InputError(f"{path} has the shape {values.shape}. Save a cube as (lines, samples, bands).")
    return Cube(values, Axis.numbered(values.shape[2]), path=path, files=(path,))


def is_cube_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] > 1


def read_matlab(path: Path) -> Cube:
    """The file's one cube. A wavelength vector gives the axis, and shows which way the bands run."""
    variables = load_variables(path)
    cubes = {name: value for name, value in variables.items() if is_cube_shape(value.shape)}
    cubes = {name: value for name, value in cubes.items() if value.shape[2] != 3} or cubes  # not its photo
    if len(cubes) != 1:
        held = listing(f"{name} {value.shape}" for name, value in (cubes or variables).items())
        raise InputError(
            f"{path} holds {held or 'no arrays'}. Save exactly one array of lines × samples × bands per file."
        )
    (values,) = cubes.values()
    vectors = {
        name: value.ravel()
        for name, value in variables.items()
        if _AXIS_NAME.search(name.rpartition(".")[2])
        and value.dtype.kind in "iuf"
        and 1 < value.size in value.shape
    }
    if not vectors:
        return Cube(values, Axis.numbered(values.shape[2]), path=path, files=(path,))
    name, positions = max(vectors.items(), key=lambda item: len(item[1]) in values.shape)
    if len(positions) not in values.shape:
        raise InputError(
            f"{path}: '{name}' lists {len(positions):,} wavelengths, but the cube's shape is {values.shape}. "
            "Save one wavelength per band."
        )
    band_axis = next(axis for axis in (2, 0, 1) if values.shape[axis] == len(positions))
    axis, order = stored_axis(positions, unit_in(name.replace("_", " ")), path)
    return Cube(np.moveaxis(values, band_axis, 2)[:, :, order], axis, path=path, files=(path,))
