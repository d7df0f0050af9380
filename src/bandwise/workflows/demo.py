"""The whole path on simulated captures: extract, train, predict, choose four bands and sort a belt."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bandwise.data import InputError, progress
from bandwise.io.writing import check_outputs, write_bytes
from bandwise.report.verdict import how_good
from bandwise.simulate import write_captures
from bandwise.workflows.extract import extract
from bandwise.workflows.fitting.result import report_path
from bandwise.workflows.options import SeedOptions
from bandwise.workflows.predict import predict
from bandwise.workflows.record import command_line
from bandwise.workflows.sorting.demo import sort_simulated_belt
from bandwise.workflows.train import train

MARKER = "SIMULATED.txt"
MARKER_TEXT = "`bandwise demo` made this folder from simulated data, and replaces its files when run again.\n"


@dataclass(frozen=True)
class Step:
    command: str  # does the same from a terminal
    outcome: str


@dataclass(frozen=True)
class Demo:
    folder: Path
    report: Path
    steps: list[Step]
    scores: dict[str, float]  # of the full-spectrum model, by validation

    def summary(self) -> dict[str, Any]:
        steps = [vars(step) for step in self.steps]
        return {
            "simulated": True,
            "folder": self.folder,
            "report": self.report,
            "steps": steps,
            **self.scores,
        }


def demo(folder: str | Path = "bandwise-demo", seed: int = 0) -> Demo:
    """Simulate raw captures in `folder`, which must be empty or an earlier demo's, and take them to a sorter."""
    folder, options = Path(folder), SeedOptions.parse({"seed": seed})
    _claim(folder)
    table, full, four = (folder / name for name in ("simulated.csv", "full.onnx", "four-band.onnx"))
    steps: list[Step] = []
    with progress("Demo", 5) as advance:

        def done(command: str | list[object], outcome: str) -> None:
            steps.append(Step(command if isinstance(command, str) else command_line(command), outcome))
            advance()

        captures = write_captures(folder, count=15, seed=options.seed)
        objects = extract(captures.captures, table, labels=captures.labels).spectra
        done(
            ["extract", captures.captures, "--labels", captures.labels, "-o", table],
            f"Calibrated {len(captures.objects)} simulated trays and found {len(objects)} objects.",
        )

        trained = train(table, full, seed=seed)
        assert trained.scores
        done(trained.command, how_good(trained.scores))

        fresh = write_captures(
            folder / "new", count=1, lines=192, samples=256, mixed=True, foreign=0.1, seed=1000 + seed
        )
        picture = folder / "new" / "map.png"
        verdicts = predict(full, fresh.captures, picture).table
        done(
            ["predict", full, fresh.captures, "-o", picture],
            f"Mapped a new simulated tray: {len(verdicts)} objects, {verdicts['is_unknown'].sum()} of them unknown.",
        )

        camera = train(table, four, bands=4, seed=seed)
        assert camera.scores
        done(
            camera.command,
            f"On {', '.join(f'{band:.0f}' for band in camera.model.axis.values)} nm alone, "
            f"balanced accuracy is {camera.scores.balanced_accuracy:.1%}.",
        )

        belt = sort_simulated_belt(camera.model, folder / "belt", seed=100 + seed)
        done(
            ["sort", four, *belt.arguments],
            f"Sorted a simulated belt at {belt.summary['lines_per_second']:,.0f} lines a second: "
            f"{belt.right:,} of {belt.true_objects:,} objects got the right verdict.",
        )
    return Demo(folder, report_path(full), steps, trained.scores.headline())


def _claim(folder: Path) -> None:
    check_outputs([folder / MARKER])
    if folder.is_dir() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise InputError(
            f"{folder} holds other files, which the demo might replace. Name a new or empty folder."
        )
    write_bytes(folder / MARKER, MARKER_TEXT.encode())
