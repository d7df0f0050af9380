import json
import pickle
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bandwise
from bandwise.cli.app import run
from bandwise.data import Axis, Cube, InputError
from bandwise.datasets.captures import find_sources
from bandwise.datasets.extraction import Locator, Regions
from bandwise.datasets.inputs import Input
from bandwise.io.cubes import write_envi
from bandwise.workflows.extract import _extract_capture

AXIS = Axis(np.linspace(1000, 1500, 6), "nm")
SHAPE = np.linspace(0.8, 1.2, 6)


def two_squares(bands=slice(None), **fields):
    values = np.full((30, 50, 6), 0.03, np.float32)
    values[5:20, 5:20], values[10:25, 30:42] = 0.5 * SHAPE, 0.7 * SHAPE[::-1]
    return Cube(values[..., bands], AXIS[bands], **fields)


def test_command_writes_a_table_that_train_groups_unasked(trays, tmp_path, capsys):
    table = tmp_path / "nuts.csv"
    assert (
        run(["extract", str(trays.captures), "--labels", str(trays.labels), "-o", str(table), "--json"]) == 0
    )
    summary, rows = json.loads(capsys.readouterr().out), pd.read_csv(table)
    truth = [found for objects in trays.objects.values() for found in objects]
    assert (summary["captures"], summary["objects"]) == (9, len(truth))
    assert list(rows.columns[:7]) == ["capture", "object", "line", "column", "area", "signal", "label"]
    assert rows["label"].tolist() == [found.label for found in truth]
    assert rows[["line", "column"]].to_numpy() == pytest.approx(np.array([o.centre for o in truth]), abs=0.7)
    assert len(list((tmp_path / "nuts-objects").glob("*.png"))) == 9
    result = bandwise.train(table, model="lda", preprocess="snv")
    assert (result.grouping.count, result.model.info.level, result.model.info.signal) == (
        9,
        "object",
        "reflectance",
    )


@pytest.mark.parametrize(
    ("options", "areas"),
    [
        ({}, [225, 180]),
        ({"background": 0.6}, [180]),
        ({"rectangle": "30,10,12,15"}, [180]),
        ({"circle": (35, 17, 5)}, [81]),
    ],
)
def test_ways_to_say_where_the_objects_are(options, areas):
    spectra = bandwise.extract(two_squares(), **options).spectra
    assert spectra.meta["area"].tolist() == areas
    assert spectra.values[-1] == pytest.approx(0.7 * SHAPE[::-1], abs=1e-5)


def test_a_mask_gives_its_regions_and_their_classes(tmp_path):
    mask = np.zeros((30, 50), np.uint8)
    mask[6:9, 6:9], mask[12:14, 32:40] = 4, 9
    Image.fromarray(mask).save(tmp_path / "mask.png")
    spectra = bandwise.extract(two_squares(), mask=tmp_path / "mask.png").spectra
    assert spectra.meta[["area", "mask_class"]].to_numpy().tolist() == [[9, "4"], [16, "9"]]
    assert spectra.values[0] == pytest.approx(0.5 * SHAPE)


def test_sampling_cleans_out_stray_pixels_and_repeats_with_its_seed():
    cube, rng = two_squares(), np.random.default_rng(0)
    cube.values[5:20:4, 5:20:3] = 0.05
    cube.values[:] += rng.normal(0, 0.002, cube.values.shape)
    first, again, other = (
        bandwise.extract(cube, rectangle="5,5,15,15", sample="25x30", seed=seed).spectra for seed in (0, 0, 1)
    )
    assert first.meta["draw"].tolist() == list(range(1, 26))
    assert first.values == pytest.approx(np.tile(0.5 * SHAPE, (25, 1)), abs=0.003)
    assert first.meta["pixels"].mean() == pytest.approx(30 * (1 - 20 / 225), abs=1)
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)


@pytest.mark.parametrize("title", ["capture", "File", "tray"])
def test_labels_join_on_capture_and_object(tmp_path, title):
    for name in ("a", "b"):
        write_envi(tmp_path / "in" / f"{name}.hdr", two_squares())
    sheet = tmp_path / "lab.csv"
    sheet.write_text(f"{title},Object,toxin,area\nb.hdr,2,high,x\na,2,007,y\nA,1,low,z\n", encoding="utf-8")
    result = bandwise.extract(tmp_path / "in", labels=sheet)
    assert result.spectra.meta["toxin"].tolist() == ["low", "007", "", "high"]
    assert result.spectra.meta["area"].tolist() == [225, 180] * 2
    assert any("no label for b 1" in text for text in result.notes)


def test_a_pattern_takes_columns_from_the_captures_names(tmp_path):
    for name in ("manuka_1", "clover_2"):
        write_envi(tmp_path / f"{name}.hdr", two_squares())
    meta = bandwise.extract(tmp_path, pattern="{label}_{jar}", circle="10,10,3").spectra.meta
    assert meta[["label", "jar"]].to_numpy().tolist() == [["clover", "2"], ["manuka", "1"]]


def test_bad_captures_are_reported_and_the_rest_kept(trays, tmp_path, capsys):
    folder = shutil.copytree(trays.captures, tmp_path / "captures")
    (folder / "tray01.img").write_bytes(b"short")
    write_envi(folder / "tray05.hdr", two_squares())
    assert run(["extract", str(folder), "-o", str(tmp_path / "t.csv")]) == 1
    failed = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Failed")]
    assert [("tray01" in line, "tray05" in line) for line in failed] == [(True, False), (False, True)]
    assert pd.read_csv(tmp_path / "t.csv")["capture"].nunique() == 7


def test_captures_share_the_bands_that_all_can_give_and_misfits_fail(tmp_path):
    write_envi(tmp_path / "a.hdr", two_squares(slice(3)))
    write_envi(tmp_path / "b.hdr", two_squares(good_bands=np.arange(6) != 2))
    write_envi(tmp_path / "c.hdr", two_squares())
    write_envi(tmp_path / "d.hdr", two_squares(scale=2))
    result = bandwise.extract(tmp_path)
    assert result.spectra.axis.values.tolist() == [1000, 1100, 1300, 1400, 1500]
    assert result.spectra.values[0] == pytest.approx(result.spectra.values[2])
    assert ["one camera" in result.failures[0], "holds reflectance" in result.failures[1]] == [True, True]
    assert any("1200 nm" in text for text in result.notes)


def test_captures_of_one_name_stay_apart(tmp_path):
    for day in ("mon", "tue"):
        write_envi(tmp_path / "in" / day / "scan.hdr", two_squares())
    result = bandwise.extract(tmp_path / "in", tmp_path / "t.csv")
    assert result.spectra.meta["capture"].unique().tolist() == ["mon/scan", "tue/scan"]
    assert [path.name for path in result.written if path.exists()] == [
        "t.csv",
        "mon-scan.png",
        "tue-scan.png",
        "t-objects.png",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"background": 5}, "no object"),
        ({"sample": "25"}, "GROUPSxPIXELS"),
        ({"sample": "25x290"}, "enough pixels"),
        ({"circle": "1,2,-3"}, "X,Y,RADIUS"),
        ({"rectangle": "99,0,5,5"}, "50 wide and 30 high"),
        ({"rectangle": "0,0,5,5", "background": 0.1}, "Give one of them"),
    ],
)
def test_bad_options_are_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        bandwise.extract(two_squares(), tmp_path / "t.csv", **options)
    assert not list(tmp_path.iterdir())


def test_the_sheet_is_never_replaced(trays):
    with pytest.raises(InputError, match="is an input"):
        bandwise.extract(trays.sheet, trays.sheet)


def test_a_captures_task_can_be_sent_to_a_worker(trays):
    task = partial(_extract_capture, Locator(), Regions(), None, {}, find_sources(Input(trays.captures))[0])
    sent = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(task))()))
    assert np.array_equal(sent[0].values, task()[0].values)


def test_the_preview_has_the_cubes_size_and_true_colours(tmp_path):
    values = np.full((7, 11, 31), 0.1, np.float32)
    values[:3, :, 20:] = values[5:, :, :10] = 0.8
    values[4, 0], values[3, :, 10:20] = np.nan, 0.8
    bandwise.info(Cube(values, Axis(np.linspace(400, 700, 31), "nm")), tmp_path / "p.png")
    picture = np.array(Image.open(tmp_path / "p.png"))
    assert picture.shape == (7, 11, 3)
    assert picture[[0, 4, 6], 0].tolist() == [[255, 0, 0], [0, 0, 0], [0, 0, 255]]


def test_the_corn_kernel_and_each_salami_are_one_object(real_data):
    assert len(bandwise.extract(real_data / "formats/envi/corn-kernel-hyperspectral.hdr").spectra) == 1
    meta = bandwise.extract(real_data / "cubes/salami").spectra.meta
    slices = meta[meta["area"] > 2000]  # one capture also shows a sliver of the plate's edge
    assert len(slices) == slices["capture"].nunique() == 5
    assert slices["area"].between(60_000, 85_000).all()
    assert len(meta) <= 7


def flat(path, value, axis=AXIS):
    write_envi(path, Cube(np.full((3, 50, 6), value, np.uint16), axis))
    return path


@pytest.mark.parametrize("scale", [None, 10000])
def test_a_calibrated_cube_is_not_calibrated_again(scale, tmp_path):
    values = two_squares().values
    stored = (values * scale).round().astype(np.uint16) if scale else values
    write_envi(tmp_path / "done.hdr", Cube(stored, AXIS, scale=scale))
    flat(tmp_path / "white.hdr", 3000), flat(tmp_path / "dark.hdr", 100)
    assert bandwise.extract(tmp_path).spectra.values[0] == pytest.approx(0.5 * SHAPE, abs=1e-4)


def test_references_on_another_unitless_axis_are_refused(tmp_path):
    scene = flat(tmp_path / "a.hdr", 60, Axis(AXIS.values))
    with pytest.raises(InputError, match=r"w\.hdr has.*1100 to 1600.*a\.hdr has.*1000 to 1500"):
        bandwise.extract(scene, white=flat(tmp_path / "w.hdr", 110, Axis(AXIS.values + 100)))
    white = flat(tmp_path / "w.hdr", 120, Axis.numbered(6))
    assert bandwise.extract(scene, white=white, background=0).spectra.values == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("name", "bands", "value"), [("{}_ref", 6, 0.5), ("a_{}", 6, 0.5), ("{}", 6, 60), ("{}_ref", 5, 60)]
)
def test_a_cube_alone_or_in_a_sheet_takes_the_references_beside_it(name, bands, value, tmp_path):
    scene = flat(tmp_path / "a.hdr", 60)
    for kind, level in (("white", 110), ("dark", 10)):
        write_envi(
            tmp_path / f"{name.format(kind)}.hdr",
            Cube(np.full((2, 50, bands), level, np.uint16), AXIS[:bands]),
        )
    (tmp_path / "s.csv").write_text("file,lot\na.hdr,1\n")
    for data in (scene, bandwise.read(scene), tmp_path / "s.csv"):
        result = bandwise.extract(data, background=0)
        assert result.spectra.values == pytest.approx(value)
        assert any("white=" in text for text in result.notes) == (name == "{}")


def test_options_settle_a_folder_with_several_references(tmp_path):
    for name, level in {"a": 60, "white_ref_am": 110, "white_ref_pm": 210, "dark_ref": 10}.items():
        flat(tmp_path / f"{name}.hdr", level)
    with pytest.raises(InputError, match=r"any of white_ref_am\.hdr, white_ref_pm\.hdr"):
        bandwise.extract(tmp_path, background=0)
    given = {"white": tmp_path / "white_ref_pm.hdr", "dark": tmp_path / "dark_ref.hdr"}
    assert bandwise.extract(tmp_path, background=0, **given).spectra.values == pytest.approx(0.25)
