"""Ctrl-C as a request to stop, so that open objects are still reported."""

import errno
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

STALLED_SECONDS = 1.0


class StopRequests:
    """Call it to learn whether Ctrl-C or a termination signal has come. A second one acts as usual."""

    def __init__(self) -> None:
        self._requested = False
        self._writing_since: float | None = None
        self._usual: dict[signal.Signals, Any] = {}

    def __call__(self) -> bool:
        return self._requested

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._usual[number] = signal.signal(number, self._request) or signal.SIG_DFL
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A request ends a write that has stalled, as if its reader had gone; else it would wait for ever."""
        self._writing_since = time.perf_counter()
        try:
            yield
        finally:
            self._writing_since = None

    def _request(self, number: int, _: object) -> None:
        again, self._requested, since = self._requested, True, self._writing_since
        if since is not None and (again or time.perf_counter() - since > STALLED_SECONDS):
            raise BrokenPipeError(errno.EPIPE, "The reader has stalled")
        if again:
            self.__exit__()
            signal.raise_signal(number)
