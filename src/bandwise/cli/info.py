from pathlib import Path
from typing import Annotated, Any

import typer

from bandwise.cli.options import Json, with_options
from bandwise.cli.output import finish
from bandwise.data import listing
from bandwise.workflows.options import InfoOptions


@with_options(InfoOptions)
def info(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A data file, a folder or a model.")],
    preview: Annotated[
        Path | None, typer.Option(help="Draw the spectra, or a cube at pixel scale (.png).")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Say what a data file or a model holds.

    Example: bandwise info tray.hdr --preview tray.png
    """
    from bandwise.workflows.info import info

    facts = info(path, preview, **options)
    finish(as_json, facts, _lines(facts), [preview])


def _lines(facts: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for name, value in facts.items():
        if isinstance(value, dict) and value and not indent:
            lines += [f"{name}:", *_lines(value, "  ")]
        elif value not in (None, "", [], {}):
            lines.append(f"{indent}{name}: {_text(value)}")
    return lines


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return listing((f"{name or 'empty'} ({count})" for name, count in value.items()), 24)
    if isinstance(value, list):
        return listing(map(_text, value), 20)
    return f"{value:.6g}" if isinstance(value, float) else str(value)
