"""Naming an option in a message, so that each face of the product can spell it its own way."""

import json
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

Spelling = Callable[[str, Any], str]

# Private-use characters, which no label or file name holds.
_MARK = re.compile("\ue000(.*?)\ue001")


def option(name: str, value: Any = None) -> str:
    """A mark for the text of an `InputError` or a `note`. Other text must pass through `spelled`.

    `name` is the Python keyword: `option("folds", 0)` reads `--folds 0` in the command, and `folds=0` in Python.
    """
    return f"\ue000{json.dumps([name, value], default=str)}\ue001"


def as_keyword(name: str, value: Any) -> str:
    return f"{name}=" if value is None else f"{name}={value!r}"


def as_flag(name: str, value: Any = None) -> str:
    flag = "--set" if name == "settings" else "--" + name.replace("_", "-")
    if isinstance(value, dict):
        return " ".join(f"{flag} {key}={part}" for key, part in value.items())
    return flag if value is None or value is True else f"{flag} {value}"


def as_key(name: str, value: Any) -> str:
    """As in a study's or a search space's file, where a setting needs no prefix."""
    if isinstance(value, dict):
        return ", ".join(f"{key}={part}" for key, part in value.items())
    return name if value is None else f"{name}={value}"


spelling: ContextVar[Spelling] = ContextVar("spelling", default=as_keyword)


def spelled(text: str, spell: Spelling | None = None) -> str:
    """The text with its marks written out, by default as the running face writes options."""
    return _MARK.sub(lambda mark: (spell or spelling.get())(*json.loads(mark[1])), text)


def options_in(text: str) -> list[str]:
    return [json.loads(mark)[0] for mark in _MARK.findall(text)]
