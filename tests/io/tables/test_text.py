"""Separators, quotes, decimal marks and encodings."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bandwise
from bandwise import InputError
from bandwise.data.limits import LIMITS
from bandwise.io.tables.cells import number
from bandwise.io.writing import write_csv

CLEAN = "label,1000,1002.5,1005\nNA,0.1,0.25,0.3\n007,0.4,0.5,0.65\n1.0,0.7,0.8,0.9\n"
VALUES = [[0.1, 0.25, 0.3], [0.4, 0.5, 0.65], [0.7, 0.8, 0.9]]
CONTINENTAL = "label;1000;1002,5;1005\nNA;0,1;0,25;0,3\n007;0,4;0,5;0,65\n1.0;0,7;0,8;0,9\n"


def quoted(text, separator):
    return "\n".join(",".join(f'"{cell}"' for cell in line.split(separator)) for line in text.splitlines())


def in_small_parts(monkeypatch):
    """As a large file is read: in many parts, on several threads."""
    for name, size in (("files._HEAD_BYTES", 32), ("files._PART_BYTES", 7), ("lines.BLOCK_BYTES", 5)):
        monkeypatch.setattr(f"bandwise.io.tables.{name}", size)
    monkeypatch.setattr("bandwise.data.threads.thread_count", lambda: 2)


SAVED_AS = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CONTINENTAL,
    "tabs and decimal commas": CONTINENTAL.replace(";", "\t"),
    "quoted": quoted(CLEAN, ","),
    "quoted decimal commas": quoted(CONTINENTAL, ";"),
    "declared separator": "sep=;\n" + CONTINENTAL,
    "quoted and empty rows": quoted(CLEAN.replace("\n", "\n,,,\n"), ","),
    "declared sign": "sep=§\n" + CLEAN.replace(",", "§"),
    "aligned": "".join(f"  {line.replace(',', '   ')} \r\n" for line in CLEAN.splitlines()),
    "title": "Oils, run 3\nRange,1000,1005\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.replace(",", ",,").splitlines()),
    "units": CLEAN.replace("\n", "\n,AU,AU,AU\n", 1),
    "dashes for units": CLEAN.replace("\n", "\n,-,-,-\n", 1),
    "total": CLEAN + "Total,1.2,1.55,1.85\n",
    "footer": CLEAN + "End of export\n\x1a",
    "header repeated": CLEAN.replace("007", "label,1000,1002.5,1005\n007"),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("as_large", [False, True])
def test_every_way_of_saving_gives_the_same_spectra(read_text, monkeypatch, text, as_large):
    if as_large:
        in_small_parts(monkeypatch)
    spectra = read_text(text)
    assert spectra.values.tolist() == VALUES
    assert spectra.axis.values.tolist() == [1000, 1002.5, 1005]
    assert spectra.meta.to_dict("list") == {"label": ["NA", "007", "1.0"]}


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        *(
            (encoding, ["Jalapeño", "Süß"])
            for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")
        ),
        ("cp1252", ["Café", "Thé"]),
        ("cp1252", ["Crème brûlée", "Pêche"]),
        ("cp1252", ["Maçã", "Pêra"]),
        ("cp1252", ["20 °C", "5 µm"]),
        ("cp1252", ["Rødbede", "Æble"]),
        ("cp1250", ["Jabłko świeże", "Śliwka węgierka"]),
        ("cp1251", ["Пшеница озимая", "Ячмень яровой"]),
        ("gb18030", ["云南烟叶", "贵州烟叶"]),
        ("cp932", ["りんご", "みかん"]),
    ],
)
def test_encodings(read_text, encoding, labels):
    rows = "".join(f"{label},0.1,0.2,0.{index}\r\n" for index, label in enumerate(labels * 20))
    assert read_text("label,1000,1002,1004\r\n" + rows, encoding).meta["label"].tolist() == labels * 20


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_an_accent_far_down_a_large_file(read_text, monkeypatch, encoding):
    in_small_parts(monkeypatch)
    spectra = read_text(CLEAN + "Crème brûlée,0.1,0.2,0.3", encoding)
    assert spectra.meta.to_dict("list") == {"label": ["NA", "007", "1.0", "Crème brûlée"]}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_are_counted_through_cells_of_several_lines(read_text, monkeypatch, ending):
    in_small_parts(monkeypatch)
    text = 'label,900,902\n"a,b",1,2\n"c\n""d""\ne",3,4\n\n"e\u0301",5,6\n'
    spectra = read_text(text.replace("\n", ending))
    assert spectra.meta["label"].tolist() == ["a,b", 'c\n"d"\ne', "é"]
    assert spectra.places.tolist() == ["line 2", "line 3", "line 7"]


def test_empty_lines_are_counted_in_whichever_order_blocks_are_scanned(read_text, monkeypatch):
    monkeypatch.setattr("bandwise.io.tables.lines.BLOCK_BYTES", 1)
    monkeypatch.setattr(
        "bandwise.io.tables.lines.in_threads", lambda job, tasks: list(map(job, tasks[::-1]))[::-1]
    )
    spectra = read_text('label,900,902\r\r"a\r\rb",1,2\r\r\rc,3,4\r')
    assert spectra.meta["label"].tolist() == ["a\n\nb", "c"]
    assert spectra.places.tolist() == ["line 3", "line 8"]


@pytest.mark.parametrize("mark", ".,")
def test_a_mark_between_a_word_and_a_position_is_no_decimal_mark(read_text, mark):
    text = "".join(f"X.{900 + 4 * band};0.{31 + band}\n" for band in range(20))
    assert read_text(text.replace(".", mark)).axis.values.tolist() == list(range(900, 980, 4))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_too_many_rows_are_refused_before_the_file_is_loaded(read_text, monkeypatch, ending):
    in_small_parts(monkeypatch)
    monkeypatch.setitem(LIMITS, "rows", 10)
    monkeypatch.delattr("bandwise.io.tables.files._utf8_lines")
    with pytest.raises(InputError, match="past the limit of 10 rows"):
        read_text(("label,900,902\n" + "a,1,2\n" * 2000).replace("\n", ending))


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("1.234", ",", 1234),
        ("0,234", ".", 0.234),
        ("1.234,5", ".", 1234.5),
        ("1,234.5", ",", 1234.5),
        ("1 234,5", ",", 1234.5),
        ("−1,5E-02", ",", -0.015),
        ("1_000", ".", None),
        ("1,2,3", ".", None),
        ("2/10/2015", ".", None),
    ],
)
def test_numbers(cell, decimal, value):
    assert number(cell, decimal) == value


@pytest.mark.parametrize("text", ["a\t1,234\t2,345\n", "a;1.234;987\n"])
def test_a_mark_that_could_group_thousands_is_not_guessed(read_text, text):
    text = "label\t1000nm\t1002nm\n".replace("\t", text[1]) + text
    with pytest.raises(InputError, match=r"line 2.*1\.234 or 1234.*decimal="):
        read_text(text)
    assert {read_text(text, decimal=mark).values[0, 0] for mark in ("point", "comma")} == {1.234, 1234}


def test_grouped_thousands_follow_the_decimal_mark_of_the_rest(read_text):
    spectra = read_text("label;998;1.000;1.002\na;987,5;1.234;1.300,25\n")
    assert spectra.axis.values.tolist() == [998, 1000, 1002]
    assert spectra.values.tolist() == [[987.5, 1234, 1300.25]]


def test_gaps_are_nan_and_keep_their_row(read_text):
    spectra = read_text("label,1000,1002,1004\na,,,\nb,NA,#DIV/0!,0.3\nc,0.1\nd,0.1,0.2,0.3\n")
    assert np.isnan(spectra.values).sum(axis=1).tolist() == [3, 2, 2, 0]
    assert spectra.place(2) == "line 4"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("label,1000,1002\n", "no spectra"),
        (CLEAN.replace("0.5,", "high,"), r"line 3, column 3 \(1002.5\): 'high' is not a number"),
        (CLEAN.replace("007", "Gala, red"), "line 3 has 5 cells"),
        (CLEAN.replace("007", '"007'), "line 3: a quotation mark"),
        ("label,1000,1002\na,0,1,0,2\nb,0,3,0,4\n", "line 2 has 5 cells"),
        (
            "400,5,0,0312\n401,5,0,0322\n402,5,0,0318\n403,5,0,0301\n",
            "both the separator and the decimal mark",
        ),
        ("\0\1\2\3" * 50, "neither text nor"),
    ],
)
def test_refusals_name_the_place(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


def test_text_that_was_guarded_against_spreadsheets_comes_back(tmp_path):
    labels = ["=1+1", "@home", "-5 °C", "<b>$x$</b>"]
    write_csv(tmp_path / "t.csv", pd.DataFrame({"label": labels, "1000nm": 0.1, "1002nm": 0.2}))
    assert bandwise.read(tmp_path / "t.csv").meta["label"].tolist() == labels


@settings(max_examples=80)
@given(
    labels=st.lists(
        st.text('ab ,;"\t\né0', max_size=6).map(lambda text: f"x{text}x"), min_size=1, max_size=6
    ),
    separator=st.sampled_from(",;\t"),
    comma=st.booleans(),
    label_last=st.booleans(),
    seed=st.integers(0, 99),
)
def test_what_the_csv_module_writes_is_read_back(
    tmp_path, monkeypatch, labels, separator, comma, label_last, seed
):
    monkeypatch.setattr("bandwise.io.tables.values.BLOCK_CELLS", 14)
    monkeypatch.setattr("bandwise.io.tables.lines.BLOCK_BYTES", 16 + 4 * seed)
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(len(labels), 6))
    values[rng.random(values.shape) < 0.05] = np.nan
    numbers = [[repr(v).replace(".", "," if comma else ".") for v in row] for row in values.tolist()]
    rows = zip(["label", *labels], [[str(900 + 2 * band) for band in range(6)], *numbers], strict=True)
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [*r, name] if label_last else [name, *r] for name, r in rows
    )
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode())
    spectra = bandwise.read(tmp_path / "t.csv")
    np.testing.assert_array_equal(spectra.values, values)
    assert spectra.meta["label"].tolist() == labels


@settings(max_examples=300)
@given(
    st.sampled_from(
        [*SAVED_AS.values(), "nm,a,b\n900,1,2\n902,3,4\n904,5,6\n", "900 1\n902 3\n904 5\n906 1\n"]
    ),
    st.lists(
        st.tuples(st.integers(0, 90), st.integers(0, 9), st.text('01e9,;.\n" -x\t', max_size=4)), max_size=4
    ),
    st.sampled_from([None, "rows", "columns"]),
)
def test_an_altered_table_is_read_or_refused(read_text, text, edits, layout):
    for start, length, new in edits:
        text = text[:start] + new + text[start + length :]
    try:
        spectra = read_text(text, layout=layout)
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert 0 < len(spectra.values) == len(spectra.places)
