import pandas as pd
import pytest

import bandwise
from bandwise import InputError
from bandwise.data import collect_notes
from bandwise.io import join_labels
from bandwise.io.labels import apply_pattern

SPECTRUM = "900,0.1\n902,0.2\n904,0.3\n906,0.2\n"


@pytest.fixture
def sheet(tmp_path):
    def write(text):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return tmp_path / "labels.csv"

    return write


def test_a_sheet_labels_a_folder_and_both_kinds_of_leftover_are_named(tmp_path, sheet):
    (tmp_path / "day1").mkdir()
    for name in ("a.csv", "B.csv", "c.csv", "d.csv"):
        (tmp_path / "day1" / name).write_text(SPECTRUM, encoding="utf-8")
    labels = sheet("Label;File name\n007;a\nNA;b.CSV\n1.0;C:\\scans\\day1\\c.csv\nx;gone.csv\n")
    with collect_notes() as notes:
        meta = bandwise.read(tmp_path, labels=labels).meta
    assert meta["Label"].tolist() == ["007", "NA", "1.0", ""]
    assert meta["input_label"].tolist() == ["day1"] * 4
    assert ["day1/d.csv" in notes[0], "gone.csv" in notes[1], len(notes)] == [True, True, 2]


def test_a_sheet_joins_on_a_part_of_the_names(tmp_path, sheet):
    path = tmp_path / "wine.csv"
    path.write_text("nm,W_01_r1,W_01_r2,W_02_r1\n900,1,2,3\n902,1,2,3\n904,1,2,3\n", encoding="utf-8")
    meta = bandwise.read(path, pattern="W_{bottle}_*", labels=sheet("bottle,grape\n02,Syrah\n01,Cab\n")).meta
    assert meta["grape"].tolist() == ["Cab", "Cab", "Syrah"]


def test_a_sheet_joins_on_several_keys(sheet):
    meta = pd.DataFrame({"file": ["t.hdr", "t.hdr", "u.hdr"], "object": [1, 2, 1]})
    joined = join_labels(meta, sheet("file,Object,label\nt,2,bad\nt,1,good\nu,1,odd\n"), ["file", "object"])
    assert joined["label"].tolist() == ["good", "bad", "odd"]


@pytest.mark.parametrize(
    ("files", "text", "message"),
    [
        (["a.csv"], "file,label\na,x\nA,y\n", "more than once"),
        (["x/a.csv", "y/a.csv"], "file,label\na.csv,x\n", "could be x/a.csv or y/a.csv"),
        (["a.csv"], "file,label\nb,x\n", "names none of the spectra"),
        (["oil.0"], "file,label\noil.1,x\n", "names none of the spectra"),
        (["lot 1"], "file,label\nlot 1.5,x\n", "names none of the spectra"),
        (["lot 1.5"], "file,label\nlot 1,x\n", "names none of the spectra"),
    ],
)
def test_a_label_is_never_guessed(sheet, files, text, message):
    key = "name" if files[0].startswith("lot") else "file"
    with pytest.raises(InputError, match=message):
        join_labels(pd.DataFrame({key: files}), sheet(text), [key])


def test_patterns():
    meta = pd.DataFrame({"file": ["raw/Cab_01_Rep1.spc", "raw/Syr_1.5_x_y.SPC", "blank.spc"]})
    with collect_notes() as notes:
        parts = apply_pattern(meta, "{label}_{sample}_*", ["file"], "scans")
    assert parts[["label", "sample"]].to_numpy().tolist() == [["Cab", "01"], ["Syr", "1.5"], ["", ""]]
    assert "blank.spc" in notes[0]
    assert apply_pattern(meta, "*_*_{rest}", ["file"], "scans")["rest"].tolist() == ["Rep1", "x_y", ""]
    for pattern, message in (
        ("{a}-{b}", "fits none"),
        ("Cab*", "in braces"),
        ("{a}_{a}", "differently named"),
    ):
        with pytest.raises(InputError, match=message):
            apply_pattern(meta, pattern, ["file"], "scans")


@pytest.mark.parametrize(
    "text",
    [
        "001.csv,a\n002.csv,b\n003.csv,c\n",
        ",sample,label\n0,1,a\n1,2,b\n2,3,c\n",
        '"","sample","label"\n"1",3,"c"\n"2",1,"a"\n"3",2,"b"\n',
        "label,spectrum\na,001.csv\nb,002.csv\nc,003.csv\n",
    ],
)
def test_sheets_without_a_header_with_row_numbers_or_without_leading_zeros(sheet, text):
    meta = pd.DataFrame({"file": ["001.csv", "002.csv", "003.csv"]})
    assert join_labels(meta, sheet(text), ["file"], only_one=True)["label"].tolist() == list("abc")
