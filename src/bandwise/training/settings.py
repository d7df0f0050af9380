"""An estimator's settings are its constructor's described parameters."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from bandwise.data import InputError, option, unknown_name
from bandwise.data.errors import why_invalid

Builder = Callable[..., Any]


@dataclass(frozen=True)
class Setting:
    annotation: Any
    description: str
    default: Any


def settings_of(builder: Builder) -> dict[str, Setting]:
    estimator: Any = builder.func if isinstance(builder, functools.partial) else builder
    hints = get_type_hints(estimator.__init__, include_extras=True)
    return {
        name: Setting(hints[name], description, parameter.default)
        for name, parameter in inspect.signature(builder).parameters.items()
        if name in hints and (description := FieldInfo.from_annotation(hints[name]).description)
    }


def checked_settings(builder: Builder, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """The given settings as typed values. Text may be a value, a comma-separated list or 'none'."""
    known, checked = settings_of(builder), {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in known:
            raise unknown_name("setting", key, known, owner)
        readings = [value]
        if isinstance(value, str):
            readings += [value.split(","), *([None] if value.casefold() == "none" else [])]
            readings += [int(value)] if value.isdecimal() else []
        faults = []
        for reading in readings:
            try:
                checked[name] = TypeAdapter(known[name].annotation).validate_python(reading)
                break
            except ValidationError as error:
                faults.append(error)
        else:
            # The reading that got past the check of its type has the objection worth telling.
            fault = next((one for one in faults if not one.errors()[0]["type"].endswith("_type")), faults[0])
            raise InputError(
                f"{option('settings', {key: value})}: {why_invalid(fault)}. It sets: {known[name].description}"
            )
    return checked


def build(builder: Builder, settings: Mapping[str, Any], **context: Any) -> Any:
    """The estimator, given those of `context` (seed, device and so on) that its constructor takes."""
    accepted = inspect.signature(builder).parameters
    return builder(**{**{name: value for name, value in context.items() if name in accepted}, **settings})
