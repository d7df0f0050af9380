"""Journals that release 0.1.0 wrote, for simulated spectra. Never write them again: users have their like."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from bandwise.execution import journal
from bandwise.tuning import search
from bandwise.workflows.study import study
from bandwise.workflows.tune import tune


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "__version__", "99.0")
    return Path(shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "stored"))


def test_a_stored_study_opens_whole(stored):
    result = study(stored / "grid.toml", stored / "simulated.csv", stored / "study")
    assert result.new_runs == 0 and any("kept from bandwise 0.1.0" in text for text in result.findings.notes)
    pd.testing.assert_frame_equal(result.table, pd.read_csv(stored / "summary.csv"), check_dtype=False)


def test_a_stored_search_opens_whole(stored, monkeypatch):
    monkeypatch.setattr(search, "try_settings", lambda *_: pytest.fail("a trial ran again"))
    options = {"model": "lda", "group": "sample", "trials": 6, "space": stored / "space.toml"}
    result = tune(stored / "simulated.csv", stored / "search" / "model.onnx", **options)
    assert list(result.trials()["loss"]) == pytest.approx(list(pd.read_csv(stored / "trials.csv")["loss"]))
    assert any("kept from bandwise 0.1.0" in text for text in result.notes)
