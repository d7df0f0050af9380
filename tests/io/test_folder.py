import numpy as np
import pytest

import bandwise
from bandwise import InputError
from bandwise.data import collect_notes

NM = np.arange(1000.0, 1100, 10)


def save(path, positions=NM, title="", values=None):
    """A two-column file whose values are a thousandth of its positions, unless given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([positions, positions / 1000 if values is None else values])
    np.savetxt(path, table, delimiter=",", header=title, comments="")


def test_subfolders_give_labels_and_the_first_column_is_the_axis(tmp_path):
    for name in ("pear/s10.csv", "pear/s2.csv", "apple/s1.txt"):
        save(tmp_path / "scans" / name, NM[::-1] if "2" in name else NM)
    (tmp_path / "README.txt").write_text("Scanned in May.", encoding="utf-8")
    (tmp_path / ".DS_Store").write_bytes(b"\0\1")
    with collect_notes() as notes:
        spectra = bandwise.read(tmp_path)
    assert spectra.meta["label"].tolist() == ["apple", "pear", "pear"]
    assert spectra.place(2) == "scans/pear/s10.csv"
    np.testing.assert_allclose(spectra.values, [NM / 1000] * 3)
    assert len(notes) == 1
    assert "README.txt" in notes[0]


def test_ten_and_eleven_points_combine_on_their_common_range(tmp_path):
    save(tmp_path / "a.csv")
    save(tmp_path / "b.csv", np.linspace(1005, 1100, 11))
    with collect_notes() as notes:
        spectra = bandwise.read(tmp_path)
    assert spectra.axis.values.tolist() == NM[1:].tolist()
    np.testing.assert_allclose(spectra.values, [NM[1:] / 1000] * 2)
    assert "resampled" in notes[0]


def test_wavenumbers_line_up_with_wavelengths(tmp_path):
    save(tmp_path / "a.csv", title="nm,Absorbance")
    save(tmp_path / "b.csv", 1e7 / NM, "cm-1,Absorbance", NM / 1000)
    np.testing.assert_allclose(bandwise.read(tmp_path).values, [NM / 1000] * 2)


def test_axes_with_nothing_in_common_are_refused(tmp_path):
    save(tmp_path / "a.csv")
    save(tmp_path / "b.csv", NM + 500)
    with pytest.raises(InputError, match=r"b\.csv .* shares too little"):
        bandwise.read(tmp_path)


def test_mixed_signals_are_refused_unless_one_is_chosen(tmp_path):
    save(tmp_path / "a.csv", title="nm,Absorbance")
    save(tmp_path / "b.csv", title="nm,Reflectance")
    with pytest.raises(InputError, match=r"absorbance \(a\.csv\) and reflectance \(b\.csv\)"):
        bandwise.read(tmp_path)
    assert bandwise.read(tmp_path, signal="reflectance").meta["file"].tolist() == ["b.csv"]
    save(tmp_path / "b.csv", values=NM / 12)
    with pytest.raises(InputError, match=r"b\.csv are too large"):
        bandwise.read(tmp_path)


def test_percent_and_fractions_meet_as_fractions(tmp_path):
    save(tmp_path / "a.csv", title="nm,%R", values=NM / 20)
    save(tmp_path / "b.csv", title="nm,Reflectance", values=NM / 2000)
    save(tmp_path / "c.csv", values=NM / 20)
    np.testing.assert_allclose(bandwise.read(tmp_path).measured(), [NM / 2000] * 3, rtol=1e-6)


def test_one_scan_saved_twice_counts_once_but_replicates_all_count(tmp_path):
    save(tmp_path / "leaf.csv", title="Wavelength (nm),Absorbance (AU)")
    save(tmp_path / "leaf_r.csv", title="Wavelength (nm),Reflectance (unitless)", values=10 ** -(NM / 1000))
    save(tmp_path / "leaf_i.csv", title="Wavelength (nm),Intensity", values=NM * 40)
    for name in ("stem_a.csv", "stem_r.csv", "root.0", "root.1"):
        save(tmp_path / name, title="nm,Absorbance")
    files = bandwise.read(tmp_path).meta["file"].tolist()
    assert files == ["leaf.csv", "root.0", "root.1", "stem_a.csv", "stem_r.csv"]


def test_a_damaged_file_stops_the_reading_and_is_named(tmp_path):
    save(tmp_path / "a.csv")
    (tmp_path / "b.csv").write_text("nm,A\n900,0.1\n902,oops\n904,0.1\n906,0.1\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"b\.csv, line 3"):
        bandwise.read(tmp_path)


def test_an_empty_or_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no spectrum files"):
        bandwise.read(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        bandwise.read(tmp_path / "nothing")


def test_files_that_look_alike_read_as_they_do_alone(tmp_path):
    rng = np.random.default_rng(0)
    for index, (title, positions) in enumerate(
        [("nm,oil", NM), ("nm,oil", NM), ("nm,fat", NM), ("nm,fat", NM[::-1]), ("nm,fat", NM[::-1]), ("", NM)]
    ):
        save(tmp_path / f"{index}.csv", positions, title, rng.random(10))
    spectra = bandwise.read(tmp_path)
    alone = [bandwise.read(tmp_path / name).values[0] for name in spectra.meta["file"]]
    np.testing.assert_array_equal(spectra.values, alone)
    assert spectra.meta["name"].tolist() == ["oil", "oil", "fat", "fat", "fat", ""]


def test_a_files_own_labels_outrank_its_subfolder(tmp_path):
    for day in ("monday", "tuesday"):
        (tmp_path / day).mkdir()
        (tmp_path / day / "t.csv").write_text("label,900,902\na,0.1,0.2\nb,0.3,0.4\n", encoding="utf-8")
    spectra = bandwise.read(tmp_path)
    assert spectra.meta.iloc[3].to_dict() == {"file": "tuesday/t.csv", "subfolder": "tuesday", "label": "b"}
    assert spectra.place(3) == "tuesday/t.csv, line 3"


def test_a_converted_table_in_the_folder_does_not_double_it(tmp_path):
    save(tmp_path / "a.csv")
    save(tmp_path / "b.csv")
    bandwise.convert(tmp_path, tmp_path / "all.csv")
    assert bandwise.read(tmp_path).meta["file"].tolist() == ["a.csv", "b.csv"]


def test_folders_for_training_and_testing_are_no_labels(tmp_path):
    for name in ("train/apple/1.csv", "train/pear/2.csv", "Test/pear/3.csv"):
        save(tmp_path / name)
    meta = bandwise.read(tmp_path).meta
    assert sorted(zip(meta["set"], meta["label"], strict=True)) == [
        ("Test", "pear"),
        ("train", "apple"),
        ("train", "pear"),
    ]


@pytest.mark.parametrize(
    "text", ["sample,K232,K270\ns1,1.9,0.2\n", 'Notes\n"first thing\nsecond, third\n', "900,902,904,906\n"]
)
def test_lab_sheets_and_notes_are_skipped(tmp_path, text):
    for name in ("a.csv", "b.csv"):
        save(tmp_path / name, np.arange(900.0, 960, 2))
    (tmp_path / "lab.txt").write_text(text, encoding="utf-8")
    with collect_notes() as notes:
        assert bandwise.read(tmp_path).values.shape == (2, 30)
    assert "lab.txt" in notes[0]


@pytest.mark.parametrize("positions", [np.arange(10.0), np.arange(1000.0, 1003), np.linspace(1, 2, 11)])
def test_the_first_of_two_bare_columns_is_the_axis_however_short(tmp_path, positions):
    save(tmp_path / "a.csv", positions, values=positions[::-1] * 0.37)
    assert bandwise.read(tmp_path).axis.values.tolist() == positions.tolist()


def test_columns_of_several_files_match_in_any_letter_case(tmp_path):
    for name, title in (("a.csv", "id"), ("b.csv", "lot"), ("c.csv", "ID")):
        (tmp_path / name).write_text(f"{title},900nm,902nm\n7,0.1,0.2\n", encoding="utf-8")
    meta = bandwise.read(tmp_path).meta
    assert (meta["id"].tolist(), meta["lot"].tolist()) == (["7", "", "7"], ["", "7", ""])


LONG_NM = np.arange(900.0, 1000, 2)


@pytest.mark.parametrize("title", ["", "Wavelength (nm),Reflectance"])
@pytest.mark.parametrize("name", ["a/s0.csv", "b/s5.csv"])
@pytest.mark.parametrize("share", [0, 0.005, 0.02, 0.33, 0.5, 0.91, 0.96])
def test_a_half_copied_file_crops_no_other_and_costs_one_row(tmp_path, share, name, title):
    for index in range(6):
        save(tmp_path / "ab"[index % 2] / f"s{index}.csv", LONG_NM, title)
    whole, content = bandwise.read(tmp_path), (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=name[2:]):
        bandwise.read(tmp_path)
    spectra = bandwise.read(tmp_path, expect=whole.axis, keep_damaged=True)
    assert list(spectra.unread) == [name]
    assert spectra.meta.equals(whole.meta)
    damaged = (spectra.meta["file"] == name).to_numpy()
    np.testing.assert_array_equal(spectra.values, np.where(damaged[:, None], np.nan, whole.values))


def test_a_short_file_is_found_among_axes_that_all_differ(tmp_path):
    for index in range(6):
        save(tmp_path / f"s{index}.csv", LONG_NM[: 20 if index == 3 else None] + index / 10)
    with pytest.raises(InputError, match=r"s3\.csv has 20 bands"):
        bandwise.read(tmp_path)


def test_an_unreadable_file_makes_way_for_its_export(tmp_path):
    for name in ("a.csv", "b.spc.csv"):
        save(tmp_path / name)
    (tmp_path / "a.srs").write_bytes(b"Spectral Exte File" + bytes(99))
    (tmp_path / "b.spc").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    assert bandwise.read(tmp_path).meta["file"].tolist() == ["a.csv", "b.spc.csv"]


@pytest.mark.parametrize(
    ("signal", "name"), [("absorbance", "s_a.csv"), ("reflectance", "s_r.csv"), ("counts", "s_i.csv")]
)
def test_the_models_own_signal_is_taken(tmp_path, signal, name):
    save(tmp_path / "s_a.csv", title="nm,Absorbance")
    save(tmp_path / "s_r.csv", title="nm,Reflectance", values=10 ** -(NM / 1000))
    save(tmp_path / "s_i.csv", title="nm,Counts", values=NM * 40)
    spectra = bandwise.read(tmp_path, prefer=signal)
    assert (spectra.signal, spectra.meta["file"].tolist()) == (signal, [name])


def test_raman_spectra_do_not_join_absorbances(tmp_path):
    save(tmp_path / "a.csv", title="cm-1,Absorbance")
    save(tmp_path / "b.csv", title="Raman shift (cm-1),Intensity")
    with pytest.raises(InputError, match=r"mixes absorbance.*Raman"):
        bandwise.read(tmp_path)


def test_each_file_keeps_its_own_date(tmp_path):
    for day in (1, 2, 3):
        save(
            tmp_path / f"{day}.csv", title=f"Date: 2024-05-0{day}\nGain: 1\nLamp: on\nMode: 2\nnm,Absorbance"
        )
    assert bandwise.read(tmp_path).meta["date"].tolist() == ["2024-05-01", "2024-05-02", "2024-05-03"]
