"""The folder's guard, its catalogue and its overviews, without a browser."""

import numpy as np
import pytest

from bandwise.data import InputError
from bandwise.datasets.catalogue import catalogue, open_capture
from bandwise.datasets.workspace import LARGEST_UPLOAD, OutsideError, Workspace
from bandwise.simulate import write_captures
from bandwise.workflows.overview import overview

SMALL = {"count": 2, "lines": 48, "samples": 64, "bands": 12}


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root-2").mkdir()
    (tmp_path / "root-2" / "other.csv").write_text("1,2")
    return Workspace(tmp_path / "root")


def link(path, target):
    try:
        path.symlink_to(target)
    except OSError:
        pytest.skip("this account may not make links")


def test_no_path_or_link_leaves_the_folder(workspace, tmp_path):
    link(workspace.root / "file.csv", tmp_path / "root-2" / "other.csv")
    link(workspace.root / "folder", tmp_path / "root-2")
    for name in ("../root-2/other.csv", tmp_path / "root-2", "file.csv", "folder/new.csv", "a/../..", "a\0"):
        with pytest.raises(OutsideError):
            workspace.inside(name)
    with pytest.raises(OutsideError):
        workspace.data(".")
    assert [entry.kind for entry in catalogue(workspace).entries] == ["outside", "outside"]


@pytest.mark.parametrize("moved", ["tray01.img", "white_reference.img", "dark_reference.hdr"])
def test_what_a_reader_would_open_beside_a_file_must_be_inside_too(workspace, tmp_path, moved):
    made = write_captures(workspace.root, **SMALL)
    names = ("captures/tray01.hdr", "captures", "captures.csv")
    assert [workspace.name_of(workspace.data(name)) for name in names] == list(names)
    link(made.captures / moved, (made.captures / moved).rename(tmp_path / moved))
    for name in names:
        with pytest.raises(OutsideError):
            workspace.data(name)


def test_a_sheet_may_not_list_files_outside(workspace):
    (workspace.root / "sheet.csv").write_text("file,mask\na.hdr,../root-2/other.csv\n")
    with pytest.raises(OutsideError, match=r"sheet\.csv lists other\.csv"):
        workspace.data("sheet.csv")


def test_outputs_stay_in_the_apps_own_folder(workspace):
    (workspace.root / "mine").mkdir()
    first = workspace.new_output("models", "../oils: a/b", ".onnx")
    first.parent.mkdir(parents=True)
    first.with_suffix(".html").touch()
    assert workspace.name_of(first) == "bandwise-app/models/oils- a-b.onnx"
    assert workspace.new_output("models", "OILS- a-b", ".onnx").name == "OILS- a-b-2.onnx"
    assert workspace.new_output("models", "oils- a-b", ".onnx").name == "oils- a-b-3.onnx"  # a second tab
    link(workspace.output("masks"), workspace.root / "mine")
    for name in ("../mine/a.csv", "masks/a.hdr"):
        with pytest.raises(OutsideError):
            workspace.output(name)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("kept.csv", 3, "already"),
        ("../new.csv", 3, "cannot be the name"),
        ("C:new.csv", 3, "cannot be the name"),
        ("NUL.csv", 3, "cannot be the name"),
        ("bandwise-app/captures.csv", 3, "cannot be the name"),
        ("new.raw", LARGEST_UPLOAD + 1, "past the limit"),
        ("new.csv", 4, "whole"),
    ],
)
def test_a_refused_upload_leaves_nothing(workspace, name, size, message):
    (workspace.root / "kept.csv").write_text("old")
    with pytest.raises(InputError, match=message), workspace.receiving(name, size) as partial:
        partial.write_text("new")
    assert {path.name: path.read_text() for path in workspace.root.iterdir()} == {"kept.csv": "old"}


def test_the_catalogue_sorts_a_labs_files(workspace, make_table):
    write_captures(workspace.root, **SMALL)
    make_table().to_csv(workspace.root / "table.csv", index=False)
    for label in "ab":
        (workspace.root / "scans" / label).mkdir(parents=True)
        for scan in range(3):
            points = np.c_[np.arange(900, 1000, 2), np.linspace(0.2, 0.5 + scan / 9, 50)]
            np.savetxt(workspace.root / "scans" / label / f"{scan}.csv", points, "%g", ",")
    found = catalogue(workspace)
    seen = {entry.name: (entry.kind, overview(workspace, found, entry)) for entry in found.entries}
    assert {name: (kind, one.lines[0]) for name, (kind, one) in seen.items() if one.is_data} == {
        "captures.csv": ("sheet", "2 captures, 2 masks"),
        "captures/tray01.hdr": ("capture", "64 × 48 pixels, reflectance"),
        "captures/tray02.hdr": ("capture", "64 × 48 pixels, reflectance"),
        "scans": ("table", "6 spectra; file, label"),
        "table.csv": ("table", "30 spectra; label, sample"),
    }
    assert not seen["labels.csv"][1].is_data
    tray = found.captures["captures/tray02.hdr"]
    assert tray.mask == workspace.root / "masks" / "tray02.hdr"
    assert open_capture(workspace, tray).calibration.signal == "reflectance"


def test_an_ambiguous_file_asks_and_the_answer_is_kept(workspace, make_table):
    import pandas as pd

    with pd.ExcelWriter(workspace.root / "book.xlsx") as book:
        make_table(samples=2).to_excel(book, sheet_name="May, dry", index=False)
        make_table(samples=3).to_excel(book, sheet_name="June", index=False)
    found = catalogue(workspace)
    question = overview(workspace, found, found.entries[0]).question
    assert (question.option, question.choices) == ("sheet", ["May, dry", "June"])
    workspace.answer("book.xlsx", {"sheet": "June"})
    assert overview(Workspace(workspace.root), found, found.entries[0]).lines[0].startswith("9 spectra")
