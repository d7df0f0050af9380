"""Parquet, R, NumPy and MATLAB files, and formats that are not read."""

import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
import rdata
from scipy.io import savemat

import bandwise
from bandwise import InputError
from bandwise.data import collect_notes
from bandwise.io.tables.data_frames import _data_frame

NM = np.arange(900.0, 940, 2)
VALUES = np.random.default_rng(0).random((6, 20))
LABELS = ["a", "b"] * 3


def test_parquet(tmp_path):
    frame = pd.DataFrame(VALUES, pd.Index(list("uvwxyz"), name="id"), [f"{x:g}nm" for x in NM])
    frame.assign(label=pd.Categorical([*LABELS[:5], None])).to_parquet(path := tmp_path / "t.parquet")
    spectra = bandwise.read(path)
    np.testing.assert_array_equal(spectra.values, VALUES)
    assert spectra.meta.to_dict("list") == {"id": list("uvwxyz"), "label": [*LABELS[:5], ""]}
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="Copy or export it again"):
        bandwise.read(path)


def test_r_data_frames(tmp_path):
    frame = pd.DataFrame(VALUES, columns=[f"X{x:g}" for x in NM]).assign(label=pd.Categorical(LABELS))
    rdata.write_rds(tmp_path / "t.rds", frame)
    rdata.write_rda(tmp_path / "t.RData", {"cal": frame, "val": frame[:4]})
    for spectra in (bandwise.read(tmp_path / "t.rds"), bandwise.read(tmp_path / "t.RData", sheet="cal")):
        np.testing.assert_array_equal(spectra.values, VALUES)
        assert spectra.meta["label"].tolist() == LABELS
    with pytest.raises(InputError, match=r"cal, val.*sheet="):
        bandwise.read(tmp_path / "t.RData")


def test_an_r_column_that_is_a_matrix_holds_the_bands():
    # rdata cannot write one, so this starts from what its parser gives.
    columns = {"NIR": VALUES, "design": VALUES[:, :5].round(), "oil": np.array(LABELS)}
    spectra = bandwise.read(_data_frame(columns, {"row.names": np.array([0, -6])}))
    np.testing.assert_array_equal(spectra.values, VALUES)
    assert spectra.meta["oil"].tolist() == LABELS


def test_numpy_arrays(tmp_path):
    np.save(tmp_path / "x.npy", VALUES)
    np.save(tmp_path / "y.npy", LABELS)
    np.savez(tmp_path / "t.npz", X=VALUES.T, wavelengths=NM, label=LABELS, notes=np.array([{}]))
    plain, named = (
        bandwise.read(tmp_path / "x.npy", labels=tmp_path / "y.npy"),
        bandwise.read(tmp_path / "t.npz"),
    )
    for spectra in (plain, named):
        np.testing.assert_array_equal(spectra.values, VALUES)
        assert spectra.meta["label"].tolist() == LABELS
    np.testing.assert_array_equal(named.axis.values, NM)


def test_a_matlab_string_does_not_spoil_the_matrix_beside_it(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def flags(array_class):
        return element(6, struct.pack("<II", array_class, 0))

    ids = element(
        14, flags(13) + element(5, struct.pack("<ii", 1, 1)) + element(1, b"") + element(6, bytes(4))
    )
    opaque = element(14, flags(17) + element(1, b"names") + element(1, b"MCOS") + element(1, b"string") + ids)
    savemat(tmp_path / "t.mat", {"X": VALUES, "wavelength": NM})
    (tmp_path / "t.mat").write_bytes((tmp_path / "t.mat").read_bytes() + opaque)
    np.testing.assert_array_equal(bandwise.read(tmp_path / "t.mat").values, VALUES)


@pytest.mark.parametrize(
    ("name", "message"), [("s.ProcSpec", "Ocean"), ("s.zip", "Unpack"), ("s.xyz", "Export")]
)
def test_an_archive_that_is_no_workbook_is_named(tmp_path, name, message):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("scan.xml", "<scan/>")
    with pytest.raises(InputError, match=message) as error:
        bandwise.read(tmp_path / name)
    assert "password" not in str(error.value)


def test_a_folder_of_an_unread_format_names_it(tmp_path):
    (tmp_path / "s.jws").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    with pytest.raises(InputError, match=r"JASCO.*Export"):
        bandwise.read(tmp_path)


@pytest.mark.parametrize("names", [{}, {"id": list("uvwxyz")}])
@pytest.mark.parametrize(
    "text", ["labels\n" + "a\nb\n" * 3, "a\nb\n" * 3, "label,fat\n" + "a,1.5\nb,2\n" * 3]
)
def test_labels_without_names_are_in_row_order(tmp_path, names, text):
    pd.DataFrame(VALUES, columns=NM).assign(**names).to_csv(tmp_path / "x.csv", index=False)
    (tmp_path / "y.csv").write_text(text)
    meta = bandwise.read(tmp_path / "x.csv", labels=tmp_path / "y.csv").meta
    assert meta.filter(like="label").iloc[:, 0].tolist() == LABELS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label\na\nb\n\nb\na\nb\n", "5 rows of labels for 6"),
        ("a\n" + "a\nb\n" * 3, "7 rows of labels for 6"),
        ("name,label\n" + "".join(f"s{i},a\n" for i in range(6)), "names none"),
        ("Lab no.,label\n" + "".join(f"{120 - i},a\n" for i in range(6)), "names none"),
        ("sample,label\n" + "".join(f"s{i // 2},a\n" for i in range(6)), "names none"),
    ],
)
def test_labels_are_never_paired_by_a_guess(tmp_path, text, message):
    pd.DataFrame(VALUES, columns=NM).assign(id=list("uvwxyz")).to_csv(tmp_path / "x.csv", index=False)
    (tmp_path / "y.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        bandwise.read(tmp_path / "x.csv", labels=tmp_path / "y.csv")


@pytest.mark.parametrize(
    ("own", "listed"),
    [
        ("007 008 009 010 011 000", "7 8 9 10 11 0"),
        ("7 8 9 10 11 12", "07 08 09 010 011 012"),
        ("7 8 9 10 11 12", "7.0 8.0 9.0 10.0 11.0 12.0"),
        ("7 07 9 10 11 12", "7 07 9 10 11 12"),
        ("U V U V W X", "u v u v w x"),
    ],
)
def test_names_that_are_written_otherwise_are_matched_and_not_paired_in_order(tmp_path, own, listed):
    pd.DataFrame(VALUES, columns=NM).assign(name=own.split()).to_csv(tmp_path / "x.csv", index=False)
    pd.DataFrame({"jar": listed.split(), "label": LABELS})[::-1].to_csv(tmp_path / "y.csv", index=False)
    assert bandwise.read(tmp_path / "x.csv", labels=tmp_path / "y.csv").meta["label"].tolist() == LABELS


def test_a_smaller_matrix_of_spectra_is_not_left_out_in_silence(tmp_path):
    np.savez(tmp_path / "s.npz", train=np.tile(VALUES, (5, 1)), test=VALUES, wavelengths=NM)
    with collect_notes() as notes:
        assert len(bandwise.read(tmp_path / "s.npz")) == 30
    assert "not test" in notes[0]


def test_an_amount_that_equals_a_samples_number_is_no_name(tmp_path):
    pd.DataFrame(VALUES, columns=NM).assign(jar=range(1, 7)).to_csv(tmp_path / "x.csv", index=False)
    fat = ["2.5", "3", "4.1", "5.0", "1.2", "7.7"]
    pd.DataFrame({"fat": fat, "label": LABELS}).to_csv(tmp_path / "y.csv", index=False)
    assert bandwise.read(tmp_path / "x.csv", labels=tmp_path / "y.csv").meta["fat"].tolist() == fat
