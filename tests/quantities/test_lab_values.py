import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise import InputError
from bandwise.data import collect_notes
from bandwise.tasks.quantities.lab_values import LabColumn

NAN = np.nan


def column(cells, title="fat"):
    places = [f"line {row + 2}" for row in range(len(cells))]
    return LabColumn(pd.Series(cells, places, dtype=object, name=title), "lab.csv")


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["12,3", "9,75", "10"], [12.3, 9.75, 10], ""),
        (["12.3 %", "9.75%", "10,5\u00a0%", "11"], [12.3, 9.75, 10.5, 11], "%"),
        (["5 mg/kg", "7.5mg/kg", "1e1 MG/KG"], [5, 7.5, 10], "mg/kg"),
        (["12.3 ± 0.2", "9.5+/-0.1", "−1.5", "+2", ",5"], [12.3, 9.5, -1.5, 2, 0.5], ""),
        (["1,234.5", "987.5", "1 200"], [1234.5, 987.5, 1200], ""),
        (["1.234,5", "987,5", "12,345"], [1234.5, 987.5, 12.345], ""),
        (["２２．５", "３％", "4 %"], [22.5, 3, 4], "%"),
        (["12,345", "13", "9,876"], [12.345, 13, 9.876], ""),
        (["", "NA", "-", "#N/A", "n.a.", "3"], [NAN, NAN, NAN, NAN, NAN, 3], ""),
    ],
)
def test_values_are_read_as_labs_type_them(cells, values, unit):
    found = column(cells).read()
    np.testing.assert_array_equal(found[0], values)
    assert found[1] == unit


def test_a_title_gives_the_unit():
    assert column(["1", "2"], "Fat (g/100 g)").read()[1] == "g/100 g"


@given(
    st.lists(st.integers(1, 99_999), min_size=2), st.sampled_from(".,"), st.sampled_from(["", " %", "ppm"])
)
def test_any_spelling_of_a_column_gives_its_numbers(hundredths, mark, unit):
    cells = [f"{value / 100:.2f}".replace(".", mark) + unit for value in hundredths]
    np.testing.assert_allclose(column(cells).read()[0], np.divide(hundredths, 100))


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        *(
            (cell, "is a limit")
            for cell in ("<0.5", "< 0,5 %", "≤1", ">100", "n.d.", "ND", "<LOD", "trace", "BDL")
        ),
        *((cell, "is not a number") for cell in ("pending", "~12", "1e999", "inf", "1.2.3", "9" * 500)),
        *((cell, "is not a plain number") for cell in ("12-14", "0.5 U", "12?", "12/13", "12.5 (repeat)")),
        *((cell, "looks like a limit") for cell in ("0.5 % LOQ", "0.5 ppm max", "12 % min")),
        ("1200 %", "is on another scale"),
    ],
)
def test_a_doubtful_cell_is_named(cell, fault):
    with pytest.raises(InputError, match=f"lab.csv, line 4: '.*' in the column 'fat' {fault}"):
        column(["12.1", "11.5", cell, "13"]).read()


def test_mixed_units_are_refused():
    with pytest.raises(InputError, match="line 3: '120 g/kg' in the column 'fat' is not in %"):
        column(["12 %", "120 g/kg", "13 %"]).read()


def test_a_mark_that_may_group_thousands_needs_the_option():
    cells = column(["987", "1,234", "450"])
    with pytest.raises(InputError, match=r"line 3: '1,234'.*decimal='point'"):
        cells.read()
    assert cells.read(decimal=".")[0][1] == 1234
    assert cells.read(decimal=",")[0][1] == 1.234


@pytest.mark.parametrize(
    ("way", "values"), [("omit", [NAN, 3, NAN]), ("half", [0.25, 3, 9]), ("zero", [0, 3, 9])]
)
def test_censored_values_count_as_asked_and_never_silently(way, values):
    with collect_notes() as notes:
        np.testing.assert_array_equal(column(["<0,5", "3", ">9"]).read(way)[0], values)
    assert "only a limit (2)" in notes[0]


def test_no_limit_cannot_be_halved():
    with pytest.raises(InputError, match=r"line 2: 'n.d.' in the column 'fat' gives no limit"):
        column(["n.d.", "<1", "3"]).read("half")


@pytest.mark.parametrize("wild", [-999, 9999, 123, -99])
def test_a_wild_value_is_named(wild):
    values = np.round(np.linspace(10, 15, 40), 2)
    values[[5, 9]] = wild
    with pytest.raises(
        InputError, match=r"line 7: .* lies far from the rest, which run from 10 to 15 \(2 cells"
    ):
        column(list(map(str, values))).check_not_wild(values)


@pytest.mark.parametrize("zeros", [0, 100])
def test_a_toxins_skewed_values_are_not_wild(zeros):
    for seed in range(100):
        values = np.append(np.random.default_rng(seed).lognormal(0, 2, 150), np.zeros(zeros))
        column(list(map(str, values))).check_not_wild(values)
