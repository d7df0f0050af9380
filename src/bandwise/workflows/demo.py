"""The whole path on simulated captures: classes, a foreign body, moisture, four bands and a sorted belt."""

import json
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from bandwise.data import Array, InputError, counted, progress
from bandwise.io.cubes import write_envi
from bandwise.io.writing import check_writable, write_bytes
from bandwise.report.verdict import verdict
from bandwise.runtime.model import Model
from bandwise.runtime.verdicts import UNKNOWN
from bandwise.simulate import FOREIGN, Belt, Tray, write_captures
from bandwise.simulate.capture_set import DESCRIPTION
from bandwise.workflows.extract import extract
from bandwise.workflows.keywords import Chosen, command_line
from bandwise.workflows.options import SeedOptions
from bandwise.workflows.predict import predict
from bandwise.workflows.sort import sort
from bandwise.workflows.train import report_path, train

PRODUCT, VALVES, DELAY = "almond", 128, 200
BACKGROUND = 0.15
MOISTURE = (8, 16)  # percent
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
    folder, seed = Path(folder), Chosen(SeedOptions, {"seed": seed})["seed"]
    _claim(folder)
    table, full, four = (folder / name for name in ("simulated.csv", "full.onnx", "four-band.onnx"))
    steps: list[Step] = []
    with progress("Demo", 6) as advance:

        def done(command: str, outcome: str) -> None:
            steps.append(Step(command, outcome))
            advance()

        captures = write_captures(folder, count=15, seed=seed, moisture=MOISTURE)
        objects = extract(captures.captures, table, labels=captures.labels).spectra
        done(
            command_line(["extract", captures.captures, "-o", table], {"labels": captures.labels}),
            f"Calibrated {len(captures.objects)} simulated trays and found {len(objects)} objects.",
        )

        trained = train(table, full, seed=seed)
        assert trained.scores
        done(trained.command, verdict(trained.scores)[0])

        fresh = write_captures(
            folder / "new",
            count=1,
            lines=192,
            samples=256,
            mixed=True,
            foreign=0.1,
            moisture=MOISTURE,
            seed=1000 + seed,
        )
        picture = folder / "new" / "map.png"
        verdicts = predict(full, fresh.captures, picture).table
        foreign = sum(one.label == FOREIGN for tray in fresh.objects.values() for one in tray)
        done(
            command_line(["predict", full, fresh.captures, "-o", picture]),
            f"Mapped a new simulated tray with {counted(foreign, 'foreign body', 'foreign bodies')} among its "
            f"{len(verdicts)} objects, and called {verdicts['is_unknown'].sum()} unknown.",
        )

        measured = train(
            captures.captures,
            folder / "moisture.onnx",
            labels=folder / "lab.csv",
            value="moisture",
            seed=seed,
        )
        assert measured.scores
        done(measured.command, verdict(measured.scores)[0])

        camera = train(table, four, bands=4, seed=seed)
        assert camera.scores
        done(
            camera.command,
            f"On {', '.join(f'{band:.0f}' for band in camera.model.axis.values)} nm alone, "
            f"balanced accuracy is {camera.scores.main}.",
        )

        belt = sort_simulated_belt(camera.model, folder / "belt", seed=100 + seed, moisture=MOISTURE)
        done(
            command_line(["sort", four, belt.frames, "-o", belt.output], belt.options),
            f"Sorted a simulated belt at {belt.summary['lines_per_second']:,.0f} lines a second: "
            f"{belt.right:,} of {belt.true_objects:,} objects got the right verdict. "
            f"{VALVES} simulated valves then blew off {belt.removed:.0%} of what was not {PRODUCT}, "
            f"and {belt.lost:.0%} of what was.",
        )
    return Demo(folder, report_path(full), steps, trained.scores.headline())


def trays_to_paint(folder: Path) -> dict[str, Array]:
    """Simulate raw trays of almonds with no masks: four to paint, and a new one to judge.

    This gives each one's true mask, in which 1 is sound and 2 is decayed.
    """
    _claim(folder)
    masks = {}
    for seed, name in enumerate(["almonds1", "almonds2", "almonds3", "almonds4", "new-lot"]):
        tray = Belt(240, 48, ["almond"], pitch=48, fill=0.95, decayed=0.45, seed=seed).capture(192)
        write_envi(folder / f"{name}.hdr", tray.cube, description=DESCRIPTION)
        masks[name] = tray.mask
    for name, reference in (("white", tray.white), ("dark", tray.dark)):
        write_envi(folder / f"{name}_reference.hdr", reference, description=DESCRIPTION)
    return masks


@dataclass(frozen=True)
class SortedBelt:
    summary: dict[str, Any]  # of `sort`
    true_objects: int
    right: int  # objects of the right class; for a foreign one, that is unknown
    output: Path
    frames: Path
    options: dict[str, Any]  # those of `sort` that repeat the run
    removed: float  # the share of the other objects whose centres met air
    lost: float  # the same for the product


def sort_simulated_belt(
    model: Model, folder: Path, lines: int = 4096, seed: int = 100, **belt: Any
) -> SortedBelt:
    """Record a belt on the model's own bands in `folder`, sort it, and score the verdicts against the truth.

    The model was trained on the simulator's classes. The other arguments are `Belt`'s.
    """
    recording = Belt(bands=model.axis, seed=seed, **{"foreign": 0.03, **belt}).capture(lines)
    frames, white, dark = (folder / f"{name}.hdr" for name in ("belt", "white", "dark"))
    for path, cube in ((frames, recording.cube), (white, recording.white), (dark, recording.dark)):
        write_envi(path, cube, description=DESCRIPTION)
    output = folder / "objects.jsonl"
    output.unlink(missing_ok=True)  # an earlier demo's, which would be added to
    options: dict[str, Any] = {"white": white, "dark": dark, "background": BACKGROUND}
    options["accept"], states = PRODUCT, dict[int, int]()
    result = sort(model, frames, output, valves=VALVES, delay=DELAY, eject=states.__setitem__, **options)
    truth = {(one.first_line, one.first_column): one.label for one in recording.objects}
    right = 0
    for line in output.read_text(encoding="utf-8").splitlines():
        found = json.loads(line)
        label = truth.get((found["first_line"], found["columns"][0]))
        right += found["class"] == (UNKNOWN if label == FOREIGN else label)
    return SortedBelt(
        result.summary(), len(truth), right, output, frames, options, *_blown_off(recording, states)
    )


def _blown_off(recording: Tray, states: dict[int, int]) -> tuple[float, float]:
    """`states` holds the valves' bits from each line on."""
    starts, samples = sorted(states), recording.cube.values.shape[1]
    blown: dict[bool, list[int]] = {False: [], True: []}
    for one in recording.objects:
        line, column = map(round, one.centre)
        at = bisect_right(starts, line + DELAY)
        state = states[starts[at - 1]] if at else 0
        blown[one.label == PRODUCT].append(state >> column * VALVES // samples & 1)
    return fmean(blown[False]), fmean(blown[True])


def _claim(folder: Path) -> None:
    check_writable(folder / MARKER)
    if folder.is_dir() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise InputError(
            f"{folder} holds other files, which the demo might replace. Name a new or empty folder."
        )
    write_bytes(folder / MARKER, MARKER_TEXT.encode())
