"""The study engine's overhead, and two one-thread workers beside one. The spectra are simulated."""

import os

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))

import logging
import tempfile
import time
from pathlib import Path

import dask
import pandas as pd
from distributed import LocalCluster
from harness import compare, show

from bandwise.simulate import spectra_table
from bandwise.workflows.study import study

REPEATS = 16
RUN_SECONDS = 1.1
GRID = 'models = "forest"\nrecipes = ["none", "snv"]\nbaseline = "none"\n'


def run_seconds(runs):
    return runs["training_seconds"] + runs["test_seconds"]


def main(folder):
    grid = folder / "grid.toml"
    grid.write_text(GRID, encoding="utf-8")
    spectra = spectra_table(samples=150)

    def timed(name, trees, repeats=REPEATS, **where):
        start = time.perf_counter()
        result = study(
            grid, spectra, folder / name, group="sample", repeats=repeats, settings={"trees": trees}, **where
        )
        return time.perf_counter() - start, result.runs

    trees = round(300 * RUN_SECONDS / run_seconds(timed("loading", 300, 1)[1]).min())
    serial, runs = timed("serial", trees)
    work = run_seconds(runs).sum()
    overhead = serial / work - 1
    figure = f"{overhead:.1%} over {len(runs)} runs of {work / len(runs):.2f} s"
    show("Study overhead: planning, journal, intervals and report", figure, "under 5%", overhead < 0.05)
    show("The same study again, from its journal", f"{timed('serial', trees)[0]:.2f} s")

    local, local_runs = timed("local", trees, jobs=2)
    compare("Study with --jobs 2, starting the workers included", local, serial, "one process", 1.7)
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    dask.config.set({"distributed.worker.profile.enabled": False})  # as docs/clusters.md advises
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        remote, remote_runs = timed("dask", trees, cluster=cluster.scheduler_address)
    compare("Study on two running Dask workers", remote, serial, "one process", 1.7)
    for name, seconds, other in [("--jobs 2", local, local_runs), ("Dask", remote, remote_runs)]:
        # Slower runs point to a busy machine, and time outside the runs to the engine.
        busy = run_seconds(other).sum()
        figure = (
            f"runs take {busy / work:.2f} times as long as alone; {seconds - busy / 2:.1f} s outside them"
        )
        show(f"Where the time goes with {name}", figure)
        pd.testing.assert_series_equal(other["balanced_accuracy"], runs["balanced_accuracy"])


if __name__ == "__main__":
    logging.getLogger("bandwise").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
