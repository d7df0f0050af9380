import numpy as np
import pytest

from bandwise.data import Axis, Cube, InputError, collect_notes
from bandwise.imaging.scene import Scene
from bandwise.io.cubes import (
    Capture,
    is_cube_file,
    read_captures,
    read_cube,
    write_envi,
    write_envi_classification,
)


def cubes(folder, *names):
    for name in names:
        write_envi(folder / f"{name}.hdr", Cube(np.ones((2, 3, 4), np.uint16), Axis.numbered(4)))


def stems(captures):
    return [tuple(path and path.stem for path in (one.file, one.white, one.dark)) for one in captures]


def test_specim_folders(tmp_path):
    cubes(tmp_path / "nut10" / "capture", "nut10", "WHITEREF_nut10", "DARKREF_nut10", "WHITEDARKREF_nut10")
    cubes(tmp_path / "nut10" / "results", "REFLECTANCE_nut10")
    cubes(tmp_path / "nut2" / "capture", "nut2", "WHITEREF_earlier", "DARKREF_nut2")
    expected = [("nut2", "WHITEREF_earlier", "DARKREF_nut2"), ("nut10", "WHITEREF_nut10", "DARKREF_nut10")]
    assert stems(read_captures(tmp_path)) == expected and not is_cube_file(tmp_path)
    for path in (
        tmp_path / "nut10",
        tmp_path / "nut10" / "capture",
        tmp_path / "nut10" / "capture" / "nut10.img",
    ):
        cube = read_cube(path)
        assert is_cube_file(path) and (cube.path.stem, cube.white.stem, cube.dark.stem) == expected[1]
        assert stems(read_captures(path)) == expected[1:]


@pytest.mark.parametrize(("white_exposure", "expected"), [("4", 0.2), ("10", 0.5), ("auto", 0.5), ("0", 0.5)])
def test_a_white_reference_of_another_exposure_is_corrected_for(tmp_path, white_exposure, expected):
    for name, counts, exposure in (
        ("a", 60, "10"),
        ("WHITEREF_a", 110, white_exposure),
        ("DARKREF_a", 10, "10"),
    ):
        write_envi(tmp_path / f"{name}.hdr", Cube(np.full((2, 12, 4), counts, np.uint16), Axis.numbered(4)))
        with (tmp_path / f"{name}.hdr").open("a") as header:
            header.write(f"tint = {exposure}\n")
    cube = read_cube(tmp_path)
    with collect_notes() as notes:
        scene = Scene.of(cube, read_cube(cube.white), read_cube(cube.dark))
    assert scene.read(slice(None)) == pytest.approx(expected)
    assert len(notes) == (expected != 0.5)


def test_references_in_a_folder_are_paired_and_left_out(tmp_path):
    cubes(tmp_path, "a", "a_white", "b", "WHITEREF_b", "dark_roast", "honey_dark", "white", "darkReference")
    write_envi_classification(tmp_path / "a_mask.hdr", np.ones((2, 3), int), ["none", "nut"])
    np.save(tmp_path / "b_mask.npy", np.ones((2, 3)))
    (tmp_path / "broken.hdr").write_text("nonsense")
    (tmp_path / "._a.hdr").write_bytes(b"\0\5")
    assert stems(read_captures(tmp_path)) == [
        ("a", "a_white", "darkReference"),
        ("b", "WHITEREF_b", "darkReference"),
        ("broken", "white", "darkReference"),
        ("dark_roast", "white", "darkReference"),
        ("honey_dark", "white", "darkReference"),
    ]
    assert read_cube(tmp_path / "a.hdr").white is None


def test_a_reference_is_never_guessed_among_several(tmp_path):
    cubes(tmp_path, "a", "b", "whiteref_monday", "whiteref_tuesday")
    first, _ = read_captures(tmp_path)
    assert first.white is None
    assert [file.stem for file in first.rivals] == ["whiteref_monday", "whiteref_tuesday"]


def test_one_captures_references_are_not_lent_to_another(tmp_path):
    cubes(tmp_path, "a", "WHITEREF_a", "b")
    assert stems(read_captures(tmp_path)) == [("a", "WHITEREF_a", None), ("b", None, None)]


def test_a_sheet(tmp_path):
    cubes(tmp_path / "b" / "capture", "b", "WHITEREF_b", "DARKREF_b")
    (tmp_path / "s.csv").write_text("File;Mask;white;lot\nraw\\a.hdr;a.png;w.hdr;007\n;;;\nb;;w.hdr; 8 \n")
    inner = tmp_path / "b" / "capture"
    assert read_captures(tmp_path / "s.csv") == [
        Capture(tmp_path / "raw" / "a.hdr", tmp_path / "a.png", tmp_path / "w.hdr", None, {"lot": "007"}),
        Capture(inner / "b.hdr", None, tmp_path / "w.hdr", inner / "DARKREF_b.hdr", {"lot": "8"}),
    ]


@pytest.mark.parametrize(
    ("text", "message"), [("name,lot\na,1\n", "no column 'file'"), ("file,lot\na,1\n,2\n", "capture 2")]
)
def test_faulty_sheets(tmp_path, text, message):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_captures(tmp_path / "s.csv")


def test_an_empty_folder(tmp_path):
    with pytest.raises(InputError, match="holds no captures"):
        read_captures(tmp_path)
