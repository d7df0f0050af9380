"""Notes, progress and cancellation. The library emits them; each face decides how they look."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from threading import Event
from typing import Protocol

from bandwise.data.options import spelled


class Advance(Protocol):
    def __call__(self, steps: int = 1) -> None: ...


Display = Callable[[str, int | None], AbstractContextManager[Advance]]

logger = logging.getLogger("bandwise")
display: ContextVar[Display | None] = ContextVar("display", default=None)
_stop: ContextVar[Event | None] = ContextVar("stop", default=None)
_collected: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(text: str) -> None:
    """Tell the user something about their data or result: once per job, however many folds say it."""
    text, collected = spelled(text), _collected.get()
    if collected is not None:
        if text in collected:
            return
        collected.append(text)
    logger.warning(text)


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Keep the notes of a job for its report. A job inside another shares the outer list."""
    outer = _collected.get()
    notes = [] if outer is None else outer
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


class Cancelled(BaseException):
    """The job was stopped on request. Like KeyboardInterrupt, no handler of ordinary errors catches it."""


@contextmanager
def cancellable(stop: Event) -> Iterator[None]:
    """Once `stop` is set, from any thread, work inside the block raises `Cancelled` at its next step."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def check_cancelled() -> None:
    if (stop := _stop.get()) is not None and stop.is_set():
        raise Cancelled


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Advance]:
    """A progress bar for the length of a `with` block, where a display is installed."""
    check_cancelled()
    shown = display.get()
    with shown(description, total) if shown else nullcontext(None) as draw:

        def advance(steps: int = 1) -> None:
            check_cancelled()
            if draw:
                draw(steps)

        yield advance
