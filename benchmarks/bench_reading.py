"""Reading large clean CSVs, and folders of small files, beside pandas. The spectra are simulated."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, compare, show

import bandwise

TABLES = [(13_370, 1_609, "%.7g"), (3_000, 1_609, "%r"), (200_000, 24, "%.7g")]  # rows, bands, number format
POINTS = 228


def large_table(folder, rows, bands, form):
    rng = np.random.default_rng(0)
    spectra = [",".join(form % value for value in row) for row in rng.random((200, bands)).tolist()]
    header = ",".join(f"{1000 + band}nm" for band in range(bands))
    path = folder / "large.csv"
    with path.open("w", encoding="utf-8") as file:
        file.write(f"label,sample,{header}\n")
        file.writelines(f"c{row % 8},s{row // 3},{spectra[row % 200]}\n" for row in range(rows))
    np.testing.assert_array_equal(
        bandwise.read(path).values[-1], np.array(spectra[(rows - 1) % 200].split(","), float)
    )
    ours, peer = best_time(lambda: bandwise.read(path)), best_time(lambda: pd.read_csv(path))
    compare(f"Read a {rows:,} × {bands:,} CSV, written as {form}", ours, peer, "pandas.read_csv", target=1)
    ours, peer = in_new_process("bandwise", "read", path), in_new_process("pandas", "read_csv", path)
    compare("The same in a new process, imports included", ours, peer, "pandas.read_csv", target=1)


def in_new_process(package, function, path):
    command = [sys.executable, "-c", f"import sys, {package}; {package}.{function}(sys.argv[1])", path]
    return best_time(lambda: subprocess.run(command, check=True))


def folder_of(folder, count):
    rng = np.random.default_rng(0)
    positions = np.linspace(900, 1700, POINTS)
    for index in range(count):
        path = folder / f"class{index % 4}" / f"scan{index}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = "".join(f"{x:.3f},{y:.6f}\n" for x, y in zip(positions, rng.random(POINTS), strict=True))
        path.write_text("Wavelength (nm),Absorbance (AU)\n" + rows, encoding="utf-8")
    return folder


def folders(folder):
    small, large = folder_of(folder / "small", 500), folder_of(folder / "large", 5000)
    few, many = best_time(lambda: bandwise.read(small)), best_time(lambda: bandwise.read(large))
    peer = best_time(lambda: np.array([pd.read_csv(path).iloc[:, 1] for path in large.rglob("*.csv")]))
    compare("Read a folder of 5,000 two-column files", many, peer, "a loop of pandas.read_csv")
    show("From 500 to 5,000 files", f"{many / few:.3g}x the time", "at most 12x", many / few <= 12)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for table in TABLES:
            large_table(Path(scratch), *table)
        folders(Path(scratch))
