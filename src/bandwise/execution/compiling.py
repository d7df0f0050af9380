"""Compiling with numba, whose cache must never be the reason that a job fails.

numba has no public way to extend its cache, so pyproject.toml bounds its version.
"""

import logging
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*|.*)", re.MULTILINE)


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit(cache=True, nogil=True, **options)`, compiling afresh where the cache is of no use."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # neither the package's folder nor the user's can be written
            dispatcher._cache = _SafeCache(function)
        return dispatcher

    return decorate


def part(**options: Any) -> Callable[[Function], Function]:
    """For a function that only compiled code calls. It is cached with its callers, and compiles sooner."""
    decorate: Any = numba.njit
    return decorate(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


class _SafeCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        # numba watches only the function's own file, though it inlines code and constants from others.
        self._sources = _sources_checksum(function.__module__)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), self._sources  # type: ignore[no-untyped-call]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):  # a file cut short by a power cut fails to unpickle in many ways
            loaded = super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
            if loaded is None:
                _announce()
            return loaded
        with suppress(OSError):
            self.flush()  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # the disk is full, or a damaged index could not be replaced
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


@cache
def _announce() -> None:
    """Once, and only to someone who is waiting at a terminal: it says nothing of the result."""
    if sys.stderr and sys.stderr.isatty():
        logging.getLogger("bandwise").warning(
            "Compiling, once for this installation. It takes up to a minute."
        )


@cache
def _sources_checksum(module: str) -> int:
    """Of a module's text, and of all that it imports from its own distribution, directly or not."""
    package, pending, sources = module.partition(".")[0], [module], {}
    while pending:
        name = pending.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name not in sources and name.partition(".")[0] == package:
            sources[name] = Path(file).read_text("utf-8")
            for parent, names in _IMPORT.findall(sources[name]):
                pending += [parent, *(f"{parent}.{one}".lstrip(".") for one in re.findall(r"[\w.]+", names))]
    return zlib.crc32(repr(sorted(sources.items())).encode())
