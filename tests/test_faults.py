"""Oversized input, a full disk, a kill, awkward paths and a read-only installation."""

import json
import os
import runpy
import shutil
import struct
import subprocess
import sys
import tracemalloc
import zlib
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
import tifffile
from PIL import ImageFile

import bandwise
from bandwise import simulate
from bandwise.cli.app import run
from bandwise.data.limits import LIMITS
from bandwise.io.cubes import read_mask, read_masks
from bandwise.runtime.model_file import seal

TRAY = "trays/captures/tray01.hdr"
REFERENCES = "--white trays/captures/white_reference.hdr --dark trays/captures/dark_reference.hdr"
WRITERS = {
    "info": "info nuts.csv --preview out/picture.png",
    "convert": "convert nuts.csv -o out/table.csv",
    "extract": "extract trays/captures -o out/table.csv",
    "train": "train nuts.csv --model lda --folds 0 -o out/model.onnx",
    "predict": "predict nuts.onnx nuts.csv -o out/verdicts.csv",
    "map": f"predict nuts.onnx {TRAY} -o out/map.hdr",
    "evaluate": "evaluate nuts.onnx nuts.csv -o out/report.html",
    "select": "select nuts.csv --method anova --bands 2 --model lda --folds 0 -o out/bands.csv",
    "tune": "tune nuts.csv --model lda --trials 1 --folds 0 -o out/model.onnx",
    "study": "study study.toml nuts.csv -o out",
    "sort": f"sort nuts.onnx {TRAY} {REFERENCES} --background 0.15 -o out/objects.jsonl",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    with chdir(folder):
        simulate.write_captures("trays", count=6, lines=64, samples=96, bands=24, contrast=0.2)
        bandwise.extract("trays/captures", "nuts.csv", labels="trays/labels.csv")
        bandwise.train("nuts.csv", model="lda", folds=0).model.save("nuts.onnx")
        Path("study.toml").write_text(
            'models = "lda"\nbaseline = "none"\nrepeats = 1\ntest_share = 0.5\n', encoding="utf-8"
        )
    return folder


@pytest.fixture
def workplace(inputs, tmp_path, monkeypatch):
    folder = tmp_path / "Récolte d'été 100% #1 [收获]"
    shutil.copytree(inputs, folder)
    monkeypatch.chdir(folder)
    return folder


def refusal(line, capsys):
    """The one plain message of a command that must fail."""
    capsys.readouterr()
    assert run(line.split()) == 2
    (message,) = (line for line in capsys.readouterr().err.splitlines() if not line.startswith("Note: "))
    return message


def envi(name, lines, samples, bands):
    Path(name).with_suffix(".img").write_bytes(b"1234")
    layout = f"samples = {samples}\nlines = {lines}\nbands = {bands}\ndata type = 4\ninterleave = bil\n"
    Path(name).write_text("ENVI\n" + layout, encoding="ascii")


def npy(name, shape):
    with Path(name).open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<u2", "fortran_order": False, "shape": shape})


def png(name, side):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(b"")]
    packed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))


def tiff(name, side):
    tifffile.imwrite(name, np.zeros((8, 8), np.uint8), metadata=None)
    with tifffile.TiffFile(name, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(side)


def labelme(name, side, shapes=()):
    Path(name).write_text(json.dumps({"imageWidth": side, "imageHeight": side, "shapes": shapes}), "ascii")


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("petabyte.hdr", lambda name: envi(name, 10**6, 10**6, 250), "past the limit"),
        ("terabytes.hdr", lambda name: envi(name, 40_000, 40_000, 20_000), "shorter than its header"),
        ("bands.hdr", lambda name: envi(name, 1, 1, 10**9), "past the limit"),
        ("petabyte.npy", lambda name: npy(name, (10**5,) * 3), "cannot be read"),
    ],
)
def test_a_header_that_claims_too_much_is_refused_without_memory(workplace, capsys, name, make, cause):
    make(name)
    refusal(f"info {name}", capsys)  # imports are not what is measured
    tracemalloc.start()
    try:
        assert cause in refusal(f"info {name}", capsys)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [13_000, 10**6])
@pytest.mark.parametrize(("name", "make"), [("m.png", png), ("m.tif", tiff), ("m.json", labelme)])
def test_a_huge_mask_is_refused_before_it_is_unpacked(tmp_path, monkeypatch, name, make, side):
    make(tmp_path / name, side)
    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", lambda _: pytest.fail("unpacked"))
    monkeypatch.setattr("PIL.Image.new", lambda *_: pytest.fail("drawn"))
    with pytest.raises(bandwise.InputError, match=r"but its cube is 64 × 96|too many pixels"):
        read_masks([tmp_path / name], [(64, 96)])


def test_a_shape_far_outside_the_image_is_refused(tmp_path):
    labelme(tmp_path / "m.json", 9, [{"label": "a", "shape_type": "circle", "points": [[0, 0], [1e9, 0]]}])
    with pytest.raises(bandwise.InputError, match="shape 1 has a point far outside"):
        read_mask(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("limit", "value", "line"),
    [
        ("rows", 10, "info nuts.csv"),
        ("bands", 10, "info nuts.csv"),
        ("bands", 10, f"info {TRAY}"),
        ("classes", 2, "train nuts.csv --model lda -o m.onnx"),
        ("header bytes", 100, f"info {TRAY}"),
        ("pixels", 1000, f"info {TRAY}"),
        ("values in memory", 100, "info nuts.csv"),
        ("model bytes", 100, "info nuts.onnx"),
    ],
)
def test_every_limit_is_held(workplace, capsys, monkeypatch, limit, value, line):
    monkeypatch.setitem(LIMITS, limit, value)
    assert f"past the limit of {value:,}" in refusal(line, capsys)


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
def test_a_table_far_past_the_limit_is_judged_by_its_start(tmp_path, monkeypatch, separator, decimal):
    table = simulate.spectra_table(samples=1000, bands=100).to_frame()
    table.to_csv(tmp_path / "long.csv", sep=separator, decimal=decimal, index=False)
    monkeypatch.setitem(LIMITS, "values in memory", 110_000)
    assert len(bandwise.read(tmp_path / "long.csv")) == 1000
    monkeypatch.setitem(LIMITS, "values in memory", 50_000)
    with pytest.raises(bandwise.InputError, match=r"holds about (9\d|10\d),\d+ values"):
        bandwise.read(tmp_path / "long.csv")


def test_a_model_that_points_to_another_file_is_refused(workplace, capsys):
    model = onnx.load("nuts.onnx")
    weights = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    Path("weights.bin").write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, "weights.bin")
    weights.ClearField("raw_data")
    Path("outside.onnx").write_bytes(seal(model, bandwise.load("nuts.onnx").info))
    assert "points to other files" in refusal("predict outside.onnx nuts.csv -o v.csv", capsys)


def outputs():
    """Journals are left out: they grow by transactions."""
    files = (path for path in Path("out").rglob("*") if path.is_file() and ".sqlite" not in path.name)
    return {path: path.read_bytes() for path in files}


@contextmanager
def no_file_grows_past(size):
    resource = pytest.importorskip("resource", reason="Windows has no limit on the size of files")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_gives_a_plain_message_and_keeps_earlier_outputs(workplace, capsys, name):
    assert run(WRITERS[name].split()) == 0
    earlier = outputs()
    assert earlier
    with no_file_grows_past(64):
        message = refusal(WRITERS[name], capsys)
    assert "out" in message
    assert "space" in message
    if name != "sort":  # which writes as it goes
        assert outputs() == earlier


def test_a_model_is_not_replaced_without_its_report(workplace, capsys):
    assert run(WRITERS["train"].split()) == 0
    earlier = outputs()
    with no_file_grows_past(len(earlier[Path("out/model.html")]) // 2):
        assert "model.html" in refusal(WRITERS["train"] + " --preprocess snv", capsys)
    assert outputs() == earlier


def test_a_kill_while_writing_keeps_earlier_outputs(workplace):
    assert run(WRITERS["train"].split()) == 0
    earlier = outputs()
    dying = "import os; from bandwise.cli.app import main; os.fsync = lambda _: os._exit(9); main()"
    command = [sys.executable, "-c", dying, *WRITERS["train"].split(), "--preprocess", "snv"]
    assert subprocess.run(command, check=False).returncode == 9
    assert {path: content for path, content in outputs().items() if path in earlier} == earlier


def test_full_paths_with_spaces_accents_and_signs(workplace):
    captures, model = workplace / "trays" / "captures", workplace / "modèle n° 1.onnx"
    assert (
        run(["train", str(workplace / "nuts.csv"), "--model", "lda", "--folds", "0", "-o", str(model)]) == 0
    )
    assert run(["predict", str(model), str(captures), "-o", str(workplace / "cartes à voir")]) == 0
    assert len(list((workplace / "cartes à voir").glob("*-map.png"))) == 6
    study = ["study", str(workplace / "study.toml"), "nuts.csv", "-o", str(workplace / "étude 1")]
    assert run(study) == 0
    assert (workplace / "étude 1" / "journal.sqlite").stat().st_size


@pytest.mark.parametrize(
    "line",
    [
        f"predict nuts.onnx {TRAY} -o v.csv --layout rows",
        f"predict nuts.onnx {TRAY} -o v.csv --unit cm-1",
        f"info {TRAY} --decimal comma",
        "train trays/captures.csv -o m.onnx --sheet 2",
    ],
)
def test_an_option_that_cannot_apply_to_cubes_is_refused(workplace, capsys, line):
    assert line.split()[-2] in refusal(line, capsys)


def test_predict_joins_labels_to_objects(workplace):
    table = bandwise.predict("nuts.onnx", "trays/captures", labels="trays/labels.csv").table
    assert table.groupby("capture")["label"].first().tolist() == ["almond", "hazelnut", "shell"] * 2


def test_compiled_code_runs_where_no_cache_can_be_written(tmp_path):
    # A file where each cache folder would be stops even a user who may write anywhere.
    site, blocked = tmp_path / "site", tmp_path / "home"
    shutil.copytree(
        Path(bandwise.__file__).parent, site / "bandwise", ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in [blocked, *(file.parent / "__pycache__" for file in site.rglob("*.py"))]:
        path.touch()
    modules = [
        ".".join(file.relative_to(site).with_suffix("").parts)
        for file in site.rglob("*.py")
        if any(word in file.read_text(encoding="utf-8") for word in ("numba", "@compiled", "@kernel"))
    ]
    script = (
        f"import {', '.join(modules)}; print(bandwise.__file__)\n"
        "from bandwise.execution.compiling import compiled; from bandwise.io.cubes.masks import __file__ as at\n"
        "exec(compile('def twice(x): return 2 * x', at, 'exec')); assert compiled()(twice)(21) == 42"
    )
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    settings = {**os.environ, **homes, "PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    assert os.fsencode(site) in done.stdout


def test_compiled_code_runs_on_a_full_disk(tmp_path):
    source = tmp_path / "kernel.py"
    source.write_text(
        "from bandwise.execution.compiling import compiled\ntwice = compiled()(lambda x: 2 * x)", "ascii"
    )
    twice = runpy.run_path(str(source))["twice"]
    with no_file_grows_past(0):
        assert twice(21) == 42
    assert twice(0.5) == 1
    assert list(Path(twice.stats.cache_path).glob("*.nbc"))


def test_onnx_runtime_keeps_no_telemetry(workplace):
    home = workplace / "home"
    home.mkdir()
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    command = [sys.executable, "-m", "bandwise", *WRITERS["predict"].split()]
    subprocess.run(command, env={**settings, "HOME": str(home)}, check=True)
    assert not list(home.iterdir())  # where it would keep its identifier of this machine
