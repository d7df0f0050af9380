"""Work that runs off the event loop, with its progress, its notes and a way to stop it."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from bandwise.data import InputError
from bandwise.data.feedback import Advance, Cancelled, cancellable, collect_notes, display
from bandwise.data.options import spelled, spelling

Result = TypeVar("Result")

# The label of the field for each option whose keyword would not do as one.
FIELDS = {
    "label": "Class column",
    "value": "Value column",
    "group": "Sample column",
    "decimal": "Decimal mark",
    "bands": "Number of bands",
    "preprocess": "Preprocessing",
    "min_area": "Least area",
    "white": "White reference",
    "dark": "Dark reference",
}


def field_label(name: str) -> str:
    return FIELDS.get(name, name.replace("_", " ").capitalize())


def as_field(name: str, value: Any) -> str:
    """How the app spells an option: `option("folds", 0)` reads “Folds: 0”."""
    if isinstance(value, dict):
        value = ", ".join(f"{key}={part}" for key, part in value.items())
    return f"“{field_label(name)}”" if value is None or value is True else f"“{field_label(name)}: {value}”"


def explained(error: BaseException) -> str:
    """What to tell the user. A fault of bandwise's own is also logged in full."""
    if isinstance(error, InputError):
        return spelled(error.marked, as_field)
    if isinstance(error, MemoryError):
        return "This needs more memory. Use fewer spectra or bands, or close other programs."
    if isinstance(error, OSError):
        return f"{error.filename or 'A file'}: {error.strerror or error}."
    logging.getLogger("uvicorn.error").error("A job failed", exc_info=error)
    return f"bandwise met a fault of its own ({type(error).__name__}: {error}). Its window has the details."


@dataclass(eq=False)
class Bar:
    description: str
    total: int | None
    done: int = 0


class Job(Generic[Result]):
    """`work` on a thread of its own, which starts at once and outlives the page that started it.

    Once `is_running` is false, it `was_cancelled`, or has an `error` to show, or has its `result`.
    """

    def __init__(self, title: str, work: Callable[[], Result], page: str = "") -> None:
        self.title, self.page, self.started = title, page, time.monotonic()
        self.bars: list[Bar] = []  # the outermost first
        self.notes: list[str] = []
        self.result: Result | None = None
        self.error: str | None = None
        self.exception: Exception | None = None
        self.was_cancelled = False
        self._stop, self._ended = threading.Event(), Future[None]()
        self._ended.set_running_or_notify_cancel()  # so that no waiting page can cancel it by closing
        threading.Thread(target=self._run, args=(work,), name=title, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return not self._ended.done()

    @property
    def is_stopping(self) -> bool:
        return self._stop.is_set()

    def cancel(self) -> None:
        self._stop.set()

    def wait(self) -> None:
        """For another job's thread; a page awaits `ended`."""
        self._ended.result()

    async def ended(self) -> None:
        await asyncio.wrap_future(self._ended)

    def _run(self, work: Callable[[], Result]) -> None:
        display.set(self._bar)
        spelling.set(as_field)
        try:
            with cancellable(self._stop), collect_notes() as self.notes:
                self.result = work()
        except Cancelled:
            self.was_cancelled = True
        except Exception as error:
            self.exception, self.error = error, explained(error)
        finally:
            self._ended.set_result(None)

    @contextmanager
    def _bar(self, description: str, total: int | None) -> Iterator[Advance]:
        bar = Bar(description, total)

        def advance(steps: int = 1) -> None:
            bar.done += steps

        self.bars.append(bar)
        try:
            yield advance
        finally:
            self.bars.remove(bar)


async def off_loop(work: Callable[..., Result], *arguments: Any) -> Result:
    """For work of a moment, which needs no progress bar. Its errors are raised."""

    def spelled_as_fields() -> Result:
        spelling.set(as_field)
        return work(*arguments)

    return await asyncio.to_thread(spelled_as_fields)
