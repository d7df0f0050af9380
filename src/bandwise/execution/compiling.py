"""Compiling with numba, whose cache must never be the reason that a job fails."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # the disk is full
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def compiled(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit(cache=True, nogil=True, **options)`, but compiling in each run where nothing can be cached."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # neither the package's folder nor the user's can be written
            dispatcher._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
        return dispatcher

    return decorate
