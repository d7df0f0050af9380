"""A mask has its cube's size, which is checked before any of it is unpacked."""

from pathlib import Path

from bandwise.data import InputError, check_limit

Shape = tuple[int, ...]


def check_mask_size(path: Path, size: Shape, cube: Shape | None) -> None:
    """Both shapes start with lines and samples."""
    if cube is not None and tuple(size[:2]) != tuple(cube[:2]):
        turned = " It seems to be transposed." if (size[1], size[0]) == tuple(cube[:2]) else ""
        raise InputError(
            f"The mask {path} is {size[0]} lines × {size[1]} samples, but its cube is "
            f"{cube[0]} × {cube[1]}.{turned} Paint it on the picture from `bandwise info --preview`."
        )
    check_limit("values in memory", size[0] * size[1], path)
