"""A table's numbers in bulk, against Python's own parser and the rules for one cell."""

from decimal import Decimal, localcontext
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandwise import InputError
from bandwise.io.tables.cells import measurement
from bandwise.io.texts import Texts


def parsed(cells):
    values, odd, _ = Texts.of(cells).strip().numbers(measurement, ".")
    assert not len(odd)
    return values.tolist()


@pytest.mark.parametrize("form", ["%.7g", "%r", "%.18e", "%.3f", "%d", "%.5E", "%+.25f", "%12.4f"])
def test_numbers_are_those_that_python_parses(form):
    numbers = np.random.default_rng(0).normal(size=(500, 10)) * 10.0 ** np.arange(-12, 28, 4)
    cells = [form % value for value in numbers.ravel().tolist()]
    assert parsed(cells) == list(map(float, cells))


def test_numbers_half_way_between_two_doubles_are_rounded_correctly():
    with localcontext(prec=80):
        cells = [
            str((Decimal(value) + Decimal(np.nextafter(value, 2))) / 2 + Decimal(nudge))
            for value in np.random.default_rng(0).random(200)
            for nudge in ("-1e-70", 0, "1e-70")
        ]
    assert parsed(cells) == list(map(float, cells))


PIECES = [*'019.,-+eEdx_ \t\n\0"#', "inf", "nan(", ")", "NA", "True", "1e999", "\x1f", "\x1a", "é"]
CELL = st.sampled_from(["1", "", "-2e3"]) | st.lists(st.sampled_from(PIECES), max_size=4).map("".join)


@settings(max_examples=400)
@given(st.lists(CELL, min_size=1, max_size=4), st.sampled_from(".,"))
def test_many_cells_mean_what_each_does_alone(cells, decimal):
    read = partial(measurement, decimal=decimal)
    values, _, text = Texts.of(cells).numbers(read, decimal)
    expected = list(map(read, cells))
    np.testing.assert_array_equal(values, np.array(expected, float))
    assert text.tolist() == [index for index, value in enumerate(expected) if value is None]


def test_a_long_row_does_not_make_up_for_a_short_one(read_text):
    text = "label,900,902\na,0.1,0.2\nb,0.3\nc,0.4,0.5,\r\n"
    np.testing.assert_array_equal(read_text(text).values, [[0.1, 0.2], [0.3, np.nan], [0.4, 0.5]])
    with pytest.raises(InputError, match="line 4 has 4 cells"):
        read_text(text.replace("0.5,", "0.5,6"))


@pytest.mark.parametrize("block_cells", [1, 10, 1000])
def test_the_first_fault_is_named_whichever_thread_finds_it(read_text, monkeypatch, block_cells):
    monkeypatch.setattr("bandwise.io.tables.values.BLOCK_CELLS", block_cells)
    monkeypatch.setattr("bandwise.data.threads.thread_count", lambda: 2)
    rows = ["label,900,902", *["a,0.1,0.2"] * 60]
    rows[22], rows[24], rows[43] = "a,0.1,0.2,0.3", "a,0.1,low", "a,0.1,high"
    with pytest.raises(InputError, match="line 23 has 4 cells"):
        read_text("\n".join(rows))
    with pytest.raises(InputError, match=r"line 24, column 3 \(902\): 'low'"):
        read_text("\n".join(rows[:22] + rows[23:]))


def test_a_large_value_beside_an_odd_cell_keeps_its_decimal_mark(read_text):
    values = read_text("label,900,902,904\na,0.11,0.25,12%\nb,0.31,1234.567,0.4\n").values
    assert values.tolist() == [[0.11, 0.25, 0.12], [0.31, 1234.567, 0.4]]


def test_odd_rows_among_plain_blocks_get_the_general_reading(read_text, monkeypatch):
    monkeypatch.setattr("bandwise.io.tables.values.BLOCK_CELLS", 1)
    monkeypatch.setattr("bandwise.data.threads.thread_count", lambda: 2)
    text = "label;900;902\na;0,5;\nb;NA; 1,5\nc;1.234;2,5e-30\nd;39,125%;40%\n"
    expected = [[0.5, np.nan], [np.nan, 1.5], [1234, 2.5e-30], [0.39125, 0.4]]
    np.testing.assert_array_equal(read_text(text, decimal="comma").values, expected)
    with pytest.raises(InputError, match=r"line 4, column 2: '1\.234' seems to have another decimal mark"):
        read_text(text)
    with pytest.raises(InputError, match="line 2 has 4 cells"):
        read_text(text.replace("0,5;", "0,5;1;2"))
