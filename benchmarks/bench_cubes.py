"""Class maps and cluster cleaning on simulated data, beside the usual libraries.

With --large, also the peak memory of `predict` and `extract` on a cube ten times the size (5.7 GB on disk).
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import spectral
from chemotools.derivative import SavitzkyGolay
from chemotools.scatter import StandardNormalVariate
from harness import DATA, best_time, compare, run_bandwise, show
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import bandwise
from bandwise.data.threads import thread_count
from bandwise.imaging.sampling import kept_pixels
from bandwise.io.cubes import read_cube, write_envi
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_map import classify_pixels
from bandwise.simulate import Belt, write_captures

LINES, SAMPLES, BANDS = 2000, 640, 224
PEER = "NumPy with the model folded"
PEER_BLOCKS = 1, 4, 8  # lines at once; the best depends on the interleave
GROUPS, GROUPS_FOR_PEER = 8375, 200


def peer_map(folded, lines, threads, scene, white, dark):
    """The derivative and LDA are one matrix, and SNV is applied to its few results.

    It has no novelty, and sees neither saturation nor dead elements.
    """
    (weights, bias), raw = folded, np.asarray(spectral.open_image(str(scene)).open_memmap())
    white, dark = (
        spectral.open_image(str(path)).open_memmap().mean(axis=0, dtype=np.float32) for path in (white, dark)
    )
    offset, gain = (np.empty_like(raw[0], np.float32) for _ in range(2))  # in the file's order
    offset[:], gain[:], classes = dark, 1 / (white - dark), np.empty(raw.shape[:2], np.uint8)

    def classify(starts):
        block = np.empty_like(raw[:lines], np.float32)
        for start in starts:
            np.copyto(block, raw[start : start + lines])  # faster than a subtraction that converts
            block -= offset
            block *= gain
            sums = weights @ block.transpose(0, 2, 1)
            spread = np.sqrt(np.einsum("lsb,lsb->ls", block, block) / BANDS - sums[:, -1] ** 2)
            classes[start : start + lines] = (sums[:, :-1] / spread[:, None] + bias).argmax(axis=1)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(classify, np.array_split(range(0, len(raw), lines), threads)))
    return classes


def fold(pipeline):
    """Weights (classes and the mean, bands), and a bias (classes, 1)."""
    weights = pipeline[1].transform(np.eye(BANDS)) @ pipeline[2].coef_.T
    weights = np.vstack([(weights - weights.mean(axis=0)).T, np.full(BANDS, 1 / BANDS)])
    return weights.astype(np.float32, order="C"), np.float32(pipeline[2].intercept_[:, None])


def our_map(model, *paths):
    model = bandwise.load(model)
    return classify_pixels(model, scene_for(model, *map(read_cube, paths))).best


def maps(folder):
    captures = write_captures(folder, 2, 64, SAMPLES, BANDS, mixed=True)
    model, references = folder / "model.onnx", (captures.white, captures.dark)
    trained = bandwise.train(captures.sheet, model="lda", preprocess="snv,d1", folds=0)
    trained.model.save(model)
    pipeline = make_pipeline(StandardNormalVariate(), SavitzkyGolay(15, 2, 1), LinearDiscriminantAnalysis())
    pipeline.fit(trained.fit.dataset.values, trained.fit.dataset.target.values)
    tray = Belt(SAMPLES, BANDS, seed=9).capture(LINES)
    numbers = {name: number for number, name in tray.names.items()}
    truth, on_objects = np.array([numbers[name] for name in trained.model.classes]), tray.mask > 0
    scene, folded = folder / "scene.hdr", fold(pipeline)
    for interleave in ("bsq", "bip", "bil"):
        write_envi(scene, tray.cube, interleave)
        job, paths = f"Class map of {SAMPLES} × {LINES:,} × {BANDS} raw, {interleave}", (scene, *references)
        found = {"ours": our_map(model, *paths), "peer": peer_map(folded, 8, 1, *paths)}
        ours = best_time(partial(our_map, model, *paths), 5)
        for threads in sorted({1, thread_count()}):
            with threadpool_limits(1):
                peer = min(
                    best_time(partial(peer_map, folded, lines, threads, *paths)) for lines in PEER_BLOCKS
                )
            compare(f"{job}, threads: ours {thread_count()}, the peer's {threads}", ours, peer, PEER, 3)
        right = {name: np.mean((truth[best] == tray.mask)[on_objects]) for name, best in found.items()}
        show("  object pixels right", f"{right['ours']:.4f}; the peer {right['peer']:.4f}")
    options = ["--white", captures.white, "--dark", captures.dark]
    commands = {
        "predict": ["predict", model, scene, *options, "-o", folder / "map.png"],
        "extract": ["extract", scene, *options, "-o", folder / "table.csv"],
    }
    for name, command in commands.items():
        seconds, peak = run_bandwise(*command)
        show(f"Whole `{name}` command, {len(tray.objects):,} objects", f"{seconds:.2f} s, {peak:.0f} MB")
    if "--large" in sys.argv:
        repeat_lines(scene, 10)
        for name, command in commands.items():
            seconds, peak = run_bandwise(*command)
            show(f"`{name}` at ten times the size", f"{seconds:.1f} s, {peak:.0f} MB", "1 GB", peak < 1000)


def repeat_lines(header, times):
    binary = header.with_suffix(".img")
    content = binary.read_bytes()
    with binary.open("ab") as file:
        for _ in range(times - 1):
            file.write(content)
    text = header.read_text(encoding="utf-8")
    header.write_text(text.replace(f"lines = {LINES}", f"lines = {times * LINES}"), encoding="utf-8")


def peer_kept(group):
    clusterings = [
        clusterer.fit_predict(group)
        for k in range(2, 6)
        for clusterer in (KMeans(k, random_state=0), AgglomerativeClustering(k))
    ]
    scores = [silhouette_score(group, clusters) for clusters in clusterings]
    best = clusterings[np.argmax(scores)]
    return best == np.bincount(best).argmax() if max(scores) >= 0.8 else np.ones(len(group), bool)


def cleaning():
    """Every group has stray pixels, so none takes the short cut for clean groups."""
    rng = np.random.default_rng(0)
    groups = rng.normal(0.5, 0.01, (GROUPS, 30, 128)).astype(np.float32)
    groups += (np.arange(30) < rng.integers(2, 12, (GROUPS, 1)))[..., None] * rng.uniform(
        0.1, 0.5, (GROUPS, 1, 1)
    )
    ours, theirs = best_time(lambda: kept_pixels(groups)), []
    peer = best_time(lambda: theirs.extend(map(peer_kept, groups[:GROUPS_FOR_PEER])), 1)
    name = f"scikit-learn, scaled from {GROUPS_FOR_PEER} groups"
    compare(f"Cleaning {GROUPS:,} groups of 30 × 128", ours, peer * GROUPS / GROUPS_FOR_PEER, name, 50)
    same = (kept_pixels(groups[:GROUPS_FOR_PEER]) == theirs).all(axis=1).sum()
    show("  same choices", f"{same} of {GROUPS_FOR_PEER}", "all", same == GROUPS_FOR_PEER)


def salami():
    sheet = DATA / "cubes" / "salami" / "captures.csv"
    if sheet.exists():
        accuracy = bandwise.train(sheet, group="day").scores.balanced_accuracy
        show("Salami, balanced accuracy with days held out", f"{accuracy:.4f}", "0.99", accuracy >= 0.99)


if __name__ == "__main__":
    cleaning()
    with tempfile.TemporaryDirectory() as temporary:
        maps(Path(temporary))
    salami()
