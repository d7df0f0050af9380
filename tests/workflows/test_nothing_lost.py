"""Every command, run over its own outputs and over a user's files of the same names."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bandwise
from bandwise.data import InputError, collect_notes
from bandwise.simulate import write_captures

TRAY = "captures/tray01.hdr"
QUICK = {"model": "lda", "folds": 0}
# Each job, and the output that the user names in it.
JOBS = {
    "train": (lambda: bandwise.train("t.csv", "out/a.onnx", label="label", **QUICK), "a.onnx"),
    "transfer": (
        lambda: bandwise.transfer("m.onnx", "out/a.onnx", old="t.csv", new="t.csv", method="offset"),
        "a.onnx",
    ),
    "explore": (lambda: bandwise.explore("t.csv", "out/a.html"), "a.html"),
    "extract": (lambda: bandwise.extract("captures.csv", "out/a.csv"), "a.csv"),
    "picture": (lambda: bandwise.predict("m.onnx", TRAY, "out/a.png"), "a.png"),
    "envi": (lambda: bandwise.predict("m.onnx", TRAY, "out/a.hdr"), None),
    "several": (lambda: bandwise.predict("m.onnx", "captures.csv", "out/a.png"), None),
    "folder": (lambda: bandwise.predict("m.onnx", TRAY, "out"), None),
    "verdicts": (lambda: bandwise.predict("m.onnx", "t.csv", "out/a.txt"), None),
    "sort": (lambda: bandwise.sort("m.onnx", TRAY, "out/a.jsonl", background=0.15), None),
    "study": (lambda: bandwise.study("grid.toml", "t.csv", "out", label="label", group="none"), None),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    sheet = write_captures(folder, 4, 64, 128, 12, ["almond", "shell"]).sheet
    bandwise.train(sheet, folder / "m.onnx", **QUICK)
    table = bandwise.extract(sheet).spectra.to_frame()
    table.drop(columns=["capture", "object"]).to_csv(folder / "t.csv", index=False)
    (folder / "grid.toml").write_text('models = ["lda"]\nrecipes = ["none", "snv"]\nrepeats = 1\n', "ascii")
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "work"))


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_replaces_its_own_files_and_no_others(name):
    job, named = JOBS[name]
    job()
    job()
    for path, own in files("out").items():
        if path.name == named:
            continue
        if path.suffix == ".png":
            Image.new("L", (8, 8), 1).save(path)
            os.utime(path, (2**31 - 1, 2**31 - 1))
        elif path.suffix == ".img":  # a binary is known only by its header
            continue
        else:
            path.write_text("my notes\n" * 20, "ascii")
        before = files("out")
        with pytest.raises(InputError, match=path.name):
            job()
        assert files("out") == before
        path.write_bytes(own)


@pytest.mark.parametrize("name", ["extract", "picture", "several", "folder"])
def test_the_unmarked_pictures_of_the_first_release_are_replaced(name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bandwise.io.own_files._PNG_START", b"never")
        JOBS[name][0]()
    pictures = list(Path("out").rglob("*.png"))
    assert pictures and not any("Software" in Image.open(path).info for path in pictures)
    JOBS[name][0]()
    assert all(Image.open(path).text == {"Software": "bandwise"} for path in pictures)


@pytest.mark.parametrize(
    "job",
    [
        lambda: bandwise.predict("m.onnx", TRAY, "captures/tray02.hdr"),
        lambda: bandwise.predict("m.onnx", TRAY, "masks/tray02.hdr"),
        lambda: bandwise.predict("m.onnx", TRAY, "orphan.hdr"),
        lambda: bandwise.predict("m.onnx", "t.csv", "scan.spc"),
        lambda: bandwise.sort("m.onnx", TRAY, "scan.spc", background=0.15),
        lambda: bandwise.load("m.onnx").save("captures/tray02.img"),
        lambda: bandwise.info("painted.csv", preview="mask.png"),
        lambda: write_captures("measured", 1),
    ],
)
def test_a_capture_a_scan_or_a_listed_mask_is_kept_even_where_it_is_named(job):
    for name in ("orphan.img", "scan.spc", "measured/captures/tray01.hdr"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(np.arange(99).tobytes())
    Image.new("L", (128, 64), 1).save("mask.png")
    Path("painted.csv").write_text(
        f"file,mask\n{TRAY},masks/tray01.hdr\ncaptures/tray02.hdr,mask.png\n", "ascii"
    )
    before = files(".")
    with pytest.raises(InputError, match=r"hoose another|Name a new"):
        job()
    assert files(".") == before


@pytest.mark.parametrize("ending", [b"\n", b"", b'\n{"id": 9, "timest', b"\n\0\0\0"])
def test_the_log_grows_run_by_run_however_the_last_one_ended(ending):
    log, sort = Path("out/a.jsonl"), JOBS["sort"][0]
    count = sort().summary()["objects"]
    first = log.read_bytes()
    log.write_bytes(first.rstrip() + ending)
    sort()
    sort()
    assert count > 3 and log.read_bytes().startswith(first)
    runs = [json.loads(line)["run"] for line in log.read_bytes().splitlines()]
    assert runs == [1] * count + [2] * count + [3] * count


def test_a_report_names_its_model_and_another_models_report_is_noticed():
    digest = hashlib.sha256(Path("m.onnx").read_bytes()).hexdigest()
    with collect_notes() as notes:
        assert bandwise.info("m.onnx")["sha256"] == digest and digest in Path("m.html").read_text("utf-8")
        assert not notes
        bandwise.train("t.csv", label="label", **QUICK).model.save("m.onnx")
        bandwise.info("m.onnx")
    assert "m.html is the report of another model" in notes[-1]


def test_results_typed_into_a_table_of_objects_are_kept():
    table = Path("a-objects.csv")
    for _ in range(2):
        bandwise.predict("m.onnx", TRAY, "a.png", reject="shell=5%")
    bandwise.predict("m.onnx", TRAY, "a.png")
    assert list(Path().glob("a-objects*")) == [table]
    typed = "".join(f"{line},aflatoxin\n" for line in table.read_text(encoding="utf-8").splitlines())
    table.write_text(typed, encoding="utf-8")
    bandwise.predict("m.onnx", TRAY, "a.png")
    assert Path("a-objects-earlier-1.csv").read_text(encoding="utf-8") == typed
