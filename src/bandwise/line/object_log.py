"""The stream of JSON lines that `sort` writes, and Ctrl-C as a request to end it."""

import errno
import json
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self, TextIO

from bandwise.data import InputError, note
from bandwise.runtime.sorting import SortedObject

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


def write_objects(finished: Iterable[list[SortedObject]], output: Path | TextIO, stop: StopRequests) -> bool:
    """Unlike every other output, this one is read while it grows. False where its reader has gone."""
    try:
        with _opened(output) as file:
            for records in finished:
                with stop.writing():
                    file.write("".join(f"{json.dumps(record)}\n" for record in records))
                    file.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports a closed pipe as EINVAL
            name = output if isinstance(output, Path) else "The output"
            raise InputError(
                f"{name} cannot be written: {error.strerror}. Free some space, or write elsewhere."
            ) from None
        note("The reader of the output has closed it or stopped reading, so sorting stopped.")
        return False
    return True


def _opened(output: Path | TextIO) -> AbstractContextManager[TextIO]:
    if not isinstance(output, Path):
        return nullcontext(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    return output.open("w", encoding="utf-8", newline="\n")
