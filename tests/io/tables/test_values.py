"""The fast way through a table's numbers, against Python's own parser and the cell-by-cell way."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandwise import InputError
from bandwise.io.tables.cells import measurement
from bandwise.io.tables.values import plain_numbers


@pytest.mark.parametrize("form", ["%.7g", "%r", "%.18e", "%.3f", "%d", "%.5E", "%+.25f", "%12.4f"])
def test_numbers_are_those_that_python_parses(form):
    numbers = np.random.default_rng(0).normal(size=(500, 10)) * 10.0 ** np.arange(-12, 28, 4)
    cells = [[form % value for value in row] for row in numbers.tolist()]
    values = plain_numbers([",".join(row) for row in cells], ",", ".", 10)
    assert values.tolist() == [[float(cell) for cell in row] for row in cells]


def test_numbers_half_way_between_two_doubles_are_rounded_correctly():
    with localcontext(prec=80):
        cells = [
            str((Decimal(value) + Decimal(np.nextafter(value, 2))) / 2 + Decimal(nudge))
            for value in np.random.default_rng(0).random(200)
            for nudge in ("-1e-70", 0, "1e-70")
        ]
    assert plain_numbers(cells, ",", ".", 1).ravel().tolist() == list(map(float, cells))


PIECES = [*'019.,-+eEdx_ \t\n\0"#', "inf", "NA", "True", "1e999", "\x1f", "\x1a", "é"]
CELL = st.sampled_from(["1", "", "-2e3"]) | st.lists(st.sampled_from(PIECES), max_size=4).map("".join)


@settings(max_examples=400)
@given(st.lists(st.lists(CELL, min_size=1, max_size=3), min_size=1, max_size=2), st.sampled_from(".,"))
def test_rows_are_parsed_right_or_left_alone(rows, decimal):
    values = plain_numbers([";".join(row) for row in rows], ";", decimal, 2)
    if values is not None:
        expected = [[measurement(cell, decimal) for cell in row] for row in rows]
        assert not any(None in row for row in expected)
        np.testing.assert_array_equal(values, expected, strict=True)


def test_a_long_row_does_not_make_up_for_a_short_one():
    assert plain_numbers(["1,2,3", "4"], ",", ".", 2) is None
    np.testing.assert_array_equal(plain_numbers([",2", "NA,"], ",", ".", 2), [[np.nan, 2], [np.nan, np.nan]])


def test_odd_rows_among_plain_blocks_get_the_general_reading(read_text, monkeypatch):
    monkeypatch.setattr("bandwise.io.tables.values.BLOCK_CELLS", 1)
    monkeypatch.setattr("bandwise.io.tables.values.thread_count", lambda: 2)
    text = "label;900;902\na;0,5;\nb;NA; 1,5\nc;1.234;2,5e-30\nd;39,125%;40%\n"
    expected = [[0.5, np.nan], [np.nan, 1.5], [1234, 2.5e-30], [0.39125, 0.4]]
    np.testing.assert_array_equal(read_text(text, decimal="comma").values, expected)
    with pytest.raises(InputError, match=r"line 4, column 2: '1\.234' seems to have another decimal mark"):
        read_text(text)
    with pytest.raises(InputError, match="line 2 has 4 cells"):
        read_text(text.replace("0,5;", "0,5;1;2"))
