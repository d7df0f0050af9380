import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import InputError
from bandwise.io.writing import check_outputs, from_text_cell, replacing, write_csv


def test_a_failed_write_keeps_the_earlier_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    with pytest.raises(InputError, match="No space left"), replacing(path) as partial:
        partial.write_text("half")
        raise OSError(28, "No space left on device")
    assert [file.name for file in tmp_path.iterdir()] == ["out.csv"]
    assert path.read_text() == "earlier"


def test_an_input_is_never_an_output_however_it_is_spelled(tmp_path):
    source = tmp_path / "data.csv"
    source.touch()
    (tmp_path / "sub").mkdir()
    with pytest.raises(InputError, match="is an input"):
        check_outputs([tmp_path / "sub" / ".." / "data.csv"], [source])


def test_formulas_are_disarmed_and_other_text_is_kept(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "-20C", "+", "007", "NA", "a=b"]
    write_csv(tmp_path / "out.csv", pd.DataFrame({"=name": cells}))
    header, *written = (tmp_path / "out.csv").read_text().splitlines()
    assert header == "'=name"
    assert written == ["'=1+1", "'@SUM(A1)", "'-2+3", "-20C", "+", "007", "NA", "a=b"]
    assert list(map(from_text_cell, written)) == cells


@given(
    st.lists(
        st.tuples(st.text('an ,;"\r\né'), st.floats(allow_infinity=False), st.integers(0, 9)), min_size=1
    )
)
def test_any_table_reads_back_with_the_csv_module(tmp_path, rows):
    write_csv(tmp_path / "out.csv", pd.DataFrame(rows, columns=["a,b", "x", "n"]), "%r")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *written = csv.reader(file)
    assert header == ["a,b", "x", "n"]
    expected = [[text, "" if pd.isna(x) else repr(x), str(n)] for text, x, n in rows]
    assert [[from_text_cell(text), *rest] for text, *rest in written] == expected
