"""The line sorter beside NumPy with the model folded, and chemotools + scikit-learn, on simulated 640-pixel frames.

The sorter's times include finding, judging and JSON-encoding the objects. The peer's end at a class per pixel.
"""

import hashlib
import json
import logging
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from chemotools.derivative import SavitzkyGolay
from chemotools.scatter import StandardNormalVariate
from harness import best_time, compare, run_bandwise, show
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import bandwise
from bandwise.io.cubes import write_envi
from bandwise.simulate import Belt, write_captures

SAMPLES, BANDS, FOUR = 640, 224, [970, 1210, 1450, 1580]
LINES, PEER_LINES, FOUR_BAND_LINES, MILLION = 2048, 192, 20_000, 1_000_000
BACKGROUND, REJECT = 0.15, {"decayed": 0.05}
PEER = "chemotools + scikit-learn"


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


def peer_for(training, belt):
    pipeline = make_pipeline(StandardNormalVariate(), SavitzkyGolay(15, 2, 1), LinearDiscriminantAnalysis())
    pipeline.fit(training.values, training.target.values)
    dark = belt.dark.values.mean(axis=0, dtype=np.float32)
    gain = 1 / (belt.white.values.mean(axis=0, dtype=np.float32) - dark)

    def classify(frames, skip_belt=False):
        spectra = ((frames - dark) * gain).reshape(-1, BANDS)
        spectra = spectra[spectra.mean(axis=1) >= BACKGROUND] if skip_belt else spectra
        return pipeline.predict(spectra) if len(spectra) else []

    return classify


def folded_peer_seconds(model, belt):
    """Calibration in place, one matrix product and the best class, line by line on one thread."""
    dark = np.ascontiguousarray(belt.dark.values.mean(axis=0, dtype=np.float32).T)
    gain = 1 / (np.ascontiguousarray(belt.white.values.mean(axis=0, dtype=np.float32).T) - dark)
    weights, values = np.ascontiguousarray(model.linear_form().weights.T), np.empty_like(dark)

    def job():
        for frame in belt.cube.values:
            np.multiply(np.subtract(frame.T, dark, out=values), gain, out=values)
            (weights @ values).argmax(axis=0)

    with threadpool_limits(1):
        return best_time(job, 5) / LINES


def peer_seconds_per_line(classify, frames, **options):
    """At whichever number of lines per call suits it best."""

    def job(step):
        for start in range(0, PEER_LINES, step):
            classify(frames[start : start + step], **options)

    return min(best_time(lambda step=step: job(step), 2) for step in (1, 4, 16)) / PEER_LINES


def full_spectrum(trained, folder):
    belt = Belt(SAMPLES, BANDS, decayed=0.2, foreign=0.02, glare=0.1, seed=50).capture(LINES)
    frames, classify = belt.cube.values, peer_for(trained.fit.dataset, belt)
    peer, sorter = peer_seconds_per_line(classify, frames), sorter_for(trained.model, belt)
    ours = best_time(lambda: encoded(sorter, frames), 7) / LINES
    covered = f"{np.mean(belt.mask > 0):.0%} of the belt covered"
    compare(f"Sorting a 640 × 224 line, BIL, snv,d1 + lda, {covered}", ours, peer, PEER, 20)
    show(
        "The same, against the goal", f"{1 / ours:,.0f} lines/s, {peer / ours:.3g}x", "80x", peer / ours >= 80
    )
    with threadpool_limits(1):
        pushing = best_time(lambda: sorter.push(frames), 7) / LINES
    compare("The same without JSON", pushing, folded_peer_seconds(trained.model, belt), "NumPy, folded", 3)
    reading = best_time(frames.max, 7) / LINES
    show(
        "Reading the same bytes alone, on one core",
        f"{reading:.3g} s, {reading / ours:.0%} of the sorter's time",
    )
    skipping = peer_seconds_per_line(classify, frames, skip_belt=True)
    compare("The same, where the peer too skips the belt", ours, skipping, PEER)
    by_pixel = np.ascontiguousarray(frames)
    compare("The same in BIP", best_time(lambda: encoded(sorter, by_pixel)) / LINES, peer, PEER, 20)
    covering = sorter_for(trained.model, belt, background=-1)
    seconds = best_time(lambda: encoded(covering, frames)) / LINES
    compare("The same with every pixel on an object", seconds, peer, PEER, 20)

    single = line_times(lambda frame: encoded(sorter, frame), frames)
    slow, usual = np.quantile(single, 0.99), np.median(line_times(classify, frames[:PEER_LINES]))
    compare("One line per push: our 99th percentile, the peer's median", slow, usual, PEER, 5)
    show("One line per push: our median", f"{np.median(single):.3g} s")

    for name in ("cube", "white", "dark"):
        write_envi(folder / f"{name}.hdr", getattr(belt, name))
    trained.model.save(folder / "model.onnx")
    arguments = [folder / "model.onnx", folder / "cube.hdr", "-o", folder / "objects.jsonl"]
    seconds, memory = run_bandwise(
        "sort", *arguments, "--white", folder / "white.hdr", "--dark", folder / "dark.hdr"
    )
    show(f"`bandwise sort` on those {LINES:,} lines, start-up included", f"{seconds:.3g} s, {memory:.0f} MB")
    return peer


def four_bands(model, peer):
    belt = Belt(SAMPLES, FOUR, decayed=0.2, foreign=0.02, glare=0.1, seed=51).capture(FOUR_BAND_LINES)
    frames, sorter = belt.cube.values, sorter_for(model, belt)
    ours = best_time(lambda: encoded(sorter, frames), 5) / len(frames)
    job = f"Sorting a 640 × 4 line ({1 / ours:,.0f} lines/s, {len(belt.objects) / len(frames) / ours:,.0f} objects/s)"
    compare(job, ours, peer, f"{PEER} at 224 bands", 100)

    truth = Counter((one.first_line, one.first_column, one.area) for one in belt.objects)
    repeats, digests, growth, counted = MILLION // len(frames), set(), 0, True
    for chunk in (61, 1000, len(frames)):
        sorter, digest, memory = sorter_for(model, belt), hashlib.sha256(), []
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
        peer = full_spectrum(bandwise.train(sheet, preprocess="snv,d1", **shared), folder)
        four_bands(bandwise.train(sheet, preprocess="snv", wavelengths=FOUR, **shared).model, peer)


if __name__ == "__main__":
    main()
