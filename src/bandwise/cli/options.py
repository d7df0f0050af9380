"""Command options made from the option classes, so that each is defined once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import typer

from bandwise.io.options import ReadOptions
from bandwise.workflows.options import Options, flag

Command = Callable[..., None]

DataArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="A table, a folder of spectra, a cube or a capture sheet.")
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file (.onnx).")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]


def output_option(meaning: str) -> Any:
    return typer.Option("--output", "-o", help=meaning)


def with_options(
    options: type[Options] = Options, epilog: Callable[[], str] | None = None
) -> Callable[[Command], Command]:
    """Turn a command's `**options` into the fields of `options` and of `ReadOptions`.

    The command gets only those that differ from their defaults. `epilog` is called for --help alone.
    """

    def decorate(command: Command) -> Command:
        own = {
            name: parameter
            for name, parameter in inspect.signature(command, eval_str=True).parameters.items()
            if parameter.kind is not parameter.VAR_KEYWORD
        }
        shared: dict[str, inspect.Parameter] = {}
        defaults: dict[str, Any] = {**inspect.signature(ReadOptions).parameters, **options.model_fields}
        for source in (options, ReadOptions):
            for name, hint in get_type_hints(source, include_extras=True).items():
                if get_origin(hint) is Annotated and name not in {*own, *shared, *options.without}:
                    shared[name] = _parameter(name, hint, defaults[name].default)

        @functools.wraps(command)
        def wrapper(**given: Any) -> None:
            command(
                **{
                    name: value
                    for name, value in given.items()
                    if name in own or value != shared[name].default
                }
            )

        parameters = {**own, **shared}
        wrapper.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
        vars(wrapper).update(__signature__=inspect.Signature(list(parameters.values())), epilog=epilog)
        return wrapper

    return decorate


def _parameter(name: str, hint: Any, default: Any) -> inspect.Parameter:
    kind, *extras = get_args(hint)
    if repeatable := get_origin(kind) in (list, dict):
        kind, default = list[str] | None, None
    option = typer.Option(
        flag(name),
        help=next(extra for extra in extras if isinstance(extra, str)),
        metavar="KEY=VALUE" if name == "settings" else "TEXT" if repeatable else None,
        show_default=bool(default) or name == "seed",
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )
