"""Notes and progress for the user. The library emits them; the command decides how they look."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Protocol


class Advance(Protocol):
    def __call__(self, steps: int = 1) -> None: ...


Display = Callable[[str, int | None], AbstractContextManager[Advance]]

logger = logging.getLogger("bandwise")
display: ContextVar[Display | None] = ContextVar("display", default=None)
_collected: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(text: str) -> None:
    """Tell the user something about their data or result: once per job, however many folds say it."""
    collected = _collected.get()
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


def progress(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A progress bar for the length of a `with` block, where a display is installed."""
    shown = display.get()
    return shown(description, total) if shown else nullcontext(_ignore)


def _ignore(steps: int = 1) -> None:
    pass
