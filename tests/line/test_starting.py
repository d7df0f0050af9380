"""What a line checks and does before its first frame."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from bandwise.data import InputError
from bandwise.line import Line, Valves, running
from bandwise.line.connections import Connections
from bandwise.line.monitor import Monitor
from bandwise.line.object_log import check_log

IDLE_SORTER = SimpleNamespace(open_boxes=lambda: np.zeros((0, 4), int))


def test_a_camera_that_never_sends_a_line_opens_every_valve(monkeypatch):
    monkeypatch.setattr(running, "STALLED_SECONDS", 0.02)
    sent = []
    with Line(IDLE_SORTER, Valves(8, 64, 60, lambda *state: sent.append(state)), rate=1000):
        deadline = time.monotonic() + 20
        while sent[-2:] != [(0, 255)] * 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    assert sent[-1][1] == 0


def test_a_screens_file_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        Monitor(Line(IDLE_SORTER), tmp_path / "file" / "line.json")


def test_a_remark_at_the_end_of_a_log_is_not_taken_for_a_record_cut_short(tmp_path):
    log, record = tmp_path / "shift.jsonl", '{"id": 1, "first_line": 0}\n'
    for remnant in ('{"i', '{"id": 2, "fir'):
        log.write_text(record + remnant)
        check_log(log)
    log.write_text(record + "lamp changed here")
    with pytest.raises(InputError, match="not a log"):
        check_log(log)


def test_a_missing_extra_is_named_before_the_sorter_is_made(monkeypatch):
    monkeypatch.setattr("bandwise.data.errors.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"extra 'line'.*\.\[line\]"):
        Connections(modbus="5020")
