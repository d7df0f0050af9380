"""Whole jobs on a real scheduler with two workers, beside the same jobs done serially."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from bandwise.simulate import write_captures
from bandwise.workflows.extract import extract
from bandwise.workflows.predict import predict
from bandwise.workflows.study import study
from bandwise.workflows.train import train
from bandwise.workflows.tune import tune

RUNS = 24


def untimed(table):
    return table.drop(columns=[name for name in table if "seconds" in name])


@pytest.fixture(scope="module")
def job(tmp_path_factory, make_table):
    folder = tmp_path_factory.mktemp("job")
    make_table(scans=2, contrast=0.005).to_csv(folder / "data.csv", index=False)
    (folder / "grid.toml").write_text(
        'models = ["forest", "lda"]\nrecipes = ["none", "snv"]\nsplits = ["grouped", "random"]\n'
        'repeats = 3\nbaseline = "none"\nsettings = { trees = 40 }\n',
        encoding="utf-8",
    )
    return folder / "grid.toml", folder / "data.csv"


@pytest.fixture(scope="module")
def serial(job):
    runs = untimed(study(*job).runs)
    assert len(runs) == RUNS and runs["accuracy"].nunique() > 3
    return runs


def test_a_cluster_and_local_processes_give_the_serial_results(job, serial, cluster):
    pd.testing.assert_frame_equal(untimed(study(*job, cluster=cluster.address).runs), serial)
    pd.testing.assert_frame_equal(untimed(study(*job, jobs=2).runs), serial)


def test_a_search_takes_the_same_course_on_a_cluster(job, cluster):
    options = {"model": "lda", "trials": 14, "group": "sample"}
    here, there = tune(job[1], **options), tune(job[1], cluster=cluster.address, **options)
    pd.testing.assert_frame_equal(untimed(there.trials()), untimed(here.trials()))
    assert there.model.content == here.model.content


def test_captures_are_extracted_and_mapped_on_a_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the workers started elsewhere
    sheet = write_captures(Path("set"), count=3, lines=40, samples=64, bands=12).sheet
    extract(sheet, "here.csv")
    extract(sheet, "there.csv", cluster=cluster.address)
    assert Path("there.csv").read_bytes() == Path("here.csv").read_bytes()
    model = train(sheet, model="lda", folds=0).model
    here, there = (
        predict(model, sheet, "a/map.png"),
        predict(model, sheet, "b/map.png", cluster=cluster.address),
    )
    assert len(here.written) > 3
    assert [path.read_bytes() for path in there.written] == [path.read_bytes() for path in here.written]


def test_a_killed_client_resumes_to_the_same_results(job, serial, cluster, tmp_path, wait_for):
    journal = tmp_path / "journal.sqlite"

    def kept():
        if not journal.exists() or not journal.stat().st_size:
            return 0
        with closing(sqlite3.connect(journal)) as connection:
            return connection.execute("SELECT count(*) FROM results").fetchone()[0]

    command = [sys.executable, "-m", "bandwise", "study", *job, "-o", tmp_path, "--cluster", cluster.address]
    client = subprocess.Popen(command)
    try:
        wait_for(lambda: kept() >= 2)
    finally:
        client.kill()
        client.wait()
    before = kept()
    resumed = study(*job, tmp_path, cluster=cluster.address)
    assert 0 < resumed.new_runs == RUNS - before
    pd.testing.assert_frame_equal(untimed(resumed.runs), serial)
    assert len(json.loads((tmp_path / "record.json").read_bytes())["versions_of_runs"]) == 1


def test_a_worker_killed_mid_run_loses_nothing(job, serial, cluster, after_steps):
    with after_steps("Runs", 4, cluster.workers[0].kill):
        result = study(*job, cluster=cluster.address)
    assert cluster.workers[0].wait(5) != 0 and not result.failures
    pd.testing.assert_frame_equal(untimed(result.runs), serial)
