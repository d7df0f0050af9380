"""Command options made from the jobs' keywords, so that each is defined once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from bandwise.data.options import as_flag, spelled

Command = Callable[..., None]

DataArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="A table, a folder of spectra, a cube or a capture sheet.")
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file (.onnx).")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]


def output_option(meaning: str) -> Any:
    return typer.Option("--output", "-o", help=meaning)


def with_options(command: Command, job: Callable[..., Any] | None) -> Command:
    """Turn a command's `**options` into the keywords of its job. It gets those that differ from their defaults.

    Without a job it has none: listing the commands must not load every one's libraries.
    """
    parameters = dict(inspect.signature(command).parameters)
    shared = {}
    if parameters.pop("options", None) and job:
        from bandwise.workflows.keywords import keywords_of

        shared = {
            name: _parameter(name, one.kind, one.default, one.help) for name, one in keywords_of(job).items()
        }

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        command(
            **{
                name: value
                for name, value in given.items()
                if name not in shared or value != shared[name].default
            }
        )

    parameters |= shared
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    vars(wrapper)["__signature__"] = inspect.Signature(list(parameters.values()))
    return wrapper


def _parameter(name: str, kind: Any, default: Any, meaning: str) -> inspect.Parameter:
    if repeatable := get_origin(kind) in (list, dict):
        kind, default = list[str] | None, None
    option = typer.Option(
        as_flag(name),
        help=spelled(meaning, as_flag),
        metavar="KEY=VALUE" if name == "settings" else "TEXT" if repeatable else None,
        show_default=bool(default) or name == "seed",
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )
