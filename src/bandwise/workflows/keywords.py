"""From a TypedDict of options to checked values, a visible signature, and the command that repeats a job.

An option is an annotated key. The first type of its union is what the value becomes, the text is its help,
and pydantic's `Field` gives its limits and its default, which is otherwise None.
"""

import dataclasses
import functools
import inspect
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from bandwise.data import InputError, option, unknown_name
from bandwise.data.errors import why_invalid
from bandwise.data.options import as_flag, as_keyword, spelled
from bandwise.data.wording import short
from bandwise.datasets.inputs import Data, Input
from bandwise.io.options import ReadOptions

Job = TypeVar("Job", bound=Callable[..., Any])
Part = TypeVar("Part")

READING = {field.name for field in dataclasses.fields(ReadOptions)}
LENIENT_NUMBERS = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Keyword:
    name: str
    accepted: Any  # the types that a caller may give
    kind: Any  # the type that the value becomes
    checks: tuple[Any, ...]
    default: Any
    help: str

    @classmethod
    def of(cls, name: str, hint: Any) -> "Keyword":
        accepted, *checks, text = get_args(hint)
        members = get_args(accepted) if get_origin(accepted) in (Union, UnionType) else (accepted,)
        field = FieldInfo.from_annotation(hint)
        default = None if field.is_required() else field.default
        return cls(
            name,
            accepted,
            members[0] | None if NoneType in members else members[0],
            tuple(checks),
            default,
            text,
        )

    def checked(self, value: Any) -> Any:
        hint: Any = Annotated[self.kind, *self.checks, self.help]
        try:
            return TypeAdapter(hint, config=LENIENT_NUMBERS).validate_python(value)
        except ValidationError as error:
            shown = f"(a {type(value).__name__})" if "\n" in str(value) else value
            shown = short(shown, 80) if len(str(shown)) > 80 else shown
            raise InputError(f"{option(self.name, shown)}: {why_invalid(error)}.") from None


@functools.cache
def keywords(options: type) -> dict[str, Keyword]:
    return {
        name: Keyword.of(name, hint) for name, hint in get_type_hints(options, include_extras=True).items()
    }


def keywords_of(job: Callable[..., Any]) -> dict[str, Keyword]:
    """Those of a function that takes `**options: Unpack[...]`."""
    return keywords(get_args(get_type_hints(job)["options"])[0])


def spelled_out(job: Job) -> Job:
    """Show a job's options one by one in its signature and docstring, for `help` and notebooks."""
    signature, own = inspect.signature(job), keywords_of(job).values()
    *parameters, _ = signature.parameters.values()
    parameters += [
        inspect.Parameter(
            one.name, inspect.Parameter.KEYWORD_ONLY, default=one.default, annotation=one.accepted
        )
        for one in own
    ]
    vars(job)["__signature__"] = signature.replace(parameters=parameters)
    lines = [f"    {one.name}: {spelled(one.help, as_keyword)}" for one in own]
    job.__doc__ = "\n".join([inspect.cleandoc(job.__doc__ or ""), "", "Keyword Args:", *lines])
    return job


class Chosen(dict[str, Any]):
    """Every option of a job, checked. `changed` has those that differ from their defaults."""

    def __init__(self, options: type, given: Mapping[str, Any]) -> None:
        known = keywords(options)
        for name in sorted(given.keys() - known):
            raise unknown_name("option", name, known)
        checked = {name: known[name].checked(given[name]) for name in known if name in given}
        super().__init__({name: keyword.default for name, keyword in known.items()} | checked)
        self.changed = {name: value for name, value in checked.items() if value != known[name].default}

    def fill(self, part: Callable[..., Part], **others: Any) -> Part:
        """A lower layer's dataclass, from the options that share its fields' names."""
        names = inspect.signature(part).parameters.keys()
        return part(**{name: self[name] for name in names & self.keys()} | others)

    def alternative(self, parts: Mapping[str, Callable[..., Part]], name: str, **others: Any) -> Part:
        """Fill one of several dataclasses, and refuse the options that only the others take."""
        unused = self.changed.keys() - inspect.signature(parts[name]).parameters.keys() - READING
        for other, part in parts.items():
            for key in sorted(unused & inspect.signature(part).parameters.keys()):
                raise InputError(f"{option(key)} is for a model of {other}, not of {name}. Leave it out.")
        return self.fill(parts[name], **others)

    def input(self, data: Data | Sequence[Data]) -> Input:
        first, *more = data if isinstance(data, list | tuple) and data else [data]
        reading = READING & self.changed.keys()
        return self.fill(Input, data=first, more=more, reading={name: self[name] for name in sorted(reading)})


def command_line(words: list[object], options: Mapping[str, Any] | None = None) -> str:
    words = ["bandwise", *words]
    for name, value in (options or {}).items():
        items = [f"{key}={_text(part)}" for key, part in value.items()] if isinstance(value, dict) else value
        for item in items if isinstance(items, list) else [items]:
            words += [as_flag(name)] if item is True else [as_flag(name), item]
    return " ".join(_quote(str(word)) for word in words)


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _quote(word: str) -> str:
    """Double quotes where they are safe, since Windows shells know them too."""
    if shlex.quote(word) == word or re.search(r'["$`!%]|\\\\|\\$', word):
        return shlex.quote(word)
    return f'"{word}"'
