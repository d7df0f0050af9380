"""What every page shares: the session, the frame with its navigation, and the ways to show a state."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from nicegui import ui

from bandwise.app.jobs import Job
from bandwise.datasets.catalogue import Kind
from bandwise.datasets.workspace import Workspace

Result = TypeVar("Result")


@dataclass(frozen=True)
class Page:
    """One tab. `build(session, file)` gets the `file` of the address, or '', and may be a coroutine."""

    path: str
    title: str
    icon: str
    build: Callable[[Session, str], Any]
    opens: tuple[Kind, ...] = ()  # the files whose cards lead here
    action: str = ""  # the words on those cards
    fills_window: bool = False  # with no margins and no scrolling


@dataclass(eq=False)
class Session:
    """What all tabs share, for as long as the app runs."""

    workspace: Workspace
    pages: Sequence[Page] = ()
    jobs: list[Job[Any]] = field(default_factory=list)
    _kept: dict[Callable[..., Any], Any] = field(default_factory=dict)

    def start(self, title: str, work: Callable[[], Result], page: str = "") -> Job[Result]:
        """Start a job. With the address of its `page`, every page's header shows it while it runs."""
        # A result may hold a whole table, so an ended job stays only where its page would show it again.
        shown = {self.latest(old.page.partition("?")[0]) for old in self.jobs if old.page}
        job = Job(title, work, page)
        self.jobs = [*(old for old in self.jobs if old.is_running or old in shown), job]
        return job

    def latest(self, path: str) -> Job[Any] | None:
        """The last job of a page, so that a reload finds its progress or its result."""
        return next((job for job in reversed(self.jobs) if job.page.partition("?")[0] == path), None)

    def shared(self, make: Callable[[Workspace], Result]) -> Result:
        """The one `make(workspace)` of this session: a place for a page's caches."""
        with self.workspace.lock:
            if make not in self._kept:
                self._kept[make] = make(self.workspace)
            return self._kept[make]


def address(path: str, file: str = "") -> str:
    return f"{path}?{urlencode({'file': file})}" if file else path


def file_address(name: str, download: bool = False) -> str:
    """Where the browser gets a file of the folder: for a link, a picture, or a report in a frame."""
    return f"/files/{quote(name)}" + "?download=true" * download


def link_button(text: str, target: str, icon: str | None = None) -> ui.button:
    button = ui.button(text, icon=icon)
    button.props["href"] = target
    return button


@contextmanager
def frame(session: Session, current: Page) -> Iterator[None]:
    ui.query(".nicegui-content").classes("fills-window" if current.fills_window else "page")
    with ui.header().classes("top-bar"):
        with ui.link(target="/").classes("brand"):
            ui.element("img").props('src="/static/logo.svg" alt=""')
            ui.label("bandwise")
        with ui.element("nav"):
            for page in session.pages:
                with ui.link(target=page.path).classes("tab current" if page is current else "tab"):
                    ui.icon(page.icon)
                    ui.label(page.title)
        ui.space()
        _running_jobs(session)
        with ui.label(session.workspace.root.name).classes("folder-name ellipsis"):
            ui.tooltip(str(session.workspace.root))
    yield


def _running_jobs(session: Session) -> None:
    shown: list[Job[Any]] = []
    row = ui.row().classes("items-center no-wrap")

    def update() -> None:
        running = [job for job in session.jobs if job.is_running and job.page]
        if running != shown:
            shown[:] = running
            with row.clear():
                for job in running[-2:]:
                    with ui.link(target=job.page).classes("running"):
                        ui.spinner(size="14px")
                        ui.label(job.title).classes("ellipsis")

    ui.timer(0.5, update)


def heading(title: str, explanation: str = "") -> None:
    with ui.column().classes("gap-0"):
        ui.label(title).classes("page-title").props("role=heading aria-level=1")
        if explanation:
            ui.label(explanation).classes("muted")


@contextmanager
def empty_state(icon: str, title: str, advice: str) -> Iterator[None]:
    """Says what to do next. Put the buttons that do it inside the block."""
    with ui.column().classes("empty-state"):
        ui.icon(icon)
        ui.label(title).classes("page-title")
        ui.label(advice).classes("muted")
        with ui.row().classes("justify-center q-mt-sm"):
            yield


def error_state(session: Session, message: str) -> None:
    with ui.row().classes("notice problem").props("role=alert"):
        ui.icon("error_outline")
        ui.label(session.workspace.plain(message))


def show_notes(session: Session, notes: Iterable[str]) -> None:
    for text in notes:
        with ui.row().classes("notice"):
            ui.icon("info_outline")
            ui.label(session.workspace.plain(text))


def show_command(session: Session, command: str) -> None:
    """The command that repeats a result, in a terminal that is open in the folder."""
    command = session.workspace.plain(command)

    def copy() -> None:
        ui.clipboard.write(command)
        ui.notify("Copied. Run it in a terminal that is open in this folder.")

    with ui.column().classes("gap-1 w-full"):
        ui.label("The command that repeats this").classes("caption")
        with ui.row().classes("command"):
            ui.label(command)
            ui.button(icon="content_copy", on_click=copy).props(
                'flat round dense size=sm aria-label="Copy the command"'
            )


async def watch(session: Session, job: Job[Result]) -> Result | None:
    """Show a job's progress here, with a Cancel button, until it ends.

    This gives its result; or None, after showing its error or that it was cancelled.
    """
    with ui.column().classes("panel w-full gap-2") as panel:
        with ui.row().classes("w-full items-center justify-between no-wrap"):
            ui.label(job.title).classes("section-title")
            cancel = ui.button("Cancel", on_click=job.cancel).props("flat")
        bar = ui.linear_progress(show_value=False, size="6px").props("rounded")
        step = ui.label().classes("muted")

        def update() -> None:
            bars = list(job.bars)
            outer = next((one for one in bars if one.total and one.total > 1), None)
            bar.props.set_bool("indeterminate", outer is None)
            bar.value = outer.done / outer.total if outer and outer.total else 0
            steps = [
                f"{one.description} ({one.done:,} of {one.total:,})" if one.total else one.description
                for one in bars[:2]
            ]
            parts = ["Stopping after this step"] if job.is_stopping else steps
            step.text = " · ".join([*parts, f"{time.monotonic() - job.started:.0f} s"])
            cancel.enabled = not job.is_stopping

        ui.timer(0.25, update)
    await job.ended()
    if panel.is_deleted:  # the page was left, or has moved on
        return None
    panel.delete()
    if job.error:
        error_state(session, job.error)
    elif job.was_cancelled:
        show_notes(session, [f"Cancelled: {job.title}."])
    return job.result


async def run_job(session: Session, title: str, work: Callable[[], Result], page: str = "") -> Result | None:
    return await watch(session, session.start(title, work, page))
