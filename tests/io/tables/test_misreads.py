"""Tables that invite a wrong reading: names like positions, a scan's channels, remarks, damaged positions."""

import numpy as np
import pandas as pd
import pytest

from bandwise import InputError

NM = np.arange(900.0, 980, 2)
RANDOM = np.random.default_rng(0)
DARK = 1000 + RANDOM.normal(0, 5, 40)
WHITE = 30_000 + 9000 * np.sin(NM / 20)
RATIO = 0.4 + 0.1 * np.cos(NM / 9)
SAMPLE = DARK + RATIO * (WHITE - DARK)


def smooth(count):
    return RATIO + RANDOM.normal(0, 0.05, (count, 1)) + RANDOM.normal(0, 0.001, (count, 40))


def columns(titles, *values):
    return pd.DataFrame(np.transpose([NM, *values])).to_csv(index=False, header=titles or False)


@pytest.mark.parametrize("corner", ["Wavelength (nm)", "nm", "sample", ""])
@pytest.mark.parametrize(
    "bands", [range(740, 780), range(1100, 1180, 2), [f"{900 + i}nm" for i in range(40)]]
)
@pytest.mark.parametrize(
    "names",
    [
        [f"P{i}" for i in range(1, 32) if i != 7],
        [f"S{i}" for i in range(101, 140) if i % 5],
        [f"B{i}" for i in range(100, 400, 10)],
        [f"lot {i}" for i in (1, 2, 4, 9, 15, 16, 22)],
        [i for i in range(1, 32) if i != 7],
        [2, 5, 9, 11, 20, 23, 31],
    ],
)
def test_sample_names_are_never_the_axis(read_text, corner, bands, names):
    values = smooth(len(names))
    spectra = read_text(pd.DataFrame(values, pd.Index(names, name=corner), bands).to_csv())
    np.testing.assert_array_equal(spectra.values, values)


@pytest.mark.parametrize("form", ["X{:g}", "{:g}nm", "band{:g}"])
def test_named_bands_down_a_column_are_still_the_axis(read_text, form):
    values = smooth(6)
    spectra = read_text(pd.DataFrame(values.T, map(form.format, NM), range(1, 7)).to_csv())
    np.testing.assert_array_equal(spectra.values, values)


@pytest.mark.parametrize(
    ("titles", "channels", "expected"),
    [
        (["W", "D", "R", "S", "P"], [DARK, WHITE, SAMPLE, 100 * RATIO], 100 * RATIO),
        (["W", "D", "S", "P"], [DARK, SAMPLE, RATIO], RATIO),
        (["Wvl", "Norm. DN (Ref.)", "Norm. DN (Target)"], [WHITE, RATIO * WHITE], RATIO),
        (["Wvl", "Rad. (Ref.)", "Rad. (Target)"], [WHITE / 1e5, RATIO * WHITE / 1e5], RATIO),
        (["Wvl", "Irrad. (Ref.)", "Irrad. (Target)", "Tgt./Ref. %"], [WHITE, SAMPLE, RATIO], RATIO),
        (["Wave", "Sample", "Dark", "Reference"], [SAMPLE, DARK, WHITE], RATIO),
        (["nm", "Dark counts", "Sample counts"], [DARK, SAMPLE], SAMPLE),
        (
            ["nm", "Probe", "Dunkel", "Weiss", "Ergebnis"],
            [SAMPLE, DARK, WHITE, -np.log10(RATIO)],
            -np.log10(RATIO),
        ),
        (None, [WHITE, RATIO * WHITE, 100 * RATIO], 100 * RATIO),
    ],
)
def test_one_scans_channels_give_one_spectrum(read_text, titles, channels, expected):
    np.testing.assert_allclose(read_text(columns(titles, *channels)).values, [expected])


def test_counts_give_the_signal_that_is_asked_for(read_text):
    text = columns(["nm", "Dark", "Reference", "Sample"], DARK, WHITE, SAMPLE)
    for signal, expected in (("counts", SAMPLE), ("transmittance", RATIO), ("absorbance", -np.log10(RATIO))):
        spectra = read_text(text, signal=signal)
        assert spectra.signal == signal
        np.testing.assert_allclose(spectra.values, [expected])


@pytest.mark.parametrize(
    "titles", [["Dark", "Milk", "White"], ["Reference", "Sample"], ["Reference", "Sample 1", "Sample 2"]]
)
def test_samples_named_like_channels_all_stay(read_text, titles):
    assert read_text(columns(["nm", *titles], *smooth(len(titles)))).meta["name"].tolist() == titles


@pytest.mark.parametrize("remarks", [1, 2, 3])
def test_a_remark_with_a_wavelength_is_no_header(read_text, remarks):
    text = '" RAD->  Wave:643.77nm  Pix:1050  Val:  0.001\n' * remarks
    spectra = read_text(text + "".join(f" {x:.2f}  {y:.4E}\n" for x, y in zip(NM, RATIO, strict=True)))
    np.testing.assert_allclose(spectra.values, [RATIO], rtol=1e-4)


def test_only_gaps_are_refused(read_text):
    with pytest.raises(InputError, match="only gaps"):
        read_text("id,900nm,902nm\na,,\nb,NA,\n")


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("layout", ["rows", "columns", "long"])
@pytest.mark.parametrize(
    "preamble",
    [
        "Wavelength range: 900-978 nm",
        "Wavelength range,900,978",
        "Wavelength range,900nm,978nm",
        "Wavelength unit,nm,",
        "X axis,Wavelength,nm\nY axis,Absorbance,AU",
        "# wavelength in nm, reflectance, see notes",
        "Laser wavelength,785 nm",
    ],
)
def test_a_preamble_may_speak_of_wavelengths(read_text, preamble, layout, padded):
    frame = pd.DataFrame(
        smooth(3), pd.Index(["s1", "s2", "s3"], name="sample"), pd.Index(NM, name="wavelength")
    )
    text = {"rows": frame, "columns": frame.T, "long": frame.stack().rename("value")}[layout].to_csv()
    commas = text.partition("\n")[0].count(",") * padded
    head = "".join(line + "," * (commas - line.count(",")) + "\n" for line in preamble.splitlines())
    spectra = read_text(head + text)
    np.testing.assert_array_equal(spectra.values, frame)
    np.testing.assert_array_equal(spectra.axis.values, NM)


@pytest.mark.parametrize("damage", ["9OO", "#REF!", "?", "9.0.0", "NaN", "ca {}"])
@pytest.mark.parametrize("values", [smooth(1), smooth(4), SAMPLE.round()[None].astype(int)])
@pytest.mark.parametrize("end", [0, -1])
def test_a_damaged_outer_position_is_refused(read_text, damage, values, end):
    positions = [f"{x:g}" for x in NM]
    positions[end] = damage.format(positions[end])
    frame = pd.DataFrame(
        values, [f"oil {'abcd'[i]}" for i in range(len(values))], pd.Index(positions, name="nm")
    )
    for table in (frame, frame.T):
        with pytest.raises(InputError, match="no band position"):
            read_text(table.to_csv())


def test_a_blank_first_header_is_the_first_band(read_text):
    values = smooth(5)
    spectra = read_text(pd.DataFrame(values, pd.Index(list("abcde"), name="id"), ["", *NM[1:]]).to_csv())
    np.testing.assert_array_equal(spectra.axis.values, NM)


def test_a_long_table_may_have_totals_and_labels_in_another_case(read_text):
    rows = [f"s{i},{'Olive' if x == 904 else 'olive'},{x:g},{i + x / 1e4}" for i in (1, 2) for x in NM]
    for total in ("Total,,,123.4", ",,Total,123.4", "Grand total,,,", "Total,,75120,123.4"):
        spectra = read_text("\n".join(["sample,label,wavelength,value", *rows, total]))
        np.testing.assert_array_equal(spectra.values, [1 + NM / 1e4, 2 + NM / 1e4])
        assert spectra.meta["label"].tolist() == ["olive", "olive"]


def test_names_that_differ_only_in_case_stay_apart_in_a_long_table(read_text):
    rows = [f"{name},{x:g},{x / 1e3}" for name in "aA" for x in NM]
    assert read_text("\n".join(["sample,wavelength,value", *rows])).meta["sample"].tolist() == ["a", "A"]


def test_angstroms_become_nanometres(read_text):
    spectra = read_text(pd.DataFrame({"Wavelength (Å)": NM * 10, "Reflectance": RATIO}).to_csv(index=False))
    assert (spectra.axis.unit, spectra.axis.values.tolist()) == ("nm", NM.tolist())


@pytest.mark.parametrize(
    ("preamble", "expected"),
    [
        (
            "Date: Mon Aug 29 16:23:13 CEST 2011\nUser: ann\nSpectrometers: JAZ1\nIntegration Time (usec): 9",
            {"date": "2011-08-29 16:23:13", "instrument": "JAZ1", "operator": "ann"},
        ),
        ("Date: 06/28/2022,06/28/2022\nTime: 12:37:46,12:55:25", {"date": "06/28/2022 12:55:25"}),
        (
            "Data Date-Time:,2023/11/10T14:17:21,,Data Date-Time:,2023/11/10T14:16:46\nSerial Number:,B07,(95)",
            {"date": "2023-11-10 14:17:21", "instrument": "B07"},
        ),
    ],
)
def test_a_scans_header_gives_its_date_instrument_and_operator(read_text, preamble, expected):
    spectra = read_text(preamble + "\n" + columns(["Wavelength (nm)", "Absorbance"], RATIO))
    assert spectra.meta.iloc[0].to_dict() == expected
