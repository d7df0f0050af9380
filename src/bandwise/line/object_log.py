"""The stream of JSON lines that `sort` writes, and Ctrl-C as a request to end it."""

import errno
import json
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Self, TextIO

from bandwise.data import InputError, note
from bandwise.data.feedback import check_cancelled
from bandwise.io.writing import check_writable
from bandwise.runtime.sorting import SortedObject

STALLED_SECONDS = 1.0
TAIL_BYTES = 2**20  # far more than a record
RECORD_START = b'{"id": '


class StopRequests:
    """Call it to learn whether Ctrl-C, Ctrl-Break or a termination signal has come. A second one acts as usual."""

    def __init__(self) -> None:
        self._requested = False
        self._writing_since: float | None = None
        self._usual: dict[signal.Signals, Any] = {}

    def __call__(self) -> bool:
        check_cancelled()
        return self._requested

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            # Windows sends no SIGTERM. Ctrl-Break is the one request that a program can send to a single child.
            for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGBREAK", None)):
                if number:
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


def write_objects(
    finished: Iterator[list[SortedObject]],
    output: Path | TextIO,
    stop: StopRequests,
    go_on: Callable[[], bool] = bool,
) -> bool:
    """Unlike every other output, this one is read while it grows. False where its reader has gone.

    If it cannot be written, `go_on()` says whether to sort the rest without it.
    """
    try:
        run = _next_run(output) if isinstance(output, Path) else 1
        with _opened(output) as file:
            for records in finished:
                with stop.writing():
                    file.write("".join(f"{json.dumps({**record, 'run': run})}\n" for record in records))
                    file.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports a closed pipe as EINVAL
            name = output if isinstance(output, Path) else "The output"
            failure = f"{name} cannot be written: {error.strerror}."
            if not go_on():
                raise InputError(f"{failure} Free some space, or write elsewhere.") from None
            note(f"{failure} Sorting goes on without a log.")
            deque(finished, maxlen=0)
            return True
        note("The reader of the output has closed it or stopped reading, so sorting stopped.")
        return False
    return True


def check_log(path: Path) -> None:
    """Refuse a file that objects cannot be added to."""
    if path.is_dir() or not path.exists():
        check_writable(path)
    elif path.is_file():
        _end_of(path)


def _next_run(path: Path) -> int:
    """The number after the log's last run. A record that a kill or a full disk cut short is removed."""
    if not path.is_file():
        return 1
    run, length = _end_of(path)
    with path.open("rb+") as file:
        if length != file.seek(0, os.SEEK_END):
            file.truncate(length - 1 if length else 0)
            file.seek(0, os.SEEK_END)
            file.write(b"\n" if length else b"")
    return run + 1


def _end_of(path: Path) -> tuple[int, int]:
    """The last run in a log, and the log's length up to the line break after its last whole record."""
    with path.open("rb") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        tail = file.read().rstrip(b"\0")  # a power cut can leave zeros
    before, _, last = tail.rpartition(b"\n")
    is_cut_short = last.startswith(RECORD_START) or RECORD_START.startswith(last)  # and not the user's remark
    for whole in (tail.rstrip(), before.rstrip() if is_cut_short else b""):
        with suppress(ValueError, TypeError):
            record = json.loads(whole.rpartition(b"\n")[2])
            if isinstance(record, dict) and "first_line" in record:
                return int(record.get("run", 1)), start + len(whole) + 1
    if path.stat().st_size and (b"\n" in tail or not tail.startswith(RECORD_START)):
        raise InputError(f"{path} is not a log of sorted objects, so none can be added. Choose another name.")
    return 0, 0


def _opened(output: Path | TextIO) -> AbstractContextManager[TextIO]:
    if not isinstance(output, Path):
        return nullcontext(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    return output.open("a", encoding="utf-8", newline="\n")
