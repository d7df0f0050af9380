import io
import json
from base64 import b64encode

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from bandwise.data import InputError
from bandwise.io.cubes import read_mask, read_masks, write_envi_classification

LABELS = np.zeros((12, 16), np.uint8)
LABELS[1:5, 1:6], LABELS[6:11, 8:14], LABELS[0, 15] = 1, 3, 2
COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)], np.uint8)
NUMBERED, COLOURED = (
    np.array(["", "1", "2", "3"])[LABELS],
    np.array(["", "#ff0000", "#00ff00", "#0000ff"])[LABELS],
)


def named(mask):
    return np.vectorize(lambda value: mask.names[value] if value else "", otypes=[object])(mask.labels)


def with_palette(indices, palette):
    picture = Image.fromarray(np.asarray(indices, np.uint8))
    picture.putpalette(np.asarray(palette, np.uint8).tobytes())
    return picture


@pytest.mark.parametrize(
    ("picture", "expected"),
    [
        (Image.fromarray(LABELS), NUMBERED),
        (Image.fromarray(LABELS.astype(np.uint16)), NUMBERED),
        (Image.fromarray(LABELS).convert("RGB"), NUMBERED),
        (with_palette(LABELS, COLOURS), NUMBERED),
        (with_palette(3 - LABELS, np.repeat([3, 2, 1, 0], 3)), NUMBERED),
        (Image.fromarray(LABELS > 0), np.where(LABELS, "1", "")),
        (Image.fromarray(COLOURS[LABELS]), COLOURED),
        (with_palette(3 - LABELS, COLOURS[::-1]), COLOURED),
        (with_palette(3 - LABELS, [*COLOURS[:0:-1], (255, 255, 255)]), COLOURED),
        (Image.fromarray(np.where(LABELS[..., None], COLOURS[LABELS], 255).astype(np.uint8)), COLOURED),
        (
            Image.fromarray(np.array([(9, 9, 99, 0), *[(*c, 128) for c in COLOURS[1:]]], np.uint8)[LABELS]),
            COLOURED,
        ),
    ],
)
def test_pictures(tmp_path, picture, expected):
    picture.save(tmp_path / "m.png")
    assert np.array_equal(named(read_mask(tmp_path / "m.png", (12, 16, 5))), expected)


def test_black_paint_on_a_transparent_layer_is_a_class(tmp_path):
    Image.fromarray(
        np.array([(0, 0, 0, 0), (0, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255)], np.uint8)[LABELS]
    ).save(tmp_path / "m.png")
    assert np.array_equal(named(read_mask(tmp_path / "m.png")), np.where(LABELS == 1, "#000000", COLOURED))


def test_a_soft_brush_makes_no_classes(tmp_path):
    pixels = COLOURS[LABELS]
    pixels[5, 1:6, 0] = [30, 90, 128, 128, 200]
    Image.fromarray(pixels).save(tmp_path / "m.png")
    assert np.array_equal(named(read_mask(tmp_path / "m.png")), COLOURED)


def test_arrays_and_envi(tmp_path):
    np.save(tmp_path / "m.npy", np.where(LABELS, LABELS, np.nan))
    savemat(
        tmp_path / "m.mat",
        {"gt": LABELS.astype(float), "other": np.ones((3, 3)), "cube": np.ones((12, 16, 4))},
    )
    write_envi_classification(tmp_path / "m.hdr", LABELS, ["Unclassified", "fat", "meat", "rind"])
    assert all(
        np.array_equal(named(read_mask(tmp_path / name, (12, 16))), NUMBERED) for name in ("m.npy", "m.mat")
    )
    assert np.array_equal(named(read_mask(tmp_path / "m.img")), np.array(["", "fat", "meat", "rind"])[LABELS])


def labelme(path, *shapes):
    shapes = [{"label": label, "shape_type": kind, "points": points} for label, kind, points in shapes]
    path.write_text(json.dumps({"imageHeight": 12, "imageWidth": 16, "shapes": shapes}), encoding="utf-8-sig")
    return path


def test_labelme(tmp_path):
    path = labelme(
        tmp_path / "m.json",
        ("1", "polygon", [[1, 1], [5, 1], [5, 7], [1, 7]]),
        ("_background_", "rectangle", [[0, 5], [7, 9]]),
        ("3", "rectangle", [[13, 10], [8, 6]]),
        ("2", "rectangle", [[15, 0], [15, 0]]),
    )
    assert np.array_equal(named(read_mask(path)), NUMBERED)
    disc = read_mask(labelme(path, ("nut", "circle", [[8, 6], [8, 10]]))).labels
    assert disc[6, 4:13].all() and not disc[2, 4] and disc.sum() == pytest.approx(np.pi * 4.5**2, rel=0.1)


def test_one_colour_or_name_is_one_class_in_every_mask(tmp_path):
    paths = [tmp_path / name for name in ("a.png", "b.png", "c.png")]
    with_palette(LABELS, COLOURS).save(paths[0])
    with_palette(LABELS == 3, COLOURS[[0, 3]]).save(paths[1])  # a packed palette: blue has become 1
    Image.fromarray(COLOURS[LABELS]).save(paths[2])
    for group in (paths, paths[:2]):
        first, second, *_ = read_masks(group, [None] * len(group))
        assert first.names == second.names and np.array_equal(named(first), COLOURED)
        assert np.array_equal(second.labels, np.where(LABELS == 3, first.labels, 0))

    square = [[0, 0], [3, 3]]
    paths = [labelme(tmp_path / "a.json", ("meat", "rectangle", square)), tmp_path / "b.hdr"]
    write_envi_classification(paths[1], LABELS, ["none", "rind", "meat", "fat"])
    first, second = read_masks(paths, [None, None])
    assert first.names == {1: "fat", 2: "meat", 3: "rind"} and first.labels[0, 0] == second.labels[0, 15] == 2


def test_refusals(tmp_path):
    Image.fromarray(LABELS.T).save(tmp_path / "turned.png")
    Image.fromarray(LABELS).save(tmp_path / "m.jpg")
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (40, 40, 3), np.uint8)).save(
        tmp_path / "photo.png"
    )
    np.save(tmp_path / "half.npy", LABELS / 2)
    np.save(tmp_path / "cube.npy", np.ones((12, 16, 3)))
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    (tmp_path / "other.json").write_text("[]")
    labelme(tmp_path / "odd.json", ("a", "cuboid", [[0, 0]]))
    for name, message in {
        "turned.png": "16 lines × 12 samples, but its cube is 12 × 16. It seems to be transposed",
        "m.jpg": "JPEG",
        "half.npy": "holds 0.5",
        "cube.npy": "one number per pixel",
        "broken.png": "cannot be read",
        "other.json": "lacks shapes",
        "odd.json": "shape 1 is of the type 'cuboid'",
        "absent.png": "does not exist",
    }.items():
        with pytest.raises(InputError, match=message):
            read_mask(tmp_path / name, (12, 16))
    with pytest.raises(InputError, match="a picture and not a mask"):
        read_mask(tmp_path / "photo.png", (40, 40))


def test_real_masks(real_data):
    pines = read_mask(real_data / "cubes" / "indian-pines" / "random-train.png", (145, 145))
    assert list(pines.names) == list(range(1, 17)) and np.count_nonzero(pines.labels) == 2055
    assert (
        read_mask(real_data / "formats" / "envi_class" / "aviris_ng_class.hdr").names[1].startswith("Azurite")
    )


def test_labelme_points_and_lines_have_the_size_of_its_own_export(tmp_path):
    point = read_mask(labelme(tmp_path / "m.json", ("a", "point", [[8, 6]]))).labels
    assert np.flatnonzero(point[6]).tolist() == list(range(3, 14))
    line = read_mask(labelme(tmp_path / "m.json", ("a", "line", [[2, 5], [12, 5]]))).labels
    assert line[:, 7].sum() == 10


def test_a_labelme_mask_shape_is_placed_in_its_box(tmp_path):
    patch, picture = np.array([[1, 0, 1], [0, 1, 1]], np.uint8), io.BytesIO()
    Image.fromarray(patch).save(picture, "PNG")
    shape = {
        "label": "a",
        "shape_type": "mask",
        "points": [[4, 2], [6, 3]],
        "mask": b64encode(picture.getvalue()).decode(),
    }
    (tmp_path / "m.json").write_text(json.dumps({"imageHeight": 12, "imageWidth": 16, "shapes": [shape]}))
    np.testing.assert_array_equal(read_mask(tmp_path / "m.json").labels, np.pad(patch, ((2, 8), (4, 9))))
