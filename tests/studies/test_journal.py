import sqlite3
from contextlib import closing

import numpy as np
import pytest

from bandwise.data import InputError
from bandwise.execution.journal import Journal, digest


def test_results_outlast_the_connection_as_plain_json(tmp_path):
    path = tmp_path / "new folder" / "journal.sqlite"
    with Journal(path) as journal:
        assert journal.put("a", {"pair": (1, 0.1)}) == {"pair": [1, 0.1]}
    with Journal(path) as journal:
        assert journal.get("a") == {"pair": [1, 0.1]} and journal.get("b") is None
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT * FROM results").fetchall() == [("a", '{"pair":[1,0.1]}')]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 2", "format 2"),
        ("PRAGMA application_id = 7", "another program's"),
        (None, "damaged"),
    ],
)
def test_other_files_are_refused_and_left_alone(tmp_path, change, message):
    path = tmp_path / "journal.sqlite"
    if change:
        with Journal(path), closing(sqlite3.connect(path)) as connection:
            connection.execute(change)
    else:
        path.write_bytes(b"not a database" * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        Journal(path)
    assert path.read_bytes() == before


def test_a_digest_follows_values_and_not_their_storage():
    values = np.arange(6).reshape(2, 3)
    assert digest(values, {"a": 1, "b": 2}) == digest(np.asfortranarray(values, np.int32), {"b": 2, "a": 1})
    others = [
        (values,),
        (values.reshape(3, 2),),
        (values[0], values[1]),
        (values + 0.5,),
        (1, 2),
        (12,),
        ("12",),
    ]
    assert len({digest(*parts) for parts in others}) == len(others)
