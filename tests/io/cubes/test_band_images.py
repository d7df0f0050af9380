"""Folders of one image per band."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import bandwise
from bandwise import InputError
from bandwise.data import Axis
from bandwise.io import holds_cubes
from bandwise.io.cubes import read_captures

VALUES = np.random.default_rng(0).integers(0, 4096, (12, 16, 3), "u2")


def save(folder, names, values=VALUES):
    folder.mkdir(parents=True, exist_ok=True)
    for band, name in enumerate(names):
        Image.fromarray(values[:, :, band]).save(folder / name)
    return folder


@pytest.mark.parametrize(
    ("names", "axis"),
    [
        (["450nm.png", "850nm.png", "1050nm.png"], Axis([450, 850, 1050], "nm")),
        (["t7_b1_blue_450.tif", "t7_b2_red_850.tif", "t7_b3_nir_1050.tif"], Axis([450, 850, 1050], "nm")),
        (["ms_9.png", "ms_10.png", "ms_11.png"], Axis.numbered(3)),
        (["IMG_0412.tiff", "IMG_0413.tiff", "IMG_0414.tiff"], Axis.numbered(3)),
    ],
)
def test_the_images_are_the_bands(tmp_path, names, axis):
    folder = save(tmp_path / "tray", [*names])
    Image.new("RGB", (16, 12), "red").save(folder / "tray_RGB.png")
    cube = bandwise.read(folder)
    np.testing.assert_array_equal(cube.values, VALUES)
    assert cube.axis == axis


def test_such_folders_are_captures_and_references_but_masks_are_not(tmp_path):
    for name in ("tray1", "tray2", "white", "dark"):
        save(tmp_path / name, ["1.png", "2.png", "3.png"])
    painted = save(tmp_path / "painted", ["1.png", "2.png", "3.png"], (VALUES % 3).astype("u1"))
    found = [(capture.name, capture.white.name, capture.dark.name) for capture in read_captures(tmp_path)]
    assert found == [("tray1", "white", "dark"), ("tray2", "white", "dark")]
    assert not holds_cubes(painted)


def test_a_band_of_another_size_is_named(tmp_path):
    save(save(tmp_path / "tray", ["1.png", "2.png"]), ["3.png"], VALUES[1:])
    with pytest.raises(InputError, match=r"3\.png is not a grey image of the size"):
        bandwise.read(tmp_path / "tray")


def test_grey_previews_beside_other_captures_are_no_cube(tmp_path):
    save(tmp_path, ["tray1.png", "tray2.png"])
    for name in ("tray1.tif", "tray2.tif"):
        tifffile.imwrite(tmp_path / name, VALUES)
    assert [capture.file.name for capture in read_captures(tmp_path)] == ["tray1.tif", "tray2.tif"]
