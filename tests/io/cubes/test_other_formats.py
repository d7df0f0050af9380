import h5py
import numpy as np
import pytest
import tifffile
from scipy.io import savemat

from bandwise.data import Axis, InputError
from bandwise.io.cubes import is_cube_file, read_cube, scratch
from bandwise.io.cubes.matlab_variables import load_variables

VALUES = np.random.default_rng(0).integers(0, 4096, (9, 7, 5)).astype(np.uint16)
WAVELENGTHS = [900.5, 950.0, 1000.0, 1050.0, 1100.0]
BY_BAND = VALUES.transpose(2, 0, 1)


def save_v73(path, variables, **options):
    """As MATLAB does: HDF5 behind a 512-byte text, with axes reversed and text as UTF-16 numbers."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            text = isinstance(value, str)
            array = np.array([[ord(letter) for letter in value]], "u2") if text else np.atleast_2d(value)
            file.create_dataset(name, data=array.T, **options).attrs["MATLAB_class"] = (
                b"char" if text else b"double"
            )
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize(
    ("save", "mapped"),
    [
        (savemat, True),
        (lambda path, variables: savemat(path, variables, do_compression=True), False),
        (lambda path, variables: savemat(path, {"scan": variables}), False),
        (save_v73, True),
        (lambda path, variables: save_v73(path, variables, compression="gzip"), False),
    ],
)
@pytest.mark.parametrize("stored", [VALUES, BY_BAND])
def test_matlab(tmp_path, save, mapped, stored):
    path = tmp_path / "c.mat"
    save(
        path,
        {
            "note": "é",
            "wavelength_nm": WAVELENGTHS,
            "rgb": np.zeros((9, 7, 3)),
            "a": stored,
            "gt": VALUES[..., 0],
        },
    )
    cube = read_cube(path)
    assert is_cube_file(path) and isinstance(cube.values, np.memmap) == mapped
    assert np.array_equal(cube.values, VALUES) and cube.axis == Axis(WAVELENGTHS, "nm")
    assert [value.tolist() for name, value in load_variables(path).items() if name.endswith("note")] == [
        ["é"]
    ]


@pytest.mark.parametrize("save", [savemat, save_v73])
def test_matlab_files_that_are_no_single_cube(tmp_path, save):
    save(tmp_path / "table.mat", {"X": VALUES[0]})
    assert not is_cube_file(tmp_path / "table.mat")
    for variables, message in [
        ({"a": VALUES, "b": VALUES}, r"a \(9, 7, 5\), b"),
        ({"a": VALUES, "wl": [1, 2]}, "lists 2"),
    ]:
        save(tmp_path / "c.mat", variables)
        with pytest.raises(InputError, match=message):
            read_cube(tmp_path / "c.mat")


@pytest.mark.parametrize(
    ("stored", "options", "mapped"),
    [
        (VALUES, {}, True),
        (BY_BAND, {}, True),
        (VALUES, {"planarconfig": "contig", "byteorder": ">"}, True),
        (VALUES, {"planarconfig": "contig", "compression": "lzw", "metadata": None}, False),
        (BY_BAND, {"planarconfig": "separate", "compression": "zlib", "tile": (16, 16)}, False),
        (BY_BAND, {"imagej": True}, True),
        (BY_BAND, {"metadata": None, "compression": "lzw"}, False),
        (BY_BAND, {"ome": True, "metadata": {"axes": "CYX"}}, True),
    ],
)
def test_tiff(tmp_path, stored, options, mapped):
    tifffile.imwrite(tmp_path / "c.tif", stored, photometric="minisblack", **options)
    cube = read_cube(tmp_path / "c.tif")
    assert np.array_equal(cube.values, VALUES) and isinstance(cube.values, np.memmap) == mapped


def test_a_tiff_written_page_by_page(tmp_path):
    for band in BY_BAND:
        tifffile.imwrite(tmp_path / "c.tif", band, append=True)
    assert np.array_equal(read_cube(tmp_path / "c.tif").values, VALUES)


def test_gdal_metadata(tmp_path):
    items = "".join(
        f'<Item name="DESCRIPTION" sample="{band}" role="description">{value} nm</Item>'
        f'<Item name="SCALE" sample="{band}" role="scale">0.0001</Item>'
        for band, value in enumerate(WAVELENGTHS[::-1])
    )
    tags = [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>"), (42113, "s", 0, "65535")]
    tifffile.imwrite(
        tmp_path / "c.tif", VALUES, photometric="minisblack", planarconfig="contig", extratags=tags
    )
    cube = read_cube(tmp_path / "c.tif")
    assert np.array_equal(cube.values, VALUES[:, :, ::-1]) and cube.axis == Axis(WAVELENGTHS, "nm")
    assert (cube.scale, cube.no_data) == (10_000, 65535)


def test_a_large_compressed_cube_is_unpacked_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "LARGEST_IN_MEMORY", 10)
    tifffile.imwrite(tmp_path / "c.tif", BY_BAND, photometric="minisblack", compression="lzw")
    save_v73(tmp_path / "c.mat", {"a": VALUES}, compression="gzip")
    for cube in (read_cube(tmp_path / "c.tif"), read_cube(tmp_path / "c.mat")):
        assert isinstance(cube.values, np.memmap) and np.array_equal(cube.values, VALUES)
    with pytest.raises(InputError, match="unpacks to"):
        scratch.unpacking_space((10**6, 10**6, 10**4), np.dtype("f4"), tmp_path)


def test_npy(tmp_path):
    np.save(tmp_path / "c.npy", np.asfortranarray(VALUES))
    np.save(tmp_path / "table.npy", VALUES[0])
    cube = read_cube(tmp_path / "c.npy")
    assert isinstance(cube.values, np.memmap) and np.array_equal(cube.values, VALUES)
    assert not is_cube_file(tmp_path / "table.npy")
    for dtype in (object, complex):
        np.save(tmp_path / "bad.npy", VALUES.astype(dtype))
        with pytest.raises(InputError, match=r"bad\.npy"):
            read_cube(tmp_path / "bad.npy")


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.8])
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("c.npy", np.save),
        ("c.mat", lambda path, values: savemat(path, {"a": values})),
        ("z.mat", lambda path, values: savemat(path, {"a": values}, do_compression=True)),
        ("h.mat", lambda path, values: save_v73(path, {"a": values})),
        (
            "c.tif",
            lambda path, values: tifffile.imwrite(
                path, values, photometric="minisblack", planarconfig="contig"
            ),
        ),
        ("p.tif", lambda path, values: tifffile.imwrite(path, values.T, compression="lzw", metadata=None)),
        ("s.tif", lambda path, values: tifffile.imwrite(path, values.T)),
        ("i.tif", lambda path, values: tifffile.imwrite(path, values.T, imagej=True)),
    ],
)
def test_a_file_that_was_cut_short_is_refused(tmp_path, name, save, share):
    path = tmp_path / name
    save(path, np.tile(VALUES, (6, 6, 2)))
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=name):
        read_cube(path)
