"""Long tables, against the wide tables that pandas melted them from."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bandwise
from bandwise import Axis, InputError
from bandwise.data import collect_notes
from bandwise.io import is_capture_sheet

KEYS = ["sample", "scan", "label", "fat"]


def wide_and_long(spectra=4, bands=6, value="value"):
    positions = 900 + 2.5 * np.arange(bands)
    wide = pd.DataFrame(
        np.random.default_rng(0).uniform(0.1, 0.9, (spectra, bands)).round(4), columns=positions
    )
    rows = np.arange(spectra)
    wide[KEYS] = np.array(
        [1001 + rows // 2, rows % 2, np.where(rows < 2, "a", "b, c"), rows // 2 + 0.5], str
    ).T
    long = wide.melt(KEYS, var_name="wavelength", value_name=value)
    return wide, long.sort_values(KEYS[:2], kind="stable", ignore_index=True)


@settings(max_examples=150)
@given(
    spectra=st.sampled_from([2, 3, 30]),
    bands=st.sampled_from([3, 4, 40]),
    order=st.sampled_from(["sample", "wavelength", "shuffled"]),
    columns=st.permutations(range(6)),
    value=st.sampled_from(["value", "Absorbance (AU)", "y", "medida"]),
    form=st.sampled_from([{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}]),
    index=st.booleans(),
)
def test_a_melted_table_reads_as_the_wide_one(read_text, spectra, bands, order, columns, value, form, index):
    wide, long = wide_and_long(spectra, bands, value)
    long = (
        long.sample(frac=1, random_state=0) if order == "shuffled" else long.sort_values(order, kind="stable")
    )
    read = read_text(long.iloc[:, columns].to_csv(index=index, **form))
    rows = read.meta.sort_values(KEYS[:2]).index
    assert read.meta.loc[rows, KEYS].to_numpy().tolist() == wide[KEYS].to_numpy().tolist()
    np.testing.assert_array_equal(read.values[rows], wide.iloc[:, :bands])
    assert read.axis == Axis(900 + 2.5 * np.arange(bands), "nm")
    assert (read.signal, len(read.meta.columns)) == ("absorbance" if "AU" in value else None, 4)


def test_band_names_under_the_title_that_pandas_gives():
    wide = pd.DataFrame({"id": ["a", "b"], "4004cm-1": [0.1, 0.2], "4000cm-1": [0.3, 0.4]})
    spectra = bandwise.read(wide.melt("id"))
    assert (spectra.values.tolist(), spectra.axis) == ([[0.3, 0.1], [0.4, 0.2]], Axis([4000, 4004], "cm-1"))


@pytest.mark.parametrize("row", ["{number},{name},{nm},{value}", "{name},{nm},{value},"])
def test_rows_with_one_more_cell_than_the_header(read_text, row):
    cells = [("a", 900, 0.1), ("a", 902, 0.2), ("b", 900, 0.3), ("b", 902, 0.4)]
    lines = [
        row.format(number=i, name=name, nm=nm, value=value) for i, (name, nm, value) in enumerate(cells, 1)
    ]
    spectra = read_text("\n".join(["id,nm,value", *lines]))
    assert (spectra.values.tolist(), spectra.meta.to_dict("list")) == (
        [[0.1, 0.2], [0.3, 0.4]],
        {"id": ["a", "b"]},
    )


def test_a_missing_row_is_a_gap_and_other_changing_columns_are_named(read_text):
    wide, long = wide_and_long(value="Reflectance")
    with collect_notes() as notes:
        spectra = read_text("Oils\n\n" + long.assign(sd=long["Reflectance"] / 9).drop(7).to_csv(index=False))
    wide.iloc[1, 1] = np.nan
    np.testing.assert_array_equal(spectra.values, wide.iloc[:, :6])
    assert "from line 10 have no row" in notes[0]
    assert "sd left out" in notes[1]
    assert spectra.place(1) == "line 10"


def test_signal_chooses_among_columns_of_values(read_text):
    wide, long = wide_and_long(value="Reflectance")
    text = long.assign(Absorbance=1 - long["Reflectance"]).to_csv(index=False)
    with pytest.raises(InputError, match=r"Reflectance, Absorbance could each.*signal="):
        read_text(text)
    np.testing.assert_array_equal(read_text(text, signal="reflectance").values, wide.iloc[:, :6])


def changed(column, row, cell):
    long = wide_and_long()[1].astype(object)
    long.loc[row, column] = cell
    return long


LONG = wide_and_long(value="raw")[1]


@pytest.mark.parametrize(
    ("long", "message"),
    [
        (LONG.drop(columns="scan"), "line 8: the band at 900 comes again.*names each scan"),
        (LONG.assign(smooth=LONG["raw"] / 2), "raw, smooth could each hold the values"),
        (LONG.rename(columns={"fat": "absorbance"}), "'absorbance' is the same at every band"),
        (LONG.drop(columns="raw"), "no column seems to hold the values"),
        (LONG.assign(wavelength=LONG["wavelength"] + LONG["scan"].astype(int)), "different axes"),
        (changed("label", 3, "z"), "from line 5 has only 1 of the 6 bands"),
        (changed("wavelength", 3, "9O7"), "line 5, column 5: '9O7' is no band position"),
        (changed("wavelength", 3, "907.5cm-1"), "line 5, column 5"),
        (changed("value", 3, "high"), "line 5, column 6.*'high' is not a number"),
    ],
)
def test_what_would_need_a_guess_is_refused(read_text, long, message):
    with pytest.raises(InputError, match=message):
        read_text(long.to_csv(index=False))


def test_two_spectra_on_interleaved_axes_are_not_merged(read_text):
    rows = "".join(
        f"{name},{first + 2 * band},0.{band}\n" for name, first in ((1, 900), (2, 901)) for band in range(20)
    )
    with pytest.raises(InputError, match="only 20 of the 40 bands"):
        read_text("sample,nm,value\n" + rows)


def test_a_wide_table_may_have_a_column_of_laser_wavelengths(read_text):
    rows = "".join(f"s{row},{(532, 785)[row % 2]},0.1,0.2,0.{row}\n" for row in range(8))
    assert read_text("id,wavelength,X900,X902,X904\n" + rows).values.shape == (8, 3)


def test_a_long_table_with_file_names_is_no_capture_sheet(tmp_path):
    LONG.rename(columns={"sample": "file"}).to_csv(tmp_path / "t.csv", index=False)
    assert not is_capture_sheet(tmp_path / "t.csv")


def test_nor_is_a_large_one_whose_start_holds_a_single_band(tmp_path):
    names = [f"a kernel with a long name {number:05}.csv" for number in range(8000)]
    wide = pd.DataFrame({"file": names, "900nm": 0.1, "902nm": np.linspace(0, 1, 8000)})
    wide.melt("file").to_csv(tmp_path / "t.csv", index=False)
    assert not is_capture_sheet(tmp_path / "t.csv")


def stacked(header, positions, row):
    cells = ((name, at, nm) for name in "ab" for at, nm in enumerate(positions))
    return "\n".join([header, *(row.format(name=name, at=at + 10, nm=nm) for name, at, nm in cells)])


def test_a_row_of_units_gives_the_unit_and_the_signal(read_text):
    spectra = read_text(stacked("Name,Wavelength,Value\n,um,%R", [9, 9.1, 9.2], "{name},{nm},1.{at}"))
    assert (spectra.axis, spectra.signal, spectra.percent) == (
        Axis([9000, 9100, 9200], "nm"),
        "reflectance",
        True,
    )
    assert (
        read_text(stacked("Name,Wavelength,Value\n,cm-1,", [1900, 1910], "{name},{nm},{at}")).axis.unit == ""
    )


def test_overlapping_detectors_keep_their_order(read_text):
    positions = [*range(800, 1010, 10), *range(975, 1200, 10)]
    spectra = read_text(stacked("sample,nm,value", positions, "{name},{nm},{at}"))
    assert spectra.axis.values.tolist() == positions
    assert np.all(np.diff(spectra.values) == 1)


def test_a_count_of_scans_is_not_taken_for_the_values(read_text):
    long = wide_and_long(value="mean")[1]
    with pytest.raises(InputError, match="mean, count could each"):
        read_text(long.assign(count=np.arange(len(long)) * 3 + 200).to_csv(index=False))


@pytest.mark.parametrize("names", [["oil"] * 20, ["VIS"] * 10 + ["NIR"] * 10])
def test_names_beside_one_axis_leave_the_spectra_in_columns(read_text, names):
    rows = "".join(f"{name},{900 + 2 * at},0.1{at},0.2{at},0.3{at}\n" for at, name in enumerate(names))
    assert read_text("Sample,Wavelength,rep1,rep2,rep3\n" + rows).values.shape == (3, 20)


def test_a_wide_table_of_numbered_bands_may_have_a_column_called_wl(read_text):
    rows = "".join(f"s{row},{row % 3},0.1,0.2,0.3,0.{row}\n" for row in range(12))
    assert read_text("id,WL (%),band1,band2,band3,band4\n" + rows).values.shape == (12, 4)
