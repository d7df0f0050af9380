import csv
import os
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import InputError
from bandwise.io.formulas import from_text_cell
from bandwise.io.writing import check_outputs, replacing, write_csv, write_together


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


def test_columns_of_any_type_over_several_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("bandwise.io.writing.BLOCK_CELLS", 10)
    columns = {
        "mixed": pd.Series([1, True, None], dtype=object),
        "count": pd.array([None, 2, 2], "Int64"),
        "name": pd.array(["nan", None, "é"], "str"),
        "value": [0.5, float("nan"), 1e-9],
        "known": [True, False, True],
    }
    write_csv(tmp_path / "out.csv", pd.DataFrame(columns))
    expected = "\ufeffmixed,count,name,value,known\n1,,nan,0.5,True\nTrue,2,,,False\n,2,é,1e-09,True\n"
    assert (tmp_path / "out.csv").read_bytes().decode() == expected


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


def write_pair(folder, number):
    write_together({folder / "m.onnx": b"model %d" % number, folder / "m.html": b"report %d" % number})


@pytest.mark.parametrize("renames", range(4))
def test_a_kill_at_any_rename_never_pairs_two_runs_and_its_leftovers_are_cleared(
    tmp_path, monkeypatch, renames
):
    write_pair(tmp_path, 1)
    rename, allowed = Path.replace, iter(range(renames))

    def until_killed(path, target):
        if next(allowed, None) is None:
            raise SystemExit
        return rename(path, target)

    with (
        monkeypatch.context() as dead,
        suppress(SystemExit),
    ):  # nothing that it tries afterwards has an effect
        dead.setattr(Path, "replace", until_killed)
        dead.setattr(Path, "unlink", lambda *_, **__: None)
        write_pair(tmp_path, 2)
    assert (tmp_path / "m.onnx").exists()
    assert len({path.read_bytes()[-1] for path in tmp_path.glob("m.*")}) == 1
    (tmp_path / "m.html").unlink(missing_ok=True)
    assert len(list(tmp_path.iterdir())) > 1
    check_outputs([tmp_path / "m.onnx", tmp_path / "m.html"])
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_a_model_that_cannot_be_replaced_keeps_its_report(tmp_path, monkeypatch):
    write_pair(tmp_path, 1)
    rename = Path.replace

    def locked(path, target):
        if target.name == "m.onnx":
            raise PermissionError(13, "In use")
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(InputError, match=r"m\.onnx cannot be written: In use"):
        write_pair(tmp_path, 2)
    assert sorted(path.read_bytes() for path in tmp_path.iterdir()) == [b"model 1", b"report 1"]


def test_another_outputs_partial_file_is_left_until_it_is_old(tmp_path):
    old, mine = tmp_path / ".0123abcd.partial.csv", tmp_path / ".notes.partial.csv"
    for path in (old, mine):
        path.touch()
        os.utime(path, (0, 0))
    with replacing(tmp_path / "other.csv") as running:
        running.write_text("half")
        check_outputs([tmp_path / "out.csv"])
    assert sorted(path.name for path in tmp_path.iterdir()) == [mine.name, "other.csv"]
