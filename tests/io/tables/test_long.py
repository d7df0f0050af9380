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
    spectra=st.sampled_from([1, 2, 3, 30]),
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
    with pytest.raises(InputError, match=r"Reflectance, Absorbance could each.*--signal"):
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
        (changed("label", 3, "A"), "from line 5 has only 1 of the 6 bands"),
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
