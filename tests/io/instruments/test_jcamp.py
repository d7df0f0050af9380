import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bandwise
from bandwise import InputError

Y = [1000, 2000, 2001, 2002, 2003, 2003, 2003, -5, 0, 55]
TABLES = {
    "plain": "100 1.0E3 2000 2001 2002, 2003\n105 2003 2003 -5 0 5.5e+1",
    "packed": "100+1000+2000+2001+2002+2003\n105+2003+2003-5+0+55",
    "squeezed": "100A000B000B001B002B003\n105B003B003e@E5",
    "squeezed with repeats": "100A000B000B001B002B003U\n107e@E5",
    "differences": "100A000J000JJJ\n104B003%%k008NN5 $$ remark\n109E5",
    "differences with repeats": "100A000J000JU\n104B003%Tk008NN5\n109E5",
    "repeat of a check value": "100A000J000JU\n104B003Ue@E5",
}


def block(table, points=10, units="1/CM", title="oil", form="XYDATA=(X++(Y..Y))", first=None):
    return (
        f"##TITLE={title}\n##JCAMP-DX=4.24\n##XUNITS={units}\n##YUNITS=ABSORBANCE\n##Y_FACTOR=0.5\n##FIRSTX=100\n"
        f"##LASTX={99 + points}\n##NPOINTS={points}\n##FIRSTY={500 if first is None else first}\n##{form}\n"
        f"{table}\n##END=\n"
    )


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.jdx").write_text(text, encoding="utf-8")
        return bandwise.read(tmp_path / "a.jdx", **options)

    return read


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_compression_gives_the_same_values(read, table):
    spectra = read(block(table))
    assert (2 * spectra.values).tolist() == [Y]
    assert (spectra.axis, spectra.signal) == (bandwise.Axis(range(100, 110), "cm-1"), "absorbance")


def test_decimal_commas(read):
    text = block("100.0 1000.0 1.5\n102.0 -2.5", 3).replace(".5", ",5").replace(".0", ",0")
    assert read(text).values.tolist() == [[500, 0.75, -1.25]]


def test_pairs_in_micrometres(read):
    spectra = read(block("1.1,1000; 1.2,3\n1.5,?", 3, "MICROMETERS", form="XYPOINTS=(XY..XY)"))
    assert spectra.axis == bandwise.Axis([1100, 1200, 1500], "nm")
    np.testing.assert_array_equal(spectra.values, [[500, 1.5, np.nan]])


@pytest.mark.parametrize("frame", ["{}", "##TITLE=both\n##DATA TYPE=LINK\n##BLOCKS=2\n{}##END=\n"])
def test_every_block_is_read(read, frame):
    text = frame.format(block(TABLES["plain"], title="a") + block(TABLES["differences"], title="b"))
    assert read(text).meta["name"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (block(TABLES["plain"], points=11), "10 points, not the 11"),
        (block(TABLES["differences"].replace("JJJ", "JJK")), "check value"),
        (block(TABLES["plain"], first=9000), "FIRSTY says 9000"),
        (block("100A000s999999999999"), "more points"),
        (block(TABLES["plain"], units="HZ"), "axis in 'HZ'"),
        (
            block(TABLES["plain"]).replace("LASTX=109", "LASTX=91").replace("105 ", "205 "),
            "positions on its lines",
        ),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@given(
    st.lists(st.integers(-3, 3) | st.integers(-(10**9), 10**9), min_size=2, max_size=30), st.integers(2, 9)
)
def test_differences_decode_to_what_was_encoded(read, values, per_line):
    def coded(number, positive, negative):
        digits = str(abs(number))
        return (negative if number < 0 else positive)[int(digits[0])] + digits[1:]

    lines = []
    for start in range(0, len(values), per_line - 1):
        steps = (
            coded(step, "%JKLMNOPQR", " jklmnopqr") for step in np.diff(values[start : start + per_line])
        )
        lines.append(f"{100 + start}{coded(values[start], '@ABCDEFGHI', ' abcdefghi')}{''.join(steps)}")
    assert (2 * read(block("\n".join(lines), len(values), first=values[0] / 2)).values).tolist() == [values]


@settings(max_examples=200)
@given(
    st.sampled_from(list(TABLES.values())),
    st.integers(0, 220),
    st.text("#=0E9sJ.-\n?e", max_size=3),
    st.booleans(),
)
def test_a_cut_or_altered_file_is_read_whole_or_refused(read, table, place, new, cut):
    text = block(table)
    try:
        spectra = read(text[:place] if cut else text[:place] + new + text[place + 1 :])
    except InputError as error:
        assert "a.jdx" in str(error)
    else:
        assert (2 * spectra.values).tolist() == [Y] if cut else spectra.values.shape == (1, 10)


def test_a_linking_block_needs_its_blocks_but_not_its_own_end(read):
    link = "##TITLE=all\n##DATA TYPE=LINK\n##BLOCKS=2\n" + block(TABLES["plain"])
    assert len(read(link + block(TABLES["packed"]))) == 2
    with pytest.raises(InputError, match="stops before"):
        read(link)


def test_text_above_the_first_label(read):
    assert (2 * read("Exported today\n" + block(TABLES["plain"])).values).tolist() == [Y]


ATTRIBUTES = """##VAR_NAME= TIME, WAVENUMBER, SPECTRUM, DEVIATION
##SYMBOL= T, F2, Y, S
##VAR_TYPE= INDEPENDENT, INDEPENDENT, DEPENDENT, DEPENDENT
##VAR_DIM= 2, 10, 10, 10
##UNITS= SECONDS, 1/CM,
  ABSORBANCE, ARBITRARY UNITS
##FIRST= 0, 200, 500
##LAST= 5, 218, ,
##FACTOR= 1, 2, 0.5, 1
"""


def ntuples(*pages):
    body = "".join(f"##PAGE= T={5 * index}\n{page}\n" for index, page in enumerate(pages))
    kind = "INFRARED SPECTRUM"
    return f"##TITLE=drying\n##DATA TYPE={kind}\n##NTUPLES={kind}\n{ATTRIBUTES}{body}##END NTUPLES={kind}\n##END=\n"


def page(table=TABLES["differences"], form="(F2++(Y..Y)), XYDATA"):
    return f"##DATA TABLE= {form}\n{table}"


def test_each_page_is_a_spectrum_and_its_own_attributes_come_first(read):
    pairs = "; ".join(f"{100 + index}, {y}" for index, y in enumerate(Y))
    own = "##FACTOR= , , 4\n##FIRST= 5, , 4000\n"
    spectra = read(ntuples(page(), own + page(TABLES["packed"]), page(pairs, "(F2Y..F2Y), XYPOINTS")))
    np.testing.assert_array_equal(spectra.values, np.outer([0.5, 4, 0.5], Y))
    assert (spectra.axis, spectra.signal) == (bandwise.Axis(range(200, 220, 2), "cm-1"), "absorbance")
    assert spectra.meta.to_dict("list") == {"name": ["drying"] * 3, "page": ["T=0", "T=5", "T=10"]}


def test_signal_chooses_among_the_variables_of_pages(read):
    text = ntuples(page(), page(form="(F2++(S..S)), XYDATA")).replace("ARBITRARY UNITS", "COUNTS")
    with pytest.raises(InputError, match="mixes absorbance"):
        read(text)
    assert read(text, signal="counts").values.tolist() == [Y]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ntuples(page(), page(form="(F2++(S..S)), XYDATA")), r"several variables \(Y, S\)"),
        (ntuples(page("100, 1; 105, 2", "(F2Y..F2Y), PEAKS")), "peak tables are not read"),
        (ntuples(page(), page(form="(F2++(Z..Z)), XYDATA")), r"##DATA TABLE .* names no two"),
        (ntuples(page()).replace("1/CM", "HZ"), "axis in 'HZ'"),
        (ntuples(page()).replace("0.5", "0,5"), "##FACTOR has more entries"),
        (ntuples(page(), "##FIRST= 5, 200, 9000\n" + page()), "first value is 500"),
        (ntuples(page()), "1 of the 2 pages"),
        (ntuples(page()).replace("DIM= 2", "DIM= 1").replace("200, 500", "200, 9000"), "first value is 500"),
        (ntuples(page(), page()).replace("0.5, 1", "0, 5"), "factor on its values is 0"),
        (ntuples(page(), page("100+1+2")), "2 points, not the 10"),
        (ntuples(page(), page()).partition("##PAGE= T=5")[0], "stops before"),
    ],
)
def test_pages_that_are_damaged_or_no_spectra_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_evenly_spaced_pairs_are_a_spectrum_even_if_called_peaks(read):
    pairs = "\n".join(f"{100 + index}\t{y}" for index, y in enumerate(Y + Y))
    text = (
        ntuples("##NPOINTS=20\n" + page(pairs, "(XY..XY), PEAKS"))
        .replace("F2", "X")
        .replace("DIM= 2", "DIM= 1")
    )
    assert (2 * read(text).values).tolist() == [Y + Y]


def test_a_compound_file_gives_its_optical_blocks(read):
    other = ntuples(page(), page()).replace("INFRARED", "NMR")
    assert read(block(TABLES["packed"]) + other).meta["name"].tolist() == ["oil"]


def test_dark_and_reference_blocks_are_no_samples(tmp_path):
    blocks = (
        f"##TITLE= EXPORTED SPECTRA: {part} SPECTRUM\n##DATE= 96/11/04\n##TIME= 18:07:10\n##XUNITS= NANOMETERS\n"
        f"##XYPOINTS= (XY..XY)\n900, {value}\n902, {value}\n##END=\n"
        for value, part in enumerate(("DARK", "PROCESSED", "REFERENCE"))
    )
    (tmp_path / "s.jdx").write_text("##TITLE= all\n##BLOCKS= 3\n" + "".join(blocks) + "##END=\n")
    spectra = bandwise.read(tmp_path / "s.jdx")
    assert (spectra.values.tolist(), spectra.meta["date"].tolist()) == ([[1, 1]], ["1996-11-04 18:07:10"])
