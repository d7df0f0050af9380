"""Timing, peak memory and the result table that every benchmark shares."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

DATA = Path(os.environ.get("BANDWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
CAMERA_BANDS = 240


def as_camera(spectra):
    step = -(-spectra.shape[1] // CAMERA_BANDS)
    kept = spectra.iloc[:, : spectra.shape[1] // step * step]
    return pd.DataFrame(
        kept.to_numpy().reshape(len(kept), -1, step).mean(axis=2), columns=kept.columns[::step]
    )


def best_time(job, repeats=3):
    """The shortest of a few runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def run_python(*arguments):
    """Seconds and peak memory (MB, without mapped files where the system tells them apart) of a new Python."""
    start = time.perf_counter()
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    peak = 0
    while True:
        try:
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            status = process.wait(0.01)
            break
        except psutil.TimeoutExpired:
            continue
    if status:
        raise SystemExit(f"{arguments} failed with status {status}")
    return time.perf_counter() - start, peak / 1e6


def run_bandwise(*arguments):
    return run_python("-m", "bandwise", *arguments)


def compare(job, ours, peer, peer_name, target=None):
    """One row for two times in seconds. `target` is the least speed-up wanted."""
    figure = f"{ours:.4g} s, {peer / ours:.3g}x {peer_name} ({peer:.4g} s)"
    show(job, figure, target and f"{target}x", target and peer / ours >= target)


def show(job, figure, target=None, met=None):
    verdict = f"{target}: {'met' if met else 'MISSED'}" if target else ""
    print(f"| {job} | {figure} | {verdict} |", flush=True)
