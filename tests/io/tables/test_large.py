"""The compiled parser against Python's own."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandwise.io.tables.large import parse_rows


@pytest.mark.parametrize("form", ["%.7g", "%r", "%.18e", "%.3f", "%d", "%.5E"])
def test_numbers_are_those_that_python_parses(form):
    numbers = np.random.default_rng(0).normal(size=(2000, 10)) * 10.0 ** np.arange(-2, 8)
    cells = [[form % value for value in row] for row in numbers.tolist()]
    values = np.empty_like(numbers)
    done = parse_rows([",".join(["é", *row, ""]) for row in cells], ",", ".", 1, 12, values)
    assert done.mean() > 0.9
    np.testing.assert_array_equal(
        values[done], np.array([[float(cell) for cell in row] for row in cells])[done]
    )


@settings(max_examples=300)
@given(st.text("019.,-+eE x", max_size=8))
def test_a_row_is_parsed_right_or_left_alone(line):
    values = np.empty((1, 2))
    if parse_rows([line], ",", ".", 0, 2, values)[0]:
        np.testing.assert_array_equal(values[0], [float(cell or "nan") for cell in line.split(",")])
