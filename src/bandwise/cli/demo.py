from pathlib import Path
from typing import Annotated

import typer

from bandwise.cli.options import Json
from bandwise.cli.output import finish


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new folder.")] = Path("bandwise-demo"),
    seed: Annotated[int, typer.Option(help="Seed of every random choice.")] = 0,
    as_json: Json = False,
) -> None:
    """Run the whole path on simulated captures.

    Example: bandwise demo
    """
    from bandwise.workflows.demo import demo

    result = demo(folder, seed)
    lines = ["All data in this demo is simulated. Each command repeats its step."]
    lines += [f"\n> {step.command}\n{step.outcome}" for step in result.steps]
    finish(as_json, result.summary(), [*lines, f"\nOpen the report in a browser: {result.report}"], [folder])
