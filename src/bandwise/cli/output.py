"""What commands print: results on standard output, notes and progress on standard error."""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from bandwise.data import listing
from bandwise.data.feedback import Advance, collect_notes, display, logger
from bandwise.data.options import as_flag, spelling

LOG_INTERVAL = 15.0  # seconds between progress lines where there is no terminal to draw a bar on


def finish(
    as_json: bool,
    summary: Mapping[str, Any],
    lines: Iterable[str],
    written: Iterable[Path | None] = (),
    failures: Iterable[str] = (),
) -> None:
    """Print a result for programs or for people. Failures of part of a batch give exit status 1."""
    with collect_notes() as notes:
        whole = {**summary, "written": list(filter(None, written)), "notes": notes}
    print(json.dumps(whole, default=_plain) if as_json else "\n".join(lines), flush=True)
    if failed := list(failures):
        print("\n".join(f"Failed: {message}" for message in failed), file=sys.stderr)
        raise typer.Exit(1)


def tally(counts: Mapping[str, int], *more: tuple[str, int]) -> str:
    return listing((f"{name} ({count:,})" for name, count in (*counts.items(), *more)), 30)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"Note: {record.getMessage()}", file=sys.stderr)


class _Bars:
    """Nested bars share one live display, which exists only while some job is running."""

    live: Any = None

    @contextmanager
    def __call__(self, description: str, total: int | None) -> Iterator[Advance]:
        from rich import console, progress

        outermost = self.live is None
        if outermost:
            self.live = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                progress.TimeRemainingColumn(),
                progress.TextColumn("left"),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=4,
                speed_estimate_period=3600,
            )
            self.live.start()
        live = self.live
        task = live.add_task(description, total=total)
        try:
            yield lambda steps=1: live.advance(task, steps)
        finally:
            live.remove_task(task)
            if outermost:
                live.stop()
                self.live = None


@contextmanager
def _log_lines(description: str, total: int | None) -> Iterator[Advance]:
    start = last = time.monotonic()
    done = 0

    def advance(steps: int = 1) -> None:
        nonlocal done, last
        done, now = done + steps, time.monotonic()
        if now - last >= LOG_INTERVAL and done and done != total:
            last = now
            left = f" of {total:,}, about {(now - start) * (total - done) / done:.0f} s left" if total else ""
            print(f"{description}: {done:,}{left}", file=sys.stderr, flush=True)

    yield advance


@contextmanager
def terminal_feedback() -> Iterator[None]:
    handler = _Notes()
    logger.addHandler(handler)
    token = display.set(_Bars() if sys.stderr.isatty() else _log_lines)
    spelt = spelling.set(as_flag)
    try:
        with collect_notes():
            yield
    finally:
        spelling.reset(spelt)
        display.reset(token)
        logger.removeHandler(handler)
