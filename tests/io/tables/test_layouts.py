"""Finding the bands, whichever way the spectra lie."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bandwise
from bandwise import Axis, InputError
from bandwise.data import collect_notes


def csv(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def noise(*shape):
    return np.random.default_rng(0).uniform(0.1, 0.9, shape).round(4)


@pytest.mark.parametrize(
    ("form", "unit"),
    [
        ("{}", ""),
        ("{}nm", "nm"),
        ("{} (NM)", "nm"),
        ("nm_{}", "nm"),
        ("{}cm-1", "cm-1"),
        ("{} cm⁻¹", "cm-1"),
        ("{} 1/cm", "cm-1"),
        ("X{}", ""),
        ("band{}", ""),
        ("spectrum_{}", ""),
        ("Band 7 ({} nm)", "nm"),
    ],
)
def test_band_headers(read_text, form, unit):
    header = [form.format(position) for position in (1450, 1450.5, 1451)]
    spectra = read_text(csv(["rep1", "rep2", *header, "ratio"], [1, 2, 0.1, 0.2, 0.3, 7]))
    assert spectra.axis == Axis([1450, 1450.5, 1451], unit)
    assert spectra.meta.to_dict("list") == {"rep1": ["1"], "rep2": ["2"], "ratio": ["7"]}


def test_a_numeric_column_beside_the_bands_is_no_band(read_text):
    spectra = read_text("1000,1002,1004,ratio\n0.1,0.2,0.3,1.5\n0.2,0.3,0.4,1.6\n")
    assert spectra.axis.values.tolist() == [1000, 1002, 1004]
    bands = range(1000, 1040, 2)
    spectra = read_text(
        csv(["year", "moisture", *bands, 2019], *([2001 + i, 12.5, *noise(20), 3] for i in range(5)))
    )
    assert spectra.axis.values.tolist() == list(bands)
    assert list(spectra.meta) == ["year", "moisture", "2019"]


def test_micrometres_become_nanometres(read_text):
    assert read_text("a,1.1um,1.2µm\nx,0.5,0.6\n").axis == Axis([1100, 1200], "nm")
    assert read_text("a,1.1,1.25,1.7\nx,0.5,0.6,0.2\n", unit="um").axis == Axis([1100, 1250, 1700], "nm")


@pytest.mark.parametrize("in_columns", [False, True])
def test_an_off_centre_peak_lands_on_one_wavenumber_in_both_directions(read_text, in_columns):
    positions = np.arange(1000, 1100, 4)
    table = np.array([positions, np.exp(-(((positions - 1020) / 8) ** 2))])
    for saved in (table, table[:, ::-1]):
        spectra = read_text(csv(*(saved.T if in_columns else saved)))
        assert spectra.axis.values[spectra.values[0].argmax()] == 1020


def test_overlapping_detectors_keep_their_order_and_shuffled_bands_are_sorted(read_text):
    overlapping = [*range(900, 1010, 5), *range(998, 1100, 5)]
    assert read_text(csv(overlapping, noise(len(overlapping)))).axis.values.tolist() == overlapping
    alphabetical = sorted(range(960, 1040, 4), key=str)
    spectra = read_text(csv(alphabetical, np.array(alphabetical) / 1e4))
    np.testing.assert_allclose(spectra.values[0] * 1e4, spectra.axis.values)
    assert spectra.axis.values.tolist() == sorted(alphabetical)


@settings(max_examples=80)
@given(
    bands=st.lists(st.integers(1, 2500), min_size=1, max_size=5, unique=True),
    rows=st.sampled_from([1, 2, 30]),
    scale=st.sampled_from([1, 3000]),
    ids=st.booleans(),
)
def test_a_model_finds_its_few_bands_in_any_order(read_text, bands, rows, scale, ids):
    values = np.sort(noise(rows, len(bands)) * scale, axis=0)
    table = pd.DataFrame(values, columns=bands)
    spectra = read_text(table.to_csv(index=ids), expect=Axis(sorted(bands)))
    assert spectra.axis.values.tolist() == sorted(bands)
    np.testing.assert_array_equal(spectra.values, values[:, np.argsort(bands)])


@pytest.mark.parametrize("bands", [(970, 1450), (1450, 970, 1203.5), (3, 17, 200, 411), ("970nm",)])
def test_a_few_uneven_bands_read_without_a_model(read_text, bands):
    spectra = read_text(csv(["variety", *bands], *(["a", *row] for row in noise(6, len(bands)))))
    assert spectra.values.shape == (6, len(bands))


@pytest.mark.parametrize("title", ["", "id", "Wavelength", "muestra"])
@pytest.mark.parametrize("first_id", [0, 1, 1001])
def test_numbered_samples_are_not_taken_for_the_axis(read_text, title, first_id):
    text = csv([title, *range(1100, 1140, 2)], *([first_id + i, *row] for i, row in enumerate(noise(30, 20))))
    ambiguous = first_id > 1 and title == "Wavelength"
    if ambiguous:
        with pytest.raises(InputError, match=r"line 1 and column 1.*layout="):
            read_text(text)
    assert read_text(text, layout="rows" if ambiguous else None).values.shape == (30, 20)


@pytest.mark.parametrize("names", [("S1", "S2", "S3"), (1, 2, 3), (2019, 2020, 2021), ("a", "a", "b")])
@pytest.mark.parametrize("title", ["Wavelength (nm)", "nm", ""])
def test_spectra_in_columns(read_text, title, names):
    values = noise(120, 3)
    text = csv([title, *names], *([900 + 2 * i, *row] for i, row in enumerate(values)))
    spectra = read_text(text)
    np.testing.assert_array_equal(spectra.values, values.T)
    assert spectra.axis.unit == ("nm" if title else "")
    assert spectra.meta["name"].tolist() == list(map(str, names))
    assert spectra.place(1) == "column 3"


def test_several_header_rows_over_columns_become_columns(read_text):
    header = [["Sample:", *np.repeat(range(6), 2)], ["Wavenumbers", *["Greece"] * 6, *["Italy"] * 6]]
    spectra = read_text("Oils\n" + csv(*header, *([800 + 2 * i, *row] for i, row in enumerate(noise(9, 12)))))
    assert spectra.meta.iloc[-1].to_dict() == {"Sample": "5", "label": "Italy"}
    assert spectra.axis.unit == "cm-1"


def test_band_names_down_the_first_column(read_text):
    spectra = read_text("name,s1,s2\nlabel,a,b\n900nm,0.1,0.2\n902nm,0.3,0.4\n904nm,0.5,0.6\n")
    assert spectra.values.tolist() == [[0.1, 0.3, 0.5], [0.2, 0.4, 0.6]]
    assert spectra.meta.to_dict("list") == {"name": ["s1", "s2"], "label": ["a", "b"]}


def test_pairs_of_axis_and_values(read_text):
    text = (
        "oil,,water,\n"
        + "Wavelength (nm),Abs," * 2
        + "\n"
        + csv(*([x, 0.1, x, 0.2] for x in (904, 902, 900)))
    )
    spectra = read_text(text)
    assert spectra.values.tolist() == [[0.1] * 3, [0.2] * 3]
    assert (spectra.signal, spectra.meta["name"].tolist()) == ("absorbance", ["oil", "water"])
    with pytest.raises(InputError, match="different band positions"):
        read_text(text.replace("0.1,902", "0.1,903"))


def test_of_one_scans_columns_the_result_is_read(read_text):
    text = (
        "Start (nm):,900,,End (nm):,1700\nCoefficients:,1794.3,-0.92,-0.0002\n***Scan Data***\n"
        "Wavelength (nm),Absorbance (AU),Reference Signal (unitless),Sample Signal (unitless)\n"
        "901.8,0.24,87304,49577\n905.7,0.25,94591,54032\n909.6,0.26,102507,58187\n"
    )
    spectra = read_text(text)
    assert (spectra.values.tolist(), spectra.signal) == ([[0.24, 0.25, 0.26]], "absorbance")
    assert read_text(text, signal="counts").values.tolist() == [[49577, 54032, 58187]]
    with pytest.raises(InputError, match="holds absorbance, not reflectance"):
        read_text(text, signal="reflectance")


def test_percent_is_recorded_and_not_applied(read_text):
    spectra = read_text("cm-1;%T\n4000,0;98,5\n3999,0;97,5\n3998,0;50,0\n")
    assert (spectra.signal, spectra.percent, spectra.values[0, 0]) == ("transmittance", True, 50)


def test_a_blank_last_header_is_a_band_only_if_it_continues_the_spectra(read_text):
    smooth = 1 + np.sin(np.arange(21) / 9) + noise(8, 1)
    with collect_notes() as notes:
        assert read_text(csv([*range(740, 760), " "], *smooth)).axis.values[-1] == 760
    assert "column 21 has no header" in notes[0]
    smooth[:, -1] = 12
    assert read_text(csv([*range(740, 760), " "], *smooth)).axis.values[-1] == 759


def test_a_second_row_of_positions_is_no_spectrum(read_text):
    nm = np.arange(1100, 1200, 10)
    rows = [["a", *row] for row in noise(3, 10)]
    assert len(read_text(csv(["nm", *nm], ["cm-1", *(1e7 / nm).round()], *rows))) == 3
    spectra = read_text(csv(["band", *range(1, 11)], ["nm", *nm], *rows))
    assert (len(spectra), spectra.axis) == (3, Axis(nm, "nm"))


def test_row_names_as_r_writes_them(read_text):
    spectra = read_text('"label" "X900" "X902"\n"1" "a b" 0.1 0.2\n"2" "c" 0.3 0.4\n')
    assert spectra.values.tolist() == [[0.1, 0.2], [0.3, 0.4]]
    assert spectra.meta["label"].tolist() == ["a b", "c"]


def test_of_several_sets_of_bands_the_first_is_read(read_text):
    header = [f"{kind}_{x}.0" for kind in ("spectrum", "wr_raw", "sample_raw") for x in range(740, 745)]
    spectra = read_text(csv(["id", *header], ["int", *["float"] * 15], [1, *range(15)]))
    assert (spectra.values.tolist(), list(spectra.meta)) == ([[0, 1, 2, 3, 4]], ["id"])


def test_stacked_tables_are_named_and_can_be_chosen(read_text):
    text = csv(["Leek", *range(400, 420, 2)], *(["L", *row] for row in noise(4, 10)))
    text += csv(["Apple", *range(430, 454, 4)], *(["A", *row] for row in noise(3, 6)))
    with pytest.raises(InputError, match=r"2 tables.*stacked.*line 6.*sheet="):
        read_text(text)
    assert read_text(text, sheet="1").values.shape == (4, 10)
    assert read_text(text, sheet="2").values.shape == (3, 6)


@pytest.mark.parametrize("scale", [1, 100, 30_000])
@pytest.mark.parametrize("shape", [noise(40), np.linspace(0.2, 0.7, 40) ** 2])
@pytest.mark.parametrize("label", [[], ["a"]])
def test_a_first_spectrum_is_never_taken_for_the_header(read_text, scale, shape, label):
    text = csv(*([*label, *(scale * shape * factor).round(4)] for factor in (1, 1.05, 0.97, 1.1, 1.02)))
    with pytest.raises(InputError, match="layout='rows'"):
        read_text(text)
    assert read_text(text, layout="rows").values.shape == (5, 40)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,fat,protein\n1,3.1,20.5\n2,3.3,21.0\n3,3.0,19.5\n4,2.9,20.0\n", "no row or column gives band"),
        ("label,900nm,902nm,900nm\na,1,2,3\n", "900nm heads columns 2, 4"),
        ("nm,a\n900,0.1\n902,0.2\n9O4,0.3\n906,0.2\n908,0.1\n", "line 4, column 1: '9O4'"),
        ("nm,a\n9OO,0.11\n902,0.12\n904,0.3\n906,0.2\n", "line 2, column 1: '9OO'"),
        ("nm,a\n900,0.1\n902,0.2\n904,0.3\n900,0.2\n902,0.1\n904,0.1\n", "line 5: 900 comes again"),
        ("signal,900nm,902nm\nabsorbance,1,2\nreflectance,1,2\n", "mixes absorbance, reflectance"),
    ],
)
def test_refusals_name_the_cause(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


@pytest.mark.parametrize("kind", ["category", "Int64"])
def test_whole_labels_of_a_data_frame_stay_whole_beside_a_gap(kind):
    frame = pd.DataFrame(np.random.default_rng(0).random((3, 20)), columns=np.arange(1000, 1200, 10))
    frame.insert(0, "label", pd.Series([1, None, 2], dtype=object).astype(kind))
    assert bandwise.read(frame).meta["label"].tolist() == ["1", "", "2"]


def test_a_data_frame_reads_as_its_file_does(read_text, make_table):
    table = make_table()
    with pytest.raises(InputError, match="is empty"):
        bandwise.read(table[:0])
    for frame in (table, table.iloc[:, :5], table.set_index("sample"), table.astype(str)):
        saved, given = read_text(frame.to_csv(index=frame.index.name is not None)), bandwise.read(frame)
        np.testing.assert_array_equal(given.values, saved.values)
        assert (given.axis, given.meta.to_dict()) == (saved.axis, saved.meta.to_dict())


SCAN = [(400 + 2 * band, round(value, 4)) for band, value in enumerate(noise(20).tolist())]
EXPORTS = {
    "units under titles": (
        "Averaging: 5\nWave;Sample;Dark;Reference;Absorbance\n[nm];[counts];[counts];[counts];[A.U]\n\n",
        "{x};1000;10;2000;{y}\n",
        "",
        "absorbance",
    ),
    "declared units": (
        "TITLE,oil\nXUNITS,NANOMETERS\nYUNITS,ABSORBANCE\nXYDATA\n",
        "{x},{y}\n",
        "[End]",
        "absorbance",
    ),
    "borrowed labels": ("##TITLE=oil\n##XUNITS=NM\n##YUNITS=Abs\n", "{x}\t{y}\n", "", "absorbance"),
    "comment header": ("# oil\n# nm reflectance\n", "{x} {y}\n", "", "reflectance"),
    "pixel numbers": ("Pixel,Wavelength,Counts\n", "{i},{x},{y}\n", "", "counts"),
    "both axes": ("nm,cm-1,oil\n", "{x},{reciprocal},{y}\n", "", None),
    "axis last": ("oil,Wavelength\n", "{y},{x}\n", "", None),
    "remarks": ("nm,oil,remark\n", "{x},{y},checked\n", "", None),
}


@pytest.mark.parametrize(("head", "row", "foot", "signal"), EXPORTS.values(), ids=EXPORTS)
def test_single_scans_as_programs_export_them(read_text, head, row, foot, signal):
    rows = "".join(row.format(i=i, x=x, y=y, reciprocal=1e7 / x) for i, (x, y) in enumerate(SCAN))
    spectra = read_text(head + rows + foot)
    assert list(zip(spectra.axis.values, *spectra.values, strict=True)) == SCAN
    assert (spectra.axis.unit, spectra.signal) == ("nm", signal)


def test_a_size_in_a_name_is_no_band(read_text):
    assert len(read_text(csv(["A420nm", "A520nm", "A620nm", *range(900, 940, 2)], noise(23))).axis) == 20
    assert read_text("mesh_500um,OD 600nm,900,902,904\n1,2,0.1,0.2,0.3\n").axis == Axis([900, 902, 904])
    assert len(read_text(csv(["Wavelength", "Au_20nm", "Au_40nm"], *([x, y, y] for x, y in SCAN)))) == 2


def test_a_total_that_is_none_is_read_with_a_note(read_text):
    with collect_notes() as notes:
        spectra = read_text(csv(["id", 900, 902], *[["a", 1, 2]] * 3, ["Total", 9, 9]))
    assert len(spectra) == 4
    assert "line 5 does not sum up" in notes[0]


def test_a_mean_column_is_left_out_only_if_it_is_the_mean(read_text):
    for share, count in ((2, 2), (5, 3)):
        assert (
            len(read_text(csv(["nm", "a", "b", "Mean"], *([x, y, 3 * y, share * y] for x, y in SCAN))))
            == count
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Digital Resolution:,228\nnm,Absorbance\n" + csv(*SCAN), "20 bands, but line 1 says 228"),
        ("label,900,902,fat\na,0.1,0.2,12\nb,0.2,12\n", "line 3 has 3 cells"),
        ("900,902,,906,908,910\n" + "1,2,3,4,5,6\n" * 3 + "1,2,3,4,5,6,7\n", "line 5 has 7 cells"),
        ("label,900,902\na,error,error\nb,0.1,0.2\n", "line 2, column 2"),
        ("900,0.1\n902,oops\n904,0.1\n906,0.1\n908,0.2\n", "line 2, column 2"),
        (csv(*([x, 30_000, 9_000, y] for x, y in SCAN)), "columns 2, 3, 4 have no names"),
    ],
)
def test_nothing_is_shifted_or_dropped_in_silence(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


@pytest.mark.parametrize(
    "names",
    [
        ["blue {}nm", "green {}nm", "red {}nm", "red {}nm"],
        ["F1_{}nm", "F2_{}nm", "F3_{}nm", "F4_{}nm"],
        ["A_{}", "B_{}", "C_{}", "D_{}"],
        ["Band 9 ({})", "Band 10 ({})", "Band 11 ({})", "Band 12 ({})"],
        ["d1_{}"] * 4,
        ["log(1/R) {}"] * 4,
    ],
)
def test_bands_with_names_of_their_own(read_text, names):
    bands, values = [475, 560, 668, 717], noise(5, 4)
    spectra = read_text(csv(["label", *map(str.format, names, bands)], *(["a", *row] for row in values)))
    assert spectra.axis.values.tolist() == bands
    np.testing.assert_array_equal(spectra.values, values)


@pytest.mark.parametrize(
    ("before", "bands", "after"),
    [
        ([2019, 2020], range(900, 940, 2), []),
        ([], [1000, 1002, 1004], [2021]),
        (["K232", "K268", "K270", "K274"], [970, 1200, 1450], []),
        ([], [*range(900, 940, 2), 1450], []),
    ],
)
def test_columns_that_only_look_like_bands_are_named(read_text, before, bands, after):
    rows = (["a", *[12.5] * len(before), *row, *[12.5] * len(after)] for row in noise(6, len(bands)))
    with collect_notes() as notes:
        spectra = read_text(csv(["label", *before, *bands, *after], *rows))
    assert spectra.axis.values.tolist() == list(bands)
    assert [str([*before, *after][0]) in text for text in notes] == [True] * bool(before or after)


def test_a_few_bands_of_counts_beside_a_column_of_labels(read_text):
    rows = [["ab"[i % 2], 1500 + i, 1600 + i, 1700 + i] for i in range(6)]
    assert read_text(csv(["cultivar", 970, 1200, 1450], *rows)).values.shape == (6, 3)


@pytest.mark.parametrize(
    "below",
    [
        [["label", *range(1, 11)]],
        [["FWHM (nm)", *[5.5] * 10]],
        [["d", *["c"] * 10], ["class", *[""] * 10]],
    ],
)
def test_rows_that_describe_the_columns_are_no_spectra(read_text, below):
    spectra = read_text(csv(["label", *range(900, 920, 2)], *below, *(["a", *row] for row in noise(4, 10))))
    np.testing.assert_array_equal(spectra.values, noise(4, 10))


def test_rows_of_extremes_are_left_out(read_text):
    values = noise(5, 4)
    rows = [*(["a", *row] for row in values), ["Min", *values.min(axis=0)], ["Max", *values.max(axis=0)]]
    assert len(read_text(csv(["id", 900, 902, 904, 906], *rows))) == 5


def test_grouped_thousands_in_the_header(read_text):
    assert read_text("a;1.000;1.002;1.004\nx;0,5;0,6;0,7\n").axis.values.tolist() == [1000, 1002, 1004]
    assert read_text("a;900.125;902.125;904.125\nx;0,5;0,6;0,7\n").axis.values[0] == 900.125
    assert read_text("nm;a\n900.125;0,5\n902.125;0,6\n904.125;0,7\n").axis.values[0] == 900.125
    with pytest.raises(InputError, match="lost its decimal mark"):
        read_text("label;998.125;1.000.125;1.002.125\nx;0,5;0,6;0,7\n")


def test_lines_saved_as_one_cell_each(read_text):
    assert read_text('"label,900,902";\n"a,0.1,0.2";\n"b,0.3,0.4";\n').values.tolist() == [
        [0.1, 0.2],
        [0.3, 0.4],
    ]


def test_tables_without_positions(read_text):
    values = (np.sin(np.arange(20) / 9) + noise(12, 1)).round(4)
    text = csv(*([1001 + i, *row] for i, row in enumerate(values)))
    with pytest.raises(InputError, match="layout='rows'"):
        read_text(text)
    np.testing.assert_array_equal(read_text(text, layout="rows").values, values)
    np.testing.assert_array_equal(read_text(csv(*noise(20, 3)), layout="columns").values, noise(20, 3).T)


def test_spectra_in_columns_as_pandas_and_numpy_hold_them(read_text):
    frame = pd.DataFrame(noise(20, 4), index=np.arange(900, 940, 2))
    np.testing.assert_array_equal(bandwise.read(frame).values, noise(20, 4).T)
    coded = read_text("0,1,1,2,2\n" + frame.to_csv(header=False))
    assert (len(coded.axis), coded.meta["name"].tolist()) == (20, list("1122"))
    frame.columns = pd.MultiIndex.from_arrays([list("aabb"), list("wxyz")], names=["label", "sample"])
    spectra = read_text(frame.rename_axis("nm").to_csv())
    assert spectra.meta.to_dict("list") == {"label": list("aabb"), "sample": list("wxyz")}


def test_only_columns_about_the_bands_or_one_scan_are_left_out(read_text):
    for names, count in ((["trans", "refined", "raw"], 3), (["FWHM", "Energy (eV)", "oil"], 1)):
        assert len(read_text(csv(["nm", *names], *([x, y, y, y] for x, y in SCAN)))) == count


def test_a_western_code_page_wins_a_close_call(read_text):
    spectra = read_text("label;900;902\nPêche;0,1;0,2\nPomme;0,3;0,4\n", "cp1252")
    assert spectra.meta["label"][0] == "Pêche"


@pytest.mark.parametrize(("even", "unit"), [("cm-1", "nm"), ("nm", "")])
def test_two_axes_whose_titles_contradict_themselves(read_text, even, unit):
    nm = 1e7 / np.arange(4000, 7000, 100) if even == "cm-1" else np.arange(1100, 2600, 50)
    axes = [["Wavenumber (nm)", *nm.round(2)], ["Wavelength (cm-1)", *(1e7 / nm).round()]]
    spectra = read_text(csv(*axes, *(["a", *row] for row in noise(3, 30))))
    assert (len(spectra), spectra.axis) == (3, Axis(np.sort(nm.round(2)), unit))


def test_numbered_samples_are_not_taken_for_a_models_numbered_bands(read_text):
    values = np.random.default_rng(0).uniform(size=(40, 20)).round(4)
    table = pd.DataFrame(values, [f"s{row}" for row in range(40)], range(1, 21))
    spectra = read_text(table.to_csv(index_label="sample"), expect=Axis.numbered(20))
    np.testing.assert_allclose(spectra.values, values, rtol=1e-6)
