"""Reading the TOML files that users write: studies and search spaces."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bandwise.data import InputError, unknown_name
from bandwise.data.errors import why_invalid
from bandwise.io.decoding import decode

MOST_BYTES = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the name.") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for a TOML file of settings. Check the name.")
    try:
        return tomllib.loads("\n".join(decode(content, path).splitlines()))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Use straight quotes for text, decimal points, and / in paths."
        ) from None


def flattened(entries: Mapping[str, Any], table: str) -> dict[str, Any]:
    """TOML reads `select.epochs = 5` as a table `select`."""
    if not isinstance(inner := entries.get(table), dict):
        return dict(entries)
    outer = {key: value for key, value in entries.items() if key != table}
    return outer | {f"{table}.{key}": value for key, value in inner.items()}


def first_fault(error: ValidationError, where: object, keys: list[str]) -> InputError:
    """The message for a table whose allowed keys are `keys`."""
    faults = error.errors()
    for fault in faults:
        if fault["type"] == "extra_forbidden":
            return unknown_name("key", str(fault["loc"][-1]), dict.fromkeys(keys), where)
    fault = faults[0]
    if fault["type"] == "missing":
        return InputError(f"{where}: '{fault['loc'][0]}' is missing. Add it.")
    place = fault["loc"][:-1] if len(fault["loc"]) > 2 else fault["loc"]  # without a union's type
    name = ".".join(part for part in place if isinstance(part, str))
    given = f", {name} = {fault['input']!r}" if name else ""
    return InputError(f"{where}{given}: {why_invalid(error)}.")
