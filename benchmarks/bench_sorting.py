"""The line sorter beside NumPy with the model folded, on simulated 640-pixel frames and one thread.

The sorter's times include finding and judging the objects. The peer's end at a class per pixel.
"""

import hashlib
import json
import logging
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from harness import best_time, compare, run_bandwise, show
from threadpoolctl import threadpool_limits

import bandwise
from bandwise.io.cubes import write_envi
from bandwise.simulate import Belt, write_captures

SAMPLES, BANDS, FOUR = 640, 224, [970, 1210, 1450, 1580]
LINES, FOUR_BAND_LINES, MILLION = 2048, 20_000, 1_000_000
BACKGROUND, REJECT = 0.15, {"decayed": 0.05}
PEER = "NumPy with the model folded"


def sorter_for(model, belt, background=None):
    return bandwise.Sorter(model, belt.white, belt.dark, background=background, reject=REJECT)


def encoded(sorter, frames):
    return [json.dumps(record) for record in sorter.push(frames)]


def line_times(job, frames):
    times = []
    for frame in frames:
        start = time.perf_counter()
        job(frame)
        times.append(time.perf_counter() - start)
    return np.array(times)


def folded_peer_seconds(model, belt):
    """Calibration in place, one matrix product and the best class, a few lines at a time on one thread.

    It leaves out SNV and the bias, so its time is a floor and its classes are not the model's.
    """
    dark = np.ascontiguousarray(belt.dark.values.mean(axis=0, dtype=np.float32).T)
    gain = 1 / (np.ascontiguousarray(belt.white.values.mean(axis=0, dtype=np.float32).T) - dark)
    weights, frames = np.ascontiguousarray(model.linear_form().weights.T), belt.cube.values.transpose(0, 2, 1)

    def job(values):
        for start in range(0, LINES, len(values)):
            np.copyto(values, frames[start : start + len(values)])  # faster than a subtraction that converts
            values -= dark
            values *= gain
            (weights @ values).argmax(axis=1)

    with threadpool_limits(1):
        blocks = (np.empty((lines, *dark.shape), np.float32) for lines in (1, 4, 8))
        return min(best_time(partial(job, values)) for values in blocks) / LINES


def full_spectrum(trained, folder):
    belt = Belt(SAMPLES, BANDS, decayed=0.2, foreign=0.02, glare=0.1, seed=50).capture(LINES)
    frames, sorter = belt.cube.values, sorter_for(trained.model, belt)
    peer = folded_peer_seconds(trained.model, belt)
    ours = best_time(lambda: sorter.push(frames), 7) / LINES
    covered = f"{np.mean(belt.mask > 0):.0%} of the belt covered"
    compare(f"Sorting a 640 × 224 line, BIL, snv,d1 + lda, {covered}", ours, peer, PEER, 3)
    compare("The same with JSON", best_time(lambda: encoded(sorter, frames), 7) / LINES, peer, PEER)
    reading = best_time(frames.max, 7) / LINES
    show("Reading the same bytes alone", f"{reading:.3g} s, {reading / ours:.0%} of the sorter's time")
    by_pixel = np.ascontiguousarray(frames)
    show("The same in BIP", f"{LINES / best_time(lambda: sorter.push(by_pixel)):,.0f} lines/s")
    covering = sorter_for(trained.model, belt, background=-1)
    # The room for an open object's lines grows during the first pushes.
    seconds = [best_time(lambda: covering.push(frames), 1) for _ in range(12)]
    figure = f"{LINES / np.mean(seconds[6:]):,.0f} lines/s; {LINES / np.mean(seconds[:6]):,.0f} at first"
    show("The same with every pixel on one object", figure)
    median, slow = 1000 * np.quantile(line_times(lambda frame: encoded(sorter, frame), frames), [0.5, 0.99])
    show("One line per push", f"median {median:.3g} ms, 99th percentile {slow:.3g} ms")

    for name in ("cube", "white", "dark"):
        write_envi(folder / f"{name}.hdr", getattr(belt, name))
    trained.model.save(folder / "model.onnx")
    arguments = [folder / "model.onnx", folder / "cube.hdr", "-o", folder / "objects.jsonl"]
    seconds, memory = run_bandwise(
        "sort", *arguments, "--white", folder / "white.hdr", "--dark", folder / "dark.hdr"
    )
    show(f"`bandwise sort` on those {LINES:,} lines, start-up included", f"{seconds:.3g} s, {memory:.0f} MB")


def four_bands(model):
    belt = Belt(SAMPLES, FOUR, decayed=0.2, foreign=0.02, glare=0.1, seed=51).capture(FOUR_BAND_LINES)
    frames, sorter = belt.cube.values, sorter_for(model, belt)
    ours = best_time(lambda: encoded(sorter, frames), 5) / len(frames)
    objects = len(belt.objects) / len(frames) / ours
    show("Sorting 640 × 4 lines, with JSON", f"{1 / ours:,.0f} lines/s, {objects:,.0f} objects/s")

    # The simulator's outlines are exact to the pixel at this level.
    truth = Counter((one.first_line, one.first_column, one.area) for one in belt.objects)
    repeats, digests, growth, counted = MILLION // len(frames), set(), 0, True
    for chunk in (61, 1000, len(frames)):
        sorter, digest, memory = sorter_for(model, belt, BACKGROUND), hashlib.sha256(), []
        for repeat in range(repeats):
            found = [
                one for at in range(0, len(frames), chunk) for one in sorter.push(frames[at : at + chunk])
            ]
            offset = repeat * len(frames)
            counted &= (
                Counter((one["first_line"] - offset, one["columns"][0], one["area"]) for one in found)
                == truth
            )
            digest.update(repr([(one["id"], one["class"], one["confidence"]) for one in found]).encode())
            memory.append(psutil.Process().memory_info().rss / 1e6)
        growth = max(growth, max(memory[repeats // 2 :]) - max(memory[: repeats // 2]))
        digests.add(digest.hexdigest())
    job = f"A million four-band lines ({len(frames):,} replayed {repeats} times) in three chunk sizes"
    show(f"{job}: memory", f"{growth:+.1f} MB in the second half", "flat", growth < 5)
    show(
        "The same: objects",
        f"{sorter.summary()['objects']:,} of {repeats * len(belt.objects):,}",
        "each once",
        counted,
    )
    show("The same: distinct lists of verdicts", len(digests), "1", len(digests) == 1)


def main():
    logging.getLogger("bandwise").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sheet = write_captures(folder, 6, 96, 256, BANDS, mixed=True, decayed=0.4).sheet
        shared = {"model": "lda", "folds": 0, "background": BACKGROUND}
        full_spectrum(bandwise.train(sheet, preprocess="snv,d1", **shared), folder)
        four_bands(bandwise.train(sheet, preprocess="snv", wavelengths=FOUR, **shared).model)


if __name__ == "__main__":
    main()
