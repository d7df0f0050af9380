import json
import shutil

import numpy as np
import pytest
import spectral
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import Axis, Cube, InputError, collect_notes
from bandwise.imaging.calibration import calibrate
from bandwise.io.cubes import is_cube_file, read_cube, write_envi, write_envi_classification
from bandwise.io.cubes.envi import DATA_TYPES, read_header

VALUES = np.arange(24, dtype="<u2").reshape(2, 4, 3)
HEADER = "ENVI\nsamples = 4\nlines = 2\nbands = 3\ndata type = 12\ninterleave = bip\n"


def envi(folder, text=HEADER, binary="c.raw", encoding="utf-8", content=None):
    (folder / "c.hdr").write_bytes(text.encode(encoding))
    (folder / binary).write_bytes(VALUES.tobytes() if content is None else content)
    return folder / "c.hdr"


@given(st.sampled_from(list(DATA_TYPES.values())), st.sampled_from(["bil", "bip", "bsq"]), st.integers(0, 1))
def test_cubes_that_spectral_python_writes(tmp_path_factory, dtype, interleave, order):
    path = tmp_path_factory.mktemp("envi") / "c.hdr"
    options = {"dtype": dtype, "interleave": interleave, "byteorder": order}
    spectral.envi.save_image(str(path), VALUES, metadata={"wavelength": [900, 950, 1000]}, **options)
    cube = read_cube(path)
    assert isinstance(cube.values, np.memmap) and cube.values.dtype.str[1:] == dtype
    assert np.array_equal(cube.values, VALUES) and cube.axis.values.tolist() == [900, 950, 1000]


@pytest.mark.parametrize("interleave", ["bil", "bip", "bsq"])
def test_what_is_written_is_read_back_and_by_spectral_python(tmp_path, interleave):
    fields = {"signal": "reflectance", "scale": 1e4, "no_data": 9.0, "saturation": 4095.0}
    cube = Cube(
        VALUES.astype(">i2"),
        Axis([4000, 5000.5, 6000], "cm-1"),
        good_bands=np.array([1, 0, 1], bool),
        **fields,
    )
    write_envi(tmp_path / "c.hdr", cube, interleave, "a {strange},\ndescription")
    again = read_cube(tmp_path / "c.hdr")
    assert np.array_equal(spectral.open_image(str(tmp_path / "c.hdr")).open_memmap(), VALUES)
    assert np.array_equal(again.values, VALUES) and again.axis == cube.axis
    assert {name: getattr(again, name) for name in fields} == fields
    assert again.good_bands.tolist() == [True, False, True]


def test_class_names_cannot_break_the_header(tmp_path):
    write_envi_classification(
        tmp_path / "m.hdr", np.eye(3, dtype=int), ["none", "a, b}\nbands = 9", "é"], np.eye(3) * 255
    )
    header = read_header(tmp_path / "m.hdr")
    assert header.texts("class names") == ["none", "a; b) bands = 9", "é"] and header.shape == (3, 3, 1)


@pytest.mark.parametrize("name", ["c", "c.raw", "c.img", "c.dat", "c.cube", "c.float", "c.bil", "c.RAW"])
def test_either_file_of_the_pair_can_be_named(tmp_path, name):
    header = envi(tmp_path, HEADER + "header offset = 5\n", name, content=b"12345" + VALUES.tobytes())
    (tmp_path / "c.csv").write_text("a,b")
    assert is_cube_file(tmp_path / name) and not is_cube_file(tmp_path / "c.csv")
    assert np.array_equal(read_cube(header).values, VALUES) and np.array_equal(
        read_cube(tmp_path / name).values, VALUES
    )


def test_of_two_binaries_the_one_of_the_right_size_is_taken(tmp_path):
    header = envi(tmp_path, binary="c.cube")
    (tmp_path / "c.float").write_bytes(bytes(96))
    assert np.array_equal(read_cube(header).values, VALUES)
    (tmp_path / "c.raw").write_bytes(bytes(48))
    with pytest.raises(InputError, match=r"any of c\.raw, c\.cube"):
        read_cube(header)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16"])
@pytest.mark.parametrize(
    "lines",
    [
        "Wavelength Units = Nanometers\nWAVELENGTH = {900.5,950,1000,}",
        "; wavelength = {1, 2, 3}\nwavelength = {\n900.5,\n; a remark\n950,\n1000\n}\nwavelength units = nm ; SI",
        "wavelength units = µm\nwavelength = {0.9005, 0.95, 1}",
        "wavelength = {0.9005, 0.95, 1.0}",
        "wavelength units = nm\nwavelength = {900,5, 950,0,\n1000,000}",
        "wavelength units = nm\nwavelength =\n{900.5\n950\n1000}",
        "wavelength units = nm\nwavelength = {}\nband names = {900.5 (901.2), 950 (951.5), 1000.0 (1001.3)}".replace(
            "950 ", "950.0 "
        ),
        "band names = {Band 1 (900.5 nm), Band 2 (950 nm), Band 3 (1000nm)}",
        "band names = {0.9005 Micrometers, 0.95 Micrometers, 1 Micrometers}",
    ],
)
def test_headers_as_they_are_really_written(tmp_path, lines, encoding):
    text = f"{HEADER}description = {{Müller's\nbands = 7}}\n= nothing\nsensor type =\n{lines}\n"
    assert read_cube(envi(tmp_path, text.replace("\n", "\r\n"), encoding=encoding)).axis == Axis(
        [900.5, 950, 1000], "nm"
    )


def test_a_descending_axis_is_reversed_with_its_bands(tmp_path):
    cube = read_cube(
        envi(tmp_path, HEADER + "wavelength = {3000, 2000, 1000}\nbbl = {0, 1, 1}\nbit depth = 12")
    )
    assert np.array_equal(cube.values, VALUES[:, :, ::-1]) and cube.good_bands.tolist() == [True, True, False]
    assert cube.axis == Axis([1000, 2000, 3000]) and cube.saturation == 4095


@pytest.mark.parametrize(
    "names", ["", "band names = {Band 1, Band 2, Band 3}", "band names = {red, green, blue}"]
)
def test_bands_without_wavelengths_are_numbered(tmp_path, names):
    assert read_cube(envi(tmp_path, f"{HEADER}wavelength units = nm\n{names}")).axis == Axis.numbered(3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER.replace("lines = 2", "lines = 3"), "shorter than its header says: 48 bytes.*need 72"),
        (HEADER + "wavelength = {1, 2}", "lists 2 values, but 3 bands"),
        (HEADER + "wavelength = {1, 2, 3, 4, 5, 6}", "lists 6 values"),
        (HEADER + "wavelength = {1, x, 3}", "entry 2 of 'wavelength' is 'x'"),
        (HEADER + "wavelength = {1, nan, 3}", "not a finite number"),
        (HEADER + "wavelength = {1, 2", "line 7.*no closing brace"),
        (HEADER + "major frame offsets = {0, 16}", "frame offsets"),
        (HEADER + "file compression = 1", "compressed"),
        (HEADER + "reflectance scale factor = 0", "positive"),
        (HEADER + "byte order = 2", "byte order"),
        (HEADER + "bands = 4", "given twice"),
        (HEADER.replace("12", "6"), "complex"),
        (HEADER.replace("bip", "tiled"), "bil, bip or bsq"),
        (HEADER.replace("samples = 4\n", ""), "'samples' is missing"),
        (HEADER.replace("lines = 2", "lines = -2"), "whole number"),
        (HEADER.replace("lines = 2", "lines = 99999999999999"), "past the limit"),
        (HEADER.replace("bands = 3", "bands = 4000000000"), "past the limit"),
        ("BYTEORDER I\nLAYOUT BIL\nNROWS 2\nNCOLS 4\n", "ESRI header"),
        ("#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n", "not an ENVI header"),
        ("", "not an ENVI header"),
    ],
)
def test_faulty_headers_are_refused_by_name(tmp_path, text, message):
    header = envi(tmp_path, text)
    assert is_cube_file(header)
    with pytest.raises(InputError, match=message) as refusal:
        read_cube(header)
    assert str(tmp_path) in str(refusal.value)


def test_a_missing_half_and_a_long_binary_are_named(tmp_path):
    with collect_notes() as notes:
        read_cube(envi(tmp_path, content=bytes(96)))
    assert "need only 48" in notes[0]
    (tmp_path / "c.raw").rename(tmp_path / "d.raw")
    with pytest.raises(InputError, match="binary is missing"):
        read_cube(tmp_path / "c.hdr")
    with pytest.raises(InputError, match="has no header"):
        read_cube(tmp_path / "d.raw")


def test_a_spectral_library_is_no_cube(tmp_path):
    assert not is_cube_file(envi(tmp_path, HEADER + "file type = ENVI Spectral Library"))


def test_real_cubes(real_data):
    expected = json.loads((real_data / "formats" / "expected.json").read_text())
    cubes = {name: want for name, want in expected.items() if is_cube_file(real_data / "formats" / name)}
    assert set(cubes) == {name for name, want in expected.items() if "lines_samples" in want}
    for name, want in cubes.items():
        cube = read_cube(real_data / "formats" / name)
        assert cube.values.shape == (*want["lines_samples"], want["bands"])
        assert [cube.values[0, 0, 0], cube.values[-1, -1, -1]] == pytest.approx([want["first"], want["last"]])
        assert cube.axis.values[[0, -1]] == pytest.approx(want["axis"] or [1, want["bands"]])


@pytest.mark.parametrize(
    ("name", "binary", "shape", "first"),
    [
        ("soc710_raw.hdr", "soc710_raw.cube", (696, 520, 128), 377.804178),
        ("soc710_rad.cube.hdr", "soc710_rad.cube", (520, 696, 128), 377.8),
        ("HySpexNIR.hdr", "HySpexNIR.hyspex", (13, 384, 288), 954.982492),
        ("hylite_image.hdr", "hylite_image.dat", (31, 168, 450), 378.19),
    ],
)
def test_real_headers(real_data, tmp_path, name, binary, shape, first):
    header = read_header(shutil.copy(real_data / "formats" / "envi_header_only" / name, tmp_path / name))
    with (tmp_path / binary).open("wb") as file:
        file.truncate(header.offset + np.prod(shape) * header.dtype.itemsize)
    cube = read_cube(tmp_path / name)
    assert (
        cube.values.shape == shape and cube.axis.values[0] == first and np.all(np.diff(cube.axis.values) > 0)
    )


@pytest.mark.parametrize("kind", ["data", "data reflectance"])
def test_gains_and_offsets_follow_their_bands(tmp_path, kind):
    text = f"{kind} gain values = {{0.01, 0.02, 0.04}}\n{kind} offset values = {{0, 0.1, -0.2}}\n"
    cube = read_cube(envi(tmp_path, HEADER + text + "wavelength = {1000, 950, 900}\n"))
    write_envi(tmp_path / "copy.hdr", cube)
    expected = (VALUES * [0.01, 0.02, 0.04] + [0, 0.1, -0.2])[:, :, ::-1]
    for one in (cube, read_cube(tmp_path / "copy.hdr")):
        np.testing.assert_allclose(calibrate(one).apply(one.values)[0], expected, atol=1e-6)
        assert calibrate(one).signal == (None if kind == "data" else "reflectance")


def test_a_white_reference_may_have_other_gains():
    axis, shape = Axis([900, 950], "nm"), (4, 12, 2)
    cube = Cube(np.full(shape, 300, "u2"), axis, gains=(np.array([1.0, 2]), np.array([100.0, 0])))
    white = Cube(np.full(shape, 400, "u2"), axis, gains=(np.array([2.0, 2]), np.array([0, 400.0])))
    np.testing.assert_allclose(calibrate(cube, white).apply(cube.values)[0], 0.5, rtol=1e-6)


@pytest.mark.parametrize(
    ("units", "factor", "unit"),
    [
        ("Angstroms", 10, "nm"),
        ("Millimeters", 1e-6, "nm"),
        ("Centimeters", 1e-7, "nm"),
        ("m", 1e-9, "nm"),
        ("GHz", 29.9792458, "cm-1"),
        ("MHz", 29979.2458, "cm-1"),
    ],
)
def test_every_wavelength_unit_of_envi(tmp_path, units, factor, unit):
    listed = ", ".join(str(factor * x) for x in (900, 950, 1000))
    axis = read_cube(envi(tmp_path, f"{HEADER}wavelength units = {units}\nwavelength = {{{listed}}}\n")).axis
    assert axis == Axis([900, 950, 1000], unit)
