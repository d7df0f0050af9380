"""Ctrl-C as a request to stop, so that open objects are still reported."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Gives a test of whether Ctrl-C or a termination signal has come. A second one acts as usual."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}
    received: list[int] = []

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def request(number: int, _: FrameType | None) -> None:
        received.append(number)
        restore()

    for number in numbers:
        signal.signal(number, request)
    try:
        yield lambda: bool(received)
    finally:
        restore()
