"""Hyperspectral cubes, their masks and their references."""

from bandwise.io.cubes.captures import Capture, read_captures
from bandwise.io.cubes.envi import envi_files, write_envi, write_envi_classification
from bandwise.io.cubes.masks import Mask, read_mask, read_masks
from bandwise.io.cubes.reading import is_cube_file, read_cube

__all__ = [
    "Capture",
    "Mask",
    "envi_files",
    "is_cube_file",
    "read_captures",
    "read_cube",
    "read_mask",
    "read_masks",
    "write_envi",
    "write_envi_classification",
]
