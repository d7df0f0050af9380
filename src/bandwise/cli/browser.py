"""The command that starts the browser app."""

import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from bandwise.data.errors import require_extra


def app(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The folder of your data.")] = Path(),
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="0 takes a free one. Default: 8750, or the next that is free."),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Look, label, train and check in a browser.

    Example: bandwise app trays
    """
    require_extra("nicegui", "app")
    from bandwise.app.server import serve

    def announce(address: str) -> None:
        print(f"bandwise is open at {address}\nKeep this window open. Press Ctrl+C to stop.", flush=True)
        if not no_browser:
            webbrowser.open(address)

    serve(folder, port, announce)
