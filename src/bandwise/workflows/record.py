"""What it takes to repeat a run."""

import re
import shlex
from importlib.metadata import PackageNotFoundError, version
from platform import python_version
from typing import Any

from bandwise import __version__
from bandwise.workflows.options import Options, flag

LIBRARIES = ("numpy", "scipy", "scikit-learn", "onnx", "onnxruntime", "torch")


def versions() -> dict[str, str]:
    found = {"bandwise": __version__, "python": python_version()}
    for name in LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found


def command_line(words: list[object], options: Options | None = None) -> str:
    """The command that gives these options."""
    options = options or Options()
    given: dict[str, Any] = {
        **options.model_dump(exclude_defaults=True, exclude={"reading"}),
        **options.reading,
    }
    words = ["bandwise", *words]
    for name, value in given.items():
        items = [f"{key}={_text(part)}" for key, part in value.items()] if isinstance(value, dict) else value
        for item in items if isinstance(items, list) else [items]:
            words += [flag(name)] if item is True else [flag(name), item]
    return " ".join(_quote(str(word)) for word in words)


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _quote(word: str) -> str:
    """Double quotes where they are safe, since Windows shells know them too."""
    if shlex.quote(word) == word or re.search(r'["$`!%]|\\\\|\\$', word):
        return shlex.quote(word)
    return f'"{word}"'
