"""Reading large clean CSVs, and folders of small files, beside pandas. The spectra are simulated."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import best_time, compare, show

import bandwise

POINTS = 228
RUNS = 7  # of each new process


class Table(NamedTuple):
    rows: int
    bands: int
    form: str = "%.7g"
    separator: str = ","  # with semicolons come decimal commas
    quote: str = ""
    text_columns: int = 2


TABLES = {
    "wide": Table(13_370, 1_609),
    "full precision": Table(3_000, 1_609, "%r"),
    "narrow": Table(200_000, 24),
    "tiny": Table(100, 200),
    "semicolons": Table(20_000, 228, separator=";"),
    "quoted labels": Table(200_000, 24, quote='"'),
    "22 columns of text": Table(100_000, 24, text_columns=22),
}


def large_table(path, name, table):
    decimal = "," if table.separator == ";" else "."
    cells = [
        [table.form % value for value in row]
        for row in np.random.default_rng(0).random((200, table.bands)).tolist()
    ]
    spectra = [table.separator.join(row).replace(".", decimal) for row in cells]
    titles = ["label", "sample", *(f"note {letter}" for letter in ascii_lowercase[: table.text_columns - 2])]
    with path.open("w", encoding="utf-8") as file:
        print(*titles, *(f"{1000 + band}nm" for band in range(table.bands)), sep=table.separator, file=file)
        for row in range(table.rows):
            texts = [f"c{row % 8}", *[f"s{row // 3}"] * (table.text_columns - 1)]
            print(
                *(table.quote + text + table.quote for text in texts),
                spectra[row % 200],
                sep=table.separator,
                file=file,
            )
    np.testing.assert_array_equal(
        bandwise.read(path).values[-1], np.array(cells[(table.rows - 1) % 200], float)
    )

    keywords = {"sep": table.separator, "decimal": decimal}
    ours, peer = best_time(lambda: bandwise.read(path).meta), best_time(lambda: pd.read_csv(path, **keywords))
    compare(f"Read a {table.rows:,} × {table.bands:,} CSV ({name})", ours, peer, "pandas.read_csv")
    values, meta, peer = in_new_processes(
        path,
        "import bandwise; bandwise.read(path).values",
        "import bandwise; bandwise.read(path).meta",
        f"import pandas; pandas.read_csv(path, **{keywords})",
    )
    compare("The same in a new process, imports included", values, peer, "pandas.read_csv", target=1)
    compare("The same with `meta`, which imports pandas", meta, peer, "pandas.read_csv")


def in_new_processes(path, *scripts):
    """The best time of each. They take turns, so that a slow moment of the machine meets them all."""
    commands = [[sys.executable, "-c", f"path = {str(path)!r}; {script}"] for script in scripts]
    times = [
        [best_time(partial(subprocess.run, command, check=True), 1) for command in commands]
        for _ in range(RUNS)
    ]
    return np.min(times, axis=0)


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
        for name, table in TABLES.items():
            large_table(Path(scratch) / "large.csv", name, table)
        folders(Path(scratch))
