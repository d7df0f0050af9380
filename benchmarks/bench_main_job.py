"""The commands of the main job on simulated tables, start-up included."""

import tempfile
from pathlib import Path

from harness import best_time, compare, run_bandwise, run_python, show

from bandwise.simulate import spectra_table

SHAPES = {"usual": (500, 224, 4), "ten times": (5000, 224, 4), "30 classes, 2,001 bands": (600, 2001, 30)}


def main(folder):
    for name, (rows, bands, classes) in SHAPES.items():
        table = spectra_table(rows, bands, classes).to_frame()
        data, new, model = folder / "data.csv", folder / "new.csv", folder / "model.onnx"
        table.to_csv(data, index=False, float_format="%.7g")
        table[:100].to_csv(new, index=False, float_format="%.7g")
        shape = f"{rows:,} x {bands:,}, {classes} classes"
        for command in (("info", data), ("train", data, "-o", model), ("evaluate", model, new)):
            seconds, memory = run_bandwise(*command)
            show(f"`{command[0]}`, {shape}", f"{seconds:.2f} s, {memory:.0f} MB")
        command = ("predict", model, new, "-o", folder / "out.csv")
        ours = best_time(lambda command=command: run_bandwise(*command))
        peer = best_time(lambda: run_python("-c", "import sklearn.svm"))
        compare(f"`predict`, 100 spectra, {name}", ours, peer, "importing sklearn.svm", 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
