"""Every command and its Python call on simulated data, at a usual size and at ten times that.

A command's time includes start-up; the call's is in this process, with everything imported.
"""

import logging
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from harness import best_time, compare, run_bandwise, run_python, show

import bandwise
from bandwise.simulate import spectra_table, write_captures

STUDY = 'models = ["lda", "pls-da"]\nrecipes = ["none", "snv,d1"]\nrepeats = 2\nbaseline = "none"\n'


def measure(shape, name, *inputs, output=None, **options):
    """One row for `bandwise NAME INPUTS -o OUTPUT OPTIONS` and for the same call."""

    def afresh():
        """Studies and searches would resume."""
        for earlier in output.parent.glob(f"{output.stem}*") if output else ():
            shutil.rmtree(earlier) if earlier.is_dir() else earlier.unlink()

    flags = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]
    afresh()
    call = best_time(lambda: getattr(bandwise, name)(*inputs, *([output] if output else []), **options), 1)
    afresh()
    seconds, memory = run_bandwise(name, *inputs, *(["-o", output] if output else []), *flags)
    show(f"`{name}`, {shape}", f"{seconds:.2f} s, {memory:.0f} MB; the call {call:.2f} s")


def tables(folder, rows, bands, classes, everything=True, contrast=1.0):
    data, new, model = folder / "data.csv", folder / "new.csv", folder / "model.onnx"
    for seed, path in enumerate((data, new)):
        spectra = spectra_table(rows, bands, classes, contrast=contrast, seed=seed)
        spectra.to_frame().to_csv(path, index=False, float_format="%.7g")
    shape = f"{rows:,} × {bands:,}, {classes} {'overlapping ' * (contrast < 1)}classes"
    measure(shape, "train", data, output=model)
    measure(shape, "predict", model, new, output=folder / "verdicts.csv")
    measure(shape, "evaluate", model, new)
    if everything:
        (folder / "grid.toml").write_text(STUDY)
        bandwise.train(data, folder / "network.onnx", model="ann", folds=0, settings={"epochs": 3})
        measure(shape, "info", data)
        measure(shape, "convert", data, output=folder / "tidy.csv")
        measure(shape, "select", data, output=folder / "chosen.csv", bands=4)
        measure(shape, "tune", data, output=folder / "tuned.onnx", model="lda", trials=10)
        measure(shape, "finetune", folder / "network.onnx", new, output=folder / "head.onnx")
        measure(shape, "study", folder / "grid.toml", data, output=folder / "results")


def other_questions(folder, rows):
    data, old, new = (folder / name for name in ("wet.csv", "first.csv", "second.csv"))
    spectra_table(rows, 223, 2, moisture=(8, 16)).to_frame().to_csv(data, index=False, float_format="%.7g")
    standards = spectra_table(20, 223, 2, moisture=(8, 16), seed=1)
    standards.to_frame().to_csv(old, index=False)
    replace(standards, values=1.1 * standards.values + 0.05).to_frame().to_csv(new, index=False)
    shape = f"{rows:,} × 223"
    measure(shape, "explore", data, output=folder / "look.html")
    measure(f"genuine, {shape}", "train", data, output=folder / "real.onnx", genuine="class 1")
    measure(f"a quantity, {shape}", "train", data, output=folder / "amount.onnx", value="moisture")
    measure(f"a quantity, {shape}", "predict", folder / "amount.onnx", data, output=folder / "values.csv")
    measure(
        shape,
        "transfer",
        folder / "amount.onnx",
        output=folder / "moved.onnx",
        old=old,
        new=new,
        training=data,
    )


def cubes(folder, lines):
    """Trays of many tiny objects."""
    captures = write_captures(folder, count=2, lines=lines, samples=320, bands=97, mixed=True, pitch=12)
    model, cube = folder / "pixels.onnx", captures.captures / "tray01.hdr"
    shape = f"{lines:,} × 320 × 97 with {len(captures.objects['tray01']):,} objects"
    measure(f"two cubes of {shape}", "train", captures.sheet, output=model, model="lda", preprocess="snv,d1")
    measure(shape, "extract", cube, output=folder / "objects.csv")
    measure(shape, "predict", model, cube, output=folder / "map.png")
    measure(shape, "sort", model, cube, output=folder / "stream.jsonl", background=0.15)


def start_up(folder):
    few = folder / "few.csv"
    spectra_table(100, 223, 4, seed=2).to_frame().to_csv(few, index=False)
    ours = best_time(
        lambda: run_bandwise("predict", folder / "model.onnx", few, "-o", folder / "few-out.csv")
    )
    peer = best_time(lambda: run_python("-c", "import sklearn.svm"))
    compare("`predict` on 100 spectra", ours, peer, "importing sklearn.svm", 1)


def main(folder):
    logging.getLogger("bandwise").setLevel(logging.ERROR)
    bandwise.demo(folder / "warm-up")
    seconds, memory = run_bandwise("demo", folder / "demo")
    show("`demo`", f"{seconds:.2f} s, {memory:.0f} MB")
    tables(folder, 300, 223, 4)
    start_up(folder)
    tables(folder, 3000, 223, 4)
    tables(folder, 3000, 223, 4, everything=False, contrast=0.15)  # auto skips its kernels on clear classes
    tables(folder, 600, 2001, 30, everything=False)
    for size in (300, 3000):
        other_questions(folder, size)
        cubes(folder / str(size), size)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
