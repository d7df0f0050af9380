"""The `bandwise` command."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

import bandwise

# Each module has a function for each of its commands, which calls the job of the same name.
COMMANDS = {
    **dict.fromkeys(["demo", "info", "explore", "convert", "extract"], "files"),
    **dict.fromkeys(["train", "select", "tune", "finetune", "transfer", "study"], "training"),
    **dict.fromkeys(["predict", "evaluate"], "applying"),
    **dict.fromkeys(["sort", "record"], "sort"),
    "app": "browser",
}
INTERRUPTED = 130
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bandwise {bandwise.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """From NIR spectra and hyperspectral cubes to an honestly validated model.

    Start with: bandwise demo
    """


def _app(arguments: list[str]) -> typer.Typer:
    """Only the command that is asked for, or else all of them without their options."""
    from bandwise.cli.help import GroupedHelp
    from bandwise.cli.options import with_options

    app = typer.Typer(
        callback=_root,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    asked = [name for name in COMMANDS if name in arguments[:1]]
    for name in asked or COMMANDS:
        module = import_module(f"bandwise.cli.{COMMANDS[name]}")
        command = with_options(getattr(module, name), getattr(bandwise, name, None) if asked else None)
        epilog = getattr(module, "EPILOGS", {}).get(name) if {"-h", "--help"} & set(arguments[1:]) else None
        app.command(name, cls=GroupedHelp, epilog=epilog and epilog(arguments))(command)
    return app


def run(arguments: list[str]) -> int:
    """Run one command line and give its exit status."""
    from bandwise.cli.output import terminal_feedback
    from bandwise.data import InputError
    from bandwise.data.options import as_flag, spelled

    try:
        with terminal_feedback():
            typer.main.get_command(_app(arguments)).main(arguments or ["--help"], prog_name="bandwise")
    except InputError as error:
        print(f"Error: {spelled(error.marked, as_flag)}", file=sys.stderr)
        return 2
    except MemoryError:
        print(
            "Error: this job needs more memory. Use fewer spectra or bands, or close other programs.",
            file=sys.stderr,
        )
        return 2
    except OSError as error:
        print(f"Error: {error.filename or 'the output'}: {error.strerror or error}.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:  # while a job's libraries load
        return INTERRUPTED
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a label must not crash a legacy console
    # The libraries make a million lasting objects as they load, which the collector would scan again and again.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    gc.freeze()  # and several times more as Python exits
    if status == INTERRUPTED:
        print("Stopped.", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(status)  # a normal exit would wait for fits that still run in threads
    sys.exit(status)
