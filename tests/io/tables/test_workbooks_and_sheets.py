import struct
import zipfile

import numpy as np
import openpyxl
import pytest

import bandwise
from bandwise import InputError
from bandwise.io import holds_cubes, is_capture_sheet, read_sheet

SPECTRA = [["Oils"], [], ["label", 1000, 1002.5, 1005], ["007", 0.1, 1.234, None], [250, 0.4, "0,5", 0.6]]


def workbook(path, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(path)
    return path


def test_the_one_sheet_with_spectra_is_read(tmp_path):
    spectra = bandwise.read(workbook(tmp_path / "a.xlsx", Notes=[["by", "lab"]], Data=SPECTRA))
    assert spectra.meta["label"].tolist() == ["007", "250"]
    assert spectra.values[:, 1].tolist() == [1.234, 0.5]
    assert spectra.place(0) == "row 4"


def test_several_sheets_with_spectra_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Raw=SPECTRA, Test=SPECTRA[:-1])
    with pytest.raises(InputError, match=r"Raw, Test.*sheet="):
        bandwise.read(path)
    assert len(bandwise.read(path, sheet="test")) == 1
    with pytest.raises(InputError, match="Did you mean 'Test'"):
        bandwise.read(path, sheet="Tests")


def test_a_merged_label_covers_its_rows(tmp_path):
    path = workbook(tmp_path / "a.xlsx", merge="A4:A5", Data=SPECTRA)
    assert bandwise.read(path).meta["label"].tolist() == ["007", "007"]


def test_a_damaged_workbook_is_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=SPECTRA)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="cannot be opened as a workbook"):
        bandwise.read(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_sheet_as_people_save_it(tmp_path, encoding):
    path = tmp_path / "captures.csv"
    text = (
        'Trays;;\r\n\r\n File ;label;fat\r\ntray 1.hdr;NA;1,5\r\n;;\r\n"b;2.hdr";Café, noir;007\r\nTotal;;8,5'
    )
    path.write_bytes(text.encode(encoding))
    expected = {"File": ["tray 1.hdr", "b;2.hdr"], "label": ["NA", "Café, noir"], "fat": ["1,5", "007"]}
    assert read_sheet(path).to_dict("list") == expected
    assert holds_cubes(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file\na b.hdr\n", True),
        ("file,rep1,rep2\na.hdr,1,2\n", True),
        ("file,object,970nm\na.hdr,1,0.5\n", False),
        ("file,1000,1002\na.spc,0.1,0.2\n", False),
        ("file,a.spc,b.spc\n" + "".join(f"{x},0.1,0.2\n" for x in range(900, 920, 2)), False),
        ("label,fat\na,1\n", False),
        ("", False),
    ],
)
def test_a_capture_sheet_has_files_and_no_bands(tmp_path, text, expected):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    assert is_capture_sheet(tmp_path / "t.csv") is expected


def test_a_wide_table_with_a_file_column_is_no_capture_sheet(tmp_path):
    bands = ",".join(f"{400 + band / 7:.6f}nm" for band in range(9000))
    (tmp_path / "t.csv").write_text(f"Export\nfile,{bands}\na,{'0.1,' * 8999}0.1\n", encoding="utf-8")
    assert not is_capture_sheet(tmp_path / "t.csv")


def test_an_open_document_spreadsheet(tmp_path):
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in SPECTRA[2::2])
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        file.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    assert bandwise.read(tmp_path / "a.ods").values.tolist() == [[0.4, 0.5, 0.6]]


def binary_workbook(path, rows):
    """The least that [MS-XLSB] needs. A record is its type and size, seven bits to a byte, and its fields."""

    def record(kind, fields=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(fields)]) + fields

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    def cell(column, value):
        place = struct.pack("<II", column, 0)
        if isinstance(value, str):
            return record(6, place + text(value))
        if isinstance(value, int):  # the short form: shifted past two flags, of which one says "whole"
            return record(2, place + struct.pack("<i", value << 2 | 2))
        return record(1, place) if value is None else record(5, place + struct.pack("<d", value))

    data = b"".join(
        record(0, struct.pack("<I13x", index)) + b"".join(map(cell, range(len(row)), row))
        for index, row in enumerate(rows)
    )
    size = record(148, struct.pack("<4I", 0, len(rows) - 1, 0, max(map(len, rows)) - 1))
    sheets = record(143) + record(156, struct.pack("<II", 0, 1) + text("rId1") + text("Data")) + record(144)
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(path, "w") as file:
        for name, kind, target in (
            ("_rels/.rels", "officeDocument", "xl/workbook.bin"),
            ("xl/_rels/workbook.bin.rels", "worksheet", "worksheets/sheet1.bin"),
        ):
            link = f'<Relationship Id="rId1" Type="{kinds}/{kind}" Target="{target}"/>'
            file.writestr(name, f"<Relationships>{link}</Relationships>")
        file.writestr("xl/workbook.bin", record(131) + sheets + record(132))
        file.writestr("xl/worksheets/sheet1.bin", record(129) + size + record(145) + data + record(146))
    return path


def test_a_binary_workbook_reads_as_its_xlsx_does(tmp_path):
    binary = bandwise.read(binary_workbook(tmp_path / "a.xlsb", SPECTRA))
    plain = bandwise.read(workbook(tmp_path / "a.xlsx", Data=SPECTRA))
    np.testing.assert_array_equal(binary.values, [[0.1, 1.234, np.nan], [0.4, 0.5, 0.6]])
    assert (binary.axis, binary.meta.to_dict(), binary.place(1)) == (
        plain.axis,
        plain.meta.to_dict(),
        "row 5",
    )
