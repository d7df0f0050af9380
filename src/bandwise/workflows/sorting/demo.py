"""The demo's last step: a simulated belt, sorted with a model of a few bands."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bandwise.io.cubes import write_envi
from bandwise.runtime.model import Model
from bandwise.runtime.verdicts import UNKNOWN
from bandwise.simulate import FOREIGN, Belt
from bandwise.simulate.capture_set import DESCRIPTION
from bandwise.workflows.sort import sort

BACKGROUND = 0.15


@dataclass(frozen=True)
class SortedBelt:
    summary: dict[str, Any]  # as `sort --json` prints it
    true_objects: int
    right: int  # objects of the right class; for a foreign one, that is unknown
    output: Path
    arguments: list[str | Path]  # those of `bandwise sort MODEL` that repeat the run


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
    result = sort(model, frames, output, white=white, dark=dark, background=BACKGROUND)
    truth = {(one.first_line, one.first_column): one.label for one in recording.objects}
    right = 0
    for line in output.read_text(encoding="utf-8").splitlines():
        found = json.loads(line)
        label = truth.get((found["first_line"], found["columns"][0]))
        right += found["class"] == (UNKNOWN if label == FOREIGN else label)
    arguments: list[str | Path] = [
        frames,
        "--white",
        white,
        "--dark",
        dark,
        "--background",
        str(BACKGROUND),
        "-o",
        output,
    ]
    return SortedBelt(result.summary(), len(truth), right, output, arguments)
